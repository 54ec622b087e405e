"""A user's functions as stages. Expected values are worked by hand."""

import sys
from functools import partial
from typing import Annotated

import numpy as np
import pytest

from playground import PlaygroundError, Settings, apply, generate, stream
from playground.sampling.candidate import explain
from playground.sampling.stages.processors import as_processors
from tests.decoding.toy import EOS, A, B, C, garden_path

LOGITS = np.log([0.5, 0.25, 0.125, 0.125])


def ban(input_ids, logits, token=0):
    logits[token] = -np.inf
    return logits


def top_a(input_ids, logits, a=1.0):
    probs = np.exp(logits) / np.exp(logits).sum()
    return np.where(probs < a * probs.max() ** 2, -np.inf, logits)


class Doubler:
    def __call__(self, input_ids, logits):
        return logits * 2


@pytest.mark.parametrize(
    ("processor", "name", "weights"),
    [
        (ban, "ban", [0, 2, 1, 1]),
        (partial(ban, token=1), "ban", [4, 0, 1, 1]),
        (Doubler(), "Doubler", [16, 4, 1, 1]),
        (lambda ids, logits: [0, 0, 0, 0], "<lambda>", [1, 1, 1, 1]),
        (lambda ids, logits: (-logits).astype(np.float32), "<lambda>", [1, 2, 4, 4]),
    ],
)
def test_any_callable_is_a_stage_under_its_own_name(processor, name, weights):
    outcome = apply(LOGITS, processors=[processor])
    assert [stage.name for stage in outcome.stages] == [name]
    assert outcome.probs == pytest.approx(np.divide(weights, sum(weights)))
    assert outcome.raw_probs == pytest.approx([0.5, 0.25, 0.125, 0.125])


def test_a_processor_gets_copies_and_cannot_change_its_result_later():
    kept = np.zeros(4)

    def scribble(input_ids, logits):
        input_ids[:] = 3
        return kept

    settings = Settings(presence_penalty=1, preset="llama.cpp", order=["scribble", "presence_penalty"])
    outcome = apply(LOGITS, settings, [1], processors=[scribble])
    kept[:] = 9
    assert outcome.stages[0].logits.tolist() == [0, 0, 0, 0]
    assert outcome.logits.tolist() == [0, -1, 0, 0]


def test_it_runs_after_the_penalties_and_can_be_moved_whatever_its_name():
    def names(*order):
        settings = Settings(repetition_penalty=2, temperature=0.5, order=order)
        return [stage.name for stage in apply(LOGITS, settings, processors=[top_a, ban, ban]).stages]

    assert names() == ["repetition_penalty", "top_a", "ban", "ban_2", "temperature"]
    assert names("temperature", "top_a()") == ["repetition_penalty", "temperature", "ban", "ban_2", "top_a"]
    assert names("ban_2", "repetition") == ["ban_2", "top_a", "ban", "repetition_penalty", "temperature"]
    with pytest.raises(PlaygroundError, match=r"write 'top_a\(\)'"):
        names("top_a")
    with pytest.raises(PlaygroundError, match="twice"):
        names("ban", "ban()")


def test_a_tokens_sentence_names_the_processor_whatever_it_did():
    outcome = apply(LOGITS, processors=[ban])
    assert explain(outcome, 0) == "cut by ban: with token 0, its logit of -0.69 is set to -∞"
    assert explain(outcome, 1).endswith("50.0% from the sampler; left as it is by ban")


