"""Bugs in turning logits into probabilities."""

from dataclasses import replace
from math import nan
from typing import Any, ClassVar

import numpy as np

from playground.lessons.pitfalls.pieces import Draw, Temperature, TopP
from playground.lessons.pitfalls.record import LARGE_LOGITS_MODEL, Form, Lesson, Pitfall, Probe, Variant
from playground.lessons.pitfalls.trial import Trial
from playground.sampling import Settings
from playground.sampling.formatting import number
from playground.sampling.maths import Floats, log, softmax, top_mask
from playground.sampling.stage import SamplerContext
from playground.sampling.stages.cuts import keep


class TopPReturnsProbabilities(TopP):
    def top_p(self, logits: Floats, p: float, context: SamplerContext) -> Floats:
        probs = self.measure(logits, context)
        nucleus = top_mask(logits, self.nucleus_size(probs, p))
        return keep(probs, nucleus)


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


_TOP_P = "top-p overwrites the logits with {}, which are softmaxed again"

TOP_P_SOFTMAX = Pitfall(
    id="top-p-softmax",
    title="A second softmax hidden in top-p",
    fix="Use probabilities only to decide which tokens top-p keeps, and pass on the survivors' logits.",
    report="https://github.com/openvinotoolkit/openvino.genai/pull/293",
    variants=(
        Variant(
            "overwrites",
            "top-p overwrites the logits with probabilities, which are softmaxed again",
            TopPReturnsProbabilities,
            Probe((4, 2, 0), Settings(top_p=0.95), right=(0.881, 0.119, 0), wrong=(0.679, 0.321, 0)),
        ),
    ),
    other_forms=(
        Form(_TOP_P.format("renormalised probabilities"), TopPReturnsRenormalised),
        Form(_TOP_P.format("probabilities and zeros"), TopPReturnsZeros),
        Form(_TOP_P.format("renormalised probabilities and zeros"), TopPReturnsRenormalisedWithZeros),
    ),
    revealed_by=("top-p",),
    lesson=Lesson(
        course=2,
        prompt="For breakfast I had a bowl of",
        settings=Settings(temperature=0.8, top_p=0.9),
        sliders=("top_p", "temperature"),
    ),
)


class NoMaximum(Draw):
    def softmax(self, logits: Floats) -> Floats:
        logits = logits.astype(np.float32)
        weights = np.exp(logits)
        return weights / weights.sum()


class NoMaximumInDoubles(Draw):
    def softmax(self, logits: Floats) -> Floats:
        weights = np.exp(logits)
        return weights / weights.sum()


class NoMaximumInHalves(Draw):
    def softmax(self, logits: Floats) -> Floats:
        logits = logits.astype(np.float16)
        weights = np.exp(logits)
        return weights / weights.sum()


class Halves(Draw):
    def softmax(self, logits: Floats) -> Floats:
        logits = logits.astype(np.float16)
        logits = logits - logits.max()
        weights = np.exp(logits)
        return weights / weights.sum()


def stays_in_range(trial: Trial) -> str:
    best = trial.right.outcome.logits.max()
    return f"After temperature its best logit is only {number(best)}, which this arithmetic can still take."


_FAR_OUT = Probe((-110, -112), Settings(), right=(0.881, 0.119), wrong=(nan, nan))

SOFTMAX_OVERFLOW = Pitfall(
    id="softmax-overflow",
    title="Softmax overflows",
    fix="Convert the logits to float32 or wider, and subtract the largest before exp.",
    report="https://github.com/vllm-project/vllm/pull/890",
    variants=(
        Variant("no-max", "no maximum is subtracted, in float32", NoMaximum, _FAR_OUT),
        Variant(
            "no-max-float64",
            "no maximum is subtracted, in float64",
            NoMaximumInDoubles,
            replace(_FAR_OUT, logits=(802, 800)),
            Settings(temperature=0.01),
        ),
        Variant(
            "no-max-float16",
            "no maximum is subtracted, in float16",
            NoMaximumInHalves,
            replace(_FAR_OUT, logits=(16, 14)),
            Settings(temperature=0.7),
        ),
        Variant(
            "float16",
            "the logits are float16, which ends at 65,504",
            Halves,
            Probe((100, 98), Settings(temperature=0.001), right=(1, 0), wrong=(nan, nan)),
            Settings(temperature=0.0001),
        ),
    ),
    revealed_by=("large and small logits", "temperature near 0"),
    lesson=Lesson(
        settings=Settings(temperature=0.1),
        why_hidden=stays_in_range,
        shown_by=LARGE_LOGITS_MODEL,
    ),
)


class DividesTwice(Temperature):
    def scale(self, logits: Floats, t: float) -> Floats:
        logits = logits / t  # the caller has done this already
        return logits / t


