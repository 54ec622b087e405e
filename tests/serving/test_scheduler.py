"""Order, batches and cancellation. The model is held while callers line up, so no test depends on timing."""

import pytest

from playground.serving.jobs import Job, JobCancelled, Priority, running
from playground.serving.shared_queue import CLICKS_IN_A_ROW, BatchingWindow, Scheduler
from tests.threads import in_thread, until

CLICK, LONG, AHEAD = Priority


class FakeStep:
    def __init__(self, name, passes, room):
        self.name, self.text, self.passes, self.room = name, name, passes, room

    def fits(self, batch):
        return len(batch) < self.room

    def run_alone(self):
        return self.run_batch([self])[0]

    def run_batch(self, batch):
        self.passes.append("".join(step.name for step in batch))
        if "!" in self.passes[-1]:
            raise ValueError("a bad row")
        return [[step.name] for step in batch]


def read_prompt(scheduler, step):
    with scheduler.hold():
        return step.run_alone()


def line_up(callers, room=1, cancelled=""):
    """The forward passes that ran, and each caller's future.

    `callers` gives a priority for each letter. A capital reads a prompt, and any other takes a step.
    """
    scheduler, passes, futures, jobs = Scheduler(), [], {}, {name: Job(kind) for name, kind in callers.items()}
    with scheduler.hold():
        for name, job in jobs.items():
            call = read_prompt if name.isupper() else Scheduler.run
            futures[name] = in_thread(call, scheduler, FakeStep(name, passes, room), job=job)
            until(lambda: scheduler.waiting == len(futures))
        for name in cancelled:
            jobs[name].cancel()
    until(lambda: all(future.done() for future in futures.values()))
    return passes, futures


def test_clicks_go_first_and_equals_in_order_of_arrival():
    assert line_up({"a": AHEAD, "b": LONG, "c": CLICK, "d": LONG, "e": CLICK})[0] == ["c", "e", "b", "d", "a"]


def test_steps_of_one_priority_share_a_pass_while_they_fit_and_each_gets_its_own_outputs():
    passes, futures = line_up({"a": LONG, "b": CLICK, "c": LONG, "d": CLICK, "e": LONG, "f": LONG}, room=3)
    assert passes == ["bd", "ace", "f"]
    assert [future.result() for future in futures.values()] == [[name] for name in "abcdef"]


def test_clicked_steps_and_prompts_take_turns_so_that_neither_waits_for_all_of_the_other():
    passes, _ = line_up({"z": LONG} | dict.fromkeys("ABCDabcde", CLICK), room=2)
    assert passes == ["ab", "A", "cd", "B", "e", "C", "D", "z"]


def test_endless_clicks_cannot_stop_a_long_job():
    passes, _ = line_up({"z": LONG} | dict.fromkeys("abcdefghijkl", CLICK))
    assert passes.index("z") == CLICKS_IN_A_ROW


def test_a_step_whose_visitor_has_gone_is_never_run():
    passes, futures = line_up(dict.fromkeys("abc", LONG), room=3, cancelled="a")
    assert passes == ["bc"]
    assert isinstance(futures["a"].exception(), JobCancelled)


def test_an_error_in_a_batch_reaches_only_the_caller_who_caused_it():
    passes, futures = line_up(dict.fromkeys("a!c", CLICK), room=3)
    assert passes == ["a!c", "a", "!", "c"]
    assert (futures["a"].result(), futures["c"].result()) == (["a"], ["c"])
    with pytest.raises(ValueError, match="bad row"):
        futures["!"].result()


def test_any_caller_stops_a_pass_that_runs_ahead():
    scheduler, ahead, stops = Scheduler(), Job(AHEAD), []
    ahead.interrupt = lambda: stops.append(True)
    with running(ahead), scheduler.hold():
        caller = in_thread(scheduler.run, FakeStep("a", [], 1))
        until(lambda: stops)
    assert caller.result(60) == ["a"]


class EndlessWindow(BatchingWindow):
    asked = 0

    def seconds_left(self):
        self.asked += 1
        return 600.0


def test_clicks_that_arrive_within_the_window_share_a_pass_and_other_work_closes_it():
    window, passes = EndlessWindow(), []
    scheduler = Scheduler(window)
    callers = [in_thread(scheduler.run, FakeStep("a", passes, 9), job=Job(CLICK))]
    until(lambda: window.asked)
    callers.append(in_thread(scheduler.run, FakeStep("b", passes, 9), job=Job(CLICK)))
    until(lambda: scheduler.waiting == 1)
    assert passes == []
    callers.append(in_thread(scheduler.run, FakeStep("z", passes, 9), job=Job(LONG)))
    assert [caller.result(60) for caller in callers] == [["a"], ["b"], ["z"]]
    assert passes == ["ab", "z"]


def test_no_window_opens_while_someone_is_left_waiting():
    window, passes = EndlessWindow(), []
    scheduler, callers = Scheduler(window), []
    with scheduler.hold():
        for name, kind in {"a": CLICK, "b": CLICK, "c": CLICK, "z": LONG}.items():
            callers.append(in_thread(scheduler.run, FakeStep(name, passes, 2), job=Job(kind)))
            until(lambda: scheduler.waiting == len(callers))
    callers[-1].result(60)
    assert (passes, window.asked) == (["ab", "c", "z"], 0)


@pytest.mark.parametrize(
    ("texts", "seconds_since_them", "seconds_since_the_pass", "left"),
    [(0, 0, 0, 0), (40, 0, 0, 0.04), (40, 2, 0.03, 0.01), (40, 0, 0.05, 0), (40, 3.5, 0, 0), (500, 0, 0, 0.12)],
)
def test_the_window_is_a_millisecond_for_each_other_text(texts, seconds_since_them, seconds_since_the_pass, left):
    now = [100.0]
    window = BatchingWindow(lambda: now[0])
    for text in ["mine", *range(texts), *range(texts)]:
        window.note_step(text)
    now[0] += seconds_since_them
    window.note_end_of_pass()
    now[0] += seconds_since_the_pass
    window.note_step("mine")
    assert window.seconds_left() == pytest.approx(left)
