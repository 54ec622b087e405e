"""Comparing with a file: which text its rows belong to, and where. Position i scores the token after ids[i]."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playground.decoding.prompt import PromptInput
from playground.diagnosis.compare.comparison import Comparison
from playground.diagnosis.compare.difference import ComparedPosition, Scores
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.saved_logits import placement
from playground.diagnosis.compare.saved_logits.causes import LoopDiagnosis
from playground.diagnosis.compare.saved_logits.sources import saved_source
from playground.diagnosis.compare.saved_logits.token_search import TokenSearch
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side
from playground.errors import PlaygroundError
from playground.medium import worded
from playground.models.readers import common_length
from playground.sampling.formatting import plural


class _FileComparison(Comparison[Side], ABC):
    def __init__(
        self, a: Side, b: Side, prompt: PromptInput | None = None, start: int | None = None, **how: Any
    ) -> None:
        """`start` is the position of a file's first row."""
        super().__init__(a, b, prompt, **how)
        if empty := next((file for file in self._files if not len(file.values)), None):
            raise PlaygroundError(f"{empty.name} holds no positions. Save at least one.")
        if start is not None and all(file.first is not None for file in self._files):
            self._notes.append("The start has no effect, as the file says which positions it holds.")
        self.positions = self._plan(start)
        self._given = self._given[: self.positions.stop]
        self._notes += [note for file in self._files for note in file.notes]

    @abstractmethod
    def _plan(self, start: int | None) -> range:
        """Settle the text, and give each file the position of its first row."""

    @property
    def _files(self) -> list[FileSide]:
        return [side for side in self._sides if isinstance(side, FileSide)]

    def _stated_start(self, file: FileSide, start: int | None) -> int | None:
        """As the file or the user gives it."""
        length = len(self._given)
        if start is not None and length and not -length <= start < length:
            raise PlaygroundError(f"The start must be a position of the text, from 0 to {length - 1}, not {start}.")
        if file.first is not None or start is None:
            return file.first
        return start % length if length else max(start, 0)

    def _untested(self) -> Iterator[str]:
        if all(len(file.values) == 1 for file in self._files):
            yield "any other position, and so a decode loop's later steps"
        elif len(self._ids) == len(self._given) and all(file.first == 0 for file in self._files):
            yield "steps through a KV cache, unless they made these rows"
        yield "how a token is chosen from the logits"
        yield from super()._untested()


class TwoFileComparison(_FileComparison):
    """There is no model to try the rows against, so the likeliest placement is assumed."""

    def _plan(self, start: int | None) -> range:
        a, b = self._files
        for file in (a, b):
            _refuse_another_text(file.name, file.ids, self._given)
        longest = max(a, b, key=lambda file: len(file.ids))
        self._prompt_length = longest.prompt_length or len(self._given) or len(longest.ids)
        self._given = max(longest.ids, self._given, key=len)
        firsts = self._first(a, b, start), self._first(b, a, start)
        self._sides = [replace(a, first=firsts[0]), replace(b, first=firsts[1])]
        positions = range(max(firsts), min(firsts[0] + len(a.values), firsts[1] + len(b.values)))
        agreed = common_length(a.ids, b.ids)
        if agreed < min(len(a.ids), len(b.ids), positions.stop):
            positions = range(positions.start, agreed)
            # Two loops may draw different tokens, but they were meant to read one prompt.
            lines = self._doubts if positions.start == 0 and agreed < self._prompt_length else self._notes
            lines.append(f"The files' texts differ from token {agreed} on, so later positions cannot be compared.")
        elif len(a.values) != len(b.values):
            self._notes.append("The files differ in length, so only the positions that both hold are compared.")
        if not positions:
            raise PlaygroundError(
                "The two files have no position of one text in common. Save both from the same prompt."
            )
        return positions

    def _first(self, file: FileSide, other: FileSide, start: int | None) -> int:
        if (stated := self._stated_start(file, start)) is not None:
            return stated
        rows, length = len(file.values), len(self._given)
        is_as_long = rows == len(other.values)
        if is_as_long and other.first is not None:
            return other.first
        if not is_as_long and (not length or rows not in (1, length)) and not file.ids:
            sizes = " and ".join(f"{each.name} has {plural(len(each.values), 'position')}" for each in self._files)
            raise PlaygroundError(f"{sizes}. Give a start of 0 if both begin at the same position.")
        if not length:
            return 0
        usual = placement.usual_placements(other if is_as_long and other.ids else file, file.ids or self._given)[0]
        if rows != length:
            self._notes.append(
                f"{file.name} is taken to hold {usual.meaning}. Without a model, that cannot be checked."
            )
        return usual.first


