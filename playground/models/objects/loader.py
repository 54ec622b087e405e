"""From an object to a model: a few short calls show what it is, and what is wrong with it."""

import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from playground.convert.names import LOGITS
from playground.errors import PlaygroundError
from playground.models.config import ModelConfig
from playground.models.description import LAST_ONLY, model_warnings
from playground.models.faults import are_logprobs, are_probs, find_faults, tolerance_of
from playground.models.info import UNLIMITED, LengthLimit, ModelInfo
from playground.models.loader import TokenizerFor
from playground.models.model import Model
from playground.models.objects.function import TRIAL_TOKENS, Function, ObjectModel
from playground.models.python_file import UserCodeError
from playground.models.runtime.decoder import Capabilities
from playground.models.runtime.session import Array
from playground.models.tokenization.codecs import IdsCodec
from playground.models.tokenization.objects import as_tokenizer
from playground.models.tokenization.tokenizer import Tokenizer
from playground.models.tokenization.tokenizer_files import load_tokenizer

_NEVER = {
    "graph": "That needs the model's graph, and this model is an object in Python. Choose a model from files.",
    "lens": "The logit lens needs every layer's hidden state, which only a model converted here gives.",
    "positions": "This model is given only token ids, and numbers their positions itself.",
    "cache": "This model has no KV cache, so every step runs the whole text.",
}
_COUNTS = (
    "The model may give counts: its outputs are whole numbers, and none is negative. They are read as logits here, so "
    "if they are counts, return their logarithms."
)
_NO_HEAD = "This model gives no hidden states: it has no torch.nn.Linear, as wide as its logits, to take them from."


def open_object(source: Any, name: str | None, tokenizer_for: TokenizerFor | None, block_size: int | None) -> Model:
    if inspect.isclass(source):
        raise PlaygroundError(f"{source.__name__} is a class. Give an instance of it, with its weights loaded.")
    if not callable(source):
        hint = " If it is a state_dict, load it into its module first." if isinstance(source, dict) else ""
        raise PlaygroundError(
            f"{name or 'That'} is a {type(source).__name__}, which names no model. Give a function from token ids to "
            f"logits, a PyTorch module, a catalogue name, a repo id, a folder or a file.{hint}"
        )
    name = name or getattr(source, "__name__", type(source).__name__).strip("<>")
    tokenizer_for = tokenizer_for or (lambda width: _own_tokenizer(source, width))
    torch = sys.modules.get("torch")
    if not (torch and isinstance(source, torch.nn.Module)):
        return _model(name, Function(source, block_size), tokenizer_for, ModelConfig())
    from playground.models.objects.torch_module import TorchModule, is_transformers

    if not is_transformers(source):
        return _model(name, TorchModule(source, block_size), tokenizer_for, ModelConfig())
    from playground.models.objects.transformers_model import TransformersModule, with_cache_if_it_works

    module = TransformersModule(source, block_size)
    if source.config.is_encoder_decoder:
        from playground.models.objects.transformers_seq2seq import open_seq2seq

        if block_size:
            raise PlaygroundError("An encoder-decoder's text is never cropped. Leave out block_size.")
        return open_seq2seq(name, module, tokenizer_for, _NEVER)
    model = _model(name, module, tokenizer_for, module.config)
    can = model.capabilities
    return model if block_size or can.is_random or can.sees_later_tokens else with_cache_if_it_works(model)


def _own_tokenizer(source: Any, width: int) -> Tokenizer:
    """The one that it holds, or that was saved with a transformers model. Otherwise its text is token ids."""
    if (held := getattr(source, "tokenizer", None)) is not None:
        return as_tokenizer(held, width)
    if saved := getattr(source, "name_or_path", None):
        with suppress(PlaygroundError):
            return load_tokenizer(saved)
    return Tokenizer(IdsCodec(width))


