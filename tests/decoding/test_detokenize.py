import pytest

from playground import Settings, generate
from playground.decoding.detokenize import detokenize

APPLE = list("🍎".encode())


def utf8(ids):
    return bytes(ids).decode(errors="replace")


@pytest.mark.parametrize(
    ("ids", "prompt_length", "expected"),
    [
        ([97, *APPLE, 98], 1, ("a", "🍎b")),
        ([97, *APPLE, 98], 3, ("a", "🍎b")),
        ([97, *APPLE, 98], 5, ("a🍎", "b")),
        ([97, *APPLE[:2], 98], 3, ("a\ufffd", "b")),
        ([97], 1, ("a", "")),
    ],
)
def test_a_character_that_spans_the_end_of_the_prompt_belongs_to_the_completion(ids, prompt_length, expected):
    assert detokenize(utf8, ids, prompt_length) == expected


def test_the_completion_keeps_a_space_that_the_tokenizer_drops_from_the_start_of_a_text():
    assert detokenize(lambda ids: utf8(ids).removeprefix(" "), list(b" a b"), 2) == ("a", " b")


def test_a_run_completes_a_character_that_its_prompt_began(distilgpt2):
    # In GPT-2's vocabulary, 447 and 250 are the first two bytes and the last byte of an opening quotation mark.
    run = generate(distilgpt2, [447], Settings(strategy="greedy", logit_bias={250: 100}), 1)
    assert run.text == "“"
