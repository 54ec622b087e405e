"""What Python prints for dicts, tuples, `torch.topk` and API clients' objects. It is parsed, and never run."""

import ast
import math
import re
import warnings
from typing import Any

from playground.errors import PlaygroundError

#: Python's parser needs some hundred bytes of memory for each character.
_MAX_LENGTH = 4 * 2**20
_ITEM = r"""(?:[\w.]++\()?(?:[-+\w.]++|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")\)??"""
_SIGNS = re.compile(
    rf"\(\s*+\w++=|\{{\s*+(?:'|{_ITEM}\s*+:)|[\[(]\s*+['\"]"  # keyword arguments, a dict, or text in brackets
    rf"|\({_ITEM}, ?{_ITEM}(?:, ?{_ITEM}){{0,2}}\)(?:[,\s]++\(|\])"  # a short tuple in a list
    r"|\(tensor\([-\d]"  # a tuple of single numbers in tensors
)
_LABEL = re.compile(r"\A\s*+[^\W\d][\w -]{0,40}+[:=]\s*+")
_OBJECT = re.compile(r", grad_fn=<\w++>")
_CONSTANTS = {"inf": math.inf, "Infinity": math.inf, "nan": math.nan, "NaN": math.nan}


def parse_literals(text: str) -> list[Any] | None:
    """The values that the text prints, as JSON would hold them. None if it is not such a print."""
    if len(text) > _MAX_LENGTH or not _SIGNS.search(text[:2000]):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(_OBJECT.sub("", _LABEL.sub("", text)).strip()).body
        if all(isinstance(statement, ast.Expr) for statement in statements):
            return [_value(statement.value) for statement in statements if isinstance(statement, ast.Expr)]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    return None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Name(id=name):
            return _CONSTANTS.get(name, name)
        case ast.Attribute(attr=name):
            return name
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return without_twins([(str(_value(key)), _value(item)) for key, item in zip(keys, values, strict=True)])
        case ast.Call(args=[only]):  # tensor([1.5], device='cpu') or np.float32(1.5)
            return _value(only)
        case ast.Call(args=[], keywords=keywords):
            return {str(keyword.arg): _value(keyword.value) for keyword in keywords}
    raise ValueError("not a literal")


def without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise PlaygroundError("An object has the same key twice, so one value would be lost. Keep one.")
    return members
