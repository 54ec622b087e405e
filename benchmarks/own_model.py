"""The playground's own share of a step, when the model is a function or a PyTorch module.

Run `python -m benchmarks.own_model`. Each model times its own calls, and that time is taken off the whole of
`generate`. The module's rows need PyTorch.
"""

import argparse
import importlib.util
import time
from typing import Any

import numpy as np

import playground
from benchmarks.common import HEADERS, print_table, row

LETTERS = [chr(code) for code in range(32, 97)]
BLOCK_SIZE = 64
SETTINGS = playground.Settings(temperature=0.8, top_k=20, top_p=0.9, seed=0)


class TimedFunction:
    def __init__(self) -> None:
        self.table, self.seconds = np.random.default_rng(0).normal(size=(len(LETTERS),) * 2), 0.0

    def __call__(self, ids: list[int]) -> Any:
        start = time.thread_time()
        logits = self.table[ids].cumsum(axis=0)
        self.seconds += time.thread_time() - start
        return logits


def timed_module() -> Any:
    """Six layers, left in training mode, so that each step has to switch them over and back."""
    import torch
    from torch import nn

    class Timed(nn.Module):
        seconds = 0.0

        def __init__(self) -> None:
            super().__init__()
            self.tokens, self.head = nn.Embedding(len(LETTERS), 32), nn.Linear(32, len(LETTERS))
            self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 6)

        def forward(self, ids: Any) -> Any:
            start = time.thread_time()
            mask = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
            logits = self.head(self.layers(self.tokens(ids), mask))
            self.seconds += time.thread_time() - start
            return logits

    torch.set_num_threads(1)
    return Timed()


def our_microseconds(source: Any, steps: int) -> float:
    model = playground.load(source, tokenizer=LETTERS, block_size=BLOCK_SIZE)
    playground.generate(model, "A", SETTINGS, max_new_tokens=5)
    source.seconds, start = 0.0, time.thread_time()
    run = playground.generate(model, "A", SETTINGS, max_new_tokens=steps)
    return 1e6 * (time.thread_time() - start - source.seconds) / len(run.token_ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    steps = parser.parse_args().steps
    sources = {"A function": TimedFunction()}
    if importlib.util.find_spec("torch"):
        sources["A PyTorch module"] = timed_module()
    rows = [
        row(f"{name}: our share of a step", our_microseconds(each, steps), "µs", 1000) for name, each in sources.items()
    ]
    print_table(HEADERS, rows)


if __name__ == "__main__":
    main()
