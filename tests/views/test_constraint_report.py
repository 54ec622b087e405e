from types import SimpleNamespace

import numpy as np
import pytest

from playground import Settings
from playground.sampling.constraints.matcher import matcher_for
from playground.views.explore.constraint import mask_report
from tests.sampling.constraints.support import END, PERSON, TOKENIZER, Noise, token


def report(written, chosen, **settings):
    """The model gives x a half, y a quarter and n a quarter."""
    logits = np.full(Noise.vocab_size, -np.inf)
    logits[[token("x"), token("y"), token("n")]] = np.log([0.5, 0.25, 0.25])
    matcher = matcher_for(TOKENIZER, Settings(**settings).constraint)
    model = SimpleNamespace(vocab_size=Noise.vocab_size, eos_ids=[END], tokenizer=SimpleNamespace(label=chr))
    return mask_report(matcher, model, logits, list(written.encode()), chosen and token(chosen))


def test_it_counts_the_allowed_tokens_and_the_removed_probability():
    found = report("", None, choices=["yes"])
    assert found.kept == pytest.approx(0.25)
    assert f"allows 3 of {Noise.vocab_size} tokens here, and removes 75" in found.sentence
    assert "its top token “x”. The text is not complete yet." in found.sentence


@pytest.mark.parametrize(
    ("written", "chosen", "forced"),
    [("", '{"', True), ('{"', "age", True), ('{"age', '":', True), ('{"age":', " ", False), ('{"age":', "1", False)],
)
def test_a_token_is_forced_if_no_other_text_fits(written, chosen, forced):
    assert report(written, chosen, json_schema=PERSON).forced is forced


def test_only_the_first_token_that_does_not_fit_breaks_it():
    assert [report(written, "x", regex="y+").breaks for written in ("y", "yx")] == [True, False]
