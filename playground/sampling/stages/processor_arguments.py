"""The numeric keyword arguments of a user's processor, and the slider that each one gets."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeGuard

from playground.errors import PlaygroundError
from playground.sampling.values import Number

#: How far a typed value may go, where the function declares no range.
_LIMIT = 1e9


@dataclass(frozen=True)
class NumericArgument:
    default: float
    #: The lowest value, the highest value and the step.
    slider: tuple[float, float, float]
    #: The values that may be typed.
    kind: Number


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
