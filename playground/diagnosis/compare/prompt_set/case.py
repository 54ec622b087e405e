"""One case: both sides write their reply in step, and B also reads A's, so that no logits need be kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from playground.decoding.batch_readers import Row, Rows, Text
from playground.decoding.samples import SampleWriter
from playground.diagnosis.compare import servers
from playground.diagnosis.compare.difference import TOP, Difference, difference
from playground.diagnosis.compare.measurements import float32_rounding
from playground.diagnosis.compare.prompt_set.parting import Parting, parting_at, parting_of_texts
from playground.diagnosis.compare.vocabulary import same_width
from playground.models import NoCandidatesError
from playground.sampling.distribution import Distribution
from playground.sampling.maths import log_softmax

_NOT_FINITE = "Its logits hold NaN or +inf, or allow no token."


@dataclass
class Distances:
    """Between the two sides' distributions, at the tokens of A's reply."""

    kls: list[float] = field(default_factory=list)
    same_tops: int = 0
    #: At some token they differ by more than rounding.
    differ: bool = False
    is_lower_bound: bool = False
    is_estimate: bool = False


class CaseJob:
    def __init__(self, index: int, a: SampleWriter, b: SampleWriter, width: int | None) -> None:
        """`width` is that of the vocabulary that the sides share. With None, only their texts can be compared."""
        self.index, self.a, self.b, self._width = index, a, b, width
        self.steps, self.distances = 0, Distances()
        #: The letters of the sides whose logits were not finite.
        self.not_finite: set[str] = set()
        self._parting: Parting | None = None
        self._likeliest: list[dict[int, float]] = []
        self._follows_a = width is not None

    @property
    def is_done(self) -> bool:
        return self.a.is_done and self.b.is_done

    @property
    def _reply_of_a(self) -> Text | None:
        """A's reply so far after B's own prompt, while B can read that. Until they part, it is B's own text."""
        ids, model = self.b.prompt_ids + self.a.sample.token_ids, self.b.model
        can_read = len(ids) < model.context_length and ids[-1] < model.vocab_size
        return ids if self._follows_a and can_read and not self.a.is_done else None

    def wanted(self) -> list[list[Text]]:
        a, b = ([] if writer.is_done else [writer.ids] for writer in (self.a, self.b))
        return [a, [*b, followed] if (followed := self._reply_of_a) else b]

    def advance(self, rows: Sequence[Rows]) -> None:
        followed, is_together = self._reply_of_a, self._reply_of_a == self.b.ids and not self.b.is_done
        mine, theirs = self._write("A", self.a, rows[0]), self._write("B", self.b, rows[1])
        if mine is not None:
            self._likeliest.append({token: _prob(mine, token) for token in mine.best(TOP).tolist()})
        if followed and not is_together:
            theirs = self._distribution("B", rows[1][followed])
        self._follows_a = bool(followed and mine and theirs)
        if followed and mine and theirs:
            self._measure(mine, theirs)
            tokens = self.a.ids[-1], self.b.ids[-1]
            have_parted = is_together and self.a.steps == self.b.steps > self.steps and tokens[0] != tokens[1]
            if have_parted and (found := self._difference(mine, theirs)):
                self._parting = parting_at(self.steps, found.pairs, tokens, self.a.model.tokenizer)
        elif followed and self.not_finite:
            self.distances.kls.append(math.inf)
        self.steps += 1

    def parting(self) -> Parting | None:
        """For replies that differ."""
        if self._parting:
            return self._parting
        tokenizer, sample = self.b.model.tokenizer, self.b.sample
        ended = sample.finish == "eos"
        theirs = b"".join(map(tokenizer.piece, sample.token_ids[:-1] if ended else sample.token_ids))
        own, mine = self.a.model, self.a.sample.token_ids
        if b"".join(map(own.tokenizer.piece, mine)).startswith(theirs) and not ended:
            return None  # B stopped early, and chose nothing else.
        if ended and own.eos_ids:
            theirs += own.tokenizer.piece(own.eos_ids[0])
        return parting_of_texts(mine, self._likeliest, theirs, own.tokenizer)

    def _write(self, letter: str, writer: SampleWriter, rows: Rows) -> Distribution | None:
        """Add a token to a side's reply. Returns what it was chosen from."""
        if writer.is_done:
            return None
        row = rows[writer.ids]
        raw = self._distribution(letter, row)
        if raw is None and not isinstance(row, NoCandidatesError):
            writer.give_up(_NOT_FINITE)
        else:
            writer.write(raw or row)
        return raw

    def _distribution(self, letter: str, row: Row) -> Distribution | None:
        if isinstance(row, Distribution | NoCandidatesError):
            return row if isinstance(row, Distribution) else None
        if np.isfinite(row.max()):
            return Distribution(row)
        self.not_finite.add(letter)
        return None

    def _measure(self, a: Distribution, b: Distribution) -> None:
        distances = self.distances
        if plain := _plain_distance(a, b):
            (kl, gap), has_same_top = plain, a.likeliest == b.likeliest
        elif found := self._difference(a, b):
            kl, has_same_top = found.kl, not found.has_other_top
            gap = found.logit_gap if found.is_lower_bound and found.logit_gap else found.total_variation
            distances.is_lower_bound |= found.is_lower_bound
        else:
            return
        tolerance = float32_rounding(abs(a.logits[a.likeliest]))
        distances.kls.append(kl)
        distances.same_tops += has_same_top
        distances.differ |= bool(gap >= tolerance or kl >= tolerance**2)
        distances.is_estimate |= any(map(servers.estimate_reason, (a, b)))

    def _difference(self, a: Distribution, b: Distribution) -> Difference | None:
        """None if a server gave no probabilities here."""
        if a.is_whole and b.is_whole:
            assert self._width is not None
            rows, _ = same_width([a.logits, b.logits], self._width)
            return difference(rows[0], rows[1])
        if a.unlisted is None or b.unlisted is None:
            return None
        mine, theirs = (Distribution.from_logprobs(log_softmax(raw.logits)) if raw.is_whole else raw for raw in (a, b))
        return servers.listed_difference(mine, theirs)


def _prob(raw: Distribution, token: int) -> float:
    return math.nan if raw.unlisted is None else float(raw.probs[token])


def _plain_distance(a: Distribution, b: Distribution) -> tuple[float, float] | None:
    """KL, and the largest difference in a log-probability, if both sides allow every token of one vocabulary.

    That is the usual case, and this takes a fifth of the time of `difference`, which a batch's step would notice.
    """
    if not (a.is_whole and b.is_whole and len(a.logits) == len(b.logits)):
        return None
    with np.errstate(invalid="ignore"):
        gaps = a.logits - b.logits
    low, high = float(gaps.min()), float(gaps.max())
    if not math.isfinite(high - low):
        return None
    shift = a.logprob(a.likeliest) - b.logprob(a.likeliest) - float(gaps[a.likeliest])
    return max(float(np.einsum("i,i", a.probs, gaps)) + shift, 0.0), max(abs(low + shift), abs(high + shift))
