"""`convert`, `bake` and `fetch`. What they write is run on onnxruntime alone, as another program would."""

import json
import os
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

import playground
from playground.convert.graph import bake
from playground.models import export
from playground.models.sources import disk_cache
from tests.models.support import assert_steps_like, command, copied, expected, refusal, sample


def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run_alone(session, ids, outputs, **more):
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(len(ids))}
    feeds = {name: values[None] for name, values in feeds.items()} | {"use_cache_branch": np.array([False])}
    for port in session.get_inputs():
        if port.name.startswith("past"):
            feeds[port.name] = np.zeros((1, port.shape[1], 0, 16), np.float32)
        elif port.shape == [1, 32]:
            feeds[port.name] = np.pad(feeds[port.name], ((0, 0), (0, 32 - len(ids))))
    return session.run(outputs, {port.name: feeds[port.name] for port in session.get_inputs()} | more)


def assert_samples(session, name, temperature, /, **more):
    ids, logits, _ = expected(name)
    token, top_ids, top_probs = run_alone(session, ids, ["next_token", "top_ids", "top_probs"], **more)
    best, weights = np.argsort(-logits[-1])[:4], np.exp(logits[-1].astype(np.float64) / temperature)
    assert (token.tolist(), top_ids.tolist()) == ([best[0]], [best.tolist()])
    np.testing.assert_allclose(top_probs[0], weights[best] / weights.sum(), atol=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "genai",
        "genai-last-only",
        "optimum-merged",
        "optimum-no-cache",
        "optimum-pair",
        "optimum-past",
        "safetensors-qwen2",
        "static-32",
    ],
)
@pytest.mark.usefixtures("shared_cache")
def test_a_baked_graph_gives_tokens_and_candidates(name, tmp_path, capsys):
    out = tmp_path / "baked.onnx"
    code, printed, _ = command(capsys, "bake", sample(name), out, "--top", 4, "--temperature", 0.7, "--json")
    assert code == 0
    assert sorted(json.loads(printed)["files"]) == sorted(map(str, tmp_path.iterdir()))
    assert len(list(tmp_path.iterdir())) == (2 if name == "optimum-pair" else 1)
    session = opened(out)
    assert_samples(session, name, 0.7)
    assert_samples(session, name, 2, temperature=np.float32([2]))
    ids = expected(name)[0]
    assert run_alone(session, ids, ["top_probs"], temperature=np.float32([0]))[0].tolist() == [[1, 0, 0, 0]]


@pytest.mark.usefixtures("shared_cache")
def test_a_graph_too_large_for_one_file_is_baked_with_its_data_beside_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(export, "LARGEST_SINGLE_FILE", 1000)
    assert command(capsys, "bake", sample("genai"), tmp_path / "big.onnx", "--top", 4)[0] == 0
    assert (tmp_path / "big.onnx.data").stat().st_size > (tmp_path / "big.onnx").stat().st_size
    assert_samples(opened(tmp_path / "big.onnx"), "genai", 1)


@pytest.mark.usefixtures("shared_cache")
def test_a_baked_graph_that_disagrees_is_not_written(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(bake, "COLDEST", 3.0)
    code, _, message = command(capsys, "bake", sample("genai"), tmp_path / "baked.onnx")
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert "does not agree" in message


def test_what_bake_refuses(tmp_path, capsys):
    folder, out = copied("optimum-past", tmp_path), tmp_path / "baked.onnx"
    assert command(capsys, "bake", folder, out)[0] == 0
    assert_steps_like(playground.load(out), *expected("optimum-past"))
    for arguments, words in [
        ((folder, folder / "model.onnx"), "already exists"),
        ((folder, out, "--top", 301), "from 1 to 300"),
        ((folder, out, "--temperature", -1), "temperature"),
        ((folder, tmp_path), "ends in .onnx"),
        ((out, tmp_path / "twice.onnx"), "already has"),
        ((sample("openvino-stateful"), out), "OpenVINO"),
    ]:
        code, _, message = command(capsys, "bake", *arguments)
        assert (code, words in message) == (2, True), message


def test_a_converted_folder_stands_alone(tmp_path, capsys, own_cache):
    source, target = copied("safetensors-lora", tmp_path), tmp_path / "out"
    assert command(capsys, "convert", source, target, "--adapter", source / "adapter")[0] == 0
    shutil.rmtree(source)
    shutil.rmtree(own_cache)
    ids, logits, hidden = expected("safetensors-lora")
    np.testing.assert_allclose(run_alone(opened(target / "model.onnx"), ids, ["logits"])[0][0], logits, atol=1e-3)
    model = playground.load(target)
    assert_steps_like(model, ids, logits, hidden)
    assert model.lens(ids).shape == (2, 300)
    assert model.decode(model.encode("the cat")) == "the cat"
    assert "in place" in model.info.cache_layout


@pytest.mark.parametrize("name", ["genai", "optimum-pair", "openvino-stateful"])
@pytest.mark.usefixtures("shared_cache")
def test_convert_gathers_an_exports_files(name, tmp_path, capsys):
    assert command(capsys, "convert", sample(name), tmp_path)[0] == 0
    assert_steps_like(playground.load(tmp_path), *expected(name))


def test_convert_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "config.json").write_text("mine")
    code, _, message = command(capsys, "convert", sample("safetensors-qwen2"), tmp_path)
    assert (code, (tmp_path / "config.json").read_text()) == (2, "mine")
    assert "not an empty folder" in message


def test_a_folder_of_version_1_opens_and_a_later_version_is_refused(tmp_path):
    folder = copied("converted-v1", tmp_path)
    assert playground.load(folder).lens([1, 2]).shape == (2, 64)
    graph = onnx.load(folder / "model.onnx", load_external_data=False)
    graph.metadata_props[0].value = '{"version": 2}'
    (folder / "model.onnx").write_bytes(graph.SerializeToString())
    assert "format version 2" in refusal(folder)


def test_fetch_goes_on_after_a_failure(tmp_path, capsys, own_cache):
    code, printed, message = command(capsys, "fetch", tmp_path, sample("safetensors-qwen2"), "--json")
    assert (code, json.loads(printed)["ready"]) == (2, ["safetensors-qwen2"])
    assert "Converting" in message
    assert "holds no model" in message
    assert len(list(own_cache.glob("*/*/model.onnx"))) == 1


def damage(path, keep_time):
    before = path.stat()
    with path.open("rb+") as file:
        file.seek(before.st_size // 2)
        file.write(b"\xff" * 2000)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", ["safetensors-qwen2", "optimum-past"])
@pytest.mark.parametrize("file", ["model.onnx", "model.onnx.data"])
def test_a_cached_file_damaged_at_the_same_size_is_built_again(name, file, own_cache, capsys, monkeypatch):
    ids, logits, _ = expected(name)
    playground.load(sample(name))
    (path,) = own_cache.glob(f"*/*/{file}")
    whole = path.read_bytes()
    damage(path, keep_time=True)
    np.testing.assert_allclose(playground.load(sample(name)).logits(ids), logits, atol=1e-3)
    monkeypatch.setattr(disk_cache, "_ALWAYS_READ_BYTES", 0)  # As for a real model's weights.
    damage(path, keep_time=False)
    np.testing.assert_allclose(playground.load(sample(name)).logits(ids), logits, atol=1e-3)
    damage(path, keep_time=True)
    assert command(capsys, "fetch", sample(name))[0] == 0
    assert path.read_bytes() == whole
