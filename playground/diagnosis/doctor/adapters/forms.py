"""The forms in which a sampler may want its logits and its history: numpy, lists or PyTorch's tensors."""

import re
import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from playground.sampling.maths import Floats


@dataclass(frozen=True)
class Form:
    name: str
    kind: Literal["array", "list", "tensor"] = "tensor"
    #: The axes of size 1 before the vocabulary.
    leading: tuple[int, ...] = ()
    has_tensor_history: bool = False

    def logits(self, logits: Floats) -> Any:
        if self.kind == "tensor":
            return sys.modules["torch"].from_numpy(logits.astype(np.float32).reshape(*self.leading, -1))
        return logits.tolist() if self.kind == "list" else logits.copy()

    def history(self, ids: list[int]) -> Any:
        if self.has_tensor_history:
            return sys.modules["torch"].from_numpy(np.array([ids] if self.leading else ids, np.int64))
        return ids.copy()


ARRAY, _LIST = Form("a numpy array", "array"), Form("a list", "list")
# The fewest axes first: code for a batch fails on one row, but code for one row can run on a batch and be wrong.
_TENSORS = [
    Form(f"a tensor of {shape}", leading=(1,) * axes, has_tensor_history=has_tensor_history)
    for axes, shape in enumerate(("[vocab]", "[1, vocab]", "[1, 1, vocab]"))
    for has_tensor_history in (False, True)
]


def forms_after(form: Form, error: BaseException | None, has_answered: bool) -> list[Form]:
    """What to try once a call in this form has failed. Tensors are only for a program that has imported PyTorch."""
    if form in _TENSORS:
        return _TENSORS[_TENSORS.index(form) + 1 :]
    if form != ARRAY or error is None:
        return []
    is_on_the_array = isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray)
    lists = [_LIST] if is_on_the_array and hasattr(list, getattr(error, "name", "")) else []
    may_be_for_torch = is_on_the_array or not has_answered or re.search("Tensor|numpy.ndarray", str(error))
    return lists + (_TENSORS if may_be_for_torch and "torch" in sys.modules else [])