TEMPERATURE_TWICE = Pitfall(
    id="temperature-twice",
    title="Temperature, applied twice",
    fix="Divide by the temperature in one place only.",
    report="https://github.com/RL-Align/RL-Kernel/issues/81",
    variants=(
        Variant(
            "squared",
            "the logits are divided twice, so T acts as T squared",
            DividesTwice,
            Probe((1, 0), Settings(temperature=0.5), right=(0.881, 0.119), wrong=(0.982, 0.018)),
        ),
    ),
    revealed_by=("temperature", "temperature with top-k", "order of temperature and top-p"),
    lesson=Lesson(settings=Settings(temperature=0.6)),
)


class DividesByZero(Temperature):
    def temperature(self, logits: Floats, t: float) -> Floats:
        return self.scale(logits, t)


TEMPERATURE_ZERO = Pitfall(
    id="temperature-zero",
    title="Temperature 0 divides by zero",
    fix="Treat temperature 0 as greedy: take the argmax and do not divide.",
    report="https://github.com/microsoft/onnxruntime-genai/pull/1211",
    variants=(
        Variant(
            "divides",
            "the logits are divided by a temperature of 0",
            DividesByZero,
            Probe((2, 1, 0), Settings(temperature=0), right=(1, 0, 0), wrong=(nan, nan, nan)),
        ),
    ),
    revealed_by=("temperature 0",),
    lesson=Lesson(settings=Settings(temperature=0)),
)


class Multiplies(Temperature):
    def scale(self, logits: Floats, t: float) -> Floats:
        return logits * t


class MultipliesEvenByZero(Temperature):
    def temperature(self, logits: Floats, t: float) -> Floats:
        return logits * t


TEMPERATURE_MULTIPLIED = Pitfall(
    id="temperature-multiplied",
    title="Temperature, upside down",
    fix="Divide the logits by the temperature.",
    variants=(
        Variant(
            "multiplies",
            "the logits are multiplied by the temperature",
            Multiplies,
            # The gap of 1 should become 2, and becomes 0.5.
            Probe((1, 0), Settings(temperature=0.5), right=(0.881, 0.119), wrong=(0.622, 0.378)),
        ),
    ),
    other_forms=(Form("the logits are multiplied by the temperature", MultipliesEvenByZero),),
    revealed_by=("temperature",),
    lesson=Lesson(settings=Settings(temperature=0.6, top_k=40), sliders=("temperature", "top_k")),
)


class DividesProbabilities(Temperature):
    def scale(self, logits: Floats, t: float) -> Floats:
        probs = softmax(logits) / t
        return log(probs / probs.sum())


class NeverReadsTemperature(Temperature):
    def temperature(self, logits: Floats, t: float) -> Floats:
        return logits


TEMPERATURE_ON_PROBS = Pitfall(
    id="temperature-on-probs",
    title="A temperature that does nothing",
    fix="Divide the logits by the temperature, before softmax and before any noise is added.",
    variants=(
        Variant(
            "cancels",
            "the temperature has no effect, as when it divides the probabilities or is never read",
            DividesProbabilities,
            # The gap of 1 should become 2, and stays 1.
            Probe((1, 0), Settings(temperature=0.5), right=(0.881, 0.119), wrong=(0.731, 0.269)),
        ),
    ),
    other_forms=(
        Form("a draw adds Gumbel noise before it divides, which leaves the argmax", DividesProbabilities),
        Form("the temperature is never read", NeverReadsTemperature),
    ),
    revealed_by=("temperature",),
    lesson=Lesson(settings=Settings(temperature=0.3)),
)


class RaisesToAPower(Temperature):
    dtype: ClassVar[type[np.floating[Any]]] = np.float64

    def scale(self, logits: Floats, t: float) -> Floats:
        return log(softmax(logits).astype(self.dtype) ** self.dtype(1 / t)).astype(np.float64)


class RaisesToAPowerInFloat32(RaisesToAPower):
    dtype = np.float32


class KeepsOldProbabilities(Draw):
    def draw_shares(self, probs: Floats, mass_kept: float) -> Floats:
        return probs * mass_kept


_POWER = "the probabilities are raised to the power 1 / temperature, where the logits should be divided, and underflow"
#: Mistakes that are no pitfall. They are offered as causes of an answer that no pitfall explains.
UNNAMED_VARIANTS = (
    Variant("power", _POWER, RaisesToAPower),
    Variant("power-float32", _POWER, RaisesToAPowerInFloat32),
    Variant("stale", "the probabilities are not renormalised after the cut", KeepsOldProbabilities),
)

PITFALLS = (
    TOP_P_SOFTMAX,
    SOFTMAX_OVERFLOW,
    TEMPERATURE_TWICE,
    TEMPERATURE_ZERO,
    TEMPERATURE_MULTIPLIED,
    TEMPERATURE_ON_PROBS,
)
