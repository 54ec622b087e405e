"""The quick ways through a large vocabulary, each against a plain loop or a full sort."""

import bisect
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import Settings, apply
from playground.sampling import Sampler, SamplerHooks
from playground.sampling.candidate import explain, stretch
from playground.sampling.distribution import Distribution
from playground.sampling.draw import Drawable
from playground.sampling.formatting import percent, precise_percent
from playground.sampling.maths import rough_entropy, top_ids
from playground.sampling.stages import cuts
from playground.views.candidates import candidate_rows, candidates_view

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
        assert Drawable(outcome.probs).draw(each) == order[min(bisect.bisect(ends, each * ends[-1]), len(order) - 1)]
    assert stretch(outcome, order[place]) == pytest.approx(([0, *ends][place], ends[place]), abs=1e-12)


@given(wide_logits())
def test_the_entropy_is_the_sum_of_the_definition(logits):
    raw = Distribution(logits)
    expected = -math.fsum(prob * math.log(prob) for prob in raw.probs.tolist() if prob)
    assert raw.entropy == pytest.approx(expected, abs=1e-12)


def test_a_percentage_takes_any_kind_of_number_and_writes_no_negative_zero():
    assert [percent(prob) for prob in (-0.0, 0.0, np.array(0.25), np.float32(0.25))] == ["0%", "0%", "25.0%", "25.0%"]


def test_top_p_is_explained_by_its_own_input_even_if_a_planted_bug_cut_other_logits():
    logits = np.full(SIZE, -60.0)
    logits[:3] = np.log([0.5, 0.3, 0.2])
    sharper = SamplerHooks(stages={"top_p": lambda logits, p, context: cuts.top_p(2 * logits, p, context)})
    for hooks in (SamplerHooks(), sharper):
        assert "the token above it holds only 50.0%" in explain(Sampler(Settings(top_p=0.7), hooks=hooks)(logits), 1)


@given(wide_logits(), st.floats(0, 1), st.sampled_from([1e-10, 1e-8, 1e-7, 3e-7, 1e-6, 1e-5]), st.floats(-40, 40))
def test_top_p_is_right_on_both_sides_of_a_running_sum(logits, share, distance, shift):
    logits += shift
    order, weights = best_first(logits), np.exp(logits - logits.max())
    ends = list(itertools.accumulate((weights[order] / math.fsum(weights)).tolist()))
    edge = ends[min(bisect.bisect(ends, share), SIZE - 1)]
    for p in (p for p in (edge - distance, edge + distance) if 0 < p < 1 - 1e-9):
        kept = apply(logits, Settings(top_p=p)).logits > -np.inf
        assert np.flatnonzero(kept).tolist() == sorted(order[: bisect.bisect_left(ends, p - 1e-12) + 1])


@given(wide_logits(), st.sampled_from([0.2, 1, 3]), st.sampled_from([0.5, 1]))
def test_the_others_row_is_the_sum_of_the_tokens_not_shown_however_small(logits, temperature, top_p):
    outcome = apply(logits, Settings(temperature=temperature, top_p=top_p))
    *shown, others = candidate_rows(outcome, str, 10)
    hidden = sorted(set(range(SIZE)) - {row.id for row in shown})
    expected = [math.fsum(probs[hidden]) for probs in (outcome.raw_probs, outcome.probs)]
    assert [others.prob, others.sampler_prob] == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_move_of_a_slider_sorts_only_likely_tokens_and_writes_the_models_figures_no_second_time(monkeypatch):
    raw, sorted_sizes = Distribution(np.random.default_rng(0).normal(size=50_000) * 4), []
    sort = np.sort
    monkeypatch.setattr(np, "sort", lambda values: sorted_sizes.append(len(values)) or sort(values))

    def move(temperature):
        outcome = apply(raw, Settings(temperature=temperature))
        outcome.draw(0.5)
        candidates_view(outcome, str, 10)

    precise_percent.cache_clear()
    move(0.8)
    written = precise_percent.cache_info().misses
    move(0.9)
    assert 0 < max(sorted_sizes) < 1000
    assert precise_percent.cache_info().misses - written == 11  # The sampler's column: ten tokens and the rest.


@given(wide_logits())
def test_the_entropy_in_a_sentence_is_right_to_its_digits(logits):
    raw = Distribution(logits)
    assert rough_entropy(raw.probs) == pytest.approx(raw.entropy, abs=1e-5)
