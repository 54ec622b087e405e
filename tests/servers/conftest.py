from tests.models.support import own_cache  # noqa: F401
