import json

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings, generate, sweep
from playground.decoding.samples import diversity

PROMPTS = ["the cat sat on the mat", "a", "the dog ran"]


def cycle(ids):
    """After a: b at 80%. After b: a at 60%, and c otherwise. After c: c."""
    probs = {0: [0.1, 0.8, 0.1], 1: [0.6, 1e-9, 0.4], 2: [1e-9, 1e-9, 1]}[int(ids[-1])]
    return np.log(probs)


def test_the_texts_and_log_probabilities_are_those_of_generate(tiny):
    settings = [Settings(temperature=0.3, top_p=0.9), Settings(strategy="beam", num_beams=2), Settings(regex="[a-e]+")]
    results = sweep(tiny, PROMPTS, settings, 2, 5, seed=3).results
    for each, result in zip(settings, results, strict=True):
        seeded = [each if each.strategy == "beam" else each.replace(seed=seed) for seed in (3, 4)]
        runs = [generate(tiny, prompt, one, 5) for prompt in PROMPTS for one in seeded]
        assert [(one["line"], one["seed"]) for one in result["samples"]] == [(n, s) for n in (1, 2, 3) for s in (3, 4)]
        assert [one["text"] for one in result["samples"]] == [run.text for run in runs]
        expected = sum(run.logprob for run in runs) / sum(len(run.token_ids) for run in runs)
        assert result["mean_logprob"] == pytest.approx(expected, abs=1e-4)


def test_the_figures_by_hand():
    model = playground.load(cycle, tokenizer=["a", "b", "c"])
    cases = [{"prompt": "a", "expect": "^baba$"}, {"prompt": "c", "expect": "b"}, "b"]
    result = sweep(model, cases, [Settings(temperature=0), Settings(temperature=0, stop=["a"])], 2, 4)
    whole, stopped = result.results
    assert [each["text"] for each in whole["samples"][::2]] == ["baba", "cccc", "abab"]
    assert whole["mean_logprob"] == pytest.approx(4 * np.log(0.8 * 0.6) / 12)
    assert whole["repetition"] == pytest.approx((1 / 3 + 2 / 3 + 1 / 3) / 3)
    assert (whole["diversity"], whole["cut_off"], whole["pass_rate"]) == (0, 1, 0.5)
    assert (stopped["cut_off"], stopped["pass_rate"]) == (pytest.approx(1 / 3), 0)
    assert [trace.y[0] for trace in result.plot().data] == [whole["mean_logprob"], stopped["mean_logprob"]]


def test_ctrl_c_keeps_the_texts_that_every_sampler_has_finished(tiny):
    def progress(_, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    settings = [Settings(), Settings(top_k=2, max_length=5)]
    with pytest.raises(KeyboardInterrupt) as raised:
        sweep(tiny, [[5, token] for token in range(5, 55)], settings, 2, 4, progress=progress)
    document = json.loads(json.dumps(raised.value.result.to_dict()))
    first, second = ([(one["line"], one["seed"]) for one in each["samples"]] for each in document["results"])
    assert (first == second, 0 < len(first) < 100, document["complete"]) == (True, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PROMPTS, []), "at least one"),
        ((PROMPTS, [Settings(seed=1)]), "Take the seed out"),
        ((PROMPTS, [{"temperature": 1}]), "must be a playground.Settings"),
        ((PROMPTS, Settings(), 0), "seeds must be"),
        ((PROMPTS, Settings(), 1, 0), "max_new_tokens must be"),
        ((["a", "cat " * 300], Settings()), "Line 2: The prompt has"),
        (("the cat", Settings()), "Cannot read the cat"),
        (("~no such user/a.txt", Settings()), "Cannot read ~no such user"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tiny, arguments, message):
    with pytest.raises(PlaygroundError, match=message):
        sweep(tiny, *arguments)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([[1, 2, 3]] * 3, 0),
        ([[1], [2]], 1),
        ([[1, 2, 3], [1, 2, 4]], 2 / 4),  # They share (start, 1) and (1, 2), of four pairs.
        ([[1, 2], [1, 2], [5, 6]], 2 / 3),
        ([[1, 2]], None),
    ],
)
def test_diversity_is_the_mean_share_of_pairs_that_two_texts_do_not_have_in_common(texts, expected):
    assert diversity(texts) == pytest.approx(expected)
