import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from playground.serving.caches import SharedCache
from playground.serving.jobs import Job, JobCancelled, Priority, current_requesters, running


def test_thirty_who_ask_at_once_share_one_computation():
    cache, calls, all_missed = SharedCache(10), [], threading.Barrier(30, timeout=30)

    def ask(_):
        return cache.get_or_compute("key", lambda: calls.append(1) or "value", len, will_wait=all_missed.wait)

    with ThreadPoolExecutor(30) as threads:
        assert list(threads.map(ask, range(30))) == ["value"] * 30
    assert (len(calls), cache.nbytes) == (1, 5)


def test_an_error_is_not_cached():
    cache = SharedCache(10)
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute("key", lambda: 1 / 0, len)
    assert cache.get_or_compute("key", lambda: "value", len) == "value"


def reader(cache, log):
    def work():
        try:
            for step in (1, 2, 3):
                log.append(step)
                yield step
            return "done"
        finally:
            log.append("closed")

    yield (yield from cache.get_or_stream("key", work, len))


def test_shared_work_goes_on_when_the_reader_who_began_it_leaves():
    cache, log = SharedCache(10), []
    first, second = reader(cache, log), reader(cache, log)
    assert [next(first), next(first), next(second)] == [1, 2, 2]
    first.close()
    assert list(second) == [3, "done"]
    assert list(reader(cache, log)) == ["done"]
    assert log == [1, 2, 3, "closed"]


def test_shared_work_stops_when_every_reader_has_left():
    cache, log = SharedCache(10), []
    only = reader(cache, log)
    next(only)
    only.close()
    assert log == [1, "closed"]
    assert list(reader(cache, log)) == [1, 2, 3, "done"]


def test_shared_work_is_as_urgent_as_its_most_urgent_reader_and_lasts_until_the_last_has_left():
    def work():
        while True:
            yield current_requesters().priority, current_requesters().are_cancelled

    cache, slow, click = SharedCache(100), Job(Priority.LONG), Job(Priority.CLICK)
    first, second = (cache.get_or_stream("key", work, len) for _ in range(2))
    with running(slow):
        assert next(first) == (Priority.LONG, False)
    with running(click):
        next(second)
    slow.cancel()
    with running(slow):
        assert next(first) == (Priority.CLICK, False)
        click.cancel()
        assert next(first) == (Priority.CLICK, True)


def test_a_reader_who_joins_work_as_it_is_cancelled_starts_it_again():
    tries = []

    def work():
        tries.append(True)
        if len(tries) == 1:
            raise JobCancelled
        return "value"

    assert SharedCache(100).get_or_compute("key", work, len) == "value"
