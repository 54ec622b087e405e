"""Running the encoder, and presenting the decoder's graph as one that needs nothing but tokens."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from playground.errors import PlaygroundError
from playground.models.encoder_decoder.source import SpeechSourceReader, TextSourceReader
from playground.models.runtime.decoder import Decoder
from playground.models.runtime.graph import ForwardCall
from playground.models.runtime.session import Array, Session, TensorSpec

STATES, MASK = "encoder_hidden_states", "encoder_attention_mask"
#: The keys and values that cross-attention reads, which depend on the source alone.
CROSS_CACHE = re.compile(r"(past_key_values|present)\.\d+\.encoder\.(key|value)")


class BoundSession:
    """A decoder's session that feeds the source's inputs itself, and declares only the others."""

    def __init__(self, session: Session, encoded: Mapping[str, Array]) -> None:
        """`encoded` holds the values for one row. A cross cache that it lacks is fed empty."""
        self.session, self.runtime, self.provider = session, session.runtime, session.provider
        own = [port for port in session.inputs.values() if is_of_source(port.name)]
        self.inputs: Mapping[str, TensorSpec] = {name: port for name, port in session.inputs.items() if port not in own}
        self.outputs: Mapping[str, TensorSpec] = {
            name: port for name, port in session.outputs.items() if not is_of_source(name)
        }
        self._feeds = {port.name: np.asarray(encoded.get(port.name, empty_input(port)), port.dtype) for port in own}
        self._for_each_row = [port.name for port in own if port.shape[:1] != (1,)]

    @property
    def bytes_per_row(self) -> int:
        """How much of the source must be repeated for each row of a batch."""
        return sum(self._feeds[name].nbytes for name in self._for_each_row)

    @property
    def cross_cache(self) -> dict[str, Array]:
        return {name: value for name, value in self._feeds.items() if CROSS_CACHE.fullmatch(name)}

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        rows = len(feeds["input_ids"])
        repeated = {name: self._feeds[name].repeat(rows, axis=0) for name in self._for_each_row if rows > 1}
        return self.session.run({**self._feeds, **repeated, **feeds}, names)


@dataclass(frozen=True)
class Encoder:
    session: Session
    reader: TextSourceReader | SpeechSourceReader

    def encode(self, values: Array, decoder: Decoder, masks: tuple[Array, Array] | None = None) -> dict[str, Array]:
        """Every input of the decoder that depends on the source. `masks` are the encoder's and the decoder's."""
        mask = masks[0][None] if masks else np.ones((1, values.shape[-1]), np.int64)
        feeds = {
            name: np.asarray(mask if name == "attention_mask" else values[None], port.dtype)
            for name, port in self.session.inputs.items()
        }
        # A graph that was converted here gives the cross cache itself.
        if cross := cross_outputs(self.session):
            return as_inputs(cross, self.session.run(feeds, cross))
        (states,) = self.session.run(feeds, list(self.session.outputs)[:1])
        encoded = {STATES: states, MASK: masks[1][None] if masks else np.ones(states.shape[:2], np.int64)}
        return encoded | _cross_cache(decoder, encoded)


def bind(decoder: Decoder, encoded: Mapping[str, Array]) -> Decoder:
    """The same graphs for another source."""
    first = replace(decoder.first, session=BoundSession(whole(decoder.first.session), encoded))
    later = replace(decoder.later, session=BoundSession(whole(decoder.later.session), encoded))
    return replace(decoder, first=first, later=first if decoder.later is decoder.first else later)


def whole(session: Session) -> Session:
    """The session with all its inputs."""
    return session.session if isinstance(session, BoundSession) else session


def _cross_cache(decoder: Decoder, encoded: Mapping[str, Array]) -> dict[str, Array]:
    """An export computes it in a first pass. Its later passes give it back empty, or not at all."""
    graph, session = decoder.first, whole(decoder.first.session)
    if not any(map(CROSS_CACHE.fullmatch, whole(decoder.later.session).inputs)):
        return {}
    cross = cross_outputs(session)
    if not cross:
        raise PlaygroundError(
            "The decoder's graph takes a cross-attention cache, and nothing here computes one. "
            "Put decoder_model.onnx beside it, or export the model again."
        )
    one_token = np.zeros((1, 1), np.int64)
    feeds = graph.feeds(ForwardCall(one_token, one_token, (), all_logits=False), start=0)
    feeds |= {slot.past.name: slot.empty(1) for slot in graph.slots}
    return as_inputs(cross, BoundSession(session, encoded).run(feeds, cross))


def is_of_source(name: str) -> bool:
    return name in (STATES, MASK) or bool(CROSS_CACHE.fullmatch(name))


def cross_outputs(session: Session) -> list[str]:
    return [name for name in session.outputs if CROSS_CACHE.fullmatch(name)]


def as_inputs(outputs: Sequence[str], values: Sequence[Array]) -> dict[str, Array]:
    return {name.replace("present", "past_key_values"): value for name, value in zip(outputs, values, strict=True)}


def empty_input(port: TensorSpec) -> Array:
    return np.zeros([1, *(size if isinstance(size, int) else 0 for size in port.shape[1:])])
