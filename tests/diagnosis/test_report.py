"""What every report shares: its text, its JSON and its HTML."""

import math

from playground.diagnosis.loops.report import LoopReport
from playground.diagnosis.report import Finding

NAMELESS = Finding("The mask is <reversed>.", fix="Turn it round.", call=3, actual="[1, 0]", expected="[0, 1]")


def test_a_bug_needs_no_pitfall_to_fail_a_report_and_be_shown():
    report = LoopReport(calls=4, bugs=[NAMELESS], checked=["the cache"])
    assert (bool(report), report.verdict, report.pitfalls) == (False, "bug", [])
    assert str(report).splitlines() == [
        "1 bug found in 4 calls: one with no name.",
        "",
        "No known pitfall",
        "  The mask is <reversed>.",
        "  call      3",
        "  fed       [1, 0]",
        "  expected  [0, 1]",
        "  fix       Turn it round.",
    ]
    (finding,) = report.to_dict()["findings"]
    assert [finding[name] for name in ("id", "lesson", "call", "fed")] == [None, None, 3, "[1, 0]"]
    assert "The mask is &lt;reversed&gt;." in report._repr_html_()


def test_a_blank_line_in_a_value_does_not_split_its_table():
    report = LoopReport(calls=1, bugs=[Finding.of("wrong-position-ids", "A cause.", "one\n\ntwo", "[1]")])
    assert ">one\n\ntwo</td>" in report._repr_html_()


def test_a_samplers_finding_has_strict_json_and_prints_the_start_of_a_long_list():
    finding = Finding(input={"logits": [0.0] * 100}, expected=[0.01] * 100, actual=[math.nan] + [0.5] * 99)
    assert finding.to_dict()["actual"] == [None] + [0.5] * 99
    rows = dict(finding.evidence())
    assert rows["input"] == '{"logits": "100 numbers, which the JSON report holds"}'
    assert rows["actual"] == "[nan, " + "0.5, " * 63 + "...]"
