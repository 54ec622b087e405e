"""A sampler's wrong answer as a finding. Its symptom claims only what was seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from playground.diagnosis.doctor.answers import (
    NEGLIGIBLE,
    Answer,
    Draws,
    Fault,
    FixedDraw,
    Prediction,
    Probabilities,
    ProcessedLogits,
    divergence,
)
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.causes import Cause, Evidence, predict
from playground.diagnosis.doctor.conventions import as_engine
from playground.diagnosis.report import Finding, capitalised
from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.bugs.penalties import FREQUENCY_SIGN
from playground.sampling import ENGINES, SPECS
from playground.sampling.formatting import number, plural, precise_percent
from playground.sampling.maths import log

#: For the settings whose help gives only the direction of their effect, which a faulty sampler may well have right.
_FORMULAS = {
    "temperature": "Divide the logits by it before the softmax; 0 is greedy.",
    "repetition_penalty": "Divide a used token's logit by it once, or multiply if the logit is negative.",
    "dry_multiplier": "Subtract multiplier * base ** (length - allowed length) from a token that extends a repeat.",
}


@dataclass(frozen=True, kw_only=True)
class SamplerFinding(Finding):
    #: For a headline: the pitfall's id, or what the sampler does.
    name: str


def finding(
    evidence: Evidence, engine: str, causes: Sequence[Cause] = (), settings: Sequence[str] = (), scope: str = ""
) -> SamplerFinding:
    """One wrong answer beside the right one under this engine's conventions. Each of the `causes` gives it.

    The `settings` are those that are blamed. `scope` says where the causes hold, if not everywhere.
    """
    case, answer = evidence.case, evidence.answer
    expected = predict(case, (), as_engine(case.settings, engine))
    symptom = f"with {case.describe_settings()}, {_difference(answer, expected)}"
    described = list(dict.fromkeys(cause.description + scope for cause in causes))
    pitfall = PITFALLS[causes[0].pitfall] if causes and causes[0].pitfall else None
    cause = capitalised("; or ".join(described) or _gap(case, answer, expected) or symptom) + "."
    if pitfall is FREQUENCY_SIGN:
        cause += "".join(f" {name} does this too." for name, each in ENGINES.items() if each.adds_below_zero)
    return SamplerFinding(
        cause,
        id=pitfall.id if pitfall else None,
        name=pitfall.id if pitfall else ", or ".join(described) or symptom,
        fix=pitfall.fix if pitfall else " ".join(map(_definition, settings)),
        # Settings that are on show the fault together. Of those that are off, any one may be at fault.
        setting=(" and " if case.stages else " or ").join(settings) or None,
        input=case.request(),
        expected=expected.probs.tolist(),
        actual=None if isinstance(answer, Fault) else answer.values.tolist(),
        symptom=symptom,
        remark=_remark(answer),
    )


def _gap(case: Case, answer: Answer, expected: Prediction) -> str:
    """What the sampler did to the logits, read back from the two survivors that are furthest from their chances."""
    values = np.zeros(1) if isinstance(answer, Fault) else answer.values
    if len(ids := np.flatnonzero(np.isfinite(values) & (values > 0) & (expected.probs > 0))) < 2:
        return ""
    shares, probs = (each[ids] / each[ids].sum() for each in (values, expected.probs))
    pair = ids[np.argsort((shares - probs) / np.sqrt(probs))[[-1, 0]]]
    before, after, right = (float(x[pair] @ (1, -1)) for x in (case.logits, log(abs(values)), expected.logits))
    if not abs(after - right) > (0.3 if isinstance(answer, Draws) else 0.01) * max(abs(right), 1):
        return ""
    return (
        f"token {pair[0]}'s logit minus token {pair[1]}'s goes in as {before:.3g} and comes out as about {after:.3g}, "
        f"where it should come out as {right:.3g}"
    )


def _definition(name: str) -> str:
    rule = _FORMULAS.get(name, SPECS[name].help)
    return f"Hold {SPECS[name].label} to its definition: {rule[0].lower()}{rule[1:]}"


def _remark(answer: Answer) -> str:
    match answer:
        case Fault(message=message):
            return message
        case Draws(total=total):
            return f"Shares of {plural(total, 'draw')}."
        case Probabilities(values=values) if not np.isfinite(values).all():
            return "Not all of these are finite numbers."
        case Probabilities(values=values) if values.min() < 0:
            return "Some are negative: give probabilities, not logits."
        case Probabilities(values=values, error=error) if abs(values.sum() - 1) > 0.02 + error.sum():
            return f"They sum to {values.sum():.3g}: give the chance that each token really has."
    return ""


def _difference(answer: Answer, expected: Prediction) -> str:
    match answer:
        case Fault(kind=kind):
            return "it gives no answer" if kind in ("hung", "rubbish") else "it fails"
        case _ if not np.isfinite(answer.values).all():
            return "it gives NaN or infinity"
        case FixedDraw():
            return f"it always draws token {answer.values.argmax()}"
        case Draws():
            return _in_draws(answer, expected)
        case ProcessedLogits():
            return _in_logits(answer, expected)
    return _in_probabilities(answer, expected)


def _survivors(count: int, right: int) -> str:
    return f"{plural(count, 'token')} {'survives' if count == 1 else 'survive'} where {right:,} should"


def _in_probabilities(answer: Probabilities, expected: Prediction) -> str:
    values = answer.values
    count, right = int(np.count_nonzero(values > NEGLIGIBLE)), int(np.count_nonzero(expected.logits > -np.inf))
    if values.min() >= 0 and count > right:
        return _survivors(count, right) if answer.zeros_are_exact else f"at least {_survivors(count, right)}"
    if values.min() >= 0 and count < np.count_nonzero(expected.probs > NEGLIGIBLE) and answer.zeros_are_exact:
        return _survivors(count, right)
    # Beyond the allowance, so that a wrong unlikely token is named before a likely one that is only rounded.
    gaps = np.abs(values - expected.probs)
    excess = gaps - answer.error - answer.relative_error * expected.probs
    token = int((excess if excess.max() > 0 else gaps).argmax())
    return f"token {token} gets {values[token]:.4g} where it should get {expected.probs[token]:.4g}"


def _in_logits(answer: ProcessedLogits, expected: Prediction) -> str:
    should_be = expected.logits > -np.inf
    # A low temperature puts the worst token as far down as a stand-in for -inf would.
    alive = ~answer.masked | (should_be & (answer.logits > -1e4) & (np.count_nonzero(answer.masked) == 1))
    if alive.sum() != should_be.sum():
        return _survivors(int(alive.sum()), int(should_be.sum()))
    if np.any(alive != should_be):
        return f"token {int((alive & ~should_be).argmax())} survives where it should be cut"
    ids = np.flatnonzero(alive)
    gaps = answer.logits[ids] - expected.logits[ids]
    shift = gaps[np.abs(gaps - np.median(gaps)).argmin()]
    token = int(ids[np.abs(gaps - shift).argmax()])
    right = number(expected.logits[token] + shift)
    given = number(answer.logits[token])
    return f"token {token} has the logit {given} where, beside the others, it should have {right}"


def _in_draws(answer: Draws, expected: Prediction) -> str:
    if len(impossible := np.flatnonzero((answer.counts > 0) & (expected.logits == -np.inf))):
        return f"it drew token {impossible[0]}, which should be cut"
    # A cut shows in many unlikely tokens together, though each of them could have been missed by chance.
    unseen = answer.counts == 0
    surprise = divergence(np.append(answer.values, 0), np.append(expected.probs, expected.probs[unseen].sum()))
    if (token := int(surprise.argmax())) == len(unseen):
        missed = plural(int(np.count_nonzero(expected.probs[unseen])), "token")
        chance = precise_percent(expected.probs[unseen].sum())
        return f"{missed} with a chance of {chance} together came up in none of {plural(answer.total, 'draw')}"
    drawn = f"{answer.counts[token]:,} of {plural(answer.total, 'draw')}"
    return f"token {token} came up in {drawn}, where its chance is {precise_percent(expected.probs[token])}"
