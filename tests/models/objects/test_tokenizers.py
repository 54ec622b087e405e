"""Lists, dicts, their JSON files and objects as tokenizers."""

import json
import string

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from playground.loading import open_tokenizer
from tests.models.support import sample

TOKENS = ["\n", " ", "a", "b", "é", "ab", "<eos>"]
IDS = {token: place for place, token in enumerate(TOKENS)}


def assert_reads_the_tokens(tokenizer):
    assert tokenizer.encode("ba ab\né<eos>") == [3, 2, 1, 5, 0, 4, 6]
    assert tokenizer.decode([1, 5, 4]) == " abé"
    assert (tokenizer.size, tokenizer.eos_id, tokenizer.label(1)) == (7, 6, "·")


@pytest.mark.parametrize("form", [TOKENS, tuple(TOKENS), np.array(TOKENS), IDS, dict(enumerate(TOKENS)), {"stoi": IDS}])
def test_a_list_or_a_dict(form):
    assert_reads_the_tokens(open_tokenizer(form))


@pytest.mark.parametrize("form", [TOKENS, IDS, dict(enumerate(TOKENS))])
@pytest.mark.parametrize(
    ("name", "encoding"), [("chars.json", "utf-16"), ("vocab.json", "utf-8"), ("tokenizer.json", "utf-8-sig")]
)
def test_a_json_file_of_either(form, name, encoding, tmp_path):
    (tmp_path / name).write_text(json.dumps(form, ensure_ascii=False), encoding=encoding)
    assert_reads_the_tokens(open_tokenizer(tmp_path / name))


def test_words_are_split_at_spaces_and_punctuation():
    tokenizer = open_tokenizer(["the", "cat", "sat", ".", "model"])
    assert tokenizer.encode("the  cat\nsat.") == [0, 1, 2, 3]
    assert tokenizer.decode([0, 1, 2]) == "the cat sat"
    with pytest.raises(PlaygroundError, match="no token for 'dog'"):
        tokenizer.encode("the dog")
    assert open_tokenizer(["the", "cat", "<unk>"]).encode("the dog") == [0, 2]


@pytest.mark.parametrize(
    ("tokens", "example"),
    [(".aceimnoptu", "onceuponatime"), ("ACGT", "CAT"), ("01", "0"), (["a", "time", "cat"], "a time")],
)
def test_an_example_is_spelt_as_far_as_it_can_be(tokens, example):
    assert open_tokenizer(list(tokens)).writable("Once upon a time") == example


def test_a_character_with_no_token_is_named_and_never_dropped():
    with pytest.raises(PlaygroundError, match="no token for ' '"):
        open_tokenizer(list(".abc")).encode("a b")


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ([], "no tokens"),
        (["a", "b", "a"], "comes twice"),
        ({"a": 0, "b": 0}, "both have the id 0"),
        ({"a": -1}, "not a whole number"),
        ({"a": 0.5}, "not a whole number"),
        ([1, 2], "A token is text"),
        ({"Ġthe": 0, "Ġa": 1}, "merges.txt"),
        ({"a", "b"}, "not a set"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(form, words):
    with pytest.raises(PlaygroundError, match=words):
        open_tokenizer(form)


class Words:
    WORDS = ("the", "cat", "sat")

    def encode(self, text):
        return [self.WORDS.index(word) for word in text.split()]

    def decode(self, ids):
        return " ".join(self.WORDS[token] for token in ids)


class Bytes:
    def encode(self, text):
        return np.array([list(text.encode())])

    def decode(self, ids):
        return bytes(ids).decode()


def test_an_object_keeps_the_spaces_that_it_puts_between_tokens():
    tokenizer = open_tokenizer(Words())
    assert [tokenizer.piece(token) for token in range(tokenizer.size)] == [b" the", b" cat", b" sat"]
    line = Words.encode.__code__.co_firstlineno + 1
    with pytest.raises(PlaygroundError, match=f"encode raised ValueError at line {line} of test_tokenizers.py"):
        tokenizer.encode("the dog")


def test_an_object_of_bytes_spells_parts_of_characters():
    model = playground.load(lambda ids: np.cos(np.arange(256) * sum(ids)), tokenizer=Bytes())
    assert (model.tokenizer.label(0xC3), model.decode([0x61, 0xC3])) == ("<0xC3>", "a\ufffd")
    assert playground.generate(model, "é", Settings(regex="ñ日😀")).text == "ñ日😀"


def test_an_export_takes_a_list_too():
    width = playground.load(sample("optimum-past")).vocab_size
    model = playground.load(sample("optimum-past"), tokenizer=[chr(0x100 + token) for token in range(width)][::-1])
    assert model.encode(chr(0x100) + chr(0x102)) == [width - 1, width - 3]


def test_a_list_that_is_too_short_for_the_model_is_a_warning():
    model = playground.load(lambda ids: np.cos(np.arange(65) * sum(ids)), tokenizer=TOKENS)
    assert "scores 65 tokens, and the tokenizer has only 7" in model.warnings[0]


@pytest.mark.parametrize("characters", ["\n !',.:abc", string.printable])
def test_a_string_of_characters_is_refused_with_the_way_to_give_them(characters):
    with pytest.raises(playground.PlaygroundError, match=r"tokenizer=list\(characters\)"):
        playground.load(lambda ids: np.zeros(len(characters)), tokenizer=characters)
