"""A function as a model."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from tests.models.support import assert_steps_like, refusal

LETTERS = list("abcdefg ")
TABLE = np.random.default_rng(0).normal(size=(8, 8)).astype("f4")
IDS = np.array([0, 3, 1, 7, 2, 2, 6, 5, 4, 1])
GREEDY = Settings(temperature=0)


def running_sum(ids):
    return TABLE[ids].cumsum(axis=0)


def softmax(rows):
    return np.exp(rows) / np.exp(rows).sum(axis=-1, keepdims=True)


def load(function, **options):
    return playground.load(function, tokenizer=LETTERS, **options)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda rows: rows,
        lambda rows: rows[-1],
        lambda rows: rows[None],
        lambda rows: rows[None, -1:],
        lambda rows: rows.tolist(),
        lambda rows: tuple(rows[-1].tolist()),
        lambda rows: list(rows.astype("f8")),
        lambda rows: (rows, None),
        lambda rows: (rows[-1], 0.5),
        lambda rows: (rows.tolist(), None),
        lambda rows: {"logits": rows},
        lambda rows: SimpleNamespace(logits=rows[None]),
    ],
)
def test_logits_in_any_usual_form(wrap):
    model = load(lambda ids: wrap(running_sum(ids)))
    assert model.warnings == ()
    assert_steps_like(model, IDS, running_sum(IDS))


def test_a_function_may_reuse_its_buffer_and_change_its_argument():
    buffer = np.zeros(8, "f4")

    def function(ids):
        buffer[:] = running_sum(ids)[-1]
        ids.clear()
        return buffer

    assert load(function).warnings == ()
    assert_steps_like(load(function), IDS, running_sum(IDS))


def test_a_step_is_one_call_and_so_is_scoring_a_text():
    calls = []
    model = load(lambda ids: (calls.append(ids), running_sum(ids))[1])
    calls.clear()
    playground.generate(model, "abc", GREEDY, max_new_tokens=3)
    model.logits(IDS)
    assert list(map(len, calls)) == [3, 4, 5, 10]


def test_searches_constraints_scores_and_compare():
    model = load(running_sum)

    def logprob(ids):
        return np.log(softmax(running_sum(ids)))[np.arange(len(ids) - 1), ids[1:]].sum()

    best = max(itertools.product(range(8), repeat=2), key=lambda pair: logprob([0, *pair]))
    assert (
        tuple(playground.generate(model, "a", Settings(strategy="beam", num_beams=8), max_new_tokens=2).token_ids)
        == best
    )
    assert playground.generate(model, "a", Settings(regex="(bad|fed) egg", seed=1)).text in ("bad egg", "fed egg")
    assert playground.score(model, "a", ["bc"])[0].logprob == pytest.approx(logprob([0, 1, 2]), abs=1e-5)
    assert playground.compare(model, load(lambda ids: running_sum(ids)[-1]), "a bad egg")
    assert not playground.compare(running_sum, lambda ids: 2 * running_sum(ids), "a bad egg", tokenizer=LETTERS)


def test_past_the_block_size_each_position_reads_the_last_block_and_results_say_so():
    model = load(running_sum, block_size=4)
    assert_steps_like(model, IDS, np.array([running_sum(IDS[max(0, end - 4) : end])[-1] for end in range(1, 11)]))
    assert playground.generate(model, "ab", GREEDY, max_new_tokens=2).notes == ()
    assert "block size" not in str(playground.compare(model, model, "abc"))
    run = playground.generate(model, "ab", GREEDY, max_new_tokens=20)
    assert len(run.token_ids) == 20
    for result in run.notes, playground.score(model, "abc", ["def"]).notes, playground.compare(model, model, "abcdef"):
        assert "block size is 4 tokens" in str(result)


WITH_MEAN = 1 + 1 / np.arange(1, 11)[:, None]
NOISE = np.random.default_rng(0)


def noisy(ids):
    return running_sum(ids) * NOISE.random((len(ids), 8))


@pytest.mark.parametrize(
    ("function", "finding", "expected"),
    [
        (lambda ids: running_sum(ids) + TABLE[ids].mean(0), "sees later tokens", running_sum(IDS) * WITH_MEAN),
        (lambda ids: softmax(running_sum(ids)), "ends in a softmax", np.log(softmax(running_sum(IDS)))),
        (lambda ids: TABLE[ids], "ignores its context", TABLE[IDS]),
        (lambda ids: TABLE[ids[-1]], "ignores its context", TABLE[IDS]),
        (lambda ids: np.eye(8, dtype=int)[ids].cumsum(axis=0), "may give counts", None),
        (noisy, "other logits each time", None),
    ],
)  # fmt: skip
def test_a_fault_is_a_finding_and_the_model_still_opens(function, finding, expected):
    model = load(function)
    assert [finding in warning for warning in model.warnings] == [True]
    assert model.warnings[0] in playground.generate(model, "a", max_new_tokens=2).notes
    if expected is not None:
        np.testing.assert_allclose(model.logits(IDS), expected, atol=1e-4)


def test_two_equal_bigram_models_agree():
    assert playground.compare(load(lambda ids: TABLE[ids]), load(lambda ids: TABLE[ids[-1]]), "a bad egg")


def test_a_trigram_model_that_has_met_few_contexts_is_not_said_to_ignore_them():
    def trigram(ids):
        logits = np.zeros(500)
        is_counting = len(ids) == 1 or ids[-1] == (ids[-2] + 7) % 500
        logits[(ids[-1] + 7) % 500] = 5 * is_counting
        return logits

    assert playground.load(trigram).warnings == ()


@pytest.mark.parametrize("size", [2, 3])
def test_the_smallest_vocabularies(size):
    model = playground.load(lambda ids: running_sum(ids)[:, :size], tokenizer=LETTERS[:size])
    assert (model.vocab_size, model.warnings) == (size, ())


def test_the_users_exception_comes_with_its_line():
    def function(ids):
        return running_sum(ids) * (1 // (len(ids) - 12) or 1)

    line = function.__code__.co_firstlineno + 1
    with pytest.raises(
        PlaygroundError, match=f"12 tokens, raised ZeroDivisionError at line {line} of test_function.py"
    ) as raised:
        load(function).logits([0] * 12)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("stated", [3, None])
def test_a_function_of_exactly_one_block_is_given_a_cropped_or_a_padded_text(stated):
    def function(ids):
        first, second, third = ids
        return TABLE[first] + TABLE[second] + TABLE[third]

    function.block_size, padded = stated, np.array([0, 0, *IDS[1:]])
    model = load(function)
    assert_steps_like(model, IDS[1:], TABLE[padded[:-2]] + TABLE[padded[1:-1]] + TABLE[padded[2:]])
    assert ["padded on the left with token 0, 'a'" in warning for warning in model.warnings] == [True]


def test_a_failure_on_a_long_text_names_the_block_size():
    with pytest.raises(PlaygroundError, match=r"IndexError.*give `load` its block_size"):
        load(lambda ids: running_sum(ids) * WITH_MEAN[range(len(ids))]).logits([0] * 11)


def test_a_function_that_needs_two_tokens_opens():
    model = load(lambda ids: TABLE[ids[-2]] + TABLE[ids[-1]])
    assert playground.generate(model, "ab", GREEDY, max_new_tokens=1).token_ids[0] == (TABLE[0] + TABLE[1]).argmax()


def test_a_function_that_fails_on_made_up_texts_opens_and_says_that_it_is_unchecked():
    (warning,) = load(lambda ids: {(0,): TABLE[0]}[tuple(ids)]).warnings
    assert "not checked" in warning
    assert "KeyError at line" in warning


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda ids: None, "returned None"),
        (lambda ids: "abc", "returned a str"),
        (lambda ids: 3, "shape []"),
        (lambda ids: running_sum(ids).argmax(-1), "shape [1]"),
        (lambda ids: running_sum(ids)[:-1], "shape [0, 8]"),
        (lambda ids: np.zeros((3, 8)), "shape [3, 8] for 1 token"),
        (lambda ids: np.full(8, np.nan), "NaN"),
        (lambda ids: np.zeros(5), "it has 8 tokens, and the model scores 5"),
        (lambda: None, "takes 0 positional"),
        (lambda ids: ids.shape, "It is given a list of token ids"),
        (SimpleNamespace, "is a class"),
        ({"weight": TABLE}, "state_dict"),
    ],
)
def test_what_is_no_model_is_refused_with_the_cause(source, words):
    assert words in refusal(source, tokenizer=LETTERS)


def test_options_that_cannot_apply_are_refused():
    assert "Leave out the precision" in refusal(running_sum, "int8")
    assert "block_size" in refusal(running_sum, block_size=0)
    assert "block_size is for a function" in refusal("gpt2", block_size=8)
