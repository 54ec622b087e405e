"""What Jupyter shows for each result."""

from html.parser import HTMLParser

import numpy as np
import pytest

import playground
from playground import Settings
from playground.diagnosis.loops.report import LoopReport
from playground.diagnosis.report import Finding

MARKUP = "<b>$x$</b>&amp;"


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_an_outcome_shows_its_candidates_and_stages():
    outcome = playground.apply(np.log([0.6, 0.2, 0.15, 0.05]), Settings(top_k=2))
    assert repr(outcome) == "Outcome(stages=['top-k 2'], survivors=2 of 4, top={0: 75.0%, 1: 25.0%})"
    texts = Page(outcome).texts
    assert texts[4:8] == ["0", "-0.51", "60.0%", "75.0%"]
    assert {"cut by top-k", "top-k 2", "20.0%"} <= set(texts)


RESULTS = {
    "run": lambda model: playground.generate(model, MARKUP, Settings(seed=1), 70),
    "beams": lambda model: playground.generate(model, MARKUP, Settings(strategy="beam", num_beams=2), 2),
    "scores": lambda model: playground.score(model, "a", [MARKUP, "b"]),
    "score": lambda model: playground.score(model, "a", [MARKUP])[0],
    "comparison": lambda model: playground.compare(model, model, "Hello"),
    "explanation": lambda model: playground.explain(model.logits([1, 2]), Settings(top_k=2), tokenizer=model),
    "prompt": lambda model: playground.check_prompt(model, [5, 6], "Hello"),
    "loop": lambda model: LoopReport(
        calls=2, bugs=[Finding.of("wrong-position-ids", "A cause.", MARKUP, "[1]", call=2)]
    ),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_each_result_is_a_table_in_which_text_stays_text(tiny, kind, monkeypatch):
    monkeypatch.setattr(type(tiny.tokenizer), "label", lambda self, token: MARKUP)
    page = Page(result := RESULTS[kind](tiny))
    assert "table" in page.tags
    assert "b" not in page.tags
    assert any(MARKUP in text for text in page.texts)
    assert " object at 0x" not in repr(result)


def test_a_model_and_a_doctors_report_are_tables(tiny):
    assert {"Source", "Runtime"} <= set(Page(tiny).texts)
    report = playground.doctor(lambda logits: np.full(len(logits), 1 / len(logits)))
    assert Page(report).texts[0] == report.summary
    assert {"input", "expected", "actual"} <= set(Page(report).texts)
