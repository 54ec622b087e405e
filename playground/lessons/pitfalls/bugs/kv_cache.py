"""Decode-loop bugs in what is fed along with a KV cache."""

from collections.abc import Sequence

from playground.lessons.pitfalls.cached_loop import FeedsNewTokens, KeepsTheCache, NumbersPositions, WritesTheFeeds
from playground.lessons.pitfalls.loop import Loop
from playground.lessons.pitfalls.record import Form, Lesson, Pitfall, Variant, forms_of
from playground.lessons.pitfalls.trial import Trial
from playground.models import ModelContext
from playground.sampling.formatting import percent
from playground.sampling.maths import Floats


class PositionsStayAtZero(NumbersPositions):
    def position_ids(self, cached_tokens: int) -> list[int]:
        return [0]  # arange(1), for an input of one token


class PositionsSkip(NumbersPositions):
    def position_ids(self, cached_tokens: int) -> list[int]:
        return [cached_tokens + 1]  # the text's length, new token included


class PositionsCountSteps(NumbersPositions):
    def position_ids(self, cached_tokens: int) -> list[int]:
        return [cached_tokens - self.prefilled]  # the step's number


_OTHER_POSITIONS = {
    "positions count the steps from 1": lambda loop, cached: [cached - loop.prefilled + 1],
    "each cached step's position is one too low": lambda loop, cached: [cached - 1],
    "every cached step has the position of the first": lambda loop, cached: [loop.prefilled],
}


class PositionsCountFromOne(Loop):
    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
        return context.feed(tokens, positions=[context.length + 1 + place for place in range(len(tokens))]).logits[0]


class PositionsAllZero(Loop):
    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
        return context.feed(tokens, positions=[0] * len(tokens)).logits[0]


def position_matters_little(trial: Trial) -> str:
    return f"It reads a token much the same at either position: only {percent(trial.moved)} of the probability moves."


WRONG_POSITION_IDS = Pitfall(
    id="wrong-position-ids",
    title="Wrong position ids with a KV cache",
    fix="Give a new token the position id that equals the number of tokens already in the cache.",
    report="https://github.com/microsoft/onnxruntime-genai/pull/2354",
    variants=(
        Variant("restart", "every cached step starts again at position 0", PositionsStayAtZero),
        Variant("skip", "one position is skipped when the cache takes over", PositionsSkip),
        Variant("steps", "positions count the steps from 0, and leave out the prompt", PositionsCountSteps),
    ),
    other_forms=(
        *forms_of(NumbersPositions, "position_ids", _OTHER_POSITIONS),
        Form("positions count from 1", PositionsCountFromOne),
        Form("every position id is 0", PositionsAllZero),
    ),
    lesson=Lesson(needs=("positions",), why_hidden=position_matters_little),
)


class MaskGainsZeros(WritesTheFeeds):
    def attention_mask(self, cached_tokens: int) -> list[int]:
        return [1] * self.prefilled + [0] * (cached_tokens + 1 - self.prefilled)


_OTHER_MASKS = {
    "the prompt's mask is fed at every step": lambda loop, cached: [1] * loop.prefilled,
    "the mask is only as long as the new token": lambda loop, cached: [1],
    "the mask covers the cached tokens, but not the new one": lambda loop, cached: [1] * cached,
    "the mask has 0 for every cached token": lambda loop, cached: [0] * cached + [1],
}

MASK_NOT_EXTENDED = Pitfall(
    id="mask-not-extended",
    title="An attention mask that does not grow",
    fix="Append a 1 to the attention mask for each new token, so that it covers the cached tokens and the new ones.",
    variants=(Variant("zeros", "the mask has 0 for every token after the prompt", MaskGainsZeros),),
    other_forms=forms_of(WritesTheFeeds, "attention_mask", _OTHER_MASKS),
    lesson=Lesson(needs=("cache", "graph")),
)


class SamePast(KeepsTheCache):
    def next_past(self, past: int, present: int) -> int:
        return past  # the cache that this step was given


