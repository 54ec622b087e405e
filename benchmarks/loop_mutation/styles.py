"""Right decode loops in several styles. Their source is what gets edited.

Each takes the session, its prompts, an empty past for one text, the outputs to ask for (the logits, then a present for
each past), the number of steps, and `choose`, which picks a token from a row of logits and is never edited.
"""

# ruff: noqa: ANN001, ANN201, ANN202

import ast
import copy
from collections.abc import Iterator

import numpy as np

from benchmarks.mutation.edits import changed


def whole_text_again(session, prompts, empty, outputs, steps, choose):
    ids = np.asarray(prompts[0]).reshape(1, -1)
    for _ in range(steps):
        feed = {"input_ids": ids, "attention_mask": np.ones(ids.shape, "int64")}
        feed["position_ids"] = np.expand_dims(np.arange(ids.shape[1]), 0)
        scores = session.run(outputs[:1], feed | empty)[0]
        ids = np.append(ids, [[choose(scores[0][-1])]], axis=1)


def prefill_then_decode(session, prompts, empty, outputs, steps, choose):
    (context,) = prompts
    n = len(context)
    feed = {"input_ids": [context], "attention_mask": [[1] * n], "position_ids": [list(range(n))]}
    scores, *past = session.run(outputs, {key: np.array(value) for key, value in feed.items()} | empty)
    generated = [choose(scores[0, n - 1])]
    for i in range(steps - 1):
        feed = dict(zip(empty, past, strict=False))
        feed["input_ids"] = np.array([[generated[-1]]])
        feed["position_ids"] = np.array([[n + i]])
        feed["attention_mask"] = np.ones((1, n + len(generated)), np.int64)
        scores, *past = session.run(outputs, feed)
        generated.append(choose(scores[0, 0]))


