"""A function from token ids to logits as a model: calling it, and reading whatever it returns."""

import logging
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np

from playground.errors import PlaygroundError
from playground.models.config import CONTEXT_NAMES, ModelConfig
from playground.models.description import with_tokenizer
from playground.models.info import ModelInfo
from playground.models.model import Model, ModelContext, ModelOutput
from playground.models.python_file import UserCodeError
from playground.models.runtime.decoder import Capabilities
from playground.models.runtime.session import Array
from playground.models.tokenization.tokenizer import Tokenizer
from playground.sampling.formatting import plural

_BLOCK_SIZE_NAMES = ("block_size", "context_size", *CONTEXT_NAMES)
#: The most tokens that a model is tried with, if it fails on one and states no block size.
_WIDEST_WINDOW = 64
#: How long the texts are that loading tries.
TRIAL_TOKENS = 8
_EXPECTED = "Return logits shaped [tokens, vocab], or [vocab] for the last position."
_log = logging.getLogger("playground")


class Function:
    family, runtime, device, precision, nbytes = "Python function", "Python", "this machine", "fp32", 0
    #: What a reader should know of how it is called, if that is not how its author may call it.
    warnings: tuple[str, ...] = ()

    def __init__(self, function: Callable[..., Any], block_size: int | None) -> None:
        stated = whole_numbers(function)
        self.function = function
        self.block_size = block_size or next((stated[name] for name in _BLOCK_SIZE_NAMES if name in stated), None)
        #: Known after the first call.
        self.vocab_size = 0
        #: The fewest tokens that it takes, as an n-gram model has. A shorter text is padded.
        self.shortest = 1

    @property
    def given(self) -> str:
        """What it is called with."""
        return "a list of token ids"

    def __call__(self, ids: Array, count: int, hidden: bool = False) -> ModelOutput:
        """One call on one text. It gives its last `count` positions, or the last alone if it returns no more."""
        ids = self.padded(ids)
        torch = sys.modules.get("torch")
        with torch.no_grad() if torch else nullcontext():
            result = self.guarded(len(ids), self.function, ids.tolist())
        return ModelOutput(self._logits(result, len(ids), count))

    def padded(self, ids: Array) -> Array:
        return ids if len(ids) >= self.shortest else np.pad(ids, (self.shortest - len(ids), 0))

    def first_logits(self) -> Array:
        """After the shortest text that it takes. If it then takes no longer one, that is its block size."""
        try:
            return self(np.zeros(1, np.int64), 1).logits[0].copy()
        except UserCodeError as error:
            lengths = [*range(2, min(self.block_size or _WIDEST_WINDOW, _WIDEST_WINDOW) + 1), self.block_size]
            if not (shortest := next((length for length in lengths if length and self.runs(length)), None)):
                raise PlaygroundError(
                    f"{error} It is given {self.given}. If it takes something else, load a function that calls it."
                ) from error.__cause__
        self.shortest = shortest
        self.block_size = self.block_size or (None if self.runs(shortest + 1) else shortest)
        return self(np.zeros(1, np.int64), 1).logits[0].copy()

    def runs(self, length: int) -> bool:
        try:
            self(np.zeros(length, np.int64), 1)
        except PlaygroundError:
            return False
        return True

    def find_block_size(self) -> None:
        """Set `block_size` by experiment, if the object has one that it does not state."""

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
            failure = UserCodeError("The model", error, f"given {plural(length, 'token')}")
            if self.vocab_size and length > TRIAL_TOKENS and not self.block_size:
                failure.args = (f"{failure} If that is more than it can read, give `load` its block_size.",)
            raise failure from error

    def _logits(self, result: Any, length: int, count: int) -> Array:
        """[1, positions, vocab]"""
        logits = logits_in(result)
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


