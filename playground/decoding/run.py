"""The result of `generate`: the texts that a strategy wrote, and the tokens that it considered at each step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from playground.decoding.step import StopReason, cut_off_note, describe_finish, new_text
from playground.displayed import Displayed
from playground.lazy import lazy
from playground.models import Model
from playground.models.readers import logits_by_position
from playground.sampling import Settings, Stage
from playground.sampling.maths import Floats, Ids, top_ids

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go


BeamStatus = Literal["kept", "pruned", "finished"]


@dataclass(frozen=True, eq=False)
class TopLogits:
    """The model's best tokens after one sequence, best first, before any setting has acted."""

    ids: Ids
    logits: Floats
    #: Over the whole vocabulary. A logit less this is a log-probability.
    logsumexp: float
    #: The probability of all the tokens that a server leaves out. NaN if it is not known.
    unlisted: float = 0.0
    #: These may not be the model's own values. The step's `estimate_reason` says why.
    is_estimate: bool = False

    @classmethod
    def of(cls, logits: Floats, count: int) -> Self:
        ids = top_ids(logits, count)
        best = logits[ids[0]]
        # Exponentials in the logits' own float32 are several times quicker; the sum is what needs float64.
        return cls(ids, logits[ids], float(best) + float(np.log(np.exp(logits - best).sum(dtype=np.float64))))

    @property
    def logprobs(self) -> Floats:
        return self.logits.astype(np.float64) - self.logsumexp


@dataclass(frozen=True)
class Sampled:
    """One token's result after the sampler."""

    prob: float
    #: The name of the stage that removed it.
    cut_by: str | None = None


@dataclass(frozen=True)
class Expansion:
    """A token that a strategy considered appending to a beam."""

    #: The index of the beam that it extends, among those alive at this step.
    source: int
    token: int
    logit: float
    logprob: float
    #: The sum of log-probabilities so far. In beam search, it is taken after the penalties.
    running_score: float
    status: BeamStatus
    group: int = 0
    #: For this token and for its beam's recorded candidates, by id.
    sampled: Mapping[int, Sampled] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, eq=False)
class Contrast:
    """The two terms of contrastive search, for each of a step's expansions."""

    confidence: Floats
    #: The largest cosine between the candidate's hidden state and an earlier one.
    penalty: Floats
    #: The position of that earlier token, counted from the start of the prompt.
    resembles: Ids

    def scores(self, alpha: float) -> Floats:
        return (1 - alpha) * self.confidence - alpha * self.penalty


@dataclass(frozen=True, eq=False)
class StepRecord:
    """One step. Its kept expansions, in order, are the beams of the next step."""

    #: One for each beam that was alive.
    candidates: tuple[TopLogits, ...]
    expansions: tuple[Expansion, ...]
    contrast: Contrast | None = None
    #: Beams that were dropped because no token was left for them: the label of the stage to blame, by beam index.
    dead_ends: Mapping[int, str] = field(default_factory=dict)
    #: Why a server's answer does not settle what the sampler does at this step. None if it does.
    estimate_reason: str | None = None
    #: The random number fell among the tokens that a server leaves out, so a listed one was drawn in their place.
    fell_in_unlisted: bool = False


@dataclass(frozen=True, eq=False)
class Beam:
    """One generated sequence. Beam search builds several, and the other strategies one."""

    token_ids: tuple[int, ...] = ()
    #: The model's own log-probability of the new tokens.
    logprob: float = 0.0
    running_score: float = 0.0
    group: int = 0
    finish: StopReason | None = None
    #: For each token, its place among the expansions of its step.
    path: tuple[int, ...] = field(default=(), repr=False)
    #: The logits that its first tokens were chosen from, up to a memory limit. Beams share those of a common prefix.
    rows: tuple[Floats, ...] = field(default=(), repr=False)

    def score(self, length_penalty: float) -> float:
        return final_score(self.running_score, len(self.token_ids), length_penalty)


def final_score(running_score: float, length: int, length_penalty: float) -> float:
    """What beams of different lengths are compared by."""
    return running_score / float(max(length, 1)) ** length_penalty


@dataclass(frozen=True, eq=False)
class SearchUpdate:
    """What a strategy reports after each step."""

    record: StepRecord
    #: Best first.
    beams: tuple[Beam, ...]
    is_last: bool
    #: Contrastive search only: the hidden state of every token so far, scaled to length 1.
    directions: Floats | None = None