class SamePastCountingOn(KeepsTheCache):
    """As `SamePast`, in a loop that counts positions itself."""

    steps = 0

    def feed_one(self, context: ModelContext, token: int) -> Floats:
        self.steps += 1
        rows = context.feed([token], positions=[self.prefilled + self.steps - 1]).logits[0]
        context.truncate(self.prefilled)
        return rows


class NoPast(KeepsTheCache):
    def feed_one(self, context: ModelContext, token: int) -> Floats:
        return self.model.start().feed([token]).logits[0]


CACHE_NOT_UPDATED = Pitfall(
    id="cache-not-updated",
    title="A KV cache that is never updated",
    fix="After every call, feed each present output back as the matching past input of the next.",
    variants=(Variant("same", "the prompt's cache is fed at every step", SamePast),),
    other_forms=(
        Form("the prompt's cache is fed at every step, at new positions", SamePastCountingOn),
        Form("each new token is fed alone, with an empty cache", NoPast),
    ),
    lesson=Lesson(needs=("cache",)),
)


class SortedAsText(WritesTheFeeds):
    def past_order(self, names: list[str]) -> list[str]:
        return sorted(names)  # 0, 1, 10, 11, ... 2


class KeysForValues(WritesTheFeeds):
    def past_order(self, names: list[str]) -> list[str]:
        return [name for place in range(0, len(names), 2) for name in names[place : place + 2][::-1]]


def _keys_first(names: list[str]) -> list[str]:
    return names[0::2] + names[1::2]


def _undone(order: list[str], names: list[str]) -> list[str]:
    return [names[order.index(name)] for name in names]


_OTHER_ORDERS = {
    "the inputs are sorted as text, and the outputs are not": lambda _, names: _undone(sorted(names), names),
    "all the keys are fed first, and then all the values": lambda _, names: _keys_first(names),
    "the outputs are taken for all keys, then all values": lambda _, names: _undone(_keys_first(names), names),
    "the layers are fed in reverse order": lambda loop, names: KeysForValues.past_order(loop, names[::-1]),
    "every layer reads the first layer's cache": lambda _, names: names[:2] * (len(names) // 2),
    "all layers share one cache, so each reads what the last wrote": lambda _, names: names[-2:] * (len(names) // 2),
}


def has_few_layers(trial: Trial) -> str | None:
    names = [slot.past.name for slot in trial.model.decoder.later.slots]
    return "With ten layers or fewer, sorting their names changes nothing." if names == sorted(names) else None


CACHE_MISORDERED = Pitfall(
    id="cache-misordered",
    title="Cache outputs fed to the wrong inputs",
    fix="Pair each present output with its past input by name, and never by sorting the names.",
    variants=(
        Variant("sorted", "the outputs are sorted as text, so layer 10 comes before layer 2", SortedAsText),
        Variant("swapped", "keys and values are swapped", KeysForValues),
    ),
    other_forms=forms_of(WritesTheFeeds, "past_order", _OTHER_ORDERS),
    lesson=Lesson(seed=3, needs=("cache", "graph"), why_hidden=has_few_layers),
)


class FeedsTheWholeText(FeedsNewTokens):
    def input_ids(self, text: Sequence[int]) -> Sequence[int]:
        return text  # though the cache holds all but the last


class FeedsTheWholeTextFromZero(FeedsTheWholeText):
    def position_ids(self, count: int) -> list[int] | None:
        return list(range(count))


TEXT_FED_AGAIN = Pitfall(
    id="text-fed-again",
    title="The whole text fed on top of the cache",
    fix="With a KV cache, feed only the tokens that it does not hold yet: after the prompt, one at each step.",
    variants=(Variant("whole", "the whole text is fed at every step, on top of the cache", FeedsTheWholeText),),
    other_forms=(Form("the whole text is fed on top of the cache, numbered from 0", FeedsTheWholeTextFromZero),),
    lesson=Lesson(new_tokens=16, needs=("cache",)),
)

PITFALLS = WRONG_POSITION_IDS, MASK_NOT_EXTENDED, CACHE_NOT_UPDATED, CACHE_MISORDERED, TEXT_FED_AGAIN
