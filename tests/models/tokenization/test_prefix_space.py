"""Tokenizers of the class LlamaTokenizer, against transformers 5. make_llama_tokenizer.py wrote the ids."""

import json
import shutil
from pathlib import Path

import pytest

from playground.models import load_tokenizer
from tests.models.support import edit_json

FOLDER = Path(__file__).parent / "llama"
CASES = [json.loads(line) for line in (FOLDER / "expected.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['file']} {case['model_type']} {case['options']}")
def test_ids_equal_transformers(case, tmp_path):
    for name in (case["file"], "tokenizer_config.json"):
        shutil.copyfile(FOLDER / name, tmp_path / name)
    edit_json(tmp_path / "tokenizer_config.json", **case["options"])
    (tmp_path / "config.json").write_text(json.dumps({"model_type": case["model_type"]}))
    tokenizer = load_tokenizer(tmp_path)
    assert {text: tokenizer.encode(text) for text in case["ids"]} == case["ids"]
    assert tokenizer.decode(tokenizer.encode("Hello the")[1:]) == "Hello the"
