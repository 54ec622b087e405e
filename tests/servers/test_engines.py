"""Real llama-server and Ollama, held to the local model. Ollama's converter rounds the weights to 16 bits."""

import shutil

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from playground.decoding.prefix_cache import PrefixCache
from playground.servers.llama_server import softmax_rounding
from tests.convert.gguf.support import SAMPLES
from tests.engines import CONTEXT, running_router
from tests.servers.variants import LlamaSwap

pytestmark = pytest.mark.xdist_group("engines")

GREEDY = Settings(strategy="greedy")
PROMPT = "The capital of France is"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say hi"}]


def assert_writes_as(model, local, prompt, count):
    mine, theirs = (playground.generate(each, prompt, GREEDY, count) for each in (model, local))
    assert (mine.prompt_ids, mine.token_ids, mine.text) == (theirs.prompt_ids, theirs.token_ids, theirs.text)
    assert mine.logprob == pytest.approx(theirs.logprob, abs=0.25)
    assert not any(step.estimate_reason for step in mine.steps)
    return mine


def test_llama_server_is_like_the_local_model(llama_cpp, smol):
    model = playground.load(llama_cpp)
    assert model.tokenizer.mismatch(smol.tokenizer) is None
    assert model.context_length == CONTEXT
    assert_writes_as(model, smol, PROMPT, 6)
    assert_writes_as(model, smol, "😀😀😀 😀 😀 😀", 2)  # The next token is part of a character.
    assert model.encode(CHAT) == smol.encode(CHAT)
    ours, theirs = (list(PrefixCache().scores(each, smol.encode(PROMPT)[:3])) for each in (smol, model))
    assert [score.logprob for score in theirs] == pytest.approx([score.logprob for score in ours], abs=0.25)
    result = playground.compare(smol, model, PROMPT)
    assert (result.faults, result.top_agreement) == ([], 1)
    assert 0 < result.max_kl < 0.01
    with pytest.raises(PlaygroundError, match="no room for this text in its context"):
        model.distribution([100] * (CONTEXT + 1))


@pytest.mark.parametrize(
    ("settings", "most_requests"),
    [
        (Settings(strategy="greedy"), 12),
        (Settings(preset="llama.cpp", temperature=0.8, top_k=40, top_p=0.95, min_p=0.05, seed=1), 12),
        (Settings(temperature=1.2, seed=3), 30),
    ],
)
def test_top_lists_write_what_the_whole_vocabulary_does(llama_cpp, settings, most_requests):
    """A position is two requests: its candidates, and the check that the model is the same."""
    model, whole = playground.load(llama_cpp), playground.load(llama_cpp)
    whole.limit_requests(100)  # With a budget, every token is asked for at once.
    ids, before = model.encode("Once")[-1:], model.server.client.requests
    run, expected = (playground.generate(each, ids, settings, 6) for each in (model, whole))
    assert model.server.client.requests - before <= most_requests
    assert model.knows(ids) == (settings.temperature > 1)
    assert (run.token_ids, run.notes) == (expected.token_ids, expected.notes)
    assert run.logprob == pytest.approx(expected.logprob, abs=0.01)
    assert run.logits == pytest.approx(expected.logits, abs=1e-3)
    totals = np.exp(expected.logits.astype(np.float64)).sum(axis=1)
    below, above = softmax_rounding(model.vocab_size)
    assert 1 - below < totals.min() <= totals.max() < 1 + above


def test_ollama_writes_the_local_models_text(ollama, smol):
    model = playground.load(f"{ollama}#smol")
    assert model.context_length == CONTEXT
    assert_writes_as(model, smol, PROMPT, 6)
    assert (
        assert_writes_as(
            model, smol, [*CHAT, {"role": "assistant", "content": "Hi! How can I help you today?"}], 2
        ).finish
        == "eos"
    )
    assert "other tokens" in model.distribution([*smol.encode("The cap"), *smol.encode("ital")]).caveat
    with pytest.raises(PlaygroundError, match="no room for this text in its context"):
        model.distribution(smol.encode("a b " * CONTEXT))


def test_compare_reports_what_ollama_changed_first(ollama, smol):
    """Its template drops the checkpoint's default system message, and its file does not name the pre-tokenizer."""
    model = playground.load(ollama)
    assert playground.compare(smol, model, "Hi", chat=True).headline.startswith("The chat templates differ")
    assert playground.compare(smol, model, "x =  12").headline.startswith("The tokenisation differs")
    assert playground.compare(model, smol, PROMPT).max_kl < 0.01


def test_llama_server_names_its_own_ends_also_behind_llama_swap(llama_cpp, smol):
    """The ends are those that llama-server logs as it starts."""
    with LlamaSwap(llama_cpp) as swap:
        model = playground.load(swap.url)
        assert [model.tokenizer.text(token) for token in model.eos_ids] == ["<|im_end|>", "<|endoftext|>", "<reponame>"]
        assert (model.can("whole_vocabulary"), model.context_length) == (True, CONTEXT)
        assert_writes_as(model, smol, PROMPT, 2)


@pytest.mark.engine
def test_a_routers_model_has_its_own_start_token_and_context(tmp_path):
    for name in ("mistral", "qwen2"):
        shutil.copy(SAMPLES / f"{name}.gguf", tmp_path)
    with running_router(tmp_path) as url:
        model = playground.load(f"{url}#mistral")
        first, *rest = map(model.tokenizer.text, model.encode("the", chat=True))
        assert (first, "<s>" in rest) == ("<s>", False)
        assert model.context_length <= 256
