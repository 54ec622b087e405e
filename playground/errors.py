"""The one exception that a user's mistake raises."""


class PlaygroundError(Exception):
    """A mistake in what was asked. The message names the cause and the way out."""