def _model(name: str, given: Function, tokenizer_for: TokenizerFor, config: ModelConfig) -> ObjectModel:
    function, capabilities = _in_its_layout(given, config.context_length)
    width, block_size = function.vocab_size, function.block_size
    tokenizer = tokenizer_for(width)
    warnings = (*function.warnings, *model_warnings(capabilities, "model"))
    if width % 8 and width > tokenizer.size:  # A vocabulary is padded to a round number.
        warnings += (
            f"The model scores {width:,} tokens, and the tokenizer has only {tokenizer.size:,}. Check that it is the "
            "one that the model was trained with.",
        )
    if function.shortest > 1:
        warnings += (
            f"The model reads at least {function.shortest} tokens, so a shorter text is padded on the left with token "
            f"0, {tokenizer.label(0)!r}. If it was trained with other padding, put that in the prompt.",
        )
    cropping = f"The model's block size is {block_size or 0:,} tokens, so a longer text is cropped to its last block."
    info = ModelInfo(
        name,
        function.family,
        function.runtime,
        function.device,
        function.precision,
        nbytes=function.nbytes,
        context_length=UNLIMITED if block_size else config.context_length or UNLIMITED,
        missing=_NEVER | ({} if function.find_head() else {"hidden_states": _NO_HEAD}),
        notes=(LAST_ONLY,) if capabilities.last_only else (),
        warnings=warnings,
        limit=LengthLimit(block_size + 1, cropping) if block_size else None,
    )
    return ObjectModel(function, capabilities, tokenizer, info, config)


def _in_its_layout(function: Function, longest: int | None) -> tuple[Function, Capabilities]:
    """A module that fails, or ignores its context, may want its ids in another shape."""
    others, outcome = function.other_layouts(), None
    try:
        outcome = _examine(function, longest)
    except PlaygroundError as error:
        failure = error
    if outcome and not outcome.ignores_context and not function.warnings:
        return function, outcome
    for other in others:
        with suppress(PlaygroundError):
            found = _examine(other, longest)
            if not (found.ignores_context or found.is_random or other.warnings[1:]):
                return other, found
    if outcome is None:
        raise failure
    return function, outcome


def _examine(function: Function, longest: int | None) -> Capabilities:
    first = function.first_logits()
    if np.isnan(first).all():
        raise PlaygroundError("The model gives NaN for every logit. Its training may have diverged.")
    function.find_block_size()
    length = max(min(TRIAL_TOKENS, function.block_size or longest or TRIAL_TOKENS), function.shortest)
    width, seen = function.vocab_size, [first]

    def read(ids: Array) -> Array:
        seen.append(function(ids, len(ids)).logits[0].copy())  # It may return the same buffer each time.
        return np.nan_to_num(seen[-1], posinf=1e4)

    def greedy_texts(starts: Iterable[Array]) -> Iterable[Array]:
        for text in starts:
            while len(text) < length:
                text = np.append(text, read(text)[-1].argmax())
            yield text

    texts, share = np.random.default_rng(0).integers(0, width, (16, length)), tolerance_of(function.precision)
    capabilities = Capabilities(width, has_kv_cache=False, supports_batch=False)
    try:
        faults = find_faults(read, texts[:2], width, share)
        if faults["ignores_context"]:
            # An n-gram model says the same after any context that it has not met, so try texts of its own too.
            faults = find_faults(read, [*texts, *greedy_texts(texts[:8, :1])], width, share)
        capabilities = replace(capabilities, **faults, last_only=frozenset([LOGITS] if len(seen[-1]) < length else []))
    except UserCodeError as error:
        function.warnings += (f"A trial on made-up token ids failed, so the model is not checked for faults. {error}",)
    rows = np.concatenate(seen)
    rows = rows[~np.isnan(rows).any(axis=-1)] if not np.isnan(rows).any(axis=-1).all() else rows
    if rows.min() >= 0 and np.all(rows == rows.round()) and len(np.unique(rows)) > 2:
        function.warnings += (_COUNTS,)
    return replace(capabilities, gives_probs=are_probs(rows), gives_logprobs=are_logprobs(rows))
