"""Bugs in the penalties on tokens that were already used."""

from dataclasses import replace

import numpy as np

from playground.lessons.pitfalls.loop import Loop
from playground.lessons.pitfalls.pieces import CountedPenalties, History, RepetitionPenalty, StageOrder
from playground.lessons.pitfalls.record import GPT2_MODEL, Form, Lesson, LessonSlider, Pitfall, Probe, Variant
from playground.lessons.pitfalls.trial import logits_are_positive, penalised_logits
from playground.sampling import Settings
from playground.sampling.maths import Floats, Ids
from playground.sampling.stage import SamplerContext

REPETITIVE_PROMPT = "The dog chased the ball, and the dog caught the ball, and then the"
SHIFT = LessonSlider("added to every logit", "Softmax alone would not notice it.", -100, 100, start=0, both_sides=True)


class Shifted(Loop):
    """With `SHIFT`, any model can have logits as negative as GPT-2's."""

    def scores(self, logits: Floats) -> Floats:
        return logits + self.amount


class AlwaysDivides(RepetitionPenalty):
    def penalise(self, logit: float, penalty: float) -> float:
        return logit / penalty


class AlwaysMultiplies(RepetitionPenalty):
    def penalise(self, logit: float, penalty: float) -> float:
        return logit * penalty


PENALTY_SIGN = Pitfall(
    id="penalty-sign",
    title="The penalty that rewards repeats",
    fix="Divide positive logits by the repetition penalty, and multiply negative ones by it.",
    report="https://github.com/huggingface/transformers/issues/2302",
    variants=(
        Variant(
            "divides",
            "negative logits are divided too, which raises them",
            AlwaysDivides,
            # The first logit should become -4, and becomes -1.
            Probe((-2, -1.5), Settings(repetition_penalty=2), (0.076, 0.924), wrong=(0.622, 0.378), history=(0,)),
        ),
    ),
    other_forms=(Form("positive logits are multiplied too, which raises them", AlwaysMultiplies),),
    revealed_by=("repetition penalty",),
    lesson=Lesson(
        course=3,
        settings=Settings(repetition_penalty=1.2, temperature=0.7),
        sliders=("repetition_penalty", "temperature"),
        dial=SHIFT,
        loop=Shifted,
        table=penalised_logits,
        why_hidden=logits_are_positive,
        shown_by=GPT2_MODEL,
    ),
)


class OnlyTheLastToken(History):
    def remembered(self, prompt: Ids, output: Ids) -> tuple[Ids, Ids]:
        return (prompt[:0], output[-1:]) if len(output) else (prompt[-1:], output)


class NoHistory(History):
    def remembered(self, prompt: Ids, output: Ids) -> tuple[Ids, Ids]:
        return prompt[:0], output[:0]


class OnlyThePrompt(History):
    def remembered(self, prompt: Ids, output: Ids) -> tuple[Ids, Ids]:
        return prompt, output[:0]


# The first logit should become 1.5, and stays 3.
_FORGOTTEN = Probe((3, 2, 0), Settings(repetition_penalty=2), (0.348, 0.574, 0.078), (0.705, 0.259, 0.035), (0, 2))

HISTORY_LOST = Pitfall(
    id="history-lost",
    title="The penalty that forgets",
    fix="Keep every token so far in a list of its own, and give the penalties that list, not the model's latest input.",
    report="https://github.com/OpenNMT/CTranslate2/issues/615",
    variants=(
        Variant("last", "the penalties see only the last token", OnlyTheLastToken, _FORGOTTEN),
        Variant("none", "the penalties see no tokens at all", NoHistory, _FORGOTTEN),
        Variant(
            "prompt",
            "the penalties see the prompt, but no new token is added to it",
            OnlyThePrompt,
            _FORGOTTEN,
            taught=False,  # The chart is of the first step, when nothing has been lost yet.
        ),
    ),
    revealed_by=("repetition penalty", "frequency penalty", "presence penalty", "repetition in the prompt"),
    search_rank=1,
    lesson=Lesson(
        course=4,
        prompt=REPETITIVE_PROMPT,
        settings=Settings(repetition_penalty=1.5, temperature=0.3),
        sliders=("repetition_penalty", "temperature"),
        table=penalised_logits,
    ),
)


class OncePerOccurrence(RepetitionPenalty):
    def repetition_penalty(self, logits: Floats, penalty: float, context: SamplerContext) -> Floats:
        logits = logits.copy()
        for token in context.recent:
            logits[token] = self.penalise(logits[token], penalty)
        return logits


