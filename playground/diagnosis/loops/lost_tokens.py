"""Finding loops whose new token is fed without the tokens before it, though each call looks valid by itself.

A correct loop may also feed one past many times, to try several tokens after it, or start many sequences of one token.
The difference is where each token comes from: a faulty loop takes it from the logits of the call that it then drops.
"""

import math
from dataclasses import dataclass, field

from playground.diagnosis.loops.calls import Call
from playground.diagnosis.loops.choices import BEYOND_CHANCE, CONVINCING_ODDS, Fit
from playground.diagnosis.loops.history import FedToken, LogitRows
from playground.diagnosis.loops.report import IF_NOT_FORCED, CheckResults
from playground.diagnosis.report import listed
from playground.lessons.pitfalls.bugs.kv_cache import CACHE_NOT_UPDATED, MASK_NOT_EXTENDED
from playground.lessons.pitfalls.bugs.model_call import WRONG_AXIS
from playground.sampling.formatting import plural

#: Fewer repeats than this are not judged by their tokens.
_MIN_REPEATS = 2
#: Fewer distinct ids than this in a column are taken for a batch.
_MIN_COLUMN = 3


@dataclass
class _Streak:
    """Consecutive calls that each feed one token after the same past, and drop the call before."""

    parent: FedToken | None
    parent_logits: LogitRows | None
    first_call: int
    #: How many tokens the past should have held in the first call.
    expected_length: int
    #: The past did hold the dropped token, but the mask was too short to reach it.
    is_masked: bool
    dropped: list[FedToken] = field(default_factory=list)
    #: How much better the dropped calls' logits explain the tokens than the past's own do.
    log_odds: float = 0.0
    is_greedy: bool = True
    is_parents_top: bool = True


class DroppedCalls:
    def __init__(self, may_force: bool) -> None:
        self._may_force = may_force
        self._streaks: list[_Streak] = []
        self._last_call = 0

    def see(self, call: int, token: int, parent: FedToken | None, dropped: FedToken, is_masked: bool) -> None:
        if not (self._streaks and self._last_call == call - 1 and self._streaks[-1].parent is parent):
            self._streaks = [each for each in self._streaks if len(each.dropped) >= _MIN_REPEATS][:16]
            self._streaks.append(_Streak(parent, parent.logits if parent else None, call, dropped.length, is_masked))
        streak, self._last_call = self._streaks[-1], call
        streak.dropped.append(dropped)
        if dropped.logits is None or dropped.logits.right is None:
            streak.is_greedy = False
            return
        fit = Fit.of(dropped.logits.right, token)
        streak.is_greedy &= fit.is_top
        if streak.parent_logits and streak.parent_logits.right is not None:
            other = Fit.of(streak.parent_logits.right, token)
            streak.log_odds += fit.log_odds(other)
            streak.is_parents_top &= other.is_top
        else:
            # With no past to explain it, a token is held against one picked at random.
            streak.log_odds += math.log(max(fit.prob, 1e-30) * len(dropped.logits.right))
            streak.is_parents_top = False

    def conclude(self, results: CheckResults) -> None:
        for streak in self._streaks:
            count, call = len(streak.dropped), streak.first_call
            if count < _MIN_REPEATS or any(token.is_continued for token in streak.dropped):
                continue
            cached = streak.parent.length if streak.parent else 0
            follows_top = streak.is_greedy and not streak.is_parents_top
            is_likely = follows_top or streak.log_odds > math.log(CONVINCING_ODDS)
            # Tokens that are tried in turn, such as A, B and C, may each be likely after the one before.
            is_sure = follows_top and count >= BEYOND_CHANCE if self._may_force else is_likely
            name = MASK_NOT_EXTENDED.id if streak.is_masked else CACHE_NOT_UPDATED.id
            if is_sure and streak.is_masked:
                cause = "The attention mask keeps its length, so the graph writes each new token over the one before."
                fed = f"attention_mask of length {cached + 1}"
                results.add_bug(MASK_NOT_EXTENDED.id, call, cause, fed, f"length {streak.expected_length + 1}")
            elif is_sure:
                add_stale_past(results, call, cached, streak.expected_length)
            elif name not in results.bugs:
                results.add_doubt(
                    "dropped",
                    f"From call {call}, {count} calls in a row drop the token that the call before added to the cache. "
                    f"That is right if they try other tokens after one text. If they write a text, it is {name}."
                    + (f" {IF_NOT_FORCED}" if is_likely else ""),
                )


def add_stale_past(results: CheckResults, call: int, cached: int, expected: int) -> None:
    if cached:
        cause, fed = "The same past is fed again, without the token before.", f"a past of {plural(cached, 'token')}"
    else:
        cause, fed = "The new token is fed alone, without the tokens before it.", "one token and no past"
    results.add_bug(
        CACHE_NOT_UPDATED.id, call, cause, fed, f"the {plural(expected, 'token')} that call {call - 1} ended with"
    )


class WrongAxisChecker:
    """Ids fed as [n, 1] with no past: a prompt on the wrong axis, or a batch of sequences that start with one token."""

    def __init__(self, prompt: list[int] | None) -> None:
        self._prompt = prompt
        self._column: list[int] = []
        self._call = self._shared_steps = 0
        self._has_parted = False

    def see(self, results: CheckResults, call: Call, cached: int) -> bool:
        """Whether this call has its tokens on the wrong axis, or continues one that had."""
        rows, new = call.ids.shape
        column = call.ids[:, 0].tolist()
        if cached and self._column:
            if rows == 1 and call.number == self._call + 1 and len(set(self._column)) >= _MIN_COLUMN:
                self._add_bug(results, self._call, self._column, "the next call goes on with a single sequence")
            self._has_parted |= len(set(column)) > 1
            self._shared_steps += rows == len(self._column) and new == 1
            return WRONG_AXIS.id in results.bugs
        if cached or new > 1 or rows == 1:
            self.conclude(results)
            self._column = []
            return False
        if column == self._prompt:
            self._add_bug(results, call.number, column, "they spell the prompt")
        elif column[:-1] == self._column and len(set(column)) > 1:
            self._add_bug(results, self._call, self._column, "the next call adds its token as one more sequence")
        elif any(values is not None and values.shape == (1, rows) for values in (call.mask, call.positions)):
            self._add_bug(results, call.number, column, f"another input has the shape [1, {rows}]")
        elif call.positions is not None and call.positions.ravel().tolist() == list(range(rows)):
            self._add_bug(results, call.number, column, "their position ids count down the batch")
        self._column, self._call, self._shared_steps, self._has_parted = column, call.number, 0, False
        return WRONG_AXIS.id in results.bugs

    def conclude(self, results: CheckResults) -> None:
        if len(set(self._column)) < _MIN_COLUMN:
            return
        if self._shared_steps >= _MIN_COLUMN and not self._has_parted:
            self._add_bug(results, self._call, self._column, "every later call feeds all of them the same token")
        elif WRONG_AXIS.id not in results.bugs:
            results.add_doubt(
                "column",
                f"Call {self._call} starts {len(self._column)} sequences of one token each. If those ids are one "
                "prompt, it is wrong-axis. Give `watch` the prompt to settle it.",
            )

    @staticmethod
    def _add_bug(results: CheckResults, call: int, column: list[int], evidence: str) -> None:
        cause = f"Each id is a sequence of its own, though {evidence}."
        fed = f"input_ids {listed(column)} with the shape [{len(column)}, 1]"
        results.add_bug(WRONG_AXIS.id, call, cause, fed, f"the shape [1, {len(column)}]")
