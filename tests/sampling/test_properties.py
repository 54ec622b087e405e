"""What must hold for any logits and any settings."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import PlaygroundError, Settings, apply
from playground.sampling import ENGINES, STAGES
from playground.sampling.candidate import explain
from playground.sampling.stages.cuts import _clear_nucleus

FRACTION = st.floats(0, 1)
# Every stage but those that ban, which may rightly leave nothing.
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "preset": st.sampled_from(list(ENGINES)),
        "order": st.permutations(list(STAGES)),
        "seed": st.integers(0, 99),
        "temperature": st.sampled_from([0, 1e-6, 1e-300, 1e6]) | st.floats(0, 10),
        "top_k": st.integers(0, 40),
        "top_p": FRACTION,
        "min_p": FRACTION,
        "typical_p": st.floats(0, 1, exclude_min=True),
        "epsilon_cutoff": FRACTION,
        "eta_cutoff": FRACTION,
        "top_n_sigma": st.floats(0, 5),
        "xtc_probability": FRACTION,
        "xtc_threshold": FRACTION,
        "repetition_penalty": st.floats(0.01, 1000),
        "frequency_penalty": st.floats(-1000, 1000),
        "presence_penalty": st.floats(-1000, 1000),
        "penalty_window": st.integers(-1, 5),
        "dry_multiplier": st.floats(0, 1000),
        "dry_base": st.floats(1, 1000),
        "logit_bias": st.dictionaries(st.integers(0, 2), st.floats(-1e6, 1e6)),
    },
).map(Settings.from_dict)


@st.composite
def rows(draw):
    """With ties, bans, large offsets and every float type."""
    value = st.floats(-20, 20) | st.sampled_from([0.0, 1.0, -math.inf])
    values = [draw(st.floats(-20, 20)), *draw(st.lists(value, min_size=2, max_size=30))]
    offset, dtype = draw(st.sampled_from([0, -130, 1e4])), draw(st.sampled_from(["float16", "float32", "float64"]))
    return (np.array(draw(st.permutations(values))) + offset).astype(dtype)


@pytest.mark.filterwarnings("error")
@given(rows(), SETTINGS, st.lists(st.integers(0, 2), max_size=12))
def test_the_result_is_a_distribution_and_the_inputs_are_untouched(logits, settings, history):
    before, history_before = logits.copy(), list(history)
    outcome = apply(logits, settings, history)
    assert outcome.probs.sum() == pytest.approx(1, abs=1e-12)
    assert outcome.probs.min() >= 0
    assert not outcome.probs[logits == -np.inf].any()
    assert not outcome.probs[outcome.logits == -np.inf].any()
    assert logits.tobytes() == before.tobytes()
    assert history == history_before
    for token in range(len(logits)):
        assert explain(outcome, token).startswith("cut by") == (outcome.cut_by(token) is not None)


@given(rows(), st.floats(0.05, 10))
def test_temperature_is_a_softmax_at_any_offset_and_precision(logits, temperature):
    best = max(map(float, logits))
    weights = [math.exp((float(logit) - best) / temperature) for logit in logits]
    expected = [weight / math.fsum(weights) for weight in weights]
    np.testing.assert_allclose(apply(logits, Settings(temperature=temperature)).probs, expected, atol=1e-9)


def test_the_coldest_temperatures():
    logits = [1.0, 3.0, 3.0, 2.999]
    assert apply(logits, Settings(temperature=0)).probs.tolist() == [0, 1, 0, 0]
    assert apply(logits, Settings(temperature=1e-6)).probs.tolist() == [0, 0.5, 0.5, 0]


def nucleus_by_full_sort(logits, p):
    order = np.argsort(-logits, kind="stable")
    weights = np.exp(logits[order] - logits.max())
    mass = np.cumsum(weights / weights.sum())
    return sorted(order[: np.count_nonzero(mass < p - 1e-12) + 1].tolist())


@given(st.integers(0, 999), st.sampled_from([0, 0.01, 1, 3, 6, 20]), st.sampled_from([0, 1, 9]), st.floats(0, 0.9999))
def test_top_p_equals_a_full_sort_on_a_real_size_of_vocabulary(seed, spread, decimals, p):
    logits = (np.random.default_rng(seed).normal(size=20_000) * spread).round(decimals)
    assert np.flatnonzero(apply(logits, Settings(top_p=p)).probs).tolist() == nucleus_by_full_sort(logits, p)


def test_the_shortcut_answers_a_clear_case_and_leaves_a_close_one_to_the_definition():
    logits = np.full(5000, -60.0)
    logits[:3] = np.log([0.5, 0.3, 0.2])
    assert np.flatnonzero(_clear_nucleus(logits, 0.7) > -np.inf).tolist() == [0, 1]
    assert _clear_nucleus(logits, 0.8) is None
    assert [apply(logits, Settings(top_p=p)).survivors for p in (0.8, 0.8 + 1e-9)] == [2, 3]


@pytest.mark.parametrize(
    ("logits", "message"),
    [
        ([0, math.nan], "token 1 is nan"),
        ([math.inf, 0], "token 0 is inf"),
        ([-math.inf] * 2, "Every logit is -inf"),
        ([], r"shaped \[vocab\]"),
        (np.zeros((1, 2, 3)), r"not \[1, 2, 3\]"),
        (["a"], "array of numbers"),
    ],
)
def test_logits_that_make_no_distribution_are_refused(logits, message):
    with pytest.raises(PlaygroundError, match=message):
        apply(logits, Settings())


def test_one_position_of_an_onnx_output_is_taken_as_it_is():
    assert apply(np.zeros((1, 1, 4), np.float32), Settings()).probs.tolist() == [0.25] * 4


@pytest.mark.parametrize(("history", "prompt_length"), [([4], 0), ([-1], 0), ([0.5], 0), ([0], 2)])
def test_a_history_that_does_not_fit_is_refused(history, prompt_length):
    with pytest.raises(PlaygroundError, match="history"):
        apply([0] * 4, Settings(), history, prompt_length)
