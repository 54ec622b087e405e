"""The two sides of a comparison. Each is a model, perhaps with a sampler, or the rows of a logits file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Self, TypeVar

import numpy as np

from playground.decoding.step import sampler_for
from playground.diagnosis.compare.difference import Scores
from playground.diagnosis.report import Finding
from playground.lazy import lazy
from playground.logits.explanation import explain, places
from playground.logits.files import Contents
from playground.logits.kinds import ScoreKind, rounding_error
from playground.medium import worded
from playground.models import Model
from playground.models.description import cache_warning
from playground.models.info import UNLIMITED
from playground.models.readers import logits_by_position
from playground.models.runtime.context import GraphModel
from playground.models.runtime.session import Array
from playground.sampling import Sampler, Settings, Stage
from playground.sampling.formatting import percent
from playground.sampling.maths import Floats, log

SAME_MODEL = "A and B are the same model, so they cannot differ."
_CACHE_FAULTS = {"differs": "KV cache is wrong", "fails": "KV cache does not run"}
_SAMPLED_ROWS, _MAX_ROUNDING = 32, 0.07

#: Yields the logits after `ids[first]`, after `ids[first + 1]` and so on. The caller may add to `ids` between two rows.
Reader = Callable[[Model, list[int], int], Iterator[Floats]]


def with_cache(model: Model, ids: list[int], first: int) -> Iterator[Floats]:
    """Read one token at a time through the KV cache, even one that the loader found wrong and switched off."""
    if model.capabilities.cache_fault == "differs":
        decoder = replace(model.decoder, capabilities=replace(model.capabilities, has_kv_cache=True))
        model = GraphModel(model.name, decoder, model.tokenizer, model.info, model.eos_ids, model.bos_id).with_queue(
            model.queue
        )
    else:
        model.require("cache")
    return logits_by_position(model, ids, first, size=1)


def without_cache(model: Model, ids: list[int], first: int) -> Iterator[Floats]:
    """Read the whole text again for every position, as a loop with no KV cache does."""
    return (model.start().feed(ids[: position + 1]).logits[0, -1] for position in count(first))


@dataclass(frozen=True, eq=False)
class ModelSide:
    name: str
    model: Model
    reader: Reader = logits_by_position
    #: With settings, it is the sampler's result that is compared.
    settings: Settings | None = None
    #: The stages of the processors that the sampler also runs.
    extra: tuple[Stage, ...] = ()

    @property
    def width(self) -> int:
        return self.model.vocab_size

    @property
    def kind(self) -> ScoreKind:
        capabilities = self.model.capabilities
        return "logprobs" if capabilities.gives_probs or capabilities.gives_logprobs else "logits"

    @lazy
    def sampler(self) -> Sampler:
        return sampler_for(self.model, self.settings or Settings(), extra=self.extra)

    def rows(self, ids: list[int], first: int) -> Iterator[Floats]:
        return self.reader(self.model, ids, first)

    def scores(self, ids: list[int], first: int) -> Iterator[Scores]:
        """As `rows`, but a server's answers are kept as they are, since they may list only its top tokens."""
        if self.model.can("logits") or self.reader is with_cache:
            return self.rows(ids, first)
        self.model.require_budget(ids, first + 1)
        return (self.model.distribution(ids[: position + 1]) for position in count(first))


