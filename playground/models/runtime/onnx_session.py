"""A graph opened by onnxruntime.

All that relies on its insides is here: binding by address, and session options named by strings. When a new onnxruntime
breaks one of these, tests/models/runtime/test_onnx_adapter.py says which.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from playground.convert.names import KEEP, USE_LONG_ROPE
from playground.errors import PlaygroundError
from playground.models.machine import thread_count
from playground.models.runtime.session import Array, RunError, TensorSpec, plain_cause

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4
#: By default CUDA multiplies float32 in TF32, which keeps 10 of its 23 bits of fraction.
_FULL_PRECISION = {"CUDAExecutionProvider": {"use_tf32": "0"}}
_DTYPES = {"float": "float32", "double": "float64"}
_UPGRADE = "Upgrade onnxruntime (pip install -U onnxruntime)"


def _runtime() -> Any:
    # Read when the library loads, so the call below would come too late for its first event.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def find_provider(wanted: str | None) -> str:
    """An execution provider by its full name or a short one, such as "cuda"."""
    available = _runtime().get_available_providers()
    for provider in available:
        if (wanted or CPU).lower() in (provider.lower(), provider.lower().removesuffix("executionprovider")):
            return provider
    raise PlaygroundError(
        f"This onnxruntime has no execution provider {wanted!r}. Choose from {', '.join(available)}, "
        "or install a build that has it, such as onnxruntime-gpu."
    )


def describe_placement(provider: str, placement: Mapping[str, Counter[str]]) -> str:
    """A sentence on how much of a graph runs on the provider that the user asked for."""
    taken = placement.get(provider, Counter()).total()
    left = placement.get(CPU, Counter())
    if not taken:
        return f"{provider} runs none of this model: all of it runs on the CPU."
    if not left:
        return f"{provider} runs all {taken:,} of the graph's nodes."
    kinds = ", ".join(f"{count:,} {operator}" for operator, count in left.most_common(5))
    return (
        f"{provider} runs {taken:,} of the graph's {taken + left.total():,} nodes. "
        f"The CPU runs the rest: {kinds}{', and others' if len(left) > 5 else ''}."
    )


class OnnxSession:
    runtime = "onnxruntime"

    def __init__(
        self, path: Path, provider: str, weights_folder: Path | None = None, shapes_repeat: bool = False
    ) -> None:
        """`weights_folder` is where the graph's external data is, if that is not beside it.

        Unless the inputs' `shapes_repeat` from step to step, a plan of memory for each would never be used again.
        """
        ort = _runtime()
        options = ort.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = thread_count()
        options.enable_mem_pattern = shapes_repeat
        # Threads still spin between the operators of a forward pass, but leave the cores to the page once it ends.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if provider != CPU:
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        if weights_folder:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(weights_folder)
            )
        try:
            source = path.read_bytes() if weights_folder else str(path)
            providers = [(name, _FULL_PRECISION.get(name, {})) for name in dict.fromkeys([provider, CPU])]
            self._session = ort.InferenceSession(source, options, providers, enable_fallback=False)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise PlaygroundError(why_it_cannot_open(error, provider, ort.__version__)) from None
        #: For each provider that runs part of the graph, its nodes by operator. Empty if only the CPU was asked for.
        self.placement: dict[str, Counter[str]] = {}
        for part in self._session.get_provider_graph_assignment_info() if provider != CPU else ():
            self.placement.setdefault(part.ep_name, Counter()).update(node.op_type for node in part.get_nodes())
        # A provider whose libraries are missing, or that takes none of the nodes, is passed over without an error.
        self.provider: str = provider if provider in self.placement else CPU
        optional = [
            tensor for tensor in self._session.get_overridable_initializers() if tensor.name in (KEEP, USE_LONG_ROPE)
        ]
        self.inputs: Mapping[str, TensorSpec] = tensor_specs([*self._session.get_inputs(), *optional])
        self.outputs: Mapping[str, TensorSpec] = tensor_specs(self._session.get_outputs())
        self.metadata: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        try:
            return self._session.run(list(names), feeds)
        except Exception as error:
            raise RunError(error) from None

    def bind(self, names: Sequence[str], buffers: Sequence[tuple[str, str, Array]]) -> "Binding":
        return Binding(self._session, names, buffers)


class StopSwitch:
    """Lets another thread stop a forward pass, which then fails after the operator that it is in."""

    def __init__(self) -> None:
        self.options = _runtime().RunOptions()

    def stop(self) -> None:
        self.options.terminate = True


class Binding:
    """Forward passes that read the past KV state from our arrays and write the present to the same ones, uncopied.

    `buffers` holds (input name, output name, array). `names` are the other outputs, which `run` returns in order.
    They lie in the runtime's own memory, so copy what is to be kept for long.
    """

    def __init__(self, session: Any, names: Sequence[str], buffers: Sequence[tuple[str, str, Array]]) -> None:
        self._session, self.names = session, names
        # The runtime is given bare addresses, which stay valid only while the arrays are held.
        self._buffers = buffers
        self._inputs: dict[str, Array] = {}
        self._io = session.io_binding()
        self._release_outputs()  # First, since outputs come back in the order in which they were first bound.
        for past, present, buffer in buffers:
            self._io.bind_input(past, *_address(buffer))
            self._io.bind_output(present, *_address(buffer))

    def run(self, feeds: Mapping[str, Array], switch: StopSwitch | None = None) -> list[Array]:
        try:
            for name, array in feeds.items():
                self._feed(name, array)
            self._session.run_with_iobinding(self._io, switch.options if switch else None)
            outputs = self._io.get_outputs_as_ortvaluevector()
            return [outputs[index].numpy() for index in range(len(self.names))]
        except Exception as error:
            raise RunError(error) from None
        finally:
            self._release_outputs()

    def _feed(self, name: str, values: Array) -> None:
        """Most inputs keep their shape from step to step, and writing over one is quicker than binding another."""
        bound = self._inputs.get(name)
        if bound is not None and bound.shape == values.shape:
            bound[...] = values
        else:
            bound = values.copy()
            self._io.bind_input(name, *_address(bound))
            self._inputs[name] = bound

    def _release_outputs(self) -> None:
        """Otherwise the next pass would have to give outputs of the same shapes as the last."""
        for name in self.names:
            self._io.bind_output(name)


def _address(array: Array) -> tuple[Any, ...]:
    """The arguments that bind an array by its address: device, device id, element type, shape and pointer."""
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data


def tensor_specs(declared: Sequence[Any]) -> dict[str, TensorSpec]:
    specs = {}
    for tensor in declared:
        element = tensor.type.removeprefix("tensor(").removesuffix(")")
        try:
            dtype = np.dtype(_DTYPES.get(element, element))
        except TypeError:
            dtype = np.dtype(object)
        specs[tensor.name] = TensorSpec(
            tensor.name, dtype, tuple("" if size is None else size for size in tensor.shape)
        )
    return specs


def why_it_cannot_open(error: object, provider: str, version: str) -> str:
    """The cause and the way out, for an error from opening a graph with this `version` of onnxruntime."""
    text = " ".join(str(error).split())
    if found := re.search(r"IR version: (\d+), max supported IR version: (\d+)", text):
        return (
            f"The model is too new: its file has ONNX IR version {found[1]}, and onnxruntime {version} reads up to "
            f"{found[2]}. {_UPGRADE}, or save the model with ir_version={found[2]}."
        )
    if found := re.search(r"Opset (\d+) is under development.* domain (\S+) is till opset (\d+)", text):
        return (
            f"The model is too new: it uses opset {found[1]} of {found[2]}, and onnxruntime {version} runs up to "
            f"{found[3]}. {_UPGRADE}, or export the model with opset {found[3]} or lower."
        )
    if found := re.search(r"No Op registered for (\S+) with|(\S+)\(-?\d+\) is not a registered function/op", text):
        return (
            f"The model uses the operator {found[1] or found[2]}, which onnxruntime {version} does not have. "
            f"{_UPGRADE}, or export the model with standard operators."
        )
    return (
        f"onnxruntime cannot open the model on {provider}: {plain_cause(error)} "
        "Export it again for this provider, or choose another with --provider."
    )
