"""Exports with embed_tokens.onnx beside the decoder, in the layouts that onnx-community gives Qwen3.5 and Gemma."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import playground
from playground.convert.graph.builder import GraphBuilder, port, save
from tests.models.support import assert_steps_like, command, copied, expected, refusal

RANDOM = np.random.default_rng(0)
TABLE, PER_LAYER, HEAD = (RANDOM.normal(size=size).astype("f4") for size in ((40, 8), (40, 2, 8), (8, 40)))
IDS = RANDOM.integers(0, 40, 12)


def write_embeddings(path, table, per_layer=None):
    graph = GraphBuilder(None)
    ids = graph.input("input_ids", np.int64, ["batch_size", "sequence_length"])
    for name, values in {"inputs_embeds": table, "per_layer_inputs": per_layer}.items():
        if values is not None:
            graph.output(graph.op("Gather", graph.constant(values, values.dtype), ids, name=name), values.dtype, None)
    save(graph.proto, path, {})


def write_decoder(path):
    """A recurrent state, which sums the embeddings, the second layer's input, and the positions' three rows."""
    graph, tokens = GraphBuilder(None), ["batch_size", "sequence_length"]
    x = graph.input("inputs_embeds", np.float32, [*tokens, 8])
    per_layer = graph.op(
        "Gather", graph.input("per_layer_inputs", np.float32, [*tokens, 2, 8]), graph.constant(1), axis=2
    )
    rows = graph.op("ReduceSum", graph.input("position_ids", np.int64, [3, *tokens]), graph.constant([0]), keepdims=0)
    positions = graph.op("Unsqueeze", graph.op("Cast", rows, to=TensorProto.FLOAT), graph.constant([2]))
    sums = graph.op("CumSum", graph.op("Sum", x, per_layer, positions), graph.constant(1))
    hidden = graph.op("Add", sums, graph.input("past_recurrent.0", np.float32, ["batch_size", 1, 8]))
    graph.output(graph.op("MatMul", hidden, graph.constant(HEAD, np.float32), name="logits"), np.float32, [*tokens, 40])
    last = graph.op("Gather", hidden, graph.constant([-1]), axis=1, name="present_recurrent.0")
    graph.output(last, np.float32, ["batch_size", 1, 8])
    save(graph.proto, path, {})


def reference(table):
    hidden = (table[IDS] + PER_LAYER[IDS, 1] + 3 * np.arange(len(IDS))[:, None]).cumsum(axis=0)
    return hidden @ HEAD, hidden


@pytest.fixture
def export(tmp_path):
    (folder := tmp_path / "export" / "onnx").mkdir(parents=True)
    for variant in "", "_q4", "_fp16":
        write_decoder(folder / f"decoder_model_merged{variant}.onnx")
    write_embeddings(folder / "embed_tokens.onnx", TABLE, PER_LAYER)
    write_embeddings(folder / "embed_tokens_fp16.onnx", (2 * TABLE).astype("f2"), PER_LAYER)
    (folder / "vision_encoder.onnx").write_bytes(b"never opened")
    return folder.parent


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("", TABLE),
        ("onnx/embed_tokens.onnx", TABLE),
        ("onnx/decoder_model_merged_q4.onnx", TABLE),
        ("onnx/decoder_model_merged_fp16.onnx", (2 * TABLE).astype("f2")),
    ],
)
def test_a_decoder_takes_the_embeddings_of_its_own_variant_or_else_the_plain_ones(export, name, table):
    model = playground.load(export / name)
    assert (model.warnings, model.can("cache")) == ((), True)
    assert_steps_like(model, IDS, *reference(table))


def test_convert_copies_both_and_bake_refuses(export, tmp_path, capsys):
    assert command(capsys, "convert", export, tmp_path / "copy")[0] == 0
    assert_steps_like(playground.load(tmp_path / "copy"), IDS, *reference(TABLE))
    assert "graph of their own" in command(capsys, "bake", export, tmp_path / "baked.onnx")[2]


def test_missing_embeddings_are_named(export):
    for file in export.glob("onnx/embed*"):
        file.unlink()
    assert "embed_tokens.onnx" in refusal(export)


@pytest.mark.parametrize("name", ["optimum-past", "genai"])
def test_a_real_export_cut_in_two(name, tmp_path):
    folder = copied(name, tmp_path)
    model = onnx.load(folder / "model.onnx")
    graph = model.graph
    gather = next(node for node in graph.node if node.op_type == "Gather" and node.input[1] == "input_ids")
    table = onnx.numpy_helper.to_array(next(each for each in graph.initializer if each.name == gather.input[0]))
    gather.CopyFrom(helper.make_node("Identity", ["inputs_embeds"], gather.output))
    # Other nodes read only the shape of the ids.
    graph.node.insert(0, helper.make_node("ArgMax", ["inputs_embeds"], ["input_ids"], axis=2, keepdims=0))
    ids = next(each for each in graph.input if each.name == "input_ids")
    ids.CopyFrom(port("inputs_embeds", np.float32, ["batch_size", "sequence_length", table.shape[1]]))
    (folder / "model.onnx").unlink()
    onnx.save(model, folder / "decoder_model_merged.onnx")
    write_embeddings(folder / "embed_tokens.onnx", table)
    assert_steps_like(playground.load(folder), *expected(name))
