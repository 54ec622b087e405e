"""Everything that relies on the insides of onnxruntime: binding by address, and session options named by strings.

When a new onnxruntime breaks one of these, tests/models/runtime/test_onnx_adapter.py says which.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from playground.models.runtime.session import Array, RunError


def stop_spinning_between_passes(options: Any) -> None:
    """Threads still spin between the operators of a forward pass, but leave the cores to the page once it ends."""
    options.add_session_config_entry("session.force_spinning_stop", "1")


def read_weights_from(options: Any, folder: Path) -> None:
    """Where a graph that is given as bytes finds its external data."""
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))


def record_placement(options: Any) -> None:
    """Needed for `node_placement`."""
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")


def node_placement(session: Any) -> dict[str, Counter[str]]:
    """For each execution provider that runs part of the graph, how many nodes of each operator it was given."""
    placement: dict[str, Counter[str]] = {}
    for part in session.get_provider_graph_assignment_info():
        placement.setdefault(part.ep_name, Counter()).update(node.op_type for node in part.get_nodes())
    return placement


class StopSwitch:
    """Lets another thread stop a forward pass, which then fails after the operator that it is in."""

    def __init__(self) -> None:
        import onnxruntime

        self.options = onnxruntime.RunOptions()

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
