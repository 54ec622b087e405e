"""What a logits file says: its kind, what is wrong with it, and its candidates under some settings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from playground.diagnosis.kinds import KINDS, ScoreKind, as_logits, is_informative, kind_of_row, troubles
from playground.diagnosis.logitsfile import Contents
from playground.errors import PlaygroundError
from playground.sampling import SPECS, Outcome, Sampler, Settings
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats
from playground.sampling.order import active_stages

if TYPE_CHECKING:
    from playground.models import Tokenizer

#: (batch, position)
RowIndex = tuple[int, int]

#: Positions that are looked at to tell the kind.
_SAMPLE = 32
#: Models pad their output to a round size; Qwen2.5 adds 399 rows.
_MOST_PADDING = 1024


@dataclass(frozen=True, eq=False)
class Explanation:
    contents: Contents
    kind: ScoreKind
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    tokenizer: "Tokenizer | None"

    @property
    def summary(self) -> str:
        batch, positions, vocab = self.contents.values.shape
        where = plural(positions, "position") + (f" in each of {batch:,} texts" if batch > 1 else "")
        why = {"logits": "", "logprobs": ": their exponentials sum to 1", "probs": ": softmax has been applied"}
        return f"These are {KINDS[self.kind]} for {vocab:,} tokens at {where}{why[self.kind]}."

    def label(self, token: int) -> str:
        return self.tokenizer.label(token) if self.tokenizer and token < self.tokenizer.size else f"#{token}"

    def text(self, token: int) -> str:
        if self.tokenizer and token < self.tokenizer.size:
            return self.tokenizer.text(token)
        return str(token)

    def logits(self, place: RowIndex) -> Floats:
        return as_logits(self.contents.values[place], self.kind)

    def outcome(
        self, place: RowIndex, settings: Settings, history: Sequence[int] | None = None, prompt_length: int = 0
    ) -> Outcome | None:
        """None where no token is possible. Without a `history`, the file's own is used if it has one."""
        logits = self.logits(place)
        if logits.max() == -np.inf:
            return None
        ids, prompt_length = (
            (history, prompt_length) if history is not None else self.contents.history(*place) or ((), 0)
        )
        return Sampler.build(settings, vocabulary=self.tokenizer)(logits, ids, prompt_length)

    def idle_penalties(self, settings: Settings, history: Sequence[int] | None) -> str | None:
        """A note if a penalty is on but has nothing to act on."""
        is_on = any(SPECS[name].group == "penalties" for name in active_stages(settings))
        if is_on and not history and self.contents.history(0, 0) is None:
            return "The penalties do nothing without a history: give the ids of the tokens so far."
        return None


def checked_strategy(settings: Settings) -> Settings:
    if settings.strategy not in ("sample", "greedy"):
        raise PlaygroundError(f"The {settings.strategy} strategy needs a model. Use sample or greedy here.")
    return settings


def places(contents: Contents, batch: int | None = None, position: int | None = None) -> list[RowIndex]:
    """All real positions, or those asked for. A negative number counts from the end."""
    return [
        (row, column)
        for row in _chosen("batch", batch, len(contents.values))
        for column in _chosen("position", position, contents.length(row))
    ]


def _chosen(name: str, choice: int | None, count: int) -> Sequence[int]:
    if choice is not None and not -count <= choice < count:
        raise PlaygroundError(f"There is no {name} {choice}: they run from 0 to {count - 1}.")
    return range(count) if choice is None else [choice % count]


def explain(contents: Contents, tokenizer: "Tokenizer | None" = None, kind: str | None = None) -> Explanation:
    """`kind` overrides what the numbers look like."""
    everywhere = places(contents)
    sample = (contents.values[place] for place in everywhere[:: max(len(everywhere) // _SAMPLE, 1)])
    kinds = Counter(kind_of_row(row) for row in sample if is_informative(row))
    warnings = []
    if kind is None:
        chosen: ScoreKind = next(iter(kinds)) if len(kinds) == 1 else "logits"
        if len(kinds) > 1:
            warnings.append(f"The positions differ: {' and '.join(KINDS[k] for k in kinds)}. All are read as logits.")
    else:
        chosen = _checked_kind(kind, contents)
    warnings += _troubles(contents, everywhere, chosen)
    misfits, remarks = _fit(contents, tokenizer)
    return Explanation(contents, chosen, (*warnings, *misfits), (*contents.notes, *remarks), tokenizer)


def _checked_kind(kind: str, contents: Contents) -> ScoreKind:
    known = next((name for name in KINDS if name == kind), None)
    if known is None:
        raise PlaygroundError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}.")
    if known == "probs" and np.any(contents.values < 0):
        raise PlaygroundError("Some values are negative, so they are not probabilities. Leave the kind out.")
    return known


def _troubles(contents: Contents, everywhere: Sequence[RowIndex], kind: ScoreKind) -> Iterator[str]:
    """Each kind of trouble once, where it first shows."""
    first: dict[str, tuple[RowIndex, str]] = {}
    counts: Counter[str] = Counter()
    for place in everywhere:
        for name, sentence in troubles(contents.values[place], kind):
            first.setdefault(name, (place, sentence))
            counts[name] += 1
    for name, ((batch, position), sentence) in first.items():
        where = f"Batch {batch}, position {position}" if len(contents.values) > 1 else f"Position {position}"
        more = f" and {counts[name] - 1:,} more" if counts[name] > 1 else ""
        yield f"{where}{more}: {sentence}" if len(everywhere) > 1 else sentence


def _fit(contents: Contents, tokenizer: "Tokenizer | None") -> tuple[list[str], list[str]]:
    """Warnings and notes on the size of the vocabulary."""
    _, positions, vocab = contents.values.shape
    size = tokenizer.size if tokenizer else None
    if size == vocab:
        return [], []
    if positions == size or (positions >= 1000 and vocab <= 64):
        return [
            f"There are {positions:,} positions of only {vocab:,} tokens. If the axes are swapped, pass --transpose."
        ], []
    if size is None:
        return [], []
    if 0 < vocab - size <= min(_MOST_PADDING, size // 16) and vocab % 8 == 0:
        return [], [f"The tokenizer has {size:,} tokens; the {vocab - size:,} ids after them are taken as padding."]
    hint = (
        f"That is {vocab // size} times as many: for several positions in a row, pass --shape -1,{size}."
        if vocab % size == 0
        else "The tokens shown are probably wrong: use the model's own tokenizer."
    )
    return [f"These do not fit the tokenizer: {vocab:,} values at each position, but {size:,} tokens. {hint}"], []
