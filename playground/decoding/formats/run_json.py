"""A run as plain data, as `generate --json` and the API endpoint report it."""

from dataclasses import dataclass
from typing import Any

from playground.decoding.record import Beam
from playground.decoding.run import Run


@dataclass(frozen=True)
class TokenDocument:
    id: int
    token: str
    logit: float
    logprob: float


@dataclass(frozen=True)
class StepDocument(TokenDocument):
    candidates: list[TokenDocument]


@dataclass(frozen=True)
class BeamDocument:
    text: str
    token_ids: list[int]
    logprob: float
    score: float
    group: int
    finish: str | None
    steps: list[StepDocument]


@dataclass(frozen=True)
class RunDocument:
    model: str
    settings: dict[str, Any]
    prompt_ids: list[int]
    text: str
    token_ids: list[int]
    token_count: int
    logprob: float
    finish: str | None
    seconds: float
    notes: list[str]
    beams: list[BeamDocument]


def run_document(run: Run, top: int) -> RunDocument:
    return RunDocument(
        model=run.model.name,
        settings=run.settings.to_dict(),
        prompt_ids=run.prompt_ids,
        text=run.text,
        token_ids=run.token_ids,
        token_count=len(run.token_ids),
        logprob=run.logprob,
        finish=run.finish,
        seconds=run.seconds,
        notes=list(run.notes),
        beams=[_beam(run, beam, top) for beam in run.beams],
    )


def _beam(run: Run, beam: Beam, top: int) -> BeamDocument:
    def token(id: int, logit: float, logprob: float) -> TokenDocument:
        return TokenDocument(int(id), run.model.tokenizer.label(int(id)), float(logit), float(logprob))

    steps = [
        StepDocument(
            **vars(token(expansion.token, expansion.logit, expansion.logprob)),
            candidates=list(map(token, candidates.ids[:top], candidates.logits, candidates.logprobs)),
        )
        for expansion, candidates in run.choices_of(beam)
    ]
    score = beam.score(run.settings.length_penalty)
    return BeamDocument(run.text_of(beam), list(beam.token_ids), beam.logprob, score, beam.group, beam.finish, steps)
