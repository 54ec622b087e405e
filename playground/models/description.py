"""What is said of a model on this machine: its vocabulary, cache layout and limits, and the warnings on it."""

from dataclasses import replace

from playground.convert.architectures import family_names
from playground.convert.names import HIDDEN, LOGITS, QUANTISATION_KEY, WARNINGS_KEY
from playground.errors import PlaygroundError
from playground.models.config import ModelConfig
from playground.models.info import LengthLimit, ModelInfo, summarise
from playground.models.runtime.decoder import Capabilities, Decoder
from playground.models.runtime.onnx_session import CPU, OnnxSession, describe_placement
from playground.models.runtime.session import Session
from playground.models.tokenization.tokenizer import NO_CHAT, Tokenizer, fits

_USE_THE_CHECKPOINT = f"Load the model's safetensors checkpoint ({family_names()}) to have"
LAST_ONLY = "It gives logits for the last position only, so scoring a prompt takes a pass for each token."
EXPORT_DYNAMIC = (
    "For a dynamic length, export it again with torch.onnx.export(..., dynamic_shapes=({1: torch.export.Dim.DYNAMIC},))"
    ', or with dynamo=False, input_names=["ids"] and dynamic_axes={"ids": {1: "tokens"}}.'
)

_CACHE_FAULTS = {
    "differs": (
        "The graph's KV cache is wrong: it gives other logits than a pass over the whole text. It is switched off "
        "here, but a decode loop that uses it will go wrong. Export the model again."
    ),
    "fails": (
        "The graph's KV cache failed to run in a trial, so it is switched off here and every step runs the whole text."
    ),
}
_SEES_LATER_TOKENS = (
    "The {kind} sees later tokens: its logits at one position change when a later token does. It has no causal mask, "
    "or is an encoder, so in training it could read the answer. Here each position gets only the text up to it."
)
_RANDOM = (
    "The {kind} gives other logits each time for the same text, so a seed cannot repeat a run. Look for dropout that "
    "stays on outside training. Its noise hides any other fault."
)
_IGNORES_CONTEXT = (
    "The {kind} ignores its context: in a trial, its logits do not depend on earlier tokens. That is right for a "
    "bigram model. For any other, check its attention mask and the axes of its token ids."
)
DYNAMIC_QUANTISATION = (
    "The graph uses dynamic quantisation: it rounds activations by the largest in each forward pass, so a token's "
    "logits depend on which tokens are run with it, and differ with and without a KV cache."
)
_SOFTMAX = (
    "The {kind} ends in a softmax: it outputs probabilities, so apply no other softmax to them. "
    "The logits shown here are their logarithms."
)
_LOG_SOFTMAX = (
    "The {kind} ends in a log-softmax: it outputs log-probabilities, which are shown here as its logits. "
    "A repetition penalty acts differently on them."
)


def with_tokenizer(
    info: ModelInfo, capabilities: Capabilities, config: ModelConfig, tokenizer: Tokenizer
) -> tuple[ModelInfo, tuple[int, ...], int | None]:
    """The whole description, the end-of-text ids and any start-of-text id. A tokenizer that does not fit is refused."""
    width = capabilities.vocab_size

    def valid(*ids: int | None) -> tuple[int, ...]:
        return tuple(dict.fromkeys(token for token in ids if token is not None and 0 <= token < width))

    eos_ids = valid(tokenizer.eos_id) if config.eos_ids is None else valid(*config.eos_ids)
    vocabulary = f"{width:,} ids" if tokenizer.is_ids_only else f"{tokenizer.size:,} tokens"
    if width != tokenizer.size:
        vocabulary += f", {'padded to' if width > tokenizer.size else 'of which the model scores'} {width:,}"
    ends = ", ".join(f"{tokenizer.label(token)} (id {token})" for token in eos_ids)
    # Converting a GGUF file records its quantisation, and any doubts, in the config.json that it writes.
    warnings = (*config.file().get(WARNINGS_KEY, ()), *info.warnings)
    info = replace(
        info,
        vocabulary=f"{vocabulary}; end of text: {ends or 'none known'}",
        missing=info.missing if tokenizer.has_chat_template else {"chat": NO_CHAT, **info.missing},
        notes=(*warnings, *_notes_on_fit(tokenizer, width), *info.notes),
        warnings=warnings,
        quantisation=config.file().get(QUANTISATION_KEY),
        recommended=config.recommended,
    )
    return info, eos_ids, next(iter(valid(config.bos_id, tokenizer.bos_id)), None)


def _notes_on_fit(tokenizer: Tokenizer, width: int) -> list[str]:
    if tokenizer.is_ids_only:
        return ["No tokenizer was found, so prompts and output are token ids. Give one with --tokenizer."]
    if tokenizer.overflow(width) or not fits(min(tokenizer.size, width), width):
        raise PlaygroundError(
            f"The tokenizer does not fit the model: it has {tokenizer.size:,} tokens, and the model scores {width:,}. "
            "Give the tokenizer that the model was trained with, as --tokenizer."
        )
    if width > tokenizer.size:
        return [f"No token has an id from {tokenizer.size:,} up, so those logits are taken for padding."]
    return []