def whole_numbers(source: Any) -> dict[str, int]:
    """Those of its attributes, and of its config's, that are positive whole numbers."""
    holders = [getattr(source, name, None) for name in ("args", "params", "cfg", "config")] + [type(source), source]
    named = (holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {}) for holder in holders)
    values = {name: value for each in named for name, value in each.items()}
    return {name: value for name, value in values.items() if type(value) is int and value > 0}


def logits_in(result: Any) -> Any:
    """From logits, `(logits, loss)`, or an object or a dict that has them under that name."""
    if hasattr(result, "last_hidden_state") and not hasattr(result, "logits"):
        raise PlaygroundError("The model returned hidden states: it has no LM head. Load it with AutoModelForCausalLM.")
    result = result.get("logits", result) if isinstance(result, Mapping) else getattr(result, "logits", result)
    if isinstance(result, tuple | list) and result:
        first, last = (getattr(each, "shape", ()) for each in (result[0], result[-1]))
        if len(last) > 1 and not first:  # transformers puts the loss first.
            result = result[-1]
        elif result[-1] is None or len(first) > 1 or (first and first != last):  # Otherwise these are the rows.
            result = result[0]
    if hasattr(result, "detach"):
        return result
    try:
        array = np.asarray(result)
    except (ValueError, TypeError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "fiuV":  # bfloat16 is of the kind V.
        found = "None" if result is None else f"a {type(result).__name__}"
        raise PlaygroundError(f"The model returned {found}, which is not an array of logits. {_EXPECTED}")
    return array


class ObjectModel(Model):
    #: An exception's text may name the host's files, or hold what another visitor typed.
    hides_errors = False

    def __init__(
        self, function: Function, capabilities: Capabilities, tokenizer: Tokenizer, info: ModelInfo, config: ModelConfig
    ) -> None:
        info, eos_ids, bos_id = with_tokenizer(info, capabilities, config, tokenizer)
        super().__init__(info.source, tokenizer, info, capabilities, eos_ids, bos_id)
        self.function = function
        #: A transformers model whose KV cache works gets a kind of context that uses it.
        self.context_type = ObjectContext

    def start(self) -> "ObjectContext":
        return self.context_type(self)

    def for_visitor(self, visitor: str | None) -> Self:
        self.hides_errors = True
        return self

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.info.family}, {self.vocab_size:,} tokens>"


class ObjectContext(ModelContext):
    """With no KV cache: each step calls the function on the whole text, or on its last block."""

    def __init__(self, model: ObjectModel) -> None:
        super().__init__(model.vocab_size, model.context_length, model.require)
        self._model = model

    def _read(self, ids: Array, all_logits: bool, hidden: bool, **_: Any) -> ModelOutput:
        model = self._model
        try:
            output = self._run(ids, ids.shape[1] - self.length if all_logits or hidden else 1, hidden)
        except UserCodeError as error:
            if not model.hides_errors:
                raise
            _log.warning("%s: %s", model.name, error)
            raise PlaygroundError(f"{model.name} failed. The host can see why in the server's log.") from None
        logits = output.logits if all_logits else output.logits[:, -1:]
        return ModelOutput(model.capabilities.as_logits(logits), output.hidden)

    def _run(self, ids: Array, count: int, hidden: bool) -> ModelOutput:
        model, length = self._model, ids.shape[1]
        logits = np.empty((len(ids), count, model.vocab_size), np.float32)
        states = None
        for row, text in enumerate(ids):
            left = count
            while left:
                end = length - count + left
                start = max(0, end - (model.function.block_size or end))
                # An earlier position of this call would see later tokens, or less than a block of earlier ones.
                wanted = 1 if start or model.capabilities.sees_later_tokens else left
                with model.queue.hold():
                    output = model.function(text[start:end], wanted, hidden)
                place = row, slice(left - output.logits.shape[1], left)
                logits[place] = output.logits[0]
                if output.hidden is not None:
                    states = (
                        np.empty((len(ids), count, output.hidden.shape[-1]), np.float32) if states is None else states
                    )
                    states[place] = output.hidden[0]
                left = place[1].start
        return ModelOutput(logits, states)
