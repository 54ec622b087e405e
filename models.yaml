# The models offered by name. The first is the default. docs/models.md describes the fields.
version: 1
models:
  - name: SmolLM2-135M-Instruct
    repo: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    size: 269 MB
    licence: Apache-2.0
    description: A small Llama-style chat model, quick on any laptop.
    examples: &instruct
      - The lighthouse keeper climbed the stairs and
      - For breakfast I had a cup of
      - The capital of France is
      - My favourite animal is the
      - "One, two, three, four,"
      - "def fibonacci(n):"
      - "It was very, very, very, very,"
      - text: What is the capital of Australia?
        chat: true
      - text: Write the first line of a ghost story.
        chat: true
      - text: Pick a number between 1 and 10.
        chat: true

  - name: SmolLM2-360M-Instruct
    repo: HuggingFaceTB/SmolLM2-360M-Instruct
    revision: a10cc1512eabd3dde888204e902eca88bddb4951
    size: 724 MB
    licence: Apache-2.0
    description: The default's larger sibling, with the same tokenizer; it knows more and steps more slowly.
    examples: *instruct

  - name: distilgpt2
    repo: distilbert/distilgpt2
    revision: 2290a62682d06624634c1f46a6ad5be0f47f38aa
    size: 353 MB
    licence: Apache-2.0
    description: GPT-2 distilled to six layers; the quickest here, and quick to fall into loops.
    examples: &gpt2
      - The lighthouse keeper climbed the stairs and
      - For breakfast I had a cup of
      - This is a test
      - I enjoy walking with my cute dog
      - The President of the United
      - "Monday, Tuesday, Wednesday,"
      - "When Mary and John went to the store, John gave a drink to"

  - name: gpt2
    repo: openai-community/gpt2
    revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    size: 548 MB
    licence: MIT
    description: The 124M-parameter GPT-2 of 2019, which most writing on sampling uses.
    examples: *gpt2

  - name: pythia-70m
    repo: EleutherAI/pythia-70m
    revision: a39f36b100fe8a5377810d56c3f4789b9c53ac42
    size: 166 MB
    licence: Apache-2.0
    description: A tiny GPT-NeoX whose best logits are mostly near 1,080, so a careless softmax overflows at temperature 1.
    examples: *gpt2

  - name: t5-small
    repo: google-t5/t5-small
    revision: df1b051c49625cf57a3d0d8d3863ed4d13564fe4
    size: 242 MB
    licence: Apache-2.0
    description: An encoder-decoder that translates and summarises; the prompt is its source.
    examples:
      - "translate English to German: The house is wonderful, but the garden needs some work."
      - "translate English to French: I left my keys on the bank of the river."
      - "summarize: The council met on Monday to discuss the new bridge. Building starts in May and will take two years."

  - name: whisper-tiny
    repo: openai/whisper-tiny
    revision: 169d4a4341b33bc18d8881c4b69c2e104e1cc0af
    size: 151 MB
    licence: Apache-2.0
    description: The smallest Whisper, which writes down up to 30 seconds of speech from an audio file.
    examples:
      - speech.flac
