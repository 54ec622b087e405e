"""Decides whether a sampler is right, on boundary values and random inputs. It shares no code with the product.

A sampler is right if, on every input, it gives what the definitions give under one order of temperature and the cuts,
with top-k before top-p. The logits are continuous, so ties, on which engines differ, do not come up.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import permutations, product
from typing import Any

import numpy as np

from benchmarks.mutation.styles import OFF

MIXTURES = 400
#: A probability counts as changed when it moves by more than this, or by more than the next share of itself.
TOLERANCE, RELATIVE_TOLERANCE = 1e-3, 0.02
#: A token less likely than this may be missing: a running sum in float64 reaches 1 before it.
LOST_TO_ROUNDING = 1e-12
#: A sampler that draws is given this many evenly spaced random numbers.
GRID = 50

Input = tuple[np.ndarray, list[int], dict[str, float]]


def compile_sampler(source: str, uniform: Callable[[], float]) -> Callable[..., Any]:
    names = {"np": np, "math": math, "uniform": uniform}
    exec(source, names)
    return names["sample"]


def _boundaries(name: str, size: int) -> tuple[float, ...]:
    """The ends of a setting's range, values just beside its off value, and 0, 1 and 2, which code compares with."""
    return {
        "temperature": (0.0, 0.005, 0.02, 0.96, 2.0, 10.0, 100.0),
        "top_k": (1, 2, size - 1, size, size + 1, 10 * size, 2**16 + 1),
        "top_p": (0.0, 0.01, 0.5, 0.99),
        "min_p": (0.001, 0.02, 0.96, 1.0),
        "repetition_penalty": (0.5, 1.04, 2.0, 10.0),
        "frequency_penalty": (-1.0, 0.04, 1.0, 2.0),
        "presence_penalty": (-1.0, 0.04, 1.0, 2.0),
    }[name]


def _usual(name: str, rng: random.Random, size: int) -> float:
    if name == "top_k":
        return round(size ** rng.random())
    ranges = {"temperature": (0.2, 2), "top_p": (0, 1), "min_p": (0, 0.7), "repetition_penalty": (1, 2)}
    return rng.uniform(*ranges.get(name, (0, 1.5)))


def _step(rng: random.Random, size: int, history_length: int) -> tuple[np.ndarray, list[int]]:
    """Logits, and a history of likely tokens. In a long one, the middle is all one token, so that each end counts."""
    centre, spread = rng.choice([0, 0, 0, 15, 70, -110]), rng.choice([0.5, 1, 2, 5])
    logits = np.array([rng.gauss(centre, spread) for _ in range(size)], dtype=np.float32).astype(np.float64)
    history = rng.choices([*np.argsort(-logits)[:4].tolist(), 0, size - 1], k=history_length)
    if history_length > 20:
        history[2:-2] = [int(logits.argmin())] * (history_length - 4)
    return logits, history


@cache
def inputs(settings: tuple[str, ...]) -> list[Input]:
    """Each boundary value alone and beside each other setting, then random mixtures of off, boundary and usual."""
    rng, off = random.Random(" ".join(settings)), {name: OFF[name] for name in settings}
    # Far enough out to overflow, and to underflow, a float64 softmax that subtracts no maximum.
    made: list[Input] = [(np.array([centre, centre + 1]), [], off) for centre in (900.0, -900.0)]
    for name in settings:
        for size, length in ((2, 1), (8, 0), (8, 8), (30, 60), (300, 3)):
            made += [(*_step(rng, size, length), off | {name: value}) for value in _boundaries(name, size)]
        for other, value in product(settings, _boundaries(name, 8)):
            made.append((*_step(rng, 8, 8), off | {other: _usual(other, rng, 8), name: value}))
    for number in range(MIXTURES):
        size = 3000 if number % 20 == 19 else rng.choice([2, 3, 5, 8, 12, 30, 100])
        kinds = {name: (OFF[name], rng.choice(_boundaries(name, size)), _usual(name, rng, size)) for name in settings}
        values = {name: rng.choices(kinds[name], [4, 2, 4])[0] for name in settings}
        made.append((*_step(rng, size, rng.choice([0, 1, 3, 8, 20])), values))
    return [each for each in made if _is_stable(*each)]


