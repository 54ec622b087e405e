"""Files from version 1 of `--save-logits`, which every later version must read."""

from pathlib import Path

import numpy as np
import pytest

from playground import PlaygroundError, Settings, generate
from playground.decoding.formats.logits_npz import save_logits
from playground.diagnosis.compare import FileSide, compare
from playground.logits.files import read_file
from tests.support import EXPORTS

SAMPLES = Path(__file__).parent / "samples"
EXPECTED = np.load(EXPORTS / "safetensors-llama3" / "expected.npz")
SEARCH = Settings(strategy="beam", num_beams=3, logit_bias={0: 4}, length_penalty=0)


def test_the_sample_is_read_with_its_text_and_transformers_logits():
    contents = read_file(SAMPLES / "logits-v1.npz")
    assert contents.history(2, 0) == (EXPECTED["ids"].tolist(), 19)
    for beam in range(3):
        np.testing.assert_allclose(contents.values[beam, 0], EXPECTED["logits"][-1], atol=1e-3)


@pytest.mark.parametrize("beam", range(3))
def test_every_beam_of_the_sample_agrees_with_its_model(tiny, beam):
    saved = FileSide.of("sample", read_file(SAMPLES / "logits-v1.npz"), beam)
    positions = compare(tiny, saved).compared
    length = np.load(SAMPLES / "logits-v1.npz")["lengths"][beam]
    assert [at.index for at in positions] == list(range(18, 18 + length))
    assert max(at.logit_gap for at in positions) < 1e-3


@pytest.mark.parametrize(("name", "top"), [("logits-v1.npz", None), ("top-v1.npz", 5)])
def test_a_new_file_has_the_samples_layout(tiny, tmp_path, name, top):
    save_logits(generate(tiny, EXPECTED["ids"], SEARCH, 4), tmp_path / name, top)
    new, old = dict(np.load(tmp_path / name)), dict(np.load(SAMPLES / name))
    assert {key: (new[key].shape, new[key].dtype) for key in old} == {k: (v.shape, v.dtype) for k, v in old.items()}
    assert new.pop("model") == old.pop("model")
    for key, values in old.items():
        np.testing.assert_allclose(new[key], values, atol=1e-3)


def test_a_later_version_is_refused_by_name(tmp_path):
    np.savez(tmp_path / "later.npz", **{**np.load(SAMPLES / "logits-v1.npz"), "version": 2})
    with pytest.raises(PlaygroundError, match="version 2"):
        read_file(tmp_path / "later.npz")
