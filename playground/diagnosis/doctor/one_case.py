"""The verdict on one case that a visitor ran for themselves. No code of theirs runs here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from playground.diagnosis.doctor.answers import FALSE_ALARM, RELATIVE_ERROR, Answer, Draws, Probabilities
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.hypotheses.conventions import as_engine
from playground.diagnosis.doctor.hypotheses.search import BUG_FORMS, RESEED, Evidence, Hypothesis, hypotheses, predict
from playground.diagnosis.doctor.report import BY_STATISTICS, Disagreement, DoctorReport, Finding
from playground.diagnosis.kinds import rounding_error
from playground.errors import PlaygroundError
from playground.sampling import ENGINES, Settings
from playground.sampling.maths import Floats

#: Among hundreds of hypotheses one would fit by chance, if it were allowed as much rounding as a correct sampler is.
_NAMING_ERROR = 2e-4
#: Logits put through the chain in the search for two bugs at once, where one run costs at least `_OVERHEAD`.
_WORK, _OVERHEAD = 20_000_000, 4000


def given_probabilities(case: Case, probs: Floats) -> Probabilities:
    if len(probs) != len(case.logits):
        raise PlaygroundError(
            f"The output has {len(probs):,} numbers, but there are {len(case.logits):,} logits. Give one for every "
            "token, with 0 where it is cut. If these are token ids, say that the output is drawn tokens."
        )
    # Logits that were rounded for printing are not quite those that the sampler had.
    blur = 2 * float(rounding_error(case.logits).max()) / (case.settings.temperature or 1)
    return Probabilities(probs.astype(np.float64), RELATIVE_ERROR + min(blur, 0.05))


def given_tokens(case: Case, tokens: Sequence[int]) -> Draws:
    if not tokens or max(tokens) >= len(case.logits):
        raise PlaygroundError(
            f"Give one or more token ids from 0 to {len(case.logits) - 1}, all drawn from these logits."
        )
    return Draws(np.bincount(tokens, minlength=len(case.logits)))


def diagnose(case: Case, answer: Answer) -> DoctorReport:
    evidence = Evidence(case, answer)
    drawn = isinstance(answer, Draws)
    report = DoctorReport(error_rate=FALSE_ALARM if drawn else None, notes=[BY_STATISTICS] * drawn)
    if evidence.fits(()):
        presets = [engine for engine in ENGINES if evidence.fits((), as_engine(case.settings, engine))]
        caveat = "That holds for this one case. A bug may show only with other logits or settings"
        return replace(report, presets=presets, notes=[f"{caveat}{', or more draws' * drawn}.", *report.notes])

    disagreement = Disagreement.of(evidence, case.settings.preset)
    if isinstance(answer, Probabilities):
        evidence = Evidence(
            case, replace(answer, relative_error=answer.relative_error - RELATIVE_ERROR + _NAMING_ERROR)
        )
    fitting = list(_single_bugs(evidence)) or list(islice(_two_bugs(evidence), 8))
    if not fitting:
        advice = "Check that the settings and the history here are those that your sampler had."
        return replace(report, unexplained=disagreement, notes=[advice, *report.notes])
    _, *others = dict.fromkeys(" with ".join(form.pitfall for form in hypothesis) for hypothesis in fitting)
    return replace(report, findings=[Finding.of(form, disagreement) for form in fitting[0]], alternatives=others)


def _single_bugs(evidence: Evidence) -> Iterator[Hypothesis]:
    """Those of a stage that is on come before those that would show under any settings."""
    case, answer = evidence.case, evidence.answer
    singles = sorted(hypotheses(BUG_FORMS, 1, [case.settings]), key=lambda each: each[0].acts_on(Settings()))
    yield from filter(evidence.fits, singles)
    if isinstance(answer, Draws) and predict(case, evidence.conventions[0]).probs[answer.counts == answer.total].sum():
        yield BUG_FORMS[RESEED][:1]


def _two_bugs(evidence: Evidence) -> Iterator[Hypothesis]:
    """Only where the answer has enough numbers to rule out a coincidence."""
    if isinstance(evidence.answer, Probabilities) and np.count_nonzero(evidence.answer.values) >= 3:
        pairs = list(hypotheses(BUG_FORMS, 2, [evidence.case.settings]))
        trials = ((pair, convention) for convention in evidence.conventions for pair in pairs)
        affordable = _WORK // (len(evidence.case.logits) + _OVERHEAD)
        yield from (pair for pair, convention in islice(trials, affordable) if evidence.fits(pair, convention))
