import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.sampling.draw import Drawable, draw_many, random_number


@pytest.mark.parametrize(("number", "token"), [(0, 2), (0.499, 2), (0.5, 0), (0.749, 0), (0.75, 3), (1 - 2**-53, 3)])
def test_stretches_run_from_the_likeliest_with_the_lower_id_first(number, token):
    assert Drawable(np.array([0.25, 0, 0.5, 0.25])).draw(number) == token


@given(st.lists(st.sampled_from([0, 1, 2, 7]), min_size=1, max_size=9).filter(any), st.floats(0, 1, exclude_max=True))
def test_a_cut_token_is_never_drawn_and_both_ways_of_drawing_agree(weights, number):
    probs = np.array(weights) / sum(weights)
    assert weights[Drawable(probs).draw(number)] > 0
    assert draw_many(probs, [number]).tolist() == [Drawable(probs).draw(number)]


def test_random_numbers_never_change_since_links_depend_on_them():
    """`printf draw:7:3 | b2sum -l 64`, of which the top 53 bits are taken."""
    assert random_number(7, 3) == (0xA0DA94DBA30D2311 >> 11) / 2**53


def test_draws_come_up_as_often_as_their_probabilities():
    probs, count = np.array([0.1, 0.6, 0.3]), 10_000
    drawn = np.bincount(draw_many(probs, [random_number(1, position) for position in range(count)]))
    assert (np.abs(drawn - probs * count) < 4 * np.sqrt(count * probs * (1 - probs))).all()
