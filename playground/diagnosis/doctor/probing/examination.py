"""Sending a sampler every probe that applies to it, and coming to a verdict."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from playground.convert.names import Progress
from playground.diagnosis.doctor.adapters.protocol import SamplerUnderTest
from playground.diagnosis.doctor.answers import FALSE_ALARM, Draws, Fault, Probabilities
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.findings import disagreement, with_pitfall
from playground.diagnosis.doctor.hypotheses.conventions import as_engine
from playground.diagnosis.doctor.hypotheses.search import (
    BUG_FORMS,
    UNNAMED_FORMS,
    BugForm,
    Evidence,
    Hypothesis,
    explain,
    predict,
    without,
)
from playground.diagnosis.doctor.precision import fits_in_16_bits
from playground.diagnosis.doctor.probing.groups import PLAIN, PROBE_GROUPS, WITH_CUTS_ON, ProbeGroup
from playground.diagnosis.doctor.probing.prober import Prober, UntestableError
from playground.diagnosis.doctor.probing.shrink import shrink
from playground.diagnosis.doctor.probing.sweep import sweep
from playground.diagnosis.doctor.report import BY_STATISTICS, DoctorReport
from playground.diagnosis.report import Finding
from playground.lessons.pitfalls.bugs.cuts import OFF_MEANS_GREEDY
from playground.lessons.pitfalls.bugs.draw import ARGMAX_AFTER_TOP_K, RESEED_EACH_STEP
from playground.lessons.pitfalls.bugs.repeated_softmax import DOUBLE_SOFTMAX
from playground.sampling import ENGINES, SPECS
from playground.sampling.formatting import plural

#: The share of `draws` that a probe of the sweep gets at first.
_SWEEP_EFFORT = 0.2
#: Draws that fail a test at this error rate prove nothing yet, but are worth repeating in greater number.
_SUSPICIOUS = 0.9


class Examination:
    def __init__(self, sampler: SamplerUnderTest, draws: int, declared: Collection[str] = ()) -> None:
        """`declared` names the settings that the sampler says it has, so that ignoring one is a fault."""
        self._prober = Prober(sampler, draws)
        self._draws = draws
        self._declared = frozenset(declared)
        self._found: dict[BugForm, Evidence] = {}
        #: Every answer that has been accounted for, with the bugs that it took.
        self._explained: list[tuple[Evidence, Hypothesis]] = []
        self._unexplained: list[tuple[ProbeGroup, Evidence]] = []
        #: By group, the engines that it agrees with, among those that have the group's stages.
        self._agrees: dict[ProbeGroup, dict[str, bool]] = {}
        self._supported: set[str] = set()
        self._unsupported: list[str] = []
        #: Settings that it lacks or gets wrong, so that nothing is learnt by combining them with others.
        self._unusable: set[str] = set()
        #: Probes that it called unsupported, though it has their settings.
        self._refused: list[Case] = []
        self._failed_when_off: list[str] = []
        self._notes: list[str] = []

    def run(self, progress: Progress) -> DoctorReport:
        try:
            self._prober.begin()
            self._examine(PLAIN)
            if PLAIN in self._agrees:
                for done, group in enumerate(PROBE_GROUPS):
                    progress("Probing each setting", done / len(PROBE_GROUPS))
                    self._examine(group)
                groups = sweep(frozenset(self._supported - self._unusable))
                for done, group in enumerate(groups):
                    progress("Probing edges and combinations", done / len(groups))
                    # Once it is known to be wrong, only a probe that can name another bug adds anything.
                    if group.reveals or not (self._is_buggy or self._unexplained):
                        self._examine(group)
                self._withdraw_a_refuted_argmax()
            return self._report(self._smallest_unexplained())
        except UntestableError as stop:
            return replace(self._report(stop.evidence), problem=_problem(stop.evidence), presets=[], conventions={})

    def _examine(self, group: ProbeGroup) -> None:
        cases = [case for case in group.cases if not case.setting_names & self._unusable]
        if not cases:
            return
        answers = {case: self._observe(case, group) for case in cases}
        evidence = [each for found in answers.values() for each in found or ()]
        new_settings = group.new_settings
        if group.role != "convention" and (evidence or not new_settings):
            self._refused += (case for case, found in answers.items() if found is None)
        is_ignored = bool(evidence) and self._ignores(evidence, new_settings)
        if not evidence or (is_ignored and group.role == "rare" and not new_settings & self._declared):
            self._unsupported += sorted(new_settings)
            self._unusable |= new_settings
            return

        self._supported |= new_settings
        reveals = group.reveals
        if is_ignored and any("repetition_penalty" in earlier.settings for earlier in self._agrees):
            reveals = []  # Its history has been seen to work, so this penalty is missing and not forgetful.
        hypothesis = self._best_hypothesis(evidence, reveals)
        if hypothesis is not None:
            self._accept(group, evidence, self._argmax_or_cut(hypothesis) if group is PLAIN else hypothesis)
        elif group.role != "convention":
            wrong = [each for each in evidence if self._is_unexplained(each)]
            wrong = wrong or [each for each in evidence if not each.fits(())]
            self._unexplained.append((group, min(wrong, key=lambda each: each.case.size)))
            self._unusable |= new_settings
            if is_ignored:
                self._notes += (
                    f'It ignores {name}. If it lacks it, answer {{"unsupported": true}}.' for name in new_settings
                )

    def _observe(self, case: Case, group: ProbeGroup) -> list[Evidence] | None:
        """Its answers to one case, or None if it refuses.

        Draws that look odd but prove nothing are taken afresh, four times as many.
        """
        # A second softmax squeezes all differences, so telling it from chance, or seeing past it, takes more draws.
        is_flat = group is PLAIN or any(form.pitfall == DOUBLE_SOFTMAX.id for form in self._found)
        effort = _SWEEP_EFFORT if group.role == "sweep" else 1
        effort *= 4 if is_flat and group.reveals and len(case.logits) <= 3 else 1
        evidence = self._prober.evidence(case, effort)
        for more in (4, 16):
            if len(evidence) == 1 and self._needs_more_draws(evidence[0]):
                evidence = self._prober.evidence(case, effort * more)
        if case.explicit and evidence and isinstance(evidence[0].answer, Fault):
            # The protocol lets an adapter expect that a setting which is off is left out.
            self._failed_when_off += case.explicit if len(case.explicit) == 1 else ()
            return []
        return None if not evidence and self._prober.can_ask(case) else evidence

    def _needs_more_draws(self, evidence: Evidence) -> bool:
        answer, known = evidence.answer, tuple(self._found)
        if not isinstance(answer, Draws):
            return False
        if explain([Evidence(evidence.case, replace(answer, error_rate=_SUSPICIOUS))], known, ()) is not None:
            return False
        return answer.total < 0.8 * self._draws or not self._is_unexplained(evidence)

    def _ignores(self, evidence: Sequence[Evidence], names: frozenset[str]) -> bool:
        """Whether it answers as though these settings were off, where that makes a difference."""
        off, known = {name: SPECS[name].off for name in names}, tuple(self._found)
        as_if_off = [Evidence(replace(e.case, settings=e.case.settings.replace(**off)), e.answer) for e in evidence]
        return bool(names) and explain(evidence, known, ()) is None and explain(as_if_off, known, ()) is not None

    def _best_hypothesis(self, evidence: Sequence[Evidence], reveals: Collection[str]) -> Hypothesis | None:
        """Prefers bugs that no earlier answer speaks against.

        One that does is accepted if it gives the sampler's very numbers, since a bug need not be on every path through
        the code. NaN or a crash is not enough, because any fault can give those.
        """
        known, fallback = tuple(self._found), None
        refuted: set[BugForm] = set()
        while (hypothesis := explain(evidence, known, reveals, refuted)) is not None:
            new = [form for form in hypothesis if form.pitfall not in self._pitfalls]
            if not (doubtful := [form for form in new if self._counterexample(form)]):
                return hypothesis
            if not any(predict(each.case, each.case.settings, hypothesis).is_broken for each in evidence):
                fallback = fallback or hypothesis
            refuted.update(doubtful)
        return fallback

    def _counterexample(self, form: BugForm) -> Evidence | None:
        """An answer that would have been different if the sampler always had this bug."""
        for each, hypothesis in self._explained:
            if without(hypothesis, form.pitfall) == hypothesis and not each.fits((*hypothesis, form)):
                return each
        return None

    def _argmax_or_cut(self, hypothesis: Hypothesis) -> Hypothesis:
        """A sampler that is greedy with nothing on may lack a draw, or have a cut that keeps one token when off."""
        if without(hypothesis, ARGMAX_AFTER_TOP_K.id) == hypothesis:
            return hypothesis
        answers = [each for case in WITH_CUTS_ON for each in self._prober.evidence(case, 1)]
        varies = {e.case: np.count_nonzero(e.answer.values) > 1 for e in answers if not isinstance(e.answer, Fault)}
        for form in BUG_FORMS[OFF_MEANS_GREEDY.id] if any(varies.values()) else ():
            predicted = {case: np.count_nonzero(predict(case, case.settings, (form,)).probs) > 1 for case in varies}
            if predicted == varies and predict(PLAIN.cases[0], PLAIN.cases[0].settings, (form,)).probs.max() == 1:
                return (form,)
        return hypothesis

    def _withdraw_a_refuted_argmax(self) -> None:
        """It was greedy with nothing on, but has drawn since. So it has a draw, and the cause is unknown."""
        for form, shown in list(self._found.items()):
            if form.pitfall == ARGMAX_AFTER_TOP_K.id and not shown.case.setting_names and self._counterexample(form):
                del self._found[form]
                self._unexplained.append((PLAIN, shown))

    def _accept(self, group: ProbeGroup, evidence: Sequence[Evidence], hypothesis: Hypothesis) -> None:
        judged = [_to_the_threshold(each) for each in evidence] if group.role == "convention" else evidence
        stages = {each: each.case.stages for each in judged}
        agrees = {}
        # The sweep's many probes only narrow down the engines that are left.
        for engine in self._presets() if group.role == "sweep" else ENGINES:
            if comparable := [each for each in judged if stages[each].issubset(ENGINES[engine].stages)]:
                agrees[engine] = all(e.fits(hypothesis, as_engine(e.case.settings, engine)) for e in comparable)
        self._agrees[group] = agrees
        self._explained += ((each, hypothesis) for each in evidence)
        for form in hypothesis:
            if form.pitfall not in self._pitfalls:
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
        wrong = [each for group, each in self._unexplained if not self._is_buggy or group.role in ("common", "rare")]
        if not wrong:
            return None
        return shrink(min(wrong, key=lambda each: each.case.size), self._prober.answer, self._is_unexplained)

    @property
    def _pitfalls(self) -> set[str]:
        return {form.pitfall for form in self._found}

    @property
    def _reseeds(self) -> bool:
        return self._prober.reseed_evidence is not None and PLAIN in self._agrees

    @property
    def _is_buggy(self) -> bool:
        return bool(self._found) or self._reseeds

    def _presets(self) -> list[str]:
        def agreeing(groups: Sequence[ProbeGroup]) -> list[str]:
            return [name for name in ENGINES if all(self._agrees[group].get(name, True) for group in groups)]

        return agreeing([*self._agrees]) or agreeing([group for group in self._agrees if group.role != "convention"])

    def _finding(self, form: BugForm, shown: Evidence, engine: str) -> Finding:
        finding = with_pitfall(disagreement(shown, engine), [form])
        if form.pitfall == RESEED_EACH_STEP.id or (exception := self._counterexample(form)) is None:
            return finding
        caveat = f"Not every input shows it: one with {exception.case.describe_settings()} did not."
        return replace(finding, cause=f"{finding.cause} {caveat}")

    def _possible_causes(self, unexplained: Evidence) -> list[str]:
        """Mistakes without a lesson that give this answer, and all the others."""
        fitting = (form for form in UNNAMED_FORMS if unexplained.fits((form,)) and not self._counterexample(form))
        causes = list(dict.fromkeys(form.variant.description for form in fitting))
        if isinstance(unexplained.answer, Probabilities) and fits_in_16_bits(unexplained.case, unexplained.answer):
            causes.append("the sampler is right, but rounds to 16 bits. To test it, run it in float32")
        return [f"One cause that fits: {text}." for text in causes]

    def _refusal_notes(self) -> Iterator[str]:
        if refused := list(dict.fromkeys(map(_describe, self._refused))):
            more = f", and {len(refused) - 5} more" if len(refused) > 5 else ""
            yield f"It refused these values, so they were not tested: {'; '.join(refused[:5])}{more}."
        for name in dict.fromkeys(self._failed_when_off):
            yield f"It failed when {name} was sent as {SPECS[name].off} and not left out. That value means off."

    def _report(self, unexplained: Evidence | None) -> DoctorReport:
        presets = self._presets()
        engine = (presets or [*ENGINES])[0]
        found = dict(self._found)
        if self._reseeds and self._prober.reseed_evidence:
            found = {BUG_FORMS[RESEED_EACH_STEP.id][0]: self._prober.reseed_evidence} | found
        findings = [self._finding(form, shown, engine) for form, shown in found.items()]
        conventions = {
            group.name: [name for name, agrees in engines.items() if agrees]
            for group, engines in self._agrees.items()
            if group.role != "sweep" and not all(engines.values())
        }
        problem = _problem(unexplained) if unexplained and PLAIN not in self._agrees else None
        notes = [*self._notes, *(self._possible_causes(unexplained) if unexplained and not problem else ())]
        notes += self._refusal_notes()
        if self._prober.has_drawn:
            notes.append(BY_STATISTICS)
        if findings:
            notes.append("One bug can hide another, so run the doctor again after the fix.")
        untested = [f"{name} {SPECS[name].off}" for name in dict.fromkeys(self._failed_when_off)]
        if self._refused:
            untested.append(f"{plural(len(self._refused), 'input')} that it refused")
        needs = None
        if not unexplained and PLAIN not in self._agrees:
            needs = "It answered unsupported to plain logits, so nothing was tested. Answer for any logits."
        return DoctorReport(
            bugs=findings,
            presets=[] if unexplained or needs else presets,
            conventions=conventions,
            unexplained=disagreement(unexplained, engine) if unexplained else None,
            problem=problem,
            unsupported=self._unsupported,
            untested=untested,
            doubts=[needs] if needs else [],
            notes=notes,
            error_rate=FALSE_ALARM if self._prober.has_drawn else None,
        )


def _to_the_threshold(evidence: Evidence) -> Evidence:
    """With no allowance at a cut, since the side that a token falls on is what tells engines apart."""
    answer = evidence.answer
    return (
        Evidence(evidence.case, replace(answer, threshold_error=0.0)) if isinstance(answer, Probabilities) else evidence
    )


def _describe(case: Case) -> str:
    return case.describe_settings() if case.setting_names else f"{len(case.logits):,} logits with no setting on"


def _problem(evidence: Evidence) -> str | None:
    return evidence.answer.message if isinstance(evidence.answer, Fault) else None
