"""Each lesson's headline, against the charts and texts that the page shows below it."""

import random
import re

import pytest

from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.content import prose_of
from playground.sampling import SPECS
from playground.ui.model_list import ModelSpec
from playground.ui.services import Services
from playground.ui.tabs.learn.pitfalls import SetupRequest, compare, texts
from tests.support import EXPORTS

TINY, MODEL = "safetensors-llama3", "SmolLM2-135M-Instruct"
PROMPTS = ["a", "Hello", "a b a b a", "the cat ", "tea 🍋", "", "one,\ntwo"]


@pytest.fixture(scope="module")
def services():
    return Services.create([ModelSpec.of(str(EXPORTS / TINY))])


def page(services, lesson, model=MODEL, **choices):
    """The headline once the texts are written, checked against them. Also the two texts, and the charts' answer."""
    request = SetupRequest(lesson=lesson, model=model, **choices)
    answer = compare(request, services)
    if "sides" not in answer:
        return None, None, answer
    *_, first, second = texts(request, services)
    headline = answer["headlines"][second["comparison"].relation]
    wholes = [text["prompt"] + text["written"] for text in (first, second)]
    said = f"{headline.figure}. {headline.sentences}"
    check_texts(said, *wholes, second["comparison"].shared)
    check_charts(said, *(side["figure"] for side in answer["sides"]))
    assert not re.search("texts|miss the bug", answer["headlines"]["unwritten"].sentences)
    return said, wholes, answer


def check_texts(said, one, other, mark):
    same, agree, part = (re.search(claim, said) for claim in ("Same texts|texts are the same", "as far as", "part at"))
    assert [bool(claim) for claim in (same, agree, part)].count(True) == 1, said
    if same:
        assert one == other, said
        assert said.startswith(("Same texts", "<")) or float(said.partition("%")[0]) <= 2, said
    if agree:
        assert one.startswith(other) or other.startswith(one), said
    if part:
        assert one[:mark] == other[:mark] and one[mark : mark + 1] != other[mark : mark + 1], said
        assert not re.search("agree|hides|miss the bug", said) and not said.startswith("0%"), said


def check_charts(said, one, other):
    moved = sum(abs(a - b) for a, b in zip(one["data"][0]["x"], other["data"][0]["x"], strict=True)) / 2
    if "charts agree" in said:
        assert moved < 1e-6, said
    if "charts nearly agree" in said or said.startswith("Texts differ"):
        assert moved < 0.02, said


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", PITFALLS)
def test_a_headline_is_true_of_its_charts_and_texts_on_any_prompt_and_setting(services, name, seed):
    pick, pitfall = random.Random(f"{name}{seed}"), PITFALLS[name]
    dial = pitfall.lesson.dial
    moved = [setting for setting in pitfall.lesson.sliders if pick.random() < 0.5]
    said, _, answer = page(
        services,
        name,
        TINY,
        variant=pick.choice(pitfall.taught_variants).name,
        prompt=pick.choice(PROMPTS),
        settings={"seed": seed} | {key: pick.choice([SPECS[key].off, *SPECS[key].slider[:2]]) for key in moved},
        amount=dial and pick.randint(dial.low, dial.high),
    )
    assert said or answer["hidden"]["why"]


@pytest.mark.parametrize(
    ("lesson", "choices"),
    [
        ("mask-changes-answer", {"settings": {"temperature": 0}}),
        ("per-token-decode", {"prompt": "The Japanese word for cat is"}),
        ("cache-misordered", {"prompt": "Hello"}),
        ("cache-not-updated", {"prompt": "Hello"}),
        ("mask-not-extended", {"prompt": "Hello"}),
        ("history-lost", {"prompt": "Once upon a time"}),
        ("top-p-inverted", {"prompt": "I like tea. You like tea. We all like"}),
    ],
)
def test_a_bug_that_shows_only_after_the_first_token_is_the_headline(server, lesson, choices):
    said, _, _ = page(server.services, lesson, **choices)
    in_the_chart = lesson == "per-token-decode"  # Its likeliest next tokens are parts of a character.
    assert "part at" in said and ("print wrongly" in said if in_the_chart else said.startswith("Texts differ"))


def test_a_space_before_a_number_is_called_harmless(server):
    said, wholes, answer = page(server.services, "trailing-space", prompt="The Second World War ended in")
    assert said.startswith("No harm here") and "%" not in said and all("ended in 1945" in text for text in wholes)
    assert [side["title"] for side in answer["sides"]] == ["Without the bug", "With the bug"]


@pytest.mark.parametrize("name", [name for name in PITFALLS if "“" in prose_of(name).prompt])
def test_the_prompts_that_a_lesson_suggests_show_its_bug_in_the_charts_and_the_texts(server, name):
    for prompt in re.findall("“(.+?)”", " ".join(prose_of(name).prompt.split())):
        said, _, answer = page(server.services, name, PITFALLS[name].lesson.shown_by, prompt=prompt)
        assert answer["hidden"] is None and "The texts part" in said, prompt


@pytest.mark.parametrize("name", ["penalty-sign", "frequency-sign"])
def test_the_shift_is_advised_only_where_it_shows_the_bug(server, name):
    said, _, answer = page(server.services, name)
    assert "Drag “added to every logit” to -100" in said and answer["hidden"]["choices"]["amount"] == -100
    assert page(server.services, name, amount=-100)[2]["hidden"] is None
    for amount in (0, -100):  # Its logits are above 1,000.
        said, _, answer = page(server.services, name, "pythia-70m", amount=amount)
        assert "negative logits" in said and "Drag" not in said and answer["hidden"]["choices"] is None


@pytest.mark.parametrize(
    ("lesson", "settings", "expected"),
    [
        ("argmax-after-top-k", {}, [False, False]),
        ("argmax-after-top-k", {"top_k": 0}, [True, False]),
        ("double-softmax", {}, [True, True]),
        ("mask-changes-answer", {}, [True, False]),
        ("sorted-index", {}, [False, True]),
        ("temperature-zero", {}, [False, True]),
    ],
)
def test_a_text_is_marked_if_its_own_sampler_could_draw_any_token(services, lesson, settings, expected):
    *_, first, second = texts(SetupRequest(lesson=lesson, model=TINY, settings=settings), services)
    assert [first["may_hold_any_token"], second["may_hold_any_token"]] == expected
