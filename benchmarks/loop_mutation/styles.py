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


def model_card(session, prompts, empty, outputs, steps, choose):
    inputs = dict(empty, input_ids=np.array(prompts))
    inputs["attention_mask"] = np.ones_like(inputs["input_ids"])
    for _ in range(steps):
        positions = np.cumsum(inputs["attention_mask"], axis=1) - 1
        inputs["position_ids"] = positions[:, -inputs["input_ids"].shape[1] :]
        result = dict(zip(outputs, session.run(outputs, inputs), strict=False))
        inputs["input_ids"] = np.array([[choose(result["logits"][0, -1])]])
        inputs["attention_mask"] = np.concatenate([inputs["attention_mask"], [[1]]], axis=1)
        for name in empty:
            inputs[name] = result[name.replace("past_key_values", "present")]


def token_by_token(session, prompts, empty, outputs, steps, choose):
    prompt = prompts[0]
    token = prompt[0]
    cache = list(empty.values())
    for pos in range(len(prompt) + steps - 1):
        inputs = dict(zip(empty, cache, strict=False))
        inputs.update(input_ids=np.full((1, 1), token), position_ids=np.full((1, 1), pos))
        inputs.update(attention_mask=np.full((1, pos + 1), 1))
        out = session.run(outputs, inputs)
        cache = out[1:]
        token = prompt[pos + 1] if pos < len(prompt) - 1 else choose(out[0].ravel())


def bucketed_buffer(session, prompts, empty, outputs, steps, choose):
    buffer = np.array(prompts[0])
    used = buffer.size
    for _ in range(steps):
        if used >= buffer.size:
            buffer = np.pad(buffer, (0, 8))
        positions = np.arange(buffer.size)
        mask = np.where(positions < used, 1, 0)
        inputs = {"input_ids": buffer[None], "attention_mask": mask[None], "position_ids": positions[None], **empty}
        (logits,) = session.run(["logits"], inputs)
        buffer[used] = choose(logits[0][used - 1])
        used += 1


def shared_prefix(session, prompts, empty, outputs, steps, choose):
    def forward(tokens, cache, offset):
        total = offset + len(tokens)
        inputs = {"input_ids": np.array([tokens]), "position_ids": np.array([range(offset, total)])}
        out = session.run(outputs, {**inputs, **cache, "attention_mask": np.array([[1] * total])})
        return out[0][0, -1], {name: out[i] for i, name in enumerate(empty, 1)}, total

    prefix, suffix = prompts[0][:-3], prompts[0][-3:]
    _, saved, saved_length = forward(prefix, empty, 0)
    for _ in range(2):
        row, cache, seen = forward(suffix, saved, saved_length)
        answer = [choose(row)]
        for _ in range(1, steps // 2):
            row, cache, seen = forward(answer[-1:], cache, seen)
            answer.append(choose(row))


def prompt_lookup(session, prompts, empty, outputs, steps, choose):
    text, cache, seen = [*prompts[0]], dict(empty), 0
    limit = len(text) + steps
    for _ in range(steps):
        matches = [i for i, token in enumerate(text[:-1]) if token == text[-1]]
        draft = text[matches[-1] + 1 :][:2] if matches else []
        tokens = text[seen:] + draft
        total = seen + len(tokens)
        inputs = {"input_ids": np.array([tokens]), "position_ids": np.arange(seen, total).reshape(1, -1)}
        inputs["attention_mask"] = np.ones((1, total), dtype=np.int64)
        out = session.run(outputs, inputs | cache)
        for row, guess in zip(out[0][0, -len(draft) - 1 :], [*draft, None], strict=False):
            text.append(choose(row))
            if len(text) == limit:
                return
            if text[-1] != guess:
                break
        seen = len(text) - 1
        cache = {name: kv[:, :, :seen] for name, kv in zip(cache, out[1:], strict=False)}


def round_robin(session, prompts, empty, outputs, steps, choose):
    queue = [{"text": list(prompt), "done": 0, "kv": dict(empty)} for prompt in prompts]
    for _ in range(steps * len(queue)):
        job = queue.pop(0)
        positions = np.arange(len(job["text"]))[job["done"] :]
        inputs = dict(job["kv"])
        inputs["input_ids"] = np.take(job["text"], positions)[np.newaxis]
        inputs["position_ids"] = positions[np.newaxis]
        inputs["attention_mask"] = np.ones_like([job["text"]])
        out = session.run(outputs, inputs)
        logits = out.pop(0)
        job["kv"].update(zip(empty, out, strict=False))
        job["done"] += positions.size
        job["text"].append(choose(logits[0, -1, :]))
        queue.append(job)


def right_padded_batch(session, prompts, empty, outputs, steps, choose):
    lengths = np.array([len(prompt) for prompt in prompts])
    mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
    tokens = np.full(mask.shape, 2)
    tokens[mask == 1] = np.concatenate(prompts)
    positions = np.indices(mask.shape)[1]
    cache = {name: np.concatenate([kv] * len(prompts), axis=0) for name, kv in empty.items()}
    for step in range(steps):
        out = session.run(outputs, dict(cache, input_ids=tokens, attention_mask=mask, position_ids=positions))
        last = lengths - 1 if step == 0 else np.zeros_like(lengths)
        tokens = np.array([choose(out[0][b, last[b]]) for b in range(len(prompts))])[:, None]
        positions = mask.sum(axis=1, keepdims=True)
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
        cache = dict(zip(cache, out[1:], strict=False))


def continuous_batching(session, prompts, empty, outputs, steps, choose):
    def advance(jobs):
        width = max(job["kv"].shape[-2] for job in jobs)
        tokens = np.array([job["next"] for job in jobs])
        lengths = np.array([job["kv"].shape[-2] for job in jobs])
        gaps = width - lengths
        padded = [np.pad(job["kv"], [(0, 0), (0, 0), (gaps[b], 0), (0, 0)]) for b, job in enumerate(jobs)]
        inputs = dict(zip(empty, np.stack(padded, axis=1), strict=False), input_ids=tokens)
        inputs["attention_mask"] = (np.arange(width + tokens.shape[1]) >= gaps[:, None]).astype(np.int64)
        inputs["position_ids"] = lengths[:, None] + np.arange(tokens.shape[1])
        logits, *cache = session.run(outputs, inputs)
        for b, job in enumerate(jobs):
            job["kv"] = np.stack(cache)[:, b, :, gaps[b] :]
            job["next"] = [choose(logits[b, -1])]
            job["left"] -= 1

    waiting, running = list(prompts), []
    for tick in range(steps * len(prompts)):
        if waiting and tick % 3 == 0:
            running.append({"next": waiting.pop(0), "kv": np.concatenate(list(empty.values())), "left": steps})
            advance(running[-1:])
        running = [job for job in running if job["left"] > 0]
        if running:
            advance(running)


#: Each loop, and how many prompts it takes.
STYLES = {
    model_card: 1,
    token_by_token: 1,
    bucketed_buffer: 1,
    shared_prefix: 1,
    prompt_lookup: 1,
    round_robin: 2,
    right_padded_batch: 2,
    continuous_batching: 2,
}

_MISTAKEN_FOR = {
    "total": ("offset", "seen"),
    "offset": ("total",),
    "seen": ("total", "saved_length"),
    "saved_length": ("steps",),
    "saved": ("empty",),
    "cache": ("empty", "saved"),
    "prefix": ("suffix",),
    "suffix": ("prefix",),
    "tokens": ("text", "positions"),
    "text": ("tokens",),
    "token": ("pos",),
    "pos": ("token",),
    "positions": ("mask",),
    "mask": ("positions",),
    "lengths": ("gaps",),
    "gaps": ("lengths",),
    "jobs": ("running",),
}


def _name_read(node: ast.AST) -> str:
    """The variable or the string key that a node reads, if any."""
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.Subscript(slice=ast.Constant(str(name)), ctx=ast.Load()):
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
    """Two neighbouring indices swapped, or padding put on the other side."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
        parts = node.slice.elts
        for i in range(len(parts) - 1):
            yield changed(node, slice=changed(node.slice, elts=[*parts[:i], parts[i + 1], parts[i], *parts[i + 2 :]]))
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "pad":
        for widths in _filled(node.args[1], "np.flip({}, -1)"):
            yield changed(node, args=[node.args[0], widths])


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
    if name in ("prompt", "prefix", "suffix", "text"):
        yield from _filled(node, "{}[1:]", "{}[:-1]", "{0}[:1] + {0}")
    if name in ("positions", "pos", "offset"):
        yield from _filled(node, "{} + 1", "np.minimum({}, 15)")
    if name in ("mask", "attention_mask"):
        yield from _filled(node, "np.ones_like({})", "np.flip({}, -1)")


def flipped_slice(node: ast.AST) -> Iterator[ast.AST]:
    """A slice that keeps the other part, or everything."""
    if isinstance(node, ast.Slice) and (node.lower or node.upper):
        yield from (changed(node, lower=node.upper, upper=node.lower), ast.Slice())


def spoiled_cache(node: ast.AST) -> Iterator[ast.AST]:
    """Keys and values swapped, layers in the order of their names or reversed, or a cache rounded to float16."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("zip", "enumerate"):
        names, *rest = node.args
        if _name_read(names) in ("empty", "cache"):
            swapped = "[list({0})[n ^ 1] for n in range(len({0}))]"
            reversed_layers = "[list({0})[::-1][n ^ 1] for n in range(len({0}))]"
            for new in _filled(names, swapped, reversed_layers, "sorted({})"):
                yield changed(node, args=[new, *rest])
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "replace":
        yield from _filled(node, "{}.replace('.key', '.value')", "{}.replace('.value', '.key')")
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "run" and _name_read(node.args[0]):
        yield from _filled(node, "[a.astype(np.float16).astype(a.dtype) if a.ndim == 4 else a for a in {}]")


def wrong_row(node: ast.AST) -> Iterator[ast.AST]:
    """The first text of a batch, or its neighbour, in place of each one's own. The first place, and not the last."""
    if _name_read(node) == "b":
        yield from _filled(node, "0", "{} - 1")
    if isinstance(node, ast.UnaryOp) and ast.unparse(node) == "-1":
        yield ast.Constant(0)


def shared_state(node: ast.AST) -> Iterator[ast.AST]:
    """A dict that is shared where it should be copied."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict" and not node.keywords:
        yield from (each for each in node.args if _name_read(each))


OPERATORS = (
    *(wrong_variable, wrong_axis, stale_value, cut_or_shifted),
    *(flipped_slice, spoiled_cache, wrong_row, shared_state),
)
