"""What the checks of a watched loop find, and the report on it."""

from dataclasses import dataclass, field
from typing import Any

from playground.diagnosis.report import Finding, Report, Section, Verdict
from playground.sampling.formatting import plural

TOKENS = "the tokens fed back"
_CHECKS = "the cache", "the attention mask", "position ids", TOKENS, "the prompt"
_CHECKS_WITH_SOURCE = "the source", "the source's mask", "the start token", "the cache", TOKENS
_NEEDS = {
    "the source": "the encoder's session, tokenizer= and, for audio, prompt=",
    "the start token": "the model's folder as tokenizer=",
}
_NEVER_CHECKED = "the sampler (see playground.doctor)", "when the loop stops", "how it turns ids into text"
_NO_STEP = "No call added a single token after the prompt, so how the loop chooses its tokens was not checked."
#: The most texts that a summary quotes.
_MAX_READ = 4


@dataclass(frozen=True, repr=False, kw_only=True)
class LoopReport(Report):
    calls: int
    #: Each text that the model read, in words. Only the user knows whether its prompt is the one that was meant.
    read: list[str] = field(default_factory=list)
    #: A sentence on a fault that the tokens of this run could not have shown.
    caveat: str | None = None
    #: For a right loop whose text repeats: a sentence that says so.
    repetition: str | None = None

    @property
    def verdict(self) -> Verdict:
        return "bug" if self.bugs else "unknown" if self.doubts or not self.checked else "correct"

    @property
    def summary(self) -> str:
        calls = plural(self.calls, "call")
        if self.bugs:
            return f"{plural(len(self.bug_names), 'bug')} found in {calls}: {', '.join(self.bug_names)}."
        if not self.checked:
            return " ".join([f"Unknown: nothing was checked in {calls}.", *self.doubts[:1]])
        if self.doubts:
            return f"Unknown: no bug was found in {calls}, but not everything could be checked."
        more = [f"And {plural(len(self.read) - _MAX_READ, 'more text')}."] if len(self.read) > _MAX_READ else []
        sentences = [
            f"Correct in {calls} for the prompt that the model read, as far as these go: {', '.join(self.checked)}.",
            self.caveat or (None if TOKENS in self.checked else _NO_STEP),
            *self.read[:_MAX_READ],
            *more,
            self.repetition,
        ]
        return " ".join(filter(None, sentences))

    def sections(self) -> list[Section]:
        doubts = self.doubts if self.bugs or self.checked else self.doubts[1:]  # The summary has the first.
        read = self.read[:_MAX_READ] if self.checked and self.verdict == "unknown" else []
        return [*(bug.details() for bug in self.bugs), doubts, [*read, *self.notes]]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"calls": self.calls, "doubts": self.doubts, "checked": self.checked}


@dataclass
class Outcome:
    """Each kind of bug, doubt and note is kept once, as it first appeared."""

    doubts: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    bugs: dict[tuple[str | None, str | None], Finding] = field(default_factory=dict)
    checked: set[str] = field(default_factory=set)
    read: list[str] = field(default_factory=list)
    caveat: str | None = None
    repetition: str | None = None
    has_source: bool = False
    #: The ids after each prompt.
    written: list[list[int]] = field(default_factory=list)

    def add_bug(self, finding: Finding) -> None:
        self.bugs.setdefault((finding.id, finding.input_name), finding)

    def add_doubt(self, kind: str, sentence: str) -> None:
        self.doubts.setdefault(kind, sentence)

    def add_note(self, kind: str, sentence: str) -> None:
        self.notes.setdefault(kind, sentence)

    def report(self, calls: int, has_tokenizer: bool) -> LoopReport:
        checks = _CHECKS_WITH_SOURCE if self.has_source else _CHECKS
        checked = [name for name in checks if name in self.checked]
        needs = _NEEDS if has_tokenizer else _NEEDS | {"the prompt": "tokenizer="}
        left = (
            f"{name} (that needs {needs[name]})" if name in needs else name for name in checks if name not in checked
        )
        untested = [*left, *_NEVER_CHECKED]
        notes = [] if self.bugs or not checked else [*self.notes.values(), f"Not checked: {'; '.join(untested)}."]
        return LoopReport(
            calls=calls,
            caveat=self.caveat,
            read=list(dict.fromkeys(self.read)),
            bugs=sorted(self.bugs.values(), key=lambda finding: finding.call or 0),
            doubts=list(self.doubts.values()),
            checked=checked,
            untested=untested,
            notes=notes,
            repetition=None if self.bugs or self.doubts else self.repetition,
        )
