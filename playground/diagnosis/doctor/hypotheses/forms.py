"""Other forms that the pitfalls take in real code. They teach nothing new, so only the doctor knows them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, ClassVar

import numpy as np

from playground.lessons.pitfalls import Variant
from playground.lessons.pitfalls.bugs.cuts import NoSumPassesOne, ZeroKeepsOne
from playground.lessons.pitfalls.bugs.draw import ReturnsThePlace
from playground.lessons.pitfalls.bugs.repeated_softmax import ProbabilitiesAsLogits
from playground.lessons.pitfalls.textbook import (
    CutsThatAreOff,
    Draw,
    RepetitionPenalty,
    SamplerInput,
    SortedCandidates,
    StageOrder,
    Temperature,
    TopP,
)
from playground.sampling import STAGES, SamplerHooks, Settings
from playground.sampling.context import SamplerContext
from playground.sampling.maths import Floats, Ids, log, softmax
from playground.sampling.order import active_stages
from playground.sampling.stage import StageFunction
from playground.sampling.stages.cuts import keep


class SoftmaxThreeTimes(SamplerInput):
    def scores(self, logits: Floats) -> Floats:
        return softmax(softmax(logits))


class SoftmaxAfterPenalties(ProbabilitiesAsLogits):
    #: The stages that still get logits.
    first: ClassVar[tuple[str, ...]] = tuple(name for name, stage in STAGES.items() if stage.adjusts)

    @classmethod
    def place(cls, settings: Settings) -> int:
        """How many stages run before the extra softmax."""
        return len(list(takewhile(cls.first.__contains__, active_stages(settings))))

    def install(self, parts: SamplerHooks) -> SamplerHooks:
        def wrap(run: StageFunction) -> StageFunction:
            def stage(logits: Floats, value: Any, context: SamplerContext) -> Floats:
                result = run(logits, value, context)
                is_last = len(context.earlier) + 1 == self.place(context.settings)
                return keep(self.scores(result), result > -np.inf) if is_last else result

            return stage

        def receive(logits: Floats, context: SamplerContext) -> Floats:
            logits = parts.receive(logits, context)
            return logits if self.place(context.settings) else self.scores(logits)

        wrapped = {name: wrap(parts.stages.get(name, STAGES[name].run)) for name in self.first}
        return replace(parts, stages={**parts.stages, **wrapped}, receive=receive)


class SoftmaxAfterTemperature(SoftmaxAfterPenalties):
    first = (*SoftmaxAfterPenalties.first, "temperature")


class TopPReturnsRenormalised(TopP):
    def top_p(self, logits: Floats, p: float, context: SamplerContext) -> Floats:
        survivors = TopP.top_p(self, logits, p, context)
        return keep(softmax(survivors), survivors > -np.inf)


class TopPReturnsZeros(TopP):
    def top_p(self, logits: Floats, p: float, context: SamplerContext) -> Floats:
        return np.where(TopP.top_p(self, logits, p, context) > -np.inf, softmax(logits), 0)


class TopPReturnsRenormalisedWithZeros(TopP):
    def top_p(self, logits: Floats, p: float, context: SamplerContext) -> Floats:
        return softmax(TopP.top_p(self, logits, p, context))


class AlwaysMultiplies(RepetitionPenalty):
    def penalise(self, logit: float, penalty: float) -> float:
        return logit * penalty


class FallsToTheLastId(Draw):
    def fallback_token(self, probs: Floats) -> int:
        return len(probs) - 1

    def draw_shares(self, probs: Floats, mass_kept: float) -> Floats:
        return probs * mass_kept + (np.arange(len(probs)) == self.fallback_token(probs)) * (1 - mass_kept)


class FallsToTheLastSurvivingId(FallsToTheLastId):
    def fallback_token(self, probs: Floats) -> int:
        return len(probs) - 1 - int(np.argmax(probs[::-1] > 0))


class FallsToIdZero(FallsToTheLastId):
    def fallback_token(self, probs: Floats) -> int:
        return 0


class FallsToTheBest(FallsToTheLastId):
    def fallback_token(self, probs: Floats) -> int:
        return int(probs.argmax())


class MultipliesEvenByZero(Temperature):
    def temperature(self, logits: Floats, t: float) -> Floats:
        return logits * t


class NeverReadsTemperature(Temperature):
    def temperature(self, logits: Floats, t: float) -> Floats:
        return logits


class RaisesToAPower(Temperature):
    dtype: ClassVar[type[np.floating[Any]]] = np.float64

    def scale(self, logits: Floats, t: float) -> Floats:
        return log(softmax(logits).astype(self.dtype) ** self.dtype(1 / t)).astype(np.float64)


class RaisesToAPowerInFloat32(RaisesToAPower):
    dtype = np.float32


class BothCutsKeepOne(CutsThatAreOff):
    top_k_count = ZeroKeepsOne.top_k_count
    top_p_count = NoSumPassesOne.top_p_count


class PlaceFromTheWorst(SortedCandidates):
    token_id = ReturnsThePlace.token_id

    def candidate_ids(self, probs: Floats) -> Ids:
        return np.argsort(probs, kind="stable")


class PlaceAmongSurvivors(SortedCandidates):
    token_id = ReturnsThePlace.token_id

    def candidate_ids(self, probs: Floats) -> Ids:
        return np.flatnonzero(probs)


class PenaltiesAfterTopK(StageOrder):
    def order(self, penalties: list[str], temperature_and_cuts: list[str]) -> list[str]:
        return sorted(penalties + temperature_and_cuts, key=lambda name: name != "top_k")


class PenaltiesBeforeTemperature(StageOrder):
    def order(self, penalties: list[str], temperature_and_cuts: list[str]) -> list[str]:
        return sorted(temperature_and_cuts + penalties, key=lambda name: name == "temperature")


_POWER = "the probabilities are raised to the power 1 / temperature, and all underflow to 0. Divide the logits instead"
#: Mistakes that are no pitfall. They are offered as causes of an answer that no pitfall explains.
UNNAMED_VARIANTS = Variant("power", _POWER, RaisesToAPower), Variant("power-float32", _POWER, RaisesToAPowerInFloat32)

_TOP_P = "top-p overwrites the logits with {}, which are softmaxed again"
_FALLS = "the survivors are not renormalised, and {} takes all the mass that was cut"

OTHER_FORMS: Mapping[str, tuple[Variant, ...]] = {
    "double-softmax": (
        Variant("after-penalties", "an extra softmax follows the penalties", SoftmaxAfterPenalties),
        Variant("after-temperature", "an extra softmax follows the temperature", SoftmaxAfterTemperature),
        Variant("three-times", "softmax is applied three times", SoftmaxThreeTimes),
    ),
    "top-p-softmax": (
        Variant("renormalised", _TOP_P.format("renormalised probabilities"), TopPReturnsRenormalised),
        Variant("zeros", _TOP_P.format("probabilities and zeros"), TopPReturnsZeros),
        Variant("both", _TOP_P.format("renormalised probabilities and zeros"), TopPReturnsRenormalisedWithZeros),
    ),
    "penalty-sign": (Variant("multiplies", "positive logits are multiplied too, which raises them", AlwaysMultiplies),),
    "temperature-multiplied": (
        Variant("no-greedy", "the logits are multiplied by the temperature", MultipliesEvenByZero),
    ),
    "temperature-on-probs": (Variant("unread", "the temperature is never read", NeverReadsTemperature),),
    "off-means-greedy": (Variant("both", "top-k 0 and top-p 1 each keep only the best token", BothCutsKeepOne),),
    "sorted-index": (
        Variant("ascending", "a token's place in a list sorted worst first is returned as its id", PlaceFromTheWorst),
        Variant("survivors", "a token's place among the survivors is returned as its id", PlaceAmongSurvivors),
    ),
    "penalty-after-cut": (
        Variant("top-k", "the penalties run after top-k", PenaltiesAfterTopK),
        Variant("cuts", "the penalties run after the cuts and before the temperature", PenaltiesBeforeTemperature),
    ),
    "draw-falls-through": (
        Variant("last-survivor", _FALLS.format("the survivor with the highest id"), FallsToTheLastSurvivingId),
        Variant("last-id", _FALLS.format("the last token of the vocabulary"), FallsToTheLastId),
        Variant("id-zero", _FALLS.format("token 0"), FallsToIdZero),
        Variant("best", _FALLS.format("the best token"), FallsToTheBest),
    ),
}
