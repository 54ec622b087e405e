"""Families with no sample of their own, made by editing the samples or by hand."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import playground
from playground.convert.graph.builder import GraphBuilder, port, save
from playground.convert.graph.onnx_file import graphs
from tests.models.support import add_entry, assert_roughly_like, assert_steps_like, copied, expected, refusal, sample

RANDOM = np.random.default_rng(0)
TABLE, HEAD = RANDOM.normal(size=(40, 8)).astype("f4"), RANDOM.normal(size=(8, 40)).astype("f4")
IDS = RANDOM.integers(0, 40, 12)


def read(name):
    return onnx.load(next(sample(name).glob("*.onnx")))


def opened(model, folder):
    onnx.save(model, folder / "model.onnx")
    return playground.load(folder)


def rename(model, names, ports=True):
    for graph in graphs(model.graph):
        for node in graph.node:
            for values in (node.input, node.output):
                values[:] = [names.get(value, value) for value in values]
        for declared in (*graph.input, *graph.output, *graph.value_info) if ports else ():
            declared.name = names.get(declared.name, declared.name)


def prepend(model, *nodes):
    for node in reversed(nodes):
        model.graph.node.insert(0, node)


def after_logits(model, shape, build):
    rename(model, {"logits": "scores"}, ports=False)
    build(GraphBuilder(None, model.graph, "test/"))
    model.graph.output[0].CopyFrom(port("logits", np.float32, shape))


def toy(folder, build, shape=("batch", "tokens")):
    """Embeddings, then whatever `build` adds."""
    graph = GraphBuilder(None)
    x = graph.op("Gather", graph.constant(TABLE, np.float32), graph.input("x", np.int64, shape))
    build(graph, x)
    save(graph.proto, folder / "toy.onnx", {})
    return folder


def head(graph, x, name="y"):
    graph.output(graph.op("MatMul", x, graph.constant(HEAD, np.float32), name=name), np.float32, None)


def running_sum(graph, x):
    return graph.op("CumSum", x, graph.constant(1))


@pytest.mark.parametrize("name", ["optimum-no-cache", "optimum-past", "static-32"])
def test_names_that_say_nothing(name, tmp_path):
    model = read(name)
    rename(model, {value.name: f"v{n}" for n, value in enumerate((*model.graph.input, *model.graph.output))})
    assert_steps_like(opened(model, tmp_path), *expected(name))


@pytest.mark.parametrize("shape", [("batch", "tokens"), (1, "tokens"), (1, 16), (2, 16)])
def test_one_input_and_no_mask(shape, tmp_path):
    model = playground.load(toy(tmp_path, lambda graph, x: head(graph, running_sum(graph, x)), shape))
    hidden = TABLE[IDS].cumsum(axis=0)
    assert_steps_like(model, IDS, hidden @ HEAD, hidden)


def test_a_length_fixed_by_tracing_is_settled_by_the_catalogue(tmp_path, own_cache):
    toy(tmp_path, lambda g, x: head(g, running_sum(g, g.op("Reshape", x, g.constant([1, 16, 8])))))
    assert "`context_length`" in refusal(tmp_path)
    model = playground.load(add_entry(own_cache, path=tmp_path, context_length=16))
    assert_steps_like(model, IDS, TABLE[IDS].cumsum(axis=0) @ HEAD)


def test_two_heads_are_settled_by_the_catalogue(tmp_path, own_cache):
    toy(tmp_path, lambda graph, x: (head(graph, x, "a"), head(graph, running_sum(graph, x), "b")))
    assert "a, b could be the logits" in refusal(tmp_path)
    assert "`outputs`" in refusal(tmp_path)
    hidden = TABLE[IDS].cumsum(axis=0)
    model = playground.load(add_entry(own_cache, path=tmp_path, outputs={"logits": "b"}))
    assert_steps_like(model, IDS, hidden @ HEAD, hidden)


def test_inputs_that_look_alike_are_settled_by_the_catalogue(tmp_path, own_cache):
    def build(graph, x):
        first, second = (graph.input(name, np.int64, ["batch", "tokens"]) for name in "pq")
        weight = graph.op("Unsqueeze", graph.op("Sub", first, second), graph.constant([2]))
        head(graph, running_sum(graph, graph.op("Mul", x, graph.op("Cast", weight, to=TensorProto.FLOAT))))

    assert "`inputs`" in refusal(toy(tmp_path, build))
    entry = add_entry(own_cache, path=tmp_path, inputs={"attention_mask": "p", "token_type_ids": "q"})
    assert_steps_like(playground.load(entry), IDS, TABLE[IDS].cumsum(axis=0) @ HEAD)


def test_a_head_size_that_nothing_gives_is_settled_by_the_catalogue(tmp_path, own_cache):
    folder = copied("genai", tmp_path)
    (folder / "genai_config.json").unlink()
    assert "`head_size`" in refusal(folder)
    assert_steps_like(playground.load(add_entry(own_cache, path=folder, head_size=16)), *expected("genai"))


@pytest.mark.parametrize(("shape", "is_sound"), [(("batch", "n"), True), ((1, 1), True), (("batch", "n"), False)])
def test_a_state_of_fixed_size(shape, is_sound, tmp_path):
    def build(graph, x):
        total = graph.op("Add", running_sum(graph, x), graph.input("past_ssm.0", np.float32, [shape[0], 1, 8]))
        last = graph.op("Gather", total if is_sound else x, graph.constant([-1]), axis=1, name="present_ssm.0")
        head(graph, graph.op("Relu", total))
        graph.output(last, np.float32, [shape[0], 1, 8])

    model = playground.load(toy(tmp_path, build, shape))
    assert_steps_like(model, IDS, np.maximum(TABLE[IDS].cumsum(axis=0), 0) @ HEAD)
    assert ("cannot be cut back" if is_sound else "KV cache is wrong") in " ".join(model.info.notes)


def test_int32_inputs_and_keys_stacked_on_values(tmp_path):
    """As onnxruntime's GPT-2 converter writes them."""
    model = read("optimum-past")
    del model.graph.input[:], model.graph.output[1:]
    graph, before = GraphBuilder(None, model.graph, "test/"), []
    for name in ("input_ids", "position_ids", "attention_mask"):
        rename(model, {name: f"wide_{name}"}, ports=False)
        graph.input(name, np.int32, ["batch_size", f"{name}_len"])
        before.append(helper.make_node("Cast", [name], [f"wide_{name}"], to=TensorProto.INT64))
    for layer in range(2):
        past, halves = graph.input(f"past_{layer}", np.float32, [2, "batch_size", 1, "past_seq_len", 16]), []
        for index, kind in enumerate(("key", "value")):
            before.append(
                helper.make_node("Gather", [past, graph.constant(index)], [f"past_key_values.{layer}.{kind}"])
            )
            halves.append(graph.op("Unsqueeze", f"present.{layer}.{kind}", graph.constant([0])))
        graph.output(graph.op("Concat", *halves, axis=0, name=f"present_{layer}"), np.float32, None)
    prepend(model, *before)
    loaded = opened(model, tmp_path)
    assert loaded.info.cache_layout.startswith("2 × float32 [2, batch, 1, tokens, 16]")
    assert_steps_like(loaded, *expected("optimum-past"))


