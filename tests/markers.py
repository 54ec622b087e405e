"""A pytest plugin that marks the slow tests, and keeps the rest away from real models and browsers.

A test gets a marker from a fixture that it uses or a model id among its parameters. One that needs a real model or a
browser in another way fails until it is marked by hand. `pytest -m quick` runs the tests that have none of the markers.
"""

import pytest

from tests.support import REAL_MODELS

NEEDS = {
    "model": "downloads or opens a real model or tokenizer",
    "browser": "drives Chromium",
    "install": "installs the package into a fresh environment",
    "engine": "runs llama.cpp or Ollama",
    "torch": "needs PyTorch",
    "process": "spends its time in a process of its own, such as the product, a sampler, Node or a compiler",
    "draws": "takes thousands of draws or distributions from simulated samplers",
}
MARKER_OF_FIXTURE = {
    "smol": "model",
    "distilgpt2": "model",
    "server": "model",
    "hosted": "model",
    "browser": "browser",
    "install": "install",
    "llama_cpp": "engine",
    "ollama": "engine",
    "torch": "torch",
    "hub": "process",
    "compiler": "process",
}
# The calls that a quick test may not make, and the marker that allows each.
GUARDED = {
    "huggingface_hub.HfApi.model_info": "model",
    "huggingface_hub.hf_hub_download": "model",
    "playwright.sync_api.BrowserType.launch": "browser",
}
_REFUSALS = pytest.StashKey[list]()


def pytest_configure(config):
    for marker, meaning in NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: {meaning}")
    config.addinivalue_line("markers", "quick: has none of the markers above; never given by hand")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKER_OF_FIXTURE.keys() & set(item.fixturenames):
            item.add_marker(MARKER_OF_FIXTURE[fixture])
        if hasattr(item, "callspec") and any(map(_is_real_model, item.callspec.params.values())):
            item.add_marker("model")
        if not any(map(item.get_closest_marker, NEEDS)):
            item.add_marker("quick")
            if not item.get_closest_marker("xdist_group"):  # One worker per file, so its fixtures are built once.
                item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}/{item.path.stem}"))
    # Quick tests go first, so that no server left running by a slow test meets their guard. Installs go next,
    # since they are the longest job and cannot be split among workers.
    items.sort(key=lambda item: (not item.get_closest_marker("quick"), not item.get_closest_marker("install")))


def _is_real_model(value):
    name = value.get("model") if isinstance(value, dict) else value
    return isinstance(name, str) and name in REAL_MODELS


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Gives a quick test a cache with no real model in it, and no way to fetch one."""
    refusals = item.stash[_REFUSALS] = []
    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("quick"):
            for target, marker in GUARDED.items():
                patch.setattr(target, _refuser(marker, refusals))
            caches = _quick_caches(item.config)
            patch.setenv("LOGIT_PLAYGROUND_CACHE", str(caches / "playground"))
            # Only child processes see these two: huggingface_hub was imported above, and reads them once.
            patch.setenv("HF_HOME", str(caches / "hf"))
            patch.setenv("HF_HUB_OFFLINE", "1")
        return (yield)


def _quick_caches(config):
    return config._tmp_path_factory.getbasetemp() / "quick"


@pytest.fixture(scope="session")
def quick_cache(pytestconfig):
    """The cache of converted models that one worker's quick tests share."""
    return _quick_caches(pytestconfig) / "playground"


def _refuser(marker, refusals):
    def refuse(*arguments, **options):
        refusals.append(f"This test {NEEDS[marker]}, which a quick test may not do. Add @pytest.mark.{marker}.")
        pytest.fail(refusals[-1])

    return refuse


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Reports a refusal even if it happened on a server's thread, where the test cannot see it."""
    try:
        return (yield)
    finally:
        if refusals := item.stash[_REFUSALS]:
            pytest.fail(refusals[0])
