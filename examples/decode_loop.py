"""A small, correct decode loop for an ONNX decoder with a KV cache. Only `main` uses Logit Playground, to check it.

logit-playground convert SmolLM2-135M-Instruct ./smol
python examples/decode_loop.py ./smol "The capital of France is"
"""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

import playground


def generate(
    session: Any, prompt_ids: list[int], end_ids: Collection[int] = (), max_new_tokens: int = 20
) -> tuple[list[int], list[np.ndarray]]:
    """Greedy decoding. Returns the new ids, and the row of logits that chose each."""
    inputs = {port.name: port for port in session.get_inputs()}
    past_names = [name for name in inputs if name.startswith("past_key_values")]
    # Each output is paired with its input by name, so their order does not matter.
    present_names = [name.replace("past_key_values", "present") for name in past_names]
    # [batch, heads, tokens, head size], with no tokens yet.
    past = [np.zeros((1, inputs[name].shape[1], 0, inputs[name].shape[3]), np.float32) for name in past_names]

    unread, cached, new_ids, rows = list(prompt_ids), 0, [], []
    for _ in range(max_new_tokens):
        total = cached + len(unread)
        feeds = {
            "input_ids": np.array([unread], np.int64),  # [1, tokens]: only those that the cache lacks
            "attention_mask": np.ones((1, total), np.int64),  # the cached tokens and the new ones
            "position_ids": np.arange(cached, total, dtype=np.int64)[None],
            **dict(zip(past_names, past, strict=True)),
        }
        # Not every graph takes a mask or positions.
        logits, *past = session.run(["logits", *present_names], {name: feeds[name] for name in inputs})
        rows.append(logits[0, -1])  # the last row scores the next token
        new_ids.append(int(rows[-1].argmax()))
        if new_ids[-1] in end_ids:
            break
        unread, cached = new_ids[-1:], total
    return new_ids, rows


def main(folder: str, prompt: str) -> None:
    onnxruntime.set_default_logger_severity(3)  # Errors only. It warns of every optional input.
    session = onnxruntime.InferenceSession(Path(folder, "model.onnx"))
    session = playground.watch(session, folder, chat=False, forces_tokens=False)
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0
        tokenizer = tokenizer.compile()
    prompt_ids = list(tokenizer.encode(prompt).ids)
    new_ids, _ = generate(session, prompt_ids)
    print(tokenizer.decode(prompt_ids + new_ids))  # all at once, since a character may span tokens
    print(session.report())


if __name__ == "__main__":
    main(*sys.argv[1:])
