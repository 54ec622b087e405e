"""Long prompts take turns, and long jobs wait for memory."""

import pytest

from playground.serving.jobs import Job, JobCancelled, Priority, running
from playground.serving.shared_queue import KVBudget, PrefillQueue
from tests.threads import in_thread, until


class Owner:
    """Stands in for a context."""


def reader(line, text, read, is_last_part=True):
    """Starts a request that reads a part of `text`, and returns once it has finished or has a place in line."""
    job = Job(Priority.CLICK)

    def work():
        with line.turn(text, is_last_part):
            read.append((text, job.priority))

    future = in_thread(work, job=job)
    until(lambda: job.place or future.done())
    return job, future


def test_a_text_keeps_its_turn_between_its_parts_and_the_others_know_their_places():
    line, read = PrefillQueue(clock=lambda: 0), []
    reader(line, "a", read, is_last_part=False)
    (b, _), (c, last) = reader(line, "b", read), reader(line, "c", read)
    assert (b.place, c.place) == (1, 2)
    reader(line, "a", read)
    last.result(60)
    assert read == [(text, Priority.LONG) for text in "aabc"]
    assert (c.place, c.priority) == (0, Priority.CLICK)


def test_a_page_that_never_comes_back_loses_its_turn():
    now = [0]
    line = PrefillQueue(grace_seconds=1, clock=lambda: now[0])
    reader(line, "a", [], is_last_part=False)
    job, future = reader(line, "b", [])
    assert job.place == 1
    now[0] = 1.1
    future.result(60)


def test_a_visitor_who_leaves_the_line_moves_the_others_up():
    line = PrefillQueue(clock=lambda: 0)
    reader(line, "a", [], is_last_part=False)
    (b, gone), (c, _) = reader(line, "b", []), reader(line, "c", [])
    b.cancel()
    assert isinstance(gone.exception(60), JobCancelled)
    until(lambda: c.place == 1)
    c.cancel()


def ask(budget, job, owner, nbytes):
    future = in_thread(budget.reserve, owner, nbytes, job=job)
    until(lambda: job.place or future.done())
    return future


def test_new_jobs_wait_in_order_for_two_thirds_of_the_budget():
    budget, jobs, owners = KVBudget(90), [Job(Priority.LONG) for _ in range(4)], [Owner() for _ in range(4)]
    futures = [ask(budget, *each) for each in zip(jobs, owners, (30, 20, 20, 1), strict=True)]
    assert [job.place for job in jobs] == [0, 0, 1, 2]
    jobs[0].cancel()
    assert [future.result(60) for future in futures] == [None] * 4


def test_a_running_job_may_grow_to_the_budget_and_only_the_oldest_past_it():
    budget, (old, young), (first, second) = KVBudget(90), (Job(Priority.LONG), Job(Priority.LONG)), (Owner(), Owner())
    for job, owner, nbytes in ((old, first, 10), (young, second, 10), (young, second, 80), (old, first, 500)):
        assert ask(budget, job, owner, nbytes).done()
    waiting = ask(budget, young, second, 81)
    assert young.place == 1
    old.cancel()
    waiting.result(60)


@pytest.mark.parametrize("job", [None, Job(Priority.CLICK)])
def test_clicks_and_scripts_never_wait_for_memory(job):
    budget, owner = KVBudget(90), Owner()
    with running(Job(Priority.LONG)):
        budget.reserve(owner, 90)
    assert in_thread(budget.reserve, Owner(), 90, job=job).result(60) is None
