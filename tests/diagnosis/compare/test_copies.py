"""Two copies of one model: whether rounding explains their difference, and what differs if it does not."""

import json
import re
import shutil

import gguf
import numpy as np
import onnx
import onnxruntime
import pytest

import playground
from playground.convert.weights.onnx_export import read_export
from tests.convert.gguf.support import IDS, SAMPLES, edited
from tests.support import EXPORTS

STORED = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(SAMPLES / "llama.gguf").tensors}
TOO_MUCH = "differ by more than rounding explains"


def said(a, b):
    report = playground.compare(a, b, IDS[IDS < 300].tolist())
    assert TOO_MUCH not in " ".join(report.findings)  # It belongs in the headline.
    return " ".join([report.headline, *report.findings])


def test_llama_cpps_own_quantisation_is_explained_by_rounding():
    assert "So rounding explains the difference." in said(SAMPLES / "llama.gguf", SAMPLES / "llama-Q4_0.gguf")


def without_a_row(table):
    return np.where(np.arange(len(table))[:, None] == IDS[0], 0, table)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("blk.1.attn_k.weight", lambda w: w[::-1], "layers.1.self_attn.k_proj.weight, B has the same rows in another"),
        ("blk.0.attn_output.weight", np.transpose, "layers.0.self_attn.o_proj.weight, B has the matrix transposed"),
        ("output_norm.weight", lambda w: w + 1, "In norm.weight, B has 1 added to each value"),
        ("blk.0.ffn_up.weight", lambda w: w / 2, "layers.0.mlp.up_proj.weight, B has each value times 0.5"),
        ("blk.0.ffn_down.weight", np.abs, "layers.0.mlp.down_proj.weight, B has other values"),
        ("token_embd.weight", without_a_row, f"embed_tokens.weight, B has other rows for 1 of the ids, first {IDS[0]}"),
    ],
)
def test_a_changed_tensor_is_named_alone(tmp_path, name, change, words):
    copy = edited("llama", tmp_path, tensors={name: np.ascontiguousarray(change(STORED[name]))})
    text = said(SAMPLES / "llama.gguf", copy)
    assert TOO_MUCH in text and words in text and text.count(", B has") == 1


def test_a_config_value_and_the_template_are_named(tmp_path):
    keys = {"llama.rope.freq_base": 777.0, "tokenizer.chat_template": "{{ messages[0].content }}!"}
    text = said(SAMPLES / "llama.gguf", edited("llama", tmp_path, keys))
    assert "In the config, rope_theta is" in text and "777 in B" in text and "The chat templates differ" in text


def test_what_the_logits_do_not_show_is_named_too(tmp_path):
    keys = {"tokenizer.ggml.eos_token_id": 77, "llama.context_length": 40}
    text = said(SAMPLES / "llama.gguf", edited("llama", tmp_path, keys))
    assert re.search(r"Only B stops at \S+ \(id 77\)", text) and "tokens in A and 40 in B" in text
    assert "stops at" not in said(SAMPLES / "llama.gguf", SAMPLES / "llama-Q4_0.gguf")


def test_rotary_scaling_that_was_lost_is_named(tmp_path):
    assert "rope_scaling" in said(
        SAMPLES / "llama.gguf", edited("llama", tmp_path, tensors={"rope_freqs.weight": None})
    )


def test_swapped_tensors_and_layers_are_named(tmp_path):
    swapped = {
        name: STORED[name.replace(".0.", ".1.") if ".0." in name else name.replace(".1.", ".0.")] for name in STORED
    }
    text = said(SAMPLES / "llama.gguf", edited("llama", tmp_path, tensors=swapped))
    assert TOO_MUCH in text and "layers.{0,1}.mlp.up_proj.weight" in text and "another of A's tensors" in text


def test_one_wrong_row_is_not_taken_for_four_bit_rounding(tmp_path):
    spoilt = STORED["blk.0.ffn_up.weight"].copy()
    spoilt[np.linalg.norm(spoilt, axis=1).argmax()] = 0
    text = said(edited("llama", tmp_path, tensors={"blk.0.ffn_up.weight": spoilt}), SAMPLES / "llama-Q4_0.gguf")
    assert TOO_MUCH in text and "In layers.0.mlp.up_proj.weight" in text


def without_a_column(weights):
    return weights * (np.arange(weights.shape[1]) != np.linalg.norm(weights, axis=0).argmax())


@pytest.mark.parametrize(
    ("change", "words"),
    [(without_a_column, "a few columns"), (lambda w: w * 1.15, "times 0.86"), (lambda w: w * 0.87, "times 1.1")],
)
def test_a_lost_column_or_a_small_scale_is_not_taken_for_four_bit_rounding(tmp_path, change, words):
    spoilt = edited("llama", tmp_path, tensors={"blk.0.ffn_up.weight": change(STORED["blk.0.ffn_up.weight"])})
    text = said(spoilt, SAMPLES / "llama-Q4_0.gguf")
    assert TOO_MUCH in text and "In layers.0.mlp.up_proj.weight" in text and words in text


