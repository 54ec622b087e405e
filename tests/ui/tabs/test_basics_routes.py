"""The basics and a teacher's own lessons, over HTTP."""

import re

import numpy as np
import pytest

from playground import Settings, generate
from playground.lessons.basics.course import basics, own_lessons
from playground.lessons.basics.lesson import FORMULAS
from tests.support import EXPORTS
from tests.ui.support import serving

MODEL = "SmolLM2-135M-Instruct"
# What each lesson's hint leads to.
SOLUTIONS = {
    "tokens": {"prompt": "supercalifragilistic"},
    "softmax": {"values": {"boost": 2.4}},
    "greedy": {"values": {"steps": 14}},
    "draw": {"values": {"random_number": 0.42}},
    "temperature": {"values": {"temperature": 0.55}},
    "top-k": {"values": {"top_k": 5}},
    "top-p": {"values": {"top_p": 0.42}},
    "penalties": {"values": {"repetition_penalty": 1.1}},
}


def run(server, lesson, model=MODEL, **choices):
    return server.call("pitfalls/experiment", lesson=lesson, model=model, **choices)


def is_solved(server, lesson, **choices):
    goals = run(server, lesson, **choices)["goals"]
    if any(goal["is_met"] is None for goal in goals):
        goals = server.call("pitfalls/writing", lesson=lesson, model=MODEL, **choices)["goals"]
    return all(goal["is_met"] for goal in goals)


def value_of(text):
    """Work out a formula's numbers as its reader would."""
    for sign, python in {"−": "-", "÷": "/", "×": "*", "^": "**", "%": "e-2", ",": ""}.items():
        text = text.replace(sign, python)
    return eval(text)


@pytest.mark.parametrize("lesson", [lesson.id for lesson in basics()])
def test_a_challenge_is_not_solved_at_the_start_and_can_be(server, lesson):
    assert not is_solved(server, lesson) and is_solved(server, lesson, **SOLUTIONS[lesson])


@pytest.mark.parametrize("model", [MODEL, "distilgpt2"])  # The logits of one are positive, and the other's negative.
@pytest.mark.parametrize(
    ("lesson", "values"),
    [
        ("tokens", {}),
        ("softmax", {"boost": -1}),
        ("softmax", {"boost": 5}),
        ("draw", {"random_number": 0.42}),
        ("temperature", {}),
        ("temperature", {"temperature": 1.7}),
        ("top-k", {"top_k": 4}),
        ("top-p", {"top_p": 0.42, "min_p": 0.2}),
        ("penalties", {"repetition_penalty": 1.2, "frequency_penalty": 0.5}),
    ],
)
def test_a_formulas_numbers_give_its_result(server, model, lesson, values):
    lines = [line for formula in run(server, lesson, model, values=values)["formulas"] for line in formula["lines"]]
    worked = [line for line in lines if line["numbers"] and "…" not in line["numbers"]]
    assert worked
    for line in worked:
        result = re.match(r"[-\d.%]+", line["result"])[0]
        slack = 0.001 if "%" in result else 0.011
        assert value_of(line["numbers"]) == pytest.approx(value_of(result), rel=0.012, abs=slack), line


def test_the_boosted_logit_is_the_one_on_the_chart_and_in_the_formula(server):
    before, after = (run(server, "softmax", values={"boost": boost}) for boost in (0, 1))
    (logits, probs), (new_logits, new_probs) = (
        [column["cells"] for column in answer["chart"]["columns"]] for answer in (before, after)
    )
    assert (
        new_logits[1]["value"] - logits[1]["value"] == pytest.approx(1) and new_logits[0]["text"] == logits[0]["text"]
    )
    odds, new_odds = (cells[1]["value"] / cells[0]["value"] for cells in (probs, new_probs))
    assert (
        new_odds / odds == pytest.approx(2.71828)
        and after["formulas"][0]["lines"][-1]["result"] == new_probs[1]["text"]
    )


def test_greedy_loops_and_grows_surer_with_each_lap(server):
    answer = run(server, "greedy", values={"steps": 15})
    assert answer["text"]["parts"] == [{"text": " likes fish. My cat" * 3, "is_repeat": True}]
    laps = [float(share) for share in re.findall(r"([\d.]+)%", answer["formulas"][0]["note"])]
    assert len(laps) == 4 and laps == sorted(laps)


