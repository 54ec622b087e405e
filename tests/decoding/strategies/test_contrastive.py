import math
import re
import statistics
from itertools import combinations

import numpy as np
import pytest

from playground import PlaygroundError, Settings, generate
from playground.decoding.strategies.contrastive import likeness, unit
from tests.decoding.toy import EOS, A, B, C, Toy
from tests.support import DISTILGPT2, GPT2

PROMPT = "The lighthouse keeper climbed the stairs and"
USUAL = Settings(strategy="contrastive", top_k=4, penalty_alpha=0.6)


def toy():
    # The cosine of `a` with `c` is 0.8, and of `b` with the start token 0.6; `a` and `b` have no other likeness.
    hidden = [[2, 0, 0, 0], [0, 4, 3, 0], [3, 0, 0, 4], [0, 9, 0, 0]]
    return Toy({C: [0.05, 0.5, 0.3, 0.15]}, hidden)


@pytest.mark.parametrize(("alpha", "token"), [(0.45, A), (0.55, B)])
def test_alpha_weighs_confidence_against_likeness(alpha, token):
    # (1 - alpha) * 0.5 - alpha * 0.8 meets (1 - alpha) * 0.3 - alpha * 0.6 at alpha = 0.5.
    model = toy()
    run = generate(model, [EOS, C], USUAL.replace(top_k=2, penalty_alpha=alpha), 1)
    contrast = run.steps[0].contrast
    assert run.token_ids == [token]
    assert contrast.confidence == pytest.approx([0.5, 0.3])
    assert contrast.penalty == pytest.approx([0.8, 0.6])
    assert contrast.resembles.tolist() == [1, 0]
    assert model.fed == [(1, 2), (2, 1)]


def test_a_banned_token_is_no_candidate_however_unlike_the_rest_it_is():
    run = generate(toy(), [EOS, C], USUAL.replace(penalty_alpha=1, logit_bias={B: -np.inf}), 1)
    assert [move.token for move in run.steps[0].expansions] == [A, C, EOS]
    assert run.token_ids == [A]


def test_likeness_is_the_median_over_pairs_of_different_tokens():
    # The first three have the cosines 0, 0.6 and 0.8; the repeats would bring the median down to 0.
    directions = unit(np.array([[1.0, 0], [0, 2], [3, 4], [-1, 0], [-1, 0]]))
    assert likeness([A, B, C, B, B], directions) == pytest.approx(0.6)
    assert likeness([A] * 5, directions) is None


# After this prompt, both write tokens whose states are unlike the rest, and pull the mean far down.
@pytest.mark.parametrize("name", [DISTILGPT2, GPT2])
def test_hidden_states_that_are_too_alike_are_reported_with_the_figure(loaded, name):
    run = generate(loaded(name), PROMPT, USUAL)
    ids = run.prompt_ids + run.token_ids
    hidden = run.model.hidden_states(ids).astype(np.float64)[[ids.index(token) for token in set(ids)]]
    expected = statistics.median(a @ b / math.sqrt((a @ a) * (b @ b)) for a, b in combinations(hidden, 2))
    (note,) = run.notes
    assert float(re.search(r"too alike.* is (0\.\d\d)", note)[1]) == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize("prompt", [PROMPT, "very, very, very, very, very, very,"])
def test_a_model_whose_states_differ_draws_no_note_even_in_a_loop(smol, prompt):
    assert generate(smol, prompt, USUAL, 6).notes == ()


@pytest.mark.parametrize("top_k", [0, 257])
def test_top_k_must_be_a_batch_that_can_be_run(top_k):
    with pytest.raises(PlaygroundError, match=f"top_k must be from 1 to 256, not {top_k}"):
        generate(toy(), [C], USUAL.replace(top_k=top_k))


def test_without_hidden_states_it_says_why_it_cannot_run(tiny, monkeypatch):
    monkeypatch.setitem(tiny.info.missing, "hidden_states", "The graph has none.")
    with pytest.raises(PlaygroundError, match=r"compares hidden states, so it cannot run\. The graph has none"):
        generate(tiny, [17], USUAL)
