"""Right decode loops in several styles. Their source is what gets edited.

Each takes the session, its prompts, an empty past for one text, the outputs to ask for (the logits, then a present for
each past), the number of steps, and `choose`, which picks a token from a row of logits and is never edited.
"""

# ruff: noqa: ANN001, ANN201

import ast
from collections.abc import Iterator

import numpy as np

from benchmarks.mutation.edits import changed


def without_cache(session, prompts, empty, outputs, steps, choose):
    ids = list(prompts[0])
    for _ in range(steps):
        length = len(ids)
        feeds = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, length), np.int64)}
        feeds["position_ids"] = np.arange(0, length)[None]
        logits = session.run(outputs[:1], feeds | empty)[0]
        ids.append(choose(logits[0, length - 1]))


def with_cache(session, prompts, empty, outputs, steps, choose):
    ids, past, length = list(prompts[0]), empty, 0
    mask = []
    for _ in range(steps):
        mask = mask + [1] * len(ids)
        positions = np.arange(length, length + len(ids))
        feeds = {"input_ids": np.array([ids]), "attention_mask": np.array([mask]), "position_ids": positions[None]}
        logits, *present = session.run(outputs, feeds | past)
        past = dict(zip(empty, present, strict=False))
        length += len(ids)
        token = choose(logits[0, -1])
        ids = [token]


def prefill_apart(session, prompts, empty, outputs, steps, choose):
    ids = list(prompts[0])
    feeds = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64), **empty}
    feeds["position_ids"] = np.arange(len(ids))[None]
    results = session.run(outputs, feeds)
    row = results[0][0, -1]
    ids.append(choose(row))
    for _ in range(steps - 1):
        for layer in range(len(empty) // 2):
            feeds[f"past_key_values.{layer}.key"] = results[2 * layer + 1]
            feeds[f"past_key_values.{layer}.value"] = results[2 * layer + 2]
        feeds["input_ids"] = np.array([[ids[-1]]])
        feeds["position_ids"] = np.array([[len(ids) - 1]])
        feeds["attention_mask"] = np.ones((1, len(ids)), np.int64)
        results = session.run(outputs, feeds)
        row = results[0][0, 0]
        ids.append(choose(row))


def chunked_prefill(session, prompts, empty, outputs, steps, choose):
    ids, past, start = list(prompts[0]), empty, 0
    for _ in range(steps):
        for _ in range(start, len(ids), 4):
            end = min(start + 4, len(ids))
            feeds = {"input_ids": np.array([ids[start:end]]), "attention_mask": np.ones((1, end), np.int64)}
            feeds["position_ids"] = np.arange(start, end)[None]
            logits, *present = session.run(outputs, feeds | past)
            past = dict(zip(empty, present, strict=False))
            start = end
        ids.append(choose(logits[0, -1]))


def preallocated_cache(session, prompts, empty, outputs, steps, choose):
    ids, start, length = list(prompts[0]), 0, 48
    past = {name: np.zeros((1, each.shape[1], length, each.shape[3]), np.float32) for name, each in empty.items()}
    for _ in range(steps):
        end = start + len(ids)
        mask = np.concatenate([np.arange(length) < start, np.ones(len(ids), bool)]).astype(np.int64)
        feeds = {
            "input_ids": np.array([ids]),
            "attention_mask": mask[None],
            "position_ids": np.arange(start, end)[None],
        }
        logits, *present = session.run(outputs, feeds | past)
        for name, tensor in zip(empty, present, strict=False):
            past[name][:, :, start:end] = tensor[:, :, length:]
        start = end
        ids = [choose(logits[0, -1])]


def two_requests(session, prompts, empty, outputs, steps, choose):
    past, start = empty, 0
    for prompt in prompts:
        ids = list(prompt)
        past = empty
        start = 0
        for _ in range(steps):
            end = start + len(ids)
            mask = np.ones((1, next(iter(past.values())).shape[2] + len(ids)), np.int64)
            feeds = {"input_ids": np.array([ids]), "attention_mask": mask, "position_ids": np.arange(start, end)[None]}
            logits, *present = session.run(outputs, feeds | past)
            past = dict(zip(empty, present, strict=False))
            start = end
            ids = [choose(logits[0, -1])]


def left_padded_batch(session, prompts, empty, outputs, steps, choose):
    length = max(len(prompt) for prompt in prompts)
    ids = np.array([[0] * (length - len(prompt)) + list(prompt) for prompt in prompts])
    mask = np.array([[0] * (length - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    past = {name: np.repeat(each, len(prompts), 0) for name, each in empty.items()}
    positions = np.maximum(mask.cumsum(1) - 1, 0)
    for _ in range(steps):
        feeds = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        logits, *present = session.run(outputs, feeds | past)
        past = dict(zip(empty, present, strict=False))
        ids = np.array([[choose(rows[-1])] for rows in logits])
        mask = np.concatenate([mask, np.ones_like(ids)], 1)
        positions = positions[:, -1:] + 1


#: Each loop, and how many prompts it takes.
STYLES = dict.fromkeys((without_cache, with_cache, prefill_apart, chunked_prefill, preallocated_cache), 1) | {
    two_requests: 2,
    left_padded_batch: 2,
}


def other_variable(node: ast.AST) -> Iterator[ast.AST]:
    others = {"start": "end", "end": "start", "past": "empty", "length": "steps", "mask": "positions"}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in others:
        yield changed(node, id=others[node.id])


def spoiled_sequence(node: ast.AST) -> Iterator[ast.AST]:
    names = "ids", "mask", "positions", "present", "logits", "tensor"
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names:
        for template in ("{}[::-1]", "{}[-8:]", "{}[:1]", "np.roll({}, 1, -1)", "np.zeros_like({})"):
            yield ast.parse(template.format(node.id), mode="eval").body


OPERATORS = other_variable, spoiled_sequence
