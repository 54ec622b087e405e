"""Real llama-server and Ollama on loopback, with the default model as GGUF. Run as a module, it installs them.

Each gets a prefix of its own from conda-forge, since their ggml libraries clash.
"""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.processes import free_port, started
from tests.support import ROOT, SMOL, missing

HOME = Path(os.environ.get("LOGIT_PLAYGROUND_ENGINES") or ROOT / ".venv-engines").resolve()
PACKAGES = {"llama-server": "llama.cpp", "ollama": "ollama"}
MODEL = "smol"
CONTEXT = 512


def program(name):
    return HOME / PACKAGES[name] / "bin" / name


def required(name):
    if not program(name).exists():
        missing(f"{name} is not in {HOME}. With micromamba on PATH, `python -m tests.engines` installs it.")
    return str(program(name))


@contextmanager
def _ollama_serving():
    port = free_port()
    environment = {
        "HOME": str(HOME),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(HOME / "models"),
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
    }
    with started([required("ollama"), "serve"], port, **environment) as process:
        try:
            yield f"http://127.0.0.1:{port}", environment
        finally:
            process.terminate()  # Unlike a kill, this lets it stop the process that runs the model.
            process.wait(30)


def gguf_file():
    """Converted once, by `ollama create`. The lock keeps two test workers from doing it together."""
    from filelock import FileLock
    from huggingface_hub import snapshot_download

    required("ollama")
    link = HOME / f"{MODEL}.gguf"
    with FileLock(HOME / "convert.lock"):
        if not link.exists():
            checkpoint = HOME / "checkpoint"
            snapshot_download(SMOL, local_dir=checkpoint, allow_patterns=["model.safetensors", "*config.json", "tok*"])
            (HOME / "Modelfile").write_text(f"FROM {checkpoint}\nPARAMETER num_thread 1\n")
            with _ollama_serving() as (url, environment):
                command = [program("ollama"), "create", MODEL, "-f", HOME / "Modelfile"]
                subprocess.run(command, env=os.environ | environment, check=True, timeout=600)
                shown = httpx.post(f"{url}/api/show", json={"model": MODEL}, trust_env=False, timeout=60).json()
            blob = next(line[5:] for line in shown["modelfile"].splitlines() if line.startswith("FROM "))
            link.hardlink_to(blob)
            shutil.rmtree(checkpoint)
    return link


@contextmanager
def running_llama_server():
    port = free_port()
    command = [required("llama-server"), "--model", str(gguf_file()), "--alias", MODEL, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--ctx-size", str(CONTEXT), "--parallel", "1", "--threads", "1", "--offline"]
    # Ollama's converter does not name SmolLM2's pre-tokenizer, as llama.cpp's does.
    command += ["--override-kv", "tokenizer.ggml.pre=str:smollm"]
    with started(command, port, ready="/health"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def running_router(folder):
    """A llama-server that starts another for each GGUF file in the folder, when it is asked for."""
    port = free_port()
    command = [required("llama-server"), "--models-dir", str(folder), "--host", "127.0.0.1", "--port", str(port)]
    with started([*command, "--ctx-size", "256", "--threads", "1", "--offline"], port, ready="/health") as process:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()  # Unlike a kill, this lets it stop the others.
            process.wait(30)


@contextmanager
def running_ollama():
    gguf_file()
    with _ollama_serving() as (url, _):
        yield url


@pytest.fixture(scope="session")
def llama_cpp():
    """The URL of a llama-server."""
    with running_llama_server() as url:
        yield url


@pytest.fixture(scope="session")
def ollama():
    """The URL of an Ollama with one model, `smol:latest`."""
    with running_ollama() as url:
        yield url


def _install(name):
    package = PACKAGES[name]
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(HOME / package)]
    command += ["--channel", "conda-forge", "--override-channels", f"{package}=*=cpu*"]
    print("+", *command, flush=True)
    return subprocess.run(command, timeout=1800, check=False).returncode == 0


if __name__ == "__main__":
    for name in PACKAGES:
        if not program(name).exists() and not (shutil.which("micromamba") and _install(name)):
            if os.environ.get("CI"):
                sys.exit(f"{name} could not be installed with micromamba, and CI needs it.")
            print(f"{name} could not be installed with micromamba, so the tests that run it will be skipped.")
