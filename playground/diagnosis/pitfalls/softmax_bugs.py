"""Bugs in turning logits into probabilities."""

from dataclasses import replace
from math import nan

import numpy as np

from playground.diagnosis.pitfalls.record import Pitfall, Probe, Variant
from playground.diagnosis.pitfalls.textbook import Draw, ModelOutput, Temperature, TopP
from playground.sampling import Settings
from playground.sampling.cuts import keep
from playground.sampling.maths import Floats, softmax, top_mask
from playground.sampling.step import Step


class ProbabilitiesAsLogits(ModelOutput):
    def scores(self, logits: Floats) -> Floats:
        return softmax(logits)  # the sampler will apply softmax


class SoftmaxTwice(Draw):
    def probabilities(self, logits: Floats) -> Floats:
        return self.softmax(self.softmax(logits))


class SoftmaxTwiceAmongSurvivors(Draw):
    def probabilities(self, logits: Floats) -> Floats:
        return self.softmax(keep(self.softmax(logits), logits > -np.inf))


_TWICE = Probe((4, 2, 0), Settings(), right=(0.867, 0.117, 0.016), wrong=(0.526, 0.249, 0.225))
_TWICE_CUT = Probe((4, 2, 0), Settings(top_k=2), right=(0.881, 0.119, 0), wrong=(0.532, 0.248, 0.220))

DOUBLE_SOFTMAX = Pitfall(
    id="double-softmax",
    title="Softmax, applied twice",
    fix="Apply softmax exactly once: hand the sampler logits, and never softmax what is already a probability.",
    report="https://github.com/openai/gpt-2/issues/51",
    variants=(
        Variant("input", "probabilities are handed to a sampler that expects logits", ProbabilitiesAsLogits, _TWICE),
        Variant("output", "the last softmax runs twice, which also brings cut tokens back", SoftmaxTwice, _TWICE_CUT),
        Variant(
            "survivors",
            "the last softmax runs twice over the tokens that were kept",
            SoftmaxTwiceAmongSurvivors,
            replace(_TWICE_CUT, wrong=(0.682, 0.318, 0)),
        ),
    ),
)


class TopPReturnsProbabilities(TopP):
    def top_p(self, logits: Floats, p: float, step: Step) -> Floats:
        probs = self.measure(logits, step)
        nucleus = top_mask(logits, self.nucleus_size(probs, p))
        return keep(probs, nucleus)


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
        ),
        Variant(
            "no-max-float16",
            "no maximum is subtracted, in float16",
            NoMaximumInHalves,
            replace(_FAR_OUT, logits=(16, 14)),
        ),
        Variant(
            "float16",
            "the logits are float16, which ends at 65,504",
            Halves,
            Probe((100, 98), Settings(temperature=0.001), right=(1, 0), wrong=(nan, nan)),
        ),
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
    report="https://github.com/RL-Align/RL-Kernel/pull/86",
    variants=(
        Variant(
            "squared",
            "the logits are divided twice, so T acts as T squared",
            DividesTwice,
            Probe((1, 0), Settings(temperature=0.5), right=(0.881, 0.119), wrong=(0.982, 0.018)),
        ),
    ),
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
)

PITFALLS = DOUBLE_SOFTMAX, TOP_P_SOFTMAX, SOFTMAX_OVERFLOW, TEMPERATURE_TWICE, TEMPERATURE_ZERO
