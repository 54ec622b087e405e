"""One graph: how to build its inputs and read its outputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from playground.models.runtime.onnx_session import StopSwitch
from playground.models.runtime.session import Array, RunError, Session, TensorSpec


@dataclass(frozen=True)
class CacheSlot:
    """One tensor of the cache: it goes in as `past` and comes back as `present`."""

    past: TensorSpec
    present: str
    shape: tuple[int, ...]
    """The shape of an empty cache for one sequence."""
    row_axis: int | None
    time_axis: int | None
    """None for a state of fixed size, such as a convolution's or an SSM's."""

    @property
    def bytes_per_token(self) -> int:
        return 0 if self.time_axis is None else math.prod(filter(None, self.shape)) * self.past.dtype.itemsize

    def empty(self, rows: int) -> Array:
        shape = [size * rows if axis == self.row_axis else size for axis, size in enumerate(self.shape)]
        return np.zeros(shape, self.past.dtype)


@dataclass(frozen=True)
class ForwardCall:
    """What a forward pass is asked for. `ids` are whole sequences: the KV cache knows how many it has already seen."""

    ids: Array
    positions: Array
    outputs: tuple[str, ...]
    all_logits: bool
    long_rope: bool = False
    """The sequence is longer than `Graph.long_rope_after`, though this call may be for only its start."""
    stop: StopSwitch | None = None
    """Lets another thread end the pass early, where the KV cache is updated in place."""

    def row(self, index: int) -> "ForwardCall":
        return replace(self, ids=self.ids[index : index + 1], positions=self.positions[index : index + 1])


@dataclass(frozen=True)
class Graph:
    session: Session
    roles: Mapping[str, str]
    """The role of each input but the cache, such as "attention_mask", by the input's name."""
    outputs: Mapping[str, str]
    """The graph's own name for each output that we use: the logits, hidden states and residuals."""
    slots: tuple[CacheSlot, ...]
    fixed_rows: int | None = None
    fixed_length: int | None = None
    pads_left: bool = False
    token_axis: int = -1
    """The axis of the token ids, the mask and the position ids along which the text runs."""
    long_rope_after: int | None = None
    """Past this length, LongRoPE rotates every token differently, so the KV cache from before is of no use."""

    @property
    def kv_bytes_per_token(self) -> int:
        return sum(slot.bytes_per_token for slot in self.slots)

    def feeds(self, call: ForwardCall, start: int, mask: Array | None = None) -> dict[str, Array]:
        """Every input but the cache, for a forward pass over the tokens from `start` on. `mask` defaults to ones."""
        rows, end = call.ids.shape
        tokens = {
            "input_ids": call.ids[:, start:],
            "position_ids": call.positions[:, start:],
            "attention_mask": np.ones((rows, end), np.int64) if mask is None else mask,
            "token_type_ids": np.zeros((rows, end - start), np.int64),
        }
        if self.fixed_length or self.fixed_rows:
            tokens = {role: self._padded(values, end - start) for role, values in tokens.items()}
        laid_out = {
            role: _laid_out(tokens[role], len(self.session.inputs[name].shape), self.token_axis)
            for name, role in self.roles.items()
            if role in tokens
        }
        return {
            name: _fitted(
                self.session.inputs[name], laid_out[role] if role in tokens else _derived(role, tokens, call, start)
            )
            for name, role in self.roles.items()
        }

    def names(self, call: ForwardCall) -> tuple[str, ...]:
        return tuple(self.outputs[output] for output in call.outputs)

    def cropped(self, output: Array, call: ForwardCall, start: int) -> Array:
        """As float32 [rows, positions, width], without the padding."""
        rows, end = call.ids.shape
        if output.ndim == 0 or output.size == 0 or output.size // output.shape[-1] % (self.fixed_rows or rows):
            raise RunError(f"an output has the shape {list(output.shape)} for {rows} rows.")
        output = output.reshape(self.fixed_rows or rows, -1, output.shape[-1])[:rows]
        if self.fixed_length:
            output = output[:, start - end :] if self.pads_left else output[:, : end - start]
        return output.astype(np.float32, copy=False)

    def _padded(self, values: Array, count: int) -> Array:
        spare = (self.fixed_length or count) - count
        padded = np.pad(values, ((0, 0), (spare, 0) if self.pads_left else (0, spare)))
        return np.repeat(padded, self.fixed_rows or 1, axis=0)


def _derived(role: str, tokens: Mapping[str, Array], call: ForwardCall, start: int) -> Array:
    rows, count = tokens["input_ids"].shape
    match role:
        case "num_logits_to_keep":
            return np.array(0 if call.all_logits else 1)
        case "use_long_rope":
            return np.array(int(call.long_rope))
        case "use_cache_branch":
            return np.array(start > 0)
        case "beam_idx":
            return np.arange(rows)
        case "cache_position":
            return np.arange(start, start + count)
        case "past_length":
            return np.array(start)
        case "total_length":
            return np.array(start + count)
        case "last_index":
            return np.full(rows, start + count - 1)
        case _:
            return np.zeros((rows, count))


def _laid_out(values: Array, rank: int, token_axis: int) -> Array:
    """[rows, tokens] in an input of this rank, with the tokens on `token_axis` and any other axes of size 1."""
    if rank < 2 or token_axis < -rank or (rank, token_axis) in ((2, 1), (2, -1)):
        return values
    return np.moveaxis(values.reshape(len(values), *[1] * (rank - 2), -1), -1, token_axis)


def _fitted(port: TensorSpec, values: Array) -> Array:
    """In the dtype and rank that the graph declares. A graph may declare no rank at all."""
    rank = len(port.shape)
    if rank and rank != values.ndim:
        values = values.reshape(-1, *[1] * (rank - 1))
    return np.asarray(values, port.dtype, order="C")
