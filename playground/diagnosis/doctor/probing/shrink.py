"""Making a failing case as small as it can be while it still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from playground.diagnosis.doctor.answers import Answer, Draws, Fault
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.hypotheses.search import Evidence

_ATTEMPTS = 400
#: A crash costs a new process, and an answer by draws costs many requests.
_COSTLY_ATTEMPTS = 25


def shrink(wrong: list[Evidence], ask: Callable[[Case], Answer | None], fails: Callable[[Evidence], bool]) -> Evidence:
    evidence = min(wrong, key=lambda each: each.case.size)
    kind = _kind(evidence.answer)
    attempts = {"hung": 0, "crashed": _COSTLY_ATTEMPTS, Draws.__name__: _COSTLY_ATTEMPTS}.get(kind, _ATTEMPTS)
    candidates = _smaller(evidence.case)
    for _ in range(attempts):
        if (case := next(candidates, None)) is None:
            break
        answer = ask(case)
        if answer is not None and _kind(answer) == kind and fails(smaller := Evidence(case, answer)):
            evidence, candidates = smaller, _smaller(case)
    return evidence


def _kind(answer: Answer) -> str:
    return answer.kind if isinstance(answer, Fault) else type(answer).__name__


def _smaller(case: Case) -> Iterator[Case]:
    settings = case.settings
    yield from map(case.without, settings.to_dict())
    for name in case.explicit:
        yield replace(case, explicit=tuple(other for other in case.explicit if other != name))
    if not settings.logit_bias:  # It names tokens by their ids.
        for dropped in _runs(len(case.logits)):
            if len(case.logits) - len(dropped) >= max(2, settings.top_k if settings.top_k < len(case.logits) else 0):
                yield _without_tokens(case, dropped)
    for k in dict.fromkeys([settings.top_k // 2, settings.top_k - 1]) if settings.top_k > 1 else ():
        yield replace(case, settings=settings.replace(top_k=k))
    for dropped in _runs(len(case.history)):
        yield _without_places(case, set(dropped))
    if not np.array_equal(whole := case.logits.round() + 0.0, case.logits) and len(set(whole)) == len(whole):
        yield replace(case, logits=whole)


def _runs(length: int) -> Iterator[range]:
    """Halves, then quarters, and so on down to single items, each from the end."""
    for power in reversed(range(max(length - 1, length > 0).bit_length())):
        size = 2**power
        yield from (range(start, min(start + size, length)) for start in reversed(range(0, length, size)))


def _without_places(case: Case, places: set[int]) -> Case:
    history = tuple(token for place, token in enumerate(case.history) if place not in places)
    return replace(case, history=history, prompt_length=len(set(range(case.prompt_length)) - places))


def _without_tokens(case: Case, tokens: range) -> Case:
    case = _without_places(case, {place for place, token in enumerate(case.history) if token in tokens})
    history = tuple(token - len(tokens) if token >= tokens.stop else token for token in case.history)
    return replace(case, logits=np.delete(case.logits, tokens), history=history)
