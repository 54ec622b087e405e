"""Sampling, and greedy decoding, which is sampling from a sampler that leaves one token."""

from collections.abc import Callable, Iterator

from playground.decoding.run import Beam, SearchUpdate, StepRecord
from playground.decoding.step import TopLists
from playground.decoding.strategies.task import DecodeTask
from playground.models import Model
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats


def sample(task: DecodeTask) -> Iterator[SearchUpdate]:
    read, beam = _reader(task.model), Beam()
    top_lists = TopLists(task.model, task.sampler, len(task.prompt_ids), task.top)
    while not beam.finish:
        listed = top_lists.step(history := task.history(beam))
        raw = listed.outcome.raw if listed else read(history)
        branch, step = task.branch(beam, 0, raw), listed or task.step(beam, raw)
        branch = branch.after(step.outcome)
        finish = task.ending(beam, step.token)
        expansion = branch.expand(step.token, "finished" if finish else "kept")
        beam = task.extend(branch, expansion, 0, finish)
        record = StepRecord(
            (branch.candidates,),
            (expansion,),
            estimate_reason=step.outcome.estimate_reason,
            fell_in_unlisted=step.outcome.falls_in_unlisted(step.number),
        )
        yield SearchUpdate(record, (beam,), is_last=bool(finish))


def _reader(model: Model) -> Callable[[list[int]], Floats | Distribution]:
    """Gives the logits after a sequence that grows from call to call."""
    if model.is_remote:
        return model.distribution
    context, length = model.start(), 0

    def read(ids: list[int]) -> Floats:
        nonlocal length
        unread, length = ids[length:], len(ids)
        return context.feed(unread).logits[0, -1]

    return read
