"""Errors that the page tells apart by their `kind`."""

from playground.errors import PlaygroundError


class ForgottenError(PlaygroundError):
    """A file or a result has left the server's cache. The page sends or computes it again, and retries once."""

    status, kind = 410, "forgotten"
