"""The report on two sources of logits: what was measured at each position, and the statistics over all of them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from playground.diagnosis.compare import wording
from playground.diagnosis.compare.difference import ESTIMATE, ComparedPosition, weakest
from playground.diagnosis.compare.gates import WORST, GatedReport
from playground.diagnosis.prompts.report import PromptReport
from playground.diagnosis.report import Section
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models import Tokenizer
from playground.sampling.formatting import precise_percent
from playground.sampling.maths import Floats


class WrittenText(TypedDict):
    token_ids: list[int]
    text: str


@dataclass(frozen=True, repr=False, kw_only=True)
class ComparisonReport(GatedReport):
    """A bug with a pitfall's id is in the loop that wrote a file."""

    JSON_FIELDS = """
        a b verdict headline findings pitfalls faults notes max_kl mean_kl median_kl p99_kl max_logit_difference
        top_agreement perplexity_a perplexity_b passed doubts untested lower_bound estimate ids window reply_from
        guessed_from first_top_difference first_draw_difference written worst_positions positions
    """

    ids: list[int]
    prompt_length: int
    compared: list[ComparedPosition]
    tokenizer: Tokenizer | None
    #: In a chat, the position that scores the reply's first token.
    reply_from: int | None
    has_file: bool
    #: How far printing or 16-bit storage can have moved a file's logits.
    file_rounding: float
    #: For samplers: what each writes by itself.
    written: list[WrittenText] = field(default_factory=list)
    #: For a long text: the number of tokens in each window that it was read in.
    window: int | None = None
    #: How many of the bugs each give a file's rows alone, so that the loop need have only one of them.
    alternatives: int = 0
    #: For a loop's file: the check of its prompt's ids, and a sentence on the tokens that it wrote from right rows.
    prompt_check: PromptReport | None = None
    on_written_text: str | None = None
    #: The headline, if those tokens are not what the rows would choose.
    on_choices: str | None = None

    @property
    def differs(self) -> bool:
        return bool(self.differing or (self.bugs and not self.matches_everywhere))

    @property
    def summary(self) -> str:
        if self.bugs:
            return self.with_copies(" ".join(f"{bug.id}: {bug.cause}" if bug.id else bug.cause for bug in self.bugs))
        if self.verdict == "unknown" and self.doubts[0] != self.on_choices:
            return f"Too little to tell, though what could be compared matches. {self.doubts[0]}"
        return self.on_choices or self.with_copies(wording.outcome(self))

    @property
    def findings(self) -> list[str]:
        fixes = dict.fromkeys(f"To fix {bug.id}: {bug.fix}" for bug in self.bugs if bug.id)
        return [*fixes, *wording.remarks(self)]

    def worst_place(self) -> str:
        return f" at position {self.worst[0].index}"

    def totals(self) -> list[tuple[str, str]]:
        figures = self.kl_totals(self.top_agreement)
        if not self.window:
            figures = {name: figures[name] for name in ("largest KL", "mean KL")}
            figures["most probability moved"] = self.mark + precise_percent(
                max(at.total_variation for at in self.scored)
            )
            figures["largest logit difference"] = self.figure(self.max_logit_difference)
        elif (a := self.perplexity_a) and (b := self.perplexity_b):
            change = f" ({b / a - 1:+.2%})" if np.isfinite(a + b) else ""
            mark = ESTIMATE if self.estimate else ""
            figures |= {"perplexity of A": f"{mark}{a:,.3f}", "perplexity of B": f"{mark}{b:,.3f}{change}"}
        return list(figures.items())

    def sections(self) -> list[Section]:
        written = [f"{letter} writes: {each['text']}" for letter, each in zip("AB", self.written, strict=False)]
        scope = "" if self.reply_from is None else "In the reply: "
        totals = scope + "; ".join(f"{name} {value}" for name, value in self.totals())
        return [[f"A: {self.a}", f"B: {self.b}", *written, *self.findings, totals, *self.notes]]

    def label(self, token: int | None) -> str:
        if token is None:
            return "–"
        return self.tokenizer.label(token) if self.tokenizer and token < self.tokenizer.size else f"#{token}"

    @lazy
    def known(self) -> list[ComparedPosition]:
        """The positions whose tokens were given or at. The verdict is over these."""
        return [at for at in self.compared if not at.is_guessed]

    @lazy
    def scored(self) -> list[ComparedPosition]:
        """The positions that every statistic is over: those that are known, less a chat's prompt."""
        return [at for at in self.compared if self.is_scored(at)]

    def is_scored(self, at: ComparedPosition) -> bool:
        return not at.is_guessed and at.index >= (self.reply_from or 0)

    def tolerance(self, at: ComparedPosition) -> float:
        """The largest difference in a logit that rounding explains."""
        return at.rounding + self.file_rounding

    def agrees(self, at: ComparedPosition) -> bool:
        tolerance = self.tolerance(at)
        is_close = at.kl < tolerance**2 and at.total_variation < tolerance
        return is_close and at.logit_gap is not None and at.logit_gap < tolerance

    @lazy
    def differing(self) -> list[ComparedPosition]:
        """The known positions that differ by more than rounding."""
        return [at for at in self.known if not self.agrees(at)]

    @lazy
    def matches_everywhere(self) -> bool:
        """Even where the text is guessed."""
        return all(map(self.agrees, self.compared))

    @lazy
    def worst(self) -> list[ComparedPosition]:
        return sorted(self.scored, key=lambda at: at.severity, reverse=True)[:WORST]

    @lazy
    def top_changes(self) -> list[ComparedPosition]:
        return [at for at in self.scored if at.has_other_top]

    @property
    def first_other_draw(self) -> ComparedPosition | None:
        return next((at for at in self.compared if at.drawn and at.drawn[0] != at.drawn[1]), None)

    def with_candidates(self, position: int) -> ComparedPosition:
        """A position whose candidates were kept. -1 is the last."""
        first, last = self.compared[0].index, self.compared[-1].index
        index = position if position >= 0 else last + 1 + position
        kept = {at.index: at for at in (self.worst if self.window else self.compared)}
        if index in kept:
            return kept[index]
        if self.window:
            listed = ", ".join(map(str, kept))
            raise PlaygroundError(f"For a text file, candidates are kept only at the worst positions: {listed}.")
        raise PlaygroundError(f"There is no position {position}: those compared run from {first} to {last}.")

    @lazy
    def kls(self) -> Floats:
        return np.array([at.kl for at in self.scored])

    @lazy
    def mark(self) -> str:
        return weakest(at.mark for at in self.scored)

    @property
    def max_logit_difference(self) -> float | None:
        return max((gap for at in self.scored if (gap := at.logit_gap) is not None), default=None)

    @property
    def top_agreement(self) -> float:
        return 1 - len(self.top_changes) / len(self.scored)

    @property
    def perplexity_a(self) -> float | None:
        return self._perplexity(0)

    @property
    def perplexity_b(self) -> float | None:
        return self._perplexity(1)

    def _perplexity(self, place: int) -> float | None:
        """On the tokens of the given text. None if no position is followed by one."""
        logprobs = [pair[place] for at in self.scored if (pair := at.next_logprobs)]
        with np.errstate(over="ignore"):
            return float(np.exp(-np.mean(logprobs))) if logprobs else None

    @property
    def guessed_from(self) -> int | None:
        return next((at.index for at in self.compared if at.is_guessed), None)

    @property
    def first_top_difference(self) -> int | None:
        return next((at.index for at in self.top_changes), None)

    @property
    def first_draw_difference(self) -> int | None:
        return at.index if (at := self.first_other_draw) else None

    @property
    def worst_positions(self) -> list[int]:
        return [at.index for at in self.worst]

    @property
    def positions(self) -> list[dict[str, Any]]:
        return [at.to_dict(self.label) for at in self.compared]
