"""Most lessons continue a text. The rest need an encoder-decoder."""

import functools

from playground.lessons.pitfalls import PITFALLS
from tests.models.encoder_decoder.support import load

WITHOUT_A_SOURCE = {name: pitfall for name, pitfall in PITFALLS.items() if not pitfall.lesson.has_source}
_load = functools.cache(load)


def suited(setup, model):
    """`model`, unless the lesson has a source."""
    return _load("t5-merged") if setup.lesson.has_source else model
