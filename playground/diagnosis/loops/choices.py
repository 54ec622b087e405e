"""Whether the tokens that a loop feeds back fit the logits that it should have read.

A correct loop may feed tokens that it did not choose, such as the end of a prompt or text to be scored. So an unlikely
token is only a doubt, and so is one that a wrong row of the logits happens to favour. It is a bug when the loop keeps
taking a wrong row's top token, or when it is known to force no tokens and a wrong row explains them far better.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from playground.diagnosis.loops.history import LogitRows
from playground.diagnosis.loops.report import IF_NOT_FORCED, CheckResults
from playground.lessons.pitfalls.bugs.model_call import FIRST_ROW_READ, PADDED_POSITION
from playground.models.runtime.session import Array
from playground.sampling.formatting import percent

#: A token drawn from the right row is this many times likelier in another row at most once in as many draws.
CONVINCING_ODDS = 1_000
_SUSPICIOUS_ODDS = 30
#: A wrong row's top tokens convict a loop that is otherwise greedy, if the right rows give them less than this in all.
_UNLIKELY = 0.02
#: A wrong row must explain at least this share of the tokens that could have come from one.
_MIN_SHARE = 0.2
#: Forced tokens may be a wrong row's top tokens by chance, but not this many different ones with no exception.
BEYOND_CHANCE = 3
#: The chance, at most, that a loop which samples at temperature 1 is told of a token that was ruled out.
_FALSE_DOUBT = 1e-3
_WRONG_ROWS = {FIRST_ROW_READ.id: "the first row", PADDED_POSITION.id: "the padding's row"}


@dataclass(frozen=True)
class Fit:
    """How well a row of logits explains a token."""

    prob: float
    top: int
    is_top: bool
    #: The probability of all the tokens that are no likelier.
    tail: float

    @classmethod
    def of(cls, logits: Array, token: int) -> "Fit":
        values = logits.astype(np.float32, copy=False)
        top = int(values.argmax())
        if not 0 <= token < len(values) or not np.isfinite(values[top]):
            return cls(0.0, top, False, 0.0)
        is_probs = 0 <= values[top] <= 1 and values.min() >= 0 and abs(values.sum() - 1) < 0.01
        weights = values if is_probs else np.exp(np.maximum(values - values[top], -80))
        total, own = float(weights.sum()), weights[token]
        tail = 1.0 if token == top else float(weights @ (weights <= own)) / total
        return cls(float(own) / total, top, bool(values[token] == values[top]), tail)

    def log_odds(self, other: "Fit") -> float:
        return math.log(max(self.prob, 1e-30) / max(other.prob, 1e-30))


@dataclass(frozen=True)
class _Suspect:
    call: int
    row: int
    token: int
    right: Fit
    wrong: Fit


class ChoiceChecker:
    def __init__(self, label: Callable[[int], str], may_force: bool) -> None:
        self._label, self._may_force = label, may_force
        self._suspects: dict[str, list[_Suspect]] = {name: [] for name in _WRONG_ROWS}
        self._chances: Counter[str] = Counter()
        #: For each wrong row, how many tokens were not its top token.
        self._misses: Counter[str] = Counter()
        self._count = self._not_top = 0
        self._least: tuple[int, int, Fit] | None = None
        self._has_told_rows_apart = False
        self._blind_call: int | None = None

    def see(self, call: int, row: int, token: int, logits: LogitRows, may_be_padding: bool) -> None:
        if logits.right is None:
            self._blind_call = self._blind_call or call
            return
        right = Fit.of(logits.right, token)
        is_explained = False
        for name, values in logits.wrong.items():
            self._chances[name] += 1
            self._misses[name] += int(values.argmax()) != token and not may_be_padding and not right.is_top
            if right.is_top:
                self._has_told_rows_apart |= int(values.argmax()) != token
                continue
            wrong = Fit.of(values, token)
            self._has_told_rows_apart |= right.log_odds(wrong) > math.log(_SUSPICIOUS_ODDS)
            if wrong.is_top or (wrong.log_odds(right) > math.log(_SUSPICIOUS_ODDS) and wrong.tail > 0.05):
                self._suspects[name].append(_Suspect(call, row, token, right, wrong))
                is_explained = True
        if is_explained or may_be_padding:
            return
        self._count += 1
        self._not_top += not right.is_top
        if self._least is None or right.tail < self._least[2].tail:
            self._least = call, token, right

    def conclude(self, results: CheckResults, has_tokenizer: bool) -> None:
        # A padded sequence's token may fit both wrong rows. The better fit is named.
        ranked = sorted(self._suspects, key=lambda name: -sum(s.wrong.log_odds(s.right) for s in self._suspects[name]))
        explained: set[tuple[int, int]] = set()
        for name in ranked:
            suspects = [each for each in self._suspects[name] if (each.call, each.row) not in explained]
            if suspects and len(suspects) >= _MIN_SHARE * self._chances[name]:
                self._judge(results, name, suspects)
                explained |= {(each.call, each.row) for each in suspects}
        if self._blind_call:
            cause = "The input is padded on the right, and the graph returns only the last row, which is padding."
            results.add_bug(PADDED_POSITION.id, self._blind_call, cause, "padding on the right", "padding on the left")
        if self._has_told_rows_apart:
            results.checked.add("the row of logits read")
        if has_tokenizer and self._least and not results.bugs:
            results.checked.add("the tokens fed back")
            call, token, fit = self._least
            if fit.tail * self._count < _FALSE_DOUBT:
                results.add_doubt(
                    "ruled out",
                    f"Call {call} was fed {self._label(token)}, which the last logits all but ruled out: they gave it "
                    f"{percent(fit.prob)}, and their top token was {self._label(fit.top)}. Unless your loop forces "
                    "that token or samples at a high temperature, check its sampler with playground.doctor. If the "
                    "token is part of the prompt, pass prompt= to watch.",
                )

    def _judge(self, results: CheckResults, name: str, suspects: list[_Suspect]) -> None:
        is_greedy = not self._not_top
        # The same token in the same place is the same evidence, however often it is seen.
        distinct = {(each.token, each.right.prob): each for each in suspects}.values()
        is_sure = sum(each.wrong.log_odds(each.right) for each in distinct) > math.log(CONVINCING_ODDS) or (
            is_greedy and math.prod(each.right.prob for each in distinct if each.wrong.is_top) < _UNLIKELY
        )
        first, row = suspects[0], _WRONG_ROWS[name]
        token = self._label(first.token)
        cause = (
            f"The token fed back in sequence {first.row} fits {row} of the logits before it"
            f" ({percent(first.wrong.prob)}), and not the last real token's row ({percent(first.right.prob)})."
        )
        is_habit = not self._misses[name] and len({each.token for each in suspects}) >= BEYOND_CHANCE
        if is_sure and self._may_force and not is_habit:
            results.add_doubt(
                name,
                f"Call {first.call} was fed {token}. {cause} That is {name}, unless the token was forced. "
                + IF_NOT_FORCED,
            )
        elif is_sure:
            expected = f"a token from the last real token's row, whose top token is {self._label(first.right.top)}"
            results.add_bug(name, first.call, cause, token, expected)
        elif is_greedy or first.wrong.log_odds(first.right) > math.log(_SUSPICIOUS_ODDS):
            results.add_doubt(
                name, f"Call {first.call} was fed {token}. {cause} That may be {name}: try a second prompt."
            )
