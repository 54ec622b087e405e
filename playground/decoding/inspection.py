"""The top candidates at every position of a prompt, as the `inspect` command and endpoint report them."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from playground.decoding.prefill import logits_by_position
from playground.decoding.prompt import Prompt
from playground.decoding.step import sampler_for
from playground.sampling import Settings
from playground.sampling.candidate import Candidate
from playground.sampling.maths import bits, top_ids
from playground.sampling.values import Number

if TYPE_CHECKING:
    from playground.models import LanguageModel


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


@dataclass(frozen=True)
class Inspection:
    model: str
    prompt_ids: list[int]
    notes: list[str]
    positions: list[InspectedPosition]


def checked_top(top: int) -> int:
    return int(Number(1, 1_000_000, whole=True).check("top", top))


def inspect_prompt(model: "LanguageModel", prompt: Prompt, settings: Settings, top: int) -> Inspection:
    top = checked_top(top)
    ids = list(prompt.ids)
    sampler, tokenizer, positions = sampler_for(model, settings), model.tokenizer, []
    for place, logits in enumerate(islice(logits_by_position(model, ids, 0), len(ids))):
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
                    Candidate.of(outcome, int(token), tokenizer.label, tokenizer.text) for token in top_ids(logits, top)
                ],
            )
        )
    notes = [*model.warnings, *prompt.notes]
    if settings.constraint:
        notes.append(f"At each position, {settings.constraint.name} is applied as if the new text began there.")
    return Inspection(model.name, ids, notes, positions)
