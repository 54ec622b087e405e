"""What a right loop feeds a decoder from its encoder, and how a faulty call's inputs differ from that."""

from collections.abc import Sequence

import numpy as np

from playground.diagnosis.loops.calls import Call
from playground.diagnosis.loops.encoder_calls import EncoderCall, are_same
from playground.diagnosis.loops.report import Outcome
from playground.diagnosis.loops.texts import Row
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.models import Tokenizer
from playground.models.encoder_decoder.sessions import CROSS_CACHE, MASK, STATES, as_inputs, empty_input
from playground.models.runtime.session import Array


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

    def mistake(self, row: Row) -> Finding | None:
        """One that a replay would repeat."""
        call, previous = row.call, row.previous
        is_new_source = previous and any(previous.call.number < each.number < call.number for each in self._encoded)
        if is_new_source and row.parent and row.added and row.added[0] == row.ids[0] != row.parent.ids[-1]:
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
