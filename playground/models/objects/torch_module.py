"""A `torch.nn.Module`, called as people write one. This is imported only once the user has imported PyTorch."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, Self

import numpy as np
import torch

from playground.errors import PlaygroundError
from playground.models.model import ModelOutput
from playground.models.objects.function import Function, as_array, whole_numbers
from playground.models.runtime.session import Array

#: A longer trial would take too long. Models with such a block size state it.
_LONGEST_TRIAL = 8192
_PRECISIONS = {torch.float64: "fp64", torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}
_ONLY_WIDTHS = (torch.nn.Linear, torch.nn.RNNBase, torch.nn.Conv1d, torch.nn.MultiheadAttention, torch.nn.LayerNorm)
_LAYOUTS = {(-1, 1): "[tokens, batch]", (-1,): "[tokens]"}


class TorchModule(Function):
    family, runtime = "PyTorch module", f"PyTorch {torch.__version__}"

    def __init__(self, module: Any, block_size: int | None) -> None:
        super().__init__(module, block_size)
        self.module = module
        weights = list(module.parameters())
        self.nbytes = sum(each.numel() * each.element_size() for each in weights)
        self.device = str(self._device())
        self.precision = _precision(module, weights)
        self._layout: tuple[int, ...] = (1, -1)
        self.head: Any = None
        # Such as the targets in forward(idx, targets), or a recurrent state.
        self._unused = [name for name, each in forward_parameters(module).items() if _is_required(each)][1:]

    @property
    def given(self) -> str:
        return "int64 ids shaped [1, tokens]" + "".join(f", and None as {name}" for name in self._unused)

    def __call__(self, ids: Array, count: int, hidden: bool = False) -> ModelOutput:
        ids, unused = self.padded(ids), [None] * len(self._unused)
        with self.evaluating(hidden) as head_inputs:
            result = self.guarded(len(ids), self.module, self.tensor(ids.reshape(self._layout)), *unused)
        logits = self._logits(result, len(ids), count)
        return ModelOutput(logits, last_positions(head_inputs[-1], logits) if head_inputs else None)

    def find_block_size(self) -> None:
        """It is the size of one of its tables, if a text of that length runs and one a token longer does not."""
        if self.block_size:
            return
        sizes: set[int] = set()
        with ExitStack() as stack:
            for part in self.module.modules():
                if not isinstance(part, _ONLY_WIDTHS):
                    tables = chain(part.parameters(recurse=False), part.buffers(recurse=False))
                    sizes.update(whole_numbers(part).values(), *(table.shape for table in tables))
                if isinstance(part, torch.nn.Embedding):
                    stack.enter_context(part.register_forward_pre_hook(_check_indices))
            for size in sorted(size for size in sizes if 1 < size <= _LONGEST_TRIAL):
                if not self.runs(size + 1):
                    self.block_size = size if self.runs(size) else None
                    return

    def find_head(self) -> bool:
        linear = [part for part in self.module.modules() if isinstance(part, torch.nn.Linear)]
        self.head = next((part for part in reversed(linear) if part.out_features == self.vocab_size), None)
        try:
            return self.head is not None and self(np.zeros(1, np.int64), 1, hidden=True).hidden is not None
        except PlaygroundError:
            return False

    def other_layouts(self) -> list[Self]:
        others = [copy.copy(self) for _ in _LAYOUTS]
        for other, (layout, name) in zip(others, _LAYOUTS.items(), strict=True):
            other._layout = layout
            other.warnings = (
                f"The model reads its context only when its ids are shaped {name}, so it is given that here. If it was "
                "trained on [batch, tokens], that is a bug: check its axes, and batch_first.",
            )
        return others

    @contextmanager
    def evaluating(self, hidden: bool) -> Iterator[list[Any]]:
        """No dropout and no gradients, for one call. With `hidden`, the list gets the input of the LM head."""
        head_inputs: list[Any] = []
        training = [part for part in self.module.modules() if part.training]
        with ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            stack.callback(_set_training, training, True)
            _set_training(training, False)
            if hidden:
                stack.enter_context(self.head.register_forward_pre_hook(lambda _, given: head_inputs.extend(given[:1])))
            yield head_inputs

    def _device(self) -> Any:
        return next((each.device for each in chain(self.module.parameters(), self.module.buffers())), "cpu")

    def tensor(self, values: Array) -> Any:
        """On its device, and if they are floats, in its precision."""
        dtype = next(self.module.parameters()).dtype if values.dtype.kind == "f" else None
        return torch.tensor(values, dtype=dtype, device=self._device())


def forward_parameters(module: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(module.forward).parameters
    except (TypeError, ValueError):  # TorchScript may not tell.
        return {}


def is_transformers(module: Any) -> bool:
    """A subclass of theirs with a `forward` of its own may not take their arguments, and is then a plain module."""
    parameters = forward_parameters(module).values()
    takes_options = any(each.name == "use_cache" or each.kind is each.VAR_KEYWORD for each in parameters)
    return takes_options and hasattr(module, "main_input_name") and hasattr(module, "config")


def last_positions(states: Any, logits: Array) -> Array:
    """[rows, positions, hidden], for the positions that the logits are of."""
    rows, positions, _ = logits.shape
    return as_array(states.reshape(rows, -1, states.shape[-1])[:, -positions:])


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD


def _set_training(parts: list[Any], is_training: bool) -> None:
    """One flag at a time, since `train` would also switch on the parts that their owner had frozen."""
    for part in parts:
        part.training = is_training


def _precision(module: Any, weights: list[Any]) -> str:
    if any(".quantized" in type(part).__module__ for part in module.modules()):
        return "int8"
    dtype = max(weights, key=torch.numel).dtype if weights else torch.float32
    return _PRECISIONS.get(dtype, str(dtype).removeprefix("torch."))


def _check_indices(embedding: Any, arguments: tuple[Any, ...]) -> None:
    """On a GPU, an index out of range is no exception: it breaks the device for the rest of the process."""
    if arguments and arguments[0].max() >= embedding.num_embeddings:
        raise IndexError("index out of range")
