"""Bugs in top-k and top-p."""

from dataclasses import replace
from math import log

import numpy as np

from playground.lessons.pitfalls.pieces import CutsThatAreOff, TopK, TopP
from playground.lessons.pitfalls.record import Form, Lesson, Pitfall, Probe, Variant
from playground.lessons.pitfalls.trial import Trial
from playground.sampling import Settings
from playground.sampling.maths import Floats, descending
from playground.sampling.stage import SamplerContext
from playground.sampling.stages import cuts


class DropsTheCrossingToken(TopP):
    def nucleus_size(self, probs: Floats, p: float) -> int:
        mass = np.cumsum(descending(probs))
        short_of_p = int(np.count_nonzero(mass < p))
        return max(short_of_p, 1)


def best_token_suffices(trial: Trial) -> str | None:
    return "Its best token reaches p alone, and one always stays." if trial.right.survivors == 1 else None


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
    revealed_by=("top-p",),
    search_rank=-1,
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
    revealed_by=("top-k with top-p",),
    lesson=Lesson(settings=Settings(top_k=8, top_p=0.6), sliders=("top_k", "top_p")),
)


class OneMore(TopK):
    def last_place(self, k: int) -> int:
        return k  # places 0 to k hold k + 1 tokens


class OneFewer(TopK):
    def last_place(self, k: int) -> int:
        return k - 2  # places 0 to k - 2 hold k - 1 tokens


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
    revealed_by=("top-k",),
    lesson=Lesson(settings=Settings(top_k=2), sliders=("top_k",)),
)


class KeepsTheComplement(TopP):
    def mass_to_keep(self, p: float) -> float:
        return 1 - p


TOP_P_INVERTED = Pitfall(
    id="top-p-inverted",
    title="Top-p, the wrong way round",
    fix="Add up the probabilities from the best token down, and stop at p, not at 1 - p.",
    report="https://github.com/lucidrains/routing-transformer/issues/1",
    variants=(
        Variant(
            "complement",
            "top-p keeps 1 - p of the probability",
            KeepsTheComplement,
            Probe((log(0.5), log(0.3), log(0.2)), Settings(top_p=0.7), right=(0.625, 0.375, 0), wrong=(1, 0, 0)),
        ),
    ),
    revealed_by=("top-p",),
    lesson=Lesson(settings=Settings(temperature=0.7, top_p=0.9), sliders=("top_p", "temperature")),
)


class ZeroKeepsOne(CutsThatAreOff):
    def top_k_count(self, k: int, vocab_size: int) -> int:
        return min(max(k, 1), vocab_size)


class LargeKKeepsOne(CutsThatAreOff):
    def top_k_count(self, k: int, vocab_size: int) -> int:
        return 1 if k >= vocab_size else k or vocab_size


class NoSumPassesOne(CutsThatAreOff):
    def top_p_count(self, mass: Floats, p: float) -> int:
        return int(np.argmax(mass > p)) + 1


class BothCutsKeepOne(CutsThatAreOff):
    top_k_count = ZeroKeepsOne.top_k_count
    top_p_count = NoSumPassesOne.top_p_count


_ALL_STAY = Probe((1, 2, 0), Settings(), right=(0.245, 0.665, 0.09), wrong=(0, 1, 0))

OFF_MEANS_GREEDY = Pitfall(
    id="off-means-greedy",
    title="Switched off, it keeps one token",
    fix="Skip top-k when k is 0 or at least the vocabulary's size, and skip top-p when p is 1.",
    report="https://github.com/BlinkDL/ChatRWKV/pull/170",
    variants=(
        Variant("top-p", "top-p 1 keeps only the best token", NoSumPassesOne, replace(_ALL_STAY, explicit=("top_p",))),
        Variant("top-k", "top-k 0 keeps only the best token", ZeroKeepsOne, replace(_ALL_STAY, explicit=("top_k",))),
        Variant(
            "large-k",
            "a top-k that covers the whole vocabulary keeps only the best token",
            LargeKKeepsOne,
            replace(_ALL_STAY, settings=Settings(top_k=5)),
            taught=False,  # The slider ends far below any model's vocabulary.
        ),
    ),
    other_forms=(Form("top-k 0 and top-p 1 each keep only the best token", BothCutsKeepOne),),
    revealed_by=("a cut that should keep all",),
    lesson=Lesson(sliders=("top_p", "top_k", "temperature")),
)

PITFALLS = TOP_P_DROPS_CROSSING, NO_RENORMALISE, TOP_K_OFF_BY_ONE, TOP_P_INVERTED, OFF_MEANS_GREEDY
