"""One case: both sides write their reply in step, and B also reads A's, so that no logits need be kept."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from playground.decoding.prompt_sets.cases import Case
from playground.decoding.prompt_sets.expect import Expectations
from playground.decoding.samples import SampleWriter
from playground.diagnosis.compare.difference import ESTIMATE, LOWER_BOUND, TOP, caveat_of, difference, float32_rounding
from playground.diagnosis.compare.prompt_set.results import CaseResult, Choice, Distances, Parting, Reply
from playground.models import NoCandidatesError
from playground.models.readers import Row, Rows, Text, common_characters, common_length
from playground.sampling.distribution import Distribution

#: How many of A's likeliest tokens are listed where the replies part.
_LISTED = 5
_NOT_FINITE = "Its logits hold NaN or +inf, or allow no token."


class CaseJob:
    def __init__(self, index: int, a: SampleWriter, b: SampleWriter, share_ids: bool) -> None:
        """Unless the sides `share_ids`, only their texts can be compared."""
        self.index, self.a, self.b, self._share_ids = index, a, b, share_ids
        self.steps, self.distances = 0, Distances()
        #: The letters of the sides whose logits were not finite.
        self.not_finite: set[str] = set()
        #: At each step of A's reply: its likeliest tokens in order, and then B's, with their probabilities under both.
        self._probs: list[dict[int, tuple[float | None, float | None]]] = []
        self._follows_a = share_ids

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
        if not is_together:
            theirs = self._distribution("B", rows[1][followed]) if followed else None
        self._follows_a = bool(mine and theirs)
        if mine and theirs:
            self._measure(mine, theirs)
        elif followed and self.not_finite:
            self.distances.kls.append(math.inf)
        if mine:
            of_b = self.b.sample.token_ids[self.steps :] if self._share_ids else ()
            tokens = *mine.best(TOP).tolist(), *of_b
            self._probs.append({each: (_prob(mine, each), _prob(theirs, each)) for each in tokens})
        self.steps += 1

    def result(self, case: Case, expectations: Expectations) -> CaseResult:
        texts = self.a.text(), self.b.text()
        parting = None if texts[0] == texts[1] else self._parting()
        shared = common_characters(*texts)
        if parting:
            shared = min(shared, common_characters(texts[0], self.a.text(parting.position)))

        def reply(writer: SampleWriter, text: str) -> Reply:
            sample, end = writer.sample, shared
            if shared < len(text):
                counts = range(len(sample.token_ids))
                end = len(writer.text(bisect_right(counts, shared, key=lambda count: len(writer.text(count)))))
            passed = None if sample.problem else expectations.met(case, text)
            return Reply(text, len(sample.token_ids), end, sample.is_cut_off, passed, sample.problem)

        return CaseResult(case, reply(self.a, texts[0]), reply(self.b, texts[1]), parting, shared, self.distances)

    def _parting(self) -> Parting | None:
        """None if neither chose anything that the other did not, as when one only stops sooner."""
        mine, theirs = self.a.sample.token_ids, self.b.sample.token_ids
        position = common_length(mine, theirs)
        has_own_token = self._share_ids and position < len(theirs)
        position, other = (position, theirs[position]) if has_own_token else self._parting_by_text()
        if position >= len(mine) or mine[position] not in self._probs[position]:
            return None
        label = self.a.model.tokenizer.label
        choices = {token: Choice(label(token), *pair) for token, pair in self._probs[position].items()}
        a, b = choices[mine[position]], None if other is None else choices.get(other)
        is_bound = b is None or b.prob_a is None
        least = min((each.prob_a for each in choices.values() if each.prob_a is not None), default=None)
        prob = b.prob_a if b and not is_bound else least
        margin = None if not a.prob_a or prob is None else math.log(a.prob_a / prob) if prob else math.inf
        listed = [each for place, each in enumerate(choices.values()) if place < _LISTED or each is b]
        return Parting(position, a, b, listed, margin, is_bound)

    def _parting_by_text(self) -> tuple[int, int | None]:
        """A's first token that B's text does not follow, and the longest of A's candidates there that it does."""
        a, b = self.a, self.b
        piece, ended = a.model.tokenizer.piece, b.sample.finish == "eos"
        pieces = list(map(piece, a.sample.token_ids))
        theirs = b"".join(map(b.model.tokenizer.piece, b.sample.token_ids[: -1 if ended else None]))
        if ended and a.model.eos_ids:
            theirs += piece(a.model.eos_ids[0])
        shared = common_length(list(b"".join(pieces)), list(theirs))
        position = sum(end <= shared for end in accumulate(map(len, pieces)))
        if position == len(pieces) or (shared == len(theirs) and not ended):
            return len(pieces), None
        rest = theirs[sum(map(len, pieces[:position])) :]
        fitting = [token for token in self._probs[position] if piece(token) and rest.startswith(piece(token))]
        return position, max(fitting, key=lambda token: len(piece(token)), default=None)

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
        elif a.unlisted is None or b.unlisted is None:  # A server gave no probabilities here.
            return
        else:
            found = difference(a, b, as_logprobs=True)
            kl, has_same_top = found.kl, not found.has_other_top
            gap = found.logit_gap if found.is_lower_bound and found.logit_gap else found.total_variation
            distances.marks.add(LOWER_BOUND if found.is_lower_bound else "")
        tolerance = float32_rounding(a.logits[a.likeliest])
        distances.kls.append(kl)
        distances.same_tops += has_same_top
        distances.differ |= bool(gap >= tolerance or kl >= tolerance**2)
        if caveat_of(a) or caveat_of(b):
            distances.marks.add(ESTIMATE)


def _prob(raw: Distribution | None, token: int) -> float | None:
    if raw is None or raw.unlisted is None or token >= len(raw.logits) or not raw.lists(token):
        return None
    return float(raw.probs[token])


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
