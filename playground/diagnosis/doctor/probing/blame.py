"""From a wrong answer to the smallest input that shows it, and to the setting whose code is at fault."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from playground.diagnosis.doctor.answers import Answer, Draws, Fault, Probabilities
from playground.diagnosis.doctor.case import COMMON, PENALTIES, Case
from playground.diagnosis.doctor.causes import Evidence, predict
from playground.diagnosis.doctor.probing.prober import Prober
from playground.diagnosis.doctor.probing.probes import RICH, VALUES, cancelled, varied
from playground.sampling import SPECS, Settings
from playground.sampling.maths import Floats, Mask, log

_ATTEMPTS = 400
#: A crash costs a new process, and an answer by draws costs many requests.
_COSTLY_ATTEMPTS = 25


def shrink(wrong: Sequence[Evidence], prober: Prober, fails: Callable[[Evidence], bool]) -> Evidence:
    evidence = min(wrong, key=lambda e: (len(e.case.sent_settings), len(e.case.logits), len(e.case.history)))
    kind = _kind(evidence.answer)
    attempts = {"hung": 0, "crashed": _COSTLY_ATTEMPTS, Draws.__name__: _COSTLY_ATTEMPTS}.get(kind, _ATTEMPTS)
    candidates = _smaller(evidence.case)
    for _ in range(attempts):
        if (case := next(candidates, None)) is None:
            break
        answer = prober.answer(case)
        if answer is not None and _kind(answer) == kind and fails(smaller := Evidence(case, answer)):
            evidence, candidates = smaller, _smaller(case)
    return evidence


def _kind(answer: Answer) -> str:
    return answer.kind if isinstance(answer, Fault) else type(answer).__name__


def _smaller(case: Case) -> Iterator[Case]:
    top_k, size = case.settings.top_k, len(case.logits)
    yield from (case.with_settings(**{name: None}) for name in case.settings.to_dict())
    for name in (name for name in ("temperature", *PENALTIES) if case.stages > {name}):
        # It may only be shaping the logits on which another setting goes wrong.
        logits = predict(replace(case, settings=Settings.from_dict({name: case.sent_settings[name]}))).logits
        if np.isfinite(logits).all():
            yield replace(case.with_settings(**{name: None}), logits=logits.round(4))
    for name in case.explicit:
        yield replace(case, explicit=tuple(other for other in case.explicit if other != name))
    if not case.settings.logit_bias:  # It names tokens by their ids.
        yield from (
            _with_tokens(case, kept) for kept in _parts(size) if kept.sum() >= max(2, top_k if top_k < size else 0)
        )
    for k in dict.fromkeys([top_k // 2, top_k - 1]) if top_k > 1 else ():
        yield case.with_settings(top_k=k)
    # In a history of repeats, many parts leave the same tokens.
    shorter = (_with_history(case, kept) for kept in _parts(len(case.history)))
    yield from {each.history: each for each in shorter}.values()
    if not np.array_equal(whole := case.logits.round() + 0.0, case.logits) and len(set(whole)) == len(whole):
        yield replace(case, logits=whole)


def _parts(length: int) -> Iterator[Mask]:
    """Without a half, then without a quarter, and so on down to single items, each from the end."""
    for power in reversed(range(max(length - 1, length > 0).bit_length())):
        runs = np.arange(length) >> power
        yield from (runs != run for run in range(runs[-1], -1, -1))


def _with_history(case: Case, is_kept: Mask) -> Case:
    history = tuple(compress(case.history, is_kept))
    return replace(case, history=history, prompt_length=int(is_kept[: case.prompt_length].sum()))


def _with_tokens(case: Case, is_kept: Mask) -> Case:
    rest, new_ids = _with_history(case, is_kept[[*case.history]]), is_kept.cumsum() - 1
    return replace(rest, logits=case.logits[is_kept], history=tuple(new_ids[[*rest.history]].tolist()))


def blame(shown: Evidence, prober: Prober, is_wrong: Callable[[Evidence], bool]) -> list[str]:
    """The settings that the fault in this smallest wrong answer follows. Empty if it is in code that they share."""
    case, answer, on = shown.case, shown.answer, sorted(shown.case.sent_settings)

    def stays(*cases: Case) -> bool:
        return not (answers := prober.ask(*cases, like=answer)) or any(map(is_wrong, answers))

    def stays_when_idle(name: str, *cases: Case) -> bool:
        idle = (each.with_settings(**{name: VALUES[name].idle or len(each.logits)}) for each in cases)
        answers = prober.ask(*idle, like=answer)
        return not answers or any(is_wrong(Evidence(e.case.with_settings(**{name: None}), e.answer)) for e in answers)

    def is_mended_by(name: str) -> bool:
        """Whether the right answer comes once a setting that is off is on, though that answer is the same."""
        is_cancelled = name in PENALTIES and not stays(cancelled(case, name, 0.5), cancelled(case, name, 2))
        return is_cancelled or not stays_when_idle(name, case)

    if on:
        # Only a penalty reads the history. If none is on, the settings that are on only magnify its fault.
        needs_history = case.history and all(SPECS[name].group != "penalties" for name in on)
        if needs_history and not stays(replace(case, history=())) and (mending := [*filter(is_mended_by, PENALTIES)]):
            return mending
        # A failure that also comes when top-k leaves as many tokens is in the code that gets them.
        by_top_k = Case(case.logits, Settings(top_k=int(np.count_nonzero(predict(case).probs))))
        is_cut = isinstance(answer, Fault) and "top_k" not in on and by_top_k.settings.top_k < len(case.logits)
        if is_cut and any(each.answer == answer for each in prober.ask(by_top_k)):
            return []
        # A setting that only sets the fault off does so at any value, even one at which it changes nothing.
        rich = replace(RICH, settings=case.settings)
        idle = [name for name in on if len(on) > 1 and name in COMMON and stays_when_idle(name, case, rich)]
        return [name for name in on if name not in idle] or on

    # Every setting is off, but their code still runs. Only a penalty's reads the history, or fails for want of one.
    other_history = replace(case, history=() if case.history else (0,), prompt_length=0)
    is_penalty = (case.history or isinstance(answer, Fault)) and not stays(other_history)
    suspects = [name for name in (PENALTIES if is_penalty else COMMON) if has(name, prober)]
    names = [*filter(is_mended_by, suspects)]
    if len(names) != 1 and any(map(is_wrong, off := prober.ask(RICH))):
        names = [name for name in suspects if not _acts_rightly(name, _probs(off), prober)]
    # Only the repetition penalty reads the logits' signs.
    signed = (replace(case, logits=case.logits - edge) for edge in (case.logits.max() + 1, case.logits.min() - 1))
    if "repetition_penalty" in (suspects if is_penalty else names) and not all(map(stays, signed)):
        return ["repetition_penalty"]
    # A fault in the code that they share disturbs none of them, or many.
    return names if len(names) == 1 else suspects if is_penalty else []


def has(name: str, prober: Prober) -> bool:
    return bool(prober.ask(RICH.with_settings(**{name: VALUES[name].mild})))


def _acts_rightly(name: str, when_off: Floats, prober: Prober) -> bool:
    """Whether a setting does its own job in a sampler that is wrong with every setting off."""
    # One token, NaN or a crash leaves nothing to act on, unless the setting ends it.
    if np.count_nonzero(when_off) <= 1:
        return all(np.count_nonzero(_probs([each])) <= 1 for each in prober.ask(*varied(name, Settings())))
    answers = prober.ask(case := RICH.with_settings(**{name: VALUES[name].strong}))
    if name not in PENALTIES or not (when_on := _probs(answers)).any():
        return True  # Any fault can upset a cut, which works out probabilities of its own.
    answer = answers[0].answer
    rough = (
        Draws(answer.counts[: len(when_on)])
        if isinstance(answer, Draws)
        else Probabilities(when_on, relative_error=0.1)
    )
    # It may act before the fault: applying it here, and sending the result with it off, then gives the same answer.
    before = _probs(prober.ask(replace(RICH, logits=predict(case).logits)))
    # Or after it, on what comes out with it off. That does not show where the logits lay, so each place is tried.
    after = [replace(case, logits=log(when_off) + shift) for shift in np.arange(-10, 10, 0.25)]
    return not before.any() or any(Evidence(each, rough).fits() for each in (Case(log(before)), *after))


def _probs(answers: Sequence[Evidence]) -> Floats:
    """Those of the first answer for `RICH`, without any filler token. Zeros if it is no distribution."""
    zeros = np.zeros(len(RICH.logits))
    values = answers[0].answer.values if answers and not isinstance(answers[0].answer, Fault) else zeros
    return values[: len(zeros)] if values.min() >= 0 and abs(values.sum() - 1) < 0.01 else zeros
