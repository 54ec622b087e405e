"""What a comparison measured at each position, and the statistics over all of them."""

import math
from dataclasses import dataclass

import numpy as np

from playground.diagnosis.compare.difference import Difference, weakest
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models import Tokenizer
from playground.sampling.maths import Floats

#: How many of the positions with the highest KL a report lists.
WORST = 10
#: Two correct float32 implementations of one model give logits this close.
ROUNDING = 2e-3
#: Or this close relative to their size, which matters for a model such as Pythia, whose logits are near 1,000.
_RELATIVE_ROUNDING, _LARGEST_LOGIT = 3e-5, 2000


@dataclass(frozen=True, slots=True)
class ComparedPosition:
    #: The logits here score the token after ids[index].
    index: int
    #: That is ids[index], if the text is known.
    token: int | None
    difference: Difference
    #: For samplers: what A and B draw with the same random number.
    drawn: tuple[int, int] | None = None
    #: The text up to here holds a guessed token, so a difference proves nothing.
    is_guessed: bool = False


@dataclass(frozen=True, eq=False)
class Measurements:
    names: tuple[str, str]
    ids: tuple[int, ...]
    prompt_length: int
    positions: tuple[ComparedPosition, ...]
    tokenizer: Tokenizer | None
    #: For samplers: the new tokens that each writes by itself, and their text.
    written: tuple[tuple[tuple[int, ...], str], ...] = ()
    #: In a chat, the position that scores the reply's first token.
    reply_from: int | None = None
    #: How many of the sides are files.
    files: int = 0
    #: How far printing or 16-bit storage can have moved a file's logits.
    file_rounding: float = 0.0
    #: For a long text: the number of tokens in each window that it was read in.
    window: int | None = None

    def label(self, token: int | None) -> str:
        if token is None:
            return "–"
        return self.tokenizer.label(token) if self.tokenizer and token < self.tokenizer.size else f"#{token}"

    @lazy
    def known(self) -> list[ComparedPosition]:
        """The positions whose tokens were given or found. The verdict is over these."""
        return [at for at in self.positions if not at.is_guessed]

    @lazy
    def scored(self) -> list[ComparedPosition]:
        """The positions that every statistic is over: those that are known, less a chat's prompt."""
        return [at for at in self.positions if self.is_scored(at)]

    def is_scored(self, at: ComparedPosition) -> bool:
        return not at.is_guessed and at.index >= (self.reply_from or 0)

    def tolerance(self, at: ComparedPosition) -> float:
        """The largest difference in a logit that rounding explains."""
        return float32_rounding(at.difference.magnitude) + self.file_rounding

    def agrees(self, at: ComparedPosition) -> bool:
        found, tolerance = at.difference, self.tolerance(at)
        is_close = found.kl < tolerance**2 and found.total_variation < tolerance
        return is_close and found.logit_gap is not None and found.logit_gap < tolerance

    @lazy
    def differing(self) -> list[ComparedPosition]:
        """The known positions that differ by more than rounding."""
        return [at for at in self.known if not self.agrees(at)]

    @lazy
    def matches_everywhere(self) -> bool:
        """Even where the text is guessed."""
        return all(map(self.agrees, self.positions))

    @lazy
    def mark(self) -> str:
        """What goes before each statistic, wherever it is shown."""
        return weakest(at.difference.mark for at in self.scored)

    @property
    def guessed_from(self) -> int | None:
        return next((at.index for at in self.positions if at.is_guessed), None)

    @lazy
    def worst_positions(self) -> list[ComparedPosition]:
        return sorted(self.scored, key=severity, reverse=True)[:WORST]

    @property
    def worst(self) -> ComparedPosition:
        return self.worst_positions[0]

    def with_candidates(self, position: int) -> ComparedPosition:
        """A position whose candidates were kept. -1 is the last."""
        first, last = self.positions[0].index, self.positions[-1].index
        index = position if position >= 0 else last + 1 + position
        kept = {at.index: at for at in (self.worst_positions if self.window else self.positions)}
        if index in kept:
            return kept[index]
        if self.window:
            listed = ", ".join(map(str, kept))
            raise PlaygroundError(f"For a text file, candidates are kept only at the worst positions: {listed}.")
        raise PlaygroundError(f"There is no position {position}: those compared run from {first} to {last}.")

    @lazy
    def kls(self) -> Floats:
        return np.array([at.difference.kl for at in self.scored])

    @property
    def perplexities(self) -> tuple[float, float] | None:
        """Of A and of B, on the tokens of the given text. None if no position is followed by one."""
        logprobs = [pair for at in self.scored if (pair := at.difference.next_logprobs)]
        if not logprobs:
            return None
        with np.errstate(over="ignore"):
            a, b = np.exp(-np.mean(logprobs, axis=0))
        return float(a), float(b)

    @property
    def logit_gap(self) -> float | None:
        return max((gap for at in self.scored if (gap := at.difference.logit_gap) is not None), default=None)

    @property
    def top_changes(self) -> list[ComparedPosition]:
        return [at for at in self.scored if at.difference.has_other_top]

    @property
    def top_agreement(self) -> float:
        return 1 - len(self.top_changes) / len(self.scored)

    @property
    def first_other_draw(self) -> ComparedPosition | None:
        return next((at for at in self.positions if at.drawn and at.drawn[0] != at.drawn[1]), None)


def severity(at: ComparedPosition) -> tuple[float, float]:
    return at.difference.kl, at.difference.total_variation


def float32_rounding(magnitude: float) -> float:
    """How far apart two correct implementations can put a logit, where the best has this size."""
    return max(ROUNDING, _RELATIVE_ROUNDING * min(magnitude, _LARGEST_LOGIT))


def percentile(kls: Floats, percent: float) -> float:
    """Interpolated between the two nearest, as llama-perplexity does. numpy's would make NaN of an infinite KL."""
    values = np.sort(kls)
    place = percent / 100 * (len(values) - 1)
    low, high = float(values[math.floor(place)]), float(values[math.ceil(place)])
    return low if low == high else low + (high - low) * (place % 1)
