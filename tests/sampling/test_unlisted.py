"""A distribution that lists only some tokens, checked against the sampler run on the whole of it."""

import numpy as np
import pytest

from playground import PlaygroundError, Settings, apply
from playground.lessons.pitfalls import faulty_hooks
from playground.sampling import ENGINES, Sampler
from playground.sampling.candidate import explain
from playground.sampling.distribution import Distribution
from playground.sampling.maths import log_softmax
from playground.sampling.sampler import NoTokenLeftError
from playground.views.candidates import candidate_rows

TOP_THREE = Distribution.from_logprobs(np.log([0.5, 0.2, 0.1]), [7, 2, 4], size=10)


def test_listed_tokens_keep_their_true_probabilities():
    outcome = apply(TOP_THREE)
    assert outcome.raw_probs[[7, 2, 4]] == pytest.approx([0.5, 0.2, 0.1])
    assert outcome.probs[[7, 2, 4]] == pytest.approx([0.5, 0.2, 0.1])
    assert (TOP_THREE.unlisted, outcome.unlisted) == pytest.approx((0.2, 0.2))
    rows = candidate_rows(outcome, str, 2)
    assert [row.label for row in rows] == ["7", "2", "1 other", "unlisted"]
    assert [row.prob for row in rows] == pytest.approx([0.5, 0.2, 0.1, 0.2])
    assert "not known" in explain(outcome, 0)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, None),
        ({"temperature": 0}, None),
        ({"temperature": 1.5, "top_k": 3}, None),
        ({"top_p": 0.75}, None),
        ({"temperature": 0.5, "top_p": 0.85}, None),
        ({"min_p": 0.3}, None),
        ({"top_k": 40, "min_p": 0.3}, None),
        ({"presence_penalty": 1, "top_k": 2}, None),
        ({"repetition_penalty": 1.3, "temperature": 0}, None),
        ({"top_k": 4}, "Top-k 4 may keep tokens beyond the 3 listed tokens."),
        ({"top_p": 0.9}, "Top-p 0.9 may keep"),
        ({"temperature": 0.7}, "at temperature 0.7"),
        ({"logit_bias": {0: 5}, "temperature": 0}, "can lift"),
        ({"presence_penalty": 1, "top_k": 3}, "can lower"),
        ({"repetition_penalty": 1.3, "top_k": 3}, "only log-probabilities are known"),
        ({"typical_p": 0.5}, "Typical-p 0.5 depends"),
    ],
)
def test_what_three_tokens_settle(settings, reason):
    outcome = apply(TOP_THREE, Settings(**settings), history=[4, 1])
    assert outcome.is_exact if reason is None else reason in outcome.estimate_reason


def test_a_number_picks_the_token_that_the_whole_distribution_would():
    outcome = apply(TOP_THREE)
    assert [outcome.draw(number) for number in (0.49, 0.51, 0.79)] == [7, 2, 4]
    assert [outcome.falls_in_unlisted(number) for number in (0.79, 0.81)] == [False, True]
    assert outcome.draw(0.81) == 7


def test_a_list_does_not_settle_a_draw_that_the_servers_rounding_could_move():
    rounded = Distribution.from_logprobs(np.log([0.5, 0.2, 0.1]), [7, 2, 4], size=10, rounding=(0.001, 0.01))
    # If all add up to 1.01, the first token ends at 0.5 / 1.01 = 0.495. If to 0.999, at 0.5005.
    numbers = {0.494: True, 0.496: False, 0.5004: False, 0.5006: True, 0.69: True, 0.695: False, 0.9: False}
    assert {number: apply(rounded).settles(number) for number in numbers} == numbers
    assert apply(rounded, Settings(top_k=2)).settles(0.714)
    assert [apply(rounded, Settings(top_p=p)).settles(0.1) for p in (0.69, 0.695)] == [True, False]