def _is_stable(logits: np.ndarray, history: list[int], settings: dict[str, float]) -> bool:
    """Whether the right answer stays the same when the logits move as far as float32 arithmetic may move them."""
    noise = np.random.default_rng(0).choice([-1, 1], len(logits)) * 3e-7 * (1 + np.abs(logits))
    for order in right_orders(tuple(settings)):
        right, *moved = (by_definition(logits + sign * noise, history, settings, order) for sign in (0, 1, -1))
        if not all(_same(each, right, draws=False) for each in moved):
            return False
    return True


def by_definition(
    logits: np.ndarray, history: list[int], settings: dict[str, float], order: Sequence[str]
) -> np.ndarray:
    scores = logits.copy()
    for token in set(history):
        scores[token] *= settings.get("repetition_penalty", 1) ** (-1 if scores[token] > 0 else 1)
        scores[token] -= history.count(token) * settings.get("frequency_penalty", 0) + settings.get(
            "presence_penalty", 0
        )
    ids = np.argsort(-scores)
    gaps = scores[ids] - scores.max()
    for name in order:
        value, weights = settings[name], np.exp(gaps)
        if name == "temperature":
            gaps = gaps / value if value else gaps[:1]
        elif name == "top_k" and value:
            gaps = gaps[: int(value)]
        elif name == "top_p" and value < 1:
            gaps = gaps[: 1 + np.count_nonzero(np.cumsum(weights) < value * weights.sum())]
        elif name == "min_p":
            gaps = gaps[weights >= value]
    probs = np.zeros(len(logits))
    probs[ids[: len(gaps)]] = np.exp(gaps) / np.exp(gaps).sum()
    return probs


def right_orders(settings: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for order in permutations(name for name in settings if not name.endswith("penalty")):
        if not {"top_k", "top_p"} <= set(order) or order.index("top_k") < order.index("top_p"):
            yield order


@cache
def _expected(settings: tuple[str, ...], number: int, order: tuple[str, ...]) -> np.ndarray:
    return by_definition(*inputs(settings)[number], order)


def first_wrong_input(source: str, settings: tuple[str, ...], draws: bool) -> Input | None:
    """None if the sampler is right."""
    numbers: list[float] = []
    sample, orders = compile_sampler(source, lambda: numbers[-1]), list(right_orders(settings))
    for number, (logits, history, values) in enumerate(inputs(settings)):
        try:
            with np.errstate(all="ignore"):
                if draws:
                    tokens, start = [], random.Random(number).uniform(0.01, 0.99)
                    for step in range(GRID):
                        numbers[:] = [(step + start) / GRID]
                        tokens.append(sample(logits.copy(), list(history), **values))
                    actual = np.bincount(tokens, minlength=len(logits)) / GRID
                else:
                    actual = np.array(sample(logits.copy(), list(history), **values), dtype=np.float64)
        except Exception:
            return logits, history, values
        orders = [order for order in orders if _same(actual, _expected(settings, number, order), draws)]
        if not orders:
            return logits, history, values
    return None


def _same(actual: np.ndarray, expected: np.ndarray, draws: bool) -> bool:
    if actual.shape != expected.shape or np.any((actual > 1e-20) & (expected == 0)):
        return False
    if draws:  # A stretch of the random numbers holds its share of the grid's points, give or take one.
        return bool(np.abs(actual - expected).max() <= 1 / GRID + TOLERANCE)
    allowed = np.minimum(TOLERANCE, RELATIVE_TOLERANCE * expected + LOST_TO_ROUNDING)
    return bool(np.all(np.abs(actual - expected) <= allowed))
