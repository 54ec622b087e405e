"""A sampler that is a Python function. Its parameters' names say what it is given."""

import inspect
import math
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from playground.diagnosis.doctor.adapters.protocol import Adapter, Reply, excerpt, read_reply, unwrapped
from playground.diagnosis.doctor.answers import Fault
from playground.diagnosis.doctor.case import Case
from playground.errors import PlaygroundError
from playground.sampling import SPECS
from playground.sampling.maths import Floats

_USAGE = (
    "Write it as fn(logits, history, settings), or with keywords, as fn(logits, history, temperature=1.0, top_k=0)."
)
_KNOWN = ("history", "settings", "prompt_length", *SPECS)


@dataclass(frozen=True)
class _Form:
    """How a sampler may want its logits and its history."""

    name: str
    logits: Callable[[Floats], Any]
    history: Callable[[Sequence[int]], Any] = list


def _tensor(values: Any, dtype: type, axes: int) -> Any:
    return sys.modules["torch"].from_numpy(np.array(values, dtype, ndmin=axes))


_ARRAY, _LIST = _Form("a numpy array", np.array), _Form("a list", np.ndarray.tolist)
# The fewest axes first: code for a batch fails on one row, but code for one row can run on a batch and be wrong.
_TENSORS = [
    _Form(f"a tensor of {shape}", partial(_tensor, dtype=np.float32, axes=axes), history)
    for axes, shape in enumerate(("[vocab]", "[1, vocab]", "[1, 1, vocab]"), start=1)
    for history in (list, partial(_tensor, dtype=np.int64, axes=min(axes, 2)))
]


class FunctionAdapter(Adapter):
    def __init__(self, function: Callable[..., Any], timeout: float) -> None:
        super().__init__(timeout)
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            raise PlaygroundError(f"The doctor needs a function, not {excerpt(function)}. {_USAGE}") from None
        named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        if not named:
            raise PlaygroundError(f"The function has no parameter for the logits. {_USAGE}")
        self._function, self._roles = function, _roles(named[1:])
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._takes_request = not self._roles and not self._takes_any and named[0].name != "logits"
        self._form, self._has_answered = _ARRAY, False
        self.declared = [role for role in self._roles if role in SPECS]
        penalties = [name for name in self.declared if SPECS[name].group == "penalties"]
        if penalties and not self._takes_any and "history" not in self._roles:
            self.doubts = [
                f"{' and '.join(penalties)} could not be tested. Name the parameter for the earlier ids history."
            ]
        # Such as temp=0.8: by its default a setting, under a name that the doctor does not know.
        unknown = " or ".join(e.name for e in named[1:] if e.name not in _KNOWN and type(e.default) in (int, float))
        self._unknown = unknown and (
            f"The doctor knows no setting named {unknown}: "
            "it goes by names such as temperature, top_k, top_p and repetition_penalty."
        )
        if unknown and not (self._takes_any or self._takes_request or self.declared or "settings" in self._roles):
            raise PlaygroundError(f"No setting would be tested. {self._unknown}")

    def notes(self, has_failed: bool) -> list[str]:
        """What was made of the parameters with other names."""
        guesses = [(each.name, role) for role, each in self._roles.items() if has_failed and each.name != role]
        notes = [f"The parameter {name} was given the {role}." for name, role in guesses]
        return [*notes, self._unknown] if self._unknown else notes

    def _why_silent(self) -> str:
        return f"It did not return in {self._timeout:g} s. If it is only slow, raise timeout."

    def _replies(self, cases: Sequence[Case]) -> Iterator[Reply]:
        """A sampler that draws gets one case a thousand times in a row, so its arguments are worked out once."""
        with np.errstate(all="ignore"):
            for case, repeats in groupby(cases):
                call = self._bound(case)
                yield from (self._reply(call, len(case.logits)) for _ in repeats)

    def _reply(self, call: Callable[[_Form], Any], vocab_size: int) -> Reply:
        """A function that fails may be written for another form of its arguments, which it then goes on getting."""
        reply, error = _attempt(call, self._form, vocab_size)
        if not isinstance(reply, Fault):
            self._has_answered |= reply is not None
            return reply
        failures = []
        for form in () if self._takes_request else self._forms_after(error):
            other, other_error = _attempt(call, form, vocab_size)
            if not isinstance(other, Fault):
                self._form, self._has_answered = form, True
                return other
            # How far it got in the function. A call that raised nothing got to its end.
            line = next((each.lineno or 0 for each in _frames(other_error)), math.inf)
            failures.append((line, form.name, other.message))
        _, name, message = max(failures, key=lambda failure: failure[0], default=(0, "", reply.message))
        if message == reply.message:
            return reply
        return replace(reply, message=f"{reply.message} It was then given {name}. {message}")

    def _forms_after(self, error: BaseException | None) -> list[_Form]:
        """Tensors are only for a program that has imported PyTorch."""
        if self._form in _TENSORS:
            return _TENSORS[_TENSORS.index(self._form) + 1 :]
        if self._form is _LIST or error is None:
            return []
        lacking = error.name if isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray) else None
        lists = [_LIST] if lacking and hasattr(list, lacking) else []
        may_be_for_torch = not self._has_answered or re.search("Tensor|numpy.ndarray", str(error))
        return lists + _TENSORS if may_be_for_torch and "torch" in sys.modules else lists

    def _bound(self, case: Case) -> Callable[[_Form], Any]:
        """The function with this case's arguments. Each call gets its own copy of them, which it may change."""
        if self._takes_request:
            return lambda form: self._function(case.request())
        roles, settings = self._roles, dict(case.sent_settings)
        if "logit_bias" in settings:
            settings["logit_bias"] = {int(token): bias for token, bias in settings["logit_bias"].items()}
        loose = {} if "settings" in roles else {name: value for name, value in settings.items() if name not in roles}
        if case.history and "history" not in roles and any(SPECS[name].group == "penalties" for name in settings):
            loose["history"] = case.history
        if loose and not self._takes_any:
            return lambda form: NotImplemented
        known = {"history": case.history, "prompt_length": case.prompt_length, "settings": settings, **settings}
        values = {each.name: known[role] if role in known else _off(each) for role, each in roles.items()} | loose
        history = roles["history"].name if "history" in roles else "history"
        by_place = [each.name for each in roles.values() if each.kind is each.POSITIONAL_ONLY]

        def call(form: _Form) -> Any:
            own = _copy(values)
            if history in own:
                own[history] = form.history(case.history)
            placed = [*map(own.pop, by_place)]
            return self._function(form.logits(case.logits), *placed, **own)

        return call


