"""A pytest plugin that spares the tests work which none of them checks, and which thousands of them would repeat."""

import functools
import gc
import os
import ssl

import pytest

# Gradio makes an httpx client each time it launches, and each client would read every certificate again.
ssl.create_default_context = functools.cache(ssl.create_default_context)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported and collected lasts for the whole run, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000, 5, 5)
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish():
    """pytest and then Python would go over every object several times, just before the process ends."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Nothing that a test writes has to outlast a power cut."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield
