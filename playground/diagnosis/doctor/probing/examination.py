"""Sending a sampler every probe that applies to it, and coming to a verdict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from playground.convert.names import Progress
from playground.diagnosis.doctor.adapters.protocol import Adapter
from playground.diagnosis.doctor.answers import FALSE_ALARM, Draws, Fault, Output, Probabilities
from playground.diagnosis.doctor.case import PENALTIES, Case
from playground.diagnosis.doctor.causes import CATALOGUE, Cause, Evidence, Hypothesis, explain, without
from playground.diagnosis.doctor.findings import SamplerFinding, finding
from playground.diagnosis.doctor.precision import ROUNDS_TO_16_BITS, fits_in_16_bits
from playground.diagnosis.doctor.probing.blame import blame, shrink
from playground.diagnosis.doctor.probing.experiments import Experiments, Failure, is_telling
from playground.diagnosis.doctor.probing.prober import FLAT, Prober, UntestableError
from playground.diagnosis.doctor.probing.probes import FIRST_PROBES, PLAIN, ProbeGroup, sweep
from playground.diagnosis.doctor.probing.windows import describe_windows, measure_windows, with_window
from playground.diagnosis.doctor.report import BY_STATISTICS, DoctorReport
from playground.lessons.pitfalls.bugs.draw import RESEED_EACH_STEP
from playground.lessons.pitfalls.bugs.repeated_softmax import DOUBLE_SOFTMAX
from playground.sampling import ENGINES, SPECS
from playground.sampling.formatting import first_few, plural
from playground.sampling.values import Number

_DRAWS = Number(200, 100_000, whole=True)
#: The share of `draws` that a probe gets at first in the sweep, or once the verdict is settled.
_FIRST_EFFORT = 0.2
#: Draws that fail a test at this error rate prove nothing yet, but are worth repeating in greater number.
_SUSPICIOUS = 0.9
_RUN_AGAIN = "One bug can hide another, so run the doctor again after the fix."


class Examination:
    def __init__(self, sampler: Adapter, draws: int) -> None:
        self._sampler, self._draws = sampler, int(_DRAWS.check("draws", draws))
        self._prober = Prober(sampler, self._draws)
        self._failures: list[Failure] = []
        #: The groups whose answers a right sampler gives, or one with some pitfalls.
        self._explained: dict[ProbeGroup, tuple[list[Evidence], Hypothesis]] = {}
        self._unsupported: list[str] = []
        #: Settings that it lacks or gets wrong, so that nothing is learnt by combining them with others.
        self._unusable: set[str] = set()
        #: Probes that it called unsupported, though it has their settings.
        self._refused: list[Case] = []
        self._failed_when_off: dict[str, None] = {}
        self._ignored: list[str] = []
        self._doubts: list[str] = []
        self._windows: dict[str, int] = {}

    def run(self, progress: Progress) -> DoctorReport:
        try:
            if fault := self._prober.begin():
                self._add(Evidence(FLAT, fault), [])
            else:
                self._examine(PLAIN)
            if self._explained:
                self._examine_all(FIRST_PROBES, partial(progress, "Probing each setting"))
                if not self._prober.reseed_evidence:  # One fixed random number does not show which token is best.
                    penalties = (name for name in PENALTIES if name not in self._unusable)
                    self._windows = measure_windows(penalties, self._prober)
                groups = sweep(frozenset(SPECS.keys() - self._unusable))
                self._examine_all(groups, partial(progress, "Probing edges and combinations"))
        except UntestableError as stop:
            return self._report(stop.evidence)
        return self._report()

    @property
    def _known(self) -> Hypothesis:
        return tuple(each.suspect for each in self._failures if each.suspect)

    def _examine_all(self, groups: Sequence[ProbeGroup], progress: Callable[[float], None]) -> None:
        for done, group in enumerate(groups):
            progress(done / len(groups))
            # Once it is known to be wrong, the sweep adds nothing unless it can name another bug.
            if group.role != "sweep" or group.reveals or not (self._failures or self._prober.reseed_evidence):
                self._examine(group)

    def _examine(self, group: ProbeGroup) -> None:
        usable = (case for case in group.cases if self._unusable.isdisjoint(case.sent_settings))
        cases = [with_window(case, self._windows) for case in usable]
        answers = {case: self._observe(case, group) for case in cases}
        evidence = [each for found in answers.values() for each in found or () if not self._fails_when_off(each)]
        new = group.new_settings
        if group.role != "convention" and (evidence or not new):
            self._refused += (case for case, found in answers.items() if found is None)
        hypothesis = explain(evidence, self._known)
        as_if_off = (Evidence(each.case.with_settings(**dict.fromkeys(new)), each.answer) for each in evidence)
        is_ignored = hypothesis is None and explain([*as_if_off], self._known) is not None
        if not evidence or (is_ignored and group.role == "rare" and new.isdisjoint(self._sampler.declared)):
            self._unsupported += new if cases else ()
            self._unusable |= new
            return
        # Once its history has been seen to work, a penalty that does nothing is missing and not forgetful.
        is_missing = is_ignored and any("repetition_penalty" in earlier.new_settings for earlier in self._explained)
        if hypothesis is None and not is_missing:
            hypothesis = explain(evidence, self._known, group.reveals)
        if hypothesis is not None:
            self._explained[group] = evidence, hypothesis
            for cause in hypothesis:
                if without(self._known, cause) == self._known:
                    self._add_suspect(cause, hypothesis, evidence)
        elif group.role != "convention":
            self._unusable |= new
            self._ignored += new if is_ignored else ()
            # What a known bug does at an edge, or beside another stage, depends on details that no pitfall has.
            if new or not (self._known or self._prober.reseed_evidence):
                self._add_unnamed(evidence)

    def _observe(self, case: Case, group: ProbeGroup) -> list[Evidence] | None:
        """Its answers to one case, or None if it refuses. Draws that look odd but prove nothing are taken afresh."""
        # A second softmax squeezes all differences, so telling it from chance, or seeing past it, takes more draws.
        is_flat = group is PLAIN or any(cause.pitfall == DOUBLE_SOFTMAX.id for cause in self._known)
        effort = _FIRST_EFFORT if group.role == "sweep" or (self._failures and not is_flat) else 1
        effort *= 4 if is_flat and group.reveals and len(case.logits) <= 3 else 1
        evidence = self._prober.evidence(case, effort)
        for more in (4, 16):
            if evidence and self._needs_more_draws(evidence[0]):
                evidence = self._prober.evidence(case, effort * more)
        return evidence

    def _fails_when_off(self, evidence: Evidence) -> bool:
        """The protocol lets an adapter expect that a setting which is off is left out."""
        names = evidence.case.explicit if isinstance(evidence.answer, Fault) else ()
        self._failed_when_off |= dict.fromkeys(names if len(names) == 1 else ())
        return bool(names)

    def _needs_more_draws(self, evidence: Evidence) -> bool:
        if not isinstance(evidence.answer, Draws) or not self._is_unexplained(evidence.at_error_rate(_SUSPICIOUS)):
            return False
        return evidence.answer.total < 0.8 * self._draws or not self._is_unexplained(evidence)

    def _is_unexplained(self, evidence: Evidence) -> bool:
        return explain([evidence], self._known) is None

    def _add_suspect(self, cause: Cause, hypothesis: Hypothesis, evidence: Sequence[Evidence]) -> None:
        def shows_it(each: Evidence) -> bool:
            return each.fits(hypothesis) and not each.fits(without(hypothesis, cause)) and not each.fits()

        showing = [*filter(shows_it, evidence)] or [each for each in evidence if not each.fits()]
        self._add(shrink(showing, self._prober, shows_it), evidence, cause, without(hypothesis, cause))

    def _add_unnamed(self, evidence: Sequence[Evidence]) -> None:
        wrong = [*filter(self._is_unexplained, evidence)] or [each for each in evidence if not each.fits()]
        if all(isinstance(each.answer, Probabilities) and fits_in_16_bits(each.case, each.answer) for each in wrong):
            self._doubts = [ROUNDS_TO_16_BITS]
            return
        if wrong := [each for each in wrong if not any(_may_explain(failure, each) for failure in self._failures)]:
            shown = shrink(wrong, self._prober, self._is_unexplained)
            self._add(shown, [each for each in evidence if each.case.stages == shown.case.stages], None, self._known)

    def _add(
        self, shown: Evidence, group: Sequence[Evidence], suspect: Cause | None = None, others: Hypothesis = ()
    ) -> None:
        is_shared = suspect and not shown.case.sent_settings and is_telling(suspect, group)
        blamed = [] if is_shared else blame(shown, self._prober, lambda each: explain([each], others) is None)
        self._failures.append(Failure(shown, group, blamed, suspect))

    def _agrees(self, engine: str, group: ProbeGroup) -> bool | None:
        """None if the engine lacks the group's stages."""
        evidence, hypothesis = self._explained[group]
        comparable = [each for each in evidence if each.case.stages.issubset(ENGINES[engine].stages)]
        if group.role == "convention":
            comparable = [*map(_to_the_threshold, comparable)]
        return all(each.fits(hypothesis, engine) for each in comparable) if comparable else None

    def _presets(self) -> list[str]:
        def agreeing(groups: Sequence[ProbeGroup]) -> list[str]:
            return [name for name in ENGINES if all(self._agrees(name, group) is not False for group in groups)]

        return agreeing([*self._explained]) or agreeing([each for each in self._explained if each.role != "convention"])

    def _conventions(self) -> Iterator[tuple[str, list[str]]]:
        for group in (group for group in self._explained if group.role != "sweep"):
            if False in (agrees := {name: self._agrees(name, group) for name in ENGINES}).values():
                yield group.name, [name for name in ENGINES if agrees[name]]

    def _notes(self) -> Iterator[str]:
        yield from describe_windows(self._windows)
        if refused := list(dict.fromkeys(map(_describe, self._refused))):
            yield f"It refused these values, so they were not tested: {first_few(refused, 5)}."
        for name in self._failed_when_off:
            yield f"It failed when {name} was sent as {SPECS[name].off} and not left out. That value means off."
        for name in self._ignored:
            yield f'It ignores {name}. If it lacks it, answer {{"unsupported": true}}.'
        if self._prober.has_drawn:
            yield BY_STATISTICS

    def _report(self, stop: Evidence | None = None) -> DoctorReport:
        presets, doubts = self._presets(), self._doubts
        engine, explained = (presets or [*ENGINES])[0], [e for found, _ in self._explained.values() for e in found]
        experiments = Experiments(self._prober, explained, self._known, engine)
        bugs: list[SamplerFinding] = []
        for failure in self._failures:
            bug = experiments.finding(failure)
            # With no name, it is an earlier fault of its setting, or an earlier one that only looked like a pitfall.
            if bug.id or not any(each.setting == bug.setting or (failure.suspect and not each.id) for each in bugs):
                bugs.append(bug)
        if self._prober.reseed_evidence and self._explained:
            bugs.insert(0, finding(self._prober.reseed_evidence, engine, CATALOGUE[RESEED_EACH_STEP.id][:1]))
        stopped = finding(stop, engine) if stop else None
        # If it answers nothing and no setting is to blame, the fault may be in the adapter.
        if bugs and not self._prober.has_answered and not bugs[0].setting:
            stopped = bugs.pop()
        if not bugs and not stopped and not doubts:
            nothing = "It answered unsupported to plain logits, so nothing was tested. Answer for any logits."
            doubts = [*self._sampler.doubts] if self._explained else [nothing]
        is_unexplained = bool(stopped) or not all(bug.id for bug in bugs)
        untested = [f"{name} {SPECS[name].off}" for name in self._failed_when_off]
        if self._refused:
            untested.append(f"{plural(len(self._refused), 'input')} that it refused")
        notes = [*self._notes(), *self._sampler.notes(is_unexplained)]
        return DoctorReport(
            bugs=[*bugs],
            presets=[] if is_unexplained or doubts else presets,
            conventions=dict(self._conventions()),
            stopped=stopped,
            unsupported=self._unsupported,
            untested=untested,
            doubts=doubts,
            notes=[*notes, _RUN_AGAIN] if bugs else notes,
            error_rate=FALSE_ALARM if self._prober.has_drawn else None,
        )


def _may_explain(earlier: Failure, wrong: Evidence) -> bool:
    """A fault with no name may explain any wrong answer that has the settings which it needs."""
    needs = earlier.shown.case.sent_settings.keys() & earlier.blamed
    # NaN or a crash on some extreme logits says nothing about a setting that gives wrong numbers.
    is_apart = not earlier.shown.case.sent_settings and _is_broken(earlier.shown) and not _is_broken(wrong)
    return not earlier.suspect and not is_apart and wrong.case.sent_settings.keys() >= needs


def _is_broken(evidence: Evidence) -> bool:
    return isinstance(evidence.answer, Fault) or not np.isfinite(evidence.answer.values).all()


def _to_the_threshold(evidence: Evidence) -> Evidence:
    """With no allowance at a cut, since the side that a token falls on is what tells engines apart."""
    answer = evidence.answer
    return Evidence(evidence.case, replace(answer, threshold_error=0.0) if isinstance(answer, Output) else answer)


def _describe(case: Case) -> str:
    return case.describe_settings() if case.sent_settings else f"{len(case.logits):,} logits with every setting off"
