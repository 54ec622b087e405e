"""Turning a sampler's replies into evidence, whether it gives probabilities or can only draw."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from playground.diagnosis.doctor.adapters.protocol import Adapter, Reply
from playground.diagnosis.doctor.answers import (
    NAMING_ERROR,
    Answer,
    Draws,
    Fault,
    FixedDraw,
    FixedRandomNumber,
    Probabilities,
    is_typed,
)
from playground.diagnosis.doctor.case import Case, case
from playground.diagnosis.doctor.causes import Evidence
from playground.lessons.pitfalls.bugs.draw import RESEED_EACH_STEP
from playground.logits.kinds import rounding_error
from playground.sampling.maths import Floats

FLAT = case(RESEED_EACH_STEP.probe.logits)
#: Working draws give one token this often in a row with a chance of 4^-47.
_STEPS = 48
#: A sampler with one fixed random number tells little about one case, so it gets this many like it.
_VARIATIONS = 24
#: Tokens among which a fixed random number is located.
_LOCATING_TOKENS = 500
_MOST_HANGS = 2
#: A probe with a longer vocabulary or history than this gets fewer draws, in proportion, down to `_FEWEST_DRAWS`.
_SHORT, _FEWEST_DRAWS = 300, 8


class UntestableError(Exception):
    """The sampler failed in a way that says nothing about its arithmetic."""

    def __init__(self, case: Case, fault: Fault) -> None:
        self.evidence = Evidence(case, fault)


class Prober:
    def __init__(self, sampler: Adapter, draws: int) -> None:
        self._sampler = sampler
        self.draws = draws
        self._hangs = 0
        #: Whether a failure is checked by asking again. One that has only ever failed is not worth another start.
        self._asks_again = True
        self._number: FixedRandomNumber | None = None
        #: Its random number is a function of the position, which is correct, so each draw needs another position.
        self._by_position = False
        #: What many steps drew from equal logits, if every step has the same random number.
        self.reseed_evidence: Evidence | None = None
        #: The largest probability that it prints as 0, going by the answer with the most digits.
        self._resolution: float | None = None
        self.has_drawn = False
        #: Whether it has answered any input that names no setting.
        self.has_answered = False

    def begin(self) -> Fault | None:
        """Learn where its random numbers come from, unless it fails."""
        first = self._ask([FLAT])[0]
        if first is None:
            raise UntestableError(FLAT, Fault("failed", "It answered unsupported, though no setting was on."))
        if isinstance(first, Fault) and first.kind == "hung":
            raise UntestableError(FLAT, first)
        if isinstance(first, int) and self._is_fixed(FLAT) and self._is_fixed(replace(FLAT, history=(first,))):
            steps = self._tokens([replace(FLAT, history=(first,) * step) for step in range(_STEPS)])
            self._by_position = len(set(steps)) > 1
            if not self._by_position and self._draws_with_one_number():
                self.reseed_evidence = Evidence(FLAT, Draws(np.bincount(steps, minlength=len(FLAT.logits))))
        self._asks_again = not isinstance(first, Fault)
        return first if isinstance(first, Fault) else None

    def evidence(self, case: Case, effort: float) -> list[Evidence] | None:
        """None if the sampler refuses the case. `effort` multiplies the number of draws."""
        found = []
        for each in _variations(case) if self.reseed_evidence else [_with_filler(case) if self._by_position else case]:
            if (answer := self.answer(each, effort)) is None:
                return None
            found.append(Evidence(each, answer))
            if isinstance(answer, Fault):
                break
            self.has_answered |= not case.sent_settings
        return found

    def ask(self, *cases: Case, like: Answer | None = None) -> list[Evidence]:
        """For experiments on a fault, which go on with whatever answers there are. `like` sets how many draws."""
        found: list[Evidence] = []
        effort = max(like.total / self.draws, 1) if isinstance(like, Draws) else 1
        with suppress(UntestableError):
            for each in cases if self._hangs < _MOST_HANGS else ():
                found += self.evidence(each, effort) or ()
        return [each.at_error_rate(NAMING_ERROR) for each in found]

    def answer(self, case: Case, effort: float = 1) -> Answer | None:
        if self._by_position and not _has_filler(case):
            return None  # Without its filler token it cannot be asked at other positions.
        first = self._ask([case])[0]
        if first is None or isinstance(first, Fault):
            return first
        if not isinstance(first, int):
            if self._resolution != 0 and not is_typed(first):
                shown = float(rounding_error(np.append(first, 0))[-1])
                self._resolution = min(shown, self._resolution or shown)
            return Probabilities(first, resolution=self._resolution)
        self.has_drawn = True
        if self.reseed_evidence:
            return FixedDraw(np.eye(1, len(case.logits), first)[0], self._number)
        share = min(1, _SHORT / max(len(case.logits), len(case.history)))
        more = range(1, max(int(self.draws * effort * share), _FEWEST_DRAWS))
        replies = self._ask([_later(case, n) for n in more] if self._by_position else [case] * len(more))
        if isinstance(replies[-1], Fault):
            return replies[-1]
        return Draws(np.bincount([first, *_only_tokens(case, replies)], minlength=len(case.logits)))

    def _is_fixed(self, case: Case) -> bool:
        return len(set(self._tokens([case] * _STEPS))) == 1

    def _draws_with_one_number(self) -> bool:
        """Whether it does, as against taking the argmax. Over many nearly equal logits, the token gives the number."""
        if self._picks_the_best(_LOCATING_TOKENS, lead=1):
            return False
        falling = (-1e-5 * np.arange(_LOCATING_TOKENS)).round(5)
        down, up, halved = map(self._token, (falling, falling[::-1], falling[: _LOCATING_TOKENS // 2]))
        same, mirrored = abs(up - down), abs(_LOCATING_TOKENS - 1 - up - down)
        is_proportional = 1 < down < _LOCATING_TOKENS - 2 and abs(down // 2 - halved) <= 1
        # It lays the tokens end to end by id, or best first. Noise added to the logits shows only in the last test.
        if is_proportional and min(same, mirrored) <= 1 < max(same, mirrored):
            value, error = (down + 0.5) / _LOCATING_TOKENS, 3 / _LOCATING_TOKENS
            self._number = FixedRandomNumber(value, error, best_first=mirrored < same)
        return self._number is not None or self._picks_the_best(10, lead=10.5)

    def _picks_the_best(self, size: int, lead: float) -> bool:
        return all(self._token((np.arange(size) == best) * float(lead)) == best for best in (size // 5, size - 2))

    def _token(self, logits: Floats) -> int:
        return self._tokens([Case(logits)])[0]

    def _tokens(self, cases: Sequence[Case]) -> list[int]:
        return _only_tokens(cases[0], self._ask(cases))

    def _ask(self, cases: Sequence[Case]) -> list[Reply]:
        case, replies = cases[0], self._sampler.ask(cases)
        fault = replies[-1]
        if not isinstance(fault, Fault):
            self._asks_again |= fault is not None
            return replies
        self._hangs += fault.kind == "hung"
        if fault.kind == "rubbish" or self._hangs >= _MOST_HANGS:
            raise UntestableError(case, fault)
        if fault.kind != "hung" and self._asks_again and not isinstance(self._sampler.ask([case])[0], Fault):
            advice = "Asked again, it answered the same input."
            if fault.kind == "crashed":
                advice += " It must go on reading until its input ends."
            raise UntestableError(case, replace(fault, message=f"{fault.message}\n{advice}"))
        return replies


def _only_tokens(case: Case, replies: list[Reply]) -> list[int]:
    tokens = [reply for reply in replies if isinstance(reply, int)]
    if len(tokens) < len(replies):
        mixed = Fault("rubbish", "It drew a token for this input at first, and then gave another kind of answer.")
        raise UntestableError(case, replies[-1] if isinstance(replies[-1], Fault) else mixed)
    return tokens


def _variations(case: Case) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for _ in range(_VARIATIONS):
        yield replace(case, logits=(case.logits + rng.normal(0, 0.6, len(case.logits))).round(4))


def _with_filler(case: Case) -> Case:
    """With one more token, too unlikely to matter, at the start of the history."""
    gap = 40 * max(case.settings.temperature, 1) / min(case.settings.repetition_penalty, 1)
    gap -= 1e7 * min(case.settings.frequency_penalty, 0)  # A negative one lifts it each time that it is repeated.
    logits = np.append(case.logits, case.logits.min() - gap)
    history, prompt_length = (len(case.logits), *case.history), case.prompt_length + bool(case.prompt_length)
    return replace(case, logits=logits, history=history, prompt_length=prompt_length)


def _has_filler(case: Case) -> bool:
    return case.history[:1] == (len(case.logits) - 1,) and case.logits[-1] < case.logits[:-1].min() - 30


def _later(case: Case, steps: int) -> Case:
    """The same case at a later position: the filler token comes `steps` more times."""
    prompt_length = case.prompt_length and case.prompt_length + steps
    return replace(case, history=case.history[:1] * steps + case.history, prompt_length=prompt_length)
