import pytest

from tests.models.support import own_cache  # noqa: F401


@pytest.fixture
def shared_cache(own_cache, quick_cache, request, monkeypatch):  # noqa: F811
    """For a quick test to which it does not matter whether a sample has been converted already."""
    if request.node.get_closest_marker("quick"):
        monkeypatch.setenv("LOGIT_PLAYGROUND_CACHE", str(quick_cache))
