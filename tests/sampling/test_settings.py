import dataclasses
import json
import math
import subprocess
import sys

import pytest

from playground import PlaygroundError, Settings
from playground.sampling import SPECS
from playground.sampling.values import Number
from tests.support import ROOT


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"top_p": 1.5}, "top_p must be a number from 0 to 1, not 1.5"),
        ({"temperature": -1}, "temperature must be a number from 0"),
        ({"temperature": math.nan}, "not nan"),
        ({"temperature": "0.7"}, "not '0.7'"),
        ({"top_k": 2.5}, "whole number"),
        ({"top_k": True}, "not True"),
        ({"repetition_penalty": 0}, "above 0"),
        ({"preset": "ollama"}, "one of transformers, llama.cpp"),
        ({"order": ["top_q"]}, "'top_q', which is not a stage"),
        ({"order": ["top_p", "top-p"]}, "twice"),
        ({"logit_bias": {-1: 1}}, "token ids mapped to a number"),
        ({"logit_bias": {1: math.inf}}, "logit_bias for token 1"),
        ({"stop": [""]}, "strings of 1 to"),
        ({"strategy": "beam", "num_beams": 4, "num_beam_groups": 3}, "must be a multiple"),
        ({"temprature": 1}, "Did you mean temperature"),
    ],
    ids=str,
)
def test_a_wrong_value_is_named(values, message):
    with pytest.raises(PlaygroundError, match=message):
        Settings.from_dict(values)


def test_settings_are_frozen_hashable_and_survive_json():
    settings = Settings(logit_bias={3: -math.inf, 1: 2}, stop="\n", order="xtc,top-p", top_k=4.0)
    assert settings.to_dict() == {
        "order": ["xtc_probability", "top_p"],
        "logit_bias": {"1": 2.0, "3": "-inf"},
        "stop": ["\n"],
        "top_k": 4,
    }
    assert {Settings.from_dict(json.loads(json.dumps(settings.to_dict()))), settings} == {settings}
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.top_k = 5


def test_both_ends_of_every_slider_are_allowed():
    for name, spec in SPECS.items():
        for end in spec.slider[:2] if spec.slider else ():
            assert getattr(Settings(**{name: end}), name) == end


def docs_row(name, spec):
    accepts = spec.kind.accepts.removeprefix("a number ") if isinstance(spec.kind, Number) else spec.kind.accepts
    off = "none" if spec.off in (None, (), {}) else f"`{json.dumps(spec.off)}`"
    return f"| `{name}` | {spec.help} | {accepts} | {off} |"


def test_the_docs_have_the_row_that_each_declaration_gives():
    page = (ROOT / "docs" / "samplers.md").read_text(encoding="utf-8")
    missing = [docs_row(name, spec) for name, spec in SPECS.items() if docs_row(name, spec) not in page]
    assert not missing, "Put these rows in docs/samplers.md:\n" + "\n".join(missing)


@pytest.mark.process
def test_the_public_names_need_neither_gradio_nor_a_framework():
    code = (
        "import sys; from playground import *; print(*{'gradio', 'torch', 'transformers', 'pandas'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip() == ""
