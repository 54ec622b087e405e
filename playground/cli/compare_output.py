"""Printing the result of `compare`, as tables or as JSON."""

from typing import TYPE_CHECKING

from playground.cli.output import print_json, print_table, printable, say
from playground.errors import PlaygroundError

if TYPE_CHECKING:
    from playground.diagnosis.compare import ComparedPosition, ComparisonReport
    from playground.diagnosis.compare.result import ComparisonResult

_TEXT_COLUMNS = ["after", "top of A", "top of B", "A draws", "B draws"]


def print_comparison(result: "ComparisonResult", position: int | None, max_kl: float | None, as_json: bool) -> bool:
    """Returns whether the comparison passed `max_kl`. `position` is the one whose candidates are listed."""
    from playground.diagnosis.compare.findings import failure

    detailed = None if position is None else _find(result.report, position)
    reason = None if max_kl is None else failure(result.report, max_kl)
    for note in result.notes:
        say(note)
    if as_json:
        print_json(result.to_dict() | {"limit": max_kl, "passed": bool(result) if max_kl is None else reason is None})
    else:
        _print_tables(result, detailed)
    if reason:
        say(reason)
    return reason is None


def _find(report: "ComparisonReport", position: int) -> "ComparedPosition":
    first, last = report.positions[0].index, report.positions[-1].index
    index = position if position >= 0 else last + 1 + position
    if report.window:
        kept = {at.index: at for at in report.worst_positions}
        if index not in kept:
            listed = ", ".join(map(str, kept))
            raise PlaygroundError(f"For a text file, candidates are kept only at the worst positions: {listed}.")
        return kept[index]
    if not first <= index <= last:
        raise PlaygroundError(f"There is no position {position}: those compared run from {first} to {last}.")
    return report.positions[index - first]


def _print_tables(result: "ComparisonResult", detailed: "ComparedPosition | None") -> None:
    from playground.diagnosis.compare.findings import totals, totals_line, where
    from playground.views.compare import paired_table, positions_table, worst_table

    report = result.report
    print(printable(f"A: {result.a}\nB: {result.b}\n"))
    lines = [f"{letter} writes: {text}" for letter, (_, text) in zip("AB", report.written, strict=False)]
    if report.window:
        print_table("The positions with the highest KL", *worst_table(report), left=_TEXT_COLUMNS)
        lines += [f"{name:<20}{value}" for name, value in totals(report)] + [""]
    else:
        print_table("", *positions_table(report), left=_TEXT_COLUMNS)
        lines.append(totals_line(report))
    if detailed:
        print()
        print_table(f"Candidates at {where(report, detailed)}", *paired_table(report, detailed), left=["token"])
    print(printable("\n".join(["", *lines, result.headline, *result.findings])))
