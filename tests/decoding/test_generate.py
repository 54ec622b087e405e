import warnings

import numpy as np
import pytest

from playground import PlaygroundError, Settings, generate, stream
from playground.decoding.generate import Generation
from playground.sampling import SamplerHooks
from tests.decoding.toy import EOS, A, B, C, Toy, garden_path

EVERY_STRATEGY = pytest.mark.parametrize(
    "settings",
    [
        Settings(seed=3),
        Settings(strategy="greedy"),
        Settings(strategy="beam", num_beams=3),
        Settings(strategy="beam", num_beams=4, num_beam_groups=2, diversity_penalty=1),
        Settings(strategy="beam-sample", num_beams=3, seed=3),
        Settings(strategy="contrastive", top_k=3, penalty_alpha=0.6),
    ],
    ids=repr,
)


@pytest.mark.parametrize(("number", "token"), [(0.49, A), (0.51, B), (0.95, C), (0.97, EOS)])
def test_the_random_number_of_the_seed_and_position_picks_the_token(number, token):
    parts = SamplerHooks(random_number=lambda seed, position: {(9, 2): number}[seed, position])
    assert Generation(garden_path(), [A, EOS], Settings(seed=9), 1, hooks=parts).result().token_ids == [token]


def test_a_fresh_seed_is_recorded_and_repeats_the_run(tiny):
    runs = [generate(tiny, [5, 6]) for _ in range(4)]
    assert len({run.settings.seed for run in runs}) > 1
    assert generate(tiny, [5, 6], runs[0].settings).token_ids == runs[0].token_ids


@EVERY_STRATEGY
def test_logits_and_candidates_are_those_of_each_beams_own_text(tiny, settings):
    run = generate(tiny, [5, 6, 7], settings.replace(repetition_penalty=1.5, min_new_tokens=6), 6, top=3)
    assert (run.logits.shape, run.logits.dtype) == ((6, 300), np.float32)
    for beam in run.beams:
        logits = tiny.logits([5, 6, 7, *beam.token_ids])[2:-1]
        logprobs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        np.testing.assert_allclose(run.logits_of(beam), logits, atol=1e-4)
        assert beam.logprob == pytest.approx(logprobs[range(6), beam.token_ids].sum(), abs=1e-3)
        recorded = [candidates.logprobs for _, candidates in run.choices_of(beam)]
        np.testing.assert_allclose(recorded, np.sort(logprobs)[:, :-4:-1], atol=1e-4)


@pytest.mark.parametrize("kept_steps", [0, 3])
def test_logits_that_did_not_fit_in_memory_are_computed_again(tiny, kept_steps):
    settings = Settings(strategy="beam", num_beams=2, min_new_tokens=70)
    run = Generation(tiny, [5], settings, 70, kept_bytes=kept_steps * 2 * 300 * 4).result()
    assert len(run.beams[0].rows) == kept_steps
    np.testing.assert_allclose(run.logits, tiny.logits([5, *run.token_ids])[:-1], atol=1e-4)


@EVERY_STRATEGY
def test_length_rules_hold(tiny, settings):
    eager = settings.replace(logit_bias={EOS: 50})
    assert generate(tiny, [5, 6], eager.replace(min_new_tokens=3), 4).token_ids.index(EOS) == 3
    assert generate(tiny, [5, 6], eager.replace(min_length=6), 5).token_ids.index(EOS) == 4
    endless = settings.replace(logit_bias={EOS: -np.inf})
    runs = [
        generate(tiny, [5, 6], endless.replace(max_length=7), None),
        generate(tiny, [5, 6], endless.replace(max_length=7), 4),
        generate(tiny, [5] * (tiny.context_length - 2), endless),
        generate(tiny, [5, 6], endless, 0),
    ]
    assert [(len(run.token_ids), run.finish) for run in runs] == [
        (5, "max_length"),
        (4, "max_new_tokens"),
        (2, "context"),
        (0, "max_new_tokens"),
    ]


@EVERY_STRATEGY
@pytest.mark.parametrize("penalty", [{"no_repeat_ngram_size": 1}, {"presence_penalty": 500}])
def test_penalties_hold(tiny, settings, penalty):
    fond = settings.replace(logit_bias={9: 30, EOS: -np.inf})
    assert generate(tiny, [5], fond, 5).token_ids.count(9) > 1
    assert generate(tiny, [5], fond.replace(**penalty), 5).token_ids.count(9) == 1


