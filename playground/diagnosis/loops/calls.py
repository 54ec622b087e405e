"""What is kept of each call of a watched session: its small inputs whole, and samples of its cache and its logits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playground.convert.names import LOGITS, GraphSurvey
from playground.diagnosis.loops.encoder_calls import EncoderCall
from playground.diagnosis.loops.sketches import CacheLayout, CacheSketch
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry
from playground.models.config import ModelConfig
from playground.models.encoder_decoder.sessions import BoundSession, is_of_source
from playground.models.runtime.graph import Graph
from playground.models.runtime.onnx_session import tensor_specs
from playground.models.runtime.session import Array, RunError
from playground.models.runtime.signature import check_named, read_signature

#: About this many of the logits are kept for each token.
_SAMPLED_LOGITS = 64
#: A tensor of floats is recognised by about this many of its values.
_SAMPLED_FLOATS = 512
_MAX_BYTES = 2**31


@dataclass(frozen=True, eq=False)
class Call:
    #: Counted from 1.
    number: int
    graph: Graph
    #: Every input but the cache, by name.
    inputs: Mapping[str, Array]
    #: [rows, new tokens]
    ids: Array
    #: [rows or 1, columns]
    mask: Array | None
    positions: Array | None
    past: CacheSketch | None
    #: How many slots of the past come before the new tokens.
    cached: int
    #: The new tokens' entries, if the loop asked for them.
    present: CacheSketch | None = None
    #: [rows, new tokens or 1, a sample of the vocabulary], if the loop asked for them.
    logits: Array | None = None
    error: str | None = None

    @property
    def source_names(self) -> list[str]:
        """The inputs that come from an encoder."""
        return [name for name in self.graph.session.inputs if is_of_source(name)]

    @property
    def ignores_past(self) -> bool:
        """A merged graph is told to."""
        branch = self.inputs.get(self.name_of("use_cache_branch") or "")
        return branch is not None and not branch.any()

    def name_of(self, role: str) -> str | None:
        return next((name for name, its_role in self.graph.roles.items() if its_role == role), None)


class UsersSession:
    """A user's InferenceSession as a `Session`."""

    runtime, provider = "onnxruntime", ""

    def __init__(self, session: Any) -> None:
        self._session = session
        self.inputs: Mapping[str, Any] = tensor_specs(session.get_inputs())
        self.outputs: Mapping[str, Any] = tensor_specs(session.get_outputs())

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        import onnxruntime

        options = onnxruntime.RunOptions()
        options.log_severity_level = 4  # Some experiments are meant to fail.
        try:
            return list(self._session.run(list(names), dict(feeds), options))
        except Exception as error:  # onnxruntime's errors share no narrower class.
            raise RunError(error) from None


