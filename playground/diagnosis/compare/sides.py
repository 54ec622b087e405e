"""What can be compared: a model, read in one of three ways and perhaps through a sampler, or a file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np

from playground.decoding.prefill import logits_by_position
from playground.decoding.step import sampler_for
from playground.diagnosis.explain import explain, places
from playground.diagnosis.kinds import ScoreKind
from playground.diagnosis.logitsfile import Contents
from playground.lazy import lazy
from playground.models import Model
from playground.sampling import Sampler, Settings
from playground.sampling.maths import Floats, Ids, log

#: The logits after `ids[first]`, after `ids[first + 1]` and so on. The caller may add to `ids` between two rows.
Reader = Callable[[Model, list[int], int], Iterator[Floats]]


def token_by_token(model: Model, ids: list[int], first: int) -> Iterator[Floats]:
    model.require("cache")
    return logits_by_position(model, ids, first, size=1)


def afresh(model: Model, ids: list[int], first: int) -> Iterator[Floats]:
    """As a loop with no cache reads: the whole text again for every position."""
    return (model.start().feed(ids[: position + 1]).logits[0, -1] for position in count(first))


@dataclass(frozen=True, eq=False)
class ModelSide:
    name: str
    model: Model
    reader: Reader = logits_by_position
    #: With settings, it is the sampler's result that is compared.
    settings: Settings | None = None

    @property
    def width(self) -> int:
        return self.model.vocab_size

    @lazy
    def sampler(self) -> Sampler:
        return sampler_for(self.model, self.settings or Settings())

    def rows(self, ids: list[int], first: int) -> Iterator[Floats]:
        return self.reader(self.model, ids, first)


@dataclass(frozen=True, eq=False)
class FileSide:
    name: str
    #: [positions, vocab]
    values: Floats
    kind: ScoreKind = "logits"
    notes: tuple[str, ...] = ()
    #: The position of the first row, once it is known.
    first: int | None = None
    #: The text, and how much of it is prompt, if the file holds it.
    ids: tuple[int, ...] | None = None
    prompt_length: int = 0
    #: A text that the file holds without saying which of its positions the rows are.
    unplaced_ids: Ids | None = None

    @classmethod
    def of(cls, name: str, contents: Contents, batch: int | None = None, kind: str | None = None) -> Self:
        """Without a `batch`, [n, 1, vocab] is n steps of one text, as a loop leaves it that stacks its outputs."""
        if batch is None and _may_be_steps(contents):
            note = f"Its {len(contents.values):,} rows are read as steps of one text. If each is a text, pass --batch."
            contents = replace(contents, values=contents.values.swapaxes(0, 1), notes=(*contents.notes, note))
        batch = batch or 0
        explanation = explain(contents, kind=kind)
        notes = [*explanation.notes, *explanation.warnings]
        length = len(places(contents, batch))
        if len(contents.values) > 1:
            notes.append(f"It holds {len(contents.values):,} texts; the one numbered {batch} is compared.")
        if _may_be_steps(contents):
            notes.append("If they are steps of one text, the rest go unchecked: save them as [steps, vocab].")
        values, kind_read = contents.values[batch, :length], explanation.kind
        about = name, values, kind_read, tuple(f"{name}: {note}" for note in notes)
        history = contents.history(batch, max(length - 1, 0))
        if history is None:
            return cls(*about, unplaced_ids=contents.text_ids)
        ids, prompt_length = history
        return cls(*about, len(ids) - length, tuple(ids), prompt_length)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def rows(self, ids: list[int], first: int) -> Iterator[Floats]:
        for row in self.values[first - (self.first or 0) :]:
            with np.errstate(invalid="ignore"):
                logits = log(row.astype(np.float64)) if self.kind == "probs" else row
            yield logits


def _may_be_steps(contents: Contents) -> bool:
    texts, positions, _ = contents.values.shape
    return texts > 1 and positions == 1 and contents.token_ids is None


Side = ModelSide | FileSide
