"""The top candidates at every position of a prompt, as the `inspect` command and endpoint report them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from playground.decoding.prompt import Prompt
from playground.decoding.step import sampler_for
from playground.models import Model, NoCandidatesError
from playground.models.readers import logits_by_position
from playground.sampling import Settings, Stage
from playground.sampling.candidate import Candidate
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, bits
from playground.sampling.values import Number


@dataclass(frozen=True)
class InspectedPosition:
    """The token at `position`, and the candidates for the one after it."""

    position: int
    id: int
    token: str
    label: str
    next_id: int | None
    entropy_bits: float
    candidates: list[Candidate]
    #: The probability of all the tokens that a server leaves out, from the model and from the sampler. With any, the
    #: entropy is a lower bound.
    unlisted: float | None
    sampler_unlisted: float
    #: Why the sampler's figures are only an estimate. None if they are exact.
    estimate_reason: str | None
    #: The model's own figures are an estimate too, for the same reason.
    is_model_estimate: bool


@dataclass(frozen=True)
class Inspection:
    model: str
    prompt_ids: list[int]
    notes: list[str]
    positions: list[InspectedPosition]


def checked_top(top: int) -> int:
    return int(Number(1, 1_000_000, whole=True).check("top", top))


def inspect_prompt(
    model: Model, prompt: Prompt, settings: Settings, top: int, extra: Sequence[Stage] = ()
) -> Inspection:
    top, model = checked_top(top), prompt.bind(model)
    ids, notes = list(prompt.ids), [*model.warnings_at(len(prompt.ids)), *prompt.notes]
    sampler, tokenizer, positions = sampler_for(model, settings, extra=extra), model.tokenizer, []
    for place, logits in _by_position(model, ids, notes):
        outcome = sampler(logits, ids[: place + 1], place + 1)
        positions.append(
            InspectedPosition(
                place,
                ids[place],
                tokenizer.text(ids[place]),
                tokenizer.label(ids[place]),
                next_id=ids[place + 1] if place + 1 < len(ids) else None,
                entropy_bits=bits(outcome.raw.entropy),
                candidates=[
                    Candidate.of(outcome, int(token), tokenizer.label, tokenizer.text)
                    for token in outcome.raw.best(top)
                ],
                unlisted=outcome.raw.unlisted,
                sampler_unlisted=outcome.unlisted,
                estimate_reason=outcome.estimate_reason,
                is_model_estimate=outcome.raw.is_estimate,
            )
        )
    if settings.constraint:
        notes.append(f"At each position, {settings.constraint.name} is applied as if the new text began there.")
    return Inspection(model.name, ids, notes, positions)


def _by_position(model: Model, ids: list[int], notes: list[str]) -> Iterator[tuple[int, Floats | Distribution]]:
    """Each position with its logits. Those that a server cannot be asked about are left out, and `notes` says why."""
    if model.can("prompt_scores"):
        yield from enumerate(islice(logits_by_position(model, ids, 0), len(ids)))
        return
    if not model.can("continuing"):
        notes.append("This server scores no prompt, so only the position after it is shown.")
        yield len(ids) - 1, model.distribution(ids)
        return
    model.require_budget(ids)
    for place in range(len(ids)):
        try:
            yield place, model.distribution(ids[: place + 1])
        except NoCandidatesError as error:
            notes.append(f"Position {place} is left out. {error}")
