"""The calls of a watched encoder: what is kept of each, and whether its source and its mask are right."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnosis.loops.loop_spec import LoopSpec
from playground.diagnosis.loops.report import Outcome
from playground.diagnosis.prompts.padding import end_runs, padding_of
from playground.diagnosis.prompts.source import check_source, mask_finding
from playground.diagnosis.report import Finding
from playground.diagnosis.token_text import labelled, quoted
from playground.errors import PlaygroundError
from playground.models import Tokenizer
from playground.models.encoder_decoder.audio import LogMel
from playground.models.encoder_decoder.sessions import cross_outputs
from playground.models.encoder_decoder.source import EncoderSource, SpeechSourceReader, TextSourceReader
from playground.models.runtime.session import Array, Session

#: The encoder's states are the same if they are this close, relative to their size, whatever type they were kept in.
_SAME = 0.01
#: Without a tokenizer, a shorter run of one id is taken for text.
_LIKELY_PADDING = 3
_MASK = "attention_mask"


@dataclass(frozen=True, eq=False)
class EncoderCall:
    number: int
    session: Session
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]

    @property
    def source(self) -> Array:
        """[rows, tokens], or [rows, mel, frames]"""
        return next(value for name, value in self.inputs.items() if name != _MASK)

    @property
    def states(self) -> Array:
        """[rows, positions, width], unless the graph gives a cross-attention cache instead."""
        return next(iter(self.outputs.values()))

    @property
    def gives_cross_cache(self) -> bool:
        """As an encoder that was converted here does."""
        return bool(cross_outputs(self.session))

    def real_positions(self, tokenizer: Tokenizer | None) -> Array:
        """[rows, positions]: False for padding."""
        if self.source.ndim > 2:
            return np.ones(self.states.shape[:2], bool)
        masks = np.broadcast_to(self.inputs.get(_MASK, 1), self.source.shape)
        return np.array([_real(ids.tolist(), mask, tokenizer) for ids, mask in zip(self.source, masks, strict=True)])


def is_encoder(session: Session) -> bool:
    takes = [name for name in session.inputs if name != _MASK]
    gives_states = all(re.search("hidden|encoder|pooler", name) for name in session.outputs)
    return takes == ["input_features"] or (takes == ["input_ids"] and gives_states)


def are_same(states: Array, others: Array) -> bool:
    """The first position is tried first, since it tells most sources apart."""
    pairs = ((one[:end].astype(np.float32) for one in (states, others)) for end in (1, None))
    return states.shape == others.shape and all(np.abs(a - b).sum() <= _SAME * np.abs(b).sum() for a, b in pairs)


def check_encoder(calls: Sequence[EncoderCall], spec: LoopSpec, outcome: Outcome) -> None:
    """Each row of each call should hold one of the given prompts, which are text or audio."""
    tokenizer = spec.tokenizer
    for call in {tuple(map(id, call.inputs.values())): call for call in reversed(calls)}.values():
        try:
            meant = [_meant(call, tokenizer, one) for one in spec.given] if tokenizer else []
            found = list(_faults(call, tokenizer, meant))
        except PlaygroundError as error:
            found = [f"The source could not be checked. {error}"]
        for each in found:
            if isinstance(each, Finding):
                outcome.add_bug(replace(each, call=call.number))
            else:
                outcome.add_doubt("source", f"Call {call.number}: {each}")
        if call.source.ndim == 2:
            rows = zip(call.source, np.broadcast_to(call.inputs.get(_MASK, 1), call.source.shape) != 0, strict=True)
            outcome.read[:0] = [f"The encoder read {quoted(tokenizer, ids[shown].tolist())}." for ids, shown in rows]
        if tokenizer and (spec.given or call.source.ndim == 2):
            outcome.checked.add("the source")


def _meant(call: EncoderCall, tokenizer: Tokenizer, prompt: object) -> EncoderSource:
    if call.source.ndim == 2:
        return TextSourceReader(tokenizer.size, call.source.shape[1] + 2**20)(prompt, tokenizer)
    bins, frames = call.source.shape[1:]
    return SpeechSourceReader(replace(tokenizer.log_mel or LogMel(0, 0), bins=bins, frames=frames))(prompt, tokenizer)


def _faults(call: EncoderCall, tokenizer: Tokenizer | None, meant: list[EncoderSource]) -> Iterator[Finding | str]:
    def against_nearest(fed: Array) -> list[Finding | str]:
        nearest = sorted(meant, key=lambda source: abs(source.values.size - fed.size))
        return min((check_source(fed, tokenizer, source) for source in nearest or (None,)), key=len)

    if call.source.ndim > 2:
        for features in call.source:
            yield from against_nearest(features)
        return
    is_real, mask = call.real_positions(tokenizer), call.inputs.get(_MASK)
    for ids in (row[real] for row, real in zip(call.source, is_real, strict=True)):
        yield from against_nearest(ids)
        if tokenizer is None and (run := end_runs(ids.tolist())[1]) >= _LIKELY_PADDING:
            yield f"The source ends in {run} of {labelled(None, ids[-1])}. If that is padding, the mask must hide it."
    if mask is None:
        if not is_real.all():
            cause = "The source is padded, and this encoder takes no mask, so it reads the padding."
            yield Finding(cause, input_name="input_ids", expected="no padding", fix="Feed each source by itself.")
    elif not np.array_equal(mask, is_real):
        (states,) = call.session.run({**call.inputs, _MASK: is_real.astype(mask.dtype)}, list(call.outputs)[:1])
        if not are_same(call.states[is_real], states[is_real]):
            found = mask_finding(_MASK, mask, is_real)
            symptom = "the encoder's output differs from that with the right mask"
            ids = call.source[(mask != is_real).any(axis=1).argmax()]
            yield replace(found, symptom=symptom, read=quoted(tokenizer, ids.tolist()))


def _real(ids: list[int], mask: Array, tokenizer: Tokenizer | None) -> Array:
    """A run of one id at either end is padding if the tokenizer says so, or if it may be and the mask hides it."""
    is_real = np.ones(len(ids), bool)
    known, own = (padding_of(tokenizer, ids), tokenizer.encode("")) if tokenizer else ((0, 0), [])
    for step, run, padding in zip((1, -1), end_runs(ids), known, strict=True):
        token, is_hidden = ids[::step][0], mask.any() and not mask[::step][0]
        if padding or (is_hidden and (tokenizer is None or token == 0 or tokenizer.is_special(token))):
            is_real[::step][: max(run - (token in own), 0)] = False
    return is_real
