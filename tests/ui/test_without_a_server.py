"""Every tab's handlers run with no HTTP library and no thread, as they must in a browser's own Python."""

import json
import subprocess
import sys

import pytest

import playground
from playground import Settings
from playground.ui.routes import ROUTES
from tests.support import EXPORTS

TINY, OTHER = "safetensors-llama3", "optimum-past"
PROGRAM = """
import json, sys, threading

sys.modules.update(dict.fromkeys(["fastapi", "gradio", "starlette", "uvicorn", "playground.serving"]))

def refuse(thread):
    raise SystemExit(f"{thread} was started.")

threading.Thread.start = refuse

from playground.ui.routes import ROUTES
from playground.ui.errors import as_request_error
from playground.ui.model_list import ModelSpec
from playground.ui.services import Services

services = Services.create([ModelSpec.of(sys.argv[1])])
for line in sys.stdin:
    name, request, *files = json.loads(line)
    try:
        *_, (last, _) = ROUTES[name].results(json.dumps(request), services, *(file.encode() for file in files))
    except Exception as error:
        last = as_request_error(error).to_json()
    print(last.decode().strip(), flush=True)
"""
PLACE = {"model": TINY, "ids": [4, 5, 6], "prompt_length": 3}
PROMPT = {"model": TINY, "prompt": "the cat"}
REQUESTS = {
    "shell/config": {},
    "shell/prepare": {"model": TINY},
    "explore/prompt": {"model": TINY, "text": "the cat"},
    "explore/view": PLACE | {"settings": {"regex": "[a-z ]+"}},
    "explore/score": PLACE | {"start": 1},
    "explore/sweep": PLACE | {"setting": "top_p"},
    "explore/layers": PLACE,
    "pitfalls/contents": {},
    "pitfalls/compare": {"lesson": "double-softmax", "model": TINY},
    "pitfalls/texts": {"lesson": "double-softmax", "model": TINY},
    "search/beams": {"search": PROMPT | {"steps": 3, "settings": {"strategy": "beam", "num_beams": 2}}},
    "compare/cache": PROMPT | {"new_tokens": 2},
    "doctor/loop": {"model": TINY, "ids": "4, 5"},
}


@pytest.fixture(scope="module")
def call():
    """Gives the last result of a route."""
    command = [sys.executable, "-X", "utf8", "-c", PROGRAM, str(EXPORTS / TINY)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:

        def ask(*route_request_and_file):
            print(json.dumps(route_request_and_file), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask
    assert process.returncode == 0


def test_the_requests_reach_every_tab():
    assert {name.split("/")[0] for name in REQUESTS} == {name.split("/")[0] for name in ROUTES}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_handler_answers(call, name):
    answer = call(name, REQUESTS[name])
    assert answer and "error" not in answer, answer


def test_steps_write_what_generate_writes(call, tiny):
    ids = list(PLACE["ids"])
    for _ in range(4):
        ids.append(call("explore/step", PLACE | {"ids": ids, "settings": {"seed": 1}})["id"])
    assert ids[3:] == list(playground.generate(tiny, PLACE["ids"], Settings(seed=1), 4).token_ids)


def test_a_model_that_was_opened_can_be_compared(call):
    assert call("shell/open_model", {"source": str(EXPORTS / OTHER)})["name"] == OTHER
    assert call("compare/models", PROMPT | {"other": OTHER})["positions"]


def test_an_upload_is_kept_for_the_next_request(call):
    key = call("doctor/read", {}, "2 1 0.5 -1 3")["key"]
    assert "error" not in call("doctor/view", {"logits": key})
    assert call("doctor/view", {"logits": "0" * 64})["kind"] == "forgotten"


def test_a_mistake_has_a_sentence_and_a_kind(call):
    answer = call("explore/view", PLACE | {"model": "none"})
    assert answer["kind"] == "unknown-model"
    assert answer["error"].startswith(f"This page has no model named 'none'. It has {TINY}")
