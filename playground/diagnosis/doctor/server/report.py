"""The report on what a server does with each setting."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from playground.diagnosis.doctor.answers import FALSE_ALARM
from playground.diagnosis.report import Finding, Report, Section, Table, Verdict
from playground.sampling.formatting import plural

NOT_TESTABLE = "not testable"
FAULTS = ("ignored", "applied wrongly")
#: The odds at which a hypothesis is given up. No more than ten tests can accuse a server, and they share FALSE_ALARM.
ODDS_TO_ACCUSE = 10 / FALSE_ALARM
ODDS_TO_CLEAR = 10_000
ODDS_AGAINST_NEAR_MISS = 100


@dataclass(frozen=True)
class SettingResult:
    #: "honoured", "ignored", "applied wrongly", "refused" or "not testable". For the order: "before" or "after".
    status: str
    #: The evidence, or what was lacking.
    detail: str
    draws: int = 0


@dataclass(frozen=True, repr=False, kw_only=True)
class ServerReport(Report):
    """It passes if the server honoured every setting that it did not refuse."""

    server: str
    endpoint: str | None
    requests: int
    budget: int
    settings: dict[str, SettingResult]
    #: For top-p and min-p: whether temperature comes before or after the cut. Top-k keeps the same tokens either way.
    temperature_order: dict[str, SettingResult]
    #: Why the examination stopped early.
    problem: str | None

    def with_findings(self) -> Self:
        faults = {name: self.settings[name] for name in self.having(*FAULTS)}
        bugs = [Finding(it.detail, setting=name, actual=it.status, expected="honoured") for name, it in faults.items()]
        return replace(self, bugs=bugs, untested=self.having(NOT_TESTABLE))

    def having(self, *statuses: str) -> list[str]:
        return [name for name, result in self.settings.items() if result.status in statuses]

    @property
    def verdict(self) -> Verdict:
        if self.bugs:
            return "bug"
        return "correct" if self.having("honoured") and not self.untested else "unknown"

    @property
    def summary(self) -> str:
        statuses = (*FAULTS, "honoured", "refused", NOT_TESTABLE)
        parts = [f"{status.capitalize()}: {', '.join(names)}." for status in statuses if (names := self.having(status))]
        return " ".join([{"bug": "Bug found.", "correct": "Correct."}.get(self.verdict, "Too little to tell."), *parts])

    def sections(self) -> list[Section]:
        order = {f"temperature, {cut}": result for cut, result in self.temperature_order.items()}
        route = f", on {self.endpoint}" if self.endpoint else ""
        footer = [
            *filter(None, [self.problem]),
            *self.notes,
            f"Tested {self.server}{route}, with {plural(self.requests, 'request')} of a budget of {self.budget:,}.",
            f"A correct server is found wrong at most once in {1 / FALSE_ALARM:,.0f} runs. An ignored setting "
            f"passes as honoured at most once in {ODDS_TO_CLEAR:,}, and a near miss named above once in "
            f"{ODDS_AGAINST_NEAR_MISS}. A smaller fault can pass.",
        ]
        return [_table(self.settings), _table(order), footer]

    def to_dict(self) -> dict[str, Any]:
        """It has the fields of a program's report too, so that one script can read both."""
        settings = {name: asdict(result) for name, result in self.settings.items()}
        return super().to_dict() | {
            "presets": [],
            "findings": [{"setting": bug.setting} | settings[bug.setting] for bug in self.bugs if bug.setting],
            "unexplained": None,
            "conventions": {},
            "unsupported": self.having("refused"),
            "untested": self.untested,
            "error_rate": FALSE_ALARM,
            "miss_rate": 1 / ODDS_TO_CLEAR,
            "server": self.server,
            "budget": self.budget,
            "endpoint": self.endpoint,
            "requests": self.requests,
            "settings": settings,
            "temperature_order": {cut: asdict(result) for cut, result in self.temperature_order.items()},
            "problem": self.problem,
        }


def _table(results: dict[str, SettingResult]) -> Table:
    rows = [(name, result.status, result.detail) for name, result in results.items()]
    return Table(("", "", ""), rows, "{:<20}{:<17}{}")
