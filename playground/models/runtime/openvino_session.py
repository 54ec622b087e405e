"""A graph opened by OpenVINO, which is made to compute in float32."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from playground.convert.files import DOWNLOAD_AGAIN
from playground.convert.names import HEAD_INPUT, GraphSurvey
from playground.errors import PlaygroundError
from playground.models.machine import thread_count
from playground.models.runtime.session import Array, RunError, TensorSpec

_CONVERTER = "openvino.tools.ovc"
# By default, OpenVINO computes in bfloat16 where the processor can, and keeps the cache and activations in 8 bits.
_EXACT = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
_PRECISIONS = {"f32": "fp32", "f16": "fp16", "bf16": "bf16", "i8": "int8", "u8": "int8", "i4": "int4", "u4": "int4"}
_AFTER_THE_HEAD = {"Result", "Convert", "Reshape", "Add", "Multiply", "Divide", "Tanh"}


def _runtime() -> Any:
    if "openvino" in sys.modules:
        return import_module("openvino")
    # Importing its converter sends a usage report, so that waits until somebody calls it.
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        runtime: Any = import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
    runtime.convert_model = lambda *given, **named: import_module(_CONVERTER).convert_model(*given, **named)
    return runtime


class OpenVinoSession:
    runtime = "OpenVINO"
    provider = "CPU"

    def __init__(self, path: Path, weights: Path) -> None:
        try:
            ov = _runtime()
        except ImportError:
            raise PlaygroundError(
                f"{path} is an OpenVINO model, and OpenVINO is not installed. Add it with `pip install openvino`, "
                "which is this package's extra `openvino`."
            ) from None
        core = ov.Core()
        try:
            model = core.read_model(path, weights)
        except RuntimeError as error:
            raise PlaygroundError(
                f"{path} or its .bin is truncated, damaged or not OpenVINO IR ({_cause(error)}). {DOWNLOAD_AGAIN}"
            ) from None
        try:
            _name_ports(model)
            self.was_stateful = bool(model.get_sinks())
            self.survey = GraphSurvey(_precision(model), weights.stat().st_size, heads=_expose_head_inputs(ov, model))
            _take_state_out(ov, model)
            compiled = core.compile_model(model, self.provider, _EXACT | {"INFERENCE_NUM_THREADS": thread_count()})
        except RuntimeError as error:
            raise PlaygroundError(f"OpenVINO cannot compile {path} ({_cause(error)}). Export it again.") from None
        self._request = compiled.create_infer_request()
        self.inputs: Mapping[str, TensorSpec] = _ports(model.inputs)
        self.outputs: Mapping[str, TensorSpec] = _ports(model.outputs)

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        try:
            results = self._request.infer(dict(feeds), share_outputs=True)
            return [np.array(results[name]) for name in names]
        except RuntimeError as error:
            raise RunError(_cause(error)) from None


def _name_ports(model: Any) -> None:
    for kind, ports in (("input", model.inputs), ("output", model.outputs)):
        for number, port in enumerate(ports):
            if not port.get_names():
                port.get_tensor().set_names({f"{kind}_{number}"})


def _take_state_out(ov: Any, model: Any) -> None:
    """Make each variable an input and an output. State that stays inside cannot be cut back, copied or shared."""
    reads = {node.get_variable_id(): node for node in model.get_ops() if node.get_type_name() == "ReadValue"}
    for number, write in enumerate(model.get_sinks()):
        variable = model.get_variable_by_id(write.get_variable_id())
        read, declared = reads[write.get_variable_id()].output(0), variable.get_info()
        past = ov.opset13.parameter(declared.data_shape, read.get_element_type())
        past.output(0).get_tensor().set_names({f"past.{number}"})
        for reader in read.get_target_inputs():
            reader.replace_source_output(past.output(0))
        model.add_parameters([past])
        _add_output(ov, model, write.input_value(0), f"present.{number}")
        model.remove_sink(write)
        model.remove_variable(variable)
    model.validate_nodes_and_infer_types()


def _expose_head_inputs(ov: Any, model: Any) -> dict[str, str]:
    exposed: dict[str, str] = {}
    for name, output in zip(_ports(model.outputs), model.outputs, strict=True):
        node = output.get_node()
        while node.get_type_name() in _AFTER_THE_HEAD:
            node = node.input_value(0).get_node()
        if node.get_type_name() == "MatMul" and "present" not in name:
            exposed[name] = HEAD_INPUT + (f".{len(exposed)}" if exposed else "")
            _add_output(ov, model, node.input_value(0), exposed[name])
    return exposed


def _add_output(ov: Any, model: Any, value: Any, name: str) -> None:
    result = ov.opset13.result(value)
    result.output(0).get_tensor().set_names({name})
    model.add_results([result])


def _precision(model: Any) -> str:
    counts: Counter[str] = Counter()
    for node in model.get_ops():
        kind = node.get_type_name() == "Constant" and _PRECISIONS.get(node.get_element_type().get_type_name())
        if kind:
            counts[kind] += int(np.prod(list(node.shape)))
    return max(counts, key=counts.__getitem__, default="fp32")


def _ports(declared: Sequence[Any]) -> dict[str, TensorSpec]:
    ports = {}
    for port in declared:
        # A port has many names, and tracing leaves numbers among them.
        name = min(port.get_names(), key=lambda name: (name.isdecimal(), name != "logits", -len(name), name))
        shape = port.get_partial_shape()
        sizes = tuple(size.get_length() if size.is_static else "" for size in shape) if shape.rank.is_static else ()
        ports[name] = TensorSpec(name, np.dtype(port.get_element_type().to_dtype()), sizes)
    return ports


def _cause(error: Exception) -> str:
    """Its messages start with the C++ files that they passed through."""
    return (str(error).strip().splitlines() or [""])[-1][:300]
