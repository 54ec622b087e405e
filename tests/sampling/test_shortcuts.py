"""The quick ways through a large vocabulary, each against a plain loop or a full sort."""

import bisect
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import Settings, apply
from playground.sampling import SamplerHooks
from playground.sampling.distribution import Distribution
from playground.sampling.draw import draw
from playground.sampling.explain import explain, stretch
from playground.sampling.formatting import percent
from playground.sampling.maths import rough_entropy, top_ids
from playground.sampling.stages import cuts

# No multiple of 512, so that some tokens lie past the last whole group.
SIZE = 9_001


@st.composite
def wide_logits(pick):
    """From flat to peaked, with and without ties and bans."""
    chance = np.random.default_rng(pick(st.integers(0, 999)))
    logits = (chance.normal(size=SIZE) * pick(st.sampled_from([0, 1, 3, 8]))).round(pick(st.sampled_from([0, 9])))
    logits[-1] += pick(st.sampled_from([0, 30]))
    logits[1:][chance.random(SIZE - 1) < pick(st.sampled_from([0, 0.5, 0.999]))] = -np.inf
    return logits


def best_first(values):
    return np.argsort(-values, kind="stable").tolist()


@given(wide_logits(), st.sampled_from([1, 2, 10, 256, 257, SIZE]))
def test_the_best_tokens_are_those_of_a_full_sort(logits, count):
    assert top_ids(logits, count).tolist() == best_first(logits)[:count]


@given(wide_logits(), st.floats(0, 1, exclude_max=True), st.integers(0, 30))
def test_a_draw_picks_what_a_running_sum_picks_also_on_the_edge_of_a_stretch(logits, number, place):
    outcome = apply(logits)
    order = [token for token in best_first(outcome.probs) if outcome.probs[token] > 0]
    ends = list(itertools.accumulate(outcome.probs[order].tolist()))
    place = min(place, len(order) - 1)
    for each in (number, ends[place] / ends[-1], math.nextafter(ends[place] / ends[-1], 0)):
        assert draw(outcome.probs, each) == order[min(bisect.bisect(ends, each * ends[-1]), len(order) - 1)]
    assert stretch(outcome, order[place]) == pytest.approx(([0, *ends][place], ends[place]), abs=1e-12)


@given(wide_logits())
def test_both_entropies_are_the_sum_of_the_definition(logits):
    raw = Distribution(logits)
    expected = -math.fsum(prob * math.log(prob) for prob in raw.probs.tolist() if prob)
    assert raw.entropy == pytest.approx(expected, abs=1e-12)
    assert rough_entropy(raw.probs) == pytest.approx(expected, abs=2e-6)


def test_a_remembered_percentage_takes_any_kind_of_number_and_writes_no_negative_zero():
    assert [percent(prob) for prob in (-0.0, 0.0, np.array(0.25), np.float32(0.25))] == ["0%", "0%", "25.0%", "25.0%"]


def test_top_p_is_explained_by_its_own_input_even_if_a_planted_bug_cut_other_logits():
    logits = np.full(SIZE, -60.0)
    logits[:3] = np.log([0.5, 0.3, 0.2])
    sharper = SamplerHooks(stages={"top_p": lambda logits, p, context: cuts.top_p(2 * logits, p, context)})
    for hooks in (SamplerHooks(), sharper):
        assert "the token above it holds only 50.0%" in explain(apply(logits, Settings(top_p=0.7), parts=hooks), 1)