def _attempt(call: Callable[[_Form], Any], form: _Form, vocab_size: int) -> tuple[Reply, BaseException | None]:
    try:
        result = call(form)
    except NotImplementedError:
        return None, None
    except (Exception, SystemExit) as error:
        own = [each for each in _frames(error) if each.filename == _frames(error)[0].filename]
        where = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
        return Fault("failed", f"It raised {excerpt(error)}{where}."), error
    return _as_reply(result, vocab_size), None


def _as_reply(result: Any, vocab_size: int) -> Reply:
    if type(result) is int and 0 <= result < vocab_size:
        return result
    if result is None:
        return Fault("failed", "It returned None. Return the probabilities, or the token that was drawn.")
    if result is NotImplemented:
        return None
    if not isinstance(result, Mapping):
        result = unwrapped(result)
        result = {"token" if isinstance(result, int | float) else "probs": result}
    return read_reply(result, vocab_size)


def _frames(error: BaseException | None) -> list[traceback.FrameSummary]:
    """From the user's function inwards."""
    return [each for each in traceback.extract_tb(error.__traceback__) if each.filename != __file__] if error else []


def _copy(values: dict[str, Any]) -> dict[str, Any]:
    """`copy.deepcopy` would outlast most samplers."""
    return {name: _copy(value) if type(value) is dict else value for name, value in values.items()}


def _off(parameter: inspect.Parameter) -> Any:
    """A default such as temperature=0.8 must not stay in force, but a default of None is the function's own "off"."""
    return None if parameter.default is None else SPECS[parameter.name].off


def _roles(parameters: Sequence[inspect.Parameter]) -> dict[str, inspect.Parameter]:
    """By what each is given. Required parameters with other names get the history and the settings, in that order."""
    names = {parameter.name for parameter in parameters}
    spare = [role for role in ("history", "settings") if role not in names]
    spare = spare[:-1] if names & SPECS.keys() and "settings" in spare else spare
    roles = {}
    for parameter in parameters:
        if parameter.name in _KNOWN:
            roles[parameter.name] = parameter
        elif parameter.default is parameter.empty:
            if not spare:
                raise PlaygroundError(f"The doctor has nothing to pass for the parameter {parameter.name}. {_USAGE}")
            roles[spare.pop(0)] = parameter
    return roles
