import pytest

from playground import PlaygroundError
from playground.decoding.generate import Generation
from playground.lessons.pitfalls import PITFALLS, SAMPLER_BUGS, faulty_hooks
from playground.lessons.pitfalls.runner import LessonRunner, LessonSetup, why_no_difference
from playground.models import find_entry
from playground.views.lessons import sides_view
from tests.lessons.pitfalls.support import suited
from tests.models.encoder_decoder.support import SAMPLES
from tests.support import EXPORTS

TAUGHT = [(pitfall.id, variant.name) for pitfall in PITFALLS.values() for variant in pitfall.taught_variants]


def hidden(model, *arguments):
    runner, setup = LessonRunner(model), LessonSetup.of(*arguments)
    return runner.obstacle(setup) or why_no_difference(runner, setup, runner.trial(setup))


@pytest.mark.parametrize(("name", "variant"), TAUGHT)
@pytest.mark.model
def test_the_model_on_offer_shows_the_bug(loaded, name, variant):
    setup = LessonSetup.of(name, variant)
    share = setup.lesson.damage(LessonRunner(loaded(find_entry(setup.lesson.shown_by).repo)).trial(setup)).share
    assert share < 1e-9 if setup.lesson.harmless else share > 0.05


@pytest.mark.parametrize("name", ["penalty-sign", "frequency-sign"])
def test_positive_logits_hide_a_sign_bug_and_gpt2_is_offered(smol, name):
    notice = hidden(smol, name)
    assert (notice.by, notice.shown_by) == ("model", "distilgpt2")
    assert "needs negative logits" in notice.why and hidden(smol, name, None, None, None, -100) is None


@pytest.mark.parametrize(("name", "why"), [("bos-or-template", "no chat template"), ("missed-eos", "end-of-turn")])
def test_a_base_model_hides_the_chat_bugs_and_a_chat_model_is_offered(distilgpt2, name, why):
    notice = hidden(distilgpt2, name)
    assert (notice.by, notice.shown_by) == ("model", "SmolLM2-135M-Instruct") and why in notice.why


@pytest.mark.parametrize(
    ("arguments", "by", "why"),
    [
        (
            ["top-p-softmax", None, None, {"top_p": 1}],
            "off",
            "With top-p at 1 that stage is off, so the charts",
        ),
        (["top-p-softmax", None, None, {"top_p": 0.01}], "settings", "With top-p at 0.01, the charts agree."),
        (["penalty-sign", None, None, {"repetition_penalty": 1}, -100], "off", "With repetition penalty at 1 that"),
        (["frequency-sign", None, "The capital of France is", {}, -100], "prompt", "likely to be one of its own"),
        (["padded-position", None, None, {}, 0], "settings", "With “padding tokens” at 0, the charts agree."),
        (["per-token-decode", None, "Plain words"], "prompt", "such as emoji"),
        (["missed-eos", None, "Why is the sky blue?"], "prompt", "has not ended after 40 tokens"),
    ],
)
def test_the_model_is_not_blamed_for_a_setting_or_a_prompt_and_the_way_back_shows_the_bug(smol, arguments, by, why):
    notice = hidden(smol, *arguments)
    assert (notice.by, notice.shown_by) == (by, None) and why in notice.why + notice.advice
    assert notice.shown_with.lesson.damage(LessonRunner(smol).trial(notice.shown_with)).share > 0.02


def test_nothing_is_said_to_be_hidden_when_it_shows_or_is_harmless(smol):
    assert hidden(smol, "top-p-softmax") is None and hidden(smol, "log-softmax") is None


def test_a_graph_without_position_ids_cannot_run_the_lesson_on_them(loaded):
    notice = hidden(loaded(str(EXPORTS / "static-32")), "wrong-position-ids")
    assert "cannot run" in notice.why and notice.shown_by == "SmolLM2-135M-Instruct"