@dataclass(frozen=True, eq=False)
class FileSide:
    name: str
    #: [positions, vocab]
    values: Floats
    kind: ScoreKind = "logits"
    notes: tuple[str, ...] = ()
    #: The token ids of the text, if the file holds them.
    ids: tuple[int, ...] = ()
    #: The position of the first row, and how many of the ids are the prompt. Only some files say.
    first: int | None = None
    prompt_length: int = 0
    #: Why its rows are only an estimate of the distributions that they came from, if they are.
    caveat: str | None = None
    #: What an encoder read, if the file holds it: text, ids or features.
    source: str | Array | None = None

    @classmethod
    def of(cls, name: str, contents: Contents, batch: int | None = None, kind: str | None = None) -> Self:
        """Without a `batch`, [n, 1, vocab] is n steps of one text, as a loop leaves it that stacks its outputs."""
        may_be_steps, advice = contents.as_steps() is not contents, []
        if may_be_steps and batch is None:
            contents = contents.as_steps()
            advice.append(f"If each row is a text, {worded('pass --batch', 'give its number under “Batch”')}.")
        elif may_be_steps:
            advice.append("If its rows are steps of one text, the rest go unchecked: save them as [steps, vocab].")
        batch = batch or 0
        explanation = explain(contents, kind=kind)
        notes = [*explanation.notes, *advice, *explanation.warnings]
        length = len(places(contents, batch))
        if len(contents.values) > 1:
            notes.append(f"It holds {len(contents.values):,} texts; the one numbered {batch} is compared.")
        sampled = (explanation.distribution((batch, position)) for position in range(min(length, _SAMPLED_ROWS)))
        unlisted = max((raw.unlisted or 0 for raw in sampled if raw), default=0)
        caveat = f"{name} leaves out up to {percent(unlisted)} of the probability. Save every token's logit."
        side = cls(
            name,
            contents.values[batch, :length],
            explanation.kind,
            tuple(f"{name}: {note}" for note in notes),
            caveat=caveat if unlisted else None,
            source=contents.encoder_input,
        )
        if contents.prompt_ids is not None and (history := contents.history(batch, max(length - 1, 0))):
            ids, prompt_length = history
            return replace(side, ids=tuple(ids), first=len(ids) - length, prompt_length=prompt_length)
        return side if contents.input_ids is None else replace(side, ids=tuple(contents.input_ids.tolist()))

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def rounding(self) -> float:
        """How far printing or 16-bit storage can have moved a logit, up to a limit past which it could hide a bug."""
        error = max(float(rounding_error(row).max()) for row in self.values[:_SAMPLED_ROWS])
        return 0.0 if self.kind == "probs" else min(error, _MAX_ROUNDING)

    def row(self, index: int) -> Floats:
        """As logits or log-probabilities, whatever the file holds."""
        with np.errstate(invalid="ignore"):
            return log(self.values[index].astype(np.float64)) if self.kind == "probs" else self.values[index]

    def scores(self, ids: list[int], first: int) -> Iterator[Scores]:
        return map(self.row, range(first - (self.first or 0), len(self.values)))


Side = ModelSide | FileSide
AnySide = TypeVar("AnySide", bound=Side)


def _models(a: Side, b: Side) -> list[tuple[str, ModelSide]]:
    """Each model among the sides once, with what the report calls it."""
    if isinstance(a, ModelSide) and isinstance(b, ModelSide) and a.model is b.model:
        return [("The model", a)]
    return [(letter, side) for letter, side in (("A", a), ("B", b)) if isinstance(side, ModelSide)]


def model_faults(a: Side, b: Side) -> Iterator[Finding]:
    """What the loader found wrong."""
    for owner, side in _models(a, b):
        found = side.model.capabilities
        if side.settings is None and found.cache_fault:
            yield Finding(f"{owner}'s {_CACHE_FAULTS[found.cache_fault]}.")
        if side.settings is None and found.ignores_context and side.model.can("graph"):
            yield Finding(f"{owner}'s logits ignore the earlier tokens.")
        if side.settings is None and found.sees_later_tokens:
            yield Finding(f"{owner}'s logits depend on later tokens.")
        if found.is_random:
            yield Finding(f"{owner}'s logits differ from one run to the next.")


def model_warnings(a: Side, b: Side, length: int = UNLIMITED) -> Iterator[str]:
    """Less the one that says that a KV cache is switched off, when that cache is being tested."""
    for owner, side in _models(a, b):
        found = side.model.capabilities
        for warning in side.model.warnings_at(length):
            if side.reader not in (with_cache, without_cache) or warning != cache_warning(found):
                yield warning if owner == "The model" else f"{owner}: {warning}"
        if side.reader is with_cache and found.quantises_dynamically:
            yield "So a difference is to be expected here, and this comparison cannot tell whether the cache is right."
