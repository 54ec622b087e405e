"""Bugs in picking a token from the probabilities."""

from math import log

import numpy as np

from playground.lessons.pitfalls.loop import Loop
from playground.lessons.pitfalls.pieces import (
    Draw,
    RandomNumbers,
    SortedCandidates,
)
from playground.lessons.pitfalls.record import Lesson, Pitfall, Probe, Variant, forms_of
from playground.sampling import Outcome, Settings
from playground.sampling.draw import draw_many, random_number
from playground.sampling.maths import Floats, Ids

STEPS = 200


def one_hot(token: int | np.integer, like: Floats) -> Floats:
    return (np.arange(len(like)) == token).astype(np.float64)


def last_candidate(probs: Floats) -> int:
    """The token at the far end of the cumulative bar."""
    return len(probs) - 1 - int(np.argmin(np.where(probs > 0, probs, np.inf)[::-1]))


class TakesTheArgmax(Draw):
    def chances(self, probs: Floats) -> Floats:
        return one_hot(probs.argmax(), probs)  # token = argmax(probs)


ARGMAX_AFTER_TOP_K = Pitfall(
    id="argmax-after-top-k",
    title="Top-k, then argmax",
    fix="After temperature and the cuts, draw a token from the probabilities instead of taking the largest.",
    variants=(
        Variant(
            "argmax",
            "the best token is taken without a draw, so temperature and the cuts do nothing",
            TakesTheArgmax,
            Probe((2, 1, 0), Settings(top_k=2), right=(0.731, 0.269, 0), wrong=(1, 0, 0)),
        ),
    ),
    revealed_by=("softmax", "temperature", "top-k"),
    search_rank=3,
    lesson=Lesson(course=5, settings=Settings(top_k=8), sliders=("top_k", "temperature")),
)


class FallsThrough(Draw):
    def draw_shares(self, probs: Floats, mass_kept: float) -> Floats:
        probs = probs * mass_kept  # as they were before the cuts
        probs[last_candidate(probs)] += 1 - mass_kept  # runs off the end
        return probs


class FallsBack(Draw):
    def fallback_token(self, probs: Floats) -> int:
        raise NotImplementedError

    def draw_shares(self, probs: Floats, mass_kept: float) -> Floats:
        return probs * mass_kept + one_hot(self.fallback_token(probs), probs) * (1 - mass_kept)


_FALLS = "the survivors are not renormalised, and {} takes all the mass that was cut"
_FALLBACKS = {
    _FALLS.format("the survivor with the highest id"): lambda _, probs: len(probs) - 1 - np.argmax(probs[::-1] > 0),
    _FALLS.format("the last token of the vocabulary"): lambda _, probs: len(probs) - 1,
    _FALLS.format("token 0"): lambda _, probs: 0,
    _FALLS.format("the best token"): lambda _, probs: probs.argmax(),
}

DRAW_FALLS_THROUGH = Pitfall(
    id="draw-falls-through",
    title="The draw falls off the end",
    fix="Renormalise the survivors before the draw, or scale the random number by their total.",
    report="https://github.com/microsoft/onnxruntime-genai/pull/1363",
    variants=(
        Variant(
            "last",
            "the survivors are not renormalised, and the last of them takes all the mass that was cut",
            FallsThrough,
            Probe(
                (log(0.3), log(0.2), *[log(0.1)] * 5),
                Settings(top_k=2),
                right=(0.6, 0.4, 0, 0, 0, 0, 0),
                wrong=(0.3, 0.7, 0, 0, 0, 0, 0),
            ),
        ),
    ),
    other_forms=forms_of(FallsBack, "fallback_token", _FALLBACKS),
    revealed_by=("top-k", "top-p", "min-p"),
    search_rank=2,
    lesson=Lesson(settings=Settings(top_k=6), sliders=("top_k", "temperature")),
)


class Reseeds(RandomNumbers):
    def random_number(self, seed: int, position: int) -> float:
        return random_number(seed, 0)  # a new generator's first number


class CountsDraws(Loop):
    """One step's probabilities are right, so chart what many steps would draw from them."""

    def charted(self, outcome: Outcome) -> Floats:
        numbers = [self.hooks.random_number(outcome.context.settings.seed or 0, position) for position in range(STEPS)]
        return np.bincount(draw_many(outcome.probs, numbers), minlength=len(outcome.probs)) / STEPS


RESEED_EACH_STEP = Pitfall(
    id="reseed-each-step",
    title="Reseeding at every step",
    fix="Seed the generator once for the whole text, outside the loop.",
    report="https://github.com/vllm-project/vllm-metal/pull/50",
    variants=(
        Variant(
            "same-number",
            "every step draws with the same random number",
            Reseeds,
            Probe((0, 0, 0, 0), Settings(seed=1), (0.25, 0.25, 0.25, 0.25), wrong=(1, 0, 0, 0), over_steps=True),
        ),
    ),
    lesson=Lesson(
        settings=Settings(top_k=8),
        sliders=("top_k", "temperature"),
        loop=CountsDraws,
        axis=f"share of {STEPS} steps, all given these logits",
    ),
)


class ReturnsThePlace(SortedCandidates):
    def token_id(self, place: Ids, sorted_ids: Ids) -> Ids:
        return place


_OTHER_LISTS = {
    "a token's place in a list sorted worst first is returned as its id": lambda _, probs: probs.argsort(kind="stable"),
    "a token's place among the survivors is returned as its id": lambda _, probs: np.flatnonzero(probs),
}

SORTED_INDEX = Pitfall(
    id="sorted-index",
    title="A rank returned as a token id",
    fix="Sort the token ids along with the probabilities, and return the id at the place that was drawn.",
    variants=(
        Variant(
            "place",
            "a token's place in the sorted list is returned as its id",
            ReturnsThePlace,
            Probe((0, 2, 1), Settings(top_k=2), right=(0, 0.731, 0.269), wrong=(0.731, 0.269, 0)),
        ),
    ),
    other_forms=forms_of(ReturnsThePlace, "candidate_ids", _OTHER_LISTS),
    revealed_by=("softmax", "top-k", "top-p", "min-p"),
    search_rank=3,
    lesson=Lesson(settings=Settings(top_k=8), sliders=("top_k", "temperature")),
)

PITFALLS = ARGMAX_AFTER_TOP_K, DRAW_FALLS_THROUGH, RESEED_EACH_STEP, SORTED_INDEX
