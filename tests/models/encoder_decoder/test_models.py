"""Every layout and family gives transformers' logits, however it is stepped."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import playground
from playground import PlaygroundError
from playground.convert.architectures import ENCODER_DECODERS
from playground.convert.files import read_json
from tests.models.encoder_decoder.support import SAMPLES, TEXTS, copied, count_encoder_runs, expected, load
from tests.models.support import assert_roughly_like, assert_steps_like, command, edit_json, refusal

pytestmark = pytest.mark.usefixtures("shared_cache")

NAMES = sorted(path.parent.name for path in SAMPLES.glob("*/expected.npz"))
CHECKPOINTS = [name for name in NAMES if (SAMPLES / name / "model.safetensors").exists()]


def assert_right(model, name):
    wanted = expected(name)
    assert_steps_like(model.with_source(wanted["source"]), wanted["ids"], wanted["logits"], tolerance=5e-4)


def test_every_family_has_a_sample():
    assert {read_json(SAMPLES / name / "config.json")["model_type"] for name in CHECKPOINTS} == set(ENCODER_DECODERS)


@pytest.mark.parametrize("name", NAMES)
def test_the_logits_are_transformers(name):
    model = load(name)
    assert model.can("cache") and model.can("hidden_states") and not model.warnings
    assert_right(model, name)


def test_an_export_with_no_cache(tmp_path):
    model = playground.load(copied("t5-pair", tmp_path, "decoder_with_past_model.onnx"))
    assert not model.can("cache") and "no cache" in model.info.family
    assert_right(model, "t5-pair")


@pytest.mark.parametrize("file", ["encoder_model.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"])
def test_any_file_of_an_export_names_the_whole(file):
    assert "a pair of graphs" in playground.load(SAMPLES / "t5-pair" / file).info.family


def test_a_variant_takes_its_own_encoder(tmp_path):
    folder = copied("t5-merged", tmp_path, "*.onnx")
    (folder / "onnx").mkdir()
    for stem in ("encoder_model", "decoder_model_merged"):
        (folder / "onnx" / f"{stem}.onnx").write_text("not the one")
        shutil.copyfile(SAMPLES / "t5-merged" / f"{stem}.onnx", folder / "onnx" / f"{stem}_q4.onnx")
    assert_right(playground.load(folder / "onnx" / "decoder_model_merged_q4.onnx"), "t5-merged")


def test_an_export_whose_source_is_large_runs_its_rows_one_by_one(monkeypatch):
    monkeypatch.setattr("playground.models.loader._LARGEST_REPEATED", 100)
    model = load("whisper-merged")
    assert not model.capabilities.supports_batch
    assert_right(model, "whisper-merged")


@pytest.mark.parametrize("name", ["random-t5", "random-bart", "random-whisper"])
def test_int8_is_close(name):
    wanted = expected(name)
    assert_roughly_like(load(name, precision="int8").with_source(wanted["source"]), wanted["ids"], wanted["logits"])


@pytest.mark.parametrize("name", ["random-t5", "random-bart", "random-whisper"])
def test_a_checkpoints_lens_of_the_last_layer_is_its_logits(name):
    wanted = expected(name)
    model = load(name).with_source(wanted["source"])
    decoder, context = model.decoder, model.start()
    found = context._run(wanted["ids"][None, :5], np.arange(5)[None], (), decoder.residuals)
    np.testing.assert_allclose(decoder.lens(found["residual.1"])[0, 0], wanted["logits"][4], atol=5e-4)
    assert model.lens(wanted["ids"][:5]).shape == (2, 64)


def test_an_export_says_why_it_has_no_lens():
    with pytest.raises(PlaygroundError, match=r"only a model converted here gives.*T5, BART, Marian or Whisper"):
        load("t5-merged").with_source([5]).lens([1])


@pytest.mark.parametrize("name", ["random-marian", "random-whisper"])
def test_a_converted_folder_opens_again(name, tmp_path, capsys):
    assert command(capsys, "convert", SAMPLES / name, tmp_path / "out")[0] == 0
    model = playground.load(tmp_path / "out")
    assert model.can("lens") and model.can("cache")
    assert_right(model, name)


def test_the_encoder_runs_once_for_each_source(monkeypatch):
    model, wanted = load("t5-merged"), expected("t5-merged")
    runs = count_encoder_runs(monkeypatch)
    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(model.with_source, [wanted["source"]] * 4)
    other = first.with_source("another source")
    assert all(each is first for each in others) and model.with_source(list(wanted["source"])) is first
    assert np.abs(other.logits(wanted["ids"]) - wanted["logits"]).max() > 0.01
    assert_right(model, "t5-merged")
    assert len(runs) == 2


def test_a_model_with_no_source_says_so():
    with pytest.raises(PlaygroundError, match=r"needs its source.*with_source"):
        load("t5-merged").logits([1])


def test_a_decoder_only_model_takes_no_source():
    with pytest.raises(PlaygroundError, match="has no encoder"):
        playground.load(SAMPLES.parent / "exports" / "optimum-past").with_source("text")


@pytest.mark.parametrize(
    ("name", "without", "message"),
    [
        ("t5-pair", "decoder*", "encoder with no decoder"),
        ("t5-pair", "encoder*", "has no encoder_model.onnx"),
        ("t5-pair", "decoder_model.onnx", "Put decoder_model.onnx beside it"),
    ],
)
def test_half_an_export_is_refused(name, without, message, tmp_path):
    assert message in refusal(copied(name, tmp_path, without))


def test_a_checkpoint_of_an_encoder_is_refused(tmp_path):
    folder = copied("random-t5", tmp_path)
    tensors = load_file(folder / "model.safetensors")
    save_file({key: value for key, value in tensors.items() if "decoder" not in key}, folder / "model.safetensors")
    assert "the encoder of an encoder-decoder, and no decoder" in refusal(folder)
    edit_json(folder / "config.json", architectures=["T5EncoderModel"])
    assert "with no decoder" in refusal(folder)


def test_a_tied_table_may_be_stored_under_any_of_its_names(tmp_path):
    folder = copied("random-bart", tmp_path)
    tensors = load_file(folder / "model.safetensors")
    tensors["model.decoder.embed_tokens.weight"] = tensors["lm_head.weight"] = tensors.pop("model.shared.weight")
    save_file(tensors, folder / "model.safetensors")
    assert_right(playground.load(folder), "random-bart")


def test_t5_as_transformers_4_configures_it(tmp_path):
    folder = copied("random-t5-gated", tmp_path)
    unset = dict.fromkeys(["scale_decoder_outputs", "dense_act_fn", "is_gated_act"])
    edit_json(folder / "config.json", tie_word_embeddings=False, **unset)
    assert_right(playground.load(folder), "random-t5-gated")


def test_marian_splits_a_source_and_a_translation_each_in_its_own_way():
    model = load("random-marian")
    for case in TEXTS["marian"]:
        bound = model.with_source(case["text"])
        assert bound.source.values.tolist() == case["source"]
        assert bound.encode(case["text"]) == [0, *case["target"]]
    assert bound.decode(bound.encode("die katze")) == "die katze"
