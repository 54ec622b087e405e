"""Printing the reports of `doctor`, `check-prompt` and `compare`, as text or as JSON."""

from typing import TYPE_CHECKING

from playground.cli.output import print_json, print_table, printable, say
from playground.errors import PlaygroundError

if TYPE_CHECKING:
    from playground.diagnosis.compare import ComparisonReport
    from playground.diagnosis.compare.measurements import ComparedPosition, Measurements
    from playground.diagnosis.report import Report

_TEXT_COLUMNS = ["after", "top of A", "top of B", "A draws", "B draws"]


def print_report(report: "Report", as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
    else:
        print(printable(str(report)))


def print_comparison(report: "ComparisonReport", position: int | None, max_kl: float | None, as_json: bool) -> bool:
    """Returns whether the comparison passed `max_kl`. `position` is the one whose candidates are listed."""
    detailed = None if position is None else _find(report.measurements, position)
    reason = None if max_kl is None else report.failure(max_kl)
    for note in report.notes:
        say(note)
    if as_json:
        print_json(report.to_dict() | {"limit": max_kl, "passed": bool(report) if max_kl is None else reason is None})
    else:
        _print_tables(report, detailed)
    if reason:
        say(reason)
    return reason is None


def _find(measured: "Measurements", position: int) -> "ComparedPosition":
    first, last = measured.positions[0].index, measured.positions[-1].index
    index = position if position >= 0 else last + 1 + position
    if measured.window:
        kept = {at.index: at for at in measured.worst_positions}
        if index not in kept:
            listed = ", ".join(map(str, kept))
            raise PlaygroundError(f"For a text file, candidates are kept only at the worst positions: {listed}.")
        return kept[index]
    if not first <= index <= last:
        raise PlaygroundError(f"There is no position {position}: those compared run from {first} to {last}.")
    return measured.positions[index - first]


def _print_tables(report: "ComparisonReport", detailed: "ComparedPosition | None") -> None:
    from playground.diagnosis.compare.wording import totals, totals_line, where
    from playground.views.compare import paired_table, positions_table, worst_table

    measured = report.measurements
    print(printable(f"A: {report.a}\nB: {report.b}\n"))
    lines = [f"{letter} writes: {text}" for letter, (_, text) in zip("AB", measured.written, strict=False)]
    if measured.window:
        print_table("The positions with the highest KL", *worst_table(measured), left=_TEXT_COLUMNS)
        lines += [f"{name:<20}{value}" for name, value in totals(measured)] + [""]
    else:
        print_table("", *positions_table(measured), left=_TEXT_COLUMNS)
        lines.append(totals_line(measured))
    if detailed:
        print()
        print_table(f"Candidates at {where(measured, detailed)}", *paired_table(measured, detailed), left=["token"])
    print(printable("\n".join(["", *lines, report.headline, *report.findings])))
