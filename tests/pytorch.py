"""PyTorch and transformers, for the tests that give the product their objects. `make test-torch` installs them."""

import importlib.util
import os

import pytest


def _required(name):
    if importlib.util.find_spec(name) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"{name} is not installed, so this test of PyTorch's paths is skipped. `make test-torch` runs it."
        )
    return importlib.import_module(name)


@pytest.fixture(scope="session")
def torch():
    module = _required("torch")
    module.set_num_threads(1)
    return module


@pytest.fixture(scope="session")
def transformers(torch):
    return _required("transformers")
