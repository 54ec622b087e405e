"""The batch engine: each text is the one that `generate` writes, on every kind of model, in few forward passes."""

import numpy as np
import pytest

import playground
from playground import Settings, generate, sweep
from playground.decoding.batch import BatchLimit, BatchRun, Workload
from playground.decoding.prompt import Prompt
from playground.decoding.samples import SampleWriter
from playground.decoding.step import sampler_for
from playground.models.readers import RaggedReader
from playground.models.runtime.context import Context
from tests.models.support import SAMPLES
from tests.support import EXPORTS, REFERENCE

SETTINGS = [Settings(temperature=0), Settings(temperature=1.5, seed=1, stop=["e"]), Settings(temperature=1.5, seed=2)]
CONVERTED = ["gemma2", "gpt2-options", "mistral-window", "neox-parallel", "phi3-longrope", "qwen3-yarn"]
EXPORTED = ["optimum-past", "optimum-pair", "optimum-no-cache", "genai", "openvino-stateful", "static-32"]


def prompts_of(lengths, shared=(5, 6, 7)):
    rng = np.random.default_rng(0)
    return [(*shared, *rng.integers(3, 60, length).tolist()) for length in lengths]


def written(model, prompts, settings, steps, limit=None):
    writers = [[SampleWriter(model, ids, sampler_for(model, each), steps) for each in settings] for ids in prompts]
    run = BatchRun(
        [Workload(model, list(map(Prompt, prompts)))], lambda case, _: writers[case], len(settings), steps, limit
    )
    fractions = [run.fraction for _ in run]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    return [list(writer.sample.token_ids) for each in writers for writer in each]


def alone(model, prompts, settings, steps):
    return [generate(model, ids, each, steps).token_ids for ids in prompts for each in settings]


@pytest.fixture
def export(loaded):
    return loaded(str(EXPORTS / "optimum-past"))


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each prefill, and of rows in each ragged step."""
    fed, stepped, feed, step = [], [], Context.feed, RaggedReader._step
    monkeypatch.setattr(Context, "feed", lambda self, tokens: fed.append(np.size(tokens)) or feed(self, tokens))
    monkeypatch.setattr(RaggedReader, "_step", lambda self, tokens: stepped.append(len(tokens)) or step(self, tokens))
    return fed, stepped


@pytest.mark.parametrize(
    "source",
    [*(SAMPLES / name for name in CONVERTED), *(EXPORTS / name for name in EXPORTED)],
    ids=lambda path: path.name,
)
def test_each_text_is_the_one_that_generate_writes(loaded, source):
    model, prompts = loaded(str(source)), prompts_of([9, 0, 17, 2])
    assert written(model, prompts, SETTINGS, 6, BatchLimit(5)) == alone(model, prompts, SETTINGS, 6)


@pytest.mark.parametrize("jobs", [1, 2, 7, 64])
def test_prompts_may_be_equal_or_begin_each_other_or_fill_the_context(tiny, jobs):
    first = prompts_of([4])[0]
    greedy = generate(tiny, first, SETTINGS[0], 2).token_ids
    prompts = [first, first[:2], (*first, *greedy), first, (9,), *prompts_of([tiny.context_length - 5, 40])]
    assert written(tiny, prompts, SETTINGS, 6, BatchLimit(jobs)) == alone(tiny, prompts, SETTINGS, 6)


def test_a_shared_start_is_read_once_and_all_prompts_step_together(tiny, passes):
    systems = tuple(range(10, 30)), tuple(range(30, 50))
    prompts = [(*systems[place % 2], *[60 + place] * (place + 1)) for place in range(6)]
    written(tiny, prompts, [Settings(temperature=0, min_new_tokens=5)] * 2, 5)
    fed, stepped = passes
    assert (sum(fed), stepped) == (2 * 20 + 1 + 2 + 3 + 4 + 5 + 6, [6] * 4)


def test_kv_memory_is_bounded_and_a_long_prompt_does_not_narrow_the_batch_of_short_ones(tiny, passes):
    row_bytes = 32 * tiny.decoder.later.kv_bytes_per_token
    prompts = prompts_of([100, *[3] * 8], shared=())
    written(tiny, prompts, [Settings(temperature=0, min_new_tokens=2)], 2, BatchLimit(kv_bytes=4 * row_bytes))
    assert passes[1] == [4, 4, 1]


def test_a_checkpoint_steps_its_prompts_together_beside_an_export(tiny, export, passes):
    prompts = prompts_of([1, 2, 3])
    cases = playground.compare(tiny, export, prompts=prompts, max_new_tokens=3).cases
    assert passes[1] == [3, 3]
    assert [case["text_b"] for case in cases] == [generate(export, ids, SETTINGS[0], 3).text for ids in prompts]


def test_a_function_is_a_model_too(tiny):
    model, prompts = playground.load(tiny.logits, tokenizer=str(EXPORTS / "safetensors-llama3")), prompts_of([4, 1])
    assert written(model, prompts, SETTINGS, 4) == alone(model, prompts, SETTINGS, 4)


def test_an_encoder_decoders_prompts_are_its_sources(loaded):
    model, sources = loaded(str(REFERENCE / "encoder-decoders" / "t5-merged")), ["the cat sat", "a dog"]
    (result,) = sweep(model, sources, Settings(temperature=2), 2, 5).results
    expected = [generate(model, each, Settings(temperature=2, seed=seed), 5) for each in sources for seed in (0, 1)]
    assert [(each["token_ids"], each["text"]) for each in result["samples"]] == [
        (run.token_ids, run.text) for run in expected
    ]
