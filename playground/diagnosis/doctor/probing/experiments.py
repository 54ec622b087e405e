"""From a fault to a finding: vary the setting that is blamed, and see which causes give all the answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from playground.diagnosis.doctor.case import COMMON
from playground.diagnosis.doctor.causes import CATALOGUE, Cause, Evidence, Hypothesis, explain, predict, without
from playground.diagnosis.doctor.effects import acting_when_off, effects, giving, ignored, reads_other
from playground.diagnosis.doctor.findings import SamplerFinding, finding
from playground.diagnosis.doctor.probing.blame import has
from playground.diagnosis.doctor.probing.prober import Prober
from playground.diagnosis.doctor.probing.probes import ALL_OFF, varied
from playground.sampling import SPECS

_SOME = " on some inputs"


class Failure(NamedTuple):
    #: The smallest wrong answer, and the answers that led to it.
    shown: Evidence
    group: Sequence[Evidence]
    blamed: list[str]
    #: A pitfall that gives them all.
    suspect: Cause | None


@dataclass(frozen=True)
class Experiments:
    prober: Prober
    #: The answers that a right sampler gives, or one with some of the `known` bugs.
    explained: Sequence[Evidence]
    known: Hypothesis
    engine: str

    def finding(self, failure: Failure) -> SamplerFinding:
        shown, group, names, suspect = failure
        seen, others = [shown, *group], without(self.known, suspect)
        if not shown.case.sent_settings and len(names) == 1:
            # Show the off value in the input. If that mends it too, the adapter only wants the setting to be given.
            named = self.prober.ask(replace(shown.case, explicit=tuple(names)), like=shown.answer)
            alike = [each for each in named if not each.fits() and type(each.answer) is type(shown.answer)]
            shown, names = (alike[0], names) if alike else (shown, [])
        more = [each for name in names for each in self.prober.ask(*varied(name, shown.case.settings))]
        if (middle := len(history := shown.case.history) // 2) > 1 and not shown.case.prompt_length:
            # If the fault is a limit on the history, one token fewer shows where that is.
            seen += self.prober.ask(replace(shown.case, history=history[:middle] + history[middle + 1 :]))
        if suspect and (found := self._pitfall(failure._replace(shown=shown, blamed=names), more)):
            return found
        causes, scope = self._effects(names, seen, more, others)
        names = _narrowed(names, causes, self.prober)
        if len(shown.case.stages) > 1 and len(names) == 1:
            needed = [SPECS[name].label for name in sorted(shown.case.stages.difference(names))]
            scope += f" when {' and '.join(needed)} {'is' if len(needed) == 1 else 'are'} on"
        return finding(shown, self.engine, causes, names, scope)

    def _pitfall(self, failure: Failure, more: list[Evidence]) -> SamplerFinding | None:
        """The pitfalls that give every answer. Failing that, the suspect, if it gives the numbers with its setting."""
        shown, group, names, suspect = failure
        others = without(self.known, suspect)

        def fitting(causes: Sequence[Cause], evidence: Sequence[Evidence]) -> list[Cause]:
            return [cause for cause in causes if all(explain([e], others, given=cause) is not None for e in evidence)]

        if shown.case.stages and not names:
            return None
        taken = {cause.pitfall for cause in others}
        forms = [form for form in chain(*CATALOGUE.values()) if form.pitfall not in taken]
        forms = sorted((form for form in forms if form.acts_on(shown.case.settings)), key=lambda form: form != suspect)
        forms = fitting(forms, [shown, *group, *(each for each in more if each.survivors)])
        if causes := fitting(forms, [*more, *self.explained]):
            found = finding(shown, self.engine, causes, _narrowed(names, causes))
            # Where several mistakes in the code would do the same, the headline says only what was seen.
            alike = ignored(shown.case.stages, [*group, *more]) if len(causes) > 1 else []
            return replace(found, name=alike[0].description) if alike else found
        # A bug need not be on every path through the code.
        causes = [form for form in forms if suspect and form.pitfall == suspect.pitfall and is_telling(form, group)]
        return finding(shown, self.engine, causes, _narrowed(names, causes), f",{_SOME}") if causes else None

    def _effects(
        self, names: list[str], seen: list[Evidence], more: list[Evidence], others: Hypothesis
    ) -> tuple[list[Cause], str]:
        """The effects that give the wrong answers, if any do, and where those are if they are not everywhere."""
        on, settings = seen[0].case.stages, seen[0].case.settings
        # A stage that is off is not predicted at all, so what it does is learnt where it is on.
        answers = more if on.isdisjoint(names) else seen + more
        usable = [each for each in answers if each.survivors > 1]
        if len(names) == 1 and not all(each.fits() for each in usable):
            # Its value may reach another stage. That stage then ignores its own, which is tried with this one held.
            for other in (other for other in COMMON if other not in on.union(names)):
                causes = [*giving(reads_other(other, *names), usable)]
                held = self.prober.ask(*varied(other, usable[-1].case.settings)) if causes else []
                if causes := [*giving(causes, held)]:
                    return causes, ""
        if causes := effects(names, answers, others):
            return causes, ""
        if not on:  # The smallest input alone would fit many values by chance.
            all_off = self.prober.ask(*ALL_OFF) if seen[0].survivors else []
            if causes := acting_when_off(names or COMMON, seen + all_off, others):
                return causes, ""
        wrong = [each for each in seen + more if not each.fits(others)]
        if len(names) == 1 and names[0] in COMMON and all(each.case.settings == settings for each in wrong):
            alike = self.prober.ask(*(replace(each, settings=settings) for each in varied(names[0], settings)))
            if causes := ignored(names, wrong + alike, others):
                return causes, f" at {getattr(settings, names[0]):g}"
        return ignored(names, wrong, others) or ignored(names if len(names) > 1 else (), seen[:1]), _SOME


def is_telling(suspect: Cause, evidence: Sequence[Evidence]) -> bool:
    """Whether the wrong answers point at this pitfall. Any fault can give NaN, or one token whatever is on."""
    tops = ((predict(each.case, (suspect,)).probs.max(), each.case) for each in evidence if not each.fits())
    return any(top < 1 or (top == 1 and case.sent_settings) for top, case in tops)


def _narrowed(names: list[str], causes: Sequence[Cause], prober: Prober | None = None) -> list[str]:
    """Those of the settings that the causes are in. With a `prober`, any that the sampler has may be."""
    owners = dict.fromkeys(name for cause in causes for name in cause.settings)
    if not all(cause.settings for cause in causes):
        return names
    return [name for name in owners if name in names or (prober and name in COMMON and has(name, prober))] or names