PENALTY_PER_OCCURRENCE = Pitfall(
    id="penalty-per-occurrence",
    title="The penalty that compounds",
    fix="Apply the repetition penalty once to each distinct token id, however often it occurs.",
    report="https://github.com/huggingface/transformers.js/pull/1062",
    variants=(
        Variant(
            "compounds",
            "a token is penalised once for each time that it occurs",
            OncePerOccurrence,
            # The first logit should become 2.667, and becomes 1.185.
            Probe((4, 2), Settings(repetition_penalty=1.5), (0.661, 0.339), wrong=(0.307, 0.693), history=(0, 0, 0)),
        ),
    ),
    revealed_by=("repetition penalty",),
    lesson=Lesson(
        prompt=REPETITIVE_PROMPT,
        settings=Settings(repetition_penalty=1.1, temperature=0.7),
        sliders=("repetition_penalty", "temperature"),
        table=penalised_logits,
    ),
)


class AddsBelowZero(CountedPenalties):
    def penalise(self, logits: Floats, amounts: Floats) -> Floats:
        return np.where(logits >= 0, logits - amounts, logits + amounts)


class FrequencyAddsBelowZero(CountedPenalties):
    penalise = AddsBelowZero.penalise
    stages = ("frequency_penalty",)


class PresenceAddsBelowZero(CountedPenalties):
    penalise = AddsBelowZero.penalise
    stages = ("presence_penalty",)


# The first logit should become -1.5, and becomes -0.5.
_BELOW_ZERO = Probe((-1, -1), Settings(frequency_penalty=0.5), (0.378, 0.622), wrong=(0.622, 0.378), history=(0,))

FREQUENCY_SIGN = Pitfall(
    id="frequency-sign",
    title="A frequency penalty that minds the sign",
    fix="Subtract the frequency and presence penalties from every logit, whatever its sign.",
    report="https://github.com/huggingface/text-generation-inference/pull/1811",
    variants=(
        Variant("both", "frequency and presence penalties are added to negative logits", AddsBelowZero, _BELOW_ZERO),
        Variant("frequency", "the frequency penalty is added to negative logits", FrequencyAddsBelowZero, _BELOW_ZERO),
        Variant(
            "presence",
            "the presence penalty is added to negative logits",
            PresenceAddsBelowZero,
            replace(_BELOW_ZERO, settings=Settings(presence_penalty=0.5)),
        ),
    ),
    revealed_by=("frequency penalty", "presence penalty"),
    lesson=Lesson(
        # This preset counts the prompt too, so the penalties have something to act on at the first step.
        prompt=REPETITIVE_PROMPT,
        settings=Settings(preset="llama.cpp", frequency_penalty=0.8, presence_penalty=0.8),
        sliders=("frequency_penalty", "presence_penalty"),
        dial=SHIFT,
        loop=Shifted,
        table=penalised_logits,
        why_hidden=logits_are_positive,
        shown_by=GPT2_MODEL,
    ),
)


class PenaltiesLast(StageOrder):
    def order(self, penalties: list[str], temperature_and_cuts: list[str]) -> list[str]:
        return temperature_and_cuts + penalties


class PenaltiesAfterTopK(StageOrder):
    def order(self, penalties: list[str], temperature_and_cuts: list[str]) -> list[str]:
        return sorted(penalties + temperature_and_cuts, key=lambda name: name != "top_k")


class PenaltiesBeforeTemperature(StageOrder):
    def order(self, penalties: list[str], temperature_and_cuts: list[str]) -> list[str]:
        return sorted(temperature_and_cuts + penalties, key=lambda name: name == "temperature")


PENALTY_AFTER_CUT = Pitfall(
    id="penalty-after-cut",
    title="The penalty that comes too late",
    fix="Apply the penalties to the whole vocabulary first, and cut afterwards.",
    variants=(
        Variant(
            "last",
            "the penalties run after the cuts, so a penalised token is never replaced",
            PenaltiesLast,
            # The logits become 1, 3, 2. The best two of those should stay, but the first two were kept already.
            Probe(
                (4, 3, 2),
                Settings(repetition_penalty=4, top_k=2),
                right=(0, 0.731, 0.269),
                wrong=(0.119, 0.881, 0),
                history=(0,),
            ),
        ),
    ),
    other_forms=(
        Form("the penalties run after top-k", PenaltiesAfterTopK),
        Form("the penalties run after the cuts and before the temperature", PenaltiesBeforeTemperature),
    ),
    revealed_by=("a penalty with a cut",),
    lesson=Lesson(
        prompt=REPETITIVE_PROMPT,
        settings=Settings(repetition_penalty=1.5, top_k=2),
        sliders=("repetition_penalty", "top_k"),
    ),
)

PITFALLS = PENALTY_SIGN, HISTORY_LOST, PENALTY_PER_OCCURRENCE, FREQUENCY_SIGN, PENALTY_AFTER_CUT
