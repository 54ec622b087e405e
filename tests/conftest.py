import functools
import signal

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

import playground
from tests.support import DISTILGPT2, EXPORTS, REFERENCE, SAMPLES, SMOL, on_path

pytest_plugins = ["tests.markers", "tests.overhead", "tests.engines", "tests.pytorch", "tests.ui.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are imported, so its examples would depend on the tests
# that ran before. It has no setting for that.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session", autouse=True)
def samples_stay_untouched():
    """Workers share the samples, so even a scratch file among them is a race. It changes its folder's time."""

    def times():
        paths = [*REFERENCE.rglob("*"), *SAMPLES.rglob("*")]
        return {path: path.stat().st_mtime_ns for path in paths if "__pycache__" not in path.parts}

    before = times()
    yield
    changed = sorted({str(path) for path, _ in before.items() ^ times().items()})
    assert not changed, "A test wrote among the samples. Copy them to tmp_path first."


@pytest.fixture(scope="session")
def loaded():
    """`playground.load`, once per source. A model that cannot be fetched fails the test."""
    return functools.cache(playground.load)


@pytest.fixture(scope="session")
def smol(loaded):
    return loaded(SMOL)


@pytest.fixture(scope="session")
def distilgpt2(loaded):
    return loaded(DISTILGPT2)


@pytest.fixture(scope="session")
def tiny(loaded):
    """A two-layer Llama with random weights and 300 tokens."""
    return loaded(str(EXPORTS / "safetensors-llama3"))


@pytest.fixture
def compiler():
    return on_path("c++")


def pytest_configure():
    """A shell's background job ignores Ctrl+C, and so would the servers that the tests send it to."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
