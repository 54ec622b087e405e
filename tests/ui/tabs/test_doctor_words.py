"""The Doctor tab's answers name its own controls, and never a command's flags."""

import ast
import json
import re

import numpy as np
import pytest

from playground import PlaygroundError
from playground.medium import CONTROLS
from playground.ui.model_list import ModelSpec
from playground.ui.routes import ROUTES
from playground.ui.services import Services
from tests.cli.test_suggested_flags import INPUTS, MODEL
from tests.support import ROOT

FLAG = re.compile(r"(?<![\w-])--[a-z]")
ADVICE = re.compile(r"“([^“”:]+): ([^“”]+)”")
OPTIONS = {label: (name, {word: value for value, word in words.items()}) for name, (label, words) in CONTROLS.items()}


@pytest.fixture(scope="module")
def services():
    return Services.create([ModelSpec.of(MODEL)])


def answers(services, data, kind="", **hints):
    """What the page is told, from reading a file to judging it as its own output, up to the first refusal."""

    def call(path, *files, **request):
        ((line, _),) = ROUTES[f"doctor/{path}"].results(json.dumps(request), services, *files)
        return json.loads(line)

    said = []
    try:
        key = call("read", data, **hints)["key"]
        said.append(call("view", logits=key, kind=kind))
        said.append(call("verdict", logits=key, kind=kind, output=key, settings={"top_k": 1}))
    except PlaygroundError as error:
        said.append(str(error))
    return json.dumps(said, ensure_ascii=False)


@pytest.mark.parametrize("name", INPUTS)
def test_advice_names_a_control_and_setting_it_helps(services, name):
    said = answers(services, INPUTS[name])
    assert not FLAG.search(said)
    advice = ADVICE.findall(said)
    assert advice, said
    for choice in [advice] if "Raw bytes" in said else [[each] for each in advice]:
        hints = {OPTIONS[label][0]: OPTIONS[label][1].get(word, word) for label, word in choice}
        after = answers(services, INPUTS[name], **hints)
        assert '"candidates"' in after and not FLAG.search(after), (hints, after)


def test_a_large_file_is_refused_in_the_same_words_by_the_child_process(services):
    assert "“Shape: 32000”" in answers(services, np.linspace(-9, 9, 32_000, dtype=np.float32).tobytes())


def test_no_sentence_of_the_readers_or_the_verdict_spells_a_flag():
    paths = [*(ROOT / "playground/logits/files").rglob("*.py")]
    paths += [*(ROOT / "playground/diagnosis/doctor").glob("*.py")]
    paths += [ROOT / "playground/ui/tabs/doctor.py", ROOT / "playground/ui/uploads.py"]
    for path in [*paths, ROOT / "playground/logits/explanation.py", ROOT / "playground/logits/problems.py"]:
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        assert not [text for text in texts if FLAG.search(text)], path


def test_the_page_has_each_control_that_advice_names():
    paths = ROOT / "assets/js/uploads/logits_input.js", ROOT / "assets/js/doctor/context.js"
    script = "".join(path.read_text(encoding="utf-8") for path in paths).lower()
    assert not FLAG.search(script)
    for label, words in CONTROLS.values():
        assert all(f'"{text.lower()}"' in script for text in (label, *words.values())), label
