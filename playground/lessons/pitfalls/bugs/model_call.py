"""Decode-loop bugs in how the model is called and its output read."""

from collections.abc import Sequence

import numpy as np

from playground.convert.names import LOGITS
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.loop import Loop
from playground.lessons.pitfalls.record import Form, Lesson, LessonSlider, Pitfall, Variant
from playground.lessons.pitfalls.trial import EvidenceTable, Trial
from playground.models import Model, ModelContext
from playground.models.runtime.graph import ForwardCall
from playground.sampling.formatting import percent
from playground.sampling.maths import Floats, Ids, softmax

MOST_PADDING = 6


class Padded(Loop):
    """Pads every input on the right. No token sees a later one, so one pass serves every amount of padding."""

    extra_positions = MOST_PADDING

    @property
    def pad(self) -> int:
        return next(iter(self.model.eos_ids), 0)

    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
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


def padded_rows(
    model: Model, ids: Sequence[int], pad: int, length: int, is_masked: bool, position: int | None = None
) -> Floats:
    """The logits at each padding token, when the text is padded on the right to `length`.

    The padding's position ids count on from the text's, or are all `position`.
    """
    if length <= len(ids):
        raise PlaygroundError("The text leaves no room for padding.")
    padded = np.array([[*ids, *[pad] * (length - len(ids))]])
    graph = model.decoder.first
    positions = np.arange(length)[None]
    if position is not None:
        positions[:, len(ids) :] = position
    call = ForwardCall(padded, positions, (LOGITS,), all_logits=True)
    feeds = graph.feeds(call, 0) | {slot.past.name: slot.empty(1) for slot in graph.slots}
    for name, role in graph.roles.items():
        if role == "attention_mask" and is_masked:
            feeds[name][..., len(ids) :] = 0
    with model.queue.hold():
        (logits,) = graph.session.run(feeds, graph.names(call))
    return model.decoder.capabilities.as_logits(graph.cropped(logits, call, 0))[0, len(ids) - length :]


def rows_returned(trial: Trial) -> EvidenceTable:
    side = trial.wrong
    assert isinstance(side.loop, Padded)
    tokens = [side.reading.ids[-1], *[side.loop.pad] * side.loop.amount]
    rows = []
    for place, (token, probs) in enumerate(zip(tokens, softmax(side.reading.rows[: len(tokens)]), strict=True)):
        readers = " and ".join(name for name, row in (("the fix", 0), ("the bug", len(tokens) - 1)) if row == place)
        best = f"{side.token_label(int(probs.argmax()))} {percent(probs.max())}"
        rows.append((str(len(side.reading.ids) - 1 + place), side.token_label(token), best, readers))
    header = "row", "input", "best next token", "read by"
    return EvidenceTable("The last rows of the model's output, before temperature", header, tuple(rows))


PADDED_POSITION = Pitfall(
    id="padded-position",
    title="Reading the padding's logits",
    fix="Read the logits at the last real token, or pad on the left and pass the mask and position ids.",
    report="https://github.com/huggingface/transformers/issues/3167",
    variants=(Variant("last-row", "the logits come from the last row of a padded input", ReadsTheLastRow),),
    lesson=Lesson(
        course=7,
        dial=LessonSlider("padding tokens", "As if the batch held a longer text.", 0, MOST_PADDING, 3),
        table=rows_returned,
        needs=("graph",),
    ),
)


class ReadsARow(Loop):
    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
        # No token sees a later one, so the first token alone gives the first row, even on a graph that returns one.
        ends = [tokens[:1], tokens[1:]] if len(tokens) > 1 else [tokens]
        return self.row(np.concatenate([context.feed(part).logits[0] for part in ends]))[None]

    def row(self, logits: Floats) -> Floats:
        return logits[-1]  # [tokens fed, vocab]


class ReadsTheFirstRow(ReadsARow):
    def row(self, logits: Floats) -> Floats:
        return logits[0]  # [tokens fed, vocab]


class AlwaysReadsTheFirstRow(ReadsARow):
    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
        if context.length == 0:
            context.feed(tokens[:1])
        return self.model.start().feed(context.ids).logits[0]


FIRST_ROW_READ = Pitfall(
    id="first-row-read",
    title="Reading the first row of logits",
    fix="Read the last row of the logits: in a flat buffer it starts at (tokens fed - 1) * vocabulary size.",
    variants=(Variant("prompt", "the prompt's first row of logits is read, not its last", ReadsTheFirstRow),),
    other_forms=(Form("the whole text is fed at each step, and its first row read", AlwaysReadsTheFirstRow),),
)


class ShapesTheIds(Loop):
    """Continues the batch's last sequence. Sequences do not see each other, so the others need not be run."""

    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
        return context.feed(self.input_ids(np.array(tokens))[-1:]).logits[0]

    def input_ids(self, tokens: Ids) -> Ids:
        return tokens.reshape(1, -1)  # [batch, tokens]


class IdsInAColumn(ShapesTheIds):
    def input_ids(self, tokens: Ids) -> Ids:
        return tokens.reshape(-1, 1)  # [batch, tokens]


class WholeTextInAColumn(ShapesTheIds):
    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
        return self.model.start().feed(tokens[-1:]).logits[0]


WRONG_AXIS = Pitfall(
    id="wrong-axis",
    title="Token ids on the batch axis",
    fix="Give input_ids the shape [1, tokens], and the mask and position ids likewise.",
    report="https://github.com/onnx/models/issues/475",
    variants=(
        Variant("column", "the prompt is fed as [tokens, 1], so each token is a sequence of its own", IdsInAColumn),
    ),
    other_forms=(Form("the whole text is fed as [tokens, 1] at each step", WholeTextInAColumn),),
)

PITFALLS = PADDED_POSITION, FIRST_ROW_READ, WRONG_AXIS
