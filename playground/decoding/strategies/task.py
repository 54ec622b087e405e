"""One request for text, and the bookkeeping that all strategies share."""

from dataclasses import dataclass

import numpy as np

from playground.decoding.record import Beam, BeamStatus, Expansion, FinishReason, TopLogits
from playground.decoding.step import outcome_at
from playground.decoding.stopping import finish_at
from playground.errors import PlaygroundError
from playground.models import Model
from playground.sampling import Outcome, SamplerHooks, Settings
from playground.sampling.maths import Floats


@dataclass(frozen=True, eq=False)
class LiveBeam:
    """A live text, and what the model expects after it."""

    beam: Beam
    #: Its row in the model's batch.
    row: int
    logits: Floats
    candidates: TopLogits

    def expand(self, token: int, status: BeamStatus, running_score: float | None = None, group: int = 0) -> Expansion:
        logit = float(self.logits[token])
        logprob = logit - self.candidates.logsumexp
        if running_score is None:
            running_score = self.beam.running_score + logprob
        return Expansion(self.row, token, logit, logprob, running_score, status, group)


@dataclass(frozen=True, eq=False)
class DecodeTask:
    model: Model
    settings: Settings
    prompt_ids: tuple[int, ...]
    max_new_tokens: int | None
    #: The most steps that any limit allows.
    max_steps: int
    hooks: SamplerHooks
    #: How many candidates to record for each text at each step.
    top: int
    #: For how many steps there is room to keep the whole vocabulary's logits.
    kept_steps: int

    def branch(self, beam: Beam, row: int, logits: Floats) -> LiveBeam:
        if not np.isfinite(logits.max()):
            raise PlaygroundError(
                f"{self.model.name} gave logits that are not finite after {len(beam.token_ids)} new tokens. "
                "Its weights may be damaged, or may overflow at this precision; try it in float32."
            )
        # A copy, since a view would keep the whole batch's logits alive.
        return LiveBeam(beam, row, logits.copy(), TopLogits.of(logits, self.top))

    def history(self, beam: Beam) -> list[int]:
        return [*self.prompt_ids, *beam.token_ids]

    def outcome(self, beam: Beam, scores: Floats) -> Outcome:
        return outcome_at(self.model, scores, self.settings, self.history(beam), len(self.prompt_ids), self.hooks)

    def ending(self, beam: Beam, token: int) -> FinishReason | None:
        """Why the text would end with this token, if it would."""
        finish = finish_at(self.model, self.settings, [*self.history(beam), token], len(self.prompt_ids))
        return finish or ("max_new_tokens" if len(beam.token_ids) + 1 == self.max_new_tokens else None)

    def extend(self, branch: LiveBeam, expansion: Expansion, place: int, finish: FinishReason | None) -> Beam:
        """The text after an expansion, which has this `place` among the expansions of its step."""
        beam = branch.beam
        return Beam(
            (*beam.token_ids, expansion.token),
            beam.logprob + expansion.logprob,
            expansion.running_score,
            expansion.group,
            finish,
            (*beam.path, place),
            (*beam.rows, branch.logits) if len(beam.rows) < self.kept_steps else beam.rows,
        )
