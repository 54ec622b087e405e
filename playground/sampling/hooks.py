"""The places where a sampler's correct code can be swapped for other code. The lessons plant their bugs here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from playground.sampling.context import SamplerContext
from playground.sampling.draw import random_number
from playground.sampling.maths import Floats, softmax
from playground.sampling.stage import StageFunction


@dataclass(frozen=True, eq=False)
class SamplerHooks:
    """Each default is the correct behaviour, so a bug replaces one hook and leaves the rest."""

    #: Functions to run in place of the stages of these names.
    stages: Mapping[str, StageFunction] = field(default_factory=dict)
    #: Given the names of the stages that are on, in the right order, returns them in the order to run.
    reorder: Callable[[tuple[str, ...]], tuple[str, ...]] = lambda names: names
    #: Decides which earlier tokens the stages see.
    remember: Callable[[SamplerContext], SamplerContext] = lambda context: context
    #: Turns the model's logits into the first stage's input.
    receive: Callable[[Floats, SamplerContext], Floats] = lambda logits, context: logits
    #: Turns the last stage's logits into the probabilities that tokens are drawn with.
    normalise: Callable[[Floats, SamplerContext], Floats] = lambda logits, context: softmax(logits)
    #: Turns the seed and the position into the number in [0, 1) that picks the token.
    random_number: Callable[[int, int], float] = random_number


CORRECT = SamplerHooks()
