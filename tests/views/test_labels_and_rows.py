"""Token text stays text in a chart and in a spreadsheet, and the candidates add up."""

import math

import numpy as np
import pytest

from playground import Settings, apply
from playground.views.candidates import candidate_rows, candidates_view
from playground.views.export.spreadsheet import as_text
from playground.views.figures import plain


@pytest.mark.parametrize("label", ["=1+1", "+1", "-", "@a", "007", "1/2", "TRUE", "MAR1", "'a", ".5"])
def test_what_a_spreadsheet_would_interpret_gets_an_apostrophe(label):
    assert as_text(label) == f"'{label}"


@pytest.mark.parametrize("label", ["word", "·=1", "↵", "灯"])
def test_other_labels_are_left_alone(label):
    assert as_text(label) == label


def test_plotly_finds_no_markup_in_a_label():
    assert plain("<b>&amp; %{x} $a$") == "&lt;b&gt;&amp;amp; %&#123;x} &#36;a&#36;"


def test_the_last_row_holds_all_other_tokens():
    *_, rest = candidate_rows(apply(np.log([0.5, 0.3, 0.15, 0.05]), Settings(top_k=3)), str, top=2)
    assert (rest.label, rest.prob, rest.sampler_prob) == ("2 others", pytest.approx(0.2), pytest.approx(0.15 / 0.95))


def test_a_token_that_the_sampler_lifts_from_far_down_is_shown():
    rows = candidate_rows(apply(-np.arange(50.0), Settings(logit_bias={40: 45, 0: -math.inf})), str, top=3)
    assert [row.id for row in rows] == [0, 1, 2, 40, None]


def test_no_row_gives_way_to_a_drawn_token_from_further_down_which_shows_its_rank():
    view = candidates_view(apply(-np.arange(50.0), Settings()), str, top=3, chosen=7)
    assert [(row["id"], row.get("rank")) for row in view["rows"]] == [
        (0, None),
        (1, None),
        (2, None),
        (7, 8),
        (None, None),
    ]
