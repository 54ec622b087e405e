"""Sampling, and greedy decoding, which is sampling from a chain that leaves one token."""

from collections.abc import Iterator

from playground.decoding.record import Advance, Beam, StepRecord
from playground.decoding.strategies.task import Task


def sample(task: Task) -> Iterator[Advance]:
    context = task.model.start()
    beam, unread = Beam(), list(task.prompt_ids)
    while not beam.finish:
        branch = task.branch(beam, 0, context.feed(unread).logits[0, -1])
        number = task.parts.random_number(task.settings.seed or 0, context.length)
        token = task.outcome(beam, branch.logits).draw(number)
        finish = task.ending(beam, token)
        move = branch.move(token, "finished" if finish else "kept")
        beam, unread = task.extend(branch, move, 0, finish), [token]
        yield Advance(StepRecord((branch.candidates,), (move,)), (beam,), is_last=bool(finish))
