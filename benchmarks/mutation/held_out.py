"""A style and some edit operators that were written after the doctor was tuned, to see whether it generalises."""

import ast
from collections.abc import Iterator

from benchmarks.mutation.edits import changed
from benchmarks.mutation.styles import OFF, Style

DICTIONARY = Style(
    "dictionary",
    (
        (None, """
            scores = dict(enumerate(logits.tolist()))
            uses = {token: history.count(token) for token in history}"""),
        ("repetition_penalty", """
            for token in uses:
                scores[token] *= repetition_penalty ** (1 if scores[token] <= 0 else -1)"""),
        ("presence_penalty", "scores.update({token: scores[token] - presence_penalty for token in uses})"),
        ("frequency_penalty", "scores.update({t: scores[t] - n * frequency_penalty for t, n in uses.items()})"),
        (None, """
            queue = sorted(scores, key=scores.get, reverse=True)
            best = scores[queue[0]]
            scale = 1"""),
        ("top_k", "del queue[top_k or len(queue) :]"),
        ("temperature", """
            if temperature < 1e-06:
                del queue[1:]
            else:
                scale = 1 / temperature"""),
        (None, "weights = {token: math.exp((scores[token] - best) * scale) for token in queue}"),
        ("min_p", "weights = {token: weight for token, weight in weights.items() if weight >= min_p}"),
        ("top_p", """
            left, nucleus = top_p * math.fsum(weights.values()), {}
            for token, weight in weights.items():
                nucleus[token] = weight
                left -= weight
                if left <= 0 and top_p < 1:
                    break
            weights = nucleus"""),
        (None, """
            total = math.fsum(weights.values())
            probs = [weights.get(token, 0) / total for token in range(len(logits))]"""),
    ),
    """
    number = uniform()
    for token in weights:
        number -= probs[token]
        if number < 0:
            break
    return token""",
)  # fmt: skip


def _filled(template: str, node: ast.AST) -> ast.AST:
    return ast.parse(template.format(f"({ast.unparse(node)})"), mode="eval").body


def _reads(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Name) and node.id in names and isinstance(node.ctx, ast.Load)


def other_setting(node: ast.AST) -> Iterator[ast.AST]:
    if _reads(node, *OFF):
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


STYLES = (DICTIONARY,)
OPERATORS = other_setting, spoiled_setting, spoiled_input, swapped_operands, extra_condition
