"""What a right loop feeds a decoder from its encoder, and how a faulty call's inputs differ from that."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from playground.diagnosis.loops.calls import Call
from playground.diagnosis.loops.encoder_calls import EncoderCall, are_same
from playground.diagnosis.loops.report import Outcome
from playground.diagnosis.loops.texts import Row
from playground.diagnosis.prompts.source import mask_finding
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.models import Tokenizer
from playground.models.encoder_decoder.sessions import CROSS_CACHE, MASK, STATES, as_inputs, empty_input
from playground.models.runtime.session import Array

_KEEP_CROSS = (
    "Keep the present.N.encoder outputs of each text's first call, and feed those at every later step. A merged "
    "graph's later calls return them empty."
)


class Sources:
    def __init__(self, encoded: Sequence[EncoderCall], tokenizer: Tokenizer | None) -> None:
        self._encoded = {call: call.real_positions(tokenizer) for call in encoded}
        #: The encoder's calls on whose output a text starts.
        self._used: set[EncoderCall] = set()

    def at_start(self, call: Call) -> dict[str, Array]:
        """The right inputs for a call with no past. Its cross cache is the loop's own, if the graph ignores that."""
        ports, earlier = call.graph.session.inputs, [each for each in self._encoded if each.number < call.number]
        feeds = {name: call.inputs.get(name, empty_input(ports[name])) for name in call.source_names}
        if earlier and earlier[-1].gives_cross_cache:
            fed = [each for each in earlier if any(each.states is value for value in feeds.values())] or earlier
            self._used.add(fed[-1])
            feeds |= as_inputs(list(fed[-1].outputs), list(fed[-1].outputs.values()))
        elif earlier and STATES in feeds:
            rows = [self._encoding(call, index, earlier) for index in range(len(call.ids))]
            states, masks = (stacked(each) for each in zip(*rows, strict=True))
            feeds |= {STATES: states, MASK: masks}
        return {name: np.asarray(feeds[name], ports[name].dtype) for name in call.source_names}

    def _encoding(self, call: Call, index: int, earlier: Sequence[EncoderCall]) -> tuple[Array, Array]:
        """One row's states and mask. The loop may have cut their padding off, or added some."""
        fed = call.inputs.get(STATES, np.zeros(0))
        own = fed[index] if fed.ndim == 3 and len(fed) == len(call.ids) else np.zeros((0, 0))
        for encoder in reversed(earlier):
            for states, is_real in zip(encoder.states, self._encoded[encoder], strict=True):
                start, count = int(is_real.argmax()), int(is_real.sum())
                for place in {start, 0, max(len(own) - count, 0)}:
                    if are_same(own[place : place + count], states[start : start + count]):
                        self._used.add(encoder)
                        return own, np.isin(np.arange(len(own)), np.arange(place, place + count))
        latest = earlier[-1]
        row = index * len(latest.states) // len(call.ids)
        return latest.states[row], self._encoded[latest][row]

    def mistake(self, rows: Sequence[Row], previous: Sequence[Row]) -> Finding | None:
        """One that a replay would repeat."""
        row, call = rows[0], rows[0].call
        is_new_source = previous and any(previous[0].call.number < each.number < call.number for each in self._encoded)
        if is_new_source and row.parent and row.added[0] == row.ids[0] != row.parent.ids[-1]:
            return Finding(
                "The encoder has read a new source, and its text starts on the cache of the text before.",
                call=call.number,
                input_name="past_key_values",
                expected="no past",
                fix="Start each text as the first was started, with empty caches.",
            )
        cross = [call.inputs.get(name) for name in call.source_names if CROSS_CACHE.fullmatch(name)]
        has_no_source = STATES not in call.source_names and not any(each.gives_cross_cache for each in self._encoded)
        if cross and not previous and has_no_source and not any(map(np.any, cross)):
            return Finding(
                "The first call has an empty cross-attention cache, and this graph cannot see the source without one.",
                call=call.number,
                input_name=call.source_names[-1],
                expected="keys and values of the source",
                fix="Make each text's first call with decoder_model.onnx, which computes them.",
            )
        return None

    def conclude(self, calls: Sequence[Sequence[Row]], outcome: Outcome) -> None:
        rows = [each[0] for each in calls]
        if self._encoded and not rows:
            advice = "Watch the decoder too: watch(decoder_session, shared_with=encoder)."
            outcome.add_doubt("encoder", f"Only an encoder's calls were seen. {advice}")
        used = {id(each.states) for each in self._used}
        for each in self._encoded if rows and not outcome.bugs else ():
            if id(each.states) not in used and each.number < rows[-1].call.number:
                advice = "If it is the source of the calls after it, they were fed an earlier one's."
                outcome.add_doubt("unused", f"No text starts on the encoder's output of call {each.number}. {advice}")


def stacked(rows: Sequence[Array]) -> Array:
    if len({row.shape for row in rows}) > 1:
        raise PlaygroundError("Its sequences have sources of different lengths.")
    return np.stack(rows)


def source_groups(names: Sequence[str]) -> Iterator[list[str]]:
    """The cross cache's tensors are tried together."""
    cross = [name for name in names if CROSS_CACHE.fullmatch(name)]
    yield from ([name] for name in names if name not in cross)
    if cross:
        yield cross


def on_source(names: Sequence[str], inputs: Mapping[str, Array], right: Mapping[str, Array]) -> Finding:
    """The finding for a group of inputs, all of which are fed."""
    name = names[0]
    fed, wanted = inputs[name], right[name]
    if name == MASK and fed.dtype == wanted.dtype:
        return mask_finding(name, fed, wanted)
    actual, expected = (f"{name} {each.dtype} {list(each.shape)}" for each in (fed, wanted))
    if fed.size == 0:
        state = "empty"
    elif actual != expected:
        state = "of the wrong type or shape"
    else:
        state = "not this text's" if fed.any() else "all zeros"
        actual, expected = f"other values in {actual}", "the values that were returned for this text's source"
    if CROSS_CACHE.fullmatch(name):
        cause, fix = f"The cross-attention cache, through which the decoder sees the source, is {state}.", _KEEP_CROSS
    else:
        cause, fix = f"{name} is {state}.", "Feed the encoder's output and mask unchanged, a row for each sequence."
    return Finding(cause, input_name=name, actual=actual, expected=expected, fix=fix)
