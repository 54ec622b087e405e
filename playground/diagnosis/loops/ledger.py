"""What the checks of a watched loop have found so far."""

from dataclasses import dataclass, field

from playground.diagnosis.report import Finding

#: Ends each doubt that only the loop's author can settle.
IF_NOT_FORCED = "If your loop chooses every token after the prompt from the logits, pass forces_tokens=False to watch."


@dataclass
class Ledger:
    """Each pitfall and each kind of doubt is kept once, as it first appeared."""

    findings: dict[str, Finding] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    checked: set[str] = field(default_factory=set)
    #: Checks that some call escaped, with the reason. They do not count as made, however many other calls they passed.
    skipped: dict[str, str] = field(default_factory=dict)

    def accuse(self, name: str, call: int, cause: str, fed: str, expected: str, fix: str = "") -> None:
        if name not in self.findings or call < (self.findings[name].call or 0):
            self.findings[name] = Finding.of(name, cause, fed, expected, call=call, fix=fix)

    def doubt(self, kind: str, sentence: str) -> None:
        self.doubts.setdefault(kind, sentence)

    def skip(self, check: str, reason: str) -> None:
        self.skipped.setdefault(check, reason)

    def copy(self) -> "Ledger":
        return Ledger(dict(self.findings), dict(self.doubts), set(self.checked), dict(self.skipped))
