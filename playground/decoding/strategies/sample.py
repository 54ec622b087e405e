"""Sampling, and greedy decoding, which is sampling from a sampler that leaves one token."""

from collections.abc import Iterator

from playground.decoding.record import Beam, SearchUpdate, StepRecord
from playground.decoding.strategies.task import DecodeTask


def sample(task: DecodeTask) -> Iterator[SearchUpdate]:
    context = task.model.start()
    beam, unread = Beam(), list(task.prompt_ids)
    while not beam.finish:
        branch = task.branch(beam, 0, context.feed(unread).logits[0, -1])
        step = task.step(beam, branch.logits)
        branch, token = branch.after(step.outcome), step.token
        finish = task.ending(beam, token)
        expansion = branch.expand(token, "finished" if finish else "kept")
        beam, unread = task.extend(branch, expansion, 0, finish), [token]
        yield SearchUpdate(StepRecord((branch.candidates,), (expansion,)), (beam,), is_last=bool(finish))
