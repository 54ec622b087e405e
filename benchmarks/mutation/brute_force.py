"""Decides whether a sampler is right by running it on many random inputs. It shares no code with the product.

A sampler is right if, on every input, it gives what the definitions give under one order of temperature and the cuts,
with top-k before top-p. The logits are continuous, so ties, on which engines differ, do not come up.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import permutations
from typing import Any

import numpy as np

from benchmarks.mutation.styles import OFF

INPUTS = 400
#: A probability counts as changed when it moves by more than this. float32 alone moves one by up to a tenth of it.
TOLERANCE = 1e-3
#: A token less likely than this may be missing: a running sum in float64 reaches 1 before it.
LOST_TO_ROUNDING = 1e-12
#: A sampler that draws is given this many evenly spaced random numbers.
GRID = 50

Input = tuple[np.ndarray, list[int], dict[str, float]]


def compile_sampler(source: str, uniform: Callable[[], float]) -> Callable[..., Any]:
    names = {"np": np, "math": math, "uniform": uniform}
    exec(source, names)
    return names["sample"]


def _value(name: str, rng: random.Random, size: int) -> float:
    """The off value, an edge, or anything in the usual range."""
    off, edges, usual = {
        "temperature": (1.0, (0.0, 0.02, 10.0), rng.uniform(0.2, 2)),
        "top_k": (0, (1, size - 1, size, size + 1, 10 * size), round(size ** rng.random())),
        "top_p": (1.0, (0.0, 0.01, 0.99), rng.random()),
        "min_p": (0.0, (0.001, 1.0), rng.random() ** 2),
        "repetition_penalty": (1.0, (0.5, 5.0), rng.uniform(1, 2)),
        "frequency_penalty": (0.0, (-1.0, 2.0), rng.uniform(0, 1.5)),
        "presence_penalty": (0.0, (-1.0, 2.0), rng.uniform(0, 1.5)),
    }[name]
    return rng.choices([off, rng.choice(edges), usual], [4, 2, 4])[0]


@cache
def inputs(settings: tuple[str, ...]) -> list[Input]:
    rng, made = random.Random(" ".join(settings)), []
    for number in range(INPUTS):
        size = 3000 if number % 20 == 19 else rng.choice([2, 3, 5, 8, 12, 30, 100])
        centre, spread = rng.choice([0, 0, 0, 15, -110]), rng.choice([0.5, 1, 2, 5])
        logits = np.array([rng.gauss(centre, spread) for _ in range(size)], dtype=np.float32).astype(np.float64)
        likely = [*np.argsort(-logits)[:4].tolist(), 0, size - 1]
        history = rng.choices(likely, k=rng.choice([0, 1, 3, 8, 20]))
        made.append((logits, history, {name: _value(name, rng, size) for name in settings}))
    # Far enough out to overflow a float64 softmax that subtracts no maximum.
    return [*made, (np.array([900.0, 901.0]), [], {name: OFF[name] for name in settings})]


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
                    tokens = []
                    for step in range(GRID):
                        numbers[:] = [(step + 0.5) / GRID]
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
    return bool(
        np.abs(actual - expected).max() <= TOLERANCE and not np.any((actual == 0) & (expected > LOST_TO_ROUNDING))
    )
