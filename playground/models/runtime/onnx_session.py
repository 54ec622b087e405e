"""A graph opened by onnxruntime."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from playground.convert.names import KEEP, USE_LONG_ROPE
from playground.errors import PlaygroundError
from playground.models.machine import thread_count
from playground.models.runtime.onnx_adapter import (
    Binding,
    node_placement,
    read_weights_from,
    record_placement,
    stop_spinning_between_passes,
)
from playground.models.runtime.runtime_errors import why_it_cannot_open
from playground.models.runtime.session import Array, RunError, TensorSpec

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4
#: By default CUDA multiplies float32 in TF32, which keeps 10 of its 23 bits of fraction.
_FULL_PRECISION = {"CUDAExecutionProvider": {"use_tf32": "0"}}
_DTYPES = {"float": "float32", "double": "float64"}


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
        stop_spinning_between_passes(options)
        if provider != CPU:
            record_placement(options)
        if weights_folder:
            read_weights_from(options, weights_folder)
        try:
            source = path.read_bytes() if weights_folder else str(path)
            providers = [(name, _FULL_PRECISION.get(name, {})) for name in dict.fromkeys([provider, CPU])]
            self._session = ort.InferenceSession(source, options, providers, enable_fallback=False)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise PlaygroundError(why_it_cannot_open(error, provider, ort.__version__)) from None
        #: Empty unless another provider than the CPU was asked for.
        self.placement = node_placement(self._session) if provider != CPU else {}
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

    def bind(self, names: Sequence[str], buffers: Sequence[tuple[str, str, Array]]) -> Binding:
        return Binding(self._session, names, buffers)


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
