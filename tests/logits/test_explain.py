import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from playground.logits.explanation import explain, places
from playground.logits.files import Contents, read_text
from playground.logits.kinds import rounding_error
from playground.models import load_tokenizer
from tests.support import EXPORTS

LOGITS = np.random.default_rng(0).normal(0, 3, 32000)


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def explained(row, *more):
    return explain(Contents(np.array(row, ndmin=3)), *more)


@pytest.fixture(scope="module")
def tokenizer():
    return load_tokenizer(str(EXPORTS / "safetensors-llama3"))


@pytest.mark.parametrize(
    "store",
    [lambda x: x, np.float32, lambda x: np.float32(np.float16(x)), lambda x: x.round(6)],
    ids=["float64", "float32", "float16", "printed"],
)
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("logits", LOGITS),
        ("logits", LOGITS - 100),
        ("logits", LOGITS - LOGITS.max()),
        ("logprobs", np.log(softmax(LOGITS))),
        ("probs", softmax(LOGITS)),
    ],
)
def test_the_kind_is_told_and_all_kinds_give_the_same_candidates(kind, values, store):
    explanation = explained(store(values))
    assert (explanation.kind, explanation.warnings) == (kind, ())
    np.testing.assert_allclose(explanation.outcome((0, 0), Settings()).probs, softmax(LOGITS), atol=3e-3)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("0.5 0.3 0.2", "probs"),
        ("0.867 0.117 0.016", "probs"),
        ("0.33 0.33 0.33", "probs"),
        ("1 0 0", "probs"),
        ("0 0.8 0.7", "logits"),
        ("0 -5 -9", "logits"),
        ("-0.14 -2.14 -4.14", "logprobs"),
    ],
)
def test_the_kind_of_a_typed_example(text, kind):
    assert explain(read_text(text)).kind == kind


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        (softmax(softmax(LOGITS)), "softmaxed twice"),
        (np.float32(np.log(softmax(softmax(LOGITS)))), "softmaxed twice"),
        ([0.526, 0.249, 0.225], "softmaxed twice"),
        ([1.5, np.nan, 2.5], "NaN in 1 value, first at id 1"),
        ([1.5, 0.5, np.inf], "+inf in 1 value, first at id 2"),
        (np.zeros(50), "Every value is the same"),
        (softmax(LOGITS) * (LOGITS > 9), "not renormalised"),
        ([3e20, 1.0], "byte order"),
        (np.where(LOGITS > 9, LOGITS, -np.inf), "already cut them"),
        (np.pad(LOGITS[:300], (0, 20), constant_values=40), "from 300 up all have one value"),
        (np.pad(LOGITS[:300] - 100, (0, 4)), "hold 100% of the probability"),
    ],
)
def test_trouble_is_warned_of(row, warning):
    assert [warning in sentence for sentence in explained(row).warnings] == [True]


@pytest.mark.parametrize("row", [[0.5, 0.3, 0.2], [0.4, 0.35, 0.25], softmax(LOGITS / 10)])
def test_a_flat_but_honest_distribution_is_not_called_softmaxed_twice(row):
    assert explained(row).warnings == ()


def test_nan_is_left_out_and_a_position_of_nothing_else_has_no_candidates():
    explanation = explained([[np.nan, 1.5, 1.5], [np.nan] * 3])
    assert explanation.outcome((0, 0), Settings()).probs.tolist() == [0, 0.5, 0.5]
    assert explanation.outcome((0, 1), Settings()) is None


def test_the_size_is_held_against_the_tokenizer(tokenizer):
    assert explained(LOGITS[:300], tokenizer).warnings == ()
    assert "padding" in explained(LOGITS[:304], tokenizer).notes[0]
    assert "do not fit the tokenizer: 299 values" in explained(LOGITS[:299], tokenizer).warnings[0]
    assert "--shape -1,300" in explained(LOGITS[:600], tokenizer).warnings[0]
    assert "--transpose" in explained(LOGITS[:600].reshape(300, 2), tokenizer).warnings[0]
    assert explained(LOGITS[:600], tokenizer).label(599) == "#599"


def test_padding_that_wins_is_warned_of_whatever_its_values(tokenizer):
    assert "past the tokenizer's end" in explained([*LOGITS[:300], 1, 40, 2, 3], tokenizer).warnings[0]
    assert explained(np.pad(LOGITS[:300], (0, 4), constant_values=-20), tokenizer).warnings == ()


@pytest.mark.parametrize("style", ["%.2g", "%.3e", "%.4f"])
def test_the_rounding_error_covers_what_a_format_loses(style):
    probs = softmax(LOGITS[:500])
    printed = np.array([float(style % prob) for prob in probs])
    error = rounding_error(printed)
    assert np.all(np.abs(printed - probs) <= error * 1.001)
    assert error.max() < 0.0051


def test_the_kind_can_be_overruled():
    assert explained([0.5, 0.5, 0.0], None, "logits").outcome((0, 0), Settings()).probs[2] > 0.2
    with pytest.raises(PlaygroundError, match="negative"):
        explained([-1.0, 2.0], None, "probs")


def test_penalties_use_the_history_that_a_saved_run_holds():
    contents = Contents(np.full((1, 2, 2), [4.0, 2.0]), prompt_ids=np.array([1]), token_ids=np.array([[0, 0]]))
    outcomes = [explain(contents).outcome(place, Settings(repetition_penalty=2)) for place in places(contents)]
    assert [outcome.logits.tolist() for outcome in outcomes] == [[4, 1], [2, 1]]


def test_positions_are_chosen_from_either_end():
    contents = Contents(np.zeros((2, 3, 4)))
    assert places(contents, position=-1) == [(0, 2), (1, 2)]
    with pytest.raises(PlaygroundError, match="no batch 2"):
        places(contents, batch=2)


def test_hidden_states_are_called_so_and_other_logits_blame_the_tokenizer(tokenizer):
    states = np.random.default_rng(0).normal(0, 1, (4, 576))
    assert "probably hidden states" in explained(states[:, :64], tokenizer).warnings[0]
    assert "may be hidden states" in explained(states).notes[0]
    assert "do not fit the tokenizer" in explained(states[:, :64] - 9, tokenizer).warnings[0]


def test_every_field_of_the_json_is_an_attribute():
    report = playground.explain([1.0, 2.0, 3.0])
    assert [name for name in report.to_dict() if not hasattr(report, name)] == []