def test_a_lessons_text_is_streamed_and_is_the_one_that_generate_writes(server, smol):
    items = server.items("pitfalls/writing", lesson="top-k", model=MODEL, values={"top_k": 5, "seed": 3})
    texts = ["".join(part["text"] for part in item["text"]["parts"]) for item in items]
    assert texts[0] == "" and len(set(texts)) > 20
    expected = generate(smol, "She opened the door and saw a", Settings(top_k=5, seed=3), 30).text
    assert texts[-1].replace("↵", "\n") == expected


def test_a_sum_has_enough_digits_to_be_short_of_top_p_or_enough_for_it(server):
    for prompt in ("My favourite colour is", "My name is"):
        for hundredths in range(1, 100, 1 if "colour" in prompt else 9):
            for line in run(server, "top-p", prompt=prompt, values={"top_p": hundredths / 100})["formulas"][0]["lines"]:
                total, verdict, target = re.fullmatch(r"([\d.]+)%, (.+) (\d+)%", line["result"]).groups()
                assert (float(total) < int(target)) == (verdict == "short of") and int(target) == hundredths


def test_a_goal_that_is_just_missed_does_not_read_as_met(server, smol):
    logits = smol.logits(smol.encode("My favourite colour is"))[-1].astype(float)
    cold, hot = 0.3, 1.0
    for _ in range(30):  # Find the temperature at which the best token has 74.99%, and the goal is 75%.
        middle = (cold + hot) / 2
        cold, hot = (middle, hot) if 1 / np.exp((logits - logits.max()) / middle).sum() > 0.7499 else (cold, middle)
    (goal,) = run(server, "temperature", values={"temperature": hot})["goals"]
    assert (goal["value"], goal["wanted"], goal["is_met"]) == ("74.99%", "75% to 85%", False)


def test_every_slider_can_go_to_both_of_its_ends(server):
    specs = server.call("shell/config")["specs"]
    for lesson in (server.call("pitfalls/lesson", lesson=lesson.id) for lesson in basics()):
        for name in set(lesson["controls"]) - {"prompt", "seed"}:
            own = lesson["own_sliders"].get(name)
            for end in (own["range"]["low"], own["range"]["high"]) if own else specs[name]["slider"][:2]:
                formulas = run(server, lesson["id"], values={name: end})["formulas"]
                assert formulas and not re.search(r"nan|∞|\de[-+]\d", str(formulas), re.IGNORECASE), (name, end)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"lesson": "double-softmax"}, "has no lesson"),
        ({"values": {"top_k": 3}}, "no control 'top_k'"),
        ({"values": {"steps": 10_000}}, "from 0 to 40"),
        ({"lesson": "tokens", "prompt": " a" * 5000}, "token"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(hosted, choices, message):
    for route in ("pitfalls/experiment", "pitfalls/writing"):
        assert message in hosted.refusal(route, **{"lesson": "greedy", "model": MODEL, **choices})


def test_a_teachers_lesson_can_use_every_formula_at_once_on_any_model(tmp_path):
    controls = "prompt, boost, steps, random_number, temperature, top_k, presence_penalty, typical_p"
    (tmp_path / "all.md").write_text(
        f"---\nversion: 1\ntitle: All\nprompt: a cat\nsettings: {{top_p: 0.9, min_p: 0.1, repetition_penalty: 2}}\n"
        f"controls: [{controls}]\nshow: [tokens, draw, candidates, text]\nformulas: [{', '.join(FORMULAS)}]\n---\n"
        "## Lesson\nLook."
    )
    with serving(str(EXPORTS / "safetensors-gpt2"), hosted=True, lessons=own_lessons(tmp_path)) as server:
        assert server.call("pitfalls/contents")["own"] == [{"id": "all", "title": "All"}]
        for values in ({}, {"steps": 40, "presence_penalty": 1}, {"temperature": 0, "boost": -5}, {"top_k": 1}):
            for prompt in ("a cat", "", "🍋\n"):
                answer = run(server, "all", "safetensors-gpt2", prompt=prompt, values=values)
                assert len(answer["formulas"]) == len(FORMULAS) and "nan" not in str(answer["formulas"]).lower()
                assert sum(part["size"] for part in answer["draw"]["stretches"]) == pytest.approx(1)
