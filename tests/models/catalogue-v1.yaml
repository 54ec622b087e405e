version: 1
models:
  - name: tuned
    path: ../reference/exports/safetensors-lora
    adapter: ../reference/exports/safetensors-lora/adapter
    tokenizer: ../reference/exports/genai
    description: A Llama with an adapter.
    eos_ids: [0, 7]
    context_length: 64
    examples:
      - the cat
      - text: Hello
        chat: true
  - name: remote
    repo: owner/name
    revision: main
    file: onnx/model_q4.onnx
    size: 1 GB
    licence: MIT
    kv_heads: 2
    head_size: 64
    inputs: { input_ids: x }
    outputs: { logits: scores }
