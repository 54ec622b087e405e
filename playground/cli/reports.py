"""Printing the reports of `doctor`, `check-prompt` and `compare`, as text or as JSON."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from playground.cli.output import print_json, print_table, printable

if TYPE_CHECKING:
    from playground.diagnosis.compare import ComparisonReport
    from playground.diagnosis.compare.gates import Gates
    from playground.diagnosis.report import Report


def print_report(report: "Report", as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
    else:
        print(printable(str(report)))


def check_fields(report: "Report", gates: "Gates", failures: list[str] | None) -> dict[str, Any]:
    """What a comparison's JSON says of its check. `failures` is None if there was none."""
    passed = bool(report) if failures is None else not failures
    return {"limit": gates.max_kl, "limits": gates.limits, "failures": failures or [], "passed": passed}


def print_comparison(report: "ComparisonReport", position: int | None, lists_all: bool) -> None:
    """The report, and then its tables. `position` is the one whose candidates are listed."""
    from playground.views.compare import TEXT_COLUMNS, comparison_tables

    tables = comparison_tables(report.measurements, position, lists_all)
    print(printable(str(replace(report, notes=[]))))
    for title, table in tables:
        print()
        print_table(title, *table, left=TEXT_COLUMNS)
