"""Running both sides along one text. Only a summary of each position is kept, not its logits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Generic

from playground.decoding.prompt import Prepare, PromptInput, checked_ids, prepare_prompt
from playground.diagnosis.compare.difference import MAX_PADDING_PROB, UNLISTED, ComparedPosition, Scores, difference
from playground.diagnosis.compare.prompt import shared_prompt, tokenizing_model
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.sides import AnySide, FileSide, ModelSide, model_faults, model_warnings
from playground.diagnosis.compare.vocabulary import shared_width, with_real_tokens
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.models import Tokenizer
from playground.sampling.formatting import percent, plural


class Comparison(Generic[AnySide]):
    """A request that has been checked. Iterating runs the sides and yields the fraction done; then ask for `report`.

    There is a subclass for each pair of sides, which chooses the positions and says how the text goes on. Python, the
    command and the page all compare through these, so each gives the same verdict and notes.
    """

    positions: range

    def __init__(
        self,
        a: AnySide,
        b: AnySide,
        prompt: PromptInput | None = None,
        *,
        chat: bool | None = None,
        tokenizer: Tokenizer | None = None,
        prepare: Prepare = prepare_prompt,
    ) -> None:
        """With `chat`, text is put in the chat template, and ids should be in it already. None leaves that open.

        `tokenizer` serves two files, or a server that has none.
        """
        sides = with_real_tokens(a, b, tokenizer), with_real_tokens(b, a, tokenizer)
        self._models = [side.model for side in sides if isinstance(side, ModelSide)]
        self._tokenizer = tokenizing_model(self._models).tokenizer if self._models else tokenizer
        self._prompt = shared_prompt(self._models, tokenizer, prompt, chat, prepare)
        self._sides = [
            replace(side, model=self._prompt.bind(side.model)) if isinstance(side, ModelSide) else side
            for side in sides
        ]
        self._width, width_notes = shared_width(self._sides[0], self._sides[1], self._tokenizer)
        self._notes = [*self._prompt.notes, *width_notes]
        self._doubts: list[str] = []
        #: The text that is known before the sides run, and that text with the tokens added since.
        self._given, self._prompt_length = self._prompt.ids, len(self._prompt.ids)
        self._ids: list[int] = []
        self._compared: list[ComparedPosition] = []
        #: A side that gives log-probabilities, which the other's logits must become too.
        self._normalised = next((side for side in self._sides if side.kind != "logits"), None)

    def _check_text(self, ids: Sequence[int], length: int = 0) -> None:
        """`length` is that which the text grows to."""
        length = max(length, len(ids))
        for model in self._models:
            checked_ids(model, ids)
            if length > model.context_length:
                raise PlaygroundError(
                    f"The text has {length:,} tokens, but {model.name} reads at most "
                    f"{model.context_length:,}. Shorten it."
                )

    def __iter__(self) -> Iterator[float]:
        for at in self._run():
            self._compared.append(at)
            yield len(self._compared) / len(self.positions)

    def _run(self) -> Iterator[ComparedPosition]:
        ids = self._ids = list(self._given)
        a, b = (side.scores(ids, self.positions.start) for side in self._sides)
        for index in self.positions:
            yield (at := self._compare(index, next(a), next(b)))
            if index + 1 == len(ids) < self.positions.stop and not self._go_on(at):
                return

    def _compare(self, index: int, a: Scores, b: Scores) -> ComparedPosition:
        following = self._given[index + 1] if index + 1 < len(self._given) else None
        mine, theirs = (side.caveat if isinstance(side, FileSide) else None for side in self._sides)
        found = difference(a, b, following, self._normalised is not None, (mine, theirs))
        return replace(found, index=index, token=self._ids[index] if index < len(self._ids) else None)

    def _go_on(self, at: ComparedPosition) -> bool:
        """Add the token after this position to the ids, if it can be known. False if the text ends here."""
        return True

    def _untested(self) -> Iterator[str]:
        if any(model.capabilities.had_windowed_cache for model in self._models):
            yield "eviction from the export's sliding-window KV cache, which keeps every token here"
        yield f"other texts, and any longer than {plural(len(self._ids) or self.positions.stop, 'token')}"

    def report(self) -> ComparisonReport:
        a, b = self._sides
        reply_from, notes = self._reply_from(), [*self._notes, *self._notes_on_scores()]
        if reply_from is not None and self._compared[0].index < reply_from:
            is_first_only = self._compared[-1].index == reply_from
            more = " Ask for new tokens to compare more than its first." if is_first_only else ""
            notes.append(f"The totals cover the reply, from position {reply_from} on.{more}")
        return ComparisonReport(
            a=a.name,
            b=b.name,
            ids=self._ids,
            prompt_length=self._prompt_length,
            compared=self._compared,
            tokenizer=self._tokenizer,
            reply_from=reply_from,
            has_file=len(self._models) < 2,
            file_rounding=sum(side.rounding for side in (a, b) if isinstance(side, FileSide)),
            bugs=[*self._prompt.faults, *model_faults(a, b), *self._faults_in_scores()],
            doubts=[*self._doubts, *self._doubts_on_scores()],
            untested=list(self._untested()),
            observations=list(model_warnings(a, b, len(self._ids))),
            notes=notes,
        )

    def _reply_from(self) -> int | None:
        """Every chat begins with much the same text, which would otherwise set the totals whatever was asked."""
        if self._prompt.start_length > 1:
            return min(self._prompt.start_length, self.positions.stop) - 1
        start = self._prompt_length - self._prompt.begun_reply
        is_prompt_only_file = len(self._models) < 2 and self.positions.stop <= start
        return start - 1 if self._prompt.chat and start and not is_prompt_only_file else None

    def _faults_in_scores(self) -> Iterator[Finding]:
        for place, letter in enumerate("AB"):
            if broken := [at.index for at in self._compared if at.broken[place]]:
                yield Finding(
                    f"{letter} has NaN or +inf, or allows no token, at {plural(len(broken), 'position')}, first at "
                    f"position {broken[0]}. KL counts as infinite there.",
                    position=broken[0],
                )
        if padded := [at for at in self._compared if at.padding > MAX_PADDING_PROB]:
            letter, most = "AB"[self._sides[0].width == self._width], max(at.padding for at in padded)
            yield Finding(
                f"{letter}'s padding holds up to {percent(most)} of the probability, at "
                f"{plural(len(padded), 'position')}. A sampler would draw ids that are no token: cut the logits to the "
                f"first {self._width:,}.",
                position=padded[0].index,
            )

    def _doubts_on_scores(self) -> Iterator[str]:
        for place, letter in enumerate("AB"):
            if reason := next(filter(None, (at.caveats[place] for at in self._compared)), None):
                yield f"{letter}'s distributions are only estimates, so figures are marked ≈. {reason}"
        if any(at.is_lower_bound for at in self._compared):
            yield UNLISTED

    def _notes_on_scores(self) -> Iterator[str]:
        if any(at.is_lower_bound for at in self._compared):
            yield "The tokens that a server does not list are one group here, so each figure marked ≥ is a lower bound."
        if side := self._normalised:
            yield f"The output of {side.name} is normalised, so both sides' logits are log-probabilities here."
        for place, letter in enumerate("AB"):
            if unnamed := [at.index for at in self._compared if at.unnamed_tops[place]]:
                yield (
                    f"At {plural(len(unnamed), 'position')}, first at {unnamed[0]}, {letter} does not name its top "
                    "token. It counts as the same unless the other side's is listed below it."
                )