def describe_graph(decoder: Decoder, source: str, family: str, precision: str, nbytes: int) -> ModelInfo:
    """All that does not depend on the tokenizer."""
    session, length = decoder.later.session, decoder.first.fixed_length or 1
    padding = f"The graph's shape is fixed at {length:,} tokens, so shorter texts are padded. {EXPORT_DYNAMIC}"
    return ModelInfo(
        source,
        family,
        session.runtime,
        session.provider,
        precision,
        inputs=summarise(session.inputs.values()),
        outputs=summarise(session.outputs.values()),
        cache_layout=_cache_layout(decoder),
        nbytes=nbytes,
        context_length=decoder.context_length,
        missing=_missing(decoder),
        notes=_limits(decoder),
        warnings=model_warnings(decoder.capabilities, "graph"),
        placement=_placement(session),
        limit=LengthLimit(length, padding) if length > 1 else None,
    )


def _placement(session: Session) -> str | None:
    if not isinstance(session, OnnxSession) or not session.placement:
        return None
    return describe_placement("The chosen provider" if session.provider == CPU else session.provider, session.placement)


def _cache_layout(decoder: Decoder) -> str:
    if not decoder.capabilities.has_kv_cache:
        return "None: the whole text is run at each step"
    groups: dict[str, int] = {}
    for slot in decoder.later.slots:
        axes = {slot.row_axis: "batch", slot.time_axis: "tokens"}
        shape = f"{slot.past.dtype} [{', '.join(axes.get(axis, str(size)) for axis, size in enumerate(slot.shape))}]"
        groups[shape] = groups.get(shape, 0) + 1
    layout = " and ".join(f"{count} × {shape}" for shape, count in groups.items())
    return f"{layout}, {'appended to in place' if decoder.capabilities.in_place else 'returned anew by each step'}"


def _missing(decoder: Decoder) -> dict[str, str]:
    graphs = (decoder.first, decoder.later)
    missing = {}
    if any(HIDDEN not in graph.outputs for graph in graphs):
        missing["hidden_states"] = (
            "This model gives no hidden states: no LM head was found in its graph to take them from. "
            "Export it with that output and name it in the catalogue field `outputs`."
        )
    if decoder.lens is None:
        missing["lens"] = (
            "The logit lens needs every layer's hidden state, which an exported graph does not give. "
            f"{_USE_THE_CHECKPOINT} it."
        )
    if any("position_ids" not in graph.roles.values() for graph in graphs):
        missing["positions"] = f"This graph takes no position ids: it counts them itself. {_USE_THE_CHECKPOINT} them."
    if not decoder.capabilities.has_kv_cache:
        missing["cache"] = cache_warning(decoder.capabilities) or (
            "This model has no usable KV cache, so every step runs the whole text. "
            "Export it with one (Optimum's task text-generation-with-past) for quicker steps."
        )
    return missing


def _limits(decoder: Decoder) -> tuple[str, ...]:
    capabilities, graph = decoder.capabilities, decoder.later
    is_fixed = capabilities.has_kv_cache and any(slot.time_axis is None for slot in graph.slots)
    is_faulty = capabilities.sees_later_tokens or capabilities.is_random
    notes = {
        "Its sliding-window layers evict old tokens from their KV cache (sliding_window_cache). Here they keep every "
        "token, which gives the same logits.": capabilities.had_windowed_cache,
        LAST_ONLY: LOGITS in capabilities.last_only and not capabilities.sees_later_tokens,
        "Its KV cache has a fixed size, and is not used.": bool(graph.slots)
        and not (capabilities.has_kv_cache or capabilities.cache_fault or is_faulty),
        "It takes one text at a time, so beams and contrastive candidates run one after another.": (
            not (capabilities.supports_batch or is_faulty)
        ),
        "After the prompt, it takes one token at a time.": capabilities.has_kv_cache
        and not capabilities.prefills_after_cache,
        "Part of its state has a fixed size and cannot be cut back, so going back runs the text again.": is_fixed,
        f"Past {graph.long_rope_after or 0:,} tokens it switches to LongRoPE's long factors, so the step that crosses "
        "that length reads the whole text again.": graph.long_rope_after is not None,
    }
    return tuple(note for note, applies in notes.items() if applies)


def cache_warning(capabilities: Capabilities) -> str | None:
    return _CACHE_FAULTS[capabilities.cache_fault] if capabilities.cache_fault else None


def model_warnings(capabilities: Capabilities, kind: str) -> tuple[str, ...]:
    """`kind` is what to call it: a graph, or a model."""
    found = (
        capabilities.is_random and _RANDOM,
        capabilities.sees_later_tokens and _SEES_LATER_TOKENS,
        capabilities.ignores_context and _IGNORES_CONTEXT,
        cache_warning(capabilities),
        capabilities.gives_probs and _SOFTMAX,
        capabilities.gives_logprobs and _LOG_SOFTMAX,
        capabilities.quantises_dynamically and DYNAMIC_QUANTISATION,
    )
    return tuple(warning.format(kind=kind) for warning in found if warning)