class CallReader:
    def __init__(self) -> None:
        self.layout: CacheLayout | None = None
        self._kept: dict[object, Array] = {}
        self._bytes = 0

    def before_run(self, number: int, graph: Graph, feeds: Mapping[str, Any]) -> Call:
        """Copies, taken first, since the loop reuses its buffers and the graph may write into the past."""
        layout, ports = self.layout, graph.session.inputs  # The ports leave out the optional inputs.
        pasts = layout.pasts if layout and graph.slots else []
        inputs = {}
        for name in (name for name in feeds if name not in pasts):
            value = _array(feeds[name], getattr(ports.get(name), "dtype", None))
            inputs[name] = self._shared_copy(value) if is_of_source(name) else value.copy()
        fed = {graph.roles[name]: _rows(name, inputs[name], graph.token_axis) for name in inputs if name in graph.roles}
        ids, mask = fed["input_ids"], fed.get("attention_mask")
        past, width = None, 0
        if layout and pasts:
            tensors = [_array(feeds[name]) for name in pasts]
            width = layout.width(tensors)
            shown = np.flatnonzero(mask.any(axis=0))[: -ids.shape[1]] if mask is not None else np.zeros(0)
            past = layout.sketch(tensors, slice(None), min(int(shown[-1]), width - 1) if len(shown) else width - 1)
        return Call(number, graph, inputs, ids, mask, fed.get("position_ids"), past, width)

    def encoder_call(self, number: int, session: UsersSession, feeds: Any, outputs: Mapping[str, Any]) -> EncoderCall:
        inputs = {name: self._shared_copy(_array(feeds[name], port.dtype)) for name, port in session.inputs.items()}
        copies = {name: self._shared_copy(_array(value)) for name, value in outputs.items()}
        return EncoderCall(number, session, inputs, copies)

    def _shared_copy(self, tensor: Array) -> Array:
        """One copy of each large tensor that a loop feeds again and again, such as an encoder's output."""
        step = (tensor.size // _SAMPLED_FLOATS) | 1 if tensor.dtype.kind == "f" else 1
        key = tensor.shape, tensor.dtype, tensor.flat[::step].tobytes()
        if key not in self._kept:
            if self._bytes + tensor.nbytes > _MAX_BYTES:
                raise PlaygroundError(f"The sources so far fill the {_MAX_BYTES >> 30} GB that are kept. Watch fewer.")
            self._bytes += tensor.nbytes
            self._kept[key] = tensor.copy()
        return self._kept[key]


def read_graph(session: UsersSession, inputs: Mapping[str, str]) -> Graph:
    # Where the graph does not declare the head count and size, they are read from the loop's own cache.
    config = ModelConfig(None, None, kv_heads=1, head_size=1, eos_ids=None, bos_id=None, is_genai=False)
    check_named(inputs, session.inputs, "`inputs`")
    entry = CatalogueEntry("watched", inputs=dict(inputs))
    # What comes from an encoder gets no role, and is no part of the cache.
    return replace(read_signature(BoundSession(session, {}), entry, config, GraphSurvey("", 0)), session=session)


def after_run(call: Call, layout: CacheLayout | None, outputs: Mapping[str, Any]) -> Call:
    (rows, new), cached, present, logits = call.ids.shape, call.cached, None, None
    if layout and all(name in outputs for name in layout.presents):
        tensors = [_array(outputs[name]) for name in layout.presents]
        returned = layout.width(tensors)
        # GroupQueryAttention counts the mask's ones to find the end of the cache, which may be a longer buffer.
        if returned != cached + new and call.mask is not None:
            counted = int(np.count_nonzero(call.mask, axis=1).max()) - new
            cached = counted if 0 <= counted <= cached else cached
        start = min(cached, returned - new)
        present = layout.sketch(tensors, slice(start, start + new), start + new - 1) if start >= 0 else None
    if call.graph.outputs[LOGITS] in outputs:
        whole = _array(outputs[call.graph.outputs[LOGITS]])
        logits = sampled(whole.reshape(rows, -1, whole.shape[-1]))
    return replace(call, cached=cached, present=present, logits=logits)


def sampled(logits: Array) -> Array:
    return logits[..., :: max(1, logits.shape[-1] // _SAMPLED_LOGITS)].copy()


def _array(value: Any, dtype: Any = None) -> Array:
    """`dtype` is for a list, which has none of its own."""
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "device_name"):  # An OrtValue
        if value.device_name().lower() != "cpu":
            raise PlaygroundError(f"Its tensors are on the device {value.device_name()}, where they cannot be read.")
        return np.asarray(value.numpy())
    return np.asarray(value, dtype)


def _rows(name: str, values: Array, token_axis: int) -> Array:
    """[sequences, tokens]"""
    if not values.size or values.dtype.kind in "OSU":
        raise PlaygroundError(f"Its input {name} holds no numbers.")
    tokens = np.moveaxis(values, token_axis, -1) if values.ndim > 1 and token_axis != -1 else np.atleast_1d(values)
    return tokens.reshape(-1, tokens.shape[-1])