def test_num_logits_to_keep(tmp_path):
    def build(graph):
        keep = graph.input("num_logits_to_keep", np.int64, [])
        start = graph.op("Reshape", graph.op("Neg", keep), graph.constant([1]))
        graph.op("Slice", "scores", start, graph.constant([2**40]), graph.constant([1]), name="logits")

    model = read("optimum-past")
    after_logits(model, ["batch_size", "kept", 300], build)
    loaded = opened(model, tmp_path)
    assert not loaded.decoder.capabilities.last_only
    assert_steps_like(loaded, *expected("optimum-past"))


@pytest.mark.parametrize("name", ["optimum-past", "static-32"])
def test_the_last_position_alone_with_no_axis_for_it(name, tmp_path):
    model = read(name)
    after_logits(model, None, lambda graph: graph.op("Gather", "scores", graph.constant(-1), axis=1, name="logits"))
    assert_steps_like(opened(model, tmp_path), *expected(name))


def test_a_softmax_at_the_end_gives_log_probabilities(tmp_path):
    model, (ids, logits, hidden) = read("optimum-past"), expected("optimum-past")
    after_logits(model, None, lambda graph: graph.op("Softmax", "scores", axis=-1, name="logits"))
    assert_steps_like(opened(model, tmp_path), ids, logits - np.log(np.exp(logits).sum(-1, keepdims=True)), hidden)


def test_float16(tmp_path):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = opened(convert_float_to_float16(read("genai")), copied("genai", tmp_path))
    assert (model.info.precision, model.info.cache_layout[:11]) == ("fp16", "4 × float16")
    assert_steps_like(model, *expected("genai"), tolerance=0.05)


