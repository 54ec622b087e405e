"""Bugs in top-k and top-p."""

from math import log

import numpy as np

from playground.diagnosis.pitfalls.record import Lesson, Pitfall, Probe, Variant
from playground.diagnosis.pitfalls.textbook import TopK, TopP
from playground.diagnosis.pitfalls.trial import Trial
from playground.sampling import Settings
from playground.sampling.context import SamplerContext
from playground.sampling.maths import Floats, descending
from playground.sampling.stages import cuts


class DropsTheCrossingToken(TopP):
    def nucleus_size(self, probs: Floats, p: float) -> int:
        mass = np.cumsum(descending(probs))
        short_of_p = int(np.count_nonzero(mass < p))
        return max(short_of_p, 1)


def best_token_suffices(trial: Trial) -> str | None:
    return "Its best token reaches p alone, and one always stays: raise top-p." if trial.right.survivors == 1 else None


TOP_P_DROPS_CROSSING = Pitfall(
    id="top-p-drops-crossing",
    title="Top-p stops one token short",
    fix="Keep the token that takes the running sum to p: cut only those that come after it.",
    report="https://github.com/ggml-org/llama.cpp/pull/1953",
    variants=(
        Variant(
            "short",
            "the token that takes the sum past p is dropped",
            DropsTheCrossingToken,
            Probe((log(0.5), log(0.3), log(0.2)), Settings(top_p=0.7), right=(0.625, 0.375, 0), wrong=(1, 0, 0)),
        ),
    ),
    lesson=Lesson(
        settings=Settings(temperature=0.7, top_p=0.25), sliders=("top_p", "temperature"), why_hidden=best_token_suffices
    ),
)


class MassFromBeforeTopK(TopP):
    def measure(self, logits: Floats, context: SamplerContext) -> Floats:
        top_k = context.result_of("top_k")
        kept = 1 - top_k.mass_removed if top_k else 1
        return cuts.top_p_probs(logits, context) * kept  # as before top-k


NO_RENORMALISE = Pitfall(
    id="no-renormalise",
    title="Top-p counts tokens that top-k cut",
    fix="Renormalise after top-k, so that top-p measures mass among the survivors.",
    report="https://github.com/ml-explore/mlx-lm/pull/388",
    variants=(
        Variant(
            "stale",
            "top-p adds up the probabilities from before top-k",
            MassFromBeforeTopK,
            Probe(
                (log(0.4), log(0.3), log(0.2), log(0.1)),
                Settings(top_k=2, top_p=0.55),
                right=(1, 0, 0, 0),
                wrong=(0.571, 0.429, 0, 0),
            ),
        ),
    ),
    lesson=Lesson(settings=Settings(top_k=8, top_p=0.6), sliders=("top_k", "top_p")),
)


class OneMore(TopK):
    def last_place(self, k: int) -> int:
        return k  # the best token is in place 0


class OneFewer(TopK):
    def last_place(self, k: int) -> int:
        return k - 2  # the best token is in place 0


TOP_K_OFF_BY_ONE = Pitfall(
    id="top-k-off-by-one",
    title="Top-k is off by one",
    fix="Keep places 0 to k - 1 of the sorted logits, so that k = 1 is greedy.",
    report="https://github.com/kingoflolz/mesh-transformer-jax/issues/164",
    variants=(
        Variant(
            "more",
            "k + 1 tokens stay",
            OneMore,
            Probe((0, 0.8, 0.7), Settings(top_k=1), right=(0, 1, 0), wrong=(0, 0.525, 0.475)),
        ),
        Variant(
            "fewer",
            "k - 1 tokens stay",
            OneFewer,
            Probe((0, 0.8, 0.7), Settings(top_k=2), right=(0, 0.525, 0.475), wrong=(0, 1, 0)),
        ),
    ),
    lesson=Lesson(settings=Settings(top_k=2), sliders=("top_k",)),
)

PITFALLS = TOP_P_DROPS_CROSSING, NO_RENORMALISE, TOP_K_OFF_BY_ONE
