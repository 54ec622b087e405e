"""The sentences, with numbers worked out by hand from the probabilities 50%, 30%, 15% and 5%."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from playground import Settings, apply
from playground.sampling.candidate import explain
from playground.sampling.formatting import percent


@pytest.mark.parametrize(
    ("settings", "token", "sentence"),
    [
        ({"top_p": 0.7}, 2, "cut by top-p 0.7: the 2 tokens above it already hold 80.0%"),
        ({"top_p": 0.7}, 1, "30.0% from the model and 37.5% from the sampler; kept by top-p 0.7: the token above it"),
        ({"top_k": 2, "top_p": 0.6}, 1, "cut by top-p 0.6: the token above it already holds 62.5%"),
        ({"top_k": 2, "top_p": 0.6}, 3, "cut by top-k 2: it ranks 4"),
        ({"min_p": 0.2}, 3, "its 5.00% is below 10.0%, which is 0.2 × the best token's 50.0%"),
        ({"min_p": 0.2}, 2, "kept by min-p 0.2: its 15.0% reaches 10.0%"),
        ({"typical_p": 0.2}, 0, "surprisal is 1.00 bits against an entropy of 1.65, and the more typical tokens (1)"),
        ({"epsilon_cutoff": 0.1}, 3, "its 5.00% is below the floor of 10.0%"),
        ({"top_n_sigma": 1}, 2, "its logit -1.90 is below -1.56"),
        ({"xtc_probability": 1}, 0, "both its 50.0% and a weaker token reach 10.0%"),
        ({"temperature": 0}, 1, "cut by temperature 0: only the best token stays, and it ranks 2"),
        ({"repetition_penalty": 2}, 0, "it is already in the text, so its logit goes from -0.69 to -1.39"),
        ({"frequency_penalty": 1}, 0, "it is counted 2 times, so its logit goes from -0.69 to -2.69"),
        ({"logit_bias": {1: -math.inf}}, 1, "cut by logit bias: it is banned"),
        ({"no_repeat_ngram_size": 2}, 0, "it would complete a run of 2 tokens"),
    ],
    ids=str,
)
def test_the_sentence_has_the_real_numbers(settings, token, sentence):
    assert sentence in explain(apply(np.log([0.5, 0.3, 0.15, 0.05]), Settings(**settings), [0, 0]), token)


@pytest.mark.parametrize(
    ("settings", "token", "sentence"),
    [
        (
            {"frequency_penalty": 1, "top_k": 2},
            0,
            "cut by top-k 2: it ranks 3; before that, under frequency penalty 1: it is counted 2 times, "
            "so its logit goes from -0.69 to -2.69",
        ),
        (
            {"logit_bias": {2: 5, 3: 5}, "top_k": 2},
            1,
            "cut by top-k 2: it ranks 4; before that, logit bias moved other tokens, which took it from rank 2 to 4",
        ),
        ({"logit_bias": {0: 1}, "top_k": 1}, 1, "cut by top-k 1: it ranks 2"),
    ],
)
def test_a_cut_names_the_earlier_stage_that_put_the_token_there(settings, token, sentence):
    assert explain(apply(np.log([0.5, 0.3, 0.15, 0.05]), Settings(**settings), [0, 0]), token) == sentence


@pytest.mark.parametrize(("prob", "text"), json.loads(Path(__file__).with_name("percentages.json").read_text()))
def test_a_percentage_never_hides_that_a_token_is_possible(prob, text):
    """The cases are written by hand. The page's script is tested on the same ones."""
    assert percent(prob) == text


def test_a_tiny_probability_is_written_out_where_it_is_compared_with_another():
    outcome = apply(np.log([1, 2e-9]), Settings(min_p=5e-9))
    assert "its 2.0e-07% is below 5.0e-07%" in explain(outcome, 1)
