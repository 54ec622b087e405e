"""The verdict on one case that a visitor ran for themselves. No code of theirs runs here.

A right sampler and each faulty one are scored against the output. It is correct if no faulty one scores as well.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product, takewhile

import numpy as np

from playground.diagnosis.doctor.answers import (
    CLOSE_ERROR,
    FALSE_ALARM,
    NAMING_ERROR,
    THRESHOLD_ERROR,
    Draws,
    Output,
    Prediction,
    Probabilities,
    ProcessedLogits,
    is_typed,
)
from playground.diagnosis.doctor.case import COMMON, Case
from playground.diagnosis.doctor.causes import CATALOGUE, Evidence, Hypothesis, hypotheses, predict
from playground.diagnosis.doctor.conventions import conventions
from playground.diagnosis.doctor.effects import acting_when_off, effects, ignored, no_effect
from playground.diagnosis.doctor.findings import finding
from playground.diagnosis.doctor.precision import ROUNDS_TO_16_BITS, fits_in_16_bits, in_16_bits, with_its_precision
from playground.diagnosis.doctor.report import BY_STATISTICS, DoctorReport
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs.draw import ARGMAX_AFTER_TOP_K, RESEED_EACH_STEP
from playground.lessons.pitfalls.bugs.softmax import SOFTMAX_OVERFLOW
from playground.sampling import ENGINES, SPECS, Settings
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats, total_variation
from playground.sampling.settings import active_stages

#: Draws rule a cause out when they are 1,000 times likelier without it. This is the logarithm of that.
_STRONG_EVIDENCE = math.log(1000)
#: Logits put through the chain in the search for two bugs at once, where one run costs at least `_OVERHEAD`.
_WORK, _OVERHEAD = 20_000_000, 4000
#: Fewer draws than the first fit too many causes to name one. Past the second, it is better to ask for probabilities.
_FEWEST_DRAWS, _MOST_DRAWS = 5, 100_000
#: A running sum in float32 is no finer than this, so a bug that moves a cut by less is no different from none.
_FLOAT32_SUM = 1e-6
_ONE_CASE = "With several settings on, other faults can give such draws too. Try one setting, or the probabilities."
_MORE_DIGITS = "Its rounding could hide a bug. Give the logits and the output with more digits, or as .npy files."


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
    report = _OneCase(case, answer).report()
    if isinstance(answer, Draws):
        return replace(report, error_rate=FALSE_ALARM, notes=[*report.notes, BY_STATISTICS])
    return report


@dataclass(frozen=True, eq=False)
class _Fit:
    """A sampler that could have given the output."""

    hypothesis: Hypothesis
    convention: Settings
    prediction: Prediction
    #: The log-likelihood of draws. For numbers, each allowance that it needs counts as strong evidence against it.
    score: float

    @property
    def pitfalls(self) -> tuple[str, ...]:
        return tuple(form.pitfall for form in self.hypothesis if form.pitfall)

    def is_as_good_as(self, other: "_Fit") -> bool:
        return self.score > other.score - _STRONG_EVIDENCE


class _OneCase:
    def __init__(self, case: Case, answer: Output) -> None:
        self.case, self.answer = case, answer
        self.on, self.conventions = active_stages(case.settings), conventions(case.settings)
        #: The answer with ever fewer allowances. A bug in the unlikely tokens moves next to no probability, so first
        #: each token is held to its own value. Then it is held to float32's digits, and then to each cut's threshold.
        self.strict = replace(answer, stray_mass=0.0)
        self.close = replace(self.strict, relative_error=CLOSE_ERROR)
        self.exact = replace(self.close, threshold_error=0.0)
        #: What a cause must fit, where no right sampler does.
        self.digits: Output = replace(answer, relative_error=CLOSE_ERROR)
        if isinstance(answer, Draws):
            self.digits = replace(answer, error_rate=NAMING_ERROR)

    def report(self) -> DoctorReport:
        rights = list(self._fits(self.answer, [()], self.conventions))
        is_right = any(self.strict.fits(each.prediction) for each in rights)
        causes = [] if is_right else self._ranked(self._single_bugs(self.close if rights else self.digits))
        # Short of NaN, arithmetic in fewer bits is only rounding.
        is_rounding = all(each.pitfalls == (SOFTMAX_OVERFLOW.id,) and not each.prediction.is_broken for each in causes)
        if rights and is_rounding:
            best = max(rights, key=lambda each: each.score)
            return self._no_fault_seen(next(each for each in rights if each.is_as_good_as(best)))
        pitfalls = list(dict.fromkeys(cause.pitfalls for cause in causes))
        # Such as [1, 0, 0], which may have been printed with two decimals.
        is_short = isinstance(self.answer, Probabilities) and is_typed(self.answer.values)
        if is_short and Evidence(self.case, Probabilities(self.answer.values, resolution=0.005)).fits():
            return DoctorReport(other_causes=pitfalls, doubts=[_MORE_DIGITS])
        # The wide allowance for any order of roundings is too little against a cause that gives the output's digits.
        if not isinstance(self.answer, Draws) and (
            fits_in_16_bits(self.case, self.answer)
            or (is_rounding and Evidence(self.case, in_16_bits(self.case, self.answer)).fits())
        ):
            return DoctorReport(other_causes=pitfalls, doubts=[ROUNDS_TO_16_BITS])
        return self._fault_seen(causes)

    def _fits(self, answer: Output, tried: Iterable[Hypothesis], under: Iterable[Settings]) -> Iterator[_Fit]:
        for convention, hypothesis in product(under, tried):
            prediction = predict(self.case, hypothesis, convention)
            if answer.fits(prediction) and (score := self._score(prediction)) > -math.inf:
                yield _Fit(hypothesis, convention, prediction, score)

    def _score(self, prediction: Prediction) -> float:
        values, logits = self.answer.values, self.case.logits
        if prediction.is_broken:
            if not np.isfinite(values).all() or not values[1:].any():
                return 0.0
            # The output is one token. A search through NaN ends on token 0, or less often on one of these.
            others = len(logits) - 1, logits.argmax(), logits.argmin(), (logits > 0).argmax()
            return -math.log(len(logits)) if values.argmax() in others else -math.inf
        if isinstance(self.answer, Draws):
            return max(self.answer.log_likelihood(prediction), -1e12)  # A token at a threshold may have no chance.
        allowances = len([*takewhile(lambda each: not each.fits(prediction), (self.exact, self.close, self.strict))])
        return -2 * _STRONG_EVIDENCE * allowances - total_variation(values, prediction.probs)

    def _single_bugs(self, answer: Output) -> Iterator[_Fit]:
        yield from self._fits(answer, hypotheses(CATALOGUE, 1, [self.case.settings]), self.conventions)
        # One random number, used again and again, lands on a token as often as a single draw would.
        right = predict(self.case, (), self.conventions[0])
        if isinstance(self.answer, Draws) and (chance := right.probs[self.answer.values == 1].sum()):
            yield _Fit(CATALOGUE[RESEED_EACH_STEP.id][:1], self.conventions[0], right, math.log(chance))

    def _two_bugs(self) -> Iterator[_Fit]:
        """Only where the answer has enough numbers to rule out a coincidence."""
        if not isinstance(self.answer, Draws) and np.count_nonzero(self.answer.values) >= 3:
            trials = product(self.conventions, hypotheses(CATALOGUE, 2, [self.case.settings]))
            for convention, pair in islice(trials, _WORK // (len(self.case.logits) + _OVERHEAD)):
                yield from self._fits(self.digits, [pair], [convention])

    def _ranked(self, causes: Iterable[_Fit]) -> list[_Fit]:
        """Best first. Among equals, a bug in a stage that is on comes before one that shows under any settings."""

        def order(cause: _Fit) -> tuple[float, bool, bool]:
            first = cause.hypothesis[0]
            return -round(cause.score, 4), first.acts_on(Settings()), first.pitfall != ARGMAX_AFTER_TOP_K.id

        ranked = sorted(causes, key=order)
        return [each for each in ranked if each.is_as_good_as(ranked[0]) or not isinstance(self.answer, Draws)]

    def _fault_seen(self, causes: list[_Fit]) -> DoctorReport:
        answer, evidence, engine = self.answer, Evidence(self.case, self.answer), self.case.settings.preset
        if isinstance(answer, Draws) and (
            answer.total < _FEWEST_DRAWS or (causes and self._is_vague(causes[0], answer))
        ):
            advice = f"Give {max(20, 10 * answer.total):,} draws or more from these logits, or the probabilities."
            return DoctorReport(bugs=[finding(evidence, engine)], doubts=[advice])
        # Among the effects of many settings, one would give a single survivor by chance.
        is_telling = isinstance(answer, Draws) or evidence.survivors > 1 or len(self.on) <= 1
        search = ignored if causes or not is_telling else effects if self.on else acting_when_off
        fitting = search(self.on or (() if causes else COMMON), [evidence.at_error_rate(NAMING_ERROR)])
        if not causes and not fitting:
            causes = self._ranked(islice(self._two_bugs(), 8))
        if not causes:
            blamed = [name for name in self.on if any(name in each.settings for each in fitting)]
            advice = "Check that the settings and the history here are those that your sampler had."
            return DoctorReport(bugs=[finding(evidence, engine, fitting, blamed)], notes=[advice])
        likeliest, *others = dict.fromkeys(cause.pitfalls for cause in causes)
        alike = [cause.hypothesis for cause in causes if cause.pitfalls == likeliest]
        bugs: list[Finding] = [finding(evidence, engine, forms) for forms in zip(*alike, strict=True)]
        notes = [f"It is also what comes out if {each.description}." for each in fitting]
        is_rough = isinstance(answer, Draws) and len(self.on) > 1
        return DoctorReport(bugs=bugs, other_causes=others, notes=notes, doubts=[_ONE_CASE] if is_rough else [])

    def _is_vague(self, cause: _Fit, draws: Draws) -> bool:
        """Whether the cause explains the draws under 20 times better than a setting that is ignored, or than chance."""
        rivals = [predict(self.case, (no_effect(name),)) for name in self.on]
        rivals.append(predict(Case(np.zeros(len(self.case.logits)))))
        return any(
            cause.score - draws.log_likelihood(rival) < 3
            and not total_variation(cause.prediction.probs, rival.probs) <= 0.01
            for rival in rivals
        )

    def _no_fault_seen(self, right: _Fit) -> DoctorReport:
        """Runs each form of each bug, and each setting switched off, beside the right sampler."""
        answer, stated = self.answer, self.conventions[0]
        # Where it takes another convention to make the answer right, a bug under the stated one may be the truth.
        truths = {stated: predict(self.case, (), stated), right.convention: right.prediction}
        bugs = list(hypotheses(CATALOGUE, 1, [right.convention]))
        unseen = [bug for bug in bugs if bug[0].code.is_in_the_draw and isinstance(answer, ProcessedLogits)]
        rivals = list(self._fits(answer, [bug for bug in bugs if bug not in unseen], truths))
        rivals += self._fits(answer, [(no_effect(name),) for name in self.on], [right.convention])
        slack = 0.0 if self.exact.fits(right.prediction) else _FLOAT32_SUM
        still_open = [
            each
            for each in rivals
            if each.is_as_good_as(right) and not each.prediction.is_broken and each.pitfalls != (SOFTMAX_OVERFLOW.id,)
            if not right.is_as_good_as(each) or not self._is_same(each, truths[each.convention], slack)
        ]
        alike = [each for each in rivals if each not in still_open and self._is_same(each, right.prediction, slack)]
        idle = [SPECS[each.hypothesis[0].settings[0]].label for each in alike if not each.pitfalls]
        not_ruled_out = [each.pitfalls for each in still_open if each.pitfalls]
        invisible = [form.pitfall for (form,) in (*(each.hypothesis for each in alike), *unseen) if form.pitfall]
        if not isinstance(answer, Draws) or right.prediction.probs.max() >= 0.999:
            invisible.append(RESEED_EACH_STEP.id)  # No single step shows it.
        elif answer.values.max() == 1:
            not_ruled_out.append((RESEED_EACH_STEP.id,))

        listed = ", ".join(name for name in dict.fromkeys(invisible) if (name,) not in not_ruled_out)
        notes = [f"These bugs would give the same output here: {listed}."] if listed else []
        if needs := self._needs(right, still_open, idle):
            return DoctorReport(other_causes=[*dict.fromkeys(not_ruled_out)], doubts=[needs], notes=notes)
        presets = [name for name in ENGINES if Evidence(self.case, answer).fits((), name)]
        notes = ["That holds for this one case. A bug may show only with other logits or settings.", *notes]
        return DoctorReport(presets=presets, untested=idle, notes=notes)

    def _is_same(self, rival: _Fit, truth: Prediction, threshold_error: float = 0.0) -> bool:
        """Whether the two would look alike in the answer's form, even with every digit of it."""
        if isinstance(self.answer, ProcessedLogits):
            return ProcessedLogits(truth.logits, threshold_error=threshold_error).fits(rival.prediction)
        return Probabilities(truth.probs, resolution=0.0, threshold_error=threshold_error).fits(rival.prediction)

    def _needs(self, right: _Fit, still_open: list[_Fit], idle: list[str]) -> str | None:
        """A sentence that says what would settle the case, unless it is settled."""
        answer, probs, groups = self.answer, right.prediction.probs, {SPECS[name].group for name in self.on}
        if self.on and len(idle) == len(self.on):
            advice = "Try logits that are close but not equal, such as 2, 1, 0."
            if "penalties" in groups:
                advice = "Give a history that holds one of the likeliest tokens."
            elif "cuts" in groups:
                advice = "Try a value that cuts some of these tokens, such as top-k 2 or top-p 0.5."
            return f"Here {' and '.join(idle)} would change nothing. {advice}"
        if not self.on and np.ptp(probs) < 0.01 / len(probs):
            return "These logits give the same output whatever the sampler does. Try ones that differ, such as 4, 2, 0."
        if not still_open:
            return None
        is_settled = np.isnan(right.prediction.borderline(answer.threshold_error, answer.input_error))
        differences = ((each.prediction.probs > 0) != (probs > 0) for each in still_open)
        # Draws miss any unlikely token, so they point at a threshold only if they need its allowance.
        may_be_cut = "cuts" in groups and not (isinstance(answer, Draws) and self.exact.fits(right.prediction))
        if may_be_cut and any(differs.any() and not is_settled[differs].any() for differs in differences):
            return (
                "A token lies within rounding of a cut's threshold, so a right sampler and a faulty one could both "
                "give this. Try other logits, or a cut that keeps fewer tokens."
            )
        if right.convention != self.conventions[0] and any(self._is_same(e, right.prediction) for e in still_open):
            return (
                "Another engine gives this output, and so does a bug in the one that is chosen here. Set the engine "
                "and the order that your sampler has."
            )
        if isinstance(answer, Draws):
            return _more_draws(answer, max(float(np.sqrt(probs * each.prediction.probs).sum()) for each in still_open))
        if answer.threshold_error > THRESHOLD_ERROR:
            return "Its rounding to 16 bits could hide a bug. Run the sampler in float32."
        return _MORE_DIGITS


def _more_draws(draws: Draws, overlap: float) -> str:
    """After n draws, the chance of mistaking one distribution for another is at most their overlap to the power n."""
    count = max(_STRONG_EVIDENCE / max(-math.log(max(overlap, 1e-9)), 1e-12), 2 * draws.total)
    unit = 10 ** int(math.log10(count))
    count = math.ceil(count / unit) * unit
    seen = f"{plural(draws.total, 'draw')} cannot rule out a bug."
    if count > _MOST_DRAWS:
        return f"{seen} Give the probabilities or the processed logits: it would take over {_MOST_DRAWS:,} draws."
    return f"{seen} About {count:,} draws would settle it, or the probabilities."
