"""The report on two sources of logits."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from typing_extensions import TypedDict

from playground.diagnosis.compare import wording
from playground.diagnosis.compare.difference import ESTIMATE, LOWER_BOUND
from playground.diagnosis.compare.gates import FAULT, GatedReport, Gates, too_little
from playground.diagnosis.compare.measurements import ComparedPosition, Measurements
from playground.diagnosis.report import Section, Verdict, capitalised
from playground.sampling.maths import Floats

#: The attributes that `compare --json` prints.
_FIELDS = """
    a b verdict headline findings pitfalls faults notes max_kl mean_kl median_kl p99_kl max_logit_difference
    top_agreement perplexity_a perplexity_b passed doubts untested lower_bound estimate ids window reply_from
    guessed_from first_top_difference first_draw_difference written worst_positions positions
"""


class WrittenText(TypedDict):
    token_ids: list[int]
    text: str


@dataclass(frozen=True, repr=False, kw_only=True)
class ComparisonReport(GatedReport):
    """Each field of `compare --json` is an attribute. A bug with a pitfall's id is in the loop that wrote a file."""

    measurements: Measurements
    #: How many of the bugs each give a file's rows alone, so that the loop need have only one of them.
    alternatives: int = 0

    @property
    def verdict(self) -> Verdict:
        measured = self.measurements
        if self.faults or self.copies_differ or measured.differing or (self.bugs and not measured.matches_everywhere):
            return "differ"
        return "unknown" if self.doubts else "agree"

    @property
    def summary(self) -> str:
        if self.bugs:
            return self.with_copies(" ".join(f"{bug.id}: {bug.cause}" if bug.id else bug.cause for bug in self.bugs))
        if self.verdict == "unknown":
            return f"Too little to tell, though what could be compared matches. {self.doubts[0]}"
        return self.with_copies(wording.outcome(self.measurements))

    @property
    def findings(self) -> list[str]:
        fixes = dict.fromkeys(f"To fix {bug.id}: {bug.fix}" for bug in self.bugs if bug.id)
        return [*fixes, *self.remarks()]

    def remarks(self) -> Iterator[str]:
        """What was seen, beyond the summary and the bugs."""
        measured = self.measurements
        if measured.written:
            yield capitalised(wording.top_tokens(measured))
        yield from self.details
        if not self.pitfalls or measured.matches_everywhere:  # Otherwise the bug explains what could not be matched.
            is_first_in_summary = self.verdict == "unknown" and not self.bugs
            yield from self.doubts[1:] if is_first_in_summary else self.doubts
            yield from wording.guessed_tokens(measured)
        yield from wording.cuts_and_offsets(measured)
        if measured.differing:
            yield from wording.differences(measured)
        elif self.faults or self.copies_differ:
            yield "Apart from that, the logits compared here match."
        elif self.verdict == "agree" and self.bugs:
            yield (
                "The logits match the model's for these ids, so the fault is in the prompt and not in the model's "
                "calls."
            )
        elif self.verdict == "agree":
            yield f"{wording.agreement(measured)} Not tested: {'; '.join(self.untested)}."
        yield from wording.shifts(measured)

    def failures(self, gates: Gates) -> list[str]:
        gates.refuse_counting_replies()
        if self.faults:
            return [FAULT]
        mark, worst = self.mark, self.measurements.worst
        return [
            *gates.exceeded("max_kl", self.max_kl, f"KL is {mark}{self.max_kl:.3g} at position {worst.index}"),
            *gates.exceeded("max_mean_kl", self.mean_kl, f"The mean KL is {mark}{self.mean_kl:.3g}"),
        ] or [too_little(doubt) for doubt in self.doubts[:1]]

    def sections(self) -> list[Section]:
        written = [f"{letter} writes: {each['text']}" for letter, each in zip("AB", self.written, strict=False)]
        totals = wording.totals_line(self.measurements)
        return [[f"A: {self.a}", f"B: {self.b}", *written, *self.findings, totals, *self.notes]]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS.split()}

    @property
    def a(self) -> str:
        return self.measurements.names[0]

    @property
    def b(self) -> str:
        return self.measurements.names[1]

    @property
    def kls(self) -> Floats:
        return self.measurements.kls

    @property
    def mark(self) -> str:
        return self.measurements.mark

    @property
    def max_logit_difference(self) -> float | None:
        return self.measurements.logit_gap

    @property
    def top_agreement(self) -> float:
        return self.measurements.top_agreement

    @property
    def perplexity_a(self) -> float | None:
        return (self.measurements.perplexities or (None, None))[0]

    @property
    def perplexity_b(self) -> float | None:
        return (self.measurements.perplexities or (None, None))[1]

    @property
    def ids(self) -> list[int]:
        return list(self.measurements.ids)

    @property
    def window(self) -> int | None:
        return self.measurements.window

    @property
    def reply_from(self) -> int | None:
        return self.measurements.reply_from

    @property
    def guessed_from(self) -> int | None:
        return self.measurements.guessed_from

    @property
    def first_top_difference(self) -> int | None:
        return next((at.index for at in self.measurements.top_changes), None)

    @property
    def first_draw_difference(self) -> int | None:
        return at.index if (at := self.measurements.first_other_draw) else None

    @property
    def written(self) -> list[WrittenText]:
        return [{"token_ids": list(token_ids), "text": text} for token_ids, text in self.measurements.written]

    @property
    def worst_positions(self) -> list[int]:
        return [at.index for at in self.measurements.worst_positions]

    @property
    def positions(self) -> list[dict[str, Any]]:
        return [_position(self.measurements, at) for at in self.measurements.positions]


def _position(measured: Measurements, at: ComparedPosition) -> dict[str, Any]:
    found = at.difference
    return {
        "position": at.index,
        "id": at.token,
        "guessed": at.is_guessed,
        "lower_bound": found.mark == LOWER_BOUND,
        "estimate": found.mark == ESTIMATE,
        "kl": found.kl,
        "total_variation": found.total_variation,
        "max_logit_difference": found.logit_gap,
        "max_logit_difference_id": found.gap_token,
        "rank_changes": found.rank_changes,
        "top_ids": found.tops,
        "drawn_ids": at.drawn,
        "next_logprobs": found.next_logprobs,
        "candidates": [
            {"id": pair.token, "token": measured.label(pair.token), "a": asdict(pair.a), "b": asdict(pair.b)}
            for pair in found.pairs
        ],
    }