def test_dynamic_quantisation(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    # From a copy: the quantiser writes a temporary file beside its input, and test processes share the original.
    (tmp_path / "model.onnx").write_bytes((sample("optimum-past") / "model.onnx").read_bytes())
    quantize_dynamic(tmp_path / "model.onnx", tmp_path / "model.onnx")
    model = playground.load(tmp_path)
    assert (model.info.precision, "cache" in model.info.missing) == ("int8", False)
    assert_roughly_like(model, *expected("optimum-past")[:2])


def test_rounding_by_a_later_token_is_not_taken_for_an_encoder(tmp_path):
    def build(graph, x):
        # Token 9 alone becomes huge, so everything run with it rounds to zero.
        is_nine = graph.op("Cast", graph.op("Equal", "x", graph.constant(9)), to=TensorProto.FLOAT)
        spike = graph.op("Mul", graph.op("Unsqueeze", is_nine, graph.constant([2])), graph.constant(1e4, np.float32))
        rounded = graph.ops("DynamicQuantizeLinear", [graph.op("Add", x, spike)], [None] * 3)
        head(graph, graph.op("DequantizeLinear", *rounded))

    model = playground.load(toy(tmp_path, build))
    assert "which tokens are run with it" in " ".join(model.info.notes)
    np.testing.assert_allclose(model.start().feed([[1, 2], [9, 9]]).logits[0, 0], TABLE[2] @ HEAD, atol=0.1)


@pytest.mark.parametrize("name", ["optimum-past", "optimum-merged"])
def test_external_data_in_several_files_behind_links(name, tmp_path):
    """As in Hugging Face's cache."""
    blobs, folder, model = tmp_path / "blobs", tmp_path / "snapshot", read(name)
    blobs.mkdir()
    folder.mkdir()
    large = [tensor for tensor in model.graph.initializer if len(tensor.raw_data) > 1024]
    for number, tensor in enumerate(large):
        onnx.external_data_helper.set_external_data(tensor, f"model.onnx_data_{number % 2}")
    onnx.save(model, folder / "model.onnx")
    for number, file in enumerate(list(folder.iterdir())):
        file.symlink_to(file.rename(blobs / str(number)))
    assert_steps_like(playground.load(folder), *expected(name))


def test_logits_wider_than_the_tokenizer(tmp_path):
    model, folder = read("optimum-past"), copied("optimum-past", tmp_path)
    after_logits(model, None, lambda g: g.op("Pad", "scores", g.constant([0, 0, 0, 0, 0, 20]), name="logits"))
    loaded = opened(model, folder)
    assert (loaded.vocab_size, loaded.tokenizer.label(310), loaded.decode([310])) == (320, "<unused 310>", "")
    assert "padded to 320" in loaded.info.vocabulary
    assert "no LM head was found" in loaded.info.missing["hidden_states"]


def embeddings_only(graph, x):
    graph.output(graph.op("Relu", x, name="output"), np.float32, ["batch", "tokens", 8])


def looks_ahead(graph, x):
    head(graph, graph.op("CumSum", x, graph.constant(1), reverse=1))


def classifier(graph, x):
    scores = graph.op("MatMul", x, graph.constant(HEAD[:, :2], np.float32))
    graph.output(graph.op("ReduceSum", scores, graph.constant([1]), keepdims=0, name="logits"), np.float32, None)


def overflows(graph, x):
    head(graph, graph.op("Sqrt", x))


def taking(name):
    return lambda graph, x: head(graph, graph.op("Add", x, graph.input(name, np.float32, ["batch", "tokens", 8])))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (embeddings_only, "no LM head"),
        (classifier, "classifier"),
        (overflows, "NaN"),
        (taking("inputs_embeds"), "inputs_embeds"),
        (taking("encoder_hidden_states"), "encoder-decoder"),
        (taking("block_table"), "paged attention"),
    ],
)
def test_a_graph_that_is_no_decoder_is_named_for_what_it_is(build, words, tmp_path):
    assert words in refusal(toy(tmp_path, build))


def test_a_graph_that_sees_later_tokens_opens_with_a_warning_and_is_never_shown_them(tmp_path):
    model = playground.load(toy(tmp_path, looks_ahead))
    assert "sees later tokens" in model.warnings[0]
    # The sum over the tokens from here to the end is, at the end, the token's own embedding.
    assert_steps_like(model, IDS, TABLE[IDS] @ HEAD, TABLE[IDS])


def test_a_graph_that_draws_random_numbers_opens_with_a_warning(tmp_path):
    def build(graph, x):
        head(graph, graph.op("Mul", running_sum(graph, x), graph.op("RandomUniformLike", x)))

    assert ["other logits each time" in each for each in playground.load(toy(tmp_path, build)).warnings] == [True]


def test_a_fixed_length_says_how_to_export_a_dynamic_one_when_a_text_meets_it(tmp_path):
    model = playground.load(toy(tmp_path, lambda graph, x: head(graph, running_sum(graph, x)), (1, 16)))
    assert playground.generate(model, [1], max_new_tokens=3).notes == ()
    assert "dynamic_axes" in playground.generate(model, [1], max_new_tokens=30).notes[0]
    with pytest.raises(playground.PlaygroundError, match=r"fixed at 16 tokens.*dynamic_axes"):
        playground.generate(model, [1] * 17)


def test_external_data_outside_the_folder_is_not_read(tmp_path):
    model = read("optimum-past")
    tensor = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    (tmp_path / "weights").write_bytes(numpy_helper.to_array(tensor).tobytes())
    onnx.external_data_helper.set_external_data(tensor, "../weights")
    tensor.ClearField("raw_data")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    assert "not a file in the model's own folder" in refusal(tmp_path / "inner")
