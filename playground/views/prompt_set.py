"""A comparison on a prompt set, as the Compare tab and the HTML report show it."""

from typing_extensions import TypedDict

from playground.diagnosis.compare.gates import WORST
from playground.diagnosis.compare.prompt_set.report import PromptSetReport
from playground.diagnosis.compare.prompt_set.results import CaseResult, Choice, Reply
from playground.diagnosis.compare.wording import amount
from playground.diagnosis.report import Verdict
from playground.sampling.formatting import one_line, percent
from playground.views.compare import TextTable


class ReplyView(TypedDict):
    """The reply's text in three parts. `token` is where it parts from the other, with line breaks made visible."""

    before: str
    token: str
    after: str
    remark: str


class CaseView(TypedDict):
    line: int
    title: str
    status: str
    broken: bool
    #: It is among the worst, and is shown unfolded.
    open: bool
    turns: list[tuple[str, str]]
    expect: str | None
    replies: list[ReplyView]
    sentence: str
    candidates: TextTable


class PromptSetView(TypedDict):
    names: tuple[str, str]
    verdict: Verdict
    headline: str
    findings: list[str]
    notes: list[str]
    scope: str
    totals: list[tuple[str, str]]
    #: Worst first.
    cases: list[CaseView]


def prompt_set_view(report: PromptSetReport) -> PromptSetView:
    return {
        "names": (report.a, report.b),
        "verdict": report.verdict,
        "headline": report.summary,
        "findings": report.findings,
        "notes": report.notes,
        "scope": report.totals_scope,
        "totals": report.totals(),
        "cases": [_case(each, place < WORST) for place, each in enumerate(report.worst_first)],
    }


def ending_remark(is_cut_off: bool, passed: bool | None) -> str:
    words = ["cut off"] if is_cut_off else []
    if passed is not None:
        words.append("passes" if passed else "fails")
    return f"({', '.join(words)})" if words else ""


def _case(result: CaseResult, is_among_worst: bool) -> CaseView:
    parting = result.parting
    distance = "" if result.mean_kl is None else f" Mean KL in A's reply: {result.mark}{amount(result.mean_kl)}."
    return {
        "line": result.case.line,
        "title": one_line(result.case.title),
        "status": result.status,
        "broken": result.broken,
        "open": is_among_worst and (result.changed or bool(result.problem)),
        "turns": result.case.turns,
        "expect": result.case.expect,
        "replies": [_reply(result, reply) for reply in (result.a, result.b)],
        "sentence": (result.how_they_part + distance).strip(),
        "candidates": (["token", "under A", "under B"], list(map(_candidate, parting.candidates if parting else ()))),
    }


def _reply(result: CaseResult, reply: Reply) -> ReplyView:
    start, text = result.shared_characters, reply.text
    remark = ending_remark(reply.is_cut_off, reply.passed)
    if result.changed and start == len(text) and not (reply.is_cut_off or reply.problem):
        remark = f"ends here {remark}".strip()
    end = max(reply.parting_end, start)
    return {
        "before": text[:start],
        "token": text[start:end].replace("\n", "↵\n"),
        "after": text[end:],
        "remark": remark,
    }


def _candidate(choice: Choice) -> list[str]:
    return [choice.token, *("unknown" if prob is None else percent(prob) for prob in (choice.prob_a, choice.prob_b))]
