"""Small mechanical edits to a function's syntax tree. Each operator gives the nodes that may replace one node."""

import ast
import copy
from collections.abc import Callable, Iterator, Sequence

from benchmarks.mutation.styles import OFF

Operator = Callable[[ast.AST], Iterator[ast.AST]]

_COMPARISONS = {
    ast.Lt: (ast.LtE, ast.Gt),
    ast.LtE: (ast.Lt, ast.GtE),
    ast.Gt: (ast.GtE, ast.Lt),
    ast.GtE: (ast.Gt, ast.LtE),
    ast.Eq: (ast.NotEq, ast.LtE),
    ast.NotEq: (ast.Eq,),
}
_ARITHMETIC = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}
_NAMES = {"max": "min", "min": "max", "argmax": "argmin", "minimum": "maximum", "sum": "max", "set": "list"}


def changed(node: ast.AST, **fields: object) -> ast.AST:
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def comparison(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Compare):
        yield from (changed(node, ops=[op(), *node.ops[1:]]) for op in _COMPARISONS.get(type(node.ops[0]), ()))


def arithmetic(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in _ARITHMETIC:
        yield changed(node, op=_ARITHMETIC[type(node.op)]())
    if isinstance(node, ast.BoolOp):
        yield changed(node, op=ast.Or() if isinstance(node.op, ast.And) else ast.And())


def off_by_one(node: ast.AST) -> Iterator[ast.AST]:
    is_number = isinstance(node, ast.Constant) and type(node.value) is int
    if is_number or (isinstance(node, ast.Name) and node.id == "top_k"):
        yield from (ast.BinOp(node, op, ast.Constant(1)) for op in (ast.Add(), ast.Sub()))


def dropped_operand(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    if isinstance(node, ast.BoolOp):
        yield from node.values
    if isinstance(node, ast.UnaryOp):
        yield node.operand
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("min", "max"):
        yield from node.args


def other_function(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Name) and node.id in _NAMES:
        yield changed(node, id=_NAMES[node.id])
    if isinstance(node, ast.Attribute) and node.attr in _NAMES:
        yield changed(node, attr=_NAMES[node.attr])


def statements(node: ast.AST) -> Iterator[ast.AST]:
    """One statement dropped, doubled, or swapped with the next, and an `if` that is always taken."""
    body = getattr(node, "body", None)
    if isinstance(body, list):
        for i, statement in enumerate(body):
            yield changed(node, body=[*body[:i], ast.Pass(), *body[i + 1 :]])
            yield changed(node, body=[*body[:i], statement, *body[i:]])
            if i + 1 < len(body):
                yield changed(node, body=[*body[:i], body[i + 1], statement, *body[i + 2 :]])
    if isinstance(node, ast.If):
        yield changed(node, test=ast.Constant(True))


def _filled(template: str, node: ast.AST) -> ast.AST:
    return ast.parse(template.format(f"({ast.unparse(node)})"), mode="eval").body


def _reads(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Name) and node.id in names and isinstance(node.ctx, ast.Load)


def other_setting(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Name) and _reads(node, *OFF):
        names = list(OFF)
        yield changed(node, id=names[names.index(node.id) - 1])


def spoiled_setting(node: ast.AST) -> Iterator[ast.AST]:
    """A setting that is clamped, rounded or slightly scaled."""
    if _reads(node, "top_k"):
        yield from (_filled(template, node) for template in ("min({}, 64)", "{} % 256"))
    elif _reads(node, *OFF):
        templates = "abs({})", "round({}, 1)", "{} * 0.95", "min({}, 1.5)", "max({}, 0.05)"
        yield from (_filled(template, node) for template in templates)


def spoiled_input(node: ast.AST) -> Iterator[ast.AST]:
    if _reads(node, "history"):
        templates = "{}[1:]", "{}[:-1]", "{}[-16:]", "[t for t in {} if t]"
        yield from (_filled(template, node) for template in templates)
    if _reads(node, "logits"):
        yield from (_filled(template, node) for template in ("np.clip({}, -50, 50)", "({0} - {0}.max())", "{}[:-1]"))


def swapped_operands(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div):
        yield changed(node, left=node.right, right=node.left)
    if isinstance(node, ast.Call) and len(node.args) >= 2:
        yield changed(node, args=[*node.args[:-2], node.args[-1], node.args[-2]])


def extra_condition(node: ast.AST) -> Iterator[ast.AST]:
    """A step that is skipped when something unrelated holds, as a stray `elif` or a shortcut does."""
    if isinstance(node, ast.If):
        for condition in ("top_k == 0", "temperature == 1", "len(history) > 0", "len(logits) > 2"):
            yield changed(node, test=_filled("{} and " + condition, node.test))


#: Those that suit any code, and not only a sampler's.
GENERAL_OPERATORS = comparison, arithmetic, off_by_one, dropped_operand, other_function, statements
OPERATORS: tuple[Operator, ...] = (
    *GENERAL_OPERATORS,
    *(other_setting, spoiled_setting, spoiled_input, swapped_operands, extra_condition),
)


def mutants(source: str, operators: Sequence[Operator] = OPERATORS) -> list[str]:
    """Every distinct source that one edit makes of this one. The signature is never edited."""

    def variants(node: ast.AST) -> Iterator[ast.AST]:
        for operator in operators:
            yield from operator(node)
        for name, value in ast.iter_fields(node):
            if isinstance(value, ast.AST) and not isinstance(value, ast.arguments):
                yield from (changed(node, **{name: new}) for new in variants(value))
            for i, item in enumerate(value if isinstance(value, list) else ()):
                if isinstance(item, ast.AST):
                    yield from (changed(node, **{name: [*value[:i], new, *value[i + 1 :]]}) for new in variants(item))

    function = ast.parse(source).body[0]
    texts = dict.fromkeys(ast.unparse(variant) for variant in variants(function))
    return [text for text in texts if text != ast.unparse(function)]
