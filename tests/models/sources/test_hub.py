"""Repos, from a stand-in for Hugging Face on loopback. Each command is a process of its own, as a user's is."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest

import playground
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
        if path.startswith("/api/models/owner/model"):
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
        for header in (headers | {"X-Error-Code": error}).items():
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
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def start(source, name="safetensors-qwen2", pause_at=""):
    arguments = [sys.executable, "-c", LOAD, str(source), pause_at, json.dumps(expected(name)[0].tolist())]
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


def test_a_killed_download_leaves_nothing_broken(hub):
    hub.stalls_in = "model.safetensors"
    process = start("owner/model")
    assert hub.stalled.wait(120)
    kill(process)
    hub.stalls_in = None
    assert_loads(start("owner/model"))


def test_a_killed_conversion_leaves_nothing_broken(own_cache):
    process = start(sample("safetensors-qwen2"), pause_at="Converting")
    assert process.stdout.readline() == "waiting\n"
    kill(process)
    assert [file.parent.name for file in own_cache.glob("*/*/*.data")] == ["partial"]
    assert_loads(start(sample("safetensors-qwen2")))
    assert not list(own_cache.glob("*/partial"))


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
