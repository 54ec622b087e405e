"""A run as `generate --json` and the API endpoint report it. The API publishes these types."""

from dataclasses import dataclass
from typing import Any

from playground.decoding.run import Beam, Run


@dataclass(frozen=True)
class TokenDocument:
    id: int
    token: str
    logit: float
    logprob: float


@dataclass(frozen=True)
class StepDocument(TokenDocument):
    candidates: list[TokenDocument]
    #: The probability of all the tokens that a server leaves out.
    unlisted: float
    #: Why the sampler's figures are only an estimate here. None if they are exact.
    estimate_reason: str | None
    #: The random number fell among the unlisted tokens, so a listed one was drawn instead.
    fell_in_unlisted: bool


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
    #: An encoder-decoder's: its text, or the name of its audio.
    source: str | None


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
        source=run.model.source.label if run.model.source else None,
    )


def _beam(run: Run, beam: Beam, top: int) -> BeamDocument:
    def token(id: int, logit: float, logprob: float) -> TokenDocument:
        return TokenDocument(int(id), run.model.tokenizer.label(int(id)), float(logit), float(logprob))

    steps = [
        StepDocument(
            **vars(token(expansion.token, expansion.logit, expansion.logprob)),
            candidates=list(map(token, candidates.ids[:top], candidates.logits, candidates.logprobs)),
            unlisted=candidates.unlisted,
            estimate_reason=record.estimate_reason,
            fell_in_unlisted=record.fell_in_unlisted,
        )
        for record, (expansion, candidates) in zip(run.steps, run.choices_of(beam), strict=False)
    ]
    score = beam.score(run.settings.length_penalty)
    return BeamDocument(run.text_of(beam), list(beam.token_ids), beam.logprob, score, beam.group, beam.finish, steps)
