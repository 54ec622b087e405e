"""What loading checks about a graph, beyond its names: which output is the logits, and how it reads its tokens.

`rank-three-no-cache` is a tiny GPT-2 with the inputs and outputs of the ONNX Model Zoo's, traced by PyTorch.
Its `expected.npz` holds transformers' outputs. The `genai-*` samples come from `make_genai_samples.py`.
"""

import numpy as np
import onnx
import pytest

import playground
from playground.models.runtime.session import plain_cause
from tests.models.runtime.test_graphs import HEAD, IDS, TABLE, head, read, running_sum, toy
from tests.models.support import assert_steps_like, expected, refusal, sample


def test_the_model_zoos_gpt2_opens_as_it_is():
    model = playground.load(sample("rank-three-no-cache"))
    assert model.warnings == ()
    assert_steps_like(model, *expected("rank-three-no-cache"))


@pytest.mark.parametrize("name", ["genai-gemma2-window", "genai-qwen2-window"])
def test_sliding_window_layers_from_onnxruntime_genai_match_transformers_past_the_window(name):
    graph = onnx.load(sample(name) / "model.onnx", load_external_data=False).graph
    assert "sliding_window_cache" in {attribute.name for node in graph.node for attribute in node.attribute}
    model = playground.load(sample(name))
    assert (model.warnings, "cache" in model.info.missing) == ((), False)
    assert_steps_like(model, *expected(name))
    assert "Not tested: eviction" in repr(playground.compare(model, prompt=[3, 4, 5], cache=True))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        (("a", "b"), 0),
        (("n", 1), 0),
        (("a", "b", "c"), 2),
        (("a", "b", "c"), 1),
        ((1, 1, "n"), 2),
        (("a", "n", 1), 1),
    ],
)
def test_tokens_go_on_the_axis_along_which_the_graph_reads_them(shape, axis, tmp_path):
    model = playground.load(toy(tmp_path, lambda g, x: head(g, g.op("CumSum", x, g.constant(axis))), shape))
    assert model.warnings == ()
    assert_steps_like(model, IDS, TABLE[IDS].cumsum(axis=0) @ HEAD)


def test_a_graph_that_reads_each_token_by_itself_is_warned_of_and_passes_no_limit(tmp_path):
    model = playground.load(toy(tmp_path, head))
    assert "do not depend on earlier tokens" in " ".join(playground.generate(model, [1], max_new_tokens=1).notes)
    assert not playground.compare(model, model, [1, 2]).passes(1000)


def test_width_tells_the_logits_from_another_output_that_a_product_gives(tmp_path):
    def build(graph, x):
        for name, width in (("a", 8), ("b", 40)):
            product = graph.op("MatMul", running_sum(graph, x), graph.constant(HEAD[:, :width], np.float32), name=name)
            graph.output(product, np.float32, ["batch", "tokens", width])

    assert_steps_like(playground.load(toy(tmp_path, build)), IDS, TABLE[IDS].cumsum(axis=0) @ HEAD)


@pytest.mark.parametrize("shape", [None, ["batch", "tokens", "width"]])
@pytest.mark.parametrize("ends_in_a_product", [False, True])
def test_hidden_states_are_named_whatever_the_output_is_called(shape, ends_in_a_product, tmp_path):
    def build(graph, x):
        x = running_sum(graph, x)
        x = graph.op("MatMul", x, graph.constant(HEAD[:, :8], np.float32)) if ends_in_a_product else x
        graph.output(graph.op("Identity", x, name="logits"), np.float32, shape)

    assert "These are hidden states" in refusal(toy(tmp_path, build))


def unknown_operator(domain):
    def edit(model):
        node = next(node for node in model.graph.node if node.op_type == "Sigmoid")
        node.op_type, node.domain = "Swoosh", domain
        if domain:
            model.opset_import.add(domain=domain, version=1)

    return edit


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda model: setattr(model, "ir_version", 99), "too new: its file has ONNX IR version 99"),
        (lambda model: setattr(model.opset_import[0], "version", 99), "too new: it uses opset 99"),
        (unknown_operator(""), "uses the operator Swoosh, which onnxruntime"),
        (unknown_operator("com.acme"), "uses the operator com.acme:Swoosh, which onnxruntime"),
    ],
)
def test_a_graph_that_onnxruntime_refuses_gets_its_cause_in_a_sentence(edit, cause, tmp_path):
    model = read("optimum-past")
    edit(model)
    onnx.save(model, tmp_path / "model.onnx")
    message = refusal(tmp_path)
    assert (cause in message, "::" in message) == (True, False)


def test_any_other_runtime_error_keeps_its_cause_and_loses_its_source_location():
    error = (
        "[ONNXRuntimeError] : 1 : FAIL : Status Message: /src/cpu/reshape_helper.h:47 "
        "onnxruntime::ReshapeHelper::ReshapeHelper(const onnxruntime::TensorShape&, bool) The input cannot be reshaped"
    )
    assert plain_cause(error) == "Status Message: The input cannot be reshaped."
