"""The slips that people make in decode loops. Each operator gives the nodes that may replace one node.

Several know a variable's role by its name, so the tables here follow the names in `styles`.
"""

import ast
import copy
from collections.abc import Iterator

from benchmarks.loop_mutation.styles import STYLES
from benchmarks.mutation.edits import changed

_MISTAKEN_FOR = {
    "tokens": ("window", "draft"),
    "window": ("tokens", "draft"),
    "draft": ("window",),
    "prompt": ("answer",),
    "answer": ("prompt",),
    "pending": ("reply",),
    "reply": ("pending",),
    "token": ("guess", "pos"),
    "input_ids": ("mask", "attention_mask", "positions", "position_ids"),
    "batch": ("mask", "positions"),
    "mask": ("positions",),
    "positions": ("mask",),
    "attention_mask": ("position_ids", "input_ids"),
    "position_ids": ("attention_mask",),
    "pos": ("n_prompt", "layer"),
    "n_prompt": ("n_ctx", "steps"),
    "n_ctx": ("steps",),
    "n_past": ("n_total",),
    "n_total": ("n_past",),
    "n_batch": ("offset",),
    "past_length": ("max_length",),
    "max_length": ("steps",),
    "lengths": ("width", "last"),
    "last": ("lengths",),
    "width": ("fresh", "steps"),
    "fresh": ("width",),
    "gap": ("width",),
    "seen": ("width",),
    "verified": ("total",),
    "total": ("verified", "target"),
    "step": ("steps", "row"),
    "row": ("step", "index"),
    "index": ("row",),
    "key_cache": ("value_cache",),
    "value_cache": ("key_cache",),
    "cache": ("empty",),
    "kv": ("empty",),
    "grown": ("kv",),
    "running": ("waiting",),
}
_TEXTS = "prompt", "tokens", "window", "pending"
_POSITIONS = "positions", "position_ids", "pos", "n_past", "past_length", "verified", "seen", "lengths"
_MASKS = "mask", "attention_mask"
_CACHE_LISTS = "past_key_values", "new_cache", "grown", "merged"
_OWNERS = "self", "chat", "request"


def _name_read(node: ast.AST) -> str:
    """The variable, the attribute or the string key that a node reads, if any."""
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.Subscript(slice=ast.Constant(str(name)), ctx=ast.Load()):
            return name
        case ast.Attribute(value=ast.Name(id=owner), attr=name, ctx=ast.Load()) if owner in _OWNERS:
            return name
    return ""


def _called(node: ast.AST) -> str:
    """The function or the method that a node calls, if any."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def _filled(node: ast.AST, *templates: str) -> Iterator[ast.AST]:
    return (ast.parse(template.format(f"({ast.unparse(node)})"), mode="eval").body for template in templates)


def _replaced(tree: ast.AST, old: ast.AST, new: ast.AST) -> ast.AST:
    return copy.deepcopy(tree, {id(old): new})


def wrong_variable(node: ast.AST) -> Iterator[ast.AST]:
    """A variable, an attribute or a key replaced by a related one that the same loop has."""
    if isinstance(node, ast.FunctionDef) and node.name in {style.__name__ for style in STYLES}:
        reads = [(name, each) for each in ast.walk(node) if (name := _name_read(each))]
        spellings = {ast.unparse(each): (name, each) for name, each in reads}
        for name, each in reads:
            for other, stand_in in spellings.values():
                if other in _MISTAKEN_FOR.get(name, ()):
                    yield _replaced(node, each, stand_in)


def wrong_axis(node: ast.AST) -> Iterator[ast.AST]:
    """Two neighbouring indices swapped, or an `axis` left to its default."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
        parts = node.slice.elts
        for i in range(len(parts) - 1):
            yield changed(node, slice=changed(node.slice, elts=[*parts[:i], parts[i + 1], parts[i], *parts[i + 2 :]]))
    if isinstance(node, ast.Call):
        yield changed(node, keywords=[each for each in node.keywords if each.arg != "axis"])


def stale_value(node: ast.AST) -> Iterator[ast.AST]:
    """An assignment or a call in a loop that happens only the first time round, or every time but the first."""
    if isinstance(node, ast.For):
        counted = {
            "target": ast.Tuple([ast.Name("turn"), node.target]),
            "iter": next(_filled(node.iter, "enumerate({})")),
        }
        for i, statement in enumerate(node.body):
            if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
                for test in ("turn == 0", "turn > 0"):
                    guarded = ast.If(ast.parse(test, mode="eval").body, [statement], [])
                    yield changed(node, **counted, body=[*node.body[:i], guarded, *node.body[i + 1 :]])


