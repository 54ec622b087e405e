"""Settings written for another engine. tests/servers/test_settings_for.py sends them to the real ones."""

import itertools
import json
import math

import numpy as np
import pytest

from playground import PlaygroundError, Settings, apply, settings_for
from playground.sampling.engine_apis import APIS
from playground.sampling.presets import ENGINES
from playground.sampling.recommended import from_generation_config, from_gguf, from_llama_cpp
from playground.servers.ollama import modelfile_numbers

VALUES = {
    "temperature": 0.6,
    "top_k": 6,
    "top_p": 0.8,
    "min_p": 0.1,
    "typical_p": 0.7,
    "top_n_sigma": 1.5,
    "eta_cutoff": 0.05,
    "repetition_penalty": 1.6,
    "frequency_penalty": 0.7,
    "presence_penalty": 0.9,
    "no_repeat_ngram_size": 2,
}
PAIRS = [{a: VALUES[a], b: VALUES[b], "order": [a, b]} for a, b in itertools.permutations(VALUES, 2)]
CASES = [
    *PAIRS,
    *(pair | {"temperature": 0} for pair in PAIRS if "temperature" in pair),
    *({"preset": preset, "presence_penalty": 0.9, "penalty_window": n} for preset in ENGINES for n in (0, 3, -1)),
    *({"preset": preset, "temperature": 1.7, "top_k": 20, "top_p": 0.8, "min_p": 0.2} for preset in ENGINES),
    {"strategy": "greedy", "repetition_penalty": 1.6, "typical_p": 0.2},
    {"top_p": 0},
]


def as_the_engine_reads(engine, parameters):
    api = APIS[engine]
    if api.preset == "llama.cpp":
        found = from_llama_cpp(parameters, "")
        values = found.settings.to_dict() if found else {}
        if parameters.get("samplers") == []:
            values = {}
    else:
        values = {name: parameters[theirs] for name, theirs in api.names.items() if theirs in parameters}
        values["top_k"] = max(values.get("top_k", 0), 0)
        if parameters.get("do_sample") is False:
            values["strategy"] = "greedy"
    return Settings(**values | {"preset": api.preset})


@pytest.mark.parametrize("engine", APIS)
def test_what_is_said_to_be_carried_gives_the_same_probabilities_in_the_engines_own_order(engine):
    rng = np.random.default_rng(0)
    logits, history = 2 * rng.normal(size=30), rng.integers(0, 24, 80)
    results = [(values, settings_for(engine, Settings(**values))) for values in CASES]
    carried = [(values, result.parameters) for values, result in results if not result.not_carried]
    assert len(carried) > 10
    for values, parameters in carried:
        ours, theirs = Settings(**values), as_the_engine_reads(engine, parameters)
        assert np.allclose(apply(logits, ours, history, 70).probs, apply(logits, theirs, history, 70).probs), values


def test_hidden_defaults_are_switched_off_and_the_order_is_set():
    result = settings_for("llama-server", Settings(temperature=0.7, top_p=0.9))
    expected = {"samplers": ["temperature", "top_p"], "top_k": 0, "min_p": 0, "repeat_penalty": 1, "mirostat": 0}
    assert result.parameters.items() >= expected.items()
    assert (json.loads(result.text), result.not_carried) == (result.parameters, ())


def test_ollamas_fixed_order_is_said_and_min_p_is_rescaled():
    assert settings_for("ollama", Settings(temperature=0.7, top_p=0.9)).not_carried == (
        "Ollama runs top-p before temperature, and these settings run it after. "
        "The preset llama.cpp shows what that gives.",
    )
    result = settings_for("ollama", Settings(temperature=2, min_p=0.1))
    assert (result.parameters["min_p"], result.not_carried) == (0.01, ())
    assert json.loads(result.text) == {"options": result.parameters}