@dataclass(frozen=True, eq=False)
class GroupStep:
    """One step of one group of beams."""

    number: int
    #: The places of its expansions within the step, best first, or in the order drawn. Each maps to how it would end.
    picks: Mapping[int, StopReason | None]
    #: The tokens that cost it the diversity penalty, and how many times each.
    penalised: Mapping[int, int]
    #: How many of those times are the end-of-text tokens that pad the groups that are done.
    padding: int
    #: The finished texts that it holds after this step, best first, and those that it has just let go.
    finished: tuple[Beam, ...]
    displaced: tuple[Beam, ...]
    #: If it stopped here because it could not improve: the running score that it was judged by.
    stopped_at: float | None


@dataclass(frozen=True, eq=False)
class BeamStepRecord(StepRecord):
    #: The groups that still had beams.
    groups: tuple[GroupStep, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Run(Displayed):
    """The text that a strategy wrote, and the record of how. Its plain attributes describe the best beam."""

    model: Model
    #: With the seed that was used.
    settings: Settings
    prompt_ids: list[int]
    #: Best first. Beam search leaves up to `num_beams`, and the other strategies one.
    beams: tuple[Beam, ...] = ()
    steps: tuple[StepRecord, ...] = ()
    #: Why the best text ended; None while the run goes on.
    finish: StopReason | None = None
    #: Settings that had no effect, and anything else that the user should know.
    notes: tuple[str, ...] = ()
    seconds: float = 0.0
    #: Contrastive search only: the hidden state of every token, the prompt's too, scaled to length 1.
    directions: Floats | None = None
    #: The stages that `processors` added.
    extra_stages: tuple[Stage, ...] = ()

    @property
    def token_ids(self) -> list[int]:
        """The new tokens, with the end-of-text token if one was reached."""
        return list(self.beams[0].token_ids)

    @lazy
    def text(self) -> str:
        return self.text_of(self.beams[0])

    @property
    def logprob(self) -> float:
        """The model's own log-probability of the new tokens, whatever the settings."""
        return self.beams[0].logprob

    @lazy
    def logits(self) -> Floats:
        """Raw, float32 [new tokens, vocab]. Row i is the one that token i was chosen from."""
        return self.logits_of(self.beams[0])

    @property
    def why_it_ended(self) -> str:
        if self.finish is None:
            return "The run goes on."
        reason = describe_finish(self.finish, self.model, self.settings)
        note = cut_off_note(self.model, self.settings, self.token_ids)
        return f"{reason} {note}" if note else reason

    def text_of(self, beam: Beam) -> str:
        return new_text(self.model, self.prompt_ids, beam.token_ids, beam.finish)

    def logits_of(self, beam: Beam) -> Floats:
        """The rows that were not kept are computed again."""
        ids, logits = (
            [*self.prompt_ids, *beam.token_ids[:-1]],
            np.empty((len(beam.token_ids), self.model.vocab_size), np.float32),
        )
        later = logits_by_position(self.model, ids, len(self.prompt_ids) + len(beam.rows) - 1)
        for step, row in enumerate(islice(chain(beam.rows, later), len(logits))):
            logits[step] = row
        return logits

    def choices_of(self, beam: Beam) -> list[tuple[Expansion, TopLogits]]:
        """Each token of a beam, with the candidates that it was chosen from."""
        expansions = [step.expansions[place] for step, place in zip(self.steps, beam.path, strict=False)]
        return [
            (expansion, step.candidates[expansion.source])
            for step, expansion in zip(self.steps, expansions, strict=False)
        ]

    def __repr__(self) -> str:
        return f"Run(text={self.text!r}, tokens={len(self.token_ids)}, finish={self.finish!r})"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each beam, step and recorded candidate, with the model's raw values and the sampler's."""
        from playground.views.run import run_frame

        return run_frame(self)

    def plot(self, kind: str | None = None) -> "go.Figure":
        """The "candidates" at each step, beam search's "tree", or contrastive search's "similarity" of tokens."""
        from playground.views.figures import to_plotly
        from playground.views.run import run_figure

        return to_plotly(run_figure(self, kind))
