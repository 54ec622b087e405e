"""The order in which jobs compute. A time slice is endless or all but zero, so nothing depends on timing."""

from contextlib import contextmanager

from playground.serving.jobs import Job, Priority
from playground.serving.workers import CoreGate, JobKind
from tests.threads import in_thread, until

UNINTERRUPTED = JobKind(at_once=4, time_slice=600)


@contextmanager
def computing(gate, kind=UNINTERRUPTED):
    job = Job(Priority.LONG)
    with gate.computing(job, kind, due=0):
        yield job


def queued(gate, work, kind=UNINTERRUPTED, due=0):
    """Returns once the job is in the line, or has run."""
    before = len(gate._waiting)

    def compute():
        with gate.computing(Job(Priority.LONG), kind, due):
            return work()

    result = in_thread(compute)
    until(lambda: len(gate._waiting) > before or result.done())
    return result


def test_jobs_compute_one_at_a_time_and_a_paused_one_makes_way():
    gate = CoreGate()
    with computing(gate) as first:
        other = queued(gate, lambda: "done")
        assert not other.done()
        with first.pause():
            assert other.result(60) == "done"


def test_a_slider_passes_a_search_unless_that_has_waited_for_long_enough():
    gate, order = CoreGate(), []
    searches = JobKind(at_once=4, delay=600, time_slice=600)
    arrivals = {
        "search": (searches, searches.due(is_new=False)),
        "old search": (searches, searches.due(is_new=False) - 601),
        "slider": (UNINTERRUPTED, UNINTERRUPTED.due(is_new=True)),
    }
    with computing(gate):
        results = [queued(gate, lambda name=name: order.append(name), *how) for name, how in arrivals.items()]
    for result in results:
        result.result(60)
    assert order == ["old search", "slider", "search"]


def test_a_slow_job_holds_up_only_those_of_its_own_full_kind():
    gate, uploads, sliders = CoreGate(), JobKind(at_once=1, time_slice=0.001), JobKind(at_once=1, time_slice=0.001)
    with computing(gate, uploads):
        upload = queued(gate, lambda: "upload", uploads)
        assert queued(gate, lambda: "slider", sliders, due=1).result(60) == "slider"
        assert not upload.done()
    assert upload.result(60) == "upload"
