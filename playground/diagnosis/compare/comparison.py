"""Running both sides along one text. Only a summary of each position is kept, not its logits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from playground.decoding.detokenize import detokenize
from playground.decoding.notes import idle_settings
from playground.decoding.prompt import Prepare, PromptInput, checked_ids, prepare_prompt
from playground.decoding.step import DecodeStep, decode_step, finish_at
from playground.diagnosis.compare import caveats, copies, servers
from playground.diagnosis.compare.difference import difference
from playground.diagnosis.compare.measurements import ComparedPosition, Measurements
from playground.diagnosis.compare.prompt import shared_prompt, tokenizing_model
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.saved_logits import loop_bugs
from playground.diagnosis.compare.saved_logits.alignment import align, shared_text
from playground.diagnosis.compare.saved_logits.placement import without_padding
from playground.diagnosis.compare.saved_logits.sources import saved_source
from playground.diagnosis.compare.saved_logits.token_search import TokenSearch
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side
from playground.diagnosis.compare.vocabulary import same_width, shared_width
from playground.errors import PlaygroundError
from playground.logits.kinds import as_logits
from playground.medium import worded
from playground.models import Tokenizer
from playground.sampling import Settings
from playground.sampling.maths import Floats, log_softmax
from playground.sampling.values import Number


class Comparison:
    """A request that has been checked. Iterate over it to run the sides, and give the positions to `report`.

    Python, the command and the page all compare through this class, so each gives the same verdict and notes.

    `prompt` is text, messages or ids. Two models read it and then `new_tokens` more, which A chooses: its top token, or
    with samplers, its draw. `only` limits them to some positions of the prompt. `tokenizer` serves two files, or a
    server that has none. With `chat`, text is put in the chat template, and ids should be in it already.
    """

    def __init__(
        self,
        a: Side,
        b: Side,
        prompt: PromptInput | None = None,
        *,
        chat: bool = False,
        new_tokens: int = 0,
        seed: int = 0,
        start: int | None = None,
        tokenizer: Tokenizer | None = None,
        only: range | None = None,
        prepare: Prepare = prepare_prompt,
    ) -> None:
        Number(0, 10_000_000, whole=True).check("max_new_tokens", new_tokens)
        a, b = servers.with_real_tokens(a, b, tokenizer), servers.with_real_tokens(b, a, tokenizer)
        self._models = [side.model for side in (a, b) if isinstance(side, ModelSide)]
        self._tokenizer = tokenizing_model(self._models).tokenizer if self._models else tokenizer
        self._prompt = shared_prompt(self._models, tokenizer, prompt, chat, prepare)
        a, b = (
            replace(side, model=self._prompt.bind(side.model)) if isinstance(side, ModelSide) else side
            for side in (a, b)
        )
        self._width, width_notes = shared_width(a, b, self._tokenizer)
        self._samples = any(isinstance(side, ModelSide) and side.settings for side in (a, b))
        self._seed = seed
        self._notes = [*self._prompt.notes, *width_notes]
        self._doubts: list[str] = []
        #: For "A" and "B": the first reason why its distributions are only estimates.
        self._estimates: dict[str, str] = {}
        #: Two models, of which at least one lists only its top tokens.
        self._is_listed = (
            len(self._models) == 2
            and not self._samples
            and not all(model.can("whole_vocabulary") for model in self._models)
        )
        self._sides: Sequence[Side] = (a, b)
        self._ids, self._prompt_length = self._prompt.ids, len(self._prompt.ids)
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

    @property
    def unknown_tokens(self) -> int:
        """How many tokens are still to be written, or found from a file's rows."""
        return self.positions.stop - len(self._ids)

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
            advice = worded(
                "Give a prompt, a file of them as --prompts, or a long text as --text-file.", "Type a prompt."
            )
            raise PlaygroundError(f"Two models are compared on a text. {advice}")
        self._check_text(length)
        if length + new_tokens > context:
            new_tokens = context - length
            self._notes.append(f"The context holds {context:,} tokens, so at most {new_tokens:,} new ones follow.")
        self.positions = range(length + new_tokens)
        if a.model is b.model and a.reader is b.reader and not self._samples:
            self._notes.append(caveats.SAME_MODEL)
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
        self._notes += [f"{letter}: {note}" for note in idle_settings(settings, bool(side.model.eos_ids))]
        return replace(side, settings=settings.replace(seed=self._seed))

    def _plan_files(self, new_tokens: int, start: int | None) -> None:
        if self._samples or new_tokens:
            raise PlaygroundError("A file's positions are fixed. Samplers and new tokens need a model on both sides.")
        if (pair := self._model_and_file()) and pair[0].model.source_kind:
            self._bind_to_the_loops_source(*pair)
        elif pair and start is None:
            self._leave_out_padding(*pair)
        if (pair := self._model_and_file()) and loop_bugs.has_faulty_prompt(*pair, self._ids):
            self._ids = ()  # The file's own ids are compared, and the report names what is wrong with them.
        self._ids, prompt_length = shared_text(self._sides, self._ids)
        self._check_text(len(self._ids))
        alignment = align(self._sides, self._ids, prompt_length, start)
        self._whole_text = self._ids
        self._sides, self.positions = alignment.sides, alignment.positions
        self._ids, self._prompt_length = alignment.ids, alignment.prompt_length
        if (pair := self._model_and_file()) and pair[0].model.source and not pair[1].prompt_length:
            self._prompt_length = min(max(len(pair[0].model.start_ids), self.positions.start + 1), len(self._ids))
        self._check_text(self.positions.stop)
        self._notes += [note for side in self._sides if isinstance(side, FileSide) for note in side.notes]
        self._notes += alignment.notes
        self._doubts += alignment.doubts

    def _bind_to_the_loops_source(self, side: ModelSide, file: FileSide) -> None:
        """The rows are judged on what the loop fed. Its source and its start are checked apart."""
        own, meant = saved_source(side.model, file), side.model.source
        if not (own or meant):
            advice = worded("Give it as the prompt", "Type its text as the prompt")
            raise PlaygroundError(
                f"{side.name} is an encoder-decoder, and {file.name} does not hold what its encoder read. {advice}, or "
                'save it in the file as "source": token ids, or log-mel features.'
            )
        model = side.model.with_source(own) if own else side.model
        self._sides = [replace(side, model=model) if each is side else each for each in self._sides]
        if len(self._ids) <= self._prompt.start_length:
            self._ids = () if file.ids else model.start_ids
        self._prompt = replace(self._prompt, source=meant, start_length=0)

    def _leave_out_padding(self, model: ModelSide, file: FileSide) -> None:
        text = file.ids or self._ids
        checked_ids(model.model, text)
        if file.first is not None or not (unpadded := without_padding(model, file, text)):
            return
        self._sides = [unpadded[0] if side is file else side for side in self._sides]
        if self._ids == text:
            self._ids = unpadded[1]
            self._prompt = replace(self._prompt, ids=self._ids)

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
        for index in self.positions:
            mine, theirs = (next(reader) for reader in readers)
            for letter, raw in (("A", mine), ("B", theirs)):
                if raw.unlisted is None:
                    raise PlaygroundError(f"{letter}, at position {index}: {raw.caveat} Compare a shorter text.")
                if reason := servers.estimate_reason(raw):
                    self._estimates.setdefault(letter, reason)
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
                steps = list(map(self._sample, self._sides, rows, (ids, ids)))
                rows, drawn = [step.outcome.logits[: self._width] for step in steps], (steps[0].token, steps[1].token)
                reasons = [step.outcome.estimate_reason for step in steps]
            else:
                reasons = [side.caveat_at(ids, index) for side in self._sides]
            if self._as_logprobs:
                rows = [log_softmax(row) if np.isfinite(row.max()) else row for row in rows]
            for letter, reason in zip("AB", reasons, strict=True):
                if reason:
                    self._estimates.setdefault(letter, reason)
            following = self._ids[index + 1] if index + 1 < len(self._ids) else None
            found = replace(
                difference(rows[0], rows[1], following), padding=padding, estimated=(bool(reasons[0]), bool(reasons[1]))
            )
            is_guessed = search is not None and search.guessed_from is not None
            yield ComparedPosition(index, ids[index] if index < len(ids) else None, found, drawn, is_guessed)
            if index + 1 == len(ids) < self.positions.stop:
                if search:
                    ids.append(search.next_token(index + 1))
                elif isinstance(leader, ModelSide):
                    ids.append(drawn[0] if drawn else int(as_logits(rows[0][: self._width], "logits").argmax()))
                    if self._has_ended(leader, ids):
                        return

    def _sample(self, side: Side, logits: Floats, ids: Sequence[int]) -> DecodeStep:
        assert isinstance(side, ModelSide)
        # A server's own answer knows which settings it can only estimate.
        raw = side.model.distribution(ids) if side.model.is_remote else logits[: self._width]
        return decode_step(side.sampler, raw, ids, self._prompt_length)

    def _has_ended(self, side: ModelSide, ids: Sequence[int]) -> bool:
        # A full context still has logits at its last position.
        return finish_at(side.model, side.settings or Settings(), ids, self._prompt_length) not in (None, "context")

    def take_caveats(self, other: "Comparison") -> None:
        """Report what another comparison of these sides learnt about them while it ran."""
        self._estimates = other._estimates | self._estimates

    def report(self, positions: Sequence[ComparedPosition]) -> ComparisonReport:
        """`positions` is everything that iterating gave."""
        is_decoded = len(self._ids) < self.positions.stop
        later = [at.token for at in positions if is_decoded and at.index >= len(self._ids) and at.token is not None]
        a, b = self._sides
        ids = (*self._ids, *later)
        estimates = (
            f"{letter}'s distributions are only estimates, so figures are marked ≈. {reason}"
            for letter, reason in self._estimates.items()
        )
        reply_from, notes = self._reply_from(), list(self._notes)
        if reply_from is not None and positions[0].index < reply_from:
            more = " Ask for new tokens to compare more than its first." if positions[-1].index == reply_from else ""
            notes.append(f"The totals cover the reply, from position {reply_from} on.{more}")
        measurements = Measurements(
            names=(a.name, b.name),
            ids=ids,
            prompt_length=self._prompt_length,
            positions=tuple(positions),
            tokenizer=self._tokenizer,
            written=tuple(self._own_text(place, positions) for place in (0, 1)) if self._samples else (),
            reply_from=reply_from,
            file_rounding=sum(side.rounding for side in (a, b) if isinstance(side, FileSide)),
            files=2 - len(self._models),
        )
        report = ComparisonReport(
            measurements=measurements,
            bugs=[*self._prompt.faults, *caveats.faults(a, b, positions)],
            doubts=[*self._doubts, *estimates, *caveats.doubts(a, b, positions)],
            untested=list(caveats.untested(a, b, len(ids) or self.positions.stop, bool(later))),
            observations=list(caveats.model_warnings(a, b, len(ids))),
            notes=notes,
        )
        if isinstance(a, ModelSide) and isinstance(b, ModelSide) and not self._samples:
            found = copies.differences(a.model, b.model, bool(measurements.differing))
            return replace(report, observations=[*found, *report.observations])
        if pair := self._model_and_file():
            report = caveats.with_file_evidence(report, *pair, self._whole_text, self._search)
            return loop_bugs.with_loop_bugs(report, *pair, self._whole_text, self._prompt)
        return report

    def _reply_from(self) -> int | None:
        """Every chat begins with much the same text, which would otherwise set the totals whatever was asked."""
        if self._prompt.start_length > 1:
            return min(self._prompt.start_length, self.positions.stop) - 1
        start = self._prompt_length - self._prompt.begun_reply
        is_prompt_only_file = len(self._models) < 2 and self.positions.stop <= start
        return start - 1 if self._prompt.is_chat and start and not is_prompt_only_file else None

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
            ids.append(self._sample(side, next(rows), ids).token)
        new = ids[self._prompt_length :]
        shown = ids[:-1] if ids[-1] in side.model.eos_ids else ids
        return tuple(new), detokenize(side.model.decode, shown, self._prompt_length).completion
