"""onnxruntime."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from playground.convert.names import KEEP
from playground.errors import PlaygroundError
from playground.models.machine import thread_count
from playground.models.runtime.hugepages import on_huge_pages
from playground.models.runtime.session import Array, RunError, TensorSpec

CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4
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


class OnnxSession:
    runtime = "onnxruntime"

    def __init__(self, path: Path, provider: str, weights_folder: Path | None = None) -> None:
        """`weights_folder` is where the graph's external data is, if that is not beside it."""
        ort = _runtime()
        options = ort.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = thread_count()
        # Threads spin between the operators of a run, but leave the cores to the page once it ends.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if weights_folder:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(weights_folder)
            )
        try:
            source = path.read_bytes() if weights_folder else str(path)
            providers = list(dict.fromkeys([provider, CPU]))
            with on_huge_pages():
                self._session = ort.InferenceSession(source, options, providers, enable_fallback=False)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise PlaygroundError(
                f"onnxruntime cannot open the model on {provider}: {RunError(error).cause} "
                "Export it again for this provider, or choose another with --provider."
            ) from None
        # A provider whose libraries are missing is dropped without an error.
        self.provider: str = self._session.get_providers()[0]
        optional = [port for port in self._session.get_overridable_initializers() if port.name == KEEP]
        self.inputs: Mapping[str, TensorSpec] = _ports([*self._session.get_inputs(), *optional])
        self.outputs: Mapping[str, TensorSpec] = _ports(self._session.get_outputs())
        self.metadata: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        try:
            return self._session.run(list(names), feeds)
        except Exception as error:
            raise RunError(error) from None

    def bind(self, names: Sequence[str], buffers: Sequence[tuple[str, str, Array]]) -> "Binding":
        return Binding(self._session, names, buffers)


class Binding:
    """Runs that read an input from a buffer and write an output to the same one, so that nothing is copied."""

    def __init__(self, session: Any, names: Sequence[str], buffers: Sequence[tuple[str, str, Array]]) -> None:
        self._session, self.names = session, names
        # The runtime is given bare addresses, which stay valid only while the arrays are held.
        self._buffers = buffers
        self._io = session.io_binding()
        self._release_outputs()
        for past, present, buffer in buffers:
            self._io.bind_input(past, *_place(buffer))
            self._io.bind_output(present, *_place(buffer))

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        try:
            for name, array in feeds.items():
                self._io.bind_input(name, *_place(array))
            self._session.run_with_iobinding(self._io)
            outputs = self._io.get_outputs_as_ortvaluevector()
            return [outputs[index].numpy().copy() for index in range(len(self.names))]
        except Exception as error:
            raise RunError(error) from None
        finally:
            self._release_outputs()

    def _release_outputs(self) -> None:
        """Or the next run would have to fit the shapes of the last."""
        for name in self.names:
            self._io.bind_output(name)


def _place(array: Array) -> tuple[Any, ...]:
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data


def _ports(declared: Sequence[Any]) -> dict[str, TensorSpec]:
    ports = {}
    for port in declared:
        element = port.type.removeprefix("tensor(").removesuffix(")")
        try:
            dtype = np.dtype(_DTYPES.get(element, element))
        except TypeError:
            dtype = np.dtype(object)
        ports[port.name] = TensorSpec(port.name, dtype, tuple("" if size is None else size for size in port.shape))
    return ports
