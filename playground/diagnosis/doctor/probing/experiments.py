"""From a fault to a finding: vary the setting that is blamed, and see which causes give all the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from playground.diagnosis.doctor.answers import Fault
from playground.diagnosis.doctor.case import COMMON
from playground.diagnosis.doctor.causes import CATALOGUE, Cause, Evidence, Hypothesis, explain, predict, without
from playground.diagnosis.doctor.effects import effects, giving, ignored, no_effect, reads_other, runs_last
from playground.diagnosis.doctor.findings import SamplerFinding, finding
from playground.diagnosis.doctor.probing.blame import blame, has
from playground.diagnosis.doctor.probing.prober import Prober
from playground.diagnosis.doctor.probing.sweep import RICH, WIDE, varied
from playground.sampling import SPECS


class Failure(NamedTuple):
    #: The smallest wrong answer.
    shown: Evidence
    #: The answers that led to it, and a pitfall that gives them all.
    group: Sequence[Evidence] = ()
    suspect: Cause | None = None


@dataclass(frozen=True)
class Experiments:
    prober: Prober
    #: The answers that a right sampler gives, or one with some of the `known` bugs.
    explained: Sequence[Evidence]
    known: Hypothesis
    engine: str

    def finding(self, failure: Failure) -> SamplerFinding:
        shown, group, suspect = failure
        seen, others, is_all_off = [shown, *group], without(self.known, suspect), not shown.case.sent_settings
        # Any fault can give NaN, or one token whatever is on.
        tops = [predict(each.case, (suspect,)).probs.max() for each in seen if suspect and not each.fits()]
        is_telling = any(top < 1 or (top == 1 and not is_all_off) for top in tops)
        names = []
        if not (is_all_off and is_telling):
            names = blame(shown, self.prober, lambda each: explain([each], others) is None)
        if is_all_off and not suspect and not isinstance(shown.answer, Fault):
            seen += self.prober.ask(RICH, WIDE)  # The smallest input alone would fit many causes by chance.
        if is_all_off and len(names) == 1:
            # Show the off value in the input. If that mends it too, the adapter only wants the setting to be given.
            named = self.prober.ask(replace(shown.case, explicit=tuple(names)))
            alike = [each for each in named if not each.fits() and type(each.answer) is type(shown.answer)]
            shown, names = (alike[0], names) if alike else (shown, [])
        more = {name: self.prober.ask(*varied(name, shown.case.settings)) for name in names}
        if suspect and (found := self._pitfall(suspect, shown, seen, more, is_telling)):
            return found
        for causes, scope in self._effects(seen, more, others):
            if causes:
                blamed = _narrowed(names, causes, self.prober)
                if len(shown.case.stages) > 1:
                    needed = [SPECS[name].label for name in sorted(shown.case.stages) if [name] != blamed]
                    scope += f" when {' and '.join(needed)} {'is' if len(needed) == 1 else 'are'} on"
                return finding(shown, self.engine, causes, blamed, scope)
        return finding(shown, self.engine, [], names)

    def _pitfall(
        self, suspect: Cause, shown: Evidence, seen: list[Evidence], more: dict[str, list[Evidence]], is_telling: bool
    ) -> SamplerFinding | None:
        """The pitfalls that give every answer. Failing that, the suspect, if it gives the numbers with its setting."""
        others, varied_answers = without(self.known, suspect), [*chain(*more.values())]

        def contradiction(cause: Cause, *evidence: Evidence) -> Evidence | None:
            return next((each for each in evidence if explain([each], others, given=cause) is None), None)

        taken = {cause.pitfall for cause in others}
        usable = [*seen, *(each for each in varied_answers if each.survivors)]
        rivals = [
            cause
            for cause in dict.fromkeys([suspect, *chain(*CATALOGUE.values())])
            if cause.pitfall not in taken and cause.acts_on(shown.case.settings) and not contradiction(cause, *usable)
        ]
        if causes := [cause for cause in rivals if not contradiction(cause, *varied_answers, *self.explained)]:
            found = finding(shown, self.engine, causes, _narrowed([*more], causes))
            # Where several mistakes in the code would do the same, the headline says only what was seen.
            alike = ignored(shown.case.stages, seen + varied_answers) if len(causes) > 1 else []
            return replace(found, name=alike[0].description) if alike else found
        # A bug need not be on every path through the code.
        if not is_telling or not (forms := [cause for cause in rivals if cause.pitfall == suspect.pitfall]):
            return None
        found = finding(shown, self.engine, forms, _narrowed([*more], forms))
        exception = contradiction(forms[0], *self.explained, *varied_answers) or shown
        caveat = f"Not every input shows it: one with {exception.case.describe_settings()} did not."
        return replace(found, cause=f"{found.cause} {caveat}")

    def _effects(
        self, seen: list[Evidence], more: dict[str, list[Evidence]], others: Hypothesis
    ) -> Iterator[tuple[list[Cause], str]]:
        """The effects that give the answers, and where they hold, for ever fewer of the answers."""
        names, on, varied_answers = [*more], seen[0].case.stages, [*chain(*more.values())]
        # A stage that is off is not predicted at all, so what it does is learnt where it is on.
        everything = seen + varied_answers if on else varied_answers
        besides = dict.fromkeys([(), others])
        yield from ((effects(names, everything, beside), "") for beside in besides)
        usable = [each for each in everything if each.survivors > 1]
        if len(names) == 1 and not all(each.fits() for each in usable):
            # Its value may reach another stage. That stage then ignores its own, which is tried with this one held.
            for other in (other for other in COMMON if other not in on.union(names)):
                if causes := [*giving(reads_other(other, *names), usable)]:
                    held = self.prober.ask(*varied(other, usable[-1].case.settings))
                    yield [*giving(causes, held)], ""
        yield from ((effects(names, seen, beside), " on some inputs" if on else "") for beside in besides)
        if len(names) > 1 and on:  # Each in turn, with the others held.
            found = (giving([no_effect(name), runs_last(name)], [seen[0], *more[name]]) for name in names)
            yield [*chain(*found)], " on some inputs"
            yield ignored(names, seen[:1]), " on some inputs"


def _narrowed(names: list[str], causes: Sequence[Cause], prober: Prober | None = None) -> list[str]:
    """Those of the settings that the causes are in. With a `prober`, any that the sampler has may be."""
    owners = dict.fromkeys(name for cause in causes for name in cause.settings)
    if not all(cause.settings for cause in causes):
        return names
    return [name for name in owners if name in names or (prober and name in COMMON and has(name, prober))] or names
