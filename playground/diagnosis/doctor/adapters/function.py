"""A sampler that is a Python function. Its parameters' names say what it is given."""

import inspect
import math
import queue
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from playground.diagnosis.doctor.adapters.forms import ARRAY, Form, forms_after
from playground.diagnosis.doctor.adapters.protocol import Reply, excerpt, read_reply
from playground.diagnosis.doctor.answers import Fault
from playground.errors import PlaygroundError
from playground.sampling import SPECS

_USAGE = (
    "Write it as fn(logits, history, settings), or with keywords, as fn(logits, history, temperature=1.0, top_k=0)."
)
_KNOWN = ("history", "settings", "prompt_length", *SPECS)


class FunctionAdapter:
    def __init__(self, function: Callable[..., Any], timeout: float) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            raise PlaygroundError(f"The doctor needs a function, not {excerpt(function)}. {_USAGE}") from None
        self._function = function
        self._timeout = timeout
        self._takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        if not named:
            raise PlaygroundError(f"The function has no parameter for the logits. {_USAGE}")
        self._roles = _roles(named[1:])
        self._takes_request = not self._roles and not self._takes_any and named[0].name != "logits"
        self._form, self._has_answered = ARRAY, False
        #: Such as temp=0.8: by its default a setting, under a name that the doctor does not know.
        self._unknown = [
            each.name for each in named[1:] if each.name not in _KNOWN and type(each.default) in (int, float)
        ]
        has_settings = self._takes_any or any(role == "settings" or role in SPECS for _, role in self._roles)
        if self._unknown and not has_settings and not self._takes_request:
            raise PlaygroundError(f"No setting would be tested. {self._unknown_names()}")

    @property
    def named_settings(self) -> list[str]:
        """The settings that have a parameter of their own."""
        return [role for _, role in self._roles if role in SPECS]

    @property
    def needs(self) -> str | None:
        """What keeps a setting that it names from being tested, if anything does."""
        penalties = [name for name in self.named_settings if SPECS[name].group == "penalties" and name != "logit_bias"]
        if penalties and not self._takes_any and all(role != "history" for _, role in self._roles):
            return f"{' and '.join(penalties)} could not be tested. Name the parameter for the earlier ids history."
        return None

    def _unknown_names(self) -> str:
        return (
            f"The doctor knows no setting named {' or '.join(self._unknown)}: "
            "it goes by names such as temperature, top_k, top_p and repetition_penalty."
        )

    def notes(self, has_failed: bool) -> list[str]:
        """What was made of the parameters with other names."""
        guesses = [(each.name, role) for each, role in self._roles if has_failed and each.name != role]
        notes = [f"The parameter {name} was given the {role}." for name, role in guesses]
        if self._unknown:
            notes.append(self._unknown_names())
        return notes

    def ask(self, requests: Sequence[Mapping[str, Any]]) -> list[Reply]:
        """In a thread, which is left behind if the function never returns."""
        replies: list[Reply] = []
        done: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        given_up = threading.Event()

        def work() -> None:
            try:
                with np.errstate(all="ignore"):
                    for reply in self._replies(requests):
                        replies.append(reply)
                        if isinstance(reply, Fault) or given_up.is_set():
                            break
            except BaseException as error:  # Such as pytest's own outcomes, which are the caller's to see.
                done.put(error)
            else:
                done.put(None)

        threading.Thread(target=work, daemon=True).start()
        try:
            answered = -1
            while answered < (answered := len(replies)):
                try:
                    error = done.get(timeout=self._timeout)
                except queue.Empty:
                    continue
                if error:
                    raise error
                return replies
        finally:
            given_up.set()
        return [
            *replies,
            Fault("hung", f"It did not return in {self._timeout:g} s. If it is only slow, raise timeout."),
        ]

    def _replies(self, requests: Sequence[Mapping[str, Any]]) -> Iterator[Reply]:
        """A sampler that draws gets one request a thousand times in a row, so its arguments are worked out once."""
        for request, repeats in groupby(requests):
            call = self._bound(request)
            yield from (self._reply(call, len(request["logits"])) for _ in repeats)

    def _reply(self, call: Callable[[Form], Any], vocab_size: int) -> Reply:
        """A function that fails may be written for another form of its arguments, which it then goes on getting."""
        reply, error = _attempt(call, self._form, vocab_size)
        if isinstance(reply, Fault) and not self._takes_request:
            others = forms_after(self._form, error, self._has_answered)
            failures = []
            for form in others:
                other, other_error = _attempt(call, form, vocab_size)
                if not isinstance(other, Fault):
                    self._form, self._has_answered = form, True
                    return other
                failures.append((_line_reached(other_error), form, other))
            if failures:
                _, form, furthest = max(failures, key=itemgetter(0))
                if furthest.message != reply.message:
                    return replace(reply, message=f"{reply.message} It was then given {form.name}. {furthest.message}")
        self._has_answered |= reply is not None and not isinstance(reply, Fault)
        return reply

    def _bound(self, request: Mapping[str, Any]) -> Callable[[Form], Any]:
        """The function with this request's arguments. Each call gets its own copy of them, which it may change."""
        if self._takes_request:
            return lambda form: self._function(_copy(request))
        roles, settings = {role for _, role in self._roles}, dict(request["settings"])
        if "logit_bias" in settings:
            settings["logit_bias"] = {int(token): bias for token, bias in settings["logit_bias"].items()}
        loose = {} if "settings" in roles else {name: value for name, value in settings.items() if name not in roles}
        if request["history"] and "history" not in roles and any(SPECS[n].group == "penalties" for n in settings):
            loose["history"] = list(request["history"])
        if loose and not self._takes_any:
            return lambda form: NotImplemented

        known = {"history": list(request["history"]), "prompt_length": request.get("prompt_length", 0)}
        known |= {"settings": settings, **settings}
        values = {each.name: known[role] if role in known else _off(each) for each, role in self._roles} | loose
        histories = [name for name, value in values.items() if type(value) is list]
        dicts = [name for name, value in values.items() if type(value) is dict]
        by_place = [each.name for each, _ in self._roles if each.kind is each.POSITIONAL_ONLY]
        logits = np.array(request["logits"])

        def call(form: Form) -> Any:
            own = values.copy()
            for name in histories:
                own[name] = form.history(own[name])
            for name in dicts:
                own[name] = _copy(own[name])
            placed = [*map(own.pop, by_place)]
            return self._function(form.logits(logits), *placed, **own)

        return call


