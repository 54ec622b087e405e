"""From a wrong answer to a finding: shrink its input, find the setting, vary that, and see which causes fit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from playground.diagnosis.doctor.answers import Fault
from playground.diagnosis.doctor.case import COMMON, Case
from playground.diagnosis.doctor.findings import SamplerFinding, finding, joined
from playground.diagnosis.doctor.hypotheses.effects import effects, ignored
from playground.diagnosis.doctor.hypotheses.search import (
    CATALOGUE,
    Cause,
    Evidence,
    Hypothesis,
    explain,
    predict,
    without,
)
from playground.diagnosis.doctor.probing.prober import Prober, UntestableError
from playground.diagnosis.doctor.probing.sweep import RICH, varied
from playground.sampling import SPECS, Settings

#: Values that a sampler might take for "off": one that is all but off, and those that are off by another convention.
_NEUTRAL: dict[str, tuple[float | None, ...]] = {
    "temperature": (1.0001, 2),
    "top_k": (None, 1),  # None stands for the size of the vocabulary.
    "top_p": (0.99999, 0),
    "min_p": (1e-9, 1),
    "repetition_penalty": (1.0001, 2),
    "frequency_penalty": (1e-6, 1, -1),
    "presence_penalty": (1e-6, 1, -1),
}


class Experiments:
    def __init__(self, prober: Prober, explained: Sequence[Evidence], known: Hypothesis, engine: str) -> None:
        """`explained` are the answers that a right sampler gives, or one with some of the `known` bugs."""
        self._prober, self._explained, self._known, self._engine = prober, explained, known, engine

    def finding(self, shown: Evidence, group: Sequence[Evidence], suspect: Cause | None = None) -> SamplerFinding:
        """`shown` is the smallest wrong answer, `group` has the probes that led to it, and `suspect` gives them all."""
        seen = [shown, *group]
        if not shown.case.setting_names and not suspect and not isinstance(shown.answer, Fault):
            seen += self._ask(RICH)  # The smallest input alone would fit many causes by chance.
        names = sorted(shown.case.setting_names) or self._settings_that_mend([shown.case, RICH])
        more = [each for name in names for case in varied(name, shown.case.settings) for each in self._ask(case)]
        if not shown.case.setting_names and len(names) == 1:
            # Show the off value in the input. If that mends it too, the adapter only wants the setting to be given.
            wrong = [each for each in self._ask(replace(shown.case, explicit=(names[0],))) if not each.fits(())]
            shown, names = (wrong[0], names) if wrong else (shown, [])
        if suspect and (named := self._named(suspect, shown, seen, more)):
            return replace(named, setting=joined(names, shown.case))
        others, on = without(self._known, suspect), shown.case.stages
        # A stage that is off is not predicted at all, so what it does is learnt where it is on.
        attempts = [(names, seen + more if on else more, ""), (on, seen, " on some inputs" if on else "")]
        for (settings, evidence, scope), beside in product(attempts, dict.fromkeys([(), others])):
            if found := effects(sorted(settings), evidence, beside):
                # Where one setting acts wrongly, the others that must be on only set the fault off.
                blamed = {cause.setting for cause in found}
                names = [name for name in names if blamed == {name}] or names
                if len(on) > 1:
                    needed = [SPECS[name].label for name in sorted(on) if blamed != {name}]
                    scope = f" when {' and '.join(needed)} {'is' if len(needed) == 1 else 'are'} on{scope}"
                names = names or [cause.setting for cause in found if cause.setting and self._has(cause.setting)]
                return finding(shown, self._engine, found, names, scope)
        return finding(shown, self._engine, [], names or self._penalties_at_fault(shown.case))

    def _named(
        self, suspect: Cause, shown: Evidence, seen: list[Evidence], more: list[Evidence]
    ) -> SamplerFinding | None:
        """The pitfalls that give every answer. Failing that, the suspect, if it gives the numbers with its setting."""
        others = without(self._known, suspect)

        def contradiction(cause: Cause, evidence: Sequence[Evidence]) -> Evidence | None:
            return next((each for each in evidence if explain([each], others, given=cause) is None), None)

        taken = {cause.pitfall for cause in others}
        rivals = [cause for forms in CATALOGUE.values() for cause in forms if cause.pitfall not in taken]
        rivals = [cause for cause in dict.fromkeys([suspect, *rivals]) if cause.acts_on(shown.case.settings)]
        if causes := [cause for cause in rivals if not contradiction(cause, [*seen, *more, *self._explained])]:
            named = finding(shown, self._engine, causes)
            # Where several mistakes in the code would do the same, the headline says only what was seen.
            alike = ignored(shown.case.stages, seen + more) if len(causes) > 1 else []
            return replace(named, name=alike[0].description) if alike else named
        # A bug need not be on every path through the code. But any fault can give NaN, or one token whatever is on.
        tops = [predict(each.case, each.case.settings, (suspect,)).probs.max() for each in seen if not each.fits(())]
        is_telling = any(top < 1 or (top == 1 and seen[0].case.setting_names) for top in tops)
        usable = [*seen, *(each for each in more if each.survivors)]
        forms = [cause for cause in rivals if cause.pitfall == suspect.pitfall and not contradiction(cause, usable)]
        if not is_telling or not forms:
            return None
        named = finding(shown, self._engine, forms)
        exception = contradiction(forms[0], [*self._explained, *more]) or shown
        caveat = f"Not every input shows it: one with {exception.case.describe_settings()} did not."
        return replace(named, cause=f"{named.cause} {caveat}")

    def _settings_that_mend(self, cases: list[Case]) -> list[str]:
        """For a wrong answer with every setting off: those that have a value at which the answer is right."""

        def is_right(each: Evidence, name: str) -> bool:
            """As if it were off, or for its value. A cut to one token would hide any fault, and so does not count."""
            as_if_off = Evidence(each.case.without(name), each.answer)
            return as_if_off.fits(()) or (SPECS[name].group != "cuts" and each.fits(()))

        def mends(name: str, value: float | None) -> bool:
            values = (len(case.logits) if value is None else value for case in cases)
            on = (replace(case, settings=Settings.from_dict({name: v})) for case, v in zip(cases, values, strict=True))
            return all(answers and all(is_right(each, name) for each in answers) for answers in map(self._ask, on))

        return [name for name, values in _NEUTRAL.items() if any(mends(name, value) for value in values)]

    def _penalties_at_fault(self, case: Case) -> list[str]:
        """Only a penalty reads the history, and only the repetition penalty reads the logits' signs."""

        def is_right(other: Case) -> bool:
            return bool(answers := self._ask(other)) and all(each.fits(()) for each in answers)

        if not case.history or not is_right(replace(case, history=(), prompt_length=0)):
            return []
        names = [name for name in COMMON if SPECS[name].group == "penalties" and self._has(name)]
        signed = case.logits - case.logits.max() - 1, case.logits - case.logits.min() + 1
        reads_signs = "repetition_penalty" in names and any(is_right(replace(case, logits=each)) for each in signed)
        return ["repetition_penalty"] if reads_signs else names

    def _has(self, name: str) -> bool:
        return bool(self._ask(varied(name, Settings())[0]))

    def _ask(self, case: Case) -> list[Evidence]:
        with suppress(UntestableError):
            return self._prober.evidence(case, 1)
        return []