class LoopComparison(_FileComparison):
    """A model and the rows that a loop saved. They are judged on what the loop fed, which is checked apart."""

    _search: TokenSearch | None = None

    @property
    def unknown_tokens(self) -> int:
        """How many tokens are to be found from the file's rows."""
        return self.positions.stop - len(self._given)

    def _plan(self, start: int | None) -> range:
        (side,), (file,) = (each for each in self._sides if isinstance(each, ModelSide)), self._files
        side.model.require("whole_vocabulary")
        given = self._given
        if side.model.source_kind:
            start_length = self._prompt.start_length
            self._prompt = replace(self._prompt, source=side.model.source, start_length=0)
            side = _bound_to_the_loops_source(side, file)
            if len(given) <= start_length:
                given = () if file.ids else side.model.start_ids
        # The rows are judged on the file's own ids, and those are then held against the prompt.
        text = given if given[: len(file.ids)] == file.ids else file.ids
        if not text:
            raise PlaygroundError(f"{file.name} holds no token ids. Give the prompt that it was made from.")
        self._check_text(text)
        self._given, written_from = text, None
        if (first := self._stated_start(file, start)) is None:
            found = placement.best_placement(side, file, text)
            given = found.text if given == text else given
            file, text, first = found.file, found.text, found.first
            written_from = first + 1 if found.text_includes_new_tokens else None
            self._notes.append(found.note)
        if self._prompt.text is None or side.model.source:
            _refuse_another_text(file.name, text, given)
        meant = len(given) if text[: len(given)] == given else 0
        self._given, self._prompt_length = text, written_from or file.prompt_length or meant or len(text)
        stop = first + len(file.values)
        self._check_text(text, stop)
        if side.model.source and not file.prompt_length:
            self._prompt_length = min(max(len(side.model.start_ids), first + 1), len(text), stop)
        self._model, self._file, self._text = side, replace(file, first=first), text
        self._sides = [self._file if isinstance(each, FileSide) else side for each in self._sides]
        return range(first, stop)

    def _compare(self, index: int, a: Scores, b: Scores) -> ComparedPosition:
        is_guessed = self._search is not None and self._search.guessed_from is not None
        return replace(super()._compare(index, a, b), is_guessed=is_guessed)

    def _go_on(self, at: ComparedPosition) -> bool:
        self._search = self._search or TokenSearch(self._model, self._file, self._ids)
        self._ids.append(self._search.next_token(at.index + 1))
        return True

    def report(self) -> ComparisonReport:
        report = super().report()
        if self._search:
            report.notes.extend(self._search.notes(report.label))
            report.doubts.extend(self._search.doubts())
        return LoopDiagnosis(report, self._model, self._file, self._text, self._prompt).report()


def _refuse_another_text(name: str, own: Sequence[int], given: Sequence[int]) -> None:
    if (agreed := common_length(own, given)) < min(len(own), len(given)):
        raise PlaygroundError(
            f"{name} was made from another text: its token {agreed} is id {own[agreed]}, and the prompt's is "
            f"{given[agreed]}. Leave the prompt out, and the file's own ids are used."
        )


def _bound_to_the_loops_source(side: ModelSide, file: FileSide) -> ModelSide:
    if own := saved_source(side.model, file):
        return replace(side, model=side.model.with_source(own))
    if not side.model.source:
        advice = worded("Give it as the prompt", "Type its text as the prompt")
        raise PlaygroundError(
            f"{side.name} is an encoder-decoder, and {file.name} does not hold what its encoder read. {advice}, or "
            'save it in the file as "source": token ids, or log-mel features.'
        )
    return side
