"""A prompt set as one model's part of a batch. Every case is checked before any is run."""

from collections.abc import Sequence

from playground.decoding.batch import Lane
from playground.decoding.generate import Generation
from playground.decoding.prompt import Prepare, Prompt
from playground.decoding.prompt_sets.cases import Case, PromptSet
from playground.models import Model
from playground.sampling import Settings
from playground.sampling.values import Number

NEW_TOKENS = Number(1, 10_000_000, whole=True)


def lane_for(
    model: Model, prompt_set: PromptSet, settings: Sequence[Settings], prepare: Prepare, texts_per_job: int = 1
) -> Lane:
    def encoded(case: Case) -> Prompt:
        prompt = prepare(model, case.prompt)
        for each in settings:
            Generation(model, prompt, each, 1)  # It refuses a prompt that leaves no room.
        return prompt

    return Lane(model, prompt_set.map(encoded), texts_per_job)
