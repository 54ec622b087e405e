import json
import re
from pathlib import Path

import gguf
import pytest

import playground
from playground.convert.gguf.pre_tokenizers import PRE_TOKENIZERS
from playground.models import load_tokenizer
from tests.convert.gguf.support import SAMPLES, edited

TEXTS = json.loads(Path(__file__).with_name("texts.json").read_text(encoding="utf-8"))
TOKEN_IDS = json.loads((SAMPLES / "token_ids.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", TOKEN_IDS)
def test_ids_equal_llama_tokenize(name, tmp_path):
    is_sentencepiece = name.startswith("vocab-")
    path = SAMPLES / f"{name}.gguf" if is_sentencepiece else edited("vocab-bpe", tmp_path, {"tokenizer.ggml.pre": name})
    tokenizer = load_tokenizer(path)
    for text, ids in zip(TEXTS, TOKEN_IDS[name], strict=True):
        is_approximated = name in ("gpt-4o", "tekken") and re.search("[Ѐ-ӿऀ-ॿ]", text)
        assert is_approximated or tokenizer.encode(text) == ids


def test_a_capital_starts_a_word_in_any_script_where_llama_cpp_knows_only_ascii(tmp_path):
    by_case, plain = (
        load_tokenizer(edited("vocab-bpe", tmp_path, {"tokenizer.ggml.pre": name})) for name in ("gpt-4o", "qwen2")
    )
    assert by_case.encode("приветМир") == plain.encode("привет") + plain.encode("Мир") != plain.encode("приветМир")


def test_the_texts_tell_every_pre_tokenizer_apart():
    assert len({str(ids) for ids in TOKEN_IDS.values()}) == len(TOKEN_IDS)
    assert {PRE_TOKENIZERS.get(name) for name in TOKEN_IDS} >= set(PRE_TOKENIZERS.values())


@pytest.mark.parametrize("name", ["vocab-bpe", "vocab-llama", "vocab-gemma"])
def test_text_comes_back_as_typed(name):
    tokenizer = load_tokenizer(SAMPLES / f"{name}.gguf")
    for text in TEXTS[:7]:
        assert tokenizer.decode(tokenizer.encode(text), skip_special=True) == text


def test_the_chat_template_and_the_ends_of_text_come_from_the_file():
    model = playground.load(SAMPLES / "qwen2.gguf")
    assert model.decode(model.encode("Hi", chat=True)) == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert [model.tokenizer.text(token) for token in model.eos_ids] == ["<|endoftext|>", "<|im_end|>"]


@pytest.mark.parametrize(("pre", "words"), [("default", "Ollama"), (None, "does not name"), ("novel", "'novel'")])
def test_a_pre_tokenizer_that_is_not_known_is_a_warning_until_another_tokenizer_is_given(pre, words, tmp_path):
    path = edited("qwen2", tmp_path, {"tokenizer.ggml.pre": pre})
    (warning,) = playground.load(path).warnings
    assert words in warning
    assert playground.load(path, tokenizer=SAMPLES / "qwen2.gguf").warnings == ()
    assert playground.load(SAMPLES / "qwen2.gguf", tokenizer=path).warnings == (warning,)


def test_the_converters_padding_is_not_part_of_the_tokenizer(tmp_path):
    """Otherwise a file and its checkpoint would seem to have different tokenizers, and could not be compared."""
    tokens = gguf.GGUFReader(SAMPLES / "mistral.gguf").fields["tokenizer.ggml.tokens"].contents()
    padded = edited("mistral", tmp_path, {"tokenizer.ggml.tokens": [*tokens[:318], "[PAD318]", "[PAD319]"]})
    model = playground.load(padded)
    assert (model.tokenizer.size, model.vocab_size) == (318, 320)


def test_an_added_token_may_have_the_bytes_of_an_ordinary_one(tmp_path):
    """As GPT-NeoX's runs of spaces do."""
    fields = gguf.GGUFReader(SAMPLES / "vocab-bpe.gguf").fields
    tokens, types = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type"))
    keys = {"tokenizer.ggml.tokens": [*tokens, "  "], "tokenizer.ggml.token_type": [*types, 4]}
    tokenizer = load_tokenizer(edited("vocab-bpe", tmp_path, keys))
    assert tokenizer.piece(tokens.index("ĠĠ")) == tokenizer.piece(len(tokens)) == b"  "
    assert tokenizer.encode("a  b") == [tokens.index("a"), len(tokens), tokens.index("b")]


def test_a_special_token_beyond_the_logits_does_not_stop_a_comparison(tmp_path):
    """Gemma 3's checkpoints have such a token, for images, and their GGUF files do not."""
    fields = gguf.GGUFReader(SAMPLES / "qwen2.gguf").fields
    tokens, types = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type"))
    keys = {"tokenizer.ggml.tokens": [*tokens, "<image>"], "tokenizer.ggml.token_type": [*types, 3]}
    plain, longer = load_tokenizer(SAMPLES / "qwen2.gguf"), load_tokenizer(edited("qwen2", tmp_path, keys))
    assert plain.mismatch(longer, width=320) is None
    assert "321" in plain.mismatch(longer, width=321)


def test_a_start_of_text_is_added_whatever_its_type(tmp_path):
    marker = gguf.GGUFReader(SAMPLES / "vocab-llama.gguf").fields["tokenizer.ggml.tokens"].contents().index("<b>")
    tokenizer = load_tokenizer(edited("vocab-llama", tmp_path, {"tokenizer.ggml.bos_token_id": marker}))
    assert tokenizer.encode(TEXTS[0]) == [marker, *TOKEN_IDS["vocab-llama"][0][1:]]


def test_an_html_tag_does_not_end_a_text(tmp_path):
    tokens = gguf.GGUFReader(SAMPLES / "gemma3.gguf").fields["tokenizer.ggml.tokens"].contents()
    renamed = [{"</s>": "<eos>", "<b>": "</s>"}.get(text, text) for text in tokens]
    model = playground.load(edited("gemma3", tmp_path, {"tokenizer.ggml.tokens": renamed}))
    assert [model.tokenizer.text(token) for token in model.eos_ids] == ["<eos>", "<|im_end|>"]


def test_a_tokenizer_of_another_kind_leaves_token_ids(tmp_path):
    path = edited("qwen2", tmp_path, {"tokenizer.ggml.model": "rwkv"})
    assert playground.load(path).tokenizer.is_ids_only
    with pytest.raises(playground.PlaygroundError, match="of the kind 'rwkv'"):
        load_tokenizer(path)
