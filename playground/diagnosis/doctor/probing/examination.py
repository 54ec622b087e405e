"""Going through the topics, and coming to a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from playground.convert.names import Progress
from playground.diagnosis.doctor.adapters.protocol import SamplerUnderTest
from playground.diagnosis.doctor.answers import FALSE_ALARM, Fault
from playground.diagnosis.doctor.hypotheses.conventions import as_engine
from playground.diagnosis.doctor.hypotheses.search import (
    BUG_FORMS,
    RESEED,
    BugForm,
    Evidence,
    Hypothesis,
    explain,
    without,
)
from playground.diagnosis.doctor.probing.prober import Prober, UntestableError
from playground.diagnosis.doctor.probing.shrink import shrink
from playground.diagnosis.doctor.probing.topics import PLAIN, TOPICS, Topic
from playground.diagnosis.doctor.report import BY_STATISTICS, Disagreement, DoctorReport, Finding
from playground.sampling import ENGINES, SPECS


class Examination:
    def __init__(self, sampler: SamplerUnderTest, draws: int) -> None:
        self._prober = Prober(sampler, draws)
        self._found: dict[BugForm, Evidence] = {}
        self._unexplained: list[tuple[Topic, Evidence]] = []
        #: By topic, the engines that it agrees with, among those that have the topic's stages.
        self._agrees: dict[Topic, dict[str, bool]] = {}
        self._unsupported: list[str] = []
        #: Settings that it lacks or gets wrong, so that nothing is learnt by combining them with others.
        self._unusable: set[str] = set()
        self._notes: list[str] = []

    def run(self, progress: Progress) -> DoctorReport:
        try:
            self._prober.begin()
            for done, topic in enumerate(TOPICS):
                progress("Probing the sampler", done / len(TOPICS))
                if not topic.settings & self._unusable and (topic is PLAIN or PLAIN in self._agrees):
                    self._examine(topic)
            return self._report(self._smallest_unexplained())
        except UntestableError as stop:
            return replace(self._report(stop.evidence), problem=_problem(stop.evidence), presets=[], conventions={})

    def _examine(self, topic: Topic) -> None:
        # A second softmax squeezes all differences, so telling it from chance, or seeing past it, takes more draws.
        is_flat = topic is PLAIN or any(form.pitfall == "double-softmax" for form in self._found)
        efforts = {case: 4 if is_flat and topic.reveals and len(case.logits) <= 3 else 1 for case in topic.cases}
        evidence = [each for case, effort in efforts.items() for each in self._prober.evidence(case, effort)]
        own = topic.settings - topic.stages if "penalty_window" in topic.settings else topic.stages
        is_ignored = bool(evidence) and topic.role in ("basic", "rare") and self._ignores(evidence, own)
        if not evidence or (is_ignored and topic.role == "rare"):
            if topic.role in ("basic", "rare"):
                self._unsupported += own
                self._unusable |= own
            return

        reveals = topic.reveals
        if is_ignored and any("repetition_penalty" in earlier.settings for earlier in self._agrees):
            reveals = ()  # Its history has been seen to work, so this penalty is missing and not forgetful.
        hypothesis = explain(evidence, tuple(self._found), reveals)
        if hypothesis is not None:
            self._accept(topic, evidence, hypothesis)
        elif topic.role != "hairline":
            wrong = [each for each in evidence if self._is_unexplained(each)]
            wrong = wrong or [each for each in evidence if not each.fits(())]
            self._unexplained.append((topic, min(wrong, key=lambda each: each.case.size)))
            self._unusable |= own if topic.role != "further" else set()
            if is_ignored:
                self._notes += (f'It ignores {name}. If it lacks it, answer {{"unsupported": true}}.' for name in own)

    def _ignores(self, evidence: Sequence[Evidence], names: frozenset[str]) -> bool:
        """Whether it answers as though these settings were off, where that makes a difference."""
        off, known = {name: SPECS[name].off for name in names}, tuple(self._found)
        as_if_off = [Evidence(replace(e.case, settings=e.case.settings.replace(**off)), e.answer) for e in evidence]
        return bool(names) and explain(evidence, known, ()) is None and explain(as_if_off, known, ()) is not None

    def _accept(self, topic: Topic, evidence: Sequence[Evidence], hypothesis: Hypothesis) -> None:
        engines = (name for name, engine in ENGINES.items() if topic.stages <= set(engine.stages))
        self._agrees[topic] = {
            name: all(e.fits(hypothesis, as_engine(e.case.settings, name)) for e in evidence) for name in engines
        }
        known = {form.pitfall for form in self._found}
        for form in hypothesis:
            if form.pitfall not in known:
                self._found[form] = self._smallest_showing(form, hypothesis, evidence)

    def _smallest_showing(self, form: BugForm, hypothesis: Hypothesis, evidence: Sequence[Evidence]) -> Evidence:
        def shows_it(each: Evidence) -> bool:
            return each.fits(hypothesis) and not each.fits(without(hypothesis, form.pitfall)) and not each.fits(())

        showing = [*filter(shows_it, evidence)] or [each for each in evidence if not each.fits(())]
        return shrink(min(showing, key=lambda each: each.case.size), self._prober.answer, shows_it)

    def _is_unexplained(self, evidence: Evidence) -> bool:
        return explain([evidence], tuple(self._found), ()) is None

    def _smallest_unexplained(self) -> Evidence | None:
        # What a bug does at an edge, or beside another stage, depends on details of the code that no record has.
        is_buggy = bool(self._found) or self._reseeds
        wrong = [each for topic, each in self._unexplained if not is_buggy or topic.role != "further"]
        if not wrong:
            return None
        return shrink(min(wrong, key=lambda each: each.case.size), self._prober.answer, self._is_unexplained)

    @property
    def _reseeds(self) -> bool:
        return self._prober.stuck is not None and PLAIN in self._agrees

    def _presets(self) -> list[str]:
        def agreeing(topics: Sequence[Topic]) -> list[str]:
            return [name for name in ENGINES if all(self._agrees[topic].get(name, True) for topic in topics)]

        return agreeing([*self._agrees]) or agreeing([topic for topic in self._agrees if topic.role != "hairline"])

    def _report(self, unexplained: Evidence | None) -> DoctorReport:
        presets = self._presets()
        engine = (presets or [*ENGINES])[0]
        found = dict(self._found)
        if self._reseeds and self._prober.stuck:
            found = {BUG_FORMS[RESEED][0]: self._prober.stuck} | found
        findings = [Finding.of(form, Disagreement.of(each, engine)) for form, each in found.items()]
        conventions = {
            topic.name: [name for name, agrees in engines.items() if agrees]
            for topic, engines in self._agrees.items()
            if not all(engines.values())
        }
        notes = self._notes + [BY_STATISTICS] * self._prober.has_drawn
        notes += ["One bug can hide another, so run the doctor again after the fix."] * bool(findings)
        return DoctorReport(
            findings,
            presets=[] if unexplained else presets,
            conventions=conventions,
            unexplained=Disagreement.of(unexplained, engine) if unexplained else None,
            problem=_problem(unexplained) if unexplained and PLAIN not in self._agrees else None,
            unsupported=self._unsupported,
            notes=notes,
            error_rate=FALSE_ALARM if self._prober.has_drawn else None,
        )


def _problem(evidence: Evidence) -> str | None:
    return evidence.answer.message if isinstance(evidence.answer, Fault) else None
