"""A user's own function `(input_ids, logits) -> logits`, as a stage of the sampler."""

import functools
import inspect
import logging
import math
import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeGuard

import numpy as np

from playground.errors import PlaygroundError
from playground.sampling.formatting import and_more, number
from playground.sampling.maths import Floats
from playground.sampling.settings import SPECS
from playground.sampling.stage import SamplerContext, Stage, TokenAtStage
from playground.sampling.values import Number

#: How far a typed value may go, where the function declares no range.
_LIMIT = 1e9
ProcessorFunction = Callable[..., Any]
#: For each processor that runs, by name, the values of its numeric arguments.
ProcessorValues = Mapping[str, Mapping[str, float]]
_MAX_MESSAGE = 300
_log = logging.getLogger("playground")


@dataclass(frozen=True)
class NumericArgument:
    default: float
    #: The lowest value, the highest value and the step.
    slider: tuple[float, float, float]
    #: The values that may be typed.
    kind: Number


class ProcessorError(PlaygroundError):
    """A processor raised an exception, or returned something other than logits."""


@dataclass(frozen=True, eq=False)
class Processor:
    name: str
    function: ProcessorFunction
    arguments: Mapping[str, NumericArgument]
    #: The arguments that are passed. The others keep the function's own defaults.
    values: Mapping[str, float] = field(default_factory=dict)
    #: Makes one call, given what identifies its arguments. A server's has a time limit.
    caller: Callable[[Hashable, Callable[[], Floats]], Floats] | None = None
    #: An exception's message goes to the log only, since it may hold a path, or what an earlier visitor typed.
    hides_messages: bool = False

    @property
    def help(self) -> str:
        """The first paragraph of the function's docstring."""
        return " ".join((_unwrapped(self.function).__doc__ or "").strip().split("\n\n")[0].split())

    @property
    def all_values(self) -> dict[str, float]:
        return {name: self.values.get(name, argument.default) for name, argument in self.arguments.items()}

    @property
    def stage(self) -> Stage:
        return Stage(self.name, self.name, _run, self, _reason)

    def for_visitors(self) -> Self:
        """A copy that hides messages, and refuses values past its sliders' ends, since a huge one may keep it busy."""
        arguments = {
            name: replace(each, kind=replace(each.kind, low=each.slider[0], high=each.slider[1]))
            for name, each in self.arguments.items()
        }
        return replace(self, arguments=arguments, hides_messages=True)

    def with_values(self, values: Mapping[str, float]) -> Self:
        for name in values.keys() - self.arguments.keys():
            raise PlaygroundError(f"The processor {self.name} has no numeric argument named {name[:60]!r}.")
        checked = {
            name: self.arguments[name].kind.check(f"{name} of {self.name}", value)
            for name, value in values.items()
            if value != self.arguments[name].default
        }
        return replace(self, values=checked)


def as_processors(functions: Iterable[ProcessorFunction] | ProcessorFunction | None) -> tuple[Processor, ...]:
    """Check and name each function. A second one of the same name gets "_2" added, and so on."""
    if functions is None:
        return ()
    if isinstance(functions, str | bytes | Mapping) or not isinstance(functions, Iterable):
        functions = [functions]  # type: ignore[list-item]
    processors: dict[str, Processor] = {}
    for function in functions:
        own_name = name = _checked_name(function)
        count = 1
        while name in processors:
            count += 1
            name = f"{own_name}_{count}"
        processors[name] = Processor(name, function, numeric_arguments(function))
    return tuple(processors.values())


def processor_stages(functions: Iterable[ProcessorFunction] | None) -> list[Stage]:
    return [processor.stage for processor in as_processors(functions)]


def running_stages(offered: Iterable[Processor], wanted: ProcessorValues) -> list[Stage]:
    """The stages of the `wanted` processors, in the order offered. A request can only name them, never supply one."""
    by_name = {processor.name: processor for processor in offered}
    for name in wanted.keys() - by_name.keys():
        raise PlaygroundError(
            f"This page has no processor named {name[:60]!r}. Reload the page to go on without it, "
            "or start Logit Playground with its --plugin."
        )
    return [processor.with_values(wanted[name]).stage for name, processor in by_name.items() if name in wanted]


def recorded_stages(offered: Iterable[Processor], recorded: ProcessorValues) -> list[Stage]:
    """The stages of a saved run's processors. One that the server cannot run as recorded says so when it is reached."""
    try:
        return running_stages(offered, recorded)
    except PlaygroundError:

        def refuse(logits: Floats, value: Any, context: SamplerContext) -> Floats:
            raise PlaygroundError(f"This page cannot run {' and '.join(recorded)} as recorded, so there is no chart.")

        return [Stage(name, name, refuse) for name in recorded]