def cut_or_shifted(node: ast.AST) -> Iterator[ast.AST]:
    """A sequence that loses an end or repeats its start, or positions that are shifted or capped."""
    name = _name_read(node)
    if name in _TEXTS or (isinstance(node, ast.Subscript) and _name_read(node.value) == "prompts"):
        yield from _filled(node, "{}[1:]", "{}[:-1]", "{0}[:1] + {0}", "{}[-16:]")
    if name in _POSITIONS:
        yield from _filled(node, "np.add({}, 1)", "np.minimum({}, 15)")
    if name in _MASKS:
        yield from _filled(node, "np.ones_like({})", "np.flip({}, -1)", "1 - {}")


def flipped_slice(node: ast.AST) -> Iterator[ast.AST]:
    """A slice that keeps the other part, or everything, or as many from the other end."""
    if isinstance(node, ast.Slice) and (node.lower or node.upper):
        yield from (changed(node, lower=node.upper, upper=node.lower), ast.Slice())
        match node:
            case ast.Slice(lower=None, upper=ast.Name() as count):
                yield ast.Slice(lower=ast.UnaryOp(ast.USub(), count))
            case ast.Slice(lower=ast.UnaryOp(op=ast.USub(), operand=count), upper=None):
                yield ast.Slice(upper=count)


def spoiled_cache(node: ast.AST) -> Iterator[ast.AST]:
    """Keys and values swapped, or layers in the order of their names or reversed."""
    if isinstance(node, ast.Call) and _called(node) in ("zip", "enumerate"):
        names, *rest = node.args
        if _name_read(names) == "empty":
            swapped = "[list({0})[n ^ 1] for n in range(len({0}))]"
            reversed_layers = "[list({0})[::-1][n ^ 1] for n in range(len({0}))]"
            for new in _filled(names, swapped, reversed_layers, "sorted({})"):
                yield changed(node, args=[new, *rest])
    if _called(node) == "replace":
        yield from _filled(node, "{}.replace('.key', '.value')", "{}.replace('.value', '.key')")


def mislaid_cache(node: ast.AST) -> Iterator[ast.AST]:
    """A cache whose entries are a place out, or whose heads and places are exchanged by a reshape."""
    if _name_read(node) in _CACHE_LISTS:
        for each in ("np.roll(t, 1, 2)", "t.swapaxes(1, 2).reshape(t.shape)"):
            yield from _filled(node, f"{{0}} and [{each} for t in {{0}}]")


def wrong_row(node: ast.AST) -> Iterator[ast.AST]:
    """The first text or layer, or its neighbour, in place of each one's own. The first place, and not the last."""
    if _name_read(node) in ("row", "layer", "index"):
        yield from _filled(node, "0", "{} - 1")
    if _name_read(node) in ("group", "gaps", "lengths", "last", "next_tokens"):
        yield from _filled(node, "{}[::-1]")
    if isinstance(node, ast.Subscript) and _name_read(node.value) == "last":
        yield from _filled(node, "-1")
    if isinstance(node, ast.UnaryOp) and ast.unparse(node) == "-1":
        yield ast.Constant(0)


def shared_state(node: ast.AST) -> Iterator[ast.AST]:
    """A list or a dict that is shared where it should be copied, or an item that is read and not taken."""
    match node:
        case ast.Call(func=ast.Name(id="list" | "dict"), args=[ast.Name() as shared], keywords=[]):
            yield shared
        case ast.Call(func=ast.Attribute(value=shared, attr="copy")):
            yield shared
        case ast.Call(func=ast.Attribute(value=shared, attr="pop"), args=place):
            yield ast.Subscript(shared, place[0] if place else ast.Constant(-1))
        case ast.ListComp(elt=ast.List() as shared, generators=[each]):
            yield from _filled(shared, f"[{{}}] * len({ast.unparse(each.iter)})")


