"""A file's rows are placed by trying, and a loop's tokens are found or asked for, never assumed."""

import numpy as np
import pytest

from playground import Settings, compare, generate
from tests.support import EXPORTS

EXPECTED = np.load(EXPORTS / "safetensors-llama3" / "expected.npz")
IDS, LOGITS = EXPECTED["ids"].tolist(), EXPECTED["logits"]


def positions(result):
    return [at["position"] for at in result.positions]


@pytest.mark.parametrize("noise", [0, 0.05], ids=["float32", "quantised"])
@pytest.mark.parametrize(
    ("length", "first", "stop", "meaning"),
    [
        (19, 0, 19, "every position of the text."),
        (5, 4, 9, "a row for each new token"),
        (5, 4, 7, "a row for each new token"),
        (5, 4, 19, "a row for each new token"),
        (5, 0, 9, "every position of the text, and then the steps"),
        (19, 10, 18, "wrote the last 8 tokens"),
        (19, 10, 19, "the last positions"),
        (19, 0, 6, "the first positions"),
    ],
)
def test_rows_are_placed_where_they_fit_and_tokens_that_no_loop_would_favour_are_found(
    tiny, length, first, stop, meaning, noise
):
    rows = LOGITS[first:stop] + np.random.default_rng(0).normal(0, noise * LOGITS.std(), (stop - first, 300))
    result = compare(tiny, rows, IDS[:length])
    assert (positions(result), result.to_dict()["ids"]) == (list(range(first, stop)), IDS[:stop])
    assert meaning in " ".join(result.notes)
    assert result.verdict == ("differ" if noise else "agree")


def test_a_sampling_loop_agrees_on_a_real_model(smol):
    run = generate(smol, "The capital of France is", Settings(seed=4, temperature=1.2), max_new_tokens=5)
    result = compare(smol, run.logits, "The capital of France is")
    assert (result.verdict, result.to_dict()["ids"][5:]) == ("agree", run.token_ids[:-1])
    assert "not the top token" in " ".join(result.notes)


def test_rows_that_no_token_explains_are_not_blamed_on_anything(tiny):
    rows = np.vstack([LOGITS[4:6], np.random.default_rng(0).normal(size=(3, 300))])
    result = compare(tiny, rows, IDS[:5])
    assert (result.verdict, result.to_dict()["guessed_from"], result.passes(1000)) == ("unknown", 6, False)
    assert result.headline.startswith("Too little to tell")
    assert result.max_kl < 1e-8
    assert "give all the token ids" in result.headline and not result.findings
    assert "cache" not in repr(result)
    # With the ids that it asked for, it can tell.
    assert compare(tiny, rows, IDS[:9]).verdict == "differ"


@pytest.mark.parametrize("position", [0, 17])
def test_one_row_from_the_wrong_position_is_a_difference_and_the_advised_start_works(tiny, position):
    result = compare(tiny, LOGITS[position], IDS)
    assert (result.verdict, positions(result)) == ("differ", [18])
    assert f"give a start of {position}." in " ".join(result.findings)
    assert compare(tiny, LOGITS[position], IDS, start=position).verdict == "agree"


def test_a_loop_that_read_the_prompts_first_row_is_still_placed_as_steps(tiny):
    text = [*IDS[:4], int(LOGITS[0].argmax())]
    later = generate(tiny, text, Settings(strategy="greedy"), 3).logits
    result = compare(tiny, np.vstack([LOGITS[0], later]), IDS[:4])
    assert positions(result) == [3, 4, 5, 6]
    assert "matches the model at position 0, not 3" in " ".join(result.findings)


def test_rows_that_are_only_shifted_are_blamed_on_no_other_text(tiny):
    result = compare(tiny, LOGITS[:8], IDS, start=1)
    assert not result.bugs and "give a start of 0" in str(result) and "one position later" in str(result)


def test_rows_that_fit_nowhere_say_so(tiny):
    result = compare(tiny, np.random.default_rng(0).normal(size=(20, 300)), IDS)
    assert "fit none of the usual placements closely. Did your program add a start token" in " ".join(result.notes)
    assert not result.passes(0.01)


def test_two_files_without_their_tokens_get_no_cause():
    other = np.vstack([LOGITS[4:6], LOGITS[10:13]])
    (only,) = compare(LOGITS[4:9], other).findings
    assert "different tokens would explain it" in only