def test_a_list_does_not_settle_the_draw_of_a_token_that_a_penalty_moved_below_it():
    outcome = apply(TOP_THREE, Settings(logit_bias={7: np.log(0.1)}))  # 0.2, 0.1, then 0.05, of 0.55 in all
    assert outcome.is_exact
    assert [(outcome.draw(number), outcome.settles(number)) for number in (0.1, 0.6)] == [(2, True), (7, False)]


def test_an_engines_lowest_temperature_counts():
    nearly_tied = Distribution.from_logprobs(np.log([0.3, 0.299]), [0, 1], size=10)
    settings = Settings(temperature=0.001, min_p=0.5)
    assert apply(nearly_tied, settings.replace(preset="vllm")).is_exact
    assert not apply(nearly_tied, settings.replace(preset="vllm-0.35")).is_exact


def test_logits_are_not_log_probabilities():
    with pytest.raises(PlaygroundError, match="not log-probabilities"):
        Distribution.from_logprobs([2.0, 1.0], [0, 1], size=5)


CHOICES = {
    "temperature": [0, 0.001, 0.3, 0.7, 1.6],
    "top_k": [1, 2, 5, 12],
    "top_p": [0, 0.3, 0.6, 0.9],
    "min_p": [0.02, 0.2, 0.6],
    "repetition_penalty": [0.7, 1.3],
    "presence_penalty": [-1, 1],
    "frequency_penalty": [-0.5, 0.5],
    "logit_bias": [{3: 4.0}, {3: -np.inf}, {1: -1.0, 2: 1.0}],
    "no_repeat_ngram_size": [1, 2],
    "dry_multiplier": [1.0],
    "epsilon_cutoff": [0.05],
    "eta_cutoff": [0.05],
    "typical_p": [0.5],
    "top_n_sigma": [1.0],
    "xtc_probability": [0.5],
}


def test_a_result_called_exact_is_what_the_whole_logits_give():
    rng = np.random.default_rng(0)
    exact = 0
    for case in range(3000):
        logits = rng.normal(rng.uniform(-4, 4), rng.uniform(0.5, 4), 24)
        names = [name for place, name in enumerate(CHOICES) if rng.random() < (0.4 if place < 4 else 0.1)]
        settings = Settings(
            **{name: CHOICES[name][rng.integers(len(CHOICES[name]))] for name in names},
            preset=str(rng.choice(list(ENGINES))),
            order=rng.permutation(names).tolist() if rng.random() < 0.5 else (),
            seed=case,
        )
        top = int(rng.choice([0, 1, 3, 8, 24]))
        ids = np.union1d(np.argsort(-logits)[:top], rng.integers(24, size=int(top == 0 or rng.random() < 0.3)))
        if rng.random() < 0.7:
            listed = Distribution.from_logprobs(log_softmax(logits)[ids], ids, 24, top=top)
        else:
            listed = Distribution.from_listed_logits(logits[ids], ids, 24, top=top)
        history = rng.integers(24, size=rng.integers(6))
        try:
            outcome = apply(listed, settings, history)
        except NoTokenLeftError:
            continue
        assert outcome.probs.sum() + outcome.unlisted == pytest.approx(1)
        if outcome.is_exact:
            exact += 1
            assert outcome.probs[ids] == pytest.approx(apply(logits, settings, history).probs[ids], abs=1e-9), case
    assert exact > 1200


def test_code_that_may_read_the_level_of_the_logits_is_an_estimate_on_log_probabilities():
    logits = np.array([2.0, 1.0, -1.0])
    raw = Distribution.from_logprobs(log_softmax(logits))

    def floor(input_ids, scores):
        return np.where(scores < -0.5, -np.inf, scores)

    # The logits leave two tokens, and the log-probabilities, -0.35, -1.35 and -3.35, leave one.
    assert (apply(logits, processors=[floor]).survivors, apply(raw, processors=[floor]).survivors) == (2, 1)
    assert not apply(raw, processors=[floor]).is_exact
    assert not Sampler(Settings(frequency_penalty=1), hooks=faulty_hooks(["frequency-sign"]))(raw, [0]).is_exact
    assert apply(raw, Settings(frequency_penalty=1), [0]).is_exact
