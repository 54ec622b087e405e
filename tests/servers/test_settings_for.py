"""The real llama-server and Ollama sample as the chart does, once they are sent what `settings_for` writes."""

import math
from collections import Counter

import httpx
import numpy as np
import pytest

import playground
from playground import Settings, apply, settings_for
from playground.sampling.maths import log_softmax
from tests.engines import MODEL

pytestmark = pytest.mark.xdist_group("engines")

PROMPT = "I saw a cat, a dog, a cat, a dog, a bird and a"
CAT, DOG = 2644, 2767
CASES = [
    {"temperature": 0.7, "top_p": 0.9},
    {"temperature": 0.7, "top_p": 0.6, "preset": "llama.cpp"},
    {"temperature": 1.4, "top_k": 60, "min_p": 0.02, "preset": "vllm"},
    {"top_k": 12, "typical_p": 0.6, "repetition_penalty": 1.5, "penalty_window": 6},
    {"top_p": 0.8, "repetition_penalty": 0.8, "order": ["top_p", "repetition_penalty"]},
    {"top_n_sigma": 1, "frequency_penalty": 0.8, "presence_penalty": -0.5, "preset": "llama.cpp"},
    {"min_p": 0.05, "dry_multiplier": 1.5, "dry_allowed_length": 1, "logit_bias": {CAT: -math.inf, DOG: 1}},
    {"top_k": 9, "xtc_probability": 1, "xtc_threshold": 0.1, "temperature": 0.5},
    {"top_p": 0},
]


@pytest.fixture(scope="module")
def post():
    with httpx.Client(trust_env=False, timeout=120) as client:
        yield lambda url, body: client.post(url, json=body).raise_for_status().json()


@pytest.fixture(scope="module")
def chart(llama_cpp, smol):
    """The probabilities under some settings, from the server's own numbers, which its 16-bit weights move a little."""
    ids = smol.encode(PROMPT)
    local = smol.logits(ids)[-1]
    logits = playground.load(llama_cpp).distribution(ids).logits + (local - log_softmax(local))[0]
    breakers = smol.tokenizer.containing(Settings().dry_sequence_breakers)
    return lambda settings: apply(logits, settings, ids, len(ids), breaker_ids=breakers).probs


def llama_servers(post, url, parameters):
    request = {"prompt": PROMPT, "n_predict": 1, "n_probs": 2000, "post_sampling_probs": True}
    listed = post(f"{url}/completion", request | parameters)["completion_probabilities"][0]["top_probs"]
    return {each["id"]: each["prob"] for each in listed if each["prob"] > 0}


@pytest.mark.parametrize("values", CASES, ids=str)
def test_llama_server_keeps_the_same_tokens_with_the_same_probabilities(llama_cpp, post, chart, values):
    result, probs = settings_for("llama.cpp", Settings(**values)), chart(Settings(**values))
    assert result.not_carried == ()
    expected = {int(token): probs[token] for token in np.flatnonzero(probs)}
    assert llama_servers(post, llama_cpp, result.parameters) == pytest.approx(expected, abs=0.01)


def test_the_same_numbers_sent_bare_keep_other_tokens(llama_cpp, post, chart):
    assert len(llama_servers(post, llama_cpp, CASES[0])) != np.count_nonzero(chart(Settings(**CASES[0])))


def test_with_everything_off_llama_server_cuts_nothing(llama_cpp, post, chart):
    theirs, probs = llama_servers(post, llama_cpp, settings_for("llama.cpp").parameters), chart(Settings())
    assert len(theirs) == 2000
    assert list(theirs.values()) == pytest.approx(probs[list(theirs)], abs=0.01)


def test_ollama_draws_the_charts_tokens_in_its_shares(ollama, post, smol):
    """Ollama shows no probabilities after its sampler, so it is judged by its draws."""
    values, draws = {"temperature": 2.0, "min_p": 0.4, "repetition_penalty": 1.2}, 120
    ids = smol.encode(PROMPT)
    probs = apply(smol.logits(ids)[-1], Settings(**values), ids, len(ids)).probs
    expected = {smol.decode([token]): probs[token] for token in np.flatnonzero(probs)}

    def shares(options, count):
        request = {"model": MODEL, "prompt": PROMPT, "raw": True, "stream": False}
        answers = (
            post(f"{ollama}/api/generate", request | {"options": options | {"num_predict": 1, "seed": seed}})
            for seed in range(1, count + 1)
        )
        return {text: times / count for text, times in Counter(each["response"] for each in answers).items()}

    result = settings_for("ollama", Settings(**values))
    assert result.not_carried == ()
    assert shares(result.parameters, draws) == pytest.approx(expected, abs=0.12)
    assert shares({"temperature": 2.0, "min_p": 0.4, "repeat_penalty": 1.2}, draws // 2).keys() != expected.keys()


def test_llama_servers_hidden_defaults_can_be_taken(llama_cpp, post, chart):
    probs = chart(playground.load(llama_cpp).recommended_settings)
    expected = {int(token): probs[token] for token in np.flatnonzero(probs)}
    assert llama_servers(post, llama_cpp, {}) == pytest.approx(expected, abs=0.01)
