"""The prefix cache as visitors share it: what it holds, reading ahead, and that it changes no answer."""

import functools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from playground.decoding.prefix_cache import CacheBudget
from playground.serving.caches import SharedPrefixCache
from playground.serving.jobs import Job, JobCancelled, Priority, running
from playground.serving.shared_queue import SharedQueue
from tests.decoding.caches import test_prefix_cache
from tests.support import EXPORTS

fed = test_prefix_cache.fed


def test_visitors_who_ask_the_same_cost_one_call(smol, fed):
    cache = SharedPrefixCache()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: cache.logits(smol, [5, 6, 7]), range(8)))
    assert len(fed) == 1


@functools.cache
def alone(model, *ids):
    return model.logits(list(ids))[-1]


@pytest.mark.parametrize("export", ["safetensors-llama3", "genai-last-only", "optimum-merged", "openvino-stateful"])
@pytest.mark.parametrize(
    "budget", [CacheBudget(0, 0, 0), CacheBudget(5000, 100_000, 3000), CacheBudget()], ids=["none", "few", "all"]
)
def test_visitors_who_step_go_back_and_branch_get_what_they_would_get_alone(loaded, export, budget):
    model, cache = loaded(str(EXPORTS / export)), SharedPrefixCache(budget)

    def visit(seed):
        chance, ids = random.Random(seed), [1, 2]
        for _ in range(25):
            ids = [*ids[: max(len(ids) - chance.choice([0, 0, 0, 1, 3]), 1)], chance.randrange(3, 6)]
            np.testing.assert_allclose(cache.logits(model, ids), alone(model, *ids), atol=2e-3)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(visit, range(4)))
    assert cache.nbytes <= budget.logits + budget.contexts + budget.scores


def test_a_request_in_flight_does_not_put_an_unloaded_model_back(tiny):
    cache = SharedPrefixCache(CacheBudget(logits=0))
    in_flight = cache.rows(tiny, [1, 2, 3, 4], 1)
    next(in_flight)
    cache.forget(tiny)
    list(in_flight)
    cache.logits(tiny, [5, 6])
    assert cache.nbytes == 0


def test_a_step_that_was_read_ahead_feeds_nothing_and_a_wrong_prediction_costs_nothing(tiny, fed):
    cache, ids = SharedPrefixCache(), list(range(1, 40))
    cache.logits(tiny, ids)
    for prediction in (5, 6, 7):
        cache.read_ahead(tiny, [*ids, prediction])
    assert cache.nbytes < 2 * tiny.decoder.first.kv_bytes_per_token * 64  # One context serves every prediction.
    fed.clear()
    right = cache.logits(tiny, [*ids, 7])
    assert fed == []
    cache.read_ahead(tiny, [*ids, 7, 8])
    other = cache.logits(tiny, [*ids, 7, 9])
    assert fed == [(1, 1), (1, 1)]
    np.testing.assert_allclose([right, other], tiny.logits([*ids, 7, 9])[-2:], atol=1e-4)


def test_reading_ahead_never_reads_a_prompt(tiny, fed):
    SharedPrefixCache().read_ahead(tiny, [1, 2, 3])
    assert fed == []


def test_a_cancelled_request_leaves_its_context_for_the_next(tiny, fed):
    tiny = tiny.with_queue(SharedQueue(tiny.queue))
    cache, job = SharedPrefixCache(), Job(Priority.CLICK)
    cache.logits(tiny, [1, 2, 3])
    job.cancel()
    with running(job), pytest.raises(JobCancelled):
        cache.logits(tiny, [1, 2, 3, 4])
    cache.logits(tiny, [1, 2, 3, 4])
    assert fed == [(3, 1), (1, 1)]


def kept_bytes(model, ids):
    context = model.start()
    context.feed(ids)
    return context.nbytes + 1024


@pytest.mark.parametrize(
    ("room_for", "seconds_apart", "kept"),
    [(3, 60, 3), (4, 60, 4), (20, 60, 10), (4, 1.5, 7), (4, 0, 25)],
    ids=["under a few", "a few", "many idle ones get half", "the last ten seconds'", "all that fit in use"],
)
def test_how_many_contexts_are_kept(tiny, room_for, seconds_apart, kept):
    size, now = kept_bytes(tiny, [1]), 0
    cache = SharedPrefixCache(CacheBudget(logits=0, contexts=room_for * size), lambda: now, active_bytes=25 * size)
    for token in range(30):
        now += seconds_apart
        cache.logits(tiny, [token])
    assert cache.nbytes == kept * size


def test_idle_contexts_make_room_for_those_in_use(tiny):
    size, now = kept_bytes(tiny, [1, 1]), 0
    cache = SharedPrefixCache(CacheBudget(logits=0, contexts=20 * size), lambda: now)
    for token in range(10):
        cache.logits(tiny, [token, 1])
    now += 60
    readers = [cache.rows(tiny, [9, token, 2], 2) for token in range(10, 14)]  # Each takes a copy of [9, 1].
    for reader in readers:
        next(reader)
    assert cache.nbytes == 6 * size


def test_visitors_who_step_in_turn_never_read_a_text_again(tiny, fed):
    size = kept_bytes(tiny, [1] * 5)
    fed.clear()
    cache = SharedPrefixCache(CacheBudget(logits=0, contexts=8 * size), lambda: 0, active_bytes=12 * size)
    for length in range(1, 6):
        for visitor in range(12):
            cache.logits(tiny, [visitor] * length)
    assert [tokens for tokens, _ in fed] == [1] * 60
