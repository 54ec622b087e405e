"""How far back each penalty reads. A fixed window of the last tokens, such as llama.cpp's, is a design and no fault."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

from playground.diagnosis.doctor.answers import Fault
from playground.diagnosis.doctor.case import Case, case
from playground.diagnosis.doctor.probing.prober import Prober
from playground.diagnosis.doctor.probing.probes import LONG_HISTORY
from playground.sampling.formatting import in_words

#: The shortest window that an engine has by default.
_SHORTEST = 64
_LONGEST, _WHOLE_HISTORY = len(LONG_HISTORY), -1
#: The longest history gets over 200 of these, which show the wrong token as the best with a chance below 1e-10.
_DRAWS = 800


def measure_windows(penalties: Iterable[str], prober: Prober) -> dict[str, int]:
    """The `penalty_window` that each must keep to: the fixed one that it has, or else the whole history."""
    windows = {}
    for name in penalties:
        reads = cache(partial(_reads, prober, name))
        windows[name] = _WHOLE_HISTORY
        if reads(_LONGEST, _LONGEST) or not reads(_SHORTEST, _SHORTEST):
            continue
        size = _SHORTEST
        if reads(size + 1, size + 1):
            size = bisect(range(_LONGEST), False, lo=size + 1, key=lambda back: not reads(back, back)) - 1
        lengths = size + 1, (size + _LONGEST + 1) // 2, _LONGEST
        if all(reads(size, length) and not reads(size + 1, length) for length in lengths):
            windows[name] = size
    return windows


def _reads(prober: Prober, penalty: str, back: int, length: int) -> bool:
    """Whether the best token loses its place when it was used `back` tokens from the end of a history this long."""
    history = [2] * length
    history[-back] = 0
    found = prober.evidence(case((21, 20, 0.5), history, **{penalty: 2}), _DRAWS / prober.draws)
    if not found or isinstance(answer := found[0].answer, Fault):
        return False
    return bool(answer.values[0] < answer.values[1])


def with_window(case: Case, windows: Mapping[str, int]) -> Case:
    """Only a history that is longer than any window needs one. Those probes have a single penalty on."""
    names = case.stages.intersection(windows) if len(case.history) > _SHORTEST else ()
    return replace(case, window=windows[min(names)]) if names else case


def describe_windows(windows: Mapping[str, int]) -> Iterator[str]:
    for size in sorted(set(windows.values()) - {_WHOLE_HISTORY}):
        names = in_words([name for name in windows if windows[name] == size], "and")
        yield f"Only the last {size:,} tokens of the history count for {names}. Such a window is a design, not a bug."
