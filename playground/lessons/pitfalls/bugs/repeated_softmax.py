"""The opening lesson: softmax applied any number of times."""

from dataclasses import replace
from itertools import takewhile
from math import e
from typing import Any, ClassVar

import numpy as np

from playground.lessons.pitfalls.loop import Loop, PromptLogits
from playground.lessons.pitfalls.pieces import Draw, Piece, SamplerInput
from playground.lessons.pitfalls.record import Form, Lesson, LessonSlider, Pitfall, Probe, Variant
from playground.lessons.pitfalls.trial import Damage, EvidenceTable, Trial, probability_moved
from playground.models import Model
from playground.sampling import CORRECT, STAGES, SamplerHooks, Settings
from playground.sampling.formatting import number, percent, precise_percent
from playground.sampling.maths import Floats, softmax
from playground.sampling.settings import active_stages
from playground.sampling.stage import SamplerContext, StageFunction
from playground.sampling.stages.cuts import keep

MOST_SOFTMAXES = 4
# Positions read at a time, which bounds the memory that a long prompt takes.
_CHUNK = 32


class ProbabilitiesAsLogits(SamplerInput):
    def scores(self, logits: Floats) -> Floats:
        return softmax(logits)  # and the sampler applies it again


class SoftmaxTwice(Draw):
    def probabilities(self, logits: Floats) -> Floats:
        return self.softmax(self.softmax(logits))


class SoftmaxTwiceAmongSurvivors(Draw):
    def probabilities(self, logits: Floats) -> Floats:
        return self.softmax(keep(self.softmax(logits), logits > -np.inf))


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

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def wrap(run: StageFunction) -> StageFunction:
            def stage(logits: Floats, value: Any, context: SamplerContext) -> Floats:
                result = run(logits, value, context)
                is_last = len(context.earlier) + 1 == self.place(context.settings)
                return keep(self.scores(result), result > -np.inf) if is_last else result

            return stage

        def receive(logits: Floats, context: SamplerContext) -> Floats:
            logits = hooks.receive(logits, context)
            return logits if self.place(context.settings) else self.scores(logits)

        wrapped = {name: wrap(hooks.stages.get(name, STAGES[name].run)) for name in self.first}
        return replace(hooks, stages={**hooks.stages, **wrapped}, receive=receive)


class SoftmaxAfterTemperature(SoftmaxAfterPenalties):
    first = (*SoftmaxAfterPenalties.first, "temperature")


class NoSoftmax(Draw):
    def probabilities(self, logits: Floats) -> Floats:
        return logits


class Repeating(Loop):
    """Makes the mistake as often as it takes for softmax to run `amount` times in all."""

    def __init__(self, model: Model, amount: int, piece: type[Piece]) -> None:
        super().__init__(model, amount, piece)
        if piece is ProbabilitiesAsLogits:
            self.hooks = CORRECT if amount else NoSoftmax().install(CORRECT)
            for _ in range(amount - 1):
                self.hooks = piece().install(self.hooks)

    def read(self, prompt: str, chat: bool) -> PromptLogits:
        ids, context, peaks = self.encode(prompt, chat), self.model.start(), []
        for start in range(0, len(ids), _CHUNK):
            logits = context.feed(ids[start : start + _CHUNK], all_logits=True).logits[0]
            peaks.append(_peaks(logits))
        return PromptLogits(tuple(ids), len(ids), logits[-1:].copy(), np.concatenate(peaks))


def _peaks(values: Floats) -> Floats:
    peaks = [values.max(axis=-1)]
    for _ in range(MOST_SOFTMAXES):
        values = softmax(values)
        peaks.append(values.max(axis=-1))
    return np.stack(peaks, axis=-1)


def largest_values(trial: Trial) -> EvidenceTable:
    reading, vocab = trial.right.reading, trial.model.vocab_size
    assert reading.peaks is not None
    rows = tuple(
        (trial.right.token_label(token), number(logit), *map(_probability, probs))
        for token, (logit, *probs) in zip(reading.ids, reading.peaks.tolist(), strict=True)
    )
    return EvidenceTable(
        f"The largest value at each position (1/V = {_probability(1 / vocab)})",
        ("after", "logit", *(f"{times}×" for times in range(1, MOST_SOFTMAXES + 1))),
        rows,
        marked_column=trial.wrong.loop.amount + 1,
    )


def _probability(prob: float) -> str:
    return f"{prob:.4f}" if prob >= 0.001 else f"{prob:.4e}".replace("e-0", "e-")


def flattening(trial: Trial) -> Damage:
    times, vocab, probs = trial.wrong.loop.amount, trial.model.vocab_size, trial.wrong.probs
    if times == 0:
        return Damage(1.0, f"is lost: logits are not probabilities. These add up to {probs.sum():,.0f}, not to 1")
    damage, best = probability_moved(trial), float(probs.max())
    if times == 2:
        return replace(
            damage,
            figure=precise_percent(best),
            meaning=(
                f"is all that the top token keeps, down from {percent(trial.right.probs.max())}. It is only "
                f"{best / probs.min():.2f} times as likely as the worst, and no prompt could lift it past "
                f"{precise_percent(e / (vocab - 1 + e))}"
            ),
        )
    if times == 1:
        remark = "Once is right. Now apply it again"
    else:
        spread = precise_percent(np.abs(probs * vocab - 1).max())
        remark = f"Every token is now within {spread} of 1/V: the prompt is forgotten"
    return replace(damage, meaning=f"{damage.meaning}. {remark}")


_TWICE = Probe((4, 2, 0), Settings(), right=(0.867, 0.117, 0.016), wrong=(0.526, 0.249, 0.225))
_TWICE_CUT = Probe((4, 2, 0), Settings(top_k=2), right=(0.881, 0.119, 0), wrong=(0.532, 0.248, 0.220))

DOUBLE_SOFTMAX = Pitfall(
    id="double-softmax",
    title="Softmax, applied twice",
    fix="Apply softmax exactly once: hand the sampler logits, and never softmax what is already a probability.",
    report="https://github.com/openai/gpt-2/issues/51",
    variants=(
        Variant("input", "probabilities are handed to a sampler that expects logits", ProbabilitiesAsLogits, _TWICE),
        Variant(
            "output",
            "the last softmax runs twice, which also brings cut tokens back",
            SoftmaxTwice,
            _TWICE_CUT,
            taught=False,
        ),
        Variant(
            "survivors",
            "the last softmax runs twice over the tokens that were kept",
            SoftmaxTwiceAmongSurvivors,
            replace(_TWICE_CUT, wrong=(0.682, 0.318, 0)),
            taught=False,
        ),
    ),
    other_forms=(
        Form("an extra softmax follows the penalties", SoftmaxAfterPenalties),
        Form("an extra softmax follows the temperature", SoftmaxAfterTemperature),
        Form("softmax is applied three times", SoftmaxThreeTimes),
    ),
    revealed_by=("softmax", "repetition penalty", "frequency penalty", "presence penalty"),
    search_rank=2,
    lesson=Lesson(
        course=1,
        settings=Settings(),
        sliders=(),
        seed=3,
        dial=LessonSlider(
            "number of softmaxes",
            "0 leaves the logits as they are; 1 is right.",
            0,
            MOST_SOFTMAXES,
            start=2,
            right_at=1,
        ),
        loop=Repeating,
        sides=("Softmax once", "Softmax {amount}×"),
        axis="log scale",
        against_uniform=True,
        table=largest_values,
        damage=flattening,
    ),
)

PITFALLS = (DOUBLE_SOFTMAX,)
