"""What a view answers when it has nothing to show."""

from typing_extensions import TypedDict


class NoView(TypedDict):
    #: The page shows this sentence in place of the view.
    problem: str
