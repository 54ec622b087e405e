"""Choosing one of a repo's GGUF files, against the stand-in for Hugging Face."""

import json
import subprocess
import sys

import numpy as np
import pytest

from playground.errors import PlaygroundError
from playground.models.sources.detection import fewest_parameters, gguf_files
from playground.models.sources.folders import Folder
from playground.models.sources.resolving import resolve
from tests.convert.gguf.support import EXPECTED, IDS, SAMPLES
from tests.models.sources.test_hub import go_offline, hub, result  # noqa: F401

LOAD = """
import json, sys, playground
try:
    print(json.dumps(playground.load(sys.argv[1]).logits(json.loads(sys.argv[2]))[-4:].tolist()))
except playground.PlaygroundError as error:
    print(json.dumps(str(error)))
"""
SPLIT = ("F16/m-F16-00001-of-00002.gguf", "F16/m-F16-00002-of-00002.gguf")
NAMES = ("m-Q4_K_M.gguf", "m-Q4_K_S.gguf", "m-IQ4_K_M.gguf", "m.Q8_0.gguf", "mmproj-m-Q8_0.gguf", *SPLIT)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "F16").mkdir()
    for name in NAMES:
        (tmp_path / name).write_bytes(bytes(1000))
    return Folder(tmp_path)


@pytest.mark.parametrize(
    ("named", "chosen"),
    [("m-Q4_K_S.gguf", NAMES[1:2]), ("q4_k_m", NAMES[:1]), ("Q8_0", NAMES[3:4]), ("F16", SPLIT), (SPLIT[1], SPLIT)],
)
def test_a_file_a_quantisation_or_a_subfolder_picks_one_model(named, chosen, folder):
    assert gguf_files(folder, named) == chosen


@pytest.mark.parametrize("named", [None, "Q5_0", "m-Q5_0.gguf"])
def test_otherwise_the_models_are_listed(named, folder):
    with pytest.raises(PlaygroundError, match=r"m-Q4_K_S\.gguf.*Load one by name, as .*Q4_K_M\.gguf") as raised:
        gguf_files(folder, named)
    assert "mmproj" not in str(raised.value)
    assert SPLIT[1] not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "revision", "file"),
    [
        ("owner/name/m.gguf", None, "m.gguf"),
        ("hf.co/owner/name:Q4_K_M", None, "Q4_K_M"),
        ("https://huggingface.co/owner/name/blob/main/F16/m.gguf", "main", "F16/m.gguf"),
        ("https://huggingface.co/owner/name/resolve/v2/m.gguf?download=true", "v2", "m.gguf"),
    ],
)
def test_the_ways_that_people_write_a_repos_file(text, revision, file):
    entry = resolve(text)
    assert (entry.repo, entry.revision, entry.file) == ("owner/name", revision, file)


def test_a_name_and_a_size_bound_the_parameters_from_below(folder):
    """1,000 bytes hold 1,777 weights in Q4_K and 941 in Q8_0. 2,000 bytes hold 1,000 in F16."""
    assert [fewest_parameters(folder, names) for names in (NAMES[:1], NAMES[3:4], SPLIT)] == [1000, 666, 800]


def load(source):
    arguments = [sys.executable, "-c", LOAD, source, json.dumps(IDS.tolist())]
    return result(subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))


@pytest.mark.process
def test_only_the_chosen_file_is_downloaded_and_it_opens_offline(hub):  # noqa: F811
    files = {"m-F16.gguf": "llama.gguf", "m-Q4_0.gguf": "llama-Q4_0.gguf"}
    hub.files = {name: (SAMPLES / sample).read_bytes() for name, sample in files.items()} | {"config.json": b"{}"}
    assert "owner/model/m-F16.gguf" in load("owner/model")
    np.testing.assert_allclose(load("owner/model/m-F16.gguf"), EXPECTED["llama"], atol=1e-3)
    assert set(hub.asked) & set(hub.files) == {"m-F16.gguf"}
    go_offline(hub)
    np.testing.assert_allclose(load("owner/model:F16"), EXPECTED["llama"], atol=1e-3)
