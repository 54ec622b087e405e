"""Short runs that show what an exported graph really does. What it declares may be symbolic or wrong."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from playground.convert.names import HIDDEN, LOGITS
from playground.errors import PlaygroundError
from playground.models.context import Context
from playground.models.decoder import Decoder, Traits
from playground.models.graph import Call, Graph
from playground.models.session import Array, RunError
from playground.models.states import Tensors

# Small enough for any vocabulary, and clear of the usual padding ids. The two part after their third token.
_TEXTS = np.array([[5, 3, 7, 4, 8, 6], [5, 3, 7, 9, 4, 3]])
_SHARED = 3
# Two ways to the same logits may differ by this share of what changing the tokens does. Quantised graphs round
# activations by the largest in the run, so for them it matters a good deal which tokens are run together.
_TOLERANCES = {"fp64": 1e-3, "fp32": 1e-3, "fp16": 0.05, "bf16": 0.2}
_QUANTISED_TOLERANCE = 0.5


def probe(first: Graph, later: Graph, precision: str, context_length: int, may_append: bool) -> Decoder:
    """The decoder with the quickest traits under which it gives the logits of a plain run."""
    texts = _TEXTS[:, :context_length]
    plain = _plain(first, later, texts, context_length)
    expected = np.concatenate([_read(plain, text[None], text.size) for text in texts])
    if np.isnan(expected).any():
        raise PlaygroundError("The graph gives NaN for logits. If it is float16, export it again in float32.")
    tolerance = _TOLERANCES.get(precision, _QUANTISED_TOLERANCE) * _distance(*expected[:, _SHARED:])
    if _distance(*expected[:, :_SHARED]) > tolerance:
        raise PlaygroundError(
            "The graph is not a causal decoder: its output at one position depends on later tokens. "
            "It is an encoder, or was traced without its causal mask. Export a decoder-only language model."
        )

    def agrees(decoder: Decoder, rows: int, step: int) -> bool:
        try:
            found = _read(decoder, texts[:rows], step)
            # A graph that gives one position's logits has just been run a token at a time, whatever the step.
            last = _read(decoder, texts[:rows], step, all_logits=False)[:, -1] if decoder.traits.last_only else None
        except RunError:
            return False
        is_close = found.shape == expected[:rows].shape and _distance(found, expected[:rows]) <= tolerance
        return is_close and (last is None or _distance(last, expected[:rows, -1]) <= tolerance)

    def improved(decoder: Decoder, check: Callable[[Decoder], bool], **traits: bool) -> Decoder:
        better = replace(decoder, traits=replace(decoder.traits, **traits))  # type: ignore[arg-type]
        return better if check(better) else decoder

    decoder = plain
    if later.slots and (plain.first.fixed_length or 1) == 1:
        decoder = improved(decoder, lambda trial: agrees(trial, 1, 1), remembers=True)
    if decoder.traits.remembers and not later.fixed_length:
        decoder = improved(decoder, lambda trial: agrees(trial, 1, 3), continues=True)
    if not (first.fixed_rows or later.fixed_rows) and all(slot.row_axis is not None for slot in later.slots):
        decoder = improved(decoder, lambda trial: agrees(trial, 2, 1), batches=True)
    if may_append and decoder.traits.remembers and decoder.traits.batches:
        decoder = improved(decoder, lambda trial: agrees(trial, 2, 1), in_place=True)
    return decoder


def _plain(first: Graph, later: Graph, texts: Array, context_length: int) -> Decoder:
    """One text at a time, from its start at every step: the least that can be asked of a graph."""
    one_at_a_time = first.fixed_length == 1
    ids = texts[:1, : 1 if one_at_a_time else None]
    wanted = tuple(name for name in (LOGITS, HIDDEN) if name in first.outputs)
    call = Call(ids, np.arange(ids.shape[1])[None], wanted, all_logits=True)
    outputs = dict(zip(wanted, Tensors(first, later, remembers=False).advance(call), strict=True))
    last_only = frozenset(name for name, output in outputs.items() if output.shape[1] < ids.shape[1])
    if first.fixed_length and last_only:
        first = later = replace(first, pads_left=True)
    row = outputs[LOGITS][0, -1]
    traits = Traits(
        vocab_size=len(row),
        remembers=one_at_a_time and bool(later.slots),
        continues=False,
        batches=False,
        last_only=last_only,
        gives_probs=bool(row.min() >= 0 and abs(row.sum() - 1) < 0.01),
    )
    if len(row) <= texts.max():
        raise PlaygroundError(
            f"The graph gives {len(row)} scores, so it is a classifier. Export a decoder with its LM head."
        )
    return Decoder(first, later, traits, context_length)


def _read(decoder: Decoder, texts: Array, step: int, all_logits: bool = True) -> Array:
    """The logits of the first `_SHARED` tokens at once, then of `step` at a time."""
    context = Context(decoder, lambda ability: None)
    ends = range(_SHARED, texts.shape[1], step) if step < texts.shape[1] else ()
    return np.hstack([context.feed(part, all_logits=all_logits).logits for part in np.split(texts, list(ends), axis=1)])


def _distance(one: Array, other: Array) -> float:
    """The root mean square, leaving out bans and any shift of a whole row, which changes no probability."""
    if one.size == 0:
        return 0.0
    difference = np.maximum(one, -1e4).astype(np.float64) - np.maximum(other, -1e4)
    return float(np.sqrt(difference.var(axis=-1).mean()))
