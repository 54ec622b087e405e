"""The top candidates at every position of a prompt, as the `inspect` command and endpoint report them."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from playground.decoding.prefill import logits_by_position
from playground.decoding.prompt import Prompt
from playground.decoding.step import outcome_at
from playground.sampling import Outcome, Settings
from playground.sampling.maths import bits, top_ids
from playground.sampling.values import Number

if TYPE_CHECKING:
    from playground.models import Model


@dataclass(frozen=True)
class Candidate:
    id: int
    token: str
    label: str
    logit: float
    prob: float
    sampler_prob: float
    cut_by: str | None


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


def inspect_prompt(model: "Model", prompt: Prompt, settings: Settings, top: int) -> Inspection:
    top = checked_top(top)
    ids = list(prompt.ids)
    positions = []
    for place, logits in enumerate(islice(logits_by_position(model, ids, 0), len(ids))):
        outcome = outcome_at(model, logits, settings, ids[: place + 1], place + 1)
        positions.append(
            InspectedPosition(
                place,
                ids[place],
                token_text(model, ids[place]),
                model.tokenizer.label(ids[place]),
                next_id=ids[place + 1] if place + 1 < len(ids) else None,
                entropy_bits=bits(outcome.raw.entropy),
                candidates=[_candidate(model, outcome, int(token)) for token in top_ids(logits, top)],
            )
        )
    return Inspection(model.name, ids, list(prompt.notes), positions)


def token_text(model: "Model", token: int) -> str:
    """The token's own text; a part of a character is spelt out as bytes."""
    return model.tokenizer.piece(token).decode(errors="backslashreplace")


def _candidate(model: "Model", outcome: Outcome, token: int) -> Candidate:
    return Candidate(
        token,
        token_text(model, token),
        model.tokenizer.label(token),
        float(outcome.raw_logits[token]),
        float(outcome.raw_probs[token]),
        float(outcome.probs[token]),
        outcome.cut_by(token),
    )
