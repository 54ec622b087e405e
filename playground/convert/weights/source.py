"""The interface through which weights reach the converter. Each file format implements it in a module of its own."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]
_PREFIXES = re.compile(r"^((_orig_mod|base_model|model|transformer|language_model|gpt_neox)\.)+")


@dataclass(frozen=True)
class StoredTensor:
    """A tensor that is still in its file. Tensors are read one at a time, so a whole model is never in memory."""

    #: As in the Hugging Face checkpoint: [outputs, inputs] for a linear layer, and the reverse for GPT-2's.
    shape: tuple[int, ...]
    #: Gives the values as transformers holds them, in float32. The converter never writes to the array.
    read: Callable[[], Weights]
    #: Given those values: the largest RMS error that quantising can have left in them.
    rounding: Callable[[Weights], float] = lambda weights: 0.0


@dataclass(frozen=True)
class WeightsSource:
    """A model as transformers would see it, whatever the format of its files."""

    config: Mapping[str, Any]
    """The options of config.json, with `model_type`."""
    tensors: Mapping[str, StoredTensor]
    """By their Hugging Face names, with or without the leading `model.` or `transformer.`."""
    is_export: bool = False
    """They come from someone else's graph, which may do anything with them, and some may not have been found."""


def rms(weights: Weights) -> float:
    return float(np.linalg.norm(weights)) / math.sqrt(weights.size)


def block_rounding(bits: float, weights: Weights) -> float:
    """Blocks at this many bits a weight leave an error near 2 / 2^bits of their RMS, and thrice that with outliers."""
    return min(6 * 2**-bits, 0.9) * rms(weights)


def count_parameters(tensors: Iterable[StoredTensor]) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors)


def short_name(key: str) -> str:
    """A tensor's name without the prefixes that depend on which class saved it."""
    # transformers 5 renamed GPT-NeoX's embed_out to lm_head.
    return re.sub(r"^embed_out\.", "lm_head.", _PREFIXES.sub("", key))
