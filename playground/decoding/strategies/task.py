"""One generation request, and the bookkeeping that all strategies share."""

import math
from dataclasses import dataclass, replace

import numpy as np

from playground.decoding.run import Beam, BeamStatus, Expansion, Sampled, TopLogits
from playground.decoding.step import StopReason, finish_at
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models import Model
from playground.sampling import Outcome, Sampler, Settings
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats


@dataclass(eq=False)
class LiveBeam:
    """A sequence that has not ended, with the logits of its next token."""

    beam: Beam
    #: Its row in the model's batch.
    row: int
    logits: Floats
    candidates: TopLogits
    #: What the sampler made of the logits, to be set before `expand`. None leaves the model's probabilities.
    outcome: Outcome | None = None
    #: False for a server's top list, whose unlisted tokens would pass for impossible ones if `logits` were kept.
    is_whole: bool = True

    @lazy
    def _sampled_candidates(self) -> dict[int, Sampled]:
        return {token: self._sampled(token) for token in self.candidates.ids.tolist()}

    def _sampled(self, token: int) -> Sampled:
        if self.outcome is None:
            return Sampled(math.exp(float(self.logits[token]) - self.candidates.logsumexp))
        return Sampled(float(self.outcome.probs[token]), self.outcome.cut_by(token))

    def expand(self, token: int, status: BeamStatus, running_score: float | None = None, group: int = 0) -> Expansion:
        logit = float(self.logits[token])
        logprob = logit - self.candidates.logsumexp
        if running_score is None:
            running_score = self.beam.running_score + logprob
        sampled = self._sampled_candidates
        if token not in sampled:
            sampled = sampled | {token: self._sampled(token)}
        return Expansion(self.row, token, logit, logprob, running_score, status, group, sampled)


@dataclass(frozen=True, eq=False)
class DecodeTask:
    model: Model
    sampler: Sampler
    prompt_ids: tuple[int, ...]
    #: The most steps that any limit allows.
    max_steps: int
    #: How many candidates to record for each sequence at each step.
    top: int
    #: For how many steps there is room to keep the whole vocabulary's logits.
    kept_steps: int

    @property
    def settings(self) -> Settings:
        return self.sampler.settings

    def branch(self, beam: Beam, row: int, logits: Floats) -> LiveBeam:
        if not np.isfinite(logits.max()):
            raise PlaygroundError(
                f"{self.model.name} gave logits that are not finite after {len(beam.token_ids)} new tokens. "
                "Its weights may be damaged, or may overflow at this precision; try it in float32."
            )
        # A copy, since a view would keep the whole batch's logits alive.
        return LiveBeam(beam, row, logits.copy(), TopLogits.of(logits, self.top))

    def listed_branch(self, beam: Beam, raw: Distribution) -> LiveBeam:
        """From a server's answer. A list of some tokens holds log-probabilities, and must not be normalised again."""
        if raw.is_whole:
            candidates = replace(TopLogits.of(raw.logits, self.top), is_estimate=raw.is_estimate)
        else:
            # A server that can list every token leaves none out. The others were not asked for.
            unlisted = 0.0 if self.model.can("whole_vocabulary") else np.nan if raw.unlisted is None else raw.unlisted
            candidates = TopLogits(best := raw.best(self.top), raw.logits[best], 0.0, unlisted, raw.is_estimate)
        return LiveBeam(beam, 0, raw.logits.astype(np.float32), candidates, is_whole=raw.is_whole)

    def history(self, beam: Beam) -> list[int]:
        return [*self.prompt_ids, *beam.token_ids]

    def outcome(self, beam: Beam, scores: Floats) -> Outcome:
        """For a search, which draws no token."""
        return self.sampler(scores, self.history(beam), len(self.prompt_ids))

    def ending(self, beam: Beam, token: int) -> StopReason | None:
        """Why the sequence would end with this token, if it would."""
        history = [*self.history(beam), token]
        return finish_at(self.model, self.settings, history, len(self.prompt_ids), self.max_steps)

    def extend(self, branch: LiveBeam, expansion: Expansion, place: int, finish: StopReason | None) -> Beam:
        """The beam with the expansion's token appended. `place` is the expansion's index within its step."""
        beam = branch.beam
        keeps_row = branch.is_whole and len(beam.token_ids) == len(beam.rows) < self.kept_steps
        return Beam(
            (*beam.token_ids, expansion.token),
            beam.logprob + expansion.logprob,
            expansion.running_score,
            expansion.group,
            finish,
            (*beam.path, place),
            (*beam.rows, branch.logits) if keeps_row else beam.rows,
        )