def wrong_order(node: ast.AST) -> Iterator[ast.AST]:
    """Something added at the front and not at the end, or padding on the other side."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np"), attr="append"), args=[first, second]):
            yield changed(node, args=[second, first])
        case ast.Call(func=ast.Attribute(attr="append"), args=[item]):
            yield changed(node, func=changed(node.func, attr="insert"), args=[ast.Constant(0), item])
        case ast.Call(func=ast.Attribute(attr="concatenate" | "hstack"), args=[ast.List(elts=parts)]):
            yield changed(node, args=[ast.List(parts[::-1])])
        case ast.Call(func=ast.Attribute(attr="pad"), args=[padded, widths]):
            yield changed(node, args=[padded, *_filled(widths, "np.flip({}, -1)")])
        case ast.BinOp(op=ast.Add(), right=ast.Name(id="draft")):
            yield changed(node, left=node.right, right=node.left)


def wrong_fill(node: ast.AST) -> Iterator[ast.AST]:
    """Zeros for ones, ones for zeros, or a constant for a count."""
    others = {"ones": "zeros", "zeros": "ones", "ones_like": "zeros_like", "zeros_like": "ones_like"}
    if isinstance(node, ast.Attribute) and node.attr in others:
        yield changed(node, attr=others[node.attr])
    if _called(node) == "arange":
        yield from _filled(node, "np.zeros_like({})", "np.arange(len({}))", "{} + 2")


def wrong_update(node: ast.AST) -> Iterator[ast.AST]:
    """A counter that is set and not advanced or that advances by one, `break` for `continue`, or `%` for `//`."""
    if isinstance(node, ast.AugAssign):
        yield ast.copy_location(ast.Assign([node.target], node.value), node)
        yield changed(node, value=ast.Constant(1))
    if isinstance(node, ast.Break | ast.Continue):
        yield ast.Continue() if isinstance(node, ast.Break) else ast.Break()
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
        yield changed(node, op=ast.Mod() if isinstance(node.op, ast.FloorDiv) else ast.FloorDiv())


def wrong_token(node: ast.AST) -> Iterator[ast.AST]:
    """A chosen token that is fed back off by one, or through an integer type that is too small for it."""
    if _called(node) == "choose":
        yield from _filled(node, "{} + 1", "{} % 256")


def wrong_indent(node: ast.AST) -> Iterator[ast.AST]:
    """The last statement of a block that falls out of it, or the one after a block that falls into it."""
    body = getattr(node, "body", None)
    if isinstance(body, list):
        for i, block in enumerate(body):
            if isinstance(block, ast.For | ast.If) and not block.orelse:
                *kept, final = block.body
                if kept and not isinstance(final, ast.Break | ast.Continue):
                    yield changed(node, body=[*body[:i], changed(block, body=kept), final, *body[i + 1 :]])
                if i + 1 < len(body):
                    longer = changed(block, body=[*block.body, body[i + 1]])
                    yield changed(node, body=[*body[:i], longer, *body[i + 2 :]])


def lost_update(node: ast.AST) -> Iterator[ast.AST]:
    """A new value that goes to a local and not to the attribute, or an update in which the old entries win."""
    match node:
        case ast.Assign(targets=[ast.Attribute(attr=name)]):
            yield changed(node, targets=[ast.Name(name)])
        case ast.Call(func=ast.Attribute(value=old, attr="update"), args=[new]):
            yield changed(node, args=list(_filled(new, f"dict({{}}) | {ast.unparse(old)}")))


def padding_counted(node: ast.AST) -> Iterator[ast.AST]:
    """Positions that count the padding, or a length that is the batch's and not the text's own."""
    if isinstance(node, ast.Call) and _called(node) == "cumsum":
        yield changed(node, args=list(_filled(node.args[0], "np.ones_like({})")))
    if _name_read(node) == "lengths":
        yield from _filled(node, "np.full_like({0}, {0}.max())")


def forgotten_branch(node: ast.AST) -> Iterator[ast.AST]:
    """One arm of a conditional expression left out, or a statement of an `else`."""
    if isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    if isinstance(node, ast.If):
        yield from (changed(node, orelse=node.orelse[:i] + node.orelse[i + 1 :]) for i in range(len(node.orelse)))


OPERATORS = (
    *(wrong_variable, wrong_axis, stale_value, cut_or_shifted),
    *(flipped_slice, spoiled_cache, wrong_row, shared_state),
    *(wrong_order, wrong_fill, wrong_update, wrong_token),
    *(mislaid_cache, wrong_indent, lost_update, padding_counted, forgotten_branch),
)
