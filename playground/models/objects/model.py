"""An object in Python behind the `Model` interface."""

import logging
from typing import Self

import numpy as np

from playground.errors import PlaygroundError
from playground.models.ids_context import IdsContext
from playground.models.info import ModelInfo
from playground.models.model import Model, ModelOutput
from playground.models.objects.function import Function
from playground.models.python_file import UserCodeError
from playground.models.runtime.decoder import Capabilities
from playground.models.runtime.session import Array
from playground.models.tokenization.tokenizer import Tokenizer

_log = logging.getLogger("playground")


class ObjectModel(Model):
    def __init__(
        self,
        name: str,
        function: Function,
        tokenizer: Tokenizer,
        info: ModelInfo,
        capabilities: Capabilities,
        eos_ids: tuple[int, ...],
        bos_id: int | None,
    ) -> None:
        super().__init__(name, tokenizer, info, capabilities, eos_ids, bos_id)
        self.function = function
        #: An exception's text may name the host's files, or hold what another visitor typed.
        self.hides_errors = False

    def start(self) -> "ObjectContext":
        return ObjectContext(self)

    def for_visitor(self, visitor: str | None) -> Self:
        self.hides_errors = True
        return self

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.info.family}, {self.vocab_size:,} tokens>"


class ObjectContext(IdsContext):
    """With no KV cache: each step calls the function on the whole text, or on its last block."""

    _model: ObjectModel

    def _read(self, ids: Array, count: int, hidden: bool) -> ModelOutput:
        model = self._model
        if ids.shape[1] > model.context_length:
            raise PlaygroundError(
                f"The text has {ids.shape[1]:,} tokens, and this model reads at most {model.context_length:,}. "
                "Shorten it."
            )
        try:
            output = self._run(ids, count, hidden)
        except UserCodeError as error:
            if not model.hides_errors:
                raise
            _log.warning("%s: %s", model.name, error)
            raise PlaygroundError(f"{model.name} failed. The host can see why in the server's log.") from None
        return ModelOutput(model.capabilities.as_logits(output.logits), output.hidden)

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
