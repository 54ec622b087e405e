"""Sampling, and greedy decoding, which is sampling from a sampler that leaves one token."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from playground.decoding.run import Beam, SearchUpdate, StepRecord
from playground.decoding.step import DecodeStep, decode_step
from playground.decoding.strategies.task import DecodeTask
from playground.models import Model
from playground.sampling.sampler import CORRECT, NoTokenLeftError, Sampler

#: The first list settles most steps and adds little to a request. The others are for a flat distribution.
_USUAL_LIST, _LONGER_LISTS = 256, (2048, 8192)

#: Listed beyond those that a cut keeps, since a penalty may lower some of them.
_SPARE_TOKENS = 20


def sample(task: DecodeTask) -> Iterator[SearchUpdate]:
    model, sampler, prompt_length, beam = task.model, task.sampler, len(task.prompt_ids), Beam()
    context = model.start() if model.can("logits") else None
    top_lists = TopLists(model, sampler, prompt_length, task.top)
    while not beam.finish:
        history = task.history(beam)
        if context:
            branch = task.branch(beam, 0, context.feed(history[context.length :]).logits[0, -1])
            step = decode_step(sampler, branch.logits, history, prompt_length)
        else:
            step = top_lists.step(history) or decode_step(sampler, model.distribution(history), history, prompt_length)
            branch = task.listed_branch(beam, step.outcome.raw)
        branch.outcome = step.outcome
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


class TopLists:
    """Steps of one text from a model's `top_list`, which spares a server from sending the whole vocabulary."""

    def __init__(self, model: Model, sampler: Sampler, prompt_length: int, recorded: int = 1) -> None:
        self._model, self._sampler, self._prompt_length = model, sampler, prompt_length
        settings = sampler.settings
        kept = 1 if settings.strategy == "greedy" or settings.temperature == 0 else settings.top_k
        shortest = max(recorded, kept + _SPARE_TOKENS if kept else _USUAL_LIST)
        counts = [shortest, *(count for count in _LONGER_LISTS if count > shortest)]
        # No list can settle a step that runs a processor, a constraint or a bug.
        can_settle = not (sampler.extra or settings.constraint) and sampler.hooks is CORRECT
        #: By a list's length. One that is too short wastes a forward pass, so it is given up if it mostly has been.
        self._misses_left = dict.fromkeys(counts if can_settle else (), 3)

    def step(self, history: Sequence[int]) -> DecodeStep | None:
        """The step that the whole vocabulary would give. None if no list settles it."""
        for count, misses_left in self._misses_left.items():
            if misses_left and (listed := self._model.top_list(history, count)):
                with suppress(NoTokenLeftError):
                    step = decode_step(self._sampler, listed, history, self._prompt_length)
                    if step.outcome.settles(step.number):
                        self._misses_left[count] += 2
                        return step
                self._misses_left[count] -= 1
        return None
