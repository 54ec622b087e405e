"""Running both sides along one text. Only a summary of each position is kept, so the text may be long."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from playground.decoding.detokenize import detokenize
from playground.decoding.prompt import checked_ids
from playground.decoding.step import decode_step
from playground.decoding.stopping import finish_at
from playground.decoding.unused_settings import idle_settings
from playground.diagnosis.compare.alignment import align
from playground.diagnosis.compare.measures import Difference, difference
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side
from playground.diagnosis.compare.vocabulary import shared_width
from playground.diagnosis.kinds import KINDS, as_logits
from playground.errors import PlaygroundError
from playground.models import Model, Tokenizer
from playground.sampling import Settings
from playground.sampling.maths import Floats, log_softmax
from playground.sampling.values import Number


@dataclass(frozen=True, slots=True)
class ComparedPosition:
    #: The logits here score the token after ids[index].
    index: int
    #: That is ids[index], if the text is known.
    token: int | None
    difference: Difference
    #: For samplers: what A and B draw with the same random number.
    drawn: tuple[int, int] | None = None


@dataclass(frozen=True, eq=False)
class ComparisonReport:
    names: tuple[str, str]
    ids: tuple[int, ...]
    prompt_length: int
    positions: tuple[ComparedPosition, ...]
    notes: tuple[str, ...]
    tokenizer: Tokenizer | None
    #: For samplers: the new tokens that each writes by itself, and their text.
    written: tuple[tuple[tuple[int, ...], str], ...] = ()

    def label(self, token: int | None) -> str:
        if token is None:
            return "–"
        return self.tokenizer.label(token) if self.tokenizer else f"#{token}"

    @property
    def worst(self) -> ComparedPosition:
        return max(self.positions, key=lambda at: (at.difference.kl, at.difference.total_variation))

    @property
    def mean_kl(self) -> float:
        return float(np.mean([at.difference.kl for at in self.positions]))

    @property
    def logit_gap(self) -> float | None:
        return max((gap for at in self.positions if (gap := at.difference.logit_gap) is not None), default=None)

    @property
    def top_changes(self) -> list[ComparedPosition]:
        return [at for at in self.positions if at.difference.tops[0] != at.difference.tops[1]]

    @property
    def first_other_draw(self) -> ComparedPosition | None:
        return next((at for at in self.positions if at.drawn and at.drawn[0] != at.drawn[1]), None)


class Comparison:
    """A request that has been checked. The models run only as it is iterated over.

    Two models read `ids` and then `new_tokens` more, which A chooses: its top token, or with samplers, its draw.
    `tokenizer` labels the tokens of two files.
    """

    def __init__(
        self,
        a: Side,
        b: Side,
        ids: Sequence[int] = (),
        *,
        new_tokens: int = 0,
        seed: int = 0,
        start: int | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        Number(0, 10_000_000, whole=True).check("max_new_tokens", new_tokens)
        self._models = [side.model for side in (a, b) if isinstance(side, ModelSide)]
        self._tokenizer = reader_of(self._models).tokenizer if self._models else tokenizer
        self._width, self._notes = shared_width(a, b, self._tokenizer)
        self._samples = any(isinstance(side, ModelSide) and side.settings for side in (a, b))
        self._seed = seed
        self._sides: Sequence[Side] = (a, b)
        self._ids, self._prompt_length = tuple(ids), len(ids)
        if isinstance(a, ModelSide) and isinstance(b, ModelSide):
            self._plan_models(a, b, new_tokens)
            if start is not None:
                self._notes.append("The start has no effect, as it places the rows of a file.")
        else:
            self._plan_files(new_tokens, start)
        for model in self._models:
            checked_ids(model, self._ids)
            if len(self._ids) > model.context_length:
                raise PlaygroundError(
                    f"The text has {len(self._ids):,} tokens, but {model.name} reads at most "
                    f"{model.context_length:,}. Shorten it."
                )

    def _plan_models(self, a: ModelSide, b: ModelSide, new_tokens: int) -> None:
        length, context = len(self._ids), min(model.context_length for model in self._models)
        if not length:
            raise PlaygroundError("Two models are compared on a text. Give a prompt.")
        if length + new_tokens > context >= length:
            new_tokens = context - length
            self._notes.append(f"The context holds {context:,} tokens, so at most {new_tokens:,} new ones follow.")
        self.positions = range(length + new_tokens)
        if self._samples:
            if not new_tokens:
                raise PlaygroundError(
                    "Samplers act on new tokens. Ask for at least one, after a prompt that leaves room."
                )
            self._sides = self._seeded("A", a), self._seeded("B", b)
            self.positions = range(length - 1, length - 1 + new_tokens)

    def _seeded(self, letter: str, side: ModelSide) -> ModelSide:
        settings = side.settings or Settings()
        if settings.strategy not in ("sample", "greedy"):
            raise PlaygroundError(
                f"The strategy {settings.strategy!r} has no one distribution at a position. Compare sample or greedy."
            )
        if settings.seed not in (None, self._seed):
            raise PlaygroundError(
                f"Both samplers draw with the seed {self._seed}. Take the seed out of {letter}'s settings."
            )
        self._notes += [f"{letter}: {note}" for note in idle_settings(settings, bool(side.model.eos_ids))]
        return replace(side, settings=settings.replace(seed=self._seed))

    def _plan_files(self, new_tokens: int, start: int | None) -> None:
        if self._samples or new_tokens:
            raise PlaygroundError("A file's positions are fixed. Samplers and new tokens need a model on both sides.")
        alignment = align(self._sides, self._ids, start)
        self._sides, self.positions = alignment.sides, alignment.positions
        self._ids, self._prompt_length = alignment.ids[: alignment.positions.stop], alignment.prompt_length
        self._notes += [note for side in self._sides if isinstance(side, FileSide) for note in side.notes]
        self._notes += alignment.notes
        if normalised := self._normalised():
            self._notes.append(
                f"{normalised.name} holds {KINDS[normalised.kind]}, so both sides' logits are log-probabilities here."
            )

    def _normalised(self) -> FileSide | None:
        return next((side for side in self._sides if isinstance(side, FileSide) and side.kind != "logits"), None)

    def __iter__(self) -> Iterator[ComparedPosition]:
        ids, leader = list(self._ids), self._sides[0]
        readers = [side.rows(ids, self.positions.start) for side in self._sides]
        for index in self.positions:
            rows = [next(reader)[: self._width] for reader in readers]
            drawn = None
            if self._samples:
                (rows[0], mine), (rows[1], theirs) = map(self._sample, self._sides, rows, (ids, ids))
                drawn = mine, theirs
            elif self._normalised():
                rows = [log_softmax(row) if np.isfinite(row.max()) else row for row in rows]
            yield ComparedPosition(index, ids[index] if ids else None, difference(*rows), drawn)
            if isinstance(leader, ModelSide) and index + 1 == len(ids) < self.positions.stop:
                ids.append(drawn[0] if drawn else int(as_logits(rows[0], "logits").argmax()))
                if self._has_ended(leader, ids):
                    return

    def _sample(self, side: Side, logits: Floats, ids: Sequence[int]) -> tuple[Floats, int]:
        assert isinstance(side, ModelSide)
        step = decode_step(side.sampler, logits, ids, self._prompt_length)
        return step.outcome.logits, step.token

    def _has_ended(self, side: ModelSide, ids: Sequence[int]) -> bool:
        # A full context still has logits at its last position.
        return finish_at(side.model, side.settings or Settings(), ids, self._prompt_length) not in (None, "context")

    def report(self, positions: Sequence[ComparedPosition]) -> ComparisonReport:
        """From all that iterating gave."""
        later = [at.token for at in positions if at.index >= len(self._ids) and at.token is not None]
        a, b = self._sides
        written = tuple(self._own_text(place, positions) for place in (0, 1)) if self._samples else ()
        about = (a.name, b.name), (*self._ids, *later), self._prompt_length
        return ComparisonReport(*about, tuple(positions), tuple(self._notes), self._tokenizer, written)

    def _own_text(self, place: int, positions: Sequence[ComparedPosition]) -> tuple[tuple[int, ...], str]:
        """A side's draws hold for as long as the shared text is its own. From there it writes on alone."""
        side, ids = self._sides[place], list(self._ids)
        assert isinstance(side, ModelSide)
        for drawn in (at.drawn for at in positions if at.drawn):
            ids.append(drawn[place])
            if drawn[place] != drawn[0] or self._has_ended(side, ids):
                break
        rows = side.rows(ids, len(ids) - 1)
        while len(ids) <= self.positions.stop and not self._has_ended(side, ids):
            ids.append(self._sample(side, next(rows)[: self._width], ids)[1])
        new = ids[self._prompt_length :]
        shown = ids[:-1] if ids[-1] in side.model.eos_ids else ids
        return tuple(new), detokenize(side.model.decode, shown, self._prompt_length).completion


def reader_of(models: Sequence[Model]) -> Model:
    """The one whose tokenizer reads the prompt: the first that has a tokenizer at all."""
    return next((model for model in models if not model.tokenizer.is_ids_only), models[0])
