"""Repos, from a stand-in for Hugging Face on loopback. Each command is a process of its own, as a user's is."""

import errno
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

import playground
from playground.models.sources.hub import Repo, progress_bar
from tests.models.support import add_entry, expected, refusal, sample

COMMIT = "ab" * 20
LOAD = """
import json, sys, playground
def progress(text, fraction):
    if sys.argv[2] and text.startswith(sys.argv[2]) and (fraction or 0) > 0.3:
        print("waiting", flush=True)
        sys.stdin.readline()
    print(text, file=sys.stderr, flush=True)
try:
    print(json.dumps(playground.load(sys.argv[1], progress=progress).logits(json.loads(sys.argv[3])).tolist()))
except playground.PlaygroundError as error:
    print(json.dumps(str(error)))
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        name = path.partition(f"/resolve/{COMMIT}/")[2]
        hub.asked.append(name or path)
        if hub.fails_with and hub.fails_at in path:
            self.answer(hub.fails_with, b"")
        elif path.startswith("/api/models/owner/model"):
            files = [{"rfilename": name, "size": len(data)} for name, data in hub.files.items()]
            self.answer(200, json.dumps({"id": "owner/model", "sha": COMMIT, "siblings": files}).encode())
        elif name not in hub.files:
            self.answer(404, b"", "RepoNotFound")
        elif hub.is_gated:
            self.answer(403, b"", "GatedRepo")
        else:
            self.answer(200, hub.files[name], stalls=name == hub.stalls_in)

    do_HEAD = do_GET

    def answer(self, status, body, error="", stalls=False):
        self.send_response(status)
        headers = {"Content-Length": len(body), "ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": COMMIT}
        for header in (headers | {"X-Error-Code": error, "RateLimit": '"api";r=0;t=55'}).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if stalls else body)
            if stalls:
                self.server.stalled.set()
                self.rfile.read(1)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {file.name: file.read_bytes() for file in sample("safetensors-qwen2").iterdir()}
        server.asked, server.is_gated, server.stalls_in, server.stalled = [], False, None, threading.Event()
        server.fails_with, server.fails_at = None, ""
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def start(source, name="safetensors-qwen2", pause_at="", first=""):
    arguments = [sys.executable, "-c", first + LOAD, str(source), pause_at, json.dumps(expected(name)[0].tolist())]
    return subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def result(process):
    printed, said = process.communicate(timeout=120)
    assert process.returncode == 0, said
    return json.loads(printed.splitlines()[-1])


def assert_loads(process, name="safetensors-qwen2"):
    logits = result(process)
    assert not isinstance(logits, str), logits
    np.testing.assert_allclose(logits, expected(name)[1], atol=1e-3)


def kill(process):
    process.kill()
    process.communicate()


def go_offline(hub):
    hub.shutdown()
    hub.server_close()


def test_a_pinned_model_starts_again_without_asking_the_network(hub, own_cache):
    entry = add_entry(own_cache, repo="owner/model", revision=COMMIT)
    assert_loads(start(entry))
    assert "expected.npz" not in hub.asked
    hub.asked.clear()
    assert_loads(start(entry))
    assert hub.asked == []


def test_only_the_chosen_variant_is_downloaded_and_it_opens_offline(hub, tmp_path):
    graph = onnx.load(sample("optimum-past") / "model.onnx")
    onnx.save(graph, tmp_path / "model.onnx", save_as_external_data=True, location="model.onnx_data")
    hub.files = {f"onnx/{name}": (tmp_path / name).read_bytes() for name in ("model.onnx", "model.onnx_data")}
    hub.files |= dict.fromkeys(["onnx/model_q4.onnx", "onnx/model_fp16.onnx", "onnx/model_fp16.onnx_data"], b"other")
    hub.files["tokenizer.json"] = (sample("optimum-past") / "tokenizer.json").read_bytes()
    assert_loads(start("owner/model", "optimum-past"), "optimum-past")
    assert {name for name in hub.asked if name in hub.files} == {
        "onnx/model.onnx",
        "onnx/model.onnx_data",
        "tokenizer.json",
    }
    assert "not an ONNX model" in result(start("owner/model/onnx/model_q4.onnx"))
    go_offline(hub)
    assert_loads(start("owner/model", "optimum-past"), "optimum-past")


def test_a_repo_that_is_gated_missing_or_out_of_reach(hub):
    hub.is_gated = True
    assert "is gated. Accept its terms" in result(start("owner/model"))
    assert "Check the spelling" in result(start("owner/other"))
    go_offline(hub)
    assert "logit-playground convert owner/model" in result(start("owner/model"))


@pytest.mark.parametrize("place", ["/api/", "model.safetensors"])
@pytest.mark.parametrize(("status", "words"), [(429, "rate limit.* in 55 seconds"), (503, r"failed \(HTTP 503")])
def test_the_hubs_own_refusal_is_not_blamed_on_the_network(status, words, place, hub):
    hub.fails_with, hub.fails_at = status, place
    assert re.search(words, result(start("owner/model", first="import time; time.sleep = lambda seconds: None")))


def test_a_link_opens_its_repo_and_a_rate_limit_does_not_stop_a_model_that_has_opened(hub):
    assert_loads(start("https://www.huggingface.co/owner/model/tree/main?library=transformers"))
    hub.fails_with = 429
    assert_loads(start("owner/model"))


def test_a_killed_download_is_cleared_up_and_a_live_one_is_left_alone(hub, tmp_path):
    hub.stalls_in = "model.safetensors"
    process = start("owner/model")
    assert hub.stalled.wait(120)
    (partial,) = tmp_path.glob("hf/hub/*/blobs/*.incomplete")
    subprocess.run([sys.executable, "-c", "import playground.models as m; m.load_tokenizer('owner/model')"], check=True)
    assert partial.exists()
    kill(process)
    hub.stalls_in = None
    assert_loads(start("owner/model"))
    assert not partial.exists()


def test_a_truncated_file_is_downloaded_again_and_an_edited_one_is_kept(hub, tmp_path, own_cache):
    assert_loads(start("owner/model"))
    (snapshot,) = tmp_path.glob("hf/hub/*/snapshots/*")
    edited = json.dumps(json.loads(hub.files["config.json"]), separators=(",", ":"))
    (snapshot / "config.json").write_text(edited)

    def truncate(name):
        (snapshot / name).write_bytes(hub.files[name][:100])
        shutil.rmtree(next(own_cache.glob("owner-model-*")))

    truncate("model.safetensors")
    assert_loads(start("owner/model"))
    assert (snapshot / "config.json").read_text() == edited
    truncate("tokenizer.json")
    go_offline(hub)
    assert "tokenizer.json is truncated: it has 100 of" in result(start("owner/model"))


def test_a_download_that_is_damaged_at_the_same_size_is_not_converted(hub, tmp_path, own_cache):
    assert_loads(start("owner/model"))
    (weights,) = tmp_path.glob("hf/hub/*/snapshots/*/model.safetensors")
    weights.write_bytes(hub.files["model.safetensors"][:-4000] + bytes(4000))
    shutil.rmtree(next(own_cache.glob("owner-model-*")))
    assert_loads(start("owner/model"))
    assert weights.read_bytes() == hub.files["model.safetensors"]


def test_a_disk_that_takes_no_more_is_not_blamed_on_the_network(hub):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))"
    message = result(start("owner/model", first=limit))
    assert re.match(r"owner/model cannot be saved in .*hub: File too large\. Make room", message)


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "No space left on device"),
        RuntimeError("Data processing error: I/O error: No space left on device (os error 28)"),
    ],
    ids=["http", "xet"],
)
def test_a_full_disk_is_named_under_either_transport(monkeypatch, error):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=error))
    with pytest.raises(playground.PlaygroundError, match=r"cannot be saved in .*: No space left on device\."):
        Repo("owner/model", COMMIT, {"config.json": 2}, Mock()).get("config.json")


def test_xets_two_bars_give_one_progress_that_never_falls():
    fractions = []
    bar = progress_bar("Downloading", lambda text, fraction: fractions.append(fraction))
    with XetDownloadProgressReporter(reconstruction_desc="", total=100, log_level=0, tqdm_class=bar) as reporter:
        for received, written in [(30, 0), (60, 20), (80, 50), (80, 100)]:
            sizes = {"total_transfer_bytes_completed": received, "total_bytes_completed": written, "total_bytes": 100}
            reporter.update_progress(
                Mock(**sizes, total_bytes_completion_rate=1, total_transfer_bytes_completion_rate=1)
            )
    assert fractions == sorted(fractions)
    assert sorted(set(fractions)) == [0, 0.3, 0.6, 0.8, 1]


@pytest.mark.process
def test_a_killed_conversion_leaves_nothing_broken(own_cache):
    process = start(sample("safetensors-qwen2"), pause_at="Converting")
    assert process.stdout.readline() == "waiting\n"
    kill(process)
    (weights,) = own_cache.rglob("*.data")
    assert weights.relative_to(own_cache).parts[1].startswith(".partial-")
    playground.load(sample("static-32"))  # Preparing any other model clears it up.
    assert not list(own_cache.glob("*/.partial-*"))
    assert_loads(start(sample("safetensors-qwen2")))


@pytest.mark.process
def test_a_second_process_waits_for_the_first_and_uses_its_result():
    first = start(sample("safetensors-qwen2"), pause_at="Converting")
    assert first.stdout.readline() == "waiting\n"
    second = start(sample("safetensors-qwen2"), pause_at="Converting")
    assert second.stderr.readline().startswith("Waiting for another process")
    assert_loads(first)
    printed, _ = second.communicate(timeout=120)
    np.testing.assert_allclose(json.loads(printed), expected("safetensors-qwen2")[1], atol=1e-3)


def test_a_cached_file_cut_short_is_built_again(own_cache):
    (ids, logits, _), source = expected("safetensors-qwen2"), sample("safetensors-qwen2")
    playground.load(source)
    next(own_cache.glob("*/*/model.onnx")).write_bytes(b"")
    np.testing.assert_allclose(playground.load(source).logits(ids), logits, atol=1e-3)


def test_a_cache_that_cannot_be_written(own_cache):
    own_cache.write_text("a file in its place")
    assert "LOGIT_PLAYGROUND_CACHE" in refusal(sample("safetensors-qwen2"))
