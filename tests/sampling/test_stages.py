"""Each stage against hand arithmetic, on both sides of its cut-off."""

import math

import numpy as np
import pytest

from playground import PlaygroundError, Settings, apply
from playground.sampling.draw import random_number

LOGITS = np.log([0.5, 0.3, 0.15, 0.05])


def kept(logits=LOGITS, history=(), prompt_length=0, **settings):
    return np.flatnonzero(apply(logits, Settings(**settings), history, prompt_length).probs).tolist()


def logits_after(logits, history=(), prompt_length=0, breakers=(), **settings):
    return apply(logits, Settings(**settings), history, prompt_length, breaker_ids=breakers).logits.tolist()


# The entropy is 1.1421 nats, so the surprisals 0.693, 1.204, 1.897 and 2.996 put the tokens in the typical order
# 1, 0, 2, 3. Eta's floor is min(eta, 0.3191 * sqrt(eta)). The logits' standard deviation is 0.8633, and they lie
# 0, 0.5917, 1.3946 and 2.6672 of those under the best.
@pytest.mark.parametrize(
    ("settings", "survivors"),
    [
        ({"top_k": 1}, [0]),
        ({"top_k": 3}, [0, 1, 2]),
        ({"top_k": 99}, [0, 1, 2, 3]),
        ({"top_p": 0}, [0]),
        ({"top_p": 0.5}, [0]),
        ({"top_p": 0.51}, [0, 1]),
        ({"top_p": 0.8}, [0, 1]),
        ({"top_p": 0.81}, [0, 1, 2]),
        ({"top_p": 0.8, "preset": "openvino-genai"}, [0, 1, 2]),
        ({"min_p": 0.3}, [0, 1, 2]),
        ({"min_p": 0.31}, [0, 1]),
        ({"min_p": 1}, [0]),
        ({"typical_p": 0.29}, [1]),
        ({"typical_p": 0.31}, [0, 1]),
        ({"typical_p": 0.81}, [0, 1, 2]),
        ({"epsilon_cutoff": 0.15}, [0, 1, 2]),
        ({"epsilon_cutoff": 0.16}, [0, 1]),
        ({"epsilon_cutoff": 0.9}, [0]),
        ({"eta_cutoff": 0.21}, [0, 1, 2]),
        ({"eta_cutoff": 0.23}, [0, 1]),
        ({"top_n_sigma": 1.39}, [0, 1]),
        ({"top_n_sigma": 1.40}, [0, 1, 2]),
        ({"xtc_probability": 1, "xtc_threshold": 0.1}, [2, 3]),
        ({"xtc_probability": 1, "xtc_threshold": 0.2}, [1, 2, 3]),
        ({"xtc_probability": 1, "xtc_threshold": 0.4}, [0, 1, 2, 3]),
        ({"logit_bias": {0: -math.inf}, "top_k": 1}, [1]),
        ({"temperature": 0}, [0]),
        ({"strategy": "greedy", "logit_bias": {3: 3}}, [3]),
    ],
    ids=str,
)
def test_which_tokens_survive(settings, survivors):
    assert kept(**settings) == survivors


def test_temperature_a_half_squares_the_probabilities():
    squares = np.array([0.25, 0.09, 0.0225, 0.0025])
    np.testing.assert_allclose(apply(LOGITS, Settings(temperature=0.5)).probs, squares / 0.365)


def test_xtc_tosses_its_coin_from_the_seed_and_the_position():
    for seed, position in np.ndindex(5, 5):
        excluded = kept(history=[0] * position, seed=seed, xtc_probability=0.5) == [2, 3]
        assert excluded == (random_number(seed, position, "xtc") < 0.5)


def test_the_repetition_penalty_lowers_either_sign_once():
    assert logits_after([4, -4, 1], [0, 1, 0, 1], repetition_penalty=2) == [2, -8, 1]


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("transformers", [1, -2.5, 1]),
        ("vllm", [1, -2.5, 1]),
        ("llama.cpp", [0, -2.5, 1]),
        ("openvino-genai", [1, 0.5, 1]),
    ],
)
def test_frequency_and_presence_follow_the_engine(preset, expected):
    """Token 0 is in the prompt once, and token 1 was written twice."""
    settings = {"preset": preset, "frequency_penalty": 0.5, "presence_penalty": 0.5}
    assert logits_after([1, -1, 1], [0, 1, 1], prompt_length=1, **settings) == expected


@pytest.mark.parametrize(
    ("settings", "first"),
    [
        ({}, 2),
        ({"penalty_window": 70}, 4),
        ({"penalty_window": 71}, 2),
        ({"preset": "llama.cpp"}, 4),
        ({"preset": "llama.cpp", "penalty_window": -1}, 2),
    ],
)
def test_the_window_decides_whether_an_old_token_counts(settings, first):
    assert logits_after([4, 4], [0] + [1] * 70, repetition_penalty=2, **settings) == [first, 2]


