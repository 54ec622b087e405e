"""The markers and their guard, in a pytest run of its own."""

import subprocess
import sys

import pytest

from tests.support import ROOT

TESTS = """
import threading
import pytest
import playground
from playwright.sync_api import BrowserType
from tests.support import GPT2

@pytest.fixture
def server(): ...

@pytest.fixture
def page(server): ...

def test_marked_by_a_fixture(page): assert False

@pytest.mark.parametrize("source", [GPT2])
def test_marked_by_a_parameter(source): assert False

def test_plain(): ...

def test_model(): playground.load("gpt2")

def test_model_on_a_thread():
    thread = threading.Thread(target=playground.load, args=["gpt2"])
    thread.start()
    thread.join()

def test_browser(): BrowserType.launch(None)
"""


@pytest.mark.process
def test_slow_tests_are_left_out_and_an_unmarked_one_is_told_its_marker(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-p", "tests.markers", "-m", "quick", "-vv", "--tb=no", tmp_path]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    advice = [line.split("@pytest.mark.")[1] for line in printed.splitlines() if line.startswith("FAILED")]
    assert advice == ["model.", "model.", "browser."]
    assert "3 failed, 1 passed, 2 deselected" in printed
