"""The tasks of docs/workshop.md show what it says. test_claims.py checks what the pitfalls themselves say."""

import pytest

from playground import Settings, apply
from playground.lessons.basics.course import basics
from playground.lessons.pitfalls.runner import SIDES, LessonRunner, LessonSetup
from tests.support import ROOT
from tests.ui.support import charted
from tests.ui.tabs.test_basics_routes import MODEL, SOLUTIONS, run


def written(server, lesson, **values):
    text = server.call("pitfalls/writing", lesson=lesson, model=MODEL, values=values)["text"]
    return "".join(part["text"] for part in text["parts"])


def test_the_plan_gives_the_solutions_that_are_tested():
    plan = (ROOT / "docs" / "workshop.md").read_text(encoding="utf-8").replace("`", "")
    for number, lesson in enumerate(basics(), 1):
        solution = SOLUTIONS[lesson.id]
        (value,) = solution.get("values", solution).values()
        assert f"| {number}. {lesson.title} | {value} |" in plan


def test_the_tasks_of_the_basics(server, smol):
    assert len(run(server, "tokens", prompt="1234567")["tokens"]) == 7
    charts = [run(server, "greedy", values={"steps": steps})["chart"] for steps in (0, 15)]
    bests = [next(iter(charted(chart, "model", by="label").items())) for chart in charts]
    assert [(label, round(prob, 2)) for label, prob in bests] == [("·likes", 0.40), ("·likes", 0.74)]
    blue = run(server, "draw")["draw"]["stretches"][0]
    assert (blue["label"], round(blue["size"], 1)) == ("·blue", 0.3)
    assert written(server, "temperature", temperature=0, seed=1) == written(server, "temperature", temperature=0)
    for prompt, kept in (("I would like a cup of", 2), ("My name is", 1000)):
        assert apply(smol.logits(smol.encode(prompt))[-1], Settings(top_p=0.9)).survivors == pytest.approx(kept, 0.1)
    assert written(server, "penalties", frequency_penalty=0.1).split("↵")[0].count("likes fish") == 4


def test_the_tasks_of_the_pitfalls(smol):
    runner = LessonRunner(smol)
    forgetful = runner.text(LessonSetup.of("history-lost", values={"repetition_penalty": 2.5}), "wrong")
    assert forgetful.written.count("chased the ball") > 1
    trials = [runner.trial(LessonSetup.of("temperature-order", values={"temperature": t})) for t in (1.8, 1, 0.5)]
    assert [trial.right.survivors for trial in trials] == pytest.approx([1000, 9, 1], 0.05)
    assert [trial.wrong.survivors for trial in trials] == [9, 9, 9]
    before_a_number = LessonSetup.of("trailing-space", prompt="The Second World War ended in")
    assert [runner.text(before_a_number, side).written.split()[0] for side in SIDES] == ["1945,", "1945,"]
