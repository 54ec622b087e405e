"""The start, forced and suppressed tokens of a model's config."""

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from playground.decoding.step import sampler_for
from playground.models.encoder_decoder.token_rules import TokenRules
from playground.resources import SPEECH
from playground.sampling.candidate import explain
from tests.models.encoder_decoder.support import SAMPLES, TEXTS, copied, expected, load

pytestmark = pytest.mark.usefixtures("shared_cache")

WHISPER = {"decoder_start_token_id": 50, "lang_to_id": {"<|en|>": 51, "<|de|>": 52}, "no_timestamps_token_id": 63}
WHISPER |= {"task_to_id": {"transcribe": 54, "translate": 55}}


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.glob("random-*")))
def test_greedy_ids_are_transformers(name):
    wanted = expected(name)
    model = load(name).with_source(wanted["source"])
    # transformers lets Whisper write 12 tokens after its start, which counts towards the others' 12.
    settings = Settings(strategy="greedy", max_length=16 if "whisper" in name else 12)
    run = playground.generate(model, list(model.start_ids), settings, None)
    assert run.prompt_ids + run.token_ids == wanted["greedy"].tolist()


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ({"decoder_start_token_id": 0, "bos_token_id": 1}, (0,)),
        ({"bos_token_id": 1}, (1,)),
        ({"decoder_start_token_id": 2, "forced_bos_token_id": 0}, (2, 0)),
        ({"decoder_start_token_id": 50, "forced_decoder_ids": [[1, 63]], "no_timestamps_token_id": 63}, (50, 63)),
        (WHISPER, (50, 52, 63)),
        (WHISPER | {"forced_decoder_ids": [[1, None], [2, 54]]}, (50, 52, 54, 63)),
        (WHISPER | {"forced_decoder_ids": [[1, 51], [2, 55], [3, 63]]}, (50, 51, 55, 63)),
        (WHISPER | {"forced_decoder_ids": [[1, None], [2, 54]], "task": "translate"}, (50, 52, 55, 63)),
        *((WHISPER | {"language": name}, (50, 51, 54, 63)) for name in ("en", "<|en|>", "english")),
    ],
)
def test_the_start(options, start):
    """With these logits, the likeliest language is 52, though other tokens are likelier."""
    assert TokenRules.read(options, 64).start_ids(lambda ids: np.arange(64.0)) == start


@pytest.mark.parametrize(
    "options",
    [
        {"decoder_start_token_id": 64},
        {"decoder_start_token_id": "0"},
        {"suppress_tokens": "-1"},
        {"forced_decoder_ids": [[2, 5]]},
        {"forced_decoder_ids": 5},
        {"bad_words_ids": 5},
        WHISPER | {"task": "sing"},
        WHISPER | {"language": "hindi"},
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(options):
    with pytest.raises(PlaygroundError, match="config"):
        TokenRules.read(options, 64)


def test_an_export_with_no_config_runs_but_has_no_start(tmp_path):
    wanted = expected("t5-merged")
    model = playground.load(copied("t5-merged", tmp_path, "*config.json")).with_source(wanted["source"])
    np.testing.assert_allclose(model.logits(wanted["ids"]), wanted["logits"], atol=1e-4)
    with pytest.raises(PlaygroundError, match="decoder_start_token_id"):
        model.encode("")


def test_suppression_is_a_stage_that_leaves_the_models_logits_alone():
    model = load("random-whisper").with_source(expected("random-whisper")["source"])
    sampler, start = sampler_for(model, Settings(top_k=60)).with_settings(Settings()), list(model.start_ids)
    first, later = (sampler(model.logits(ids)[-1], ids, 4) for ids in (start, [*start, 58]))
    assert [stage.name for stage in first.stages] == ["suppress_tokens"] and np.isfinite(first.raw_logits).all()
    assert np.flatnonzero(first.probs == 0).tolist() == list(range(2, 45))
    assert np.flatnonzero(later.probs == 0).tolist() == list(range(3, 30))
    assert "(suppress_tokens)" in explain(first, 3) and "(begin_suppress_tokens)" in explain(first, 2)


def test_the_forced_tokens_follow_another_language():
    model = load("random-whisper").with_source(expected("random-whisper")["source"])
    outcome = sampler_for(model, Settings())(model.logits([50])[-1], [50], 1)
    assert np.flatnonzero(outcome.probs).tolist() == [51, 52, 53] and "forces a language" in explain(outcome, 5)
    for seed in range(20):
        first, second, free = playground.generate(model, [50, 53], Settings(seed=seed, temperature=9), 3).token_ids
        assert (first, second) == (54, 63) and free not in range(2, 45)


def test_a_bad_word_is_forbidden_after_its_start():
    sampler = sampler_for(load("random-marian"), Settings())
    cut = [np.flatnonzero(sampler(np.zeros(64), history, 1).probs == 0).tolist() for history in ([0, 8], [0, 9])]
    assert cut == [[0], [0, 9]]


@pytest.mark.model
@pytest.mark.parametrize("repo", dict.fromkeys(case["model"] for case in TEXTS["searches"]))
def test_real_texts_are_transformers(repo, monkeypatch):
    monkeypatch.delenv("LOGIT_PLAYGROUND_CACHE")
    model = playground.load(repo)
    for case in (case for case in TEXTS["searches"] if case["model"] == repo):
        settings = Settings(strategy="beam" if case["settings"] else "greedy", **case["settings"])
        bound = model.with_source(SPEECH if model.source_kind == "audio" else case["source"])
        run = playground.generate(bound, list(bound.start_ids), settings, 30)
        assert (run.prompt_ids + run.token_ids, run.text) == (case["ids"], case["text"])
