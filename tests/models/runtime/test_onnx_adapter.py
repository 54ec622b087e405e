"""What we rely on inside onnxruntime, tried on a toy graph. A failure here means: update onnx_adapter.py."""

import gc
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from playground import PlaygroundError
from playground.models.runtime.onnx_session import CPU, OnnxSession, describe_placement

GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
toy (float[2] past, float[n] x) => (float[2] present, float[n] negated, float[n] squared) {
    present = Add(past, weight)
    negated = Neg(x)
    squared = Mul(x, x)
}
"""


def floats(*values):
    return np.array(values, np.float32)


@pytest.fixture
def graph():
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(1, 10), "weight"))
    return model


@pytest.fixture
def session(graph, tmp_path):
    onnx.save(graph, tmp_path / "model.onnx")
    return OnnxSession(tmp_path / "model.onnx", CPU)


def test_an_input_and_an_output_can_share_one_of_our_arrays(session):
    state = floats(0, 0)
    binding = session.bind(["negated"], [("past", "present", state)])
    for _ in range(3):
        binding.run({"x": floats(1)})
    assert state.tolist() == [3, 30], "onnxruntime no longer reads and writes a bound address in place"


def test_outputs_come_in_the_order_asked_for_and_may_change_shape(session):
    binding = session.bind(["squared", "negated"], [("past", "present", floats(0, 0))])
    passes = [binding.run({"x": x}) for x in (floats(3), floats(4, 5))]
    assert [[output.tolist() for output in outputs] for outputs in passes] == [[[9], [-3]], [[16, 25], [-4, -5]]], (
        "get_outputs_as_ortvaluevector no longer gives outputs in the order in which they were bound"
    )


def test_an_output_outlives_later_passes_of_the_same_shape_and_the_session(graph, tmp_path):
    onnx.save(graph, tmp_path / "model.onnx")
    binding = OnnxSession(tmp_path / "model.onnx", CPU).bind(["negated"], [("past", "present", floats(0, 0))])
    inputs = [floats(number, 2 * number) for number in (1, 2, 3)]
    outputs = [binding.run({"x": x})[0] for x in inputs]
    del binding
    gc.collect()
    assert np.array_equal(outputs, [[-1, -2], [-2, -4], [-3, -6]]), "OrtValue.numpy no longer keeps its memory alive"
    assert np.array_equal(inputs, [[1, 2], [2, 4], [3, 6]])


def test_a_provider_that_takes_no_node_is_not_said_to_run_the_graph(graph, tmp_path):
    onnx.save(graph, tmp_path / "model.onnx")
    session = OnnxSession(tmp_path / "model.onnx", "AzureExecutionProvider")  # It has no ordinary operators.
    assert session.placement == {CPU: {"Add": 1, "Neg": 1, "Mul": 1}}, "get_provider_graph_assignment_info changed"
    assert session.provider == CPU


@pytest.mark.parametrize(
    ("placement", "sentence"),
    [
        ({CPU: Counter(Add=3)}, "GPU runs none of this model: all of it runs on the CPU."),
        ({"GPU": Counter(Add=3)}, "GPU runs all 3 of the graph's nodes."),
        (
            {"GPU": Counter(Add=3), CPU: Counter(Shape=1, MatMul=2)},
            "GPU runs 3 of the graph's 6 nodes. The CPU runs the rest: 2 MatMul, 1 Shape.",
        ),
    ],
)
def test_the_placement_is_put_into_words(placement, sentence):
    assert describe_placement("GPU", placement) == sentence


def test_weights_are_read_from_another_folder(graph, tmp_path):
    (tmp_path / "weights").mkdir()
    onnx.save(graph, tmp_path / "weights/model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    moved = (tmp_path / "weights/model.onnx").rename(tmp_path / "model.onnx")
    session = OnnxSession(moved, CPU, weights_folder=tmp_path / "weights")
    assert session.run({"past": floats(0, 0), "x": floats(1)}, ["present"])[0].tolist() == [1, 10]


def test_cuda_is_asked_for_full_float32(monkeypatch):
    opened = Mock(side_effect=RuntimeError("There is no GPU here."))
    monkeypatch.setattr("onnxruntime.InferenceSession", opened)
    with pytest.raises(PlaygroundError, match="no GPU"):
        OnnxSession(Path("model.onnx"), "CUDAExecutionProvider")
    assert opened.call_args.args[2] == [("CUDAExecutionProvider", {"use_tf32": "0"}), ("CPUExecutionProvider", {})]
