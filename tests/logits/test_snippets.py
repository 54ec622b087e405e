import json

import numpy as np
import pytest

from playground import PlaygroundError, Settings, apply
from playground.logits.snippets import snippet
from playground.sampling import ENGINES, STAGES
from playground.sampling.draw import Drawable
from playground.sampling.stages.cuts import xtc_coin
from tests.node import run_node
from tests.support import REFERENCE

VALUES = {
    "logit_bias": [{1: 2.5, 3: -np.inf}],
    "repetition_penalty": [0.8, 1.7],
    "frequency_penalty": [-0.3, 0.6],
    "presence_penalty": [0.9],
    "dry_multiplier": [0.8],
    "no_repeat_ngram_size": [1, 2, 3],
    "min_new_tokens": [60],
    "min_length": [40],
    "temperature": [0, 0.001, 0.6, 1.8],
    "top_k": [1, 4, 500],
    "top_p": [0, 0.5, 0.9],
    "min_p": [0.07],
    "typical_p": [0.6],
    "epsilon_cutoff": [0.02],
    "eta_cutoff": [0.03],
    "top_n_sigma": [1.3],
    "xtc_probability": [0.5],
    "dry_penalty_last_n": [0, 7, 64],
    "penalty_window": [-1, 5],
}


def cases(count):
    """Logits with ties, a history with repeats, and a third of the stages on."""
    rng = np.random.default_rng(3)
    for place in range(count):
        chosen = {name: values[rng.integers(len(values))] for name, values in VALUES.items() if rng.random() < 0.33}
        chosen |= {"strategy": "greedy"} if place % 17 == 0 else {}
        chosen |= {"order": ("top_p", "temperature", "min_p")} if place % 7 == 0 else {}
        settings = Settings(preset=list(ENGINES)[place % len(ENGINES)], seed=place, **chosen)
        history = [*rng.integers(0, 20, 6).tolist(), *rng.integers(0, 4, rng.choice([0, 9, 70])).tolist()]
        logits = np.round(rng.normal(0, 2, 24) * 4) / 4
        known = {"history": history, "prompt_length": 4, "eos_ids": [5, 6], "breaker_ids": [2]}
        outcome = apply(logits, settings, **known)
        yield settings, known | {"logits": logits, "coin": xtc_coin(outcome.context)}, outcome.probs


def call(settings, name, **known):
    names = {}
    exec(snippet(settings, "numpy"), names)
    code = names[name].__code__
    return names[name](*(known[argument] for argument in code.co_varnames[: code.co_argcount]))


def test_every_stage_is_among_the_cases():
    assert set(STAGES) <= set(VALUES)


def test_the_numpy_lines_give_the_chains_probabilities():
    for settings, known, expected in cases(400):
        np.testing.assert_allclose(
            call(settings, "probabilities", **known), expected, atol=1e-12, err_msg=str(settings)
        )


def test_the_numpy_lines_give_the_real_engines_probabilities():
    for line in (REFERENCE / "samplers.jsonl").read_text().splitlines():
        case = json.loads(line)
        settings = Settings(preset=case["preset"], **case["settings"])
        known = {"logits": case["logits"], "history": case["history"], "prompt_length": 0, "breaker_ids": (), "coin": 0}
        np.testing.assert_allclose(call(settings, "probabilities", **known), case["probs"], atol=1e-4)


def run_js(runs):
    """For each `(settings, known)`, the probabilities that the printed module gives and the token that 0.61 draws."""
    script = """
    const answers = [];
    for (const {code, logits, history, prompt_length, eos_ids, breaker_ids, coin} of input) {
      const sampler = await import(`data:text/javascript,${encodeURIComponent(code)}`);
      const context = {history, promptLength: prompt_length, eosIds: eos_ids, breakerIds: breaker_ids, coin};
      answers.push([[...sampler.probabilities(logits, context)], sampler.nextToken(logits, context, 0.61)]);
    }
    return answers;
    """
    listed = [known | {"code": snippet(each, "js"), "logits": list(known["logits"])} for each, known in runs]
    return run_node(script, listed)


@pytest.mark.process
def test_the_javascript_gives_the_chains_probabilities_and_draws():
    every = list(cases(800))
    answers = run_js([(settings, known) for settings, known, _ in every])
    for (settings, _, expected), (probs, token) in zip(every, answers, strict=True):
        np.testing.assert_allclose(probs, expected, rtol=1e-9, atol=0, err_msg=str(settings))
        assert token == Drawable(expected).draw(0.61), settings


def test_the_javascript_gives_the_real_engines_probabilities():
    every = [json.loads(line) for line in (REFERENCE / "samplers.jsonl").read_text().splitlines()]
    known = {"prompt_length": 0, "breaker_ids": [], "coin": 0}
    answers = run_js([(Settings(preset=case["preset"], **case["settings"]), case | known) for case in every])
    for case, (probs, _) in zip(every, answers, strict=True):
        np.testing.assert_allclose(probs, case["probs"], atol=1e-4)


def test_the_numpy_lines_draw_from_the_survivors():
    rng = np.random.default_rng(0)
    assert {call(Settings(top_k=2), "next_token", logits=[1, 0, 1.1], rng=rng) for _ in range(30)} == {0, 2}


@pytest.mark.parametrize("language", ["numpy", "csharp", "js"])
def test_the_lines_follow_the_preset_and_hold_only_what_is_on(language):
    def lines(preset):
        return snippet(Settings(preset=preset, temperature=0.73, top_p=0.91), language)

    assert lines("transformers").index("0.73") < lines("transformers").index("0.91")
    assert lines("llama.cpp").index("0.73") > lines("llama.cpp").index("0.91")
    assert "history" not in lines("transformers")


def test_another_language_is_refused():
    with pytest.raises(PlaygroundError, match="numpy, csharp and js"):
        snippet(Settings(), "cobol")


@pytest.mark.parametrize("language", ["numpy", "csharp", "js"])
def test_the_code_claims_an_engines_order_only_if_the_engine_has_it(language):
    settings = Settings(preset="onnxruntime-genai", top_k=5, top_p=0.9)
    assert "in the order of onnxruntime-genai" in snippet(settings, language)
    added = snippet(settings.replace(min_p=0.1, frequency_penalty=0.5), language)
    assert "onnxruntime-genai has no frequency_penalty or min_p" in added
    assert "in the order of" not in added + snippet(settings.replace(order=["top_p", "top_k"]), language)
