"""What every strategy writes down: the sequences that it builds, and the tokens that it considered at each step."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from playground.decoding.stopping import StopReason
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids, top_ids

FinishReason = StopReason | Literal["max_new_tokens"]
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

    @classmethod
    def of_distribution(cls, raw: Distribution, count: int) -> Self:
        """A list of some tokens already holds log-probabilities, and must not be normalised again."""
        if raw.is_whole:
            return replace(cls.of(raw.logits, count), is_estimate=raw.is_estimate)
        ids = raw.best(count)
        return cls(ids, raw.logits[ids], 0.0, np.nan if raw.unlisted is None else raw.unlisted, raw.is_estimate)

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
    finish: FinishReason | None = None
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
