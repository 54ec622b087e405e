"""Calling a function from token ids to logits, and reading whatever it returns."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from playground.errors import PlaygroundError
from playground.models.model import ModelOutput
from playground.models.python_file import UserCodeError
from playground.models.runtime.session import Array
from playground.sampling.formatting import plural

_EXPECTED = "Return logits shaped [tokens, vocab], or [vocab] for the last position."


class Function:
    family, runtime, device, precision, nbytes = "Python function", "Python", "this machine", "fp32", 0
    #: What a reader should know of how it is called, if that is not how its author may call it.
    warnings: tuple[str, ...] = ()

    def __init__(self, function: Callable[..., Any], block_size: int | None) -> None:
        self.function, self.block_size = function, block_size
        #: Known after the first call.
        self.vocab_size = 0

    def __call__(self, ids: Array, count: int, hidden: bool = False) -> ModelOutput:
        """One call on one text. It gives its last `count` positions, or the last alone if it returns no more."""
        torch = sys.modules.get("torch")
        with torch.no_grad() if torch else nullcontext():
            result = self.guarded(len(ids), self.function, ids.tolist())
        return ModelOutput(self._logits(result, len(ids), count))

    def find_block_size(self) -> None:
        """Set `block_size`, if the object shows one."""

    def find_head(self) -> bool:
        """Whether it can give hidden states from now on."""
        return False

    def other_layouts(self) -> Sequence["Function"]:
        """The same object, given its ids in other shapes."""
        return ()

    def guarded(self, length: int, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except (Exception, SystemExit) as error:
            raise UserCodeError("The model", error, f"given {plural(length, 'token')}") from error

    def _logits(self, result: Any, length: int, count: int) -> Array:
        """[1, positions, vocab]"""
        logits = _logits_in(result)
        *axes, width = tuple(logits.shape) or (0,)
        is_one_text = math.prod(axes) == max(axes, default=1) and math.prod(axes) in (1, length)
        if width < 2 or not is_one_text or self.vocab_size not in (0, width):
            before = f", and {self.vocab_size:,} logits for a position before" if self.vocab_size else ""
            raise PlaygroundError(
                f"The model returned the shape {list(logits.shape)} for {plural(length, 'token')}{before}. {_EXPECTED}"
            )
        self.vocab_size = width
        return as_array(logits.reshape(1, -1, width)[:, -count:])


def as_array(tensor: Any) -> Array:
    """float32, on the CPU."""
    return tensor.detach().cpu().float().numpy() if hasattr(tensor, "detach") else np.asarray(tensor, np.float32)


def _logits_in(result: Any) -> Any:
    """From logits, `(logits, loss)`, or an object or a dict that has them under that name."""
    result = result.get("logits", result) if isinstance(result, Mapping) else getattr(result, "logits", result)
    if isinstance(result, tuple | list) and result:
        first, last = (getattr(each, "shape", ()) for each in (result[0], result[-1]))
        if result[-1] is None or len(first) > 1 or (first and first != last):  # Otherwise these are the rows.
            result = result[0]
    if hasattr(result, "detach"):
        return result
    try:
        array = np.asarray(result)
    except (ValueError, TypeError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "fiuV":  # bfloat16 is of the kind V.
        hint = "It has no LM head." if hasattr(result, "last_hidden_state") else _EXPECTED
        found = "None" if result is None else f"a {type(result).__name__}"
        raise PlaygroundError(f"The model returned {found}, which is not an array of logits. {hint}")
    return array
