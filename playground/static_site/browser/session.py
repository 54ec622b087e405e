"""A graph that onnxruntime-web runs, behind the interface of every session."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from playground.models.runtime.session import Array, RunError, TensorSpec


@dataclass(eq=False)
class BrowserSession:
    runtime = "onnxruntime-web"
    provider = "WebAssembly"

    #: The name of the graph's file.
    graph: str
    inputs: Mapping[str, TensorSpec] = field(default_factory=dict)
    outputs: Mapping[str, TensorSpec] = field(default_factory=dict)

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        import browser_host
        from pyodide.ffi import JsException, to_js

        described = [{"name": name, "type": array.dtype.name, "shape": array.shape} for name, array in feeds.items()]
        data = to_js([array.tobytes() for array in feeds.values()])
        try:
            outputs = browser_host.runGraph(self.graph, json.dumps(described), data, json.dumps(names))
        except JsException as error:
            raise (MemoryError() if error.name == "RangeError" else RunError(error.message)) from None
        return [np.frombuffer(each.data.to_memoryview(), each.type).reshape(tuple(each.shape)) for each in outputs]
