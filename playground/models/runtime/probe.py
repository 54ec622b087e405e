"""Short forward passes that show what an exported graph really does. What it declares may be symbolic or wrong."""

from dataclasses import replace
from typing import Literal

import numpy as np

from playground.convert.names import HIDDEN, LOGITS, GraphSurvey
from playground.errors import PlaygroundError
from playground.models.faults import ROUGH_TOLERANCE, are_logprobs, are_probs, distance, find_faults, tolerance_of
from playground.models.runtime.context import Context
from playground.models.runtime.decoder import Capabilities, Decoder, PassQueue
from playground.models.runtime.graph import ForwardCall, Graph
from playground.models.runtime.kv_cache import ConcatKVCache
from playground.models.runtime.onnx_session import CPU
from playground.models.runtime.session import Array, RunError

# Small enough for any vocabulary, and clear of the usual padding ids. The two differ after their third token.
_SEQUENCES = np.array([[5, 3, 7, 4, 8, 6], [5, 3, 7, 9, 4, 3]])
_SHARED = 3


def probe(first: Graph, later: Graph, survey: GraphSurvey, context_length: int) -> Decoder:
    """Try each shortcut (a cache, batches, appending in place), and keep those that leave the logits unchanged."""
    sequences = _SEQUENCES[:, :context_length]
    decoder = _baseline(first, later, sequences, context_length)
    expected = np.concatenate([_read(decoder, ids[None], ids.size) for ids in sequences])
    if np.isnan(expected).any():
        raise PlaygroundError("The graph gives NaN for logits. If it is float16, export it again in float32.")
    # Accelerators may multiply float32 with fewer bits.
    on_cpu = first.session.provider.startswith("CPU")
    share = tolerance_of(survey.precision) if on_cpu else ROUGH_TOLERANCE
    tolerance = share * distance(*expected[:, _SHARED:])
    faults = find_faults(
        lambda ids: _read(decoder, ids[None], ids.size)[0], sequences[:1], decoder.capabilities.vocab_size, share
    )
    faults["sees_later_tokens"] &= not survey.quantises_dynamically
    decoder = decoder.having(
        **faults,
        quantises_dynamically=survey.quantises_dynamically,
        had_windowed_cache=survey.had_windowed_cache,
    )
    if faults["sees_later_tokens"]:  # Only the last position of a pass has nothing later to see.
        return decoder.having(last_only=frozenset({LOGITS, HIDDEN}))
    if faults["is_random"]:  # No shortcut can be checked.
        return decoder

    def improved(capability: str, rows: int, step: int) -> Decoder:
        trial = decoder.having(**{capability: True})
        return decoder if _fault(trial, sequences[:rows], step, expected[:rows], tolerance) else trial

    if later.slots and (first.fixed_length or 1) == 1:
        # Dynamic quantisation can move logits as far as other tokens would, so its cache need only not fail.
        cached = decoder.having(has_kv_cache=True)
        fault = _fault(cached, sequences[:1], 1, expected[:1], np.inf if survey.quantises_dynamically else tolerance)
        decoder = decoder.having(cache_fault=fault) if fault else cached
    if decoder.capabilities.has_kv_cache and not later.fixed_length:
        decoder = improved("prefills_after_cache", rows=1, step=3)
    has_rows = not (first.fixed_rows or later.fixed_rows) and all(slot.row_axis is not None for slot in later.slots)
    if has_rows and not survey.quantises_dynamically:
        decoder = improved("supports_batch", rows=2, step=1)
    if (
        decoder.capabilities.has_kv_cache
        and decoder.capabilities.supports_batch
        and first is later
        and _may_append(first, survey)
    ):
        decoder = improved("in_place", rows=2, step=1)
    return decoder


def _fault(
    decoder: Decoder, sequences: Array, step: int, expected: Array, tolerance: float
) -> Literal["differs", "fails"] | None:
    """How the decoder falls short of the `expected` logits, if it does."""
    try:
        pairs = [(_read(decoder, sequences, step), expected)]
        if decoder.capabilities.last_only:  # All logits meant a pass for each token, so try whole chunks too.
            pairs.append((_read(decoder, sequences, step, all_logits=False)[:, -1], expected[:, -1]))
    except RunError:
        return "fails"
    agrees = all(found.shape == wanted.shape and distance(found, wanted) <= tolerance for found, wanted in pairs)
    return None if agrees else "differs"


def _may_append(graph: Graph, survey: GraphSurvey) -> bool:
    layouts = {(slot.shape, slot.row_axis, slot.time_axis, slot.past.dtype.name) for slot in graph.slots}
    return (
        graph.session.provider == CPU
        and [layout[1:] for layout in layouts] == [(0, 2, "float32")]
        and all(slot.past.name in survey.appendable for slot in graph.slots)
    )


def _baseline(first: Graph, later: Graph, sequences: Array, context_length: int) -> Decoder:
    """The baseline that any graph can run: one sequence at a time, from its start at every step."""
    one_at_a_time = first.fixed_length == 1
    ids = sequences[:1, : 1 if one_at_a_time else None]
    wanted = tuple(name for name in (LOGITS, HIDDEN) if name in first.outputs)
    call = ForwardCall(ids, np.arange(ids.shape[1])[None], wanted, all_logits=True)
    outputs = dict(zip(wanted, ConcatKVCache(first, later, has_kv_cache=False).advance(call), strict=True))
    last_only = frozenset(name for name, output in outputs.items() if output.shape[1] < ids.shape[1])
    if first.fixed_length and last_only:
        first = later = replace(first, pads_left=True)
    row = outputs[LOGITS][0, -1]
    capabilities = Capabilities(
        vocab_size=len(row),
        has_kv_cache=one_at_a_time and bool(later.slots),
        prefills_after_cache=False,
        supports_batch=False,
        last_only=last_only,
        gives_probs=are_probs(row),
        gives_logprobs=are_logprobs(outputs[LOGITS][0]),
    )
    if len(row) <= sequences.max():
        raise PlaygroundError(
            f"The graph gives {len(row)} scores, so it is a classifier. Export a decoder with its LM head."
        )
    return Decoder(first, later, capabilities, context_length)


def _read(decoder: Decoder, sequences: Array, step: int, all_logits: bool = True) -> Array:
    """The logits of the first `_SHARED` tokens at once, then of `step` at a time."""
    context = Context(decoder, lambda ability: None, PassQueue())
    ends = range(_SHARED, sequences.shape[1], step) if step < sequences.shape[1] else ()
    return np.hstack(
        [context.feed(part, all_logits=all_logits).logits for part in np.split(sequences, list(ends), axis=1)]
    )
