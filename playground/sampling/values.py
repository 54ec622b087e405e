"""The kinds of value that a setting can have. Each checks what it is given, and says what it accepts."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.sampling.maths import Floats, Ids

MAX_STRINGS = 64
MAX_STRING_LENGTH = 1000
MAX_BIAS = 1e6


def refuse(name: str, accepts: str, value: object) -> PlaygroundError:
    shown = repr(value)
    return PlaygroundError(f"{name} must be {accepts}, not {shown if len(shown) <= 80 else shown[:77] + '...'}.")


@dataclass(frozen=True)
class Number:
    low: float
    high: float
    whole: bool = False
    #: The lowest value itself is not allowed.
    above: bool = False

    @property
    def accepts(self) -> str:
        low, high = (f"{limit:,.0f}" if limit == int(limit) else f"{limit:g}" for limit in (self.low, self.high))
        kind = "a whole number" if self.whole else "a number"
        return f"{kind} above {low} and at most {high}" if self.above else f"{kind} from {low} to {high}"

    def check(self, name: str, value: Any) -> float:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not is_number or not self.low <= value <= self.high or (self.above and value == self.low):
            raise refuse(name, self.accepts, value)
        if self.whole and value != int(value):
            raise refuse(name, self.accepts, value)
        return int(value) if self.whole else float(value)


@dataclass(frozen=True)
class OneOf:
    options: tuple[str, ...]

    @property
    def accepts(self) -> str:
        return "one of " + ", ".join(self.options)

    def check(self, name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in self.options:
            raise refuse(name, self.accepts, value)
        return value


@dataclass(frozen=True)
class Strings:
    accepts = f"up to {MAX_STRINGS} strings of 1 to {MAX_STRING_LENGTH:,} characters"

    def check(self, name: str, value: Any) -> tuple[str, ...]:
        is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        strings = tuple(value) if is_list else (value,)
        fit = all(isinstance(string, str) and 0 < len(string) <= MAX_STRING_LENGTH for string in strings)
        if not fit or len(strings) > MAX_STRINGS:
            raise refuse(name, self.accepts, value)
        return strings


class BiasTable(Mapping[int, float]):
    """A mapping that cannot change, so that settings can be hashed."""

    def __init__(self, biases: Iterable[tuple[int, float]] = ()) -> None:
        self._biases = dict(sorted(biases))

    def __getitem__(self, token: int) -> float:
        return self._biases[token]

    def __iter__(self) -> Iterator[int]:
        return iter(self._biases)

    def __len__(self) -> int:
        return len(self._biases)

    def __eq__(self, other: object) -> bool:
        return self._biases == other._biases if isinstance(other, BiasTable) else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(tuple(self._biases.items()))

    @lazy
    def arrays(self) -> tuple[Ids, Floats]:
        """The ids in rising order, and their biases."""
        return np.array(list(self._biases), np.int64), np.array(list(self._biases.values()), np.float64)

    def __repr__(self) -> str:
        return repr(self._biases)


@dataclass(frozen=True)
class Biases:
    accepts = "token ids mapped to a number to add, or to -inf for a ban"

    def check(self, name: str, value: Any) -> BiasTable:
        if isinstance(value, BiasTable):  # Checked already. A sweep copies its settings once for each point.
            return value
        if not isinstance(value, Mapping):
            raise refuse(name, self.accepts, value)
        return BiasTable(self._entry(name, token, bias) for token, bias in value.items())

    def _entry(self, name: str, token: Any, bias: Any) -> tuple[int, float]:
        # JSON has neither integer keys nor infinity, so both may come as text.
        is_id = token.isdecimal() and len(token) < 12 if isinstance(token, str) else isinstance(token, Integral)
        if not is_id or int(token) < 0:
            raise refuse(name, self.accepts, {token: bias})
        if bias in ("-inf", -math.inf):
            return int(token), -math.inf
        return int(token), Number(-MAX_BIAS, MAX_BIAS).check(f"{name} for token {token}", bias)


ValueType = Number | OneOf | Strings | Biases
