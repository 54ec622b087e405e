"""Decode-loop bugs that are usual with a translation or speech model."""

from playground.lessons.pitfalls.cached_loop import CachedLoop
from playground.lessons.pitfalls.loop import Loop
from playground.lessons.pitfalls.record import TRANSLATION_MODEL, Lesson, Pitfall, Variant
from playground.lessons.pitfalls.trial import Trial, tokens_read
from playground.models import ModelContext
from playground.sampling.maths import Floats


class Translating(Loop):
    """The prompt is the source. From `encode` on, `model` is the decoder that is bound to it."""

    def encode(self, prompt: str, chat: bool) -> list[int]:
        source = self.model.read_source(prompt)
        self.check_length(len(source.values))
        self.model = self.model.with_source(source)
        return self.decoder_ids(source.values.tolist())

    def decoder_ids(self, source_ids: list[int]) -> list[int]:
        return list(self.model.start_ids)  # from its config


class StartsWithTheEnd(Translating):
    def decoder_ids(self, source_ids: list[int]) -> list[int]:
        return [self.model.eos_ids[0]]  # as for GPT-2


class StartsWithTheSource(Translating):
    def decoder_ids(self, source_ids: list[int]) -> list[int]:
        return source_ids  # as for a model with no encoder


class StartsWithIdTwo(Translating):
    def decoder_ids(self, source_ids: list[int]) -> list[int]:
        return [2]  # copied from a loop for BART


def starts_so_itself(trial: Trial) -> str | None:
    return "That is its own start token." if trial.right.reading.ids[0] == trial.wrong.reading.ids[0] else None


WRONG_START_TOKEN = Pitfall(
    id="wrong-start-token",
    title="The decoder starts with the wrong token",
    fix="Begin the decoder's ids with decoder_start_token_id from the model's config, and then any forced tokens.",
    report="https://github.com/OpenNMT/CTranslate2/pull/1552",
    variants=(
        Variant("end", "the decoder starts with the end token", StartsWithTheEnd),
        Variant("other-model", "the decoder starts with another model's start token", StartsWithIdTwo),
        Variant("source", "the decoder is given the source's ids", StartsWithTheSource),
    ),
    lesson=Lesson(
        prompt="translate English to German: The house is wonderful.",
        has_source=True,
        table=tokens_read,
        why_hidden=starts_so_itself,
        shown_by=TRANSLATION_MODEL,
    ),
)


class ChoosesTheBranch(CachedLoop):
    """Does to any model what a merged graph does with its input `use_cache_branch`."""

    def feed_one(self, context: ModelContext, token: int) -> Floats:
        positions = [context.length] if self.model.can("positions") else None
        rows = context.feed([token]).logits[0]
        if self.use_cache_branch(context.length - 1):
            return rows
        return self.model.start().feed([token], positions=positions).logits[0]

    def use_cache_branch(self, cached_tokens: int) -> bool:
        return cached_tokens > 0


class BranchStaysOff(ChoosesTheBranch):
    def use_cache_branch(self, cached_tokens: int) -> bool:
        return False  # as it was set for the first call


CACHE_BRANCH_OFF = Pitfall(
    id="cache-branch-off",
    title="A merged graph told to ignore its cache",
    fix="Feed use_cache_branch as false in a text's first call, and as true in every call that has a past.",
    variants=(Variant("off", "with use_cache_branch false, each step sees only its own token", BranchStaysOff),),
    lesson=Lesson(needs=("cache",)),
)

PITFALLS = WRONG_START_TOKEN, CACHE_BRANCH_OFF
