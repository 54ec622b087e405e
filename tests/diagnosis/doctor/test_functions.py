"""The ways in which a Python function may be written."""

import re
import sys
import threading

import numpy as np
import pytest

from playground import PlaygroundError, doctor
from tests.diagnosis.doctor.samplers import ListSampler, array_sampler

BUGGY = ListSampler("penalty-sign").probs


def with_its_own_defaults(logits, history=(), temperature=0.8, top_k=None, repetition_penalty=1.1, verbose=False):
    settings = {"temperature": temperature, "repetition_penalty": repetition_penalty}
    return BUGGY(logits, history, settings | ({} if top_k is None else {"top_k": top_k}))


def for_lists(logits, history, settings):
    logits.index(max(logits))
    return BUGGY(logits, history, settings)


def spoiling_its_input(logits, history, settings):
    probs = BUGGY(logits, history, settings)
    logits[:] = 0
    history.clear()
    settings.clear()
    return probs


@pytest.mark.parametrize(
    "function",
    [
        lambda scores, seen, options, /: BUGGY(scores, seen, options),
        lambda logits, settings, history: np.float32([BUGGY(logits, history, settings)]),
        lambda logits, history=(), **settings: BUGGY(logits, history, settings),
        lambda logits, **more: BUGGY(logits, more.pop("history", []), more),
        lambda request: {"probs": BUGGY(**request)},
        with_its_own_defaults,
        for_lists,
        spoiling_its_input,
    ],
)
def test_each_way_of_writing_it_gets_the_same_verdict(function):
    report = doctor(function)
    assert (report.pitfalls, report.unexplained) == (["penalty-sign"], None)


def test_a_setting_without_a_parameter_is_unsupported():
    unsupported = doctor(array_sampler()).unsupported
    assert "min_p" in unsupported
    assert "top_p" not in unsupported


def test_an_exception_is_reported_with_its_input():
    report = doctor(sampler := lambda logits, history, settings: settings["temperature"])
    problem = f"It raised KeyError('temperature') at line {sampler.__code__.co_firstlineno} of test_functions.py."
    assert (report.verdict, report.problem) == ("unknown", problem)
    assert '"settings": {}' in repr(report)


def test_a_function_that_never_returns():
    release = threading.Event()
    report = doctor(lambda logits: release.wait(), timeout=0.1)
    release.set()
    assert "did not return in 0.1 s" in report.problem


@pytest.mark.parametrize(
    ("function", "cause"),
    [("./adapter", "needs a function"), (lambda: 0, "no parameter"), (lambda logits, history, settings, rng: 0, "rng")],
)
def test_what_cannot_be_called_is_refused(function, cause):
    with pytest.raises(PlaygroundError, match=cause):
        doctor(function)


def test_settings_under_other_names_are_not_passed_in_silence():
    with pytest.raises(PlaygroundError, match=r"No setting would be tested.*named temp or k:"):
        doctor(lambda logits, temp=1.0, k=0, verbose=False: BUGGY(logits, [], {"temperature": temp}))
    report = doctor(lambda logits, temperature=1.0, k=0: BUGGY(logits, [], {"temperature": temperature}))
    assert report and "no setting named k:" in repr(report)


def test_a_failure_says_what_a_parameter_with_another_name_was_given():
    report = doctor(lambda logits, rng, temperature=1.0: rng.choice(len(logits)))
    assert "The parameter rng was given the history." in report.notes


def test_without_pytorch_a_sampler_gets_only_arrays_and_is_told_its_own_error(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    given = []

    def sampler(logits):
        given.append(type(logits))
        return logits.softmax()

    assert "'numpy.ndarray' object has no attribute 'softmax'" in doctor(sampler).problem
    assert set(given) == {np.ndarray}


def test_a_second_try_with_a_list_that_fails_too_is_reported_after_the_first():
    report = doctor(lambda logits: logits.index(max(logits)) / 0)
    assert re.search("no attribute 'index'.*given a list.*ZeroDivisionError", report.problem)


def test_a_token_in_an_array_of_one_is_a_token():
    report = doctor(lambda logits: np.array([[logits.argmax()]]), draws=200)
    assert report.pitfalls == ["argmax-after-top-k"]


def refusing(is_refused):
    def sampler(logits, temperature=1.0):
        if is_refused(logits, temperature):
            raise NotImplementedError
        return BUGGY(logits, [], {"temperature": temperature})

    return sampler


def test_a_sampler_that_answers_only_the_first_request_is_not_correct():
    report = doctor(refusing(lambda logits, _: len(set(logits)) > 1))
    assert not report and "nothing was tested" in report.summary


@pytest.mark.parametrize("is_refused", [lambda logits, _: len(logits) > 100, lambda _, temperature: temperature > 1])
def test_inputs_that_it_refuses_are_in_the_headline(is_refused):
    assert re.search(r"That does not cover \d+ inputs that it refused", doctor(refusing(is_refused)).summary)


def test_a_penalty_that_could_not_be_given_a_history_is_not_passed():
    def sampler(logits, input_ids=(), repetition_penalty=1.0):
        return BUGGY(logits, input_ids, {"repetition_penalty": repetition_penalty})

    report = doctor(sampler)
    assert not report and "repetition_penalty could not be tested" in report.summary


def test_a_sampler_that_rounds_to_bfloat16_is_told_so():
    def rounding(logits):
        cut = (np.float32(logits).view(np.uint32) + 0x7FFF & 0xFFFF0000).view(np.float32)
        weights = np.exp(cut - cut.max())
        return weights / weights.sum()

    report = doctor(rounding)
    assert not report and not report.pitfalls and "rounds to 16 bits" in str(report)


def test_a_sampler_that_changes_its_arguments_gets_fresh_ones_for_each_draw():
    rng = np.random.default_rng(0)

    def draw(logits, history, settings):
        if settings.keys() - {"presence_penalty"}:
            raise NotImplementedError
        logits[history] -= settings.pop("presence_penalty", 0)
        history.clear()
        return int((logits + rng.gumbel(size=len(logits))).argmax())

    report = doctor(draw, draws=200)
    assert report and "presence_penalty" not in report.unsupported


def test_the_fix_gives_the_formula_to_a_sampler_that_has_only_the_direction_right():
    def subtracting(logits, history, repetition_penalty=1.0):
        logits[list(set(history))] -= repetition_penalty - 1
        weights = np.exp(logits - logits.max())
        return weights / weights.sum()

    (finding,) = doctor(subtracting).findings
    assert "divide a used token's logit by it" in finding.fix


def test_a_finding_that_blames_no_setting_still_has_the_field():
    report = doctor(lambda logits, history: np.full(len(logits), 1 / len(logits)))
    assert [finding["setting"] for finding in report.to_dict()["findings"]] == [None]


def test_one_thread_asks_every_question_and_ends_with_the_examination():
    threads = set()

    def sample(logits):
        threads.add(threading.current_thread())
        return np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()

    assert doctor(sample)
    (thread,) = threads
    thread.join(30)
    assert not thread.is_alive()
