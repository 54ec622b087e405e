"""What `playground.score` returns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, overload

from playground.displayed import Displayed
from playground.sampling.formatting import aligned, number, percent

if TYPE_CHECKING:
    import pandas as pd

HEADERS = ("rank", "continuation", "logprob", "per token", "probability", "tokens")
TEXT_COLUMNS = ("continuation", "tokens")


@dataclass(frozen=True, repr=False)
class ContinuationScore(Displayed):
    text: str
    #: 1 for the highest `logprob`. Equal scores share a rank.
    rank: int
    #: The tokens that were scored, their labels, and the natural logarithm of each one's probability.
    token_ids: list[int]
    tokens: list[str]
    logprobs: list[float]
    #: Its first characters share a token with the prompt's last ones.
    merged: bool

    @property
    def logprob(self) -> float:
        return math.fsum(self.logprobs)

    @property
    def mean_logprob(self) -> float:
        return self.logprob / len(self.logprobs)

    @property
    def prob(self) -> float:
        return math.exp(self.logprob)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"logprob": self.logprob, "mean_logprob": self.mean_logprob, "prob": self.prob}

    def cells(self) -> list[str]:
        """A row of text under `HEADERS`."""
        tokens = " ".join(f"{token} ({number(value)})" for token, value in zip(self.tokens, self.logprobs, strict=True))
        prob = percent(math.exp(max(self.logprob, -700)) if self.logprob > -math.inf else 0)  # Never 0% by underflow.
        return [str(self.rank), repr(self.text), number(self.logprob), number(self.mean_logprob), prob, tokens]

    def __repr__(self) -> str:
        merged = ", merged=True" if self.merged else ""
        return f"ContinuationScore({self.text!r}, logprob={self.logprob:.4f}, tokens={self.tokens}{merged})"


@dataclass(frozen=True, repr=False)
class ContinuationScores(Displayed, Sequence[ContinuationScore]):
    """One score for each continuation, in the order given."""

    scores: tuple[ContinuationScore, ...]
    #: The tokens that every score is conditioned on.
    prompt_ids: list[int]
    #: The end of the prompt, if a continuation merges with it. It is then part of every score, and not of `prompt_ids`.
    prompt_tail: str
    notes: tuple[str, ...]

    @overload
    def __getitem__(self, index: int) -> ContinuationScore: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[ContinuationScore]: ...
    def __getitem__(self, index: int | slice) -> ContinuationScore | Sequence[ContinuationScore]:
        return self.scores[index]

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[ContinuationScore]:
        return iter(self.scores)

    @property
    def ranked(self) -> list[ContinuationScore]:
        return sorted(self.scores, key=lambda score: score.rank)

    @property
    def best(self) -> ContinuationScore:
        return self.ranked[0]

    def to_dict(self) -> dict[str, Any]:
        """What `score --json` prints."""
        about = {"prompt_ids": self.prompt_ids, "prompt_tail": self.prompt_tail, "notes": list(self.notes)}
        return about | {"scores": [score.to_dict() for score in self.scores]}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each continuation."""
        import pandas as pd

        columns = ["text", "rank", "logprob", "mean_logprob", "prob", "merged", "token_ids", "tokens", "logprobs"]
        return pd.DataFrame([score.to_dict() for score in self.scores], columns=columns)

    def __repr__(self) -> str:
        rows = [HEADERS, *(score.cells() for score in self.ranked)]
        return "\n".join([*aligned(rows, TEXT_COLUMNS), *self.notes])
