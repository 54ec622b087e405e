"""Rotary position embeddings: the tables of cosines and sines, under each kind of scaling."""

import math

import numpy as np

from playground.convert.architectures.config import Config
from playground.convert.weights.source import Weights

_ALWAYS = {"rope_type", "type", "rope_theta", "original_max_position_embeddings", "partial_rotary_factor"}
_OPTIONS = {
    "default": set[str](),
    "linear": {"factor"},
    # Dynamic NTK scaling starts only past max_position_embeddings, which is where the context ends here.
    "dynamic": {"factor"},
    "llama3": {"factor", "low_freq_factor", "high_freq_factor"},
    "yarn": {"factor", "attention_factor", "beta_fast", "beta_slow", "truncate"},
}


def rotary_tables(config: Config, head_size: int, context_length: int) -> tuple[Weights, Weights]:
    """cos and sin, each [context_length, head_size / 2], rounded as transformers rounds them."""
    kind, rope = _parameters(config)
    theta = rope.number("rope_theta", config.number("rope_theta", 10_000))
    frequencies = (1 / theta ** (np.arange(0, head_size, 2, dtype=np.float32) / head_size)).astype(np.float32)
    trained = config.size(
        "original_max_position_embeddings", rope.size("original_max_position_embeddings", context_length)
    )
    gain = 1.0
    if kind == "linear":
        frequencies = frequencies / rope.number("factor")
    elif kind == "llama3":
        frequencies = _llama3(frequencies, rope, trained)
    elif kind == "yarn":
        frequencies, gain = _yarn(frequencies, rope, trained, theta)
    angles = np.outer(np.arange(context_length, dtype=np.float32), frequencies.astype(np.float32))
    return np.cos(angles) * np.float32(gain), np.sin(angles) * np.float32(gain)


def _parameters(config: Config) -> tuple[str, Config]:
    # transformers 5 moved rope_theta and rope_scaling into rope_parameters, and lets the old name win.
    name = "rope_scaling" if config.get("rope_scaling") else "rope_parameters"
    options = config.get(name, {})
    if not isinstance(options, dict):
        config.refuse(name)
    rope = Config({key: value for key, value in options.items() if value is not None})
    kind = str(rope.get("rope_type", rope.get("type", "default")))
    if (
        kind not in _OPTIONS
        or set(rope.options) - _ALWAYS - _OPTIONS[kind]
        or rope.get("partial_rotary_factor", 1) != 1
    ):
        config.refuse(name)
    return kind, rope


def _llama3(frequencies: Weights, rope: Config, trained: int) -> Weights:
    """Slow waves are stretched by the factor, fast ones are kept, and those between are blended."""
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    turns = trained * frequencies / (2 * math.pi)
    kept = np.clip((turns - low) / (high - low), 0, 1) if high != low else turns > high
    return (kept * frequencies + (1 - kept) * frequencies / rope.number("factor")).astype(np.float32)


def _yarn(frequencies: Weights, rope: Config, trained: int, theta: float) -> tuple[Weights, float]:
    """The same blend, by the index of the wave, and a gain that sharpens attention."""
    pairs, factor = len(frequencies), rope.number("factor")

    def index_with(turns: float) -> float:
        return pairs * math.log(trained / (turns * 2 * math.pi)) / math.log(theta)

    low, high = index_with(rope.number("beta_fast", 32)), index_with(rope.number("beta_slow", 1))
    if rope.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * pairs - 1)
    stretched = np.clip((np.arange(pairs, dtype=np.float32) - low) / ((high - low) or 0.001), 0, 1)
    gain = rope.number("attention_factor", 0.1 * math.log(max(factor, 1)) + 1)
    return stretched * frequencies / factor + (1 - stretched) * frequencies, gain
