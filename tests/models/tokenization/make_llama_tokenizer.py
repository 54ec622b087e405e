"""Writes tests/models/tokenization/llama: a small SentencePiece tokenizer in both formats, and transformers' ids.

Run it with transformers 5: `python tests/models/tokenization/make_llama_tokenizer.py`.
"""

import io
import itertools
import json
import shutil
import tempfile
from pathlib import Path

import sentencepiece
from transformers import AutoTokenizer, LlamaTokenizer

FOLDER = Path(__file__).parent / "llama"
CORPUS = ["Hello there, the weather is rather warm today.", "Hello  again,   the other user said hello to the cat."]
TEXTS = ["Hello", " Hello", "  the\ncat é ", "</s>Hello</s> the</s>\n", "<s>[INST] Hello [/INST]", "<|end|>\n the", ""]
CONFIG = {
    "tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "bos_token": "<s>", "eos_token": "</s>",
    "unk_token": "<unk>", "added_tokens_decoder": {"300": {"content": "<|end|>", "special": True, "rstrip": True}},
}  # fmt: skip
OPTIONS = [{"legacy": False}, {"legacy": True}, {}, {"legacy": False, "add_prefix_space": False}]


def write_tokenizer():
    """tokenizer.json is given the form that Llama 2's has: a normalizer that always puts a space first."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, vocab_size=300, model_type="bpe", byte_fallback=True,
        normalization_rule_name="identity", remove_extra_whitespaces=False, minloglevel=2,
    )  # fmt: skip
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    (FOLDER / "tokenizer.model").write_bytes(model.getvalue())
    (FOLDER / "tokenizer_config.json").write_text(json.dumps(CONFIG))
    spec = json.loads(LlamaTokenizer.from_pretrained(FOLDER).backend_tokenizer.to_str())
    steps = [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
    spec |= {"pre_tokenizer": None, "normalizer": {"type": "Sequence", "normalizers": steps}}
    (FOLDER / "tokenizer.json").write_text(json.dumps(spec))


def case(file, model_type, options):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(FOLDER / file, folder)
        Path(folder, "tokenizer_config.json").write_text(json.dumps(CONFIG | options))
        Path(folder, "config.json").write_text(json.dumps({"model_type": model_type}))
        tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = {text: tokenizer.encode(text) for text in TEXTS}
    return {"file": file, "model_type": model_type, "options": options, "ids": ids}


if __name__ == "__main__":
    write_tokenizer()
    files = ("tokenizer.json", "tokenizer.model")
    cases = [*itertools.product(files, ["llama"], OPTIONS), *itertools.product(files, ["mistral", "phi3"], OPTIONS[:2])]
    (FOLDER / "expected.jsonl").write_text("".join(f"{json.dumps(case(*each))}\n" for each in cases))
