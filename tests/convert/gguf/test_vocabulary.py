import json
import re
from pathlib import Path

import pytest

import playground
from playground.convert.gguf.header import read_header
from playground.convert.gguf.pre_tokenizers import PRE_TOKENIZERS
from playground.convert.gguf.vocabulary import GgufVocabulary
from playground.models import load_tokenizer
from tests.convert.gguf.support import SAMPLES, contents, edited
from tests.models.support import refusal
from tests.support import DISTILGPT2, SMOL

TEXTS = json.loads(Path(__file__).with_name("texts.json").read_text(encoding="utf-8"))
TOKEN_IDS = json.loads((SAMPLES / "token_ids.json").read_text(encoding="utf-8"))


def listed(name, key):
    return read_header(SAMPLES / f"{name}.gguf").metadata[f"tokenizer.ggml.{key}"]


def as_served(path):
    for name, data in GgufVocabulary("served", read_header(path).metadata, as_served=True).files().items():
        path.with_name(name).write_bytes(data)
    return load_tokenizer(path.parent)


@pytest.mark.parametrize("name", TOKEN_IDS)
def test_ids_equal_llama_tokenize(name, tmp_path):
    is_sentencepiece = name.startswith("vocab-")
    path = SAMPLES / f"{name}.gguf" if is_sentencepiece else edited("vocab-bpe", tmp_path, {"tokenizer.ggml.pre": name})
    tokenizer = as_served(path) if name == "default" else load_tokenizer(path)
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
    sampled = {rules.patterns for name, rules in PRE_TOKENIZERS.items() if name in TOKEN_IDS}
    assert sampled == {rules.patterns for rules in PRE_TOKENIZERS.values()}


@pytest.mark.parametrize(("pre", "is_whole"), [("glm4", True), ("llama-bpe", True), ("chatglm-bpe", False)])
def test_a_word_that_no_merge_makes_is_one_token_only_under_some_rules(pre, is_whole, tmp_path):
    tokens, types = (listed("vocab-bpe", key) for key in ("tokens", "token_type"))
    keys = {"pre": pre, "tokens": [*tokens, "zebra"], "token_type": [*types, 1]}
    path = edited("vocab-bpe", tmp_path, {f"tokenizer.ggml.{key}": value for key, value in keys.items()})
    assert (len(tokens) in load_tokenizer(path).encode("zebra")) == is_whole


@pytest.mark.parametrize("name", ["qwen2", "vocab-llama", "vocab-gemma", "vocab-gemma4"])
def test_text_comes_back_as_typed(name):
    tokenizer = load_tokenizer(SAMPLES / f"{name}.gguf")
    for text in TEXTS[:7]:
        assert tokenizer.decode(tokenizer.encode(text), skip_special=True) == text


def test_the_chat_template_and_the_ends_of_text_come_from_the_file():
    model = playground.load(SAMPLES / "qwen2.gguf")
    assert model.decode(model.encode("Hi", chat=True)) == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert [model.tokenizer.text(token) for token in model.eos_ids] == ["<|endoftext|>", "<|im_end|>"]


@pytest.mark.parametrize(("pre", "words"), [("default", "Ollama"), (None, "does not name"), ("novel", "'novel'")])
def test_a_pre_tokenizer_that_is_not_known_is_refused_until_another_tokenizer_is_given(pre, words, tmp_path):
    path = edited("qwen2", tmp_path, {"tokenizer.ggml.pre": pre})
    assert words in refusal(path)
    assert words in refusal(SAMPLES / "qwen2.gguf", tokenizer=path)
    assert playground.load(path, tokenizer=SAMPLES / "qwen2.gguf").warnings == ()


def test_a_server_with_a_pre_tokenizer_that_is_not_known_is_refused(tmp_path):
    with pytest.raises(playground.PlaygroundError, match="'novel'"):
        as_served(edited("vocab-bpe", tmp_path, {"tokenizer.ggml.pre": "novel"}))


def test_ollamas_gpt_oss_is_split_as_ollama_splits_it(tmp_path):
    path = edited("vocab-bpe", tmp_path, {"general.architecture": "gptoss"})
    for tokenizer in (load_tokenizer(path), as_served(path)):
        assert [tokenizer.encode(text) for text in TEXTS[:5]] == TOKEN_IDS["gpt-4o"][:5]


@pytest.mark.parametrize("repo", [SMOL, DISTILGPT2])
def test_a_known_tokenizer_needs_no_name_for_its_pre_tokenizer(repo, tmp_path):
    from huggingface_hub import hf_hub_download

    original = Path(hf_hub_download(repo, "tokenizer.json"))
    model = json.loads(original.read_bytes())["model"]
    keys = {"tokens": sorted(model["vocab"], key=model["vocab"].get), "token_type": None, "eos_token_id": None}
    keys["merges"] = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    path = edited("vocab-bpe", tmp_path, {f"tokenizer.ggml.{key}": value for key, value in keys.items()})
    ours, theirs, served = load_tokenizer(path), load_tokenizer(original), as_served(path)
    text = " ".join(TEXTS[:7])
    assert ours.encode(text) == theirs.encode(text) != served.encode(text)


def test_gemma_gets_no_space_that_its_file_does_not_ask_for_unless_it_is_served(tmp_path):
    path = edited("vocab-gemma", tmp_path, {"tokenizer.ggml.add_space_prefix": None})
    ours, served = load_tokenizer(path), as_served(path)
    assert [ours.encode(text) for text in TEXTS] == TOKEN_IDS["vocab-gemma"]
    assert b"".join(map(served.piece, served.encode("Hi<|im_end|>there"))) == b"<s> Hi<|im_end|> there"