@pytest.mark.parametrize("sample", [EXPORTS / "safetensors-gpt2", SAMPLES / "whisper-merged"])
def test_the_start_token_needs_a_translation_model_and_one_is_offered(loaded, sample):
    notice = hidden(loaded(str(sample)), "wrong-start-token")
    assert "no encoder for text" in notice.why and notice.shown_by == "t5-small"


@pytest.mark.model
def test_with_its_own_start_token_t5_translates_and_with_barts_it_does_not(loaded):
    runner, setup = LessonRunner(loaded("t5-small")), LessonSetup.of("wrong-start-token", "other-model")
    assert runner.text(setup, "right").whole == f"{setup.prompt}\nDas Haus ist wunderbar.</s>"
    assert set(runner.text(setup, "wrong").token_ids) == {2}


@pytest.mark.parametrize("export", ["safetensors-gpt2", "static-32", "genai-last-only", "optimum-no-cache"])
def test_every_lesson_runs_on_a_users_own_model(loaded, export):
    runner = LessonRunner(loaded(str(EXPORTS / export)))
    for name, variant in TAUGHT:
        for prompt in ("a cat", "a" if export == "static-32" else ""):  # That one has no start token.
            setup = LessonSetup.of(name, variant, prompt)
            if not runner.obstacle(setup):
                trial = runner.trial(setup)
                why_no_difference(runner, setup, trial)
                assert 0 <= setup.lesson.damage(trial).share <= 1.001 and len(sides_view(trial, setup.lesson)) == 2
                assert setup.lesson.table is None or setup.lesson.table(trial).header
                assert runner.text(setup, "wrong").token_ids


@pytest.mark.parametrize("name", SAMPLER_BUGS)
def test_a_lessons_texts_are_those_that_generate_writes(tiny, name):
    setup = LessonSetup.of(name, prompt="a b a b")
    for which, bugs in (("right", []), ("wrong", [name])):
        run = Generation(tiny, setup.prompt, setup.settings, setup.lesson.new_tokens, hooks=faulty_hooks(bugs)).result()
        assert list(LessonRunner(tiny).text(setup, which).token_ids) == run.token_ids


@pytest.mark.parametrize("name", PITFALLS)
def test_no_slider_asks_anything_new_of_the_model(tiny, name):
    remembered, setup = {}, LessonSetup.of(name)
    model = suited(setup, tiny)
    LessonRunner(model, lambda key, compute: remembered.setdefault(key, compute())).trial(setup)
    dial = setup.lesson.dial
    moved = LessonSetup.of(name, None, None, dict.fromkeys(("seed", *setup.lesson.sliders), 1), dial and dial.high)
    assert LessonRunner(model, lambda key, _: remembered[key]).trial(moved).settings != setup.settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["penalty-sine"], "Did you mean penalty-sign"),
        (["top-k-off-by-one", "many"], "variant must be one of more, fewer"),
        (["penalty-sign", None, None, {"top_k": 3}], "It has seed, repetition_penalty"),
        (["top-p-softmax", None, None, {"top_p": 2}], "top_p must be a number from 0 to 1"),
        (["double-softmax", None, None, {}, 5], "must be a whole number from 0 to 4"),
    ],
)
def test_a_bad_choice_is_refused_with_the_way_out(arguments, message):
    with pytest.raises(PlaygroundError, match=message):
        LessonSetup.of(*arguments)


def test_a_model_too_short_for_the_lessons_own_prompt_still_takes_a_shorter_one(loaded):
    model = loaded(str(EXPORTS / "static-32"))
    with pytest.raises(PlaygroundError, match="Shorten"):
        hidden(model, "history-lost")
    assert hidden(model, "history-lost", None, "a", {"repetition_penalty": 1}).by != "model"


def test_a_prompt_past_the_limit_is_refused(smol):
    with pytest.raises(PlaygroundError, match="has 513 tokens, but this lesson reads 512"):
        LessonRunner(smol).trial(LessonSetup.of("double-softmax", prompt=" a" * 513))
