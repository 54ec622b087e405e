"""One call of a watched session, with each input and output put under its role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from playground.convert.names import LOGITS, GraphSurvey
from playground.diagnosis.loops.digests import CacheLayout
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry
from playground.models.config import ModelConfig
from playground.models.runtime.graph import Graph
from playground.models.runtime.onnx_session import tensor_specs
from playground.models.runtime.session import Array
from playground.models.runtime.signature import check_named, read_signature


@dataclass(frozen=True, eq=False)
class Call:
    #: Counted from 1.
    number: int
    #: [rows, new tokens]
    ids: Array
    #: [rows or 1, columns]
    mask: Array | None
    positions: Array | None
    #: Empty if the graph takes no past, or is told to ignore it.
    past: list[Array]
    #: Empty if the call failed, or did not ask for them.
    present: list[Array]
    #: [rows, new tokens or 1, vocab]
    logits: Array | None
    has_failed: bool


class _DeclaredTensors:
    """A user's session as `read_signature` wants it."""

    runtime, provider = "onnxruntime", ""

    def __init__(self, session: Any) -> None:
        self.inputs: Mapping[str, Any] = tensor_specs(session.get_inputs())
        self.outputs: Mapping[str, Any] = tensor_specs(session.get_outputs())

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        raise AssertionError("Watching never runs the model.")


def read_graph(session: Any, inputs: Mapping[str, str]) -> Graph:
    # The head count and size are only needed to make an empty cache, which the user's loop does itself.
    config = ModelConfig(None, None, kv_heads=1, head_size=1, eos_ids=None, bos_id=None, is_genai=False)
    entry = CatalogueEntry("watched", inputs=dict(inputs))
    declared = _DeclaredTensors(session)
    check_named(inputs, declared.inputs, "`inputs`")
    return read_signature(declared, entry, config, GraphSurvey("", 0))


def read_call(
    number: int, graph: Graph, layout: CacheLayout | None, feeds: Mapping[str, Any], outputs: Mapping[str, Any] | None
) -> Call:
    """`outputs` is None if the call failed."""
    fed = {role: _array(feeds[name]) for name, role in graph.roles.items() if name in feeds}
    ids = _rows(fed["input_ids"])
    mask, positions = (_rows(fed[role]) if role in fed else None for role in ("attention_mask", "position_ids"))
    past, present, logits = [], [], None
    if layout and graph.slots and fed.get("use_cache_branch", np.True_).all():
        past = [_array(feeds[name]) for name in layout.pasts]
    if layout and outputs and all(name in outputs for name in layout.presents):
        present = [_array(outputs[name]) for name in layout.presents]
    if outputs and graph.outputs[LOGITS] in outputs:
        logits = _array(outputs[graph.outputs[LOGITS]])
        logits = logits.reshape(len(ids), -1, logits.shape[-1])
    return Call(number, ids, mask, positions, past, present, logits, has_failed=outputs is None)


def _array(value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "device_name"):  # An OrtValue
        if value.device_name().lower() != "cpu":
            raise PlaygroundError(f"Its tensors are on the device {value.device_name()}, where they cannot be read.")
        value = value.numpy()
    return np.asarray(value)


def _rows(values: Array) -> Array:
    """Tokens are on the last axis, and every other axis counts sequences. A copy, as loops reuse their buffers."""
    return values.reshape(-1, values.shape[-1] if values.ndim else 1).copy()