def test_a_user_defined_token_that_ollama_wrote_as_an_ordinary_one_is_matched_whole(tmp_path):
    tokenizer = load_tokenizer(edited("vocab-gemma", tmp_path, {"general.name": None}))
    assert [tokenizer.text(token) for token in tokenizer.encode("a<b>a")] == ["<s>", "a", "<b>", "a"]


def test_ollamas_gemma_4_is_bpe(tmp_path):
    tokens = listed("vocab-gemma4", "tokens")
    keys = {"model": "llama", "pre": "gemma4", "add_bos_token": False, "scores": list(map(float, range(len(tokens))))}
    keys["token_type"] = [1 if kind == 6 else kind for kind in listed("vocab-gemma4", "token_type")]
    path = edited("vocab-gemma4", tmp_path, {f"tokenizer.ggml.{key}": value for key, value in keys.items()})
    for tokenizer in (load_tokenizer(path), as_served(path)):
        assert [tokenizer.encode(text) for text in TEXTS] == TOKEN_IDS["vocab-gemma4"]


def test_an_added_token_that_the_embedding_has_no_row_for_is_left_out(tmp_path):
    extra = {"tokens": "<image_soft_token>", "token_type": 4, "scores": -1000.0}
    keys = {f"tokenizer.ggml.{key}": [*listed("gemma3", key), value] for key, value in extra.items()}
    assert playground.load(edited("gemma3", tmp_path, keys)).tokenizer.size == 320


@pytest.mark.parametrize(
    ("tokens", "ends"),
    [
        (["<eos>", "<|turn>", "<turn|>", "<|tool_response>", "</s>"], {"<eos>", "<turn|>", "<|tool_response>"}),
        (["<|return|>", "<|start|>", "<|end|>", "<|call|>"], {"<|return|>", "<|call|>"}),
        (["<|end|>", "<|return|>", "<|call|>"], {"<|return|>", "<|call|>"}),
        (["<|endoftext|>", "<|user|>", "<|end|>"], {"<|endoftext|>", "<|end|>"}),
    ],
)
def test_the_ends_of_text_are_those_of_llama_cpp(tokens, ends):
    keys = {"model": "gpt2", "tokens": tokens, "token_type": [3] * len(tokens), "eos_token_id": 0}
    vocabulary = GgufVocabulary("file", {f"tokenizer.ggml.{key}": value for key, value in keys.items()})
    assert {tokens[token] for token in vocabulary.end_ids()} == ends


def test_the_converters_padding_is_not_part_of_the_tokenizer(tmp_path):
    """Otherwise a file and its checkpoint would seem to have different tokenizers, and could not be compared."""
    tokens = contents("mistral")[0]["tokenizer.ggml.tokens"]
    padded = edited("mistral", tmp_path, {"tokenizer.ggml.tokens": [*tokens[:318], "[PAD318]", "[PAD319]"]})
    model = playground.load(padded)
    assert (model.tokenizer.size, model.vocab_size) == (318, 320)


def test_an_added_token_may_have_the_bytes_of_an_ordinary_one(tmp_path):
    """As GPT-NeoX's runs of spaces do."""
    fields, _ = contents("vocab-bpe")
    tokens, types = (fields[f"tokenizer.ggml.{key}"] for key in ("tokens", "token_type"))
    keys = {"tokenizer.ggml.tokens": [*tokens, "  "], "tokenizer.ggml.token_type": [*types, 4]}
    keys["tokenizer.ggml.pre"] = "olmo"
    tokenizer = load_tokenizer(edited("vocab-bpe", tmp_path, keys))
    assert tokenizer.piece(tokens.index("ĠĠ")) == tokenizer.piece(len(tokens)) == b"  "
    assert tokenizer.encode("a  b") == [tokens.index("a"), len(tokens), tokens.index("b")]


def test_a_special_token_beyond_the_logits_does_not_stop_a_comparison(tmp_path):
    """Gemma 3's checkpoints have such a token, for images, and their GGUF files do not."""
    fields, _ = contents("qwen2")
    tokens, types = (fields[f"tokenizer.ggml.{key}"] for key in ("tokens", "token_type"))
    keys = {"tokenizer.ggml.tokens": [*tokens, "<image>"], "tokenizer.ggml.token_type": [*types, 3]}
    plain, longer = load_tokenizer(SAMPLES / "qwen2.gguf"), load_tokenizer(edited("qwen2", tmp_path, keys))
    assert plain.mismatch(longer, width=320) is None
    assert "321" in plain.mismatch(longer, width=321)


def test_a_start_of_text_is_added_whatever_its_type(tmp_path):
    marker = contents("vocab-llama")[0]["tokenizer.ggml.tokens"].index("<b>")
    tokenizer = load_tokenizer(edited("vocab-llama", tmp_path, {"tokenizer.ggml.bos_token_id": marker}))
    assert tokenizer.encode(TEXTS[0]) == [marker, *TOKEN_IDS["vocab-llama"][0][1:]]


def test_an_html_tag_does_not_end_a_text(tmp_path):
    tokens = contents("gemma3")[0]["tokenizer.ggml.tokens"]
    renamed = [{"</s>": "<eos>", "<b>": "</s>"}.get(text, text) for text in tokens]
    model = playground.load(edited("gemma3", tmp_path, {"tokenizer.ggml.tokens": renamed}))
    assert [model.tokenizer.text(token) for token in model.eos_ids] == ["<eos>", "<|im_end|>"]


def test_a_tokenizer_of_another_kind_leaves_token_ids(tmp_path):
    path = edited("qwen2", tmp_path, {"tokenizer.ggml.model": "rwkv"})
    assert playground.load(path).tokenizer.is_ids_only
    with pytest.raises(playground.PlaygroundError, match="of the kind 'rwkv'"):
        load_tokenizer(path)
