"""Every sample from a real exporter gives transformers' logits, however it is stepped."""

import sys

import numpy as np
import pytest

import playground
from tests.models.support import SAMPLES, assert_steps_like, command, copied, expected, refusal, sample
from tests.support import EXPORTS

pytestmark = pytest.mark.usefixtures("shared_cache")

NAMES = sorted(folder.name for root in (EXPORTS, SAMPLES) for folder in root.iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_every_sample_steps_goes_back_branches_and_batches(name):
    model = playground.load(sample(name), adapter=sample(name) / "adapter" if name == "safetensors-lora" else None)
    assert_steps_like(model, *expected(name))
    assert ("cache" in model.info.missing) == (name.endswith("no-cache") or name == "static-32")


@pytest.mark.parametrize(
    ("name", "family", "layout", "context_length"),
    [
        ("genai", "onnxruntime-genai", "4 × float32 [batch, 1, tokens, 16], appended to in place", 128),
        ("optimum-merged", "merged decoder", "4 × float32 [batch, 2, tokens, 16], returned anew", 128),
        ("optimum-pair", "a pair of graphs", "4 × float32 [batch, 2, tokens, 16]", 128),
        ("openvino-stateful", "OpenVINO IR (llama), stateful", "4 × float32 [batch, 1, tokens, 16]", 128),
        ("static-32", "static shape", "None", 32),
    ],
)
def test_the_panel_says_what_was_found(name, family, layout, context_length):
    rows = dict(playground.load(sample(name)).info.rows())
    assert family in rows["Format"]
    assert rows["Cache layout"].startswith(layout)
    assert (rows["Precision"], rows["Context length"]) == ("fp32", f"{context_length} tokens")
    assert "input_ids int64" in rows["Inputs"]
    assert "safetensors" in rows["No logit lens"]


@pytest.mark.parametrize("name", ["genai", "optimum-merged", "optimum-pair", "openvino-stateful"])
def test_the_users_files_are_left_alone(name, tmp_path):
    folder = copied(name, tmp_path)

    def state():
        return {file: (file.read_bytes(), file.stat().st_mtime_ns, file.stat().st_nlink) for file in folder.iterdir()}

    before = state()
    playground.load(folder).hidden_states([1, 2])
    assert state() == before


@pytest.mark.parametrize(
    "file",
    ["optimum-pair/decoder_with_past_model.onnx", "openvino-stateful/openvino_model.bin", "genai/genai_config.json"],
)
def test_any_of_a_models_files_opens_it(file):
    ids, logits, _ = expected(file.split("/")[0])
    np.testing.assert_allclose(playground.load(EXPORTS / file).logits(ids), logits, atol=1e-3)


def test_the_format_comes_from_the_graph_not_its_name(tmp_path):
    (tmp_path / "decoder_model.onnx").write_bytes((EXPORTS / "optimum-merged/decoder_model_merged.onnx").read_bytes())
    model = playground.load(tmp_path)
    assert "merged" in model.info.family
    assert model.context_length == 128  # The rows of its position table, as there is no config.
    assert_steps_like(model, *expected("optimum-merged"))


def test_openvino_with_past_inputs(tmp_path):
    playground.load(sample("openvino-no-cache"))  # Imports OpenVINO without its usage report.
    import openvino

    graph = openvino.Core().read_model(sample("optimum-past") / "model.onnx")
    openvino.save_model(graph, tmp_path / "model.xml", compress_to_fp16=False)
    model = playground.load(tmp_path)
    assert "with past inputs" in model.info.family
    assert_steps_like(model, *expected("optimum-past"))


def test_openvino_missing_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert "pip install openvino" in refusal(sample("openvino-stateful"))


def test_the_model_view_and_the_command_say_when_a_provider_runs_nothing(capsys):
    info = playground.load(sample("genai"), provider="azure").info  # It has no ordinary operators.
    assert dict(info.rows())["Runtime"] == "onnxruntime on CPUExecutionProvider"
    (only,) = [text for name, text in info.rows() if "CPU" in text and name != "Runtime"]
    assert only.startswith("AzureExecutionProvider cannot run this model")
    code, _, said = command(capsys, "inspect", "--prompt", "the", "--model", sample("genai"), "--provider", "azure")
    assert (code, "all of it runs on the CPU" in said) == (0, True)


def test_a_provider_is_chosen_by_name():
    assert playground.load(sample("genai"), provider="cpu").info.provider == "CPUExecutionProvider"
    assert "Choose from" in refusal(sample("genai"), provider="abacus")


def test_an_export_written_over_is_read_again(tmp_path):
    for name in ("optimum-past", "optimum-no-cache"):
        (tmp_path / "model.onnx").write_bytes((sample(name) / "model.onnx").read_bytes())
        ids, logits, _ = expected(name)
        np.testing.assert_allclose(playground.load(tmp_path).logits(ids), logits, atol=1e-3)


@pytest.mark.parametrize("name", ["static-32", "safetensors-gpt2"])
def test_a_text_past_the_context_is_refused_and_the_context_survives(name):
    model, (ids, logits, _) = playground.load(sample(name)), expected(name)
    context = model.start()
    context.feed(ids[:-1])
    with pytest.raises(playground.PlaygroundError, match=f"{len(ids) + 199} tokens.*at most {model.context_length}"):
        context.feed([1] * 200)
    np.testing.assert_allclose(context.feed(ids[-1:]).logits[0, 0], logits[-1], atol=1e-3)
    assert model.logits([1] * model.context_length).shape == (model.context_length, 300)
