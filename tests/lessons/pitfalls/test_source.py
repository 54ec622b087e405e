"""What a lesson prints: its prose, its diff, and its probe, which is run here as a reader would paste it."""

import inspect
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from playground import Settings, apply
from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.bugs import softmax
from playground.lessons.pitfalls.content import LESSONS, diff, probe_source, prose_of
from playground.lessons.pitfalls.pieces import assemble
from playground.lessons.pitfalls.registry import COURSE
from playground.lessons.pitfalls.runner import LessonRunner, LessonSetup
from playground.sampling import Sampler
from tests.lessons.pitfalls.support import suited
from tests.support import ROOT

TAUGHT = [
    pytest.param(LessonSetup.of(pitfall.id, variant.name), id=f"{pitfall.id}:{variant.name}")
    for pitfall in PITFALLS.values()
    for variant in pitfall.taught_variants
]

HELLO_IN_SMOLS_TEMPLATE = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
)


def test_the_course_has_its_eight_lessons_in_order():
    assert [pitfall.id for pitfall in COURSE] == [
        *("double-softmax", "top-p-softmax", "penalty-sign", "history-lost"),
        *("argmax-after-top-k", "temperature-order", "padded-position", "trailing-space"),
    ]


def test_every_pitfall_has_its_prose_and_no_prose_is_left_over():
    assert {path.stem for path in LESSONS.iterdir()} == set(PITFALLS)


def test_the_manual_lists_every_lesson_with_its_title_and_report():
    rows = (ROOT / "docs" / "pitfalls.md").read_text(encoding="utf-8").splitlines()
    for pitfall in PITFALLS.values():
        (row,) = (row for row in rows if f"| `{pitfall.id}` | {pitfall.title} | {pitfall.kind} |" in row)
        assert (pitfall.report or "none") in row


def test_the_manuals_new_pitfall_works_as_written():
    manual = (ROOT / "docs" / "pitfalls.md").read_text(encoding="utf-8")
    names = dict(vars(softmax))
    exec(manual.split("```python\n")[1].split("```")[0], names)
    (variant,) = names["TEMPERATURE_ROOT"].variants
    for code, expected in ((variant.fixed_code, variant.probe.right), (variant.code, variant.probe.wrong)):
        probs = Sampler(variant.probe.settings, hooks=assemble([code]))(variant.probe.logits).probs
        assert probs == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", PITFALLS)
def test_a_lesson_has_prose_and_only_the_course_asks_questions(name):
    prose = prose_of(name)
    assert prose.lesson and prose.spot_it
    assert bool(prose.question) == bool(prose.answer) == (PITFALLS[name] in COURSE)


def test_a_diff_goes_from_the_faulty_lines_to_the_fixed_ones():
    assert diff(PITFALLS["penalty-sign"].variants[0]) == (
        (" ", "def penalise(self, logit, penalty):"),
        ("+", "    if logit < 0:"),
        ("+", "        return logit * penalty"),
        (" ", "    return logit / penalty"),
    )


@pytest.mark.parametrize("setup", TAUGHT)
def test_a_faulty_line_does_not_carry_the_comment_of_the_fixed_one(setup):
    removed, added = ({line.partition("# ")[2] for mark, line in diff(setup.variant) if mark == own} for own in "-+")
    assert all(comment == "" or comment.startswith("[") for comment in removed & added)  # A shape holds for both.


def sources_run_by(work):
    """The source of every function of the pitfalls that `work` calls."""
    called = set()
    sys.setprofile(lambda frame, event, _: called.add(frame.f_code))
    try:
        work()
    finally:
        sys.setprofile(None)
    ours = [code for code in called if "lessons/pitfalls" in code.co_filename.replace("\\", "/")]
    return {line.strip() for code in ours if code.co_name[0] != "<" for line in inspect.getsourcelines(code)[0]}


@pytest.mark.parametrize("setup", TAUGHT)
def test_a_diff_is_short_and_its_lines_really_ran(setup, tiny):
    lines = diff(setup.variant)
    assert 1 <= sum(mark != " " for mark, _ in lines) <= 4 and len(lines) <= 7
    for which, own in (("right", "+"), ("wrong", "-")):
        loop = LessonRunner(suited(setup, tiny)).loop(setup, which)
        ran = sources_run_by(lambda loop=loop: list(loop.stream("a b", False, setup.settings, 1)))
        assert {line.strip() for mark, line in lines if mark == own} <= ran


def readers_code(loop):
    """Each `your_` name of the probes, for a reader whose code is `loop`."""
    model = loop.model

    def your_sampler(logits, history=(), **settings):
        settings = Settings(**settings, order=loop.order())
        return Sampler(settings, hooks=loop.hooks)(loop.scores(np.array(logits)), history).probs

    def your_loop(logits, steps, seed):
        return [apply(logits).draw(loop.hooks.random_number(seed, step)) for step in range(steps)]

    def your_next_logits(prompt, padding=0, cache=True):
        if not cache:
            return model.logits(model.encode(prompt))[-1]
        return type(loop)(model, padding).next_logits(loop.read(prompt, False).rows)

    def your_stream(ids):
        return (loop.on_screen(ids[: end + 1]).removeprefix(loop.on_screen(ids[:end])) for end in range(len(ids)))

    return {
        "your_sampler": your_sampler,
        "your_loop": your_loop,
        "your_next_logits": your_next_logits,
        "your_stream": your_stream,
        "your_greedy_text": lambda prompt: list(loop.stream(prompt, False, Settings(temperature=0), 4))[-1].written,
        # The lesson on the trailing space adds one in `encode`, which a reader's code would not.
        "your_prompt_ids": getattr(loop, "prompt_ids", lambda text: loop.encode(text, False)),
        "your_tokenizer": SimpleNamespace(apply_chat_template=lambda *_, **__: model.encode(HELLO_IN_SMOLS_TEMPLATE)),
        "your_decoder_ids": lambda text: loop.encode(text, False),
        "your_config": {"decoder_start_token_id": 1},
        "your_end_ids": [2],
        "your_loop_stops_at": loop.stops,
        "your_reported_probs": lambda logits, **settings: loop.reported(apply(logits, Settings(**settings))),
    }


def passes(setup, names):
    exec(probe_source(setup.pitfall, setup.variant), names)
    (test,) = (value for name, value in names.items() if name.startswith("test_"))
    try:
        test()
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("setup", TAUGHT)
def test_a_pasted_probe_passes_on_the_right_code_and_fails_on_the_faulty(setup, smol):
    expected = {"log-softmax": [True, True], "penalty-shift": [False, False]}.get(setup.pitfall.id, [True, False])
    if setup.pitfall.id == "penalty-shift":  # Its probe brings its own constant.
        setup = LessonSetup.of("penalty-shift", amount=0)
    assert [
        passes(setup, readers_code(LessonRunner(suited(setup, smol)).loop(setup, which)))
        for which in ("right", "wrong")
    ] == expected


def test_the_probe_for_a_shifted_penalty_passes_on_a_penalty_that_subtracts():
    def your_sampler(logits, history, repetition_penalty):
        return apply(logits, Settings(presence_penalty=repetition_penalty), history).probs

    assert passes(LessonSetup.of("penalty-shift"), {"your_sampler": your_sampler})