def _attempt(call: Callable[[Form], Any], form: Form, vocab_size: int) -> tuple[Reply, BaseException | None]:
    try:
        result = call(form)
    except NotImplementedError:
        return None, None
    except (Exception, SystemExit) as error:
        return Fault("failed", f"It raised {excerpt(error)}."), error
    return _as_reply(result, vocab_size), None


def _as_reply(result: Any, vocab_size: int) -> Reply:
    if type(result) is int and 0 <= result < vocab_size:
        return result
    if result is None:
        return Fault("failed", "It returned None. Return the probabilities, or the token that was drawn.")
    if result is NotImplemented:
        return None
    if not isinstance(result, Mapping):
        result = result.tolist() if hasattr(result, "tolist") else result
        while isinstance(result, list) and len(result) == 1:  # A batch of one, or a draw as torch.multinomial gives it.
            result = result[0].tolist() if hasattr(result[0], "tolist") else result[0]
        result = {"token" if isinstance(result, int | float) else "probs": result}
    return read_reply(result, vocab_size)


def _line_reached(error: BaseException | None) -> float:
    """How far a call got in the user's function. One that raised nothing got to its end."""
    frames = traceback.extract_tb(error.__traceback__) if error else []
    return next((frame.lineno or 0 for frame in frames if frame.filename != __file__), math.inf)


def _copy(value: Any) -> Any:
    """A deep copy of arguments, whose lists hold only numbers or text. `copy.deepcopy` would outlast most samplers."""
    if type(value) is dict:
        return {name: _copy(each) for name, each in value.items()}
    return value.copy() if type(value) is list else value


def _off(parameter: inspect.Parameter) -> Any:
    """A default such as temperature=0.8 must not stay in force, but a default of None is the function's own "off"."""
    return None if parameter.default is None else SPECS[parameter.name].off


def _roles(parameters: Sequence[inspect.Parameter]) -> list[tuple[inspect.Parameter, str]]:
    """Required parameters with other names get the history and the settings, in that order."""
    names = {parameter.name for parameter in parameters}
    spare = [role for role in ("history", "settings") if role not in names]
    spare = spare[:-1] if names & SPECS.keys() and "settings" in spare else spare
    roles = []
    for parameter in parameters:
        if parameter.name in _KNOWN:
            roles.append((parameter, parameter.name))
        elif parameter.default is parameter.empty:
            if not spare:
                raise PlaygroundError(f"The doctor has nothing to pass for the parameter {parameter.name}. {_USAGE}")
            roles.append((parameter, spare.pop(0)))
    return roles
