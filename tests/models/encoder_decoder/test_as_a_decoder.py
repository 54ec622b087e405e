"""Searches, scores, comparisons and the commands take a source as their prompt."""

import json

import numpy as np
import pytest
import soundfile

import playground
from playground import PlaygroundError, Settings
from playground.decoding.detokenize import settled
from playground.decoding.scoring.scorer import Scorer
from playground.resources import SPEECH
from playground.sampling.maths import log_softmax
from tests.models.encoder_decoder.support import SAMPLES, count_encoder_runs, expected, load
from tests.models.support import command

pytestmark = pytest.mark.usefixtures("shared_cache")

GREEDY = Settings(strategy="greedy")
STRATEGIES = [
    Settings(seed=3),
    GREEDY,
    Settings(strategy="beam", num_beams=3),
    Settings(strategy="contrastive", top_k=3, penalty_alpha=0.5),
]


@pytest.mark.parametrize("name", ["t5-merged", "t5-pair", "whisper-merged", "random-bart", "random-whisper"])
def test_every_strategy_reads_the_source_once_and_records_its_logits(name, monkeypatch):
    model, source = load(name), expected(name)["source"]
    encoder_runs = count_encoder_runs(monkeypatch)
    for settings in STRATEGIES:
        run = playground.generate(model, source, settings, 5)
        bound = model.with_source(source)
        assert run.model is bound and run.prompt_ids == list(bound.start_ids)
        whole = bound.logits(run.prompt_ids + run.token_ids)
        np.testing.assert_allclose(run.logits, whole[len(run.prompt_ids) - 1 : -1], atol=1e-4)
    assert len(encoder_runs) == 1


def test_a_bound_models_prompt_is_how_its_answer_begins():
    bound = load("random-marian").with_source("the cat")
    start = bound.tokenizer.encode_text("die katze", add_special=False)
    for prompt, ids in [("", [0]), ("die katze", [0, *start]), ("</s>", [0, 2]), ("<pad>die katze", [0, *start])]:
        assert playground.generate(bound, prompt, GREEDY, 1).prompt_ids == ids
    assert playground.generate(bound, [5, 6], GREEDY, 1).prompt_ids == [5, 6]


def test_the_text_leaves_out_forced_tokens_however_they_came():
    bound = load("random-whisper").with_source(expected("random-whisper")["source"])
    run = playground.generate(bound, [50, 53], GREEDY, 4)
    assert run.text == " ".join(map(str, run.token_ids[2:])) and run.token_ids[:2] == [54, 63]
    assert (bound.decode([50, 7, 8]), bound.decode([7, 51])) == ("7 8", "7 51")


def test_each_prompt_of_a_set_is_a_source(monkeypatch):
    model, other, sources = load("t5-merged"), load("t5-pair"), ["the cat", "a dog ran", "on the mat"]
    encoder_runs = count_encoder_runs(monkeypatch)
    swept = playground.sweep(model, sources, Settings(temperature=0.7), seeds=2, max_new_tokens=5).to_dict()
    wanted = [
        playground.generate(model, source, Settings(temperature=0.7, seed=seed), 5).text
        for source in sources
        for seed in (0, 1)
    ]
    assert [sample["text"] for sample in swept["results"][0]["samples"]] == wanted
    cases = playground.compare(model, other, prompts=sources, max_new_tokens=5).to_dict()["cases"]
    assert [case["text_b"] for case in cases] == [playground.generate(model, each, GREEDY, 5).text for each in sources]
    assert len(encoder_runs) == 2 * len(sources)


def test_a_source_is_neither_empty_nor_a_conversation():
    model = load("t5-merged")
    with pytest.raises(PlaygroundError, match="The source is empty"):
        playground.generate(model, "")
    with pytest.raises(PlaygroundError, match="not a conversation"):
        playground.generate(model, "Hello", chat=True)


def test_scores_are_transformers_and_each_source_has_its_own():
    wanted, scorer = expected("t5-pair"), Scorer(load("t5-pair"))
    ids = wanted["ids"][1:].tolist()
    logprobs = [log_softmax(row)[token] for row, token in zip(wanted["logits"], ids, strict=False)]
    other, found = (scorer.score(source, [ids, " the cat"]) for source in ("another source", wanted["source"]))
    assert found[0].logprob == pytest.approx(sum(logprobs), abs=1e-3)
    assert abs(other[0].logprob - found[0].logprob) > 0.01
    assert found[1].token_ids == load("t5-pair").encode(" the cat")


def test_compare_gives_both_sides_the_source():
    same = playground.compare(load("t5-merged"), load("t5-pair"), "the cat")
    assert same and len(same.positions) > 10
    assert playground.compare(load("t5-merged"), prompt="the cat", cache=True)
    assert not playground.compare(load("t5-merged"), load("safetensors-bart"), "the cat")
    model = load("t5-merged")
    assert not playground.compare(model.with_source("the cat"), model.with_source("a dog"), [1, 5, 6])
    with pytest.raises(PlaygroundError, match="has no encoder"):
        playground.compare(model, SAMPLES.parent / "exports" / "optimum-past", "the cat")


def test_the_commands_take_audio_as_the_prompt_or_the_source(capsys, tmp_path):
    def run(*arguments):
        code, out, error = command(capsys, *arguments, "--json")
        assert code == 0, error
        return json.loads(out)

    soundfile.write(clip := tmp_path / "clip.wav", np.sin(np.arange(4000) / 3) / 2, 8000)
    model = ("--model", SAMPLES / "whisper-merged")
    wanted = playground.generate(load("whisper-merged"), clip, GREEDY, 20)
    for flag in ("--prompt", "--source"):
        found = run("generate", *model, flag, clip, "--strategy", "greedy")
        assert (found["source"], found["token_ids"]) == ("clip.wav", wanted.token_ids)
        assert run("score", *model, flag, clip, " the", " cat")["prompt_ids"] == [1]
        assert len(run("compare", model[1], "--cache", flag, clip)["positions"]) > 1
    assert len(run("inspect", *model, "--source", clip, "--prompt", " the")["positions"]) == 2
    assert "Choose a part" in command(capsys, "generate", *model, "--prompt", SPEECH)[2]


def test_the_pages_model_takes_no_text_for_a_path():
    model = load("whisper-merged").with_source(f"{SPEECH}#t=0,1").for_page()
    assert model.needs_source
    with pytest.raises(PlaygroundError, match="Choose an audio file"):
        playground.generate(model, f"{SPEECH}#t=0,1")


@pytest.mark.parametrize(
    ("text", "shown"), [("a bridge ", "a bridge"), ("do n'", "do"), ("we 'v", "we"), ("a no", "a no")]
)
def test_streaming_holds_back_a_space_that_may_be_cleaned_up(text, shown):
    assert settled(text) == shown
