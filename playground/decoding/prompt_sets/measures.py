"""How likely, how repetitive and how varied the texts of one sampler are. `sweep` and Search's grid show these."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean
from typing import Self

from playground.decoding.samples import Sample


@dataclass(frozen=True)
class SampleMeasures:
    #: A token, under the raw model. It falls as texts ramble, which the next two reward. None if no token has one.
    mean_logprob: float | None
    repetition: float
    #: None unless some prompt has two texts.
    diversity: float | None
    #: The share of the texts that ended at a limit on their length.
    cut_off: float
    #: The model's whole logits might have given other texts than a server's answers did.
    is_estimate: bool

    @classmethod
    def of(cls, by_prompt: Sequence[Sequence[Sample]]) -> Self:
        """Diversity is between the texts of one prompt, and is then averaged over the prompts."""
        samples = [sample for each in by_prompt for sample in each]
        tokens = sum(len(sample.logprobs) for sample in samples)
        varied = [diversity([sample.token_ids for sample in each]) for each in by_prompt]
        known = [value for value in varied if value is not None]
        return cls(
            sum(sum(sample.logprobs) for sample in samples) / tokens if tokens else None,
            fmean(repetition(sample.token_ids) for sample in samples),
            fmean(known) if known else None,
            fmean(sample.is_cut_off for sample in samples),
            any(sample.is_estimate for sample in samples),
        )


def repetition(token_ids: Sequence[int]) -> float:
    """The share of adjacent pairs of tokens that have come before: rep-2 in Su et al. 2022."""
    pairs = list(pairwise(token_ids))
    return 1 - len(set(pairs)) / len(pairs) if pairs else 0.0


def diversity(texts: Sequence[Sequence[int]]) -> float | None:
    """The mean Jaccard distance between two texts' sets of adjacent token pairs. None for fewer than two texts.

    It is 0 if all are the same and 1 if no two share a pair. A text's start counts as a token, so one token is a pair.
    """
    pairs = [set(pairwise([-1, *text])) for text in texts if text]
    return fmean(len(a ^ b) / len(a | b) for a, b in combinations(pairs, 2)) if len(pairs) > 1 else None
