"""The chart's cells, worked out by hand from the probabilities 40%, 30%, 20% and 10%."""

import csv
import io

import numpy as np
import pytest

from playground import Settings, apply
from playground.views.candidates import candidates_view
from playground.views.export.spreadsheet import candidates_csv

OUTCOME = apply(np.log([4, 3, 2, 1]), Settings(top_k=2))


def cells(scale, key):
    columns = candidates_view(OUTCOME, str, 3, scale)["columns"]
    return [[cell[key] for cell in column["cells"]] for column in columns]


def test_each_row_has_its_logit_its_probability_and_what_the_sampler_leaves():
    assert cells("prob", "text") == [
        ["1.39", "1.10", "0.69", ""],
        ["40.0%", "30.0%", "20.0%", "10.0%"],
        ["57.1%", "42.9%", "cut by top-k", "cut"],
    ]
    assert cells("logit", "text")[0] == ["1.39", "1.10", "0.69", "10.0% together"]
    assert cells("logprob", "text")[1:] == [
        ["-0.92", "-1.20", "-1.61", "-2.30"],
        ["-0.56", "-0.85", "cut by top-k", "cut"],
    ]


def test_the_bars_share_a_scale_and_the_other_tokens_have_none():
    _, model, sampler = cells("prob", "size")
    assert model == [0.5, 0.375, 0.25, None]  # A full bar is twice the model's longest: 80%.
    assert sampler == pytest.approx([4 / 7 / 0.8, 3 / 7 / 0.8, None, None], abs=1e-4)


@pytest.mark.parametrize(
    ("text", "cell"), [("=1+1 and so", "'=1+1 and so"), ("May 5", "'May 5"), ("Count to 3", "Count to 3")]
)
def test_the_csv_names_its_source_and_a_prompt_stays_text(text, cell):
    (row,) = csv.DictReader(io.StringIO(candidates_csv(OUTCOME, str, [0], "tiny", text, ["double-softmax"])))
    source = [row[name] for name in ("model", "text_before", "settings", "bugs")]
    assert source == ["tiny", cell, '{"top_k": 2}', "double-softmax"]
