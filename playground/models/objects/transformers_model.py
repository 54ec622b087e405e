"""A transformers model of any architecture, stepped through its own KV cache."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import torch

from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry
from playground.models.config import read_config
from playground.models.faults import distance, tolerance_of
from playground.models.model import ModelOutput
from playground.models.objects.function import ObjectContext, ObjectModel, as_array, logits_in
from playground.models.objects.torch_module import TorchModule, forward_parameters, last_positions
from playground.models.runtime.session import Array

#: What a model calls its state, both as an argument and in its output. Older versions have one for each kind.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")


class TransformersModule(TorchModule):
    family = "transformers model"

    def __init__(self, module: Any, block_size: int | None) -> None:
        super().__init__(module, block_size)
        self.block_size = block_size  # The length in its config is a context length, as when it is loaded from files.
        self._keeps_some_logits = "logits_to_keep" in forward_parameters(module)
        self._options = options = module.config.get_text_config().to_dict()
        generation = getattr(module, "generation_config", None)
        files = {"config.json": options, "generation_config.json": generation.to_dict() if generation else {}}
        self.config = read_config(CatalogueEntry(""), files)

    def __call__(self, ids: Array, count: int, hidden: bool = False) -> ModelOutput:
        return self.run(ids[None], count, hidden, None)[0]

    def run(
        self,
        ids: Array,
        count: int,
        hidden: bool,
        cache: dict[str, Any] | None,
        takes: str = "input_ids",
        **inputs: Any,
    ) -> tuple[ModelOutput, dict[str, Any]]:
        """One pass over [rows, tokens]. A cache is the model's state by its name, and None asks for no cache."""
        options = {
            "use_cache": cache is not None,
            "return_dict": True,
            takes: self.tensor(ids),
            **inputs,
            **(cache or {}),
        }
        if self._keeps_some_logits:
            options["logits_to_keep"] = count
        with self.evaluating(hidden) as head_inputs:
            result = self.guarded(ids.shape[1], self.module, **options)
        logits = logits_in(result)
        if logits.ndim != 3:
            raise PlaygroundError(
                f"{type(self.module).__name__} has no LM head for the next token. Load it with AutoModelForCausalLM."
            )
        logits = as_array(logits[:, -count:])
        self.vocab_size = logits.shape[-1]
        output = ModelOutput(logits, last_positions(head_inputs[-1], logits) if head_inputs else None)
        named = result.items() if isinstance(result, Mapping) else ()
        return output, {name: state for name, state in named if name in _CACHE_NAMES}

    def find_block_size(self) -> None:
        """Its config gives its context length."""

    def other_layouts(self) -> list[Self]:
        return []

    def crosses_long_rope(self, cached: int, length: int) -> bool:
        """Past a certain length LongRoPE rotates every token differently, so the cache from before is of no use."""
        options = self._options | (self._options.get("rope_parameters") or self._options.get("rope_scaling") or {})
        return "long_factor" in options and cached <= options.get("original_max_position_embeddings", 0) < length


class CachedContext(ObjectContext):
    def __init__(self, model: ObjectModel) -> None:
        super().__init__(model)
        self._module = cast(TransformersModule, model.function)
        #: The model's state by its name, and how many tokens that has read.
        self._cache: dict[str, Any] = {}
        self._cached = 0

    @property
    def nbytes(self) -> int:
        tensors = (each for layer in self._layers for each in vars(layer).values() if torch.is_tensor(each))
        return self.ids.nbytes + sum(each.numel() * each.element_size() for each in tensors)

    def truncate(self, length: int) -> None:
        super().truncate(length)
        if length >= self._cached:
            return
        # A sliding window or a recurrent state has lost what it would need to go back.
        if length and {type(layer).__name__ for layer in self._layers} == {"DynamicLayer"}:
            self._state.crop(length - self._cached)
            self._cached = length
        else:
            self._forget()

    def _select_state(self, rows: list[int]) -> None:
        try:
            self._state.reorder_cache(torch.tensor(rows))
        except Exception:  # Not every kind of state can. It is then computed again.
            self._forget()

    def copy(self) -> Self:
        duplicate = super().copy()
        duplicate._cache = copy.deepcopy(self._cache)
        return duplicate

    @property
    def _state(self) -> Any:
        return next(iter(self._cache.values()), None)

    @property
    def _layers(self) -> list[Any]:
        return list(getattr(self._state, "layers", ()))

    def _forget(self) -> None:
        self._cache, self._cached = {}, 0

    def _run(self, ids: Array, count: int, hidden: bool) -> ModelOutput:
        length, takes_several = ids.shape[1], self._model.capabilities.prefills_after_cache
        if self._module.crosses_long_rope(self._cached, length) or (length - self._cached > 1 and not takes_several):
            self._forget()
        cache, start = self._cache, self._cached
        self._forget()  # A pass that fails may have changed some of its layers.
        with self._model.queue.hold():
            output, self._cache = self._module.run(ids[:, start:], count, hidden, cache)
        self._cached = length if self._cache else 0
        return output


def with_cache_if_it_works(model: ObjectModel) -> ObjectModel:
    """A cache is used only if it gives the logits of a pass over the whole text."""
    text = np.arange(3, 11)[: model.context_length] % model.vocab_size
    expected = model.function(text, len(text)).logits[0]
    tolerance = tolerance_of(model.info.precision) * distance(expected[1:], expected[:-1])
    missing = {ability: why for ability, why in model.info.missing.items() if ability != "cache"}
    for takes_several in (True, False):
        trial = copy.copy(model)
        trial.info = replace(model.info, missing=missing, cache_layout="The model's own")
        trial.capabilities = replace(model.capabilities, has_kv_cache=True, prefills_after_cache=takes_several)
        trial.context_type, context = CachedContext, CachedContext(trial)
        with suppress(PlaygroundError):
            parts = [context.feed(part, all_logits=True).logits[0] for part in np.split(text, [3, 4, 5])]
            if context._cached and distance(np.concatenate(parts), expected) <= tolerance:
                return trial
    return model
