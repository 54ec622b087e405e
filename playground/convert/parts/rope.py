"""Rotary position embeddings: the tables of cosines and sines, under each kind of scaling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from playground.convert.parts.config import EXPORT_IT, Config, Sizes
from playground.convert.weights.source import Weights
from playground.errors import PlaygroundError

_ALWAYS = {"rope_type", "type", "rope_theta", "original_max_position_embeddings", "partial_rotary_factor"}
_OPTIONS = {
    "default": set[str](),
    "linear": {"factor"},
    # Dynamic NTK scaling starts only past max_position_embeddings, which is where the context ends here.
    "dynamic": {"factor"},
    "llama3": {"factor", "low_freq_factor", "high_freq_factor"},
    "yarn": {"factor", "attention_factor", "beta_fast", "beta_slow", "truncate"},
    "longrope": {"factor", "attention_factor", "short_factor", "long_factor"},
}


@dataclass(frozen=True, eq=False)
class Rope:
    frequencies: Weights
    """In radians per position, one for each pair of rotated features."""
    gain: float = 1.0
    """Multiplies both cos and sin."""
    long_frequencies: Weights | None = None
    long_after: int | None = None
    """LongRoPE rotates the whole of a sequence by `long_frequencies` once it has more tokens than this."""

    def tables(self, positions: int, pairs: int) -> Iterator[tuple[str, Weights]]:
        """The tables "cos" and "sin", each [positions, pairs], rounded as transformers rounds them.

        Pairs beyond the frequencies are left as they are. LongRoPE puts `long_after` rows for short sequences first.
        """
        angles = np.outer(np.arange(self.long_after or positions, dtype=np.float32), self.frequencies)
        if self.long_frequencies is not None:
            angles = np.vstack([angles, np.outer(np.arange(positions, dtype=np.float32), self.long_frequencies)])
        for name, function, unrotated in (("cos", np.cos, 1), ("sin", np.sin, 0)):
            table = np.full((len(angles), pairs), unrotated, np.float32)
            rotated = function(angles, out=table[:, : len(self.frequencies)])
            rotated *= np.float32(self.gain)
            yield name, table


def rope_option(config: Config) -> str:
    """transformers 5 moved rope_theta and rope_scaling into rope_parameters, and lets the old name win."""
    return "rope_scaling" if config.get("rope_scaling") else "rope_parameters"


def rotated_size(config: Config, head: int, *, partial: bool) -> int:
    """How many of a head's features are rotated. Only a family that is `partial` may rotate fewer than all."""
    name = rope_option(config)
    share = config.section(name).positive("partial_rotary_factor", config.positive("partial_rotary_factor", 1))
    if share != 1 and not partial:
        config.refuse(name)
    rotated = int(head * share)
    if head % 2 or rotated % 2 or not 0 < rotated <= head:
        raise PlaygroundError(
            f"config.json rotates {rotated} of each head's {head} features (head_dim and partial_rotary_factor, or "
            f"rotary_pct). Conversion needs both to be even, and the first from 2 up to the second. {EXPORT_IT}"
        )
    return rotated


def read_rope(config: Config, sizes: Sizes) -> Rope:
    name = rope_option(config)
    rope = config.section(name)
    kind = str(rope.get("rope_type", rope.get("type", "default")))
    if kind not in _OPTIONS or set(rope.options) - _ALWAYS - _OPTIONS[kind]:
        config.refuse(name)
    theta = rope.positive("rope_theta", config.positive("rope_theta", 10_000))
    exponents = np.arange(0, sizes.rotated, 2, dtype=np.float32) / sizes.rotated
    # numpy's float32 power is often off in the last bit, and an angle multiplies that error by the position.
    periods = (theta ** exponents.astype(np.float64)).astype(np.float32)
    frequencies, gain = np.reciprocal(periods), 1.0
    trained = config.size(
        "original_max_position_embeddings", rope.size("original_max_position_embeddings", sizes.context)
    )
    if kind == "linear":
        frequencies = frequencies / rope.positive("factor")
    elif kind == "llama3":
        frequencies = _llama3(frequencies, rope, trained)
    elif kind == "yarn":
        frequencies, gain = _yarn(frequencies, rope, trained, theta)
    elif kind == "longrope":
        return _longrope(periods, config, trained, sizes.context)
    return Rope(frequencies.astype(np.float32), gain)


def _longrope(periods: Weights, config: Config, trained: int, context: int) -> Rope:
    """Each wave is stretched by a factor of its own, from one list for short sequences and another for long ones."""
    name = rope_option(config)
    rope = config.section(name)

    def frequencies(option: str) -> Weights:
        factors = rope.get(option)
        is_list = isinstance(factors, list) and len(factors) == len(periods)
        if not is_list or not all(type(factor) in (int, float) and factor > 0 for factor in factors):
            config.refuse(name, f"Its {option} must be a list of {len(periods)} numbers above 0.")
        return 1 / (np.array(factors, np.float32) * periods)

    short, long = frequencies("short_factor"), frequencies("long_factor")
    stretch = max(rope.positive("factor", context / trained), 1)
    gain = rope.number("attention_factor", math.sqrt(1 + math.log(stretch) / math.log(max(trained, 2))))
    return Rope(short, gain, long, trained) if trained < context else Rope(short, gain)


def _llama3(frequencies: Weights, rope: Config, trained: int) -> Weights:
    """Slow waves are stretched by the factor, fast ones are kept, and those between are blended."""
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    turns = trained * frequencies / (2 * math.pi)
    kept = np.clip((turns - low) / (high - low), 0, 1) if high != low else turns > high
    return (kept * frequencies + (1 - kept) * frequencies / rope.positive("factor")).astype(np.float32)


def _yarn(frequencies: Weights, rope: Config, trained: int, theta: float) -> tuple[Weights, float]:
    """Like Llama 3's blend, but linear in the wave's index. Also returns a gain that sharpens attention."""
    pairs, factor = len(frequencies), rope.positive("factor")

    def index_with(turns: float) -> float:
        return pairs * math.log(trained / (turns * 2 * math.pi)) / math.log(theta)

    low, high = index_with(rope.number("beta_fast", 32)), index_with(rope.number("beta_slow", 1))
    if rope.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * pairs - 1)
    stretched = np.clip((np.arange(pairs, dtype=np.float32) - low) / ((high - low) or 0.001), 0, 1)
    gain = rope.number("attention_factor", 0.1 * math.log(max(factor, 1)) + 1)
    return stretched * frequencies / factor + (1 - stretched) * frequencies, gain