def test_a_token_that_is_put_back_is_not_called_cut():
    def floor(input_ids, logits):
        return np.maximum(logits, np.log(0.5))

    outcome = apply(LOGITS, Settings(top_k=1, order=["top_k", "floor"]), processors=[floor])
    assert outcome.cut_by(2) is None
    assert "25.0% from the sampler; cut by top-k 1" in explain(outcome, 2)
    assert "put back by floor, with the logit -0.69" in explain(outcome, 2)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda logits: 1 / 0, r"raised ZeroDivisionError at line \d+ of test_processors.py: division by zero"),
        (lambda logits: sys.exit(3), "raised SystemExit"),
        (lambda logits: None, "returned None"),
        (lambda logits: logits[:3], r"the shape \[3\]. It must be \[4\]"),
        (lambda logits: logits[None], r"the shape \[1, 4\]"),
        (lambda logits: logits > 0, "of bool"),
        (lambda logits: [[1], [1, 2]], "not an array of numbers"),
        (lambda logits: [0, np.nan, 0, np.nan], "NaN for token 1 and 1 more"),
        (lambda logits: [0, 0, np.inf, 0], r"\+inf for token 2"),
        (lambda logits: logits - np.inf, "No token is left"),
    ],
)
def test_a_fault_names_the_function(body, message):
    def mine(input_ids, logits):
        return body(logits)

    with pytest.raises(PlaygroundError, match=message) as caught:
        apply(LOGITS, processors=[mine])
    assert "mine" in str(caught.value)


@pytest.mark.parametrize(
    ("processor", "message"),
    [("ban", "not 'ban'"), (Doubler, "Pass an instance"), (lambda logits: logits, r"as <lambda>\(input_ids, logits\)")],
)
def test_what_cannot_be_a_processor_is_refused_before_it_runs(processor, message):
    with pytest.raises(PlaygroundError, match=message):
        stream(garden_path(), [EOS], processors=[processor])


def test_the_text_so_far_survives_a_fault():
    def third(input_ids, logits):
        assert len(input_ids) < 3
        return logits

    with pytest.raises(PlaygroundError, match="third raised AssertionError") as caught:
        generate(garden_path(), [EOS], Settings(strategy="greedy"), processors=[third])
    assert caught.value.run.text == "aa"


@pytest.mark.parametrize(
    "settings",
    [
        Settings(strategy="greedy"),
        Settings(top_k=1),
        Settings(strategy="beam", num_beams=2),
        Settings(strategy="contrastive", top_k=2, penalty_alpha=0.1),
    ],
)
def test_every_strategy_runs_it_and_records_what_it_cut(settings):
    run = generate(garden_path(), [EOS], settings, 3, processors=[partial(ban, token=A)])
    assert run.token_ids == [B, C, EOS]
    first = run.to_frame().query("beam == 0 and step == 0").set_index("id")
    assert (first.cut_by[A], first.sampler_prob[A], first.cut_by[B]) == ("ban", 0, None)
    assert first.sampler_prob[B] == pytest.approx(0.8 if settings.strategy in ("beam", "contrastive") else 1)


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_the_frame_follows_the_temperature(temperature):
    weights = np.power([0.5, 0.4, 0.06, 0.04], 1 / temperature)
    frame = generate(garden_path(), [EOS], Settings(temperature=temperature, seed=1), 1).to_frame()
    assert frame.sampler_prob.tolist() == pytest.approx(weights / weights.sum(), rel=1e-5)


@pytest.mark.parametrize("order", [(), ("top_k", "<lambda>()")])
def test_a_constraint_holds_whatever_a_processor_returns(tiny, order):
    settings = Settings(choices=["yes", "no"], top_k=50, seed=1, order=order)
    run = generate(tiny, "Hi", settings, processors=[lambda ids, logits: np.zeros(len(logits))])
    assert run.text in ("yes", "no")


def test_numeric_arguments_get_sliders():
    def knobs(ids, logits, a=0.5, n=3, *, f: float = 0, r: Annotated[float, (1, 4)] = 2, on=True, s="", low=-np.inf):
        return logits

    (processor,) = as_processors([partial(knobs, a=3.0)])
    sliders = {name: argument.slider for name, argument in processor.arguments.items()}
    assert sliders == {"a": (0, 10, 0.1), "n": (0, 10, 1), "f": (-10, 10, 0.1), "r": (1, 4, 0.01)}
    for values, message in [({"n": 1.5}, "n of knobs must be a whole"), ({"r": 5}, "1 to 4"), ({"s": 1}, "no numeric")]:
        with pytest.raises(PlaygroundError, match=message):
            processor.with_values(values)
