"""Writes tests/convert/gguf/samples: tiny GGUF files that llama.cpp's own tools wrote, and what to expect of them.

    python tests/convert/gguf/make_samples.py LLAMA_CPP_SOURCE LLAMA_CPP_BIN

It needs transformers 4.53, whose configs llama.cpp's converter reads. The weights are random and exact in float16, so
transformers' logits for each checkpoint are also those of its F16 file. Token ids are `llama-tokenize`'s.
"""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE, BIN = map(Path, sys.argv[1:3])
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]

import conversion  # noqa: E402
import gguf  # noqa: E402
import numpy as np  # noqa: E402
import sentencepiece  # noqa: E402
import torch  # noqa: E402
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers  # noqa: E402
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast  # noqa: E402

HERE = Path(__file__).parent
SAMPLES = HERE / "samples"
TEXTS = json.loads((HERE / "texts.json").read_text(encoding="utf-8"))
VOCAB, LARGE_VOCAB = 320, 720
IDS = np.random.default_rng(0).integers(3, VOCAB, 20)
MARKERS = ["<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SIZES = {"vocab_size": VOCAB, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"max_position_embeddings": 64, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
GATED = {"intermediate_size": 32, "num_key_value_heads": 1, "tie_word_embeddings": True}
GEMMA = GATED | {"head_dim": 12, "query_pre_attn_scalar": 12, "sliding_window": 6}
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG_ROPE = {"type": "longrope", "short_factor": [1.0, 1.2, 1.5], "long_factor": [1.5, 4.0, 9.0]}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}

# Each sample's model_type, its pre-tokenizer (None for SentencePiece), and its options.
MODELS = {
    "llama": (
        "llama",
        "llama-bpe",
        GATED | {"hidden_size": 32, "rope_scaling": LLAMA3_ROPE | {"original_max_position_embeddings": 16}},
    ),
    "llama-fused": (
        "llama",
        None,
        GATED | {"attention_bias": True, "mlp_bias": True, "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    ),
    "mistral": ("mistral", None, GATED | {"head_dim": 12, "sliding_window": None, "tie_word_embeddings": False}),
    "qwen2": ("qwen2", "qwen2", GATED | {"rope_theta": 500.0}),
    "qwen3": ("qwen3", "qwen2", GATED | {"head_dim": 12, "rope_scaling": YARN}),
    "smollm3": ("smollm3", "smaug-bpe", GATED | {"num_hidden_layers": 4}),
    "gemma2": ("gemma2", None, GEMMA | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 3.0}),
    "gemma3": (
        "gemma3_text",
        None,
        GEMMA | {"num_hidden_layers": 6, "rope_theta": 3000.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    ),
    "phi3": (
        "phi3",
        None,
        GATED
        | {"partial_rotary_factor": 0.75, "sliding_window": 9, "rope_scaling": LONG_ROPE}
        | {"original_max_position_embeddings": len(IDS)},
    ),
    "gpt2": ("gpt2", "gpt-2", {"n_ctx": 64}),
    "gptneox": ("gpt_neox", "olmo", {"intermediate_size": 32, "rotary_pct": 0.5}),
}
# One name for each way of splitting text. The vocabulary is the same under all of them.
PRE_TOKENIZERS = ["default", "gpt-2", "smollm", "llama-bpe", "smaug-bpe", "qwen2", "gpt-4o", "tekken", "deepseek-coder"]
PRE_TOKENIZERS += ["falcon", "qwen35", "deepseek-v3"]


def write_bpe(folder, size):
    """Trained without splitting into words, so that tokens span the places where a pre-tokenizer would split."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = ["<pad>", "<s>", "<|endoftext|>", *MARKERS]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, max_token_length=4
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="<|endoftext|>")
    wrapped.chat_template = TEMPLATE
    wrapped.save_pretrained(folder)


def write_sentencepiece(folder, size):
    # A small vocabulary has no room for every character of the texts.
    texts = TEXTS if size > VOCAB else TEXTS[:2]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=model, vocab_size=size, model_type="bpe", byte_fallback=True,
        character_coverage=0.98, normalization_rule_name="identity", remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True, control_symbols=MARKERS, user_defined_symbols=["<b>"], minloglevel=2,
    )  # fmt: skip
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "LlamaTokenizer", "chat_template": TEMPLATE})
    )


def write_gemma4(target):
    """BPE over characters, with ▁ for a space and bytes for the rest. transformers 4.53 has no such model."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    special, spelt = ["<pad>", "<eos>", "<bos>", "<unk>", *MARKERS], [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(vocab_size=LARGE_VOCAB, special_tokens=special + spelt, max_token_length=4)
    tokenizer.train_from_iterator([line for text in TEXTS[:5] for line in text.split("\n")] + ["\n\n\n"], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    writer = gguf.GGUFWriter(target, "gemma4")
    writer.add_tokenizer_model("gemma4")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if text in special else 6 if text in spelt else 1 for text in tokens])
    writer.add_token_merges([" ".join(pair) for pair in model["merges"]])
    writer.add_eos_token_id(1)
    writer.add_bos_token_id(2)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def write_checkpoint(folder, family, pre, options):
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **SIZES | options)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for name, weights in model.named_parameters():
        is_scale = weights.ndim == 1 and "bias" not in name
        weights.copy_((torch.randn_like(weights) * 0.3 + is_scale).half())
    model.save_pretrained(folder)
    (write_bpe if pre else write_sentencepiece)(folder, config.vocab_size)
    return model


