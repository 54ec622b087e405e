"""Greedy replies to many chat prompts of unequal length, with the default model: a batch beside its alternatives.

`python -m benchmarks.prompt_sets`. The row for transformers needs `sh benchmarks/peers/setup.sh`. Each measure runs
once, in a process of its own, after its model has been loaded.
"""

import argparse
import json
import os
import random
import subprocess
from pathlib import Path
from typing import Any

import playground
from benchmarks.common import STORY, print_table
from benchmarks.engines import CURRENT, OURS, ROOT
from playground.models import read_catalogue
from playground.models.machine import thread_count

SYSTEM = (
    "You are the assistant of a small public library. Answer in plain English, in full sentences, and say so if you do "
    "not know. Never make up the title of a book."
)
TASKS = (
    "Explain {} to a child.", "What should I read about {}?", "Write a short poem about {}.",
    "List three surprising facts about {}.", "Why do people care about {}?", "Give me a quiz question on {}.",
    "How would you begin a talk on {}?", "What is often misunderstood about {}?", "Describe {} in two sentences.",
    "Plan an afternoon of learning about {}.",
)  # fmt: skip
TOPICS = (
    "volcanoes", "the Roman empire", "bees", "black holes", "baking bread", "chess", "the tides", "jazz",
    "electric cars", "the printing press", "glaciers",
)  # fmt: skip
#: The memory rows compare two sizes of set, which short replies are enough for.
MEMORY_TOKENS = 4


def conversations(count: int) -> list[list[dict[str, str]]]:
    """A question after 0 to 40 words of a story."""
    rng, words, found = random.Random(0), STORY.split(), []
    for place in range(count):
        length = rng.choice([0, 0, 0, 5, 10, 20, 40])
        start = rng.randrange(len(words) - length)
        question = TASKS[place % len(TASKS)].format(TOPICS[place % len(TOPICS)])
        quoted = f'I have just read "{" ".join(words[start : start + length])}". ' if length else ""
        found.append([{"role": "system", "content": SYSTEM}, {"role": "user", "content": quoted + question}])
    return found


def run(python: Path, job: str, **arguments: Any) -> tuple[float, Any]:
    ended = subprocess.run(
        [python, "-m", "benchmarks.peers.jobs"],
        input=json.dumps([job, arguments]),
        cwd=ROOT,
        env=os.environ | {"LOGIT_PLAYGROUND_THREADS": str(thread_count())},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    seconds, result = json.loads(ended.stdout)
    return seconds, result


def ratio_row(name: str, other: tuple[float, Any], ours: tuple[float, Any], target: float | None) -> list[str]:
    ratio, same = other[0] / ours[0], sum(a == b for a, b in zip(other[1], ours[1], strict=True))
    result = "" if target is None else f"≥ {target:g}×, {'met' if ratio >= target else 'MISSED'}"
    return [name, f"{other[0]:.1f}", f"{ours[0]:.1f}", f"{ratio:.2f}×", result, f"{same} of {len(ours[1])}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=100, help="memory is also measured at ten times as many")
    parser.add_argument("--tokens", type=int, default=48)
    asked = parser.parse_args()
    model = playground.load(read_catalogue()[0].name)
    many = [model.encode(messages) for messages in conversations(10 * asked.prompts)]
    prompts, tokens = many[: asked.prompts], asked.tokens
    lengths = f"{min(map(len, prompts))} to {max(map(len, prompts))} tokens"
    print(f"{model.name} on {thread_count()} threads: {len(prompts)} prompts of {lengths}, {tokens} new tokens.\n")

    ours = run(OURS, "our_replies", prompts=prompts, tokens=tokens)
    loop = run(OURS, "our_loop", prompts=prompts, tokens=tokens)
    rows = [ratio_row("a loop over `generate`", loop, ours, 4)]
    if CURRENT.exists():
        peer = run(CURRENT, "transformers_replies", prompts=prompts, tokens=tokens)
        rows.append(ratio_row("transformers' batched `generate`", peer, ours, 2))
    compared = run(OURS, "our_comparison", prompts=prompts, tokens=tokens)
    rows.append(ratio_row("`compare --prompts`, float32 with int8", compared, ours, None))
    print_table(["Beside `sweep`", "Its seconds", "`sweep`'s", "Ratio", "Target", "Same replies"], rows)

    small, large = (run(OURS, "our_memory", prompts=each, tokens=MEMORY_TOKENS)[1] for each in (prompts, many))
    sizes = [f"{len(prompts):,} prompts", f"{len(many):,} prompts", "Ratio"]
    print_table(["", *sizes], [["Peak memory", f"{small:.2f} GB", f"{large:.2f} GB", f"{large / small:.2f}×"]])


if __name__ == "__main__":
    main()
