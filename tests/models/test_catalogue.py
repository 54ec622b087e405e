import re
from pathlib import Path

import numpy as np
import pytest

import playground
from playground.models import Example, find_entry, read_catalogue
from tests.models.support import expected, refusal, sample
from tests.support import ROOT


def test_the_models_that_ship_are_pinned_and_described():
    for entry in read_catalogue():
        assert re.fullmatch("[0-9a-f]{40}", entry.revision)
        assert all((entry.size, entry.licence, entry.description, entry.examples))
        assert find_entry(entry.repo.upper()) is entry


def test_a_version_1_catalogue_is_read(monkeypatch):
    monkeypatch.setenv("LOGIT_PLAYGROUND_MODELS", str(Path(__file__).with_name("catalogue-v1.yaml")))
    tuned, remote = read_catalogue()[-2:]
    assert tuned.examples == (Example("the cat"), Example("Hello", chat=True))
    assert (remote.repo, remote.file, remote.outputs) == ("owner/name", "onnx/model_q4.onnx", {"logits": "scores"})
    model, (ids, logits, _) = playground.load("tuned"), expected("safetensors-lora")
    np.testing.assert_allclose(model.logits(ids), logits, atol=1e-3)
    assert (model.eos_ids, model.context_length) == ((0, 7), 64)


def test_the_manuals_catalogues_are_read(own_cache):
    manual = "\n".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    examples = []
    for text in re.findall(r"```yaml\n(version: \d+\nmodels:.*?)```", manual, re.DOTALL):
        (own_cache.parent / "models.yaml").write_text(text, encoding="utf-8")
        examples += read_catalogue()[-1].examples
    assert Example("Where is my parcel?", chat=True) in examples


def test_a_quoted_version_and_ordinary_aliases_are_read(own_cache):
    text = 'version: "1"\nmodels:\n- &base {name: a, path: b, examples: [Hi]}\n- {<<: *base, name: c}'
    (own_cache.parent / "models.yaml").write_text(text, encoding="utf-8")
    assert find_entry("c").examples == (Example("Hi"),)


@pytest.mark.parametrize("text", ["0123456", "1234e56", "1.10", "0x1F", "1_000", "no", "2026-01-31", "12:30", "Café"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_text_stays_as_it_was_typed(text, encoding, own_cache):
    fields = f"name: {text}, repo: a/b, revision: {text}, examples: [{text}, {{text: {text}, chat: yes}}]"
    numbers = "eos_ids: [010, 2], context_length: 32_768, file: null"
    (own_cache.parent / "models.yaml").write_text(f"version: 1\nmodels: [{{{fields}, {numbers}}}]", encoding=encoding)
    entry = find_entry(text)
    assert (entry.revision, entry.examples) == (text, (Example(text), Example(text, chat=True)))
    assert (entry.eos_ids, entry.context_length, entry.file) == ((10, 2), 32768, None)


def with_aliases(levels, form):
    """Each level holds the one before it nine times."""
    text = "&a0 {k: v}"
    for level in range(levels):
        text = f"&a{level + 1} " + form.format(text + f", *a{level}" * 8)
    return f"version: 1\nmodels: [{{name: a, path: b, examples: [{text}]}}]"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version: 1\nmodels:\n  - name: a\n   path: b", "line 4: This is not valid YAML"),
        ("version: 1\nmodels: []\nmodels: []", "line 3: models is given twice. The first is on line 2"),
        ("version: 1\nmodels:\n- name: a\n  path: b\n  'name': c", "line 5: name is given twice"),
        ("version: 1\nmodels: [{name: a, path: b, context_length: 1:30}]", "whole numbers"),
        ("version: 1\nmodels:\n\t- name: a", "not tabs"),
        ("version:\xa01\nmodels: []", "no-break spaces"),
        ("```yaml\nversion: 1\nmodels: []\n```", "Markdown fence"),
        ("- name: a", "`version: 1`"),
        ("version: 2\nmodels: []", "version 2"),
        ("version: 1\nmodels: [{name: a, pth: b}]", "write `path`"),
        ("version: 1\nmodels: [{name: a}]", "either `repo` or `path`"),
        ("version: 1\nmodels: [{name: GPT2, path: b}]", "is taken"),
        ("version: 1\nmodels: [{name: a, path: b, context_length: many}]", "whole numbers"),
        ("version: 1\nmodels: [{name: a, path: b, inputs: {ids: x}}]", "input_ids"),
        ("version: 1\nmodels: [{name: a, path: nowhere}]", "does not exist"),
        ("!!python/name:len", "not valid YAML"),
        ("version: one\nmodels: []", "write `version: 1`"),
        ("version: 0\nmodels: []", "write `version: 1`"),
        pytest.param("version: 1\nmodels: " + "[" * 2000 + "]" * 2000, "more than 20 levels", id="deep lists"),
        pytest.param("version: 1\nmodels:\n" + "- " * 2000 + "a", "more than 20 levels", id="deep dashes"),
        pytest.param(with_aliases(9, "[{}]"), "aliases", id="aliases"),
        pytest.param(with_aliases(7, "{{<<: [{}]}}"), "aliases", id="merge keys"),
        pytest.param(with_aliases(4, "[{}]"), "must be quoted text", id="fewer aliases"),
        ("version: 1\nmodels: [{name: a, path: b, examples: &loop [*loop]}]", "must be quoted text"),
    ],
)
@pytest.mark.usefixtures("shared_cache")
def test_a_mistake_is_named_and_other_models_still_open(text, words, own_cache):
    (own_cache.parent / "models.yaml").write_text(text, encoding="utf-8")
    assert words in refusal("a")
    assert len(refusal("a")) < 1000
    assert find_entry("gpt2").repo == "openai-community/gpt2"
    assert playground.load(str(sample("static-32"))).vocab_size == 300
