"""A stand-in for onnxruntime's IOBinding, which remembers what is bound to it."""

import ctypes
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from playground.errors import PlaygroundError


class WatchedBinding:
    def __init__(self, binding: Any) -> None:
        self.real = binding
        #: How to read each input. A loop may bind a buffer once, and write into it at each step.
        self._inputs: dict[str, Callable[[], Any]] = {}
        #: In the order in which `get_outputs` lists them.
        self._output_names: dict[str, None] = {}

    def feeds(self) -> dict[str, Any]:
        return {name: read() for name, read in self._inputs.items()}

    def outputs(self) -> dict[str, Any]:
        return dict(zip(self._output_names, self.real.get_outputs(), strict=True))

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self.real.bind_cpu_input(name, arr_on_cpu)
        self._inputs[name] = lambda: arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self.real.bind_ortvalue_input(name, ortvalue)
        self._inputs[name] = lambda: ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
    ) -> None:
        self.real.bind_input(name, device_type, device_id, element_type, shape, buffer_ptr)
        self._inputs[name] = partial(_at_address, device_type, element_type, tuple(shape), buffer_ptr)

    def bind_output(self, name: str, *arguments: Any, **options: Any) -> None:
        self.real.bind_output(name, *arguments, **options)
        self._output_names[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self.real.bind_ortvalue_output(name, ortvalue)
        self._output_names[name] = None

    def clear_binding_inputs(self) -> None:
        self.real.clear_binding_inputs()
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self.real.clear_binding_outputs()
        self._output_names = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "real"), name)


def _at_address(device: str, element_type: Any, shape: tuple[int, ...], address: int) -> Any:
    from onnx.helper import tensor_dtype_to_np_dtype

    if device.lower() != "cpu":
        raise PlaygroundError(f"Its tensors are on the device {device}, where they cannot be read.")
    dtype = np.dtype(tensor_dtype_to_np_dtype(element_type) if isinstance(element_type, int) else element_type)
    size = math.prod(shape) * dtype.itemsize
    memory = memoryview((ctypes.c_char * size).from_address(address) if size else b"")
    return np.frombuffer(memory, dtype).reshape(shape)