@pytest.mark.parametrize(
    ("history", "breakers", "penalties"),
    [
        ([0, 1, 2, 0, 1], (), [0, 0, -1, 0]),
        ([3, 0, 1, 2, 3, 0, 1], (), [0, 0, -2, 0]),
        ([0, 2, 1, 0], (), [0, 0, 0, 0]),
        ([3, 0, 1, 2, 3, 0, 1], (3,), [0, 0, -1, 0]),
        ([0, 1, 2, 0, 1], (2,), [0, 0, 0, 0]),
        ([0, 0, 0, 0, 0], (), [-4, 0, 0, 0]),
    ],
)
def test_dry_doubles_with_each_token_of_a_repeat(history, breakers, penalties):
    assert logits_after([0] * 4, history, breakers=breakers, dry_multiplier=1, dry_base=2) == penalties


@pytest.mark.parametrize(("size", "survivors"), [(1, [3]), (2, [0, 3]), (3, [0, 1, 3]), (4, [0, 1, 2, 3])])
def test_no_ngram_comes_twice(size, survivors):
    assert kept(history=[0, 1, 1, 2, 1, 1], no_repeat_ngram_size=size) == survivors


@pytest.mark.parametrize(
    ("settings", "allowed"),
    [
        ({"min_new_tokens": 2}, True),
        ({"min_new_tokens": 3}, False),
        ({"min_length": 5}, True),
        ({"min_length": 6}, False),
    ],
)
def test_minimum_lengths_ban_every_end_of_text(settings, allowed):
    probs = apply(LOGITS, Settings(**settings), [2] * 5, prompt_length=3, eos_ids=[0, 1]).probs
    assert (probs[:2] > 0).tolist() == [allowed] * 2


def test_the_order_changes_what_top_p_keeps():
    """At temperature 0.5 the best two hold 93%; before it they hold 80%."""
    assert kept(temperature=0.5, top_p=0.9) == [0, 1]
    assert kept(temperature=0.5, top_p=0.9, preset="llama.cpp") == [0, 1, 2]
    assert kept(temperature=0.5, top_p=0.9, order=["top_p", "temperature"]) == [0, 1, 2]


def test_openvino_measures_top_p_before_min_p_renormalises():
    """After min-p the best two hold 84% of what is left, but 80% of the whole."""
    assert kept(min_p=0.2, top_p=0.82, preset="vllm") == [0, 1]
    assert kept(min_p=0.2, top_p=0.82, preset="openvino-genai") == [0, 1, 2]


@pytest.mark.parametrize(("preset", "survivors"), [("transformers", [0, 1, 2]), ("llama.cpp", [0, 1])])
def test_ties_at_top_k(preset, survivors):
    assert kept([2, 1, 1, 0], top_k=2, preset=preset) == survivors


def test_a_stage_that_the_engine_lacks_goes_with_its_kind():
    settings = Settings(
        preset="onnxruntime-genai",
        top_k=3,
        temperature=2,
        top_p=0.9,
        min_p=0.01,
        repetition_penalty=2,
        logit_bias={0: 1},
    )
    names = [stage.name for stage in apply(LOGITS, settings).stages]
    assert names == ["repetition_penalty", "logit_bias", "top_k", "temperature", "top_p", "min_p"]


def test_banning_everything_says_so():
    with pytest.raises(PlaygroundError, match="No token is left after logit bias"):
        kept(logit_bias=dict.fromkeys(range(4), -math.inf))


@pytest.mark.parametrize(("window", "penalty"), [(-1, 2), (64, 2), (7, 2), (6, 1), (5, 0), (0, 0)])
def test_dry_sees_only_the_part_of_a_repeat_inside_its_window(window, penalty):
    settings = {"dry_multiplier": 1, "dry_base": 2, "dry_penalty_last_n": window}
    assert logits_after([0] * 4, [0, 1, 2, 3, 0, 1, 2], **settings) == [0, 0, 0, -penalty]


@pytest.mark.parametrize(("preset", "at_a_tie", "scaled"), [("vllm", [0, 1, 2], 1000), ("vllm-0.35", [0, 1], 100)])
def test_the_newer_vllm_has_its_own_preset_so_that_the_older_one_stays_as_it_was(preset, at_a_tie, scaled):
    assert kept([2, 1, 1, 0], top_k=2, preset=preset) == at_a_tie
    assert logits_after([1, 0], temperature=0.001, preset=preset) == [scaled, 0]
    assert kept([1, 0.999], temperature=0, preset=preset) == [0]
