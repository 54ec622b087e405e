"""The page and its lessons, with a function as the model."""

from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

import playground
from playground.lessons.pitfalls.registry import PITFALLS
from playground.ui.model_list import ModelSpec
from playground.ui.services import Services
from playground.ui.tabs import shell
from playground.ui.tabs.learn import basics, pitfalls
from tests.processes import free_port

BYTES = SimpleNamespace(encode=lambda text: list(text.encode()), decode=lambda ids: bytes(ids).decode())
TABLE = np.random.default_rng(0).normal(size=(256, 256))
NEED_MORE_THAN_LOGITS = {"padded-position", "wrong-position-ids", "mask-not-extended", "cache-not-updated"}
NEED_MORE_THAN_LOGITS |= {"cache-misordered", "text-fed-again", "cache-branch-off", "wrong-start-token"}


def sees_everything(ids):
    return TABLE[ids] + TABLE[ids].mean(axis=0)


@pytest.fixture(scope="module")
def services():
    model = playground.load(lambda ids: TABLE[ids].cumsum(axis=0), tokenizer=BYTES, block_size=8)
    return Services.create([ModelSpec.holding(model)])


@pytest.mark.parametrize("lesson", PITFALLS)
def test_a_pitfall_runs_unless_it_needs_more_than_logits(services, lesson):
    request = pitfalls.SetupRequest(lesson=lesson, model="lambda")
    cannot_run = "cannot run the lesson" in str(pitfalls.compare(request, services))
    assert cannot_run == (lesson in NEED_MORE_THAN_LOGITS)
    assert cannot_run or list(pitfalls.texts(request, services))


def test_the_basics_run(services):
    lessons = basics.markdown_lessons(services)
    assert lessons
    for lesson in lessons:
        assert basics.experiment(basics.ExperimentRequest(lesson=lesson, model="lambda"), services)


def test_our_own_prompts_are_cut_down_to_a_small_vocabulary_and_the_users_are_not():
    model = playground.load(lambda ids: TABLE[ids, :27].cumsum(axis=0), tokenizer=list(" abcdefghijklmnopqrstuvwxyz"))
    small = Services.create([ModelSpec.holding(model)])
    assert shell.model(shell.ModelRequest(model="lambda"), small)["examples"][0].text == "once upon a time"
    assert pitfalls.compare(pitfalls.SetupRequest(lesson="double-softmax", model="lambda"), small)["sides"]
    for lesson in basics.markdown_lessons(small):
        prompt = basics.experiment(basics.ExperimentRequest(lesson=lesson, model="lambda"), small)["explore"]["prompt"]
        assert prompt.text.islower()
    with pytest.raises(playground.PlaygroundError, match="no token for 'A'"):
        pitfalls.compare(pitfalls.SetupRequest(lesson="double-softmax", model="lambda", prompt="A"), small)


def test_the_page_steps_it_and_shows_its_findings(page):
    model = playground.load(sees_everything, tokenizer=BYTES, block_size=8)
    with playground.launch(model, port=free_port(), block=False, open_browser=False) as running:
        page.goto(running.url)
        warning = page.locator(".model-warning:visible")
        expect(warning).to_contain_text("sees later tokens")
        expect(warning).to_contain_text("block size is 8 tokens")
        tokens = page.get_by_test_id("token")
        expect(tokens.first).to_be_visible()
        before = tokens.count()
        page.get_by_role("button", name="Step", exact=True).click()
        expect(tokens).to_have_count(before + 1)