def flat_tensors(session, prompts, empty, outputs, steps, choose):
    def dense_tensor(values):
        return np.array(values, np.int64).reshape(1, len(values))

    ids = list(prompts[0])
    attention, places = [], []
    container = empty.copy()
    for _ in range(steps):
        for _id in ids:
            places.append(len(attention))
            attention.append(1)
        container["input_ids"] = dense_tensor(ids)
        container["attention_mask"] = dense_tensor(attention)
        container["position_ids"] = dense_tensor(places)
        results = session.run(outputs, container)
        vocab = results[0].shape[2]
        start = (len(ids) - 1) * vocab
        ids = [choose(results[0].flatten()[start : start + vocab])]
        places.clear()
        for layer in range(len(empty) // 2):
            container[f"past_key_values.{layer}.key"] = results[2 * layer + 1]
            container[f"past_key_values.{layer}.value"] = results[2 * layer + 2]


def chunked_stream(session, prompts, empty, outputs, steps, choose):
    class Decoder:
        def __init__(self) -> None:
            self.past = empty
            self.cursor = 0

        def push(self, piece):
            start = self.cursor
            self.cursor += len(piece)
            places = np.arange(start, self.cursor)
            attention = np.ones(self.cursor, np.int64)
            feed = {"input_ids": piece, "position_ids": places, "attention_mask": attention}
            results = session.run(outputs, self.past | {key: np.atleast_2d(value) for key, value in feed.items()})
            self.past = dict(zip(empty, results[1:], strict=False))
            return results[0][0, -1]

    def stream(context):
        decoder = Decoder()
        for begin in range(0, len(context), 5):
            scores = decoder.push(context[begin : begin + 5])
        for remaining in reversed(range(steps)):
            picked = choose(scores)
            yield picked
            if remaining:
                scores = decoder.push([picked])

    return list(stream(prompts[0]))


def left_padded_requests(session, prompts, empty, outputs, steps, choose):
    longest = max(map(len, prompts))
    ids = np.array([[0] * (longest - len(context)) + list(context) for context in prompts])
    attention = np.array([[column >= longest - len(context) for column in range(longest)] for context in prompts], int)
    places = np.maximum(attention.cumsum(-1) - 1, 0)
    budgets = np.array([steps // 2, steps])
    past = [tensor.repeat(len(prompts), 0) for tensor in empty.values()]
    for i in range(steps):
        feed = {"input_ids": ids, "attention_mask": attention, "position_ids": places}
        feed.update(zip(empty, past, strict=False))
        scores, *presents = session.run(outputs, feed)
        picked = np.array([[choose(each)] for each in scores[:, -1]])
        alive = np.flatnonzero(budgets > i + 1)
        ids, budgets = picked[alive], budgets[alive]
        attention = np.hstack([attention[alive], np.ones_like(ids)])
        places = places[alive, -1:] + 1
        past = [tensor[alive] for tensor in presents]


def static_cache(session, prompts, empty, outputs, steps, choose):
    piece = prompts[0]
    capacity = len(piece) + steps
    slabs = {key: np.zeros((*each.shape[:2], capacity, each.shape[3]), each.dtype) for key, each in empty.items()}
    valid = np.zeros(capacity, np.int64)
    cursor = 0
    for _ in range(steps):
        n = len(piece)
        places = cursor + np.arange(n)
        attention = np.concatenate([valid, np.ones(n, np.int64)])
        feed = {"input_ids": np.array([piece]), "attention_mask": attention[None], "position_ids": places[None]}
        named = dict(zip(outputs, session.run(outputs, {**feed, **slabs}), strict=False))
        for key, slab in slabs.items():
            slab[:, :, cursor : cursor + n] = named[key.replace("past_key_values", "present")][:, :, -n:]
        valid[cursor : cursor + n] = 1
        cursor += n
        piece = [choose(named["logits"][0, -1])]


def one_slot_server(session, prompts, empty, outputs, steps, choose):
    slot = {"held": [], "past": list(empty.values())}

    def evaluate(context):
        common = 0
        for old, new in zip(slot["held"], context[:-1], strict=False):
            if old != new:
                break
            common += 1
        feed = {key: tensor[..., :common, :] for key, tensor in zip(empty, slot["past"], strict=False)}
        feed["input_ids"] = np.array([context[common:]])
        feed["position_ids"] = np.array([range(common, len(context))])
        feed["attention_mask"] = np.full((1, len(context)), 1)
        scores, *slot["past"] = session.run(outputs, feed)
        slot["held"] = list(context)
        return scores[0, -1]

    chats = [list(context) for context in prompts]
    for user in (0, 1, 0):
        for _ in range(steps // 2):
            chats[user].append(choose(evaluate(chats[user])))


def paged_cache(session, prompts, empty, outputs, steps, choose):
    page = 4
    _, heads, _, depth = next(iter(empty.values())).shape
    pool = np.zeros((len(empty), heads, 32 * page, depth), np.float32)
    free = list(range(32))
    tables, stored = [[] for _ in prompts], [0 for _ in prompts]
    pending = list(prompts)
    for _ in range(steps):
        for user, table in enumerate(tables):
            piece, start = pending[user], stored[user]
            end = start + len(piece)
            for _ in range((end + page - 1) // page - len(table)):
                table.append(free.pop())
            cells = [table[place // page] * page + place % page for place in range(end)]
            feed = {key: pool[layer][None, :, cells[:start]] for layer, key in enumerate(empty)}
            feed["input_ids"] = np.array([piece])
            feed["position_ids"] = np.arange(start, end)[None]
            feed["attention_mask"] = np.ones((1, end), np.int64)
            scores, *presents = session.run(outputs, feed)
            pool[:, :, cells[start:]] = np.concatenate(presents)[:, :, start:]
            stored[user] = end
            pending[user] = [choose(scores[0, -1])]


#: Each loop, and how many prompts it takes.
STYLES = {
    whole_text_again: 1,
    prefill_then_decode: 1,
    flat_tensors: 1,
    chunked_stream: 1,
    left_padded_requests: 2,
    static_cache: 1,
    one_slot_server: 2,
    paged_cache: 2,
}

_MISTAKEN_FOR = {
    "n": ("i", "cursor"),
    "i": ("n",),
    "start": ("end", "cursor"),
    "end": ("start",),
    "cursor": ("n", "capacity"),
    "capacity": ("steps",),
    "longest": ("steps",),
    "ids": ("attention", "places"),
    "places": ("attention",),
    "attention": ("places",),
    "generated": ("context",),
    "context": ("generated",),
    "presents": ("past",),
    "slabs": ("empty",),
    "picked": ("remaining",),
}


def _name_read(node: ast.AST) -> str:
    """The variable, the attribute or the string key that a node reads, if any."""
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.Subscript(slice=ast.Constant(str(name)), ctx=ast.Load()):
            return name
        case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Load()):
            return name
    return ""


def _filled(node: ast.AST, *templates: str) -> Iterator[ast.AST]:
    return (ast.parse(template.format(f"({ast.unparse(node)})"), mode="eval").body for template in templates)


def wrong_variable(node: ast.AST) -> Iterator[ast.AST]:
    """A variable replaced by a related one that the same loop has."""
    if isinstance(node, ast.FunctionDef) and node.name in {style.__name__ for style in STYLES}:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        known = {each.id for each in names}
        for place, each in enumerate(names):
            for other in _MISTAKEN_FOR.get(_name_read(each), ()):
                if other in known:
                    edited = copy.deepcopy(node)
                    [name for name in ast.walk(edited) if isinstance(name, ast.Name)][place].id = other
                    yield edited


def wrong_axis(node: ast.AST) -> Iterator[ast.AST]:
    """Two neighbouring indices swapped."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
        parts = node.slice.elts
        for i in range(len(parts) - 1):
            yield changed(node, slice=changed(node.slice, elts=[*parts[:i], parts[i + 1], parts[i], *parts[i + 2 :]]))


def stale_value(node: ast.AST) -> Iterator[ast.AST]:
    """An assignment in a loop that happens only the first time round, or every time but the first."""
    if isinstance(node, ast.For) and isinstance(node.target, ast.Name):
        counted = {
            "target": ast.Tuple([ast.Name("turn"), node.target]),
            "iter": next(_filled(node.iter, "enumerate({})")),
        }
        for i, statement in enumerate(node.body):
            if isinstance(statement, ast.Assign | ast.AugAssign):
                for test in ("turn == 0", "turn > 0"):
                    guarded = ast.If(ast.parse(test, mode="eval").body, [statement], [])
                    yield changed(node, **counted, body=[*node.body[:i], guarded, *node.body[i + 1 :]])


def cut_or_shifted(node: ast.AST) -> Iterator[ast.AST]:
    """A sequence that loses an end or repeats its start, or positions that are shifted or capped."""
    name = _name_read(node)
    if name in ("context", "piece") or (isinstance(node, ast.Subscript) and _name_read(node.value) == "prompts"):
        yield from _filled(node, "{}[1:]", "{}[:-1]", "{0}[:1] + {0}")
    if name in ("places", "start", "cursor", "common"):
        yield from _filled(node, "np.add({}, 1)", "np.minimum({}, 15)")
    if name in ("attention", "valid"):
        yield from _filled(node, "np.ones_like({})", "np.flip({}, -1)")


def flipped_slice(node: ast.AST) -> Iterator[ast.AST]:
    """A slice that keeps the other part, or everything."""
    if isinstance(node, ast.Slice) and (node.lower or node.upper):
        yield from (changed(node, lower=node.upper, upper=node.lower), ast.Slice())


def spoiled_cache(node: ast.AST) -> Iterator[ast.AST]:
    """Keys and values swapped, or layers in the order of their names or reversed."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("zip", "enumerate"):
        names, *rest = node.args
        if _name_read(names) == "empty":
            swapped = "[list({0})[n ^ 1] for n in range(len({0}))]"
            reversed_layers = "[list({0})[::-1][n ^ 1] for n in range(len({0}))]"
            for new in _filled(names, swapped, reversed_layers, "sorted({})"):
                yield changed(node, args=[new, *rest])
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "replace":
        yield from _filled(node, "{}.replace('.key', '.value')", "{}.replace('.value', '.key')")


def wrong_row(node: ast.AST) -> Iterator[ast.AST]:
    """The first text or layer, or its neighbour, in place of each one's own. The first place, and not the last."""
    if _name_read(node) in ("user", "layer"):
        yield from _filled(node, "0", "{} - 1")
    if _name_read(node) == "alive":
        yield from _filled(node, "np.arange(len({}))", "{}[::-1]")
    if isinstance(node, ast.UnaryOp) and ast.unparse(node) == "-1":
        yield ast.Constant(0)


def shared_state(node: ast.AST) -> Iterator[ast.AST]:
    """A list or a dict that is shared where it should be copied, or an item that is read and not taken."""
    match node:
        case ast.Call(func=ast.Name(id="list"), args=[ast.Name() as shared]):
            yield shared
        case ast.Call(func=ast.Attribute(value=shared, attr="copy")):
            yield shared
        case ast.Call(func=ast.Attribute(value=shared, attr="pop")):
            yield from _filled(shared, "{}[-1]")
        case ast.ListComp(elt=ast.List() as shared, generators=[each]):
            yield from _filled(shared, f"[{{}}] * len({ast.unparse(each.iter)})")


def wrong_order(node: ast.AST) -> Iterator[ast.AST]:
    """Something added at the front and not at the end."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np"), attr="append"), args=[first, second]):
            yield changed(node, args=[second, first])
        case ast.Call(func=ast.Attribute(attr="append"), args=[item]):
            yield changed(node, func=changed(node.func, attr="insert"), args=[ast.Constant(0), item])
        case ast.Call(func=ast.Attribute(attr="concatenate" | "hstack"), args=[ast.List(elts=parts)]):
            yield changed(node, args=[ast.List(parts[::-1])])
        case ast.BinOp(op=ast.Add(), right=ast.Call(func=ast.Name(id="list"))):
            yield changed(node, left=node.right, right=node.left)


def wrong_fill(node: ast.AST) -> Iterator[ast.AST]:
    """Zeros for ones, ones for zeros, or a constant for a count."""
    others = {"ones": "zeros", "zeros": "ones", "ones_like": "zeros_like"}
    if isinstance(node, ast.Attribute) and node.attr in others:
        yield changed(node, attr=others[node.attr])
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "arange":
        yield from _filled(node, "np.zeros_like({})", "np.arange(len({}))", "{} + 2")


def wrong_update(node: ast.AST) -> Iterator[ast.AST]:
    """A counter that is set and not advanced or that advances by one, a scan that goes on, or `%` for `//`."""
    if isinstance(node, ast.AugAssign):
        yield ast.copy_location(ast.Assign([node.target], node.value), node)
        yield changed(node, value=ast.Constant(1))
    if isinstance(node, ast.Break):
        yield ast.Continue()
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
        yield changed(node, op=ast.Mod() if isinstance(node.op, ast.FloorDiv) else ast.FloorDiv())


def wrong_token(node: ast.AST) -> Iterator[ast.AST]:
    """A chosen token that is fed back off by one, or through an integer type that is too small for it."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "choose":
        yield from _filled(node, "{} + 1", "{} % 256")


OPERATORS = (
    *(wrong_variable, wrong_axis, stale_value, cut_or_shifted),
    *(flipped_slice, spoiled_cache, wrong_row, shared_state),
    *(wrong_order, wrong_fill, wrong_update, wrong_token),
)
