"""FILE.py:name runs a file when a command names it, and never when a request, a saved run or a link does."""

import json

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

import playground
from playground import PlaygroundError
from playground.decoding.formats.run_file import read_file
from playground.medium import for_the_page
from playground.ui.uploads import tokenizer_of
from tests.models.support import command, refusal, sample
from tests.processes import free_port, serve_command, started
from tests.support import SAMPLES
from tests.ui.support import Running, serving

SOURCE = """
import argparse, pathlib
import numpy as np

argparse.ArgumentParser().parse_args()
print("loss 2.31")
with pathlib.Path(__file__).with_name("runs").open("a") as log:
    log.write("x")
letters = "abc "

def model(ids):
    if ids == [2, 2, 2]:
        raise ValueError("a secret")
    return np.eye(4)[(np.cumsum(ids) + 1) % 4] * 3
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE, encoding="utf-8")
    return tmp_path / "mine.py"


def runs(file):
    log = file.with_name("runs")
    return len(log.read_text()) if log.exists() else 0


def test_a_command_runs_the_file_once_and_keeps_its_own_output_clean(file, capsys):
    flags = "--model", f"{file}:model", "--tokenizer", f"{file}:letters", "--temperature", "0", "--max-new-tokens", "2"
    code, out, _ = command(capsys, "generate", *flags, "--prompt", "a", "--json")
    # The next id is the sum of the ids and 1: after [0] comes 1, and after [0, 1] comes 2.
    assert (code, json.loads(out)["text"], runs(file)) == (0, "bc", 1)


def test_a_file_that_is_edited_runs_again(file):
    assert playground.load(f"{file}:model").vocab_size == 4
    file.write_text(SOURCE.replace("4", "5"), encoding="utf-8")
    assert playground.load(f"{file}:model").vocab_size == 5


def test_mistakes_in_naming_it(file):
    assert "Did you mean model?" in refusal(f"{file}:modle")
    assert "FILE.py:name" in refusal(file)
    assert "There is no Python file" in refusal("missing.py:model")
    assert "is a str, which names no model" in refusal(f"{file}:letters")
    file.write_text("x = 1\nmodel = y\n", encoding="utf-8")
    assert "NameError at line 2 of mine.py" in refusal(f"{file}:model")
    file.write_text("x = 1\nmodel = (\n", encoding="utf-8")
    assert "mine.py, line 2" in refusal(f"{file}:model")


def saved_run_of(name):
    return read_file((SAMPLES / "run-v3.json").read_bytes()).model_copy(update={"model": name})


@pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning")
@pytest.mark.parametrize("is_hosted", [True, False])
def test_no_request_runs_a_file(file, is_hosted):
    name, export = f"{file}:model", str(sample("safetensors-llama3"))
    run = saved_run_of(name)
    with serving(export, hosted=is_hosted) as server:
        for request in {"source": name}, {"source": export, "tokenizer": name}, {"source": export, "adapter": name}:
            assert ("only the models in its list" if is_hosted else "only when a command") in server.refusal(
                "shell/open_model", **request
            )
        server.post("explore/open_link", link=run.to_link())
        for route, request in [
            ("shell/prepare", {"model": name}),
            ("explore/step", {"model": name, "ids": [1], "prompt_length": 1}),
            ("pitfalls/compare", {"model": name, "lesson": "double-softmax"}),
            ("explore/admit", {"run": run.model_dump(mode="json")}),
        ]:
            assert "no model named" in server.refusal(route, **request)
        with pytest.raises(AppError, match="no model named"):
            Client(server.url, verbose=False, analytics_enabled=False).predict("a", name, api_name="/generate")
        with pytest.raises(PlaygroundError, match=r"no model named|only when a command"):
            tokenizer_of(f"{file}:letters", server.services)
    assert runs(file) == 0


@pytest.mark.process
def test_the_hosts_own_model_is_served_and_visitors_do_not_see_its_errors(file):
    port = free_port()
    flags = "--model", f"{file}:model", "--tokenizer", f"{file}:letters", "--hosted"
    with started(serve_command(port, *flags), port):
        server = Running(f"http://127.0.0.1:{port}/", None)
        details = server.call("shell/model", model="mine.py:model")
        assert (details["vocab_size"], str(file.parent) in json.dumps(details)) == (4, False)
        error = server.refusal("explore/step", model="mine.py:model", ids=[2, 2, 2], prompt_length=3)
        assert error == "mine.py:model failed. The host can see why in the server's log."
    assert runs(file) == 1


def test_a_handler_that_passed_a_name_to_load_would_still_run_no_file(file):
    with pytest.raises(PlaygroundError, match="never runs a Python file"):
        for_the_page(playground.load, f"{file}:model")
    assert runs(file) == 0


def test_a_saved_run_runs_no_file(file):
    saved = file.with_name("run.json")
    saved.write_text(saved_run_of(f"{file}:model").model_dump_json(), encoding="utf-8")
    with pytest.raises(PlaygroundError, match="Load that model"):
        playground.launch(run=saved, block=False, open_browser=False)
    assert runs(file) == 0


def test_a_downloaded_adapter_cannot_name_a_file_as_its_base(file):
    file.with_name("adapter_config.json").write_text(json.dumps({"base_model_name_or_path": f"{file}:model"}))
    assert "only when a command" in refusal(file.parent)
    assert runs(file) == 0
