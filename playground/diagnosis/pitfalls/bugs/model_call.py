"""Decode-loop bugs in how the model is called and its output read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from playground.diagnosis.pitfalls.loop import Loop
from playground.diagnosis.pitfalls.record import Lesson, LessonSlider, Pitfall, Variant
from playground.diagnosis.pitfalls.trial import EvidenceTable, Trial
from playground.sampling import Settings
from playground.sampling.formatting import percent
from playground.sampling.maths import Floats, softmax

if TYPE_CHECKING:
    from playground.models import Context

MOST_PADDING = 6


class Padded(Loop):
    """Pads every input on the right. No token sees a later one, so one pass serves every amount of padding."""

    spare = MOST_PADDING

    @property
    def pad(self) -> int:
        return next(iter(self.model.eos_ids), 0)

    def forward(self, context: "Context", tokens: Sequence[int]) -> Floats:
        if len(tokens) > 1:
            context.feed(tokens[:-1])
        rows = context.feed([tokens[-1], *[self.pad] * MOST_PADDING], all_logits=True).logits[0]
        context.truncate(context.length - MOST_PADDING)
        return rows

    def next_logits(self, rows: Floats) -> Floats:
        return self.last_logits(rows[: 1 + self.amount], real_tokens=1)

    def last_logits(self, logits: Floats, real_tokens: int) -> Floats:
        return logits[real_tokens - 1]  # [real tokens + padding, vocab]


class ReadsTheLastRow(Padded):
    def last_logits(self, logits: Floats, real_tokens: int) -> Floats:
        return logits[-1]  # [real tokens + padding, vocab]


def rows_returned(trial: Trial) -> EvidenceTable:
    side = trial.wrong
    assert isinstance(side.loop, Padded)
    tokens = [side.reading.ids[-1], *[side.loop.pad] * side.loop.amount]
    rows = []
    for place, (token, probs) in enumerate(zip(tokens, softmax(side.reading.rows[: len(tokens)]), strict=True)):
        readers = " and ".join(["right"] * (place == 0) + ["wrong"] * (place == len(tokens) - 1))
        best = f"{side.token_label(int(probs.argmax()))} {percent(probs.max())}"
        rows.append((str(len(side.reading.ids) - 1 + place), side.token_label(token), best, readers))
    header = "row", "input", "best next token", "read by"
    return EvidenceTable("The last rows of the model's output, before temperature", header, tuple(rows))


PADDED_POSITION = Pitfall(
    id="padded-position",
    kind="loop",
    title="Reading the padding's logits",
    fix="Read the logits at the last real token, or pad on the left and pass the mask and position ids.",
    report="https://github.com/huggingface/transformers/issues/3167",
    variants=(Variant("last-row", "the logits come from the last row of a padded input", ReadsTheLastRow),),
    lesson=Lesson(
        course=7,
        settings=Settings(temperature=0.7),
        sliders=("temperature",),
        dial=LessonSlider("padding tokens", "As if the batch held a longer text.", 0, MOST_PADDING, 3),
        table=rows_returned,
    ),
)


class CachedLoop(Loop):
    """Reads the prompt's last token, like every later one, through the KV cache."""

    spare = 1

    def forward(self, context: "Context", tokens: Sequence[int]) -> Floats:
        if len(tokens) > 1:
            context.feed(tokens[:-1])
        return context.feed(tokens[-1:], positions=self.position_ids(context.length)).logits[0]

    def position_ids(self, cached_tokens: int) -> list[int]:
        return [cached_tokens]


class PositionsRestart(CachedLoop):
    def position_ids(self, cached_tokens: int) -> list[int]:
        return [0]  # arange(1), for an input of one token


class PositionsSkip(CachedLoop):
    def position_ids(self, cached_tokens: int) -> list[int]:
        return [cached_tokens + 1]  # the text's length, new token included


def barely_minds(trial: Trial) -> str:
    return f"It reads a token much the same at either position: only {percent(trial.moved)} of the probability moves."


WRONG_POSITION_IDS = Pitfall(
    id="wrong-position-ids",
    kind="loop",
    title="Wrong position ids with a KV cache",
    fix="Give a new token the position id that equals the number of tokens already in the cache.",
    report="https://github.com/microsoft/onnxruntime-genai/pull/2354",
    variants=(
        Variant("restart", "every cached step starts again at position 0", PositionsRestart),
        Variant("skip", "one position is skipped when the cache takes over", PositionsSkip),
    ),
    lesson=Lesson(
        settings=Settings(temperature=0.7), sliders=("temperature",), needs="positions", why_hidden=barely_minds
    ),
)

PITFALLS = PADDED_POSITION, WRONG_POSITION_IDS
