"""`--provider llama.cpp`."""

import gc
import os
import subprocess
import sys
from contextlib import suppress

import gguf
import httpx
import numpy as np
import psutil
import pytest

import playground
from playground.sampling.maths import log_softmax
from tests.engines import required
from tests.models.support import command, refusal, sample
from tests.processes import has_ended
from tests.support import ROOT
from tests.threads import until

GGUF = ROOT / "tests/convert/gguf/samples"


@pytest.fixture
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(required("llama-server")), prepend=os.pathsep)  # noqa: PTH120


def servers_of(process):
    found = set()
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # Other tests' processes, such as a browser's, come and go.
            if "--alias gguf" in " ".join(child.cmdline()):
                found.add(child)
    return found


@pytest.mark.engine
@pytest.mark.parametrize("name", ["llama.gguf", "split-00002-of-00002.gguf"])
def test_it_gives_the_converted_models_numbers_and_ends_with_the_model(on_path, name):
    earlier = servers_of(psutil.Process())
    model, converted, ids = playground.load(GGUF / name, provider="llama.cpp"), playground.load(GGUF / name), [5, 9, 7]
    assert model.encode("the cat") == converted.encode("the cat")
    np.testing.assert_allclose(model.logits(ids), [log_softmax(row) for row in converted.logits(ids)], atol=0.05)
    assert model.context_length == converted.context_length
    running = servers_of(psutil.Process()) - earlier
    (listening,) = [each.laddr for child in running for each in child.net_connections() if each.status == "LISTEN"]
    assert listening.ip == "127.0.0.1"
    url = f"http://127.0.0.1:{listening.port}/completion"
    assert httpx.post(url, json={}, trust_env=False, timeout=120).status_code == 401
    del model
    gc.collect()
    until(lambda: all(map(has_ended, running)))


@pytest.mark.engine
def test_the_server_ends_even_if_python_is_killed(on_path):
    script = (
        f"import playground; model = playground.load({str(GGUF / 'llama.gguf')!r}, provider='llama.cpp'); input('ok')"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT
    ) as python:
        assert python.stdout.read(2) == b"ok"
        running = servers_of(psutil.Process(python.pid))
        python.kill()
    assert running
    until(lambda: all(map(has_ended, running)))


@pytest.mark.engine
def test_a_server_that_has_died_is_named_and_no_url_is_blamed(on_path):
    before = servers_of(psutil.Process())
    model = playground.load(GGUF / "llama.gguf", provider="llama.cpp")
    (server,) = [each for each in servers_of(psutil.Process()) if each not in before and not each.children()]
    server.kill()
    with pytest.raises(
        playground.PlaygroundError, match=r"for llama\.gguf, and it has stopped \(exit code 9\)"
    ) as caught:
        model.logits([5, 6])
    assert "URL" not in str(caught.value)


@pytest.mark.engine
def test_compare_runs_only_the_gguf_side_on_it(on_path, capsys):
    _, _, err = command(
        capsys, "compare", GGUF / "llama.gguf", sample("safetensors-llama3"), "--provider", "llama.cpp", "--prompt", "a"
    )
    assert err.count("llama.cpp runs this model") == 1
    assert "is not one" not in err


@pytest.mark.engine
def test_a_file_that_it_cannot_open_gives_its_own_words(on_path, tmp_path):
    (tmp_path / "new.gguf").write_bytes((GGUF / "qwen3.gguf").read_bytes().replace(b"qwen3", b"qwen9"))
    assert "--provider llama.cpp" in refusal(tmp_path / "new.gguf")
    assert "unknown model architecture: 'qwen9'" in refusal(tmp_path / "new.gguf", provider="llama.cpp")


def test_refusals_that_need_no_server(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no llama-server on PATH" in refusal(GGUF / "llama.gguf", provider="llama.cpp")
    assert "runs GGUF files" in refusal(sample("optimum-past"), provider="llama.cpp")
    assert "as it is" in refusal(GGUF / "llama.gguf", "int8", provider="llama.cpp")


@pytest.mark.engine
def test_it_recommends_the_files_own_settings_over_llama_servers_defaults(on_path, tmp_path):
    reader, writer = gguf.GGUFReader(GGUF / "llama.gguf"), gguf.GGUFWriter(tmp_path / "own.gguf", "llama")
    for field in reader.fields.values():
        if not field.name.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(field.name, field.contents(), *field.types)
    writer.add_float32("general.sampling.temp", 0.6)
    writer.add_int32("general.sampling.top_k", 20)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    model = playground.load(tmp_path / "own.gguf", provider="llama.cpp")
    stated = {"temperature": 0.6, "top_k": 20}
    assert model.recommended_settings.to_dict() == {"preset": "llama.cpp", "top_p": 0.95, "min_p": 0.05, **stated}