@EVERY_STRATEGY
def test_a_stream_ends_with_the_run_that_generate_gives(tiny, settings):
    runs = list(stream(tiny, [5, 6], settings, 5))
    assert [len(run.steps) for run in runs] == list(range(1, len(runs) + 1))
    assert [run.finish is None for run in runs] == [True] * (len(runs) - 1) + [False]
    assert runs[-1].token_ids == generate(tiny, [5, 6], settings, 5).token_ids


def test_a_stream_runs_the_model_only_as_it_is_read():
    model = garden_path()
    runs = stream(model, [EOS], Settings(strategy="greedy"))
    assert model.fed == []
    assert next(runs).text == "a"
    assert model.fed == [(1, 1)]


def test_a_chat_ends_with_the_end_of_text_token_which_is_not_in_the_text(smol):
    run = generate(smol, "What is the capital of Peru?", Settings(strategy="greedy"), 60, chat=True)
    assert (run.finish, run.token_ids[-1]) == ("eos", 2)
    assert "Lima" in run.text
    assert "<|im_end|>" not in run.text


def test_an_empty_prompt_becomes_the_start_token_and_the_run_says_so():
    run = generate(garden_path(), [], Settings(strategy="greedy"), 1)
    assert run.prompt_ids == [EOS]
    assert "start token" in run.notes[0]


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"strategy": "greedy", "temperature": 0.7}, "temperature"),
        ({"strategy": "greedy", "seed": 1}, "seed"),
        ({"strategy": "beam", "num_beams": 2, "top_p": 0.9}, "top_p"),
        ({"strategy": "beam", "num_beams": 2, "diversity_penalty": 1}, "diversity_penalty"),
        ({"strategy": "beam", "num_beams": 2, "num_beam_groups": 2}, "num_beam_groups"),
        ({"strategy": "beam"}, "strategy 'beam'"),
        ({"strategy": "contrastive", "top_k": 2}, "strategy 'contrastive'"),
        ({"strategy": "contrastive", "top_k": 2, "penalty_alpha": 0.5, "min_p": 0.1}, "min_p"),
        ({"num_beams": 4}, "num_beams"),
        ({"length_penalty": 2}, "length_penalty"),
        ({"penalty_alpha": 0.6}, "penalty_alpha"),
        ({"dry_base": 2}, "dry_base"),
        ({"penalty_window": 5}, "penalty_window"),
    ],
)
def test_a_setting_without_effect_is_reported_at_the_callers_line(settings, name):
    with pytest.warns(UserWarning, match=f"^{name} has no effect") as caught:
        run = generate(garden_path(), [EOS], Settings(**settings), 1)
    assert [(str(warning.message), warning.filename) for warning in caught] == [(*run.notes, __file__)]


@EVERY_STRATEGY
def test_settings_that_act_draw_no_warning(settings):
    with warnings.catch_warnings(action="error"):
        assert generate(garden_path(), [EOS], settings.replace(presence_penalty=1, penalty_window=3), 2).notes == ()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "gpt2"}, "what playground.load returns"),
        ({"settings": {"top_k": 3}}, "must be a playground.Settings"),
        ({"max_new_tokens": -1}, "max_new_tokens must be a whole number"),
        ({"max_new_tokens": 2.5}, "max_new_tokens must be a whole number"),
        ({"top": 0}, "top must be a whole number from 1"),
        ({"prompt": [A] * 50}, "has 50 tokens .* holds 50"),
        ({"prompt": [A] * 6, "settings": Settings(max_length=6)}, "max_length is 6, .* already has 6"),
    ],
)
def test_a_mistake_is_refused_before_the_stream_is_read(arguments, message):
    with pytest.raises(PlaygroundError, match=message):
        stream(**{"model": garden_path(), "prompt": [A]} | arguments)


@EVERY_STRATEGY
def test_a_model_that_gives_nan_is_named(settings):
    with pytest.raises(PlaygroundError, match="toy gave logits that are not finite"):
        generate(Toy({A: [0.5, np.nan, 0.2, 0.3]}), [A], settings)


@pytest.mark.parametrize("function", [generate, stream])
@pytest.mark.parametrize(
    ("keyword", "hint"),
    [
        ("max_tokens", r"Did you mean max_new_tokens\?"),
        ("temperature", r"Did you mean settings=Settings\(temperature=...\)\?"),
        ("zzz", "Choose from model, prompt, settings"),
    ],
)
def test_an_unknown_keyword_is_a_type_error_with_a_hint(function, keyword, hint):
    with pytest.raises(TypeError, match=hint):
        function(garden_path(), [EOS], **{keyword: 1})