def convert(folder, target, pre, *, name="sample", vocab_only=False, **options):
    """What convert_hf_to_gguf.py does. That knows a pre-tokenizer by a hash of real models' ids, so it is told ours."""
    kind = conversion.get_model_class(json.loads((folder / "config.json").read_text())["architectures"][0])
    kind.get_vocab_base_pre = lambda *_: pre
    converter = kind(folder, gguf.LlamaFileType.MOSTLY_F16, target, model_name=name, **options)
    converter.write_vocab() if vocab_only else converter.write()


def run(tool, *arguments, text=""):
    command = [BIN / tool, *map(str, arguments)]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


def token_ids(path, *arguments):
    options = ["-m", path, "--stdin", "--ids", "--no-escape", "--log-disable", *arguments]
    return [json.loads(run("llama-tokenize", *options, text=text)) for text in TEXTS]


def write_models(work):
    expected = {"ids": IDS}
    for name, (family, pre, options) in MODELS.items():
        model = write_checkpoint(work / name, family, pre, options)
        convert(work / name, SAMPLES / f"{name}.gguf", pre, fuse_qkv=name == "llama-fused")
        expected[name] = model(torch.tensor(IDS)[None]).logits[0, -4:]
        if name == "phi3":
            expected["phi3-long"] = model(torch.tensor(np.tile(IDS, 2))[None]).logits[0, -1]
    np.savez(SAMPLES / "expected.npz", **expected)
    run("llama-quantize", "--token-embedding-type", "q8_0", SAMPLES / "llama.gguf", SAMPLES / "llama-Q4_0.gguf", "Q4_0")
    run("llama-gguf-split", "--split-max-tensors", 16, SAMPLES / "qwen2.gguf", SAMPLES / "split")


def write_vocabularies(work):
    expected, large = {}, GATED | {"vocab_size": LARGE_VOCAB}
    write_checkpoint(work / "bpe", "llama", "default", large)
    for pre in PRE_TOKENIZERS:
        target = (SAMPLES if pre == "default" else work) / "vocab-bpe.gguf"
        convert(work / "bpe", target, pre, vocab_only=True)
        expected[pre] = token_ids(target)
    for name, family in (("vocab-llama", "llama"), ("vocab-gemma", "gemma2"), ("vocab-phi3", "phi3")):
        write_checkpoint(work / name, family, None, large)
        if family == "phi3":
            (work / name / "added_tokens.json").write_text(json.dumps({"<|endoftext|>": LARGE_VOCAB - 1}))
        convert(work / name, SAMPLES / f"{name}.gguf", None, name=name, vocab_only=True)
        expected[name] = token_ids(SAMPLES / f"{name}.gguf")
    write_gemma4(SAMPLES / "vocab-gemma4.gguf")
    expected["vocab-gemma4"] = token_ids(SAMPLES / "vocab-gemma4.gguf")
    lines = ",\n".join(f'"{name}":{json.dumps(ids, separators=(",", ":"))}' for name, ids in expected.items())
    (SAMPLES / "token_ids.json").write_text(f"{{{lines}}}\n")


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        write_models(Path(folder))
        write_vocabularies(Path(folder))
