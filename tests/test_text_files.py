import random

import pytest

from playground.errors import PlaygroundError
from playground.text_files import decode_text

WESTERN = ["café", "ñ", "€", "“hi”", "’s", "Größe", "é", "£5", "—", " Paris", "4", "# coding: latin-1"]
ANY = [*WESTERN, "😀", "日本語", "中", "\x01", "\x1b[0m", "a \x00", "Привет", "Ġthe", "▁a", "\x7f", "\ufffd"]


@pytest.mark.parametrize(
    ("encoding", "start", "words"),
    [
        ("utf-8", "", ANY),
        ("utf-8-sig", "", ANY),
        ("utf-16", "", ANY),
        ("utf-32", "", ANY),
        ("utf-16-le", "id", ANY),
        ("utf-16-be", "id", ANY),
        ("cp1252", "", WESTERN),
    ],
)
def test_a_text_comes_back_as_it_was_written(encoding, start, words):
    rng = random.Random(0)
    for _ in range(300):
        # With nothing between them, the bytes of é€€ in Windows-1252 would be one character of UTF-8.
        separator = rng.choice([" ", ";7.1\r\n", "," if encoding == "cp1252" else ""])
        text = start + separator.join(rng.choices(words, k=rng.choice([1, 1, 2, 3, 200])))
        assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_one_accent_at_the_end_of_a_large_file_is_read(encoding):
    text = "1.5," * 2_600_000 + "café"
    assert decode_text(text.encode(encoding))[-8:] == "1.5,café"


def test_an_empty_file_is_an_empty_text():
    assert decode_text(b"") == ""


def test_bytes_that_are_not_text_are_refused():
    with pytest.raises(PlaygroundError, match="not text"):
        decode_text(random.Random(0).randbytes(2000))


@pytest.mark.parametrize("data", ["café,1\n".encode() + b"\xe2\x80,2", "模型,1\n学习,2".encode("gbk")])
def test_text_that_is_only_partly_utf8_is_refused_and_not_garbled(data):
    with pytest.raises(PlaygroundError, match="some are not"):
        decode_text(data)


@pytest.mark.parametrize(
    ("text", "encoding"), [("Привет, как дела?", "cp1251"), ("Καλημέρα", "cp1253"), ("שלום לכולם", "cp1255")]
)
def test_another_alphabets_code_page_is_refused_and_not_garbled(text, encoding):
    with pytest.raises(PlaygroundError, match="another alphabet"):
        decode_text(f"prompt\r\n{text}\r\n".encode(encoding))


def test_four_accented_letters_in_a_row_are_still_western():
    assert decode_text("jäääär, «été»".encode("cp1252")) == "jäääär, «été»"
