"""A surprise of structured output: a mask guarantees the form of an answer, and can change the answer."""

from dataclasses import replace

import numpy as np

from playground.lessons.pitfalls.loop import Loop, PromptLogits
from playground.lessons.pitfalls.record import Lesson, Pitfall, Variant
from playground.lessons.pitfalls.trial import EvidenceTable, Trial
from playground.sampling import Sampler, Settings
from playground.sampling.formatting import percent
from playground.sampling.maths import softmax

CHOICES = (" New Haven", " New Delhi", " Chicago")


class Unmasked(Loop):
    extra_positions = max(map(len, CHOICES))

    def constrained(self, settings: Settings) -> Settings:
        return replace(settings, choices=None)

    def sampler(self, settings: Settings) -> Sampler:
        return super().sampler(self.constrained(settings))

    def choice_ids(self, choice: str) -> list[int]:
        """Its tokens as they come after a word. Some tokenizers treat the start of a text differently."""
        encode = self.model.tokenizer.encode_text
        return encode("is" + choice, add_special=False)[len(encode("is", add_special=False)) :]

    def read(self, prompt: str, chat: bool) -> PromptLogits:
        """The logits after the prompt, and then those after each token of each choice but its last."""
        ids, context = self.encode(prompt, chat), self.start()
        rows = [self.forward(context, ids)]
        for choice in CHOICES:
            context.truncate(len(ids))
            rows += [self.forward(context, [token]) for token in self.choice_ids(choice)[:-1]]
        return PromptLogits(tuple(ids), len(ids), np.concatenate(rows))


class Masked(Unmasked):
    def constrained(self, settings: Settings) -> Settings:
        return replace(settings, choices=[" New Haven", " New Delhi", " Chicago"])


def choice_probabilities(trial: Trial) -> EvidenceTable:
    side, rows = trial.right, []
    assert isinstance(side.loop, Unmasked)
    first, *later = (softmax(row.astype(np.float64)) for row in side.reading.rows)
    for choice in CHOICES:
        start, *rest = side.loop.choice_ids(choice)
        whole = first[start] * np.prod([later.pop(0)[token] for token in rest])
        rows.append((" | ".join(map(side.token_label, [start, *rest])), percent(first[start]), percent(whole)))
    header = ("choice", "its first token", "all of it")
    return EvidenceTable("The model's own probability of each choice", header, tuple(rows))


MASK_CHANGES_ANSWER = Pitfall(
    id="mask-changes-answer",
    is_surprise=True,
    title="A mask can change the answer",
    fix="To pick the likeliest of a few answers, score each one whole. A mask compares only their next tokens.",
    variants=(Variant("choices", "the text is held to three choices", Masked),),
    lesson=Lesson(
        prompt="The largest city in the United States is",
        settings=Settings(choices=CHOICES, temperature=0.5),
        new_tokens=12,
        sides=("No mask", "Masked to three choices"),
        table=choice_probabilities,
    ),
)

PITFALLS = (MASK_CHANGES_ANSWER,)
