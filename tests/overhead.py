"""A pytest plugin that spares the tests work which none of them checks, and which thousands of them would repeat."""

import asyncio
import functools
import gc
import os
import ssl
from types import SimpleNamespace

import pytest
from _pytest.runner import runtestprotocol

from playground.models import loader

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


def pytest_runtest_protocol(item, nextitem):
    """A worker sends a quick test's result, but no news of its start, its end, or a short setup that went well."""
    if not (hasattr(item.config, "workerinput") and item.get_closest_marker("quick")):
        return None
    for report in runtestprotocol(item, log=False, nextitem=nextitem):
        if report.when == "call" or not report.passed or report.duration > 0.01:
            item.ihook.pytest_runtest_logreport(report=report)
    return True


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


@pytest.fixture(scope="session", autouse=True)
def graphs_open_once(quick_cache):
    """A session keeps no state, and no test writes to a graph in the shared cache, so one session serves them all."""
    fresh, kept = loader.OnnxSession, functools.cache(loader.OnnxSession)

    def session(path, *arguments, **options):
        return (kept if path.is_relative_to(quick_cache) else fresh)(path, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loader, "OnnxSession", session)
        yield


@pytest.fixture(scope="session", autouse=True)
def servers_stop_soon():
    """uvicorn sleeps for a tenth of a second between looks at whether to stop, and once more when it does."""
    hurried = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds, sleep=asyncio.sleep: sleep(seconds / 10)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uvicorn.server.asyncio", hurried, raising=False)
        yield
