"""The page's verdict, from one pasted case."""

from math import nan

import numpy as np
import pytest

from playground import PlaygroundError
from playground.diagnosis.doctor.one_case import diagnose, given_probabilities, given_tokens
from playground.diagnosis.doctor.probing.topics import case
from tests.diagnosis.doctor.samplers import ORDERS, ListSampler, array_sampler

LONG = np.random.default_rng(1).normal(-3, 2.5, 32_000).astype(np.float32)


def verdict(given, probs):
    return diagnose(given, given_probabilities(given, np.array(probs)))


@pytest.mark.parametrize(
    ("bug", "given", "right", "wrong"),
    [
        ("double-softmax", case([4, 2, 0]), [0.867, 0.117, 0.016], [0.526, 0.249, 0.225]),
        ("top-p-softmax", case([4, 2, 0], top_p=0.95), [0.881, 0.119, 0], [0.679, 0.321, 0]),
        ("penalty-sign", case([-2, -1.5], [0], repetition_penalty=2), [0.076, 0.924], [0.622, 0.378]),
        ("penalty-per-occurrence", case([4, 2], [0] * 3, repetition_penalty=1.5), [0.661, 0.339], [0.307, 0.693]),
        ("history-lost", case([3, 2, 0], [0, 2], repetition_penalty=2), [0.348, 0.574, 0.078], [0.705, 0.259, 0.035]),
        ("frequency-sign", case([-1, -1], [0], frequency_penalty=0.5), [0.378, 0.622], [0.622, 0.378]),
        ("top-p-drops-crossing", case(np.log([0.5, 0.3, 0.2]), top_p=0.7), [0.625, 0.375, 0], [1, 0, 0]),
        ("no-renormalise", case(np.log([4, 3, 2, 1]), top_k=2, top_p=0.55), [1, 0, 0, 0], [0.571, 0.429, 0, 0]),
        ("top-k-off-by-one", case([0, 0.8, 0.7], top_k=1), [0, 1, 0], [0, 0.525, 0.475]),
        ("draw-falls-through", case(np.log([3, 2, *[1] * 5]), top_k=2), [0.6, 0.4, *[0] * 5], [0.3, 0.7, *[0] * 5]),
        ("temperature-twice", case([1, 0], temperature=0.5), [0.881, 0.119], [0.982, 0.018]),
        ("temperature-zero", case([2, 1, 0], temperature=0), [1, 0, 0], [nan] * 3),
        ("softmax-overflow", case([-110, -112]), [0.881, 0.119], [nan] * 2),
        ("argmax-after-top-k", case([2, 1, 0], top_k=3), [0.665, 0.245, 0.09], [1, 0, 0]),
    ],
)
def test_probes_worked_out_by_hand(bug, given, right, wrong):
    assert verdict(given, right).verdict == "correct"
    assert verdict(given, wrong).pitfalls == [bug]


def test_bugs_that_one_case_cannot_tell_apart_are_all_listed():
    report = verdict(case([2, 1, 0], top_k=2), [1, 0, 0])
    assert (report.pitfalls, report.alternatives) == (["top-k-off-by-one"], ["argmax-after-top-k"])


@pytest.mark.parametrize("engine", ORDERS)
def test_another_engines_conventions_are_correct_whichever_is_chosen(engine):
    given = case([3, 2, 1, 1, 0], temperature=0.5, top_k=3, top_p=0.8)
    assert engine in verdict(given, ListSampler(engine=engine).probs(**given.request())).presets


@pytest.mark.parametrize("top_p", [0.5, 0.9, 0.99, 0.999])
def test_float32_over_a_real_sized_vocabulary_is_correct(top_p):
    probs = array_sampler()(LONG, [], temperature=1.3, top_p=top_p)
    assert verdict(case(LONG, temperature=1.3, top_p=top_p), probs).verdict == "correct"


def test_a_sum_that_meets_p_exactly_may_fall_on_either_side():
    given = case(np.log([0.5, 0.3, 0.2]), top_p=0.8)
    assert [verdict(given, probs).verdict for probs in ([0.625, 0.375, 0], [0.5, 0.3, 0.2])] == ["correct"] * 2


def test_two_bugs_in_one_case():
    given = case([-1, -2, -0.5, -3, -1.5], [1, 3], repetition_penalty=1.5, temperature=0.8)
    probs = ListSampler("penalty-sign", "temperature-twice").probs(**given.request())
    assert set(verdict(given, probs).pitfalls) == {"penalty-sign", "temperature-twice"}


def test_random_outputs_are_not_given_a_name():
    rng = np.random.default_rng(0)
    given = case([2, 1, 0.5, 0], [0], repetition_penalty=1.5, temperature=0.7)
    assert {verdict(given, rng.dirichlet([2] * 4)).verdict for _ in range(3)} == {"unknown"}


@pytest.mark.parametrize(
    ("given", "tokens", "pitfalls"),
    [
        (case([0, 0.8, 0.7], top_k=2), [2], []),
        (case([0, 0.8, 0.7], top_k=1), [1, 2, 1], ["top-k-off-by-one"]),
        (case([0, 0, 0, 0.1]), [2] * 40, ["reseed-each-step"]),
        (case([0, 0, 0, 0.1]), [3] * 40, ["argmax-after-top-k"]),
    ],
)
def test_drawn_tokens(given, tokens, pitfalls):
    assert diagnose(given, given_tokens(given, tokens)).pitfalls == pitfalls


def test_an_output_that_does_not_fit_the_logits_is_refused():
    with pytest.raises(PlaygroundError, match="2 numbers, but there are 3 logits"):
        verdict(case([1, 2, 3]), [0.5, 0.5])
    with pytest.raises(PlaygroundError, match="from 0 to 2"):
        given_tokens(case([1, 2, 3]), [3])
