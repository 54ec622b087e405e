"""The verdict on one case that a visitor ran for themselves. No code of theirs runs here."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from playground.diagnosis.doctor.answers import (
    CLOSE_ERROR,
    FALSE_ALARM,
    Draws,
    Prediction,
    Probabilities,
    ProcessedLogits,
)
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.findings import finding
from playground.diagnosis.doctor.hypotheses.conventions import as_engine
from playground.diagnosis.doctor.hypotheses.effects import effects, ignored
from playground.diagnosis.doctor.hypotheses.search import CATALOGUE, Evidence, Hypothesis, hypotheses, predict
from playground.diagnosis.doctor.power import STRONG_EVIDENCE, Output, assess, without_each_setting
from playground.diagnosis.doctor.precision import ROUNDS_TO_16_BITS, fits_in_16_bits, in_16_bits, with_its_precision
from playground.diagnosis.doctor.report import BY_STATISTICS, DoctorReport
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs.draw import ARGMAX_AFTER_TOP_K, RESEED_EACH_STEP
from playground.lessons.pitfalls.bugs.softmax import SOFTMAX_OVERFLOW
from playground.sampling import ENGINES, Settings
from playground.sampling.maths import Floats, total_variation
from playground.sampling.settings import active_stages

#: Logits put through the chain in the search for two bugs at once, where one run costs at least `_OVERHEAD`.
_WORK, _OVERHEAD = 20_000_000, 4000
#: Fewer draws than this fit too many causes to name one.
_FEWEST_DRAWS = 5


def given_probabilities(case: Case, probs: Floats) -> Probabilities:
    _check_length(case, probs, "0")
    return with_its_precision(case, Probabilities(probs.astype(np.float64)))


def given_logits(case: Case, logits: Floats) -> ProcessedLogits:
    _check_length(case, logits, "-inf")
    return with_its_precision(case, ProcessedLogits(logits.astype(np.float64)))


def given_tokens(case: Case, tokens: Sequence[int]) -> Draws:
    if not tokens or max(tokens) >= len(case.logits):
        raise PlaygroundError(
            f"Give one or more token ids from 0 to {len(case.logits) - 1}, all drawn from these logits."
        )
    return Draws(np.bincount(tokens, minlength=len(case.logits)), FALSE_ALARM)


def _check_length(case: Case, values: Floats, cut: str) -> None:
    if len(values) != len(case.logits):
        raise PlaygroundError(
            f"The output has {len(values):,} numbers, but there are {len(case.logits):,} logits. Give one for every "
            f"token, with {cut} where it is cut. If these are token ids, say that the output is drawn tokens."
        )


def diagnose(case: Case, answer: Output) -> DoctorReport:
    if constraint := case.settings.constraint:
        raise PlaygroundError(
            f"The doctor cannot apply {constraint.name}: it has no tokenizer. Give the logits from after the mask."
        )
    report = DoctorReport()
    if isinstance(answer, Draws):
        report = DoctorReport(error_rate=FALSE_ALARM, notes=[BY_STATISTICS])
    # A bug in the unlikely tokens moves next to no probability, so each token is held to its own value first.
    strict = replace(answer, stray_mass=0.0) if isinstance(answer, Probabilities) else answer
    if Evidence(case, strict).fits(()):
        return _no_fault_seen(case, strict, report)
    close = replace(answer, relative_error=CLOSE_ERROR) if isinstance(answer, Probabilities) else answer
    if isinstance(strict, Probabilities) and Evidence(case, answer).fits(()):
        close = replace(strict, relative_error=CLOSE_ERROR)
        if all(cause.pitfalls == (SOFTMAX_OVERFLOW.id,) for cause in _single_bugs(case, close)):
            return _no_fault_seen(case, answer, report)

    evidence, engine = Evidence(case, answer), case.settings.preset
    causes = _ranked(list(_single_bugs(case, close)), close)
    if not isinstance(answer, Draws) and _may_be_16_bits(case, answer, causes):
        pitfalls = list(dict.fromkeys(cause.pitfalls for cause in causes))
        return replace(report, other_causes=pitfalls, doubts=[ROUNDS_TO_16_BITS])
    on = active_stages(case.settings)
    if isinstance(answer, Draws) and (
        answer.total < _FEWEST_DRAWS or (causes and not _stands_out(causes[0], case, answer))
    ):
        advice = f"Give {max(20, 10 * answer.total):,} draws or more from these logits, or the probabilities."
        return replace(report, bugs=[finding(evidence, engine)], doubts=[advice])
    # Among the effects of many settings, one would give a single survivor by chance.
    is_telling = isinstance(answer, Draws) or evidence.survivors > 1 or len(on) <= 1
    fitting = (effects if is_telling and not causes else ignored)(on, [evidence])
    causes = causes or _ranked(list(islice(_two_bugs(case, close), 0 if fitting else 8)), close)
    if not causes:
        advice = "Check that the settings and the history here are those that your sampler had."
        bug = finding(evidence, engine, fitting, [name for name in on if any(each.setting == name for each in fitting)])
        return replace(report, bugs=[bug], notes=[advice, *report.notes])
    likeliest, *others = dict.fromkeys(cause.pitfalls for cause in causes)
    alike = [cause.hypothesis for cause in causes if cause.pitfalls == likeliest]
    bugs: list[Finding] = [finding(evidence, engine, forms) for forms in zip(*alike, strict=True)]
    notes = [f"It is also what comes out if {each.description}." for each in fitting]
    return replace(report, bugs=bugs, other_causes=others, notes=[*notes, *report.notes])


def _may_be_16_bits(case: Case, answer: Probabilities | ProcessedLogits, causes: list["_Fit"]) -> bool:
    """Whether a right sampler in 16 bits explains the answer as well as the causes do."""
    if fits_in_16_bits(case, answer):
        return True
    # The wide allowance for any order of roundings is too little against a cause that gives the output's digits.
    is_unexplained = all(cause.pitfalls == (SOFTMAX_OVERFLOW.id,) and cause.probs is not None for cause in causes)
    return is_unexplained and Evidence(case, in_16_bits(case, answer)).fits(())


def _no_fault_seen(case: Case, answer: Output, report: DoctorReport) -> DoctorReport:
    power = assess(case, answer)
    notes = report.notes
    if power.invisible:
        notes = [f"These bugs would give the same output here: {', '.join(power.invisible)}.", *notes]
    if power.needs:
        return replace(
            report, other_causes=[(name,) for name in power.not_ruled_out], doubts=[power.needs], notes=notes
        )
    presets = [name for name in ENGINES if Evidence(case, answer).fits((), as_engine(case.settings, name))]
    notes = ["That holds for this one case. A bug may show only with other logits or settings.", *notes]
    return replace(report, presets=presets, untested=power.idle_settings, notes=notes)


@dataclass(frozen=True)
class _Fit:
    hypothesis: Hypothesis
    #: Higher is better: the log-likelihood of draws, or else minus the distance from the given numbers.
    score: float
    #: None where no single step's distribution describes the bug.
    probs: Floats | None = None

    @property
    def pitfalls(self) -> tuple[str, ...]:
        return tuple(form.pitfall for form in self.hypothesis if form.pitfall)


def _ranked(causes: list[_Fit], answer: Output) -> list[_Fit]:
    """Best first. Among equals, a bug in a stage that is on comes before one that would show under any settings."""

    def order(cause: _Fit) -> tuple[float, bool, bool]:
        first = cause.hypothesis[0]
        return -round(cause.score, 4), first.acts_on(Settings()), first.pitfall != ARGMAX_AFTER_TOP_K.id

    causes = sorted(causes, key=order)
    if isinstance(answer, Draws):
        return [cause for cause in causes if cause.score > causes[0].score - STRONG_EVIDENCE]
    return causes


def _fit(hypothesis: Hypothesis, case: Case, answer: Output, conventions: Sequence[Settings]) -> _Fit | None:
    """The hypothesis under the convention that suits it best, if it fits under any."""
    fitting = []
    for convention in conventions:
        prediction = predict(case, convention, hypothesis)
        if (score := _score(prediction, case, answer)) > -math.inf and answer.fits(prediction):
            fitting.append(_Fit(hypothesis, score, None if prediction.is_broken else prediction.probs))
    return max(fitting, key=lambda cause: cause.score, default=None)


def _score(prediction: Prediction, case: Case, answer: Output) -> float:
    if not prediction.is_broken:
        if isinstance(answer, Draws):
            return answer.log_likelihood(prediction)
        distance = total_variation(answer.values, prediction.probs)
        return -distance if math.isfinite(distance) else -math.inf
    if not np.isfinite(answer.values).all() or not answer.values.any():
        return 0.0
    # The output is one token. A search through NaN ends on token 0, or less often on one of these.
    token, logits = answer.values.argmax(), case.logits
    others = len(logits) - 1, logits.argmax(), logits.argmin(), (logits > 0).argmax()
    return 0.0 if token == 0 else -math.log(len(logits)) if token in others else -math.inf


def _single_bugs(case: Case, answer: Output) -> Iterator[_Fit]:
    conventions = Evidence(case, answer).conventions
    singles = hypotheses(CATALOGUE, 1, [case.settings])
    yield from filter(None, (_fit(hypothesis, case, answer, conventions) for hypothesis in singles))
    if isinstance(answer, Draws):
        # One random number, used again and again, lands on a token as often as a single draw would.
        chance = predict(case, conventions[0]).probs[answer.counts == answer.total].sum()
        if chance:
            yield _Fit(CATALOGUE[RESEED_EACH_STEP.id][:1], math.log(chance))


def _two_bugs(case: Case, answer: Output) -> Iterator[_Fit]:
    """Only where the answer has enough numbers to rule out a coincidence."""
    if not isinstance(answer, Draws) and np.count_nonzero(answer.values) >= 3:
        pairs = list(hypotheses(CATALOGUE, 2, [case.settings]))
        trials = ((pair, convention) for convention in Evidence(case, answer).conventions for pair in pairs)
        affordable = _WORK // (len(case.logits) + _OVERHEAD)
        yield from filter(None, (_fit(pair, case, answer, [each]) for pair, each in islice(trials, affordable)))


def _stands_out(cause: _Fit, case: Case, draws: Draws) -> bool:
    """Whether the cause explains the draws 20 times better than a setting that is ignored, or than blind chance."""
    vague = [each.probs for each in without_each_setting(case, case.settings).values()]
    vague.append(np.full(len(case.logits), 1 / len(case.logits)))
    drawn = np.flatnonzero(draws.counts)
    for probs in vague:
        is_distinct = cause.probs is None or total_variation(cause.probs, probs) > 0.01
        if is_distinct and probs[drawn].all() and cause.score - draws.counts[drawn] @ np.log(probs[drawn]) < 3:
            return False
    return True
