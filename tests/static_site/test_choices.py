"""The browser's stand-in for llguidance gives llguidance's own masks on lists of choices."""

import random

import llguidance
import pytest

from playground import PlaygroundError
from playground.sampling.constraints.constraint import compile_constraint
from playground.sampling.constraints.matcher import Matcher, TokenTable
from playground.static_site.browser import choices

LISTS = [
    (" the", " then", " to"),
    ("a",),
    ('say "no" | "x"', "back\\slash", "two\nlines\x7f"),
    ("é", "éa", "日本"),
    ("<eos>",),
]


def states(tokenizer, constraint, texts):
    matcher = Matcher(TokenTable(tokenizer), constraint)
    return [vars(matcher.state(text)) for text in texts]


def use_the_stand_in(monkeypatch):
    for name, value in choices.EXPORTS.items():
        monkeypatch.setattr(llguidance, name, value)


@pytest.mark.parametrize("listed", LISTS)
def test_every_state_is_llguidances(tiny, listed, monkeypatch):
    constraint, rng = compile_constraint("choices", listed), random.Random(0)
    matcher, texts = Matcher(TokenTable(tiny.tokenizer), constraint), []
    for _ in range(8):
        text = []
        while len(allowed := matcher.allowed(matcher.state(text), tiny.vocab_size, ()).nonzero()[0]):
            texts += [text, [*text, rng.randrange(tiny.vocab_size)]]
            text = [*text, int(rng.choice(allowed))]
        texts.append(text)
    expected = states(tiny.tokenizer, constraint, texts)
    assert any(state["is_broken"] for state in expected) and any(state["is_complete"] for state in expected)
    use_the_stand_in(monkeypatch)
    assert states(tiny.tokenizer, constraint, texts) == expected


@pytest.mark.parametrize(("name", "value"), [("regex", "on+ly here"), ("grammar", 'start: "only" "here"')])
def test_other_constraints_are_refused(name, value, monkeypatch):
    use_the_stand_in(monkeypatch)
    with pytest.raises(PlaygroundError, match="can only be a list of choices"):
        compile_constraint(name, value)
