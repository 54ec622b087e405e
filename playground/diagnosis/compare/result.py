"""What `playground.compare` returns, and the JSON document that the command prints."""

from dataclasses import asdict
from typing import Any

from playground.diagnosis.compare.findings import failure, findings, headline, totals_line, verdict
from playground.diagnosis.compare.measures import ESTIMATE, LOWER_BOUND
from playground.diagnosis.compare.report import ComparedPosition, ComparisonReport
from playground.diagnosis.loops.report import ids_of
from playground.displayed import Displayed
from playground.sampling.values import Number


class ComparisonResult(Displayed):
    """How two sources of logits differ. Each attribute is the field of that name in `compare --json`.

    It is true only if they agree and no bug was found, so a test can be `assert playground.compare(a, b, prompt)`.
    """

    def __init__(self, report: ComparisonReport) -> None:
        self.report = report
        self.a, self.b = report.names
        #: "agree", "differ", or "unknown" if `doubts` says why a match is too little evidence.
        self.verdict = verdict(report)
        self.headline = headline(report)
        self.findings = list(findings(report))
        #: The ids of the bugs found in the loop that wrote a logits file.
        self.pitfalls = ids_of(report.loop_bugs)
        self.faults, self.notes = list(report.faults), list(report.notes)
        self.max_kl, self.mean_kl = report.worst.difference.kl, report.mean_kl
        self.median_kl, self.p99_kl = report.kl_percentile(50), report.kl_percentile(99)
        self.max_logit_difference = report.logit_gap
        self.top_agreement = report.top_agreement
        perplexities: tuple[float | None, float | None] = report.perplexities or (None, None)
        self.perplexity_a, self.perplexity_b = perplexities
        self.passed = self.verdict == "agree" and not self.pitfalls
        self.doubts, self.untested = list(report.doubts), list(report.untested)
        #: Whether the totals are only lower bounds, or only estimates.
        self.lower_bound, self.estimate = report.mark == LOWER_BOUND, report.mark == ESTIMATE
        self.ids, self.window = list(report.ids), report.window
        self.reply_from, self.guessed_from = report.reply_from, report.guessed_from
        self.first_top_difference = next((at.index for at in report.top_changes), None)
        self.first_draw_difference = report.first_other_draw.index if report.first_other_draw else None
        self.written = [{"token_ids": list(token_ids), "text": text} for token_ids, text in report.written]
        self.worst_positions = [at.index for at in report.worst_positions]

    @property
    def positions(self) -> list[dict[str, Any]]:
        return [_position(self.report, at) for at in self.report.positions]

    def passes(self, max_kl: float) -> bool:
        """Whether `compare --max-kl` would exit with 0: no fault, no doubt, and no KL above the limit."""
        Number(0, 1e9).check("max_kl", max_kl)
        return failure(self.report, max_kl) is None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "report"} | {"positions": self.positions}

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        figures = totals_line(self.report)
        return "\n".join([f"A: {self.a}", f"B: {self.b}", self.headline, *self.findings, figures, *self.notes])


def _position(report: ComparisonReport, at: ComparedPosition) -> dict[str, Any]:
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
            {"id": pair.token, "token": report.label(pair.token), "a": asdict(pair.a), "b": asdict(pair.b)}
            for pair in found.pairs
        ],
    }
