"""A step in a batch of other lengths gives what it gives alone, for every family that is converted here."""

import numpy as np
import pytest

import playground
from playground.models.runtime.session import RunError
from playground.serving.jobs import Job, Priority, running
from playground.serving.shared_queue import RaggedStep, SharedQueue
from tests.models.support import SAMPLES, sample
from tests.support import EXPORTS
from tests.threads import in_thread, until

NAMES = sorted(file.parent.name for file in SAMPLES.glob("*/config-v5.json"))


def shared(model):
    return model.with_queue(SharedQueue(model.queue))


@pytest.fixture
def tiny(tiny):
    return shared(tiny)


@pytest.fixture
def batches(monkeypatch):
    """How many callers each batch served."""
    sizes, run_batch = [], RaggedStep.run_batch

    def recording(self, batch):
        outputs = run_batch(self, batch)
        sizes.append(len(batch))
        return outputs

    monkeypatch.setattr(RaggedStep, "run_batch", recording)
    return sizes


def together(model, steps, as_jobs=True):
    scheduler, futures = model.queue.scheduler, []
    with scheduler.hold():
        for step in steps:
            futures.append(in_thread(step, job=Job(Priority.CLICK) if as_jobs else None))
            until(lambda: scheduler.waiting == len(futures))
    return [future.result(60) for future in futures]


def contexts_of(model, shapes):
    chance, contexts = np.random.default_rng(0), [model.start() for _ in shapes]
    for context, (rows, length) in zip(contexts, shapes, strict=True):
        context.feed(chance.integers(3, 50, (rows, min(length, model.context_length - 4))))
    return contexts


def assert_steps_alike(model, contexts, **options):
    """Twice together, with the beams reordered in between, and then alone on the state that the batches left."""
    twins = [context.copy() for context in contexts]
    for token in (7, 8, 9):

        def step(context, token=token):
            return context.feed([[token + row] for row in range(context.rows)], **options)

        steps = [lambda context=context: step(context) for context in contexts]
        outputs = together(model, steps) if token < 9 else [each() for each in steps]
        for output, twin in zip(outputs, twins, strict=True):
            wanted = step(twin)
            np.testing.assert_allclose(output.logits, wanted.logits, atol=1e-4)
            if options:
                np.testing.assert_allclose(output.hidden, wanted.hidden, atol=1e-4)
        for context in (*contexts, *twins):
            context.select(list(reversed(range(context.rows))))


@pytest.mark.parametrize("name", NAMES)
def test_every_family_batches_sequences_of_different_lengths(name, batches):
    model = shared(playground.load(sample(name)))
    assert_steps_alike(model, contexts_of(model, [(1, 1), (3, 5), (1, 63), (1, 40)]))
    assert batches


def test_int8_and_hidden_states_are_batched_too(batches):
    model = shared(playground.load(EXPORTS / "safetensors-llama3", "int8"))
    assert_steps_alike(model, contexts_of(model, [(2, 3), (1, 20)]), hidden=True)
    assert batches == [2, 2]


def test_a_batch_is_bounded_in_rows(tiny, batches):
    assert_steps_alike(tiny, contexts_of(tiny, [(16, 2), (16, 3), (1, 4)]))
    assert batches == [2, 2]


def test_callers_with_no_job_only_take_turns(tiny, batches):
    together(tiny, [lambda each=each: each.feed([7]) for each in contexts_of(tiny, [(1, 2), (1, 3)])], as_jobs=False)
    assert batches == []


def test_a_pass_that_runs_ahead_can_be_stopped_and_leaves_the_context_whole(tiny, monkeypatch):
    (context,), job, graph = contexts_of(tiny, [(1, 5)]), Job(Priority.AHEAD), type(tiny.decoder.first)
    wanted, feeds = context.copy().feed([8]).logits, graph.feeds
    with monkeypatch.context() as patch, running(job), pytest.raises(RunError, match="terminate"):
        patch.setattr(graph, "feeds", lambda *arguments: job.cancel() or feeds(*arguments))
        context.feed([7])
    np.testing.assert_array_equal(context.feed([8]).logits, wanted)