def describe_exception(error: BaseException, code_file: str | None, with_message: bool = True) -> str:
    """The exception's type and message, and the last line of `code_file` that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == code_file]
    place = f" at line {lines[-1]} of {Path(code_file).name}" if lines and code_file else ""
    message = str(error)[:_MAX_MESSAGE].strip().rstrip(".") if with_message else ""
    return f"{type(error).__name__}{place}{f': {message}' if message else ''}"


def _unwrapped(function: Any) -> Any:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return function


def _checked_name(function: Any) -> str:
    if not callable(function):
        raise PlaygroundError(f"A processor is a function of (input_ids, logits), not {function!r:.60}.")
    inner = _unwrapped(function)
    name = str(getattr(inner, "__name__", type(inner).__name__))
    if inspect.isclass(inner):
        raise PlaygroundError(f"The processor {name} is a class. Pass an instance of it: {name}(...).")
    if name in SPECS:
        raise PlaygroundError(f"A setting is already named {name}. Give the processor another name, as my_{name}.")
    try:
        inspect.signature(function).bind(None, None)
    except TypeError as error:
        raise PlaygroundError(f"The processor {name} must be callable as {name}(input_ids, logits): {error}.") from None
    except ValueError:
        pass  # A compiled function may not tell its signature.
    return name


def _run(logits: Floats, processor: Processor, context: SamplerContext) -> Floats:
    if processor.caller is None:
        return _call(logits, processor, context)
    arguments = context.history.tobytes(), frozenset(processor.values.items())
    try:
        return processor.caller(arguments, lambda: _call(logits, processor, context))
    except ProcessorError as error:
        if processor.hides_messages and error.__cause__:
            _log.warning("%s It said: %.300s", error, error.__cause__)
        raise


def _call(logits: Floats, processor: Processor, context: SamplerContext) -> Floats:
    try:
        returned = processor.function(context.history.copy(), logits.copy(), **processor.values)
    except (Exception, SystemExit) as error:
        inner = inspect.unwrap(_unwrapped(processor.function))
        code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
        cause = describe_exception(error, code.co_filename if code else None, not processor.hides_messages)
        raise ProcessorError(f"The processor {processor.name} raised {cause}.") from error
    return _checked_result(processor.name, returned, logits)


def _checked_result(name: str, returned: Any, given: Floats) -> Floats:
    def refuse(what: str) -> ProcessorError:
        return ProcessorError(f"The processor {name} returned {what}")

    if returned is None:
        raise refuse("None. End it with `return logits`.")
    try:
        array = np.asarray(returned)
    except (TypeError, ValueError, RuntimeError) as error:
        raise refuse(f"a {type(returned).__name__} that is not an array of numbers: {error}") from None
    if array.dtype.kind not in "fiu":
        raise refuse(f"a {type(returned).__name__} of {array.dtype}, where logits are numbers.")
    if array.shape != given.shape:
        raise refuse(f"the shape {list(array.shape)}. It must be {list(given.shape)}, as the logits that it was given.")
    logits = array.astype(np.float64)  # A copy, since the function may write to its array again.
    if not logits.max() < np.inf:
        wrong = np.flatnonzero(np.isnan(logits) | (logits == np.inf))
        which = f"token {wrong[0]}{and_more(len(wrong) - 1)}"
        advice = "Logits must be finite, or -inf for a ban."
        if cut := np.count_nonzero(given == -np.inf):
            advice += f" {cut:,} of those that it was given were already -inf, and 0 * -inf and -inf - -inf are NaN."
        raise refuse(f"{'NaN' if np.isnan(logits[wrong[0]]) else '+inf'} for {which}. {advice}")
    return logits


def _reason(case: TokenAtStage) -> str:
    values = ", ".join(f"{name} {value:g}" for name, value in case.value.all_values.items())
    change = f"its logit of {number(case.result.before[case.token])} is set to -∞" if case.is_cut else case.moved
    return f"with {values}, {change}" if values else change


def numeric_arguments(function: Callable[..., Any]) -> dict[str, NumericArgument]:
    """The arguments after `input_ids` and `logits` whose default is a finite number."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return {}
    with suppress(Exception):  # An annotation written as text may name something that is not imported.
        signature = inspect.signature(function, eval_str=True)
    taken = signature.bind(None, None).arguments
    return {
        name: _argument(parameter)
        for name, parameter in signature.parameters.items()
        if name not in taken and parameter.kind != parameter.POSITIONAL_ONLY and _is_number(parameter.default)
    }


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _argument(parameter: inspect.Parameter) -> NumericArgument:
    """`Annotated[float, (low, high)]` or `(low, high, step)` declares the range. Otherwise the default suggests one."""
    annotation = parameter.annotation
    whole = isinstance(parameter.default, Integral) and getattr(annotation, "__origin__", annotation) is not float
    default = int(parameter.default) if whole else float(parameter.default)
    declared = next((each for each in getattr(annotation, "__metadata__", ()) if isinstance(each, tuple)), None)
    if declared is None:
        high = _round_up(2 * abs(default)) if default else 10
        low = -high if default < 0 or (default == 0 and not whole) else 0
        limit = max(_LIMIT, high)
        return NumericArgument(default, (low, high, _step(high, whole)), Number(-limit, limit, whole))
    is_range = len(declared) in (2, 3) and all(map(_is_number, declared)) and declared[0] < declared[1]
    if not is_range or not declared[0] <= default <= declared[1] or min(declared[2:], default=1) <= 0:
        raise PlaygroundError(
            f"The range of the argument {parameter.name} must be (low, high) or (low, high, step) around its "
            f"default of {default:g}, not {declared!r}."
        )
    low, high, step = map(float, (*declared, _step(declared[1] - declared[0], whole))[:3])
    return NumericArgument(default, (low, high, step), Number(low, high, whole))


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    exponent = math.floor(math.log10(value))
    return next(rounded for first in (1, 2, 5, 10) if (rounded := float(f"{first}e{exponent}")) >= value)


def _step(span: float, whole: bool) -> float:
    return 1 if whole else float(f"1e{math.floor(math.log10(span)) - 2}")