def test_a_config_that_differs_is_in_the_headline_though_this_text_does_not_show_it(tmp_path):
    copy = edited("llama", tmp_path, {"llama.attention.layer_norm_rms_epsilon": 1.01e-6})
    report = playground.compare(SAMPLES / "llama.gguf", copy, [5, 9, 33])
    assert report.verdict == "differ" and TOO_MUCH in report.headline and report.passes(max_kl=1e-6)
    assert report.findings[0] == "In the config, rms_norm_eps is 1e-06 in A and 1.01e-06 in B."


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"hidden_act": "gelu"}, "the activation is silu in A and gelu in B"),
        ({"sliding_window": None}, "the attention window of layer 0 is 5 in A and inf in B"),
    ],
)
def test_an_option_that_is_no_number_is_named(tmp_path, options, words):
    original = EXPORTS.parents[1] / "models/samples/mistral-window"
    path = shutil.copytree(original, tmp_path / "copy") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | options))
    assert words in " ".join(playground.compare(original, path.parent, [5, 9, 33]).findings)


def test_two_different_models_are_not_taken_for_copies(tmp_path):
    rng = np.random.default_rng(0)
    other = {name: rng.normal(0, 0.2, w.shape).astype(np.float32) for name, w in STORED.items() if "rope" not in name}
    assert "rounding" not in said(SAMPLES / "llama.gguf", edited("llama", tmp_path, tensors=other))


def export_with(folder, edit, export="optimum-past"):
    shutil.copytree(EXPORTS / export, folder)
    (path,) = folder.rglob("*.onnx")
    edit(model := onnx.load(path))
    onnx.save(model, path)
    return folder


def test_a_tensor_of_an_export_is_named_by_its_layer(tmp_path):
    def double(model):
        node = next(node for node in model.graph.node if node.name == "/model/layers.1/mlp/up_proj/MatMul")
        tensor = next(tensor for tensor in model.graph.initializer if tensor.name == node.input[1])
        tensor.raw_data = (2 * onnx.numpy_helper.to_array(tensor)).tobytes()

    text = said(EXPORTS / "optimum-past", export_with(tmp_path / "copy", double))
    assert "layers.1.mlp.up_proj.weight, B has each value times 2" in text


def test_equal_weights_put_the_difference_in_the_exports_graph(tmp_path):
    def spoil(model):
        next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"

    assert "comes from the export's graph" in said(EXPORTS / "optimum-past", export_with(tmp_path / "copy", spoil))


def gpt2_export(tmp_path, edit):
    """`edit` gets the graph and its nodes by name. The nodes that it cuts off are dropped."""

    def pruned(model):
        edit(model.graph, {node.name.removeprefix("/transformer/"): node for node in model.graph.node})
        needed = {"logits"}
        for node in reversed(list(model.graph.node)):
            if needed.isdisjoint(node.output):
                model.graph.node.remove(node)
            else:
                needed.update(node.input)

    return export_with(tmp_path / "copy", pruned, "optimum-no-cache")


def test_a_layer_that_an_export_skips_is_named(tmp_path):
    def skip(graph, nodes):
        nodes["ln_f/LayerNormalization"].input[0] = nodes["h.0/Add_1"].output[0]

    checkpoint, copy = EXPORTS / "safetensors-gpt2", gpt2_export(tmp_path, skip)
    assert TOO_MUCH in said(checkpoint, copy) and "Only A has layer 1." in said(checkpoint, copy)
    assert "Only B has layer 1." in said(copy, checkpoint)


def test_a_bias_that_an_export_lacks_may_be_folded_and_is_named_without_blame(tmp_path):
    text = said(EXPORTS / "safetensors-gpt2", gpt2_export(tmp_path, lambda _, at: at["h.1/mlp/c_fc/Gemm"].input.pop()))
    assert "folded or lost h.1.mlp.c_fc.bias." in text and TOO_MUCH not in text


def test_a_bias_that_is_a_nodes_third_input_is_compared(tmp_path):
    def double(graph, nodes):
        tensor = next(tensor for tensor in graph.initializer if tensor.name == nodes["h.1/mlp/c_fc/Gemm"].input[2])
        tensor.raw_data = (2 * onnx.numpy_helper.to_array(tensor)).tobytes()

    text = said(EXPORTS / "safetensors-gpt2", gpt2_export(tmp_path, double))
    assert "In h.1.mlp.c_fc.bias, B has each value times 2" in text


def test_onnxruntimes_own_quantisation_is_within_its_rounding(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    (path,) = export_with(tmp_path / "copy", lambda model: None).rglob("*.onnx")
    quantize_dynamic(path, path)
    assert "The 21 tensors that both have are within their rounding" in said(
        EXPORTS / "optimum-past", tmp_path / "copy"
    )


@pytest.mark.parametrize("has_zeros", [False, True])
def test_four_bit_weights_are_read_as_onnxruntime_multiplies_by_them(tmp_path, has_zeros):
    rng, helper = np.random.default_rng(0), onnx.helper
    arrays = {"onnx::MatMul_7_Q4": rng.integers(0, 256, (5, 3, 8), np.uint8), "scales": rng.random(15, np.float32)}
    if has_zeros:
        arrays["zeros"] = rng.integers(0, 256, 10, np.uint8)
    sizes = {"K": 48, "N": 5, "bits": 4, "block_size": 16}
    node = helper.make_node("MatMulNBits", ["x", *arrays], ["y"], "/lm_head/MatMul_Q4", domain="com.microsoft", **sizes)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    stored = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(helper.make_graph([node], "head", [x], [y], stored), opset_imports=opsets, ir_version=8)
    onnx.save(model, path := tmp_path / "model.onnx")
    (product,) = onnxruntime.InferenceSession(path).run(None, {"x": np.eye(48, dtype=np.float32)})
    np.testing.assert_allclose(read_export(path, {}, {}).tensors["lm_head.weight"].read(), product.T, atol=1e-5)
