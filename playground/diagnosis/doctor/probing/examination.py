"""Sending a sampler every probe that applies to it, and coming to a verdict."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from playground.convert.names import Progress
from playground.diagnosis.doctor.adapters.protocol import SamplerUnderTest
from playground.diagnosis.doctor.answers import FALSE_ALARM, Draws, Fault, Probabilities
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.findings import SamplerFinding, finding
from playground.diagnosis.doctor.hypotheses.conventions import by_engine
from playground.diagnosis.doctor.hypotheses.search import CATALOGUE, Cause, Evidence, Hypothesis, explain, without
from playground.diagnosis.doctor.precision import ROUNDS_TO_16_BITS, fits_in_16_bits
from playground.diagnosis.doctor.probing.experiments import Experiments
from playground.diagnosis.doctor.probing.groups import PLAIN, PROBE_GROUPS, ProbeGroup
from playground.diagnosis.doctor.probing.prober import Prober, UntestableError
from playground.diagnosis.doctor.probing.shrink import shrink
from playground.diagnosis.doctor.probing.sweep import sweep
from playground.diagnosis.doctor.report import BY_STATISTICS, DoctorReport
from playground.lessons.pitfalls.bugs.draw import RESEED_EACH_STEP
from playground.lessons.pitfalls.bugs.repeated_softmax import DOUBLE_SOFTMAX
from playground.sampling import ENGINES, SPECS
from playground.sampling.formatting import plural

#: The share of `draws` that a probe gets at first in the sweep, or once the verdict is settled.
_FIRST_EFFORT = 0.2
#: Draws that fail a test at this error rate prove nothing yet, but are worth repeating in greater number.
_SUSPICIOUS = 0.9


class Examination:
    def __init__(self, sampler: SamplerUnderTest, draws: int, declared: Collection[str] = ()) -> None:
        """`declared` names the settings that the sampler says it has, so that ignoring one is a fault."""
        self._prober = Prober(sampler, draws)
        self._draws = draws
        self._declared = frozenset(declared)
        #: The smallest answer that shows each fault, with its group's answers and the pitfall that gives them, if any.
        self._faults: list[tuple[Evidence, Sequence[Evidence], Cause | None]] = []
        self._explained: list[Evidence] = []
        #: By group, the engines that it agrees with, among those that have the group's stages.
        self._agrees: dict[ProbeGroup, dict[str, bool]] = {}
        self._supported: set[str] = set()
        self._unsupported: list[str] = []
        #: Settings that it lacks or gets wrong, so that nothing is learnt by combining them with others.
        self._unusable: set[str] = set()
        #: Probes that it called unsupported, though it has their settings.
        self._refused: list[Case] = []
        self._failed_when_off: dict[str, None] = {}
        self._ignored: list[str] = []
        self._doubts: list[str] = []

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
                    if group.reveals or not (self._faults or self._prober.reseed_evidence):
                        self._examine(group)
        except UntestableError as stop:
            return self._report(stop.evidence)
        return self._report()

    @property
    def _known(self) -> Hypothesis:
        return tuple(suspect for _, _, suspect in self._faults if suspect)

    def _examine(self, group: ProbeGroup) -> None:
        cases = [case for case in group.cases if not case.setting_names & self._unusable]
        if not cases:
            return
        answers = {case: self._observe(case, group) for case in cases}
        evidence = [each for found in answers.values() for each in found or ()]
        new_settings = group.new_settings
        if group.role != "convention" and (evidence or not new_settings):
            self._refused += (case for case, found in answers.items() if found is None)
        hypothesis = explain(evidence, self._known)
        is_ignored = hypothesis is None and self._ignores(evidence, new_settings)
        if not evidence or (is_ignored and group.role == "rare" and not new_settings & self._declared):
            self._unsupported += sorted(new_settings)
            self._unusable |= new_settings
            return

        self._supported |= new_settings
        # Once its history has been seen to work, a penalty that does nothing is missing and not forgetful.
        is_missing = is_ignored and any("repetition_penalty" in earlier.settings for earlier in self._agrees)
        if hypothesis is None and not is_missing:
            hypothesis = explain(evidence, self._known, group.reveals)
        if hypothesis is not None:
            self._accept(group, evidence, hypothesis)
        elif group.role != "convention":
            self._unusable |= new_settings
            self._ignored += new_settings if is_ignored else ()
            # What a known bug does at an edge, or beside another stage, depends on details that no pitfall has.
            if new_settings or not (self._known or self._prober.reseed_evidence):
                self._add_unnamed(evidence)

    def _observe(self, case: Case, group: ProbeGroup) -> list[Evidence] | None:
        """Its answers to one case, or None if it refuses. Draws that look odd but prove nothing are taken afresh."""
        # A second softmax squeezes all differences, so telling it from chance, or seeing past it, takes more draws.
        is_flat = group is PLAIN or any(cause.pitfall == DOUBLE_SOFTMAX.id for cause in self._known)
        effort = _FIRST_EFFORT if group.role == "sweep" or (self._faults and not is_flat) else 1
        effort *= 4 if is_flat and group.reveals and len(case.logits) <= 3 else 1
        evidence = self._prober.evidence(case, effort)
        for more in (4, 16):
            if len(evidence) == 1 and self._needs_more_draws(evidence[0]):
                evidence = self._prober.evidence(case, effort * more)
        if case.explicit and evidence and isinstance(evidence[0].answer, Fault):
            # The protocol lets an adapter expect that a setting which is off is left out.
            self._failed_when_off |= dict.fromkeys(case.explicit if len(case.explicit) == 1 else ())
            return []
        return None if not evidence and self._prober.can_ask(case) else evidence

    def _needs_more_draws(self, evidence: Evidence) -> bool:
        if not isinstance(answer := evidence.answer, Draws):
            return False
        is_odd = self._is_unexplained(Evidence(evidence.case, replace(answer, error_rate=_SUSPICIOUS)))
        return is_odd and (answer.total < 0.8 * self._draws or not self._is_unexplained(evidence))

    def _ignores(self, evidence: Sequence[Evidence], names: frozenset[str]) -> bool:
        as_if_off = [Evidence(each.case.without(*names), each.answer) for each in evidence]
        return bool(names) and explain(as_if_off, self._known) is not None

    def _is_unexplained(self, evidence: Evidence) -> bool:
        return explain([evidence], self._known) is None

    def _accept(self, group: ProbeGroup, evidence: Sequence[Evidence], hypothesis: Hypothesis) -> None:
        judged = [_to_the_threshold(each) for each in evidence] if group.role == "convention" else evidence
        agrees = {}
        # The sweep's many probes only narrow down the engines that are left.
        for engine in self._presets() if group.role == "sweep" else ENGINES:
            if comparable := [each for each in judged if each.case.stages.issubset(ENGINES[engine].stages)]:
                own = ((each, by_engine(each.case.settings, each.case.traits)[engine]) for each in comparable)
                agrees[engine] = all(each.fits(hypothesis, settings) for each, settings in own)
        self._agrees[group] = agrees
        self._explained += evidence
        for cause in hypothesis:
            if without(self._known, cause) == self._known:
                self._add_suspect(cause, hypothesis, evidence)

    def _add_suspect(self, cause: Cause, hypothesis: Hypothesis, evidence: Sequence[Evidence]) -> None:
        def shows_it(each: Evidence) -> bool:
            return each.fits(hypothesis) and not each.fits(without(hypothesis, cause)) and not each.fits(())

        showing = [*filter(shows_it, evidence)] or [each for each in evidence if not each.fits(())]
        self._faults.append((shrink(showing, self._prober.answer, shows_it), evidence, cause))

    def _add_unnamed(self, evidence: Sequence[Evidence]) -> None:
        wrong = [*filter(self._is_unexplained, evidence)] or [each for each in evidence if not each.fits(())]
        if all(isinstance(each.answer, Probabilities) and fits_in_16_bits(each.case, each.answer) for each in wrong):
            self._doubts = [ROUNDS_TO_16_BITS]
            return
        shown = shrink(wrong, self._prober.answer, self._is_unexplained)
        names = shown.case.setting_names
        self._unusable |= names if len(names) == 1 else set()
        if not any(other.case.setting_names <= names for other, _, suspect in self._faults if not suspect):
            self._faults.append((shown, [each for each in evidence if each.case.stages == shown.case.stages], None))

    def _presets(self) -> list[str]:
        def agreeing(groups: Sequence[ProbeGroup]) -> list[str]:
            return [name for name in ENGINES if all(self._agrees[group].get(name, True) for group in groups)]

        return agreeing([*self._agrees]) or agreeing([group for group in self._agrees if group.role != "convention"])

    def _findings(self, stop: Evidence | None) -> Iterator[SamplerFinding]:
        engine = (self._presets() or [*ENGINES])[0]
        if self._prober.reseed_evidence and PLAIN in self._agrees:
            yield finding(self._prober.reseed_evidence, engine, CATALOGUE[RESEED_EACH_STEP.id][:1])
        experiments = Experiments(self._prober, self._explained, self._known, engine)
        yield from (experiments.finding(*fault) for fault in self._faults)
        if stop:
            has_failed = isinstance(stop.answer, Fault) and stop.answer.kind in ("failed", "crashed")
            yield experiments.finding(stop, []) if has_failed and not self._agrees else finding(stop, engine)

    def _notes(self) -> Iterator[str]:
        if refused := list(dict.fromkeys(map(_describe, self._refused))):
            more = f", and {len(refused) - 5} more" if len(refused) > 5 else ""
            yield f"It refused these values, so they were not tested: {'; '.join(refused[:5])}{more}."
        for name in self._failed_when_off:
            yield f"It failed when {name} was sent as {SPECS[name].off} and not left out. That value means off."
        for name in self._ignored:
            yield f'It ignores {name}. If it lacks it, answer {{"unsupported": true}}.'
        if self._prober.has_drawn:
            yield BY_STATISTICS
        if self._faults or self._prober.reseed_evidence:
            yield "One bug can hide another, so run the doctor again after the fix."

    def _report(self, stop: Evidence | None = None) -> DoctorReport:
        findings, stopped = list(self._findings(stop)), None
        # Where it gave no answer and no setting is to blame, the fault may be in the adapter.
        if findings and findings[-1].actual is None and (stop or not self._agrees) and not findings[-1].setting:
            stopped = findings.pop()
        if not findings and not stopped and not self._agrees:
            self._doubts.append(
                "It answered unsupported to plain logits, so nothing was tested. Answer for any logits."
            )
        untested = [f"{name} {SPECS[name].off}" for name in self._failed_when_off]
        if self._refused:
            untested.append(f"{plural(len(self._refused), 'input')} that it refused")
        is_understood = not (stop or stopped or self._doubts) and all(each.id for each in findings)
        conventions = {
            group.name: [name for name, agrees in engines.items() if agrees]
            for group, engines in self._agrees.items()
            if group.role != "sweep" and not all(engines.values())
        }
        return DoctorReport(
            bugs=list({(each.id, each.setting): each for each in findings}.values()),
            presets=self._presets() if is_understood else [],
            conventions=conventions,
            stopped=stopped,
            unsupported=self._unsupported,
            untested=untested,
            doubts=self._doubts,
            notes=list(self._notes()),
            error_rate=FALSE_ALARM if self._prober.has_drawn else None,
        )


def _to_the_threshold(evidence: Evidence) -> Evidence:
    """With no allowance at a cut, since the side that a token falls on is what tells engines apart."""
    if isinstance(evidence.answer, Probabilities):
        return Evidence(evidence.case, replace(evidence.answer, threshold_error=0.0))
    return evidence


def _describe(case: Case) -> str:
    return case.describe_settings() if case.setting_names else f"{len(case.logits):,} logits with every setting off"
