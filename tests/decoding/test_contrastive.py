import re

import numpy as np
import pytest

from playground import PlaygroundError, Settings, generate
from playground.decoding.contrastive import mean_cosine, unit
from tests.decoding.toy import EOS, A, B, C, Toy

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
    assert [move.token for move in run.steps[0].moves] == [A, C, EOS]
    assert run.token_ids == [A]


def test_mean_cosine_leaves_out_each_position_with_itself():
    assert mean_cosine(unit(np.array([[1.0, 0], [0, 2], [3, 4]]))) == pytest.approx((0 + 0.6 + 0.8) / 3)


def test_hidden_states_that_are_too_alike_are_reported_with_the_figure(distilgpt2, smol):
    run = generate(distilgpt2, PROMPT, USUAL)
    hidden = distilgpt2.hidden_states(run.prompt_ids + run.token_ids).astype(np.float64)
    hidden /= np.linalg.norm(hidden, axis=1, keepdims=True)
    expected = (hidden @ hidden.T)[np.triu_indices(len(hidden), 1)].mean()
    (note,) = run.notes
    assert float(re.search(r"too alike.* is (0\.\d\d)", note)[1]) == pytest.approx(expected, abs=0.006)
    assert generate(smol, PROMPT, USUAL).notes == ()


@pytest.mark.parametrize("top_k", [0, 257])
def test_top_k_must_be_a_batch_that_can_be_run(top_k):
    with pytest.raises(PlaygroundError, match=f"top_k must be from 1 to 256, not {top_k}"):
        generate(toy(), [C], USUAL.replace(top_k=top_k))
