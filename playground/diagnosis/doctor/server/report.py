"""What a server does with each setting, as a value, as JSON and as text."""

from dataclasses import asdict, dataclass, field
from typing import Any

from playground.diagnosis.doctor.answers import FALSE_ALARM
from playground.diagnosis.doctor.report import Verdict
from playground.sampling.formatting import plural

SETTINGS = (
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "seed",
)
NOT_TESTABLE = "not testable"
#: The odds at which an account is given up. No more than ten tests can accuse a server, and they share FALSE_ALARM.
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


@dataclass(repr=False)
class ServerDoctorReport:
    """True if the server honoured every setting that it did not refuse."""

    server: str
    budget: int
    endpoint: str | None = None
    requests: int = 0
    settings: dict[str, SettingResult] = field(default_factory=dict)
    #: For top-p and min-p: whether temperature comes before or after the cut. Top-k keeps the same tokens either way.
    temperature_order: dict[str, SettingResult] = field(default_factory=dict)
    #: Why the examination stopped early.
    problem: str | None = None
    notes: list[str] = field(default_factory=list)

    def having(self, *statuses: str) -> list[str]:
        return [name for name in SETTINGS if self.settings[name].status in statuses]

    @property
    def verdict(self) -> Verdict:
        if self.having("ignored", "applied wrongly"):
            return "bug"
        return "correct" if self.having("honoured") and not self.having(NOT_TESTABLE) else "unknown"

    @property
    def summary(self) -> str:
        statuses = ("ignored", "applied wrongly", "honoured", "refused", NOT_TESTABLE)
        parts = [f"{status.capitalize()}: {', '.join(names)}." for status in statuses if (names := self.having(status))]
        return " ".join([{"bug": "Bug found.", "correct": "Correct."}.get(self.verdict, "Too little to tell."), *parts])

    def to_dict(self) -> dict[str, Any]:
        """It has the fields of a program's report too, so that one script can read both."""
        faults = self.having("ignored", "applied wrongly")
        return {
            "verdict": self.verdict,
            "presets": [],
            "pitfalls": [],
            "summary": self.summary,
            "findings": [{"setting": name, **asdict(self.settings[name])} for name in faults],
            "unexplained": None,
            "conventions": {},
            "unsupported": self.having("refused"),
            "untested": self.having(NOT_TESTABLE),
            "error_rate": FALSE_ALARM,
            "miss_rate": 1 / ODDS_TO_CLEAR,
        } | asdict(self)

    def __bool__(self) -> bool:
        return self.verdict == "correct"

    def __repr__(self) -> str:
        rows = [(name, self.settings[name]) for name in SETTINGS]
        order = [(f"temperature, {cut}", result) for cut, result in self.temperature_order.items()]
        tables = [
            "\n".join(f"{name:<20}{result.status:<17}{result.detail}" for name, result in part)
            for part in (rows, order)
        ]
        route = f", on {self.endpoint}" if self.endpoint else ""
        footer = [
            *filter(None, [self.problem]),
            *self.notes,
            f"Tested {self.server}{route}, with {plural(self.requests, 'request')} of a budget of {self.budget:,}.",
            f"A correct server is found wrong at most once in {1 / FALSE_ALARM:,.0f} runs. An ignored setting "
            f"passes as honoured at most once in {ODDS_TO_CLEAR:,}, and a near miss named above once in "
            f"{ODDS_AGAINST_NEAR_MISS}. A smaller fault can pass.",
        ]
        return "\n\n".join([self.summary, *tables, "\n".join(footer)])
