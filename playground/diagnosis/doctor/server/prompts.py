"""Openings of stories. Each is used once, so that a cache of responses cannot pass an old draw off as a new one.

They leave much open, and avoid common words, which a penalty may or may not count as repeats.
"""

from collections.abc import Iterator
from itertools import product
from random import Random

_TIMES = (
    "Yesterday",
    "Later",
    "Suddenly",
    "Meanwhile",
    "Tonight",
    "Eventually",
    "Afterwards",
    "Somehow",
    "Then",
    "Soon",
)
_NAMES = ("Marta", "Oscar", "Priya", "Jonas", "Lucy", "Omar", "Grace", "Felix", "Nora", "Hugo", "Emma", "Victor")
_VERBS = ("found", "opened", "noticed", "carried", "built", "remembered", "painted", "heard", "followed", "bought")


def openings(random: Random) -> Iterator[str]:
    """1,200 of them, which is more than the largest budget."""
    texts = [" ".join(words) for words in product(_TIMES, _NAMES, _VERBS)]
    random.shuffle(texts)
    return iter(texts)
