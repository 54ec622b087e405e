"""Running both sides along one text. Only a summary of each position is kept, not its logits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from playground.decoding.detokenize import detokenize
from playground.decoding.prompt import checked_ids
from playground.decoding.step import decode_step
from playground.decoding.stopping import finish_at
from playground.decoding.unused_settings import idle_settings
from playground.diagnosis.compare import caveats, servers
from playground.diagnosis.compare.measures import difference
from playground.diagnosis.compare.report import ComparedPosition, ComparisonReport
from playground.diagnosis.compare.saved_logits import loop_bugs
from playground.diagnosis.compare.saved_logits.alignment import align, shared_text
from playground.diagnosis.compare.saved_logits.token_search import TokenSearch
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side
from playground.diagnosis.compare.vocabulary import same_width, shared_width
from playground.diagnosis.kinds import as_logits
from playground.errors import PlaygroundError
from playground.models import Model, ServerModel, Tokenizer, lists_top_only
from playground.sampling import Settings
from playground.sampling.maths import Floats, log_softmax
from playground.sampling.values import Number


class Comparison:
    """A request that has been checked. Iterate over it to run the sides, and give the positions to `report`.

    Two models read `ids` and then `new_tokens` more, which A chooses: its top token, or with samplers, its draw.
    `only` limits them to some positions of `ids`. `tokenizer` labels the tokens of two files. `faults`
    are what was found wrong with the prompt before it became these ids. `chat` says that a file's own ids should be in
    the chat template.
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
        only: range | None = None,
        faults: Sequence[str] = (),
        chat: bool = False,
    ) -> None:
        Number(0, 10_000_000, whole=True).check("max_new_tokens", new_tokens)
        self._models = [side.model for side in (a, b) if isinstance(side, ModelSide)]
        self._tokenizer = tokenizing_model(self._models).tokenizer if self._models else tokenizer
        self._width, self._notes = shared_width(a, b, self._tokenizer)
        self._samples = any(isinstance(side, ModelSide) and side.settings for side in (a, b))
        self._seed, self._chat = seed, chat
        self._faults = list(faults)
        #: Two models, of which at least one lists only its top tokens.
        self._is_listed = len(self._models) == 2 and not self._samples and any(map(lists_top_only, self._models))
        self._sides: Sequence[Side] = (a, b)
        self._ids, self._prompt_length = tuple(ids), len(ids)
        self._search: TokenSearch | None = None
        if isinstance(a, ModelSide) and isinstance(b, ModelSide):
            self._plan_models(a, b, new_tokens)
            self.positions: range = only or self.positions
            if start is not None:
                self._notes.append("The start has no effect, as it places the rows of a file.")
        else:
            self._plan_files(new_tokens, start)
        normalised = next((side for side in (a, b) if side.kind != "logits"), None)
        self._as_logprobs = normalised is not None and not self._samples
        if normalised and self._as_logprobs:
            self._notes.append(
                f"The output of {normalised.name} is normalised, so both sides' logits are log-probabilities here."
            )

    def _check_text(self, length: int) -> None:
        for model in self._models:
            checked_ids(model, self._ids)
            if length > model.context_length:
                raise PlaygroundError(
                    f"The text has {length:,} tokens, but {model.name} reads at most "
                    f"{model.context_length:,}. Shorten it."
                )

    def _plan_models(self, a: ModelSide, b: ModelSide, new_tokens: int) -> None:
        length, context = len(self._ids), min(model.context_length for model in self._models)
        if not length:
            raise PlaygroundError("Two models are compared on a text. Give a prompt, or a long text as --text-file.")
        self._check_text(length)
        if length + new_tokens > context:
            new_tokens = context - length
            self._notes.append(f"The context holds {context:,} tokens, so at most {new_tokens:,} new ones follow.")
        self.positions = range(length + new_tokens)
        if self._is_listed:
            self.positions = self.positions[servers.first_position((a, b), self._ids) :]
            self._notes.append(servers.LOWER_BOUNDS)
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
        if isinstance(side.model, ServerModel) and settings.repetition_penalty != 1:
            self._notes.append(f"{letter}: a server gives no logits, so the repetition penalty is only an estimate.")
        self._notes += [f"{letter}: {note}" for note in idle_settings(settings, bool(side.model.eos_ids))]
        return replace(side, settings=settings.replace(seed=self._seed))

    def _plan_files(self, new_tokens: int, start: int | None) -> None:
        if self._samples or new_tokens:
            raise PlaygroundError("A file's positions are fixed. Samplers and new tokens need a model on both sides.")
        self._given = self._ids
        if (pair := self._model_and_file()) and loop_bugs.has_faulty_prompt(*pair, self._given):
            self._ids = ()  # The file's own ids are compared, and the report names what is wrong with them.
        self._ids, prompt_length = shared_text(self._sides, self._ids)
        self._check_text(len(self._ids))
        alignment = align(self._sides, self._ids, prompt_length, start)
        self._whole_text = self._ids
        self._sides, self.positions = alignment.sides, alignment.positions
        self._ids, self._prompt_length = alignment.ids, alignment.prompt_length
        self._check_text(self.positions.stop)
        self._notes += [note for side in self._sides if isinstance(side, FileSide) for note in side.notes]
        self._notes += alignment.notes

    def _model_and_file(self) -> tuple[ModelSide, FileSide] | None:
        match self._sides:
            case (ModelSide() as model, FileSide() as file) | (FileSide() as file, ModelSide() as model):
                return model, file
        return None

    def __iter__(self) -> Iterator[ComparedPosition]:
        return self._compare_lists() if self._is_listed else self._compare_rows()

    def _compare_lists(self) -> Iterator[ComparedPosition]:
        ids, leader = list(self._ids), self._sides[0]
        assert isinstance(leader, ModelSide)
        readers = [servers.distributions(side, ids, self.positions.start) for side in self._sides]
        doubted: set[str] = set()
        for index in self.positions:
            mine, theirs = (next(reader) for reader in readers)
            for letter, raw in (("A", mine), ("B", theirs)):
                where = f"{letter}, first at position {index}:"
                if raw.unlisted is None:
                    raise PlaygroundError(f"{where} {raw.caveat} Compare a shorter text.")
                if raw.caveat and letter not in doubted:
                    doubted.add(letter)
                    self._faults.append(f"{where} {raw.caveat}")
                if servers.has_unnamed_leader(raw):
                    self._notes.append(
                        f"At position {index}, {letter} does not name its top token, so that cannot be checked. "
                        "It counts as the same unless the other side's is listed below it."
                    )
            yield ComparedPosition(index, ids[index], servers.listed_difference(mine, theirs))
            if index + 1 == len(ids) < self.positions.stop:
                ids.append(int(mine.best(1)[0]))
                if self._has_ended(leader, ids):
                    return

    def _compare_rows(self) -> Iterator[ComparedPosition]:
        ids, leader, pair = list(self._ids), self._sides[0], self._model_and_file()
        readers = [side.rows(ids, self.positions.start) for side in self._sides]
        search = self._search = TokenSearch(*pair, ids) if pair and self.positions.stop > len(ids) else None
        for index in self.positions:
            rows, padding = same_width([next(reader) for reader in readers], self._width)
            drawn = None
            if self._samples:
                (rows[0], mine), (rows[1], theirs) = map(self._sample, self._sides, rows, (ids, ids))
                drawn = mine, theirs
            elif self._as_logprobs:
                rows = [log_softmax(row) if np.isfinite(row.max()) else row for row in rows]
            following = self._ids[index + 1] if index + 1 < len(self._ids) else None
            found = replace(difference(rows[0], rows[1], following), padding=padding)
            is_guessed = search is not None and search.guessed_from is not None
            yield ComparedPosition(index, ids[index] if index < len(ids) else None, found, drawn, is_guessed)
            if index + 1 == len(ids) < self.positions.stop:
                if search:
                    ids.append(search.next_token(index + 1))
                elif isinstance(leader, ModelSide):
                    ids.append(drawn[0] if drawn else int(as_logits(rows[0][: self._width], "logits").argmax()))
                    if self._has_ended(leader, ids):
                        return

    def _sample(self, side: Side, logits: Floats, ids: Sequence[int]) -> tuple[Floats, int]:
        assert isinstance(side, ModelSide)
        step = decode_step(side.sampler, logits[: self._width], ids, self._prompt_length)
        return step.outcome.logits, step.token

    def _has_ended(self, side: ModelSide, ids: Sequence[int]) -> bool:
        # A full context still has logits at its last position.
        return finish_at(side.model, side.settings or Settings(), ids, self._prompt_length) not in (None, "context")

    def report(self, positions: Sequence[ComparedPosition]) -> ComparisonReport:
        """`positions` is everything that iterating gave."""
        is_decoded = len(self._ids) < self.positions.stop
        later = [at.token for at in positions if is_decoded and at.index >= len(self._ids) and at.token is not None]
        a, b = self._sides
        ids = (*self._ids, *later)
        report = ComparisonReport(
            names=(a.name, b.name),
            ids=ids,
            prompt_length=self._prompt_length,
            positions=tuple(positions),
            notes=tuple(self._notes),
            tokenizer=self._tokenizer,
            written=tuple(self._own_text(place, positions) for place in (0, 1)) if self._samples else (),
            faults=(*self._faults, *caveats.faults(a, b, positions)),
            observations=tuple(caveats.model_warnings(a, b)),
            untested=tuple(caveats.untested(a, b, max(len(ids), self.positions.stop * (not ids)), bool(later))),
            file_rounding=sum(side.rounding for side in (a, b) if isinstance(side, FileSide)),
            files=2 - len(self._models),
        )
        if pair := self._model_and_file():
            report = caveats.with_file_evidence(report, *pair, self._whole_text, self._search)
            return loop_bugs.with_loop_bugs(report, *pair, self._whole_text, self._given, self._chat)
        return report

    def _own_text(self, place: int, positions: Sequence[ComparedPosition]) -> tuple[tuple[int, ...], str]:
        """What one sampler writes. Its recorded draws hold until one differs from A's; after that it runs alone."""
        side, ids = self._sides[place], list(self._ids)
        assert isinstance(side, ModelSide)
        for drawn in (at.drawn for at in positions if at.drawn):
            ids.append(drawn[place])
            if drawn[place] != drawn[0] or self._has_ended(side, ids):
                break
        rows = side.rows(ids, len(ids) - 1)
        while len(ids) <= self.positions.stop and not self._has_ended(side, ids):
            ids.append(self._sample(side, next(rows), ids)[1])
        new = ids[self._prompt_length :]
        shown = ids[:-1] if ids[-1] in side.model.eos_ids else ids
        return tuple(new), detokenize(side.model.decode, shown, self._prompt_length).completion


def tokenizing_model(models: Sequence[Model]) -> Model:
    """The model whose tokenizer encodes the prompt: the first that has a tokenizer at all."""
    return next((model for model in models if not model.tokenizer.is_ids_only), models[0])