@pytest.mark.parametrize(
    ("engine", "values", "words"),
    [
        ("vllm", {"typical_p": 0.5}, "typical-p"),
        ("vllm", {"temperature": 2.5}, "only from 0.01 to 2"),
        ("vllm", {"logit_bias": {3: 500}}, "only from -100 to 100"),
        ("vllm", {"repetition_penalty": 1.2, "preset": "llama.cpp"}, "the last 64 tokens"),
        ("llama.cpp", {"presence_penalty": 1}, "count the prompt"),
        ("llama.cpp", {"strategy": "beam", "num_beams": 3}, "strategy beam"),
        ("llama.cpp", {"regex": "a+"}, "regex"),
        ("llama.cpp", {"logit_bias": {3: 1}, "top_k": 5, "order": ["top_k", "logit_bias"]}, "logit bias before top-k"),
        ("ollama", {"logit_bias": {3: 1}}, "logit bias"),
        ("transformers", {"strategy": "contrastive", "top_k": 4, "penalty_alpha": 0.5}, "contrastive"),
        ("onnxruntime-genai", {"top_p": 0.9}, "With top-k off"),
        ("transformers", {"min_length": 9, "min_new_tokens": 2}, "ignores the minimum length"),
        ("openvino-genai", {"strategy": "beam", "num_beams": 2, "repetition_penalty": 1.2}, "beam search"),
    ],
)
def test_what_cannot_be_carried_is_said_once(engine, values, words):
    (sentence,) = settings_for(engine, Settings(**values)).not_carried
    assert words in sentence


def test_bans_and_greedy_decoding_take_each_engines_form():
    settings = Settings(strategy="greedy", logit_bias={3: -math.inf, 4: 1.5}, stop=['"\n'])
    assert settings_for("llama.cpp", settings).parameters["logit_bias"] == {"3": False, "4": 1.5}
    assert settings_for("vllm", settings).parameters.items() >= {"temperature": 0, "stop": ['"\n']}.items()
    text = settings_for("transformers", settings).text
    given = eval(text, {"model": type("Model", (), {"generate": dict}), "inputs": {}})
    assert (given["do_sample"], given["suppress_tokens"], given["sequence_bias"]) == (False, [3], [[[4], 1.5]])
    assert "temperature" not in given
    assert given["stop_strings"] == ['"\n']


def test_transformers_is_not_sent_a_minimum_that_overrides_the_other():
    assert "min_new_tokens" not in settings_for("transformers", Settings(min_length=9)).parameters


def test_an_unknown_engine_is_told_the_known_ones():
    with pytest.raises(PlaygroundError, match=r"'tgi' is not an engine.*llama\.cpp, ollama"):
        settings_for("tgi")


@pytest.mark.parametrize(
    ("config", "values", "left_out"),
    [
        ({"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 1.0}, {"temperature": 0.7, "top_k": 20}, ()),
        ({"temperature": 0.6, "max_length": 4096, "top_k": -1}, {"temperature": 0.6}, ()),
        ({"do_sample": False, "repetition_penalty": 1.1}, {"strategy": "greedy", "repetition_penalty": 1.1}, ()),
        ({"num_beams": 4, "length_penalty": 2.0}, {"strategy": "beam", "num_beams": 4, "length_penalty": 2}, ()),
        (
            {"top_p": 7, "min_p": "x", "bad_words_ids": [[1]], "top_k": 5},
            {"top_k": 5},
            ("bad_words_ids", "top_p", "min_p"),
        ),
    ],
)
def test_a_generation_config_is_read(config, values, left_out):
    found = from_generation_config(config)
    assert (found.settings.to_dict(), found.left_out) == (values, left_out)


def test_a_modelfiles_numbers_are_read():
    shown = {"parameters": 'stop      "top_k 3"\ntemperature     0.6\nrepeat_penalty  1\ntop_k   20'}
    assert from_llama_cpp(modelfile_numbers(shown), "").settings == Settings(
        preset="llama.cpp", temperature=0.6, top_k=20
    )


def test_token_ids_alone_recommend_nothing():
    assert from_generation_config({"eos_token_id": 2, "temperature": 1.0}) is None
    assert from_gguf({"general.name": "x"}) is None


def test_a_gguf_files_keys_are_read_in_llama_cpps_order():
    keys = {"temp": float(np.float32(0.6)), "top_p": float(np.float32(0.95)), "top_k": 20, "mirostat": 2}
    found = from_gguf({f"general.sampling.{key}": value for key, value in keys.items()})
    assert found.settings == Settings(preset="llama.cpp", temperature=0.6, top_p=0.95, top_k=20)
    assert found.left_out == ("mirostat",)
    found = from_gguf({f"general.sampling.{key}": v for key, v in (keys | {"sequence": "temperature;top_p"}).items()})
    assert found.settings == Settings(preset="llama.cpp", temperature=0.6, top_p=0.95, order=["temperature", "top_p"])
