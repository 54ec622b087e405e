import math

import numpy as np
import pytest

from playground import PlaygroundError, Settings
from playground.sampling import Sampler, Stage
from playground.sampling.candidate import explain

LOGITS = np.log([0.5, 0.3, 0.2])
BAN_BEST = Stage(
    "ban_best", "ban_best", lambda logits, value, context: np.where(logits == logits.max(), -np.inf, logits)
)


def names(settings):
    return [stage.name for stage in Sampler(settings, extra=[BAN_BEST]).stages]


@pytest.mark.parametrize("preset", ["transformers", "llama.cpp", "vllm", "onnxruntime-genai", "openvino-genai"])
def test_an_extra_stage_runs_after_the_penalties_and_before_the_cuts(preset):
    settings = Settings(preset=preset, top_k=2, repetition_penalty=1.1)
    assert names(settings) == ["repetition_penalty", "ban_best", "top_k"]


def test_an_extra_stage_can_be_reordered():
    first = Sampler(Settings(top_k=2), extra=[BAN_BEST])
    last = first.with_settings(Settings(top_k=2, order=["top_k", "ban_best"]))
    assert first(LOGITS).probs == pytest.approx([0, 0.6, 0.4])
    assert last(LOGITS).probs == pytest.approx([0, 1, 0])
    assert explain(last(LOGITS), 0) == f"cut by ban_best: its logit goes from {math.log(0.5):.2f} to -∞"


def test_an_extra_stage_runs_before_a_greedy_choice():
    assert Sampler(Settings(strategy="greedy"), extra=[BAN_BEST])(LOGITS).probs.tolist() == [0, 1, 0]


def test_an_order_may_name_only_stages_that_the_sampler_has():
    with pytest.raises(PlaygroundError, match="'ban_best', which is not a stage"):
        Sampler(Settings(order=["ban_best", "top_k"]))


@pytest.mark.parametrize("name", ["ban_best", "top_k"])
def test_two_stages_cannot_share_a_name(name):
    with pytest.raises(PlaygroundError, match=f"already named {name}"):
        Sampler(extra=[BAN_BEST, Stage(name, name, BAN_BEST.run)])


@pytest.mark.parametrize("make", [Settings, Settings().replace])
def test_an_unknown_keyword_is_a_type_error_with_a_hint(make):
    with pytest.raises(TypeError, match=r"no setting 'temprature'. Did you mean temperature\?") as raised:
        make(temprature=0.7)
    assert isinstance(raised.value, PlaygroundError)
