"""A step, a prompt, the sampler and the searches beside other engines, with the default model.

Run `sh benchmarks/peers/setup.sh` once, then `python -m benchmarks.engines`. The engines of a table take turns in
each round, on the same cores with the same number of threads. A ratio is the median of the rounds' own ratios.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import playground
from benchmarks.common import STORY, print_table
from playground.models import read_catalogue
from playground.models.machine import thread_count
from playground.resources import SPEECH

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".venv-peers"
OURS, CURRENT, OLDER = Path(sys.executable), PEERS / "bin/python", PEERS / "older/bin/python"
SEARCH_TOKENS = 32
PROMPT_TOKENS = 256
# An engine's threads spin for a while after its turn.
PAUSE = 0.25


@dataclass(eq=False)
class Engine:
    name: str
    python: Path
    job: str
    arguments: dict[str, Any]
    seconds: list[float] = field(default_factory=list)
    result: Any = None


@dataclass(frozen=True)
class Row:
    """How many times as long `slow` takes as `fast`, which should be at least `target`, or at most."""

    slow: Engine
    fast: Engine
    target: float
    at_most: bool = False
    same_work: bool = False

    def cells(self) -> list[str]:
        names, goal = [self.slow.name, self.fast.name], f"{'≤' if self.at_most else '≥'} {self.target:g}×"
        if not (self.slow.seconds and self.fast.seconds):
            return [names[0], "", names[1], "", "not measured", "", goal, "", ""]
        ratios = [slow / fast for slow, fast in zip(self.slow.seconds, self.fast.seconds, strict=True)]
        ratio = statistics.median(ratios)
        times = [f"{statistics.median(engine.seconds) * 1e3:,.2f}" for engine in (self.slow, self.fast)]
        is_met = ratio <= self.target if self.at_most else ratio >= self.target
        same = ("yes" if self.slow.result == self.fast.result else "NO") if self.same_work else ""
        spread = f"{min(ratios):.2f}–{max(ratios):.2f}"
        return [
            names[0],
            times[0],
            names[1],
            times[1],
            f"{ratio:.2f}×",
            spread,
            goal,
            "met" if is_met else "MISSED",
            same,
        ]


def step_rows(model: playground.Model) -> Iterator[Row]:
    ids = model.encode(STORY * 25)
    near = {"ids": ids[:40]}
    ours = Engine("ours, float32", OURS, "our_step", near)
    small = Engine("ours, int8", OURS, "our_step", near | {"precision": "int8"})
    yield Row(Engine("transformers", CURRENT, "transformers_step", near), ours, 3, same_work=True)
    yield Row(Engine("Optimum's graph", CURRENT, "optimum_step", near), ours, 1, same_work=True)
    yield Row(Engine("onnxruntime-genai", CURRENT, "genai_step", near), ours, 1, same_work=True)
    yield Row(Engine("llama.cpp, float32", OURS, "llama_cpp_step", near | {"weights": "f32"}), ours, 1)
    yield Row(Engine("llama.cpp, F16", OURS, "llama_cpp_step", near | {"weights": "f16"}), ours, 1)
    yield Row(ours, Engine("reading the weights once", OURS, "read_weights", near), 1.2, at_most=True)
    yield Row(ours, small, 2)
    yield Row(Engine("llama.cpp, Q8_0", OURS, "llama_cpp_step", near | {"weights": "q8_0"}), small, 1)
    yield Row(Engine("ours at position 1,000", OURS, "our_step", {"ids": ids[:1000]}), ours, 1.3, at_most=True)


def prompt_rows(model: playground.Model) -> Iterator[Row]:
    given = {"ids": model.encode(STORY * 25)[:PROMPT_TOKENS]}
    ours = Engine("ours, float32", OURS, "our_prompt", given)
    yield Row(Engine("onnxruntime-genai", CURRENT, "genai_prompt", given), ours, 1, same_work=True)
    yield Row(Engine("llama.cpp, float32", OURS, "llama_cpp_prompt", given | {"weights": "f32"}), ours, 1)
    yield Row(Engine("llama.cpp, F16", OURS, "llama_cpp_prompt", given | {"weights": "f16"}), ours, 1)
    small = Engine("ours, int8", OURS, "our_prompt", given | {"precision": "int8"})
    yield Row(Engine("llama.cpp, Q8_0", OURS, "llama_cpp_prompt", given | {"weights": "q8_0"}), small, 1)


def score_rows(model: playground.Model) -> Iterator[Row]:
    ids = model.encode(STORY * 25)
    for length in (8, 200):
        endings = [ids[place : place + 2 + place % 3] for place in range(40)]
        ours = Engine(f"40 after {length} tokens", OURS, "our_scores", {"ids": ids[:length], "continuations": endings})
        one_pass = Engine("one pass over as many", OURS, "our_pass", {"ids": ids[: length + sum(map(len, endings))]})
        yield Row(ours, one_pass, 2, at_most=True)
    few, many = (
        Engine(
            f"{count:,} of one token",
            OURS,
            "our_scores",
            {"ids": ids[:8], "continuations": [[n] for n in range(count)]},
        )
        for count in (1_000, 10_000)
    )
    yield Row(many, few, 10, at_most=True)


def sampler_rows(model: playground.Model) -> Iterator[Row]:
    ids = model.encode(STORY)[:40]
    given = {"ids": ids, "logits": model.logits(ids)[-1].tolist()}
    for temperature, target in ((0.8, 10), (5.0, 1)):
        work = given | {"settings": {"repetition_penalty": 1.2, "temperature": temperature, "top_p": 0.9}}
        theirs = Engine(f"transformers, temperature {temperature:g}", CURRENT, "transformers_sampler", work)
        yield Row(theirs, Engine("ours", OURS, "our_sampler", work), target, same_work=True)


def search_rows(model: playground.Model) -> Iterator[Row]:
    given = {"ids": model.encode(STORY)[:8], "tokens": SEARCH_TOKENS}
    # transformers dropped contrastive search after 4.53.
    for name, python, settings in (
        ("transformers, 4 beams", CURRENT, {"num_beams": 4}),
        ("transformers 4.53, contrastive", OLDER, {"penalty_alpha": 0.6, "top_k": 4}),
    ):
        work = given | {"settings": settings}
        theirs = Engine(name, python, "transformers_search", work)
        yield Row(theirs, Engine("ours", OURS, "our_search", work), 2, same_work=True)


def encoder_decoder_rows(model: playground.Model) -> Iterator[Row]:
    text = f"translate English to German: {STORY}"
    for repo, source in (("google-t5/t5-small", text), ("google/flan-t5-small", text), ("openai/whisper-tiny", SPEECH)):
        bound, name = playground.load(repo).with_source(source), repo.partition("/")[2]
        assert bound.source
        np.save(file := PEERS / f"{name}-source.npy", bound.source.values)
        run = playground.generate(bound, "", playground.Settings(strategy="greedy"), max_new_tokens=1)
        work = {"repo": repo, "source": str(file), "ids": run.prompt_ids + run.token_ids}
        theirs = Engine(f"transformers, {name}", CURRENT, "transformers_decoder_step", work)
        yield Row(theirs, Engine("ours", OURS, "our_decoder_step", work), 2, same_work=True)


TABLES = {
    "step": ("One cached step at position 40, logits in hand", step_rows),
    "prompt": (f"Reading a prompt of {PROMPT_TOKENS} tokens, the last one's logits in hand", prompt_rows),
    "score": ("Scoring continuations of two to four tokens, and of one", score_rows),
    "sampler": ("Repetition penalty 1.2, temperature and top-p 0.9 on real logits", sampler_rows),
    "search": (f"A search of {SEARCH_TOKENS} tokens", search_rows),
    "encoder-decoder": ("One cached step of an encoder-decoder's decoder, logits in hand", encoder_decoder_rows),
}


def measure(engines: Sequence[Engine], rounds: int) -> None:
    """The first round only warms up. An engine that fails is left out, and its log is named."""
    settings = {"LOGIT_PLAYGROUND_THREADS": str(thread_count()), "ORT_DISABLE_TELEMETRY": "1"}
    with ExitStack() as stack, (PEERS / "engines.log").open("a", encoding="utf-8") as log:
        options: Any = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": log,
            "env": os.environ | settings,
        }
        workers = {
            engine: stack.enter_context(
                subprocess.Popen([engine.python, "-m", "benchmarks.peers.jobs"], cwd=ROOT, **options)
            )
            for engine in engines
            if engine.python.exists()
        }
        for number in range(rounds + 1):
            print(f"round {number} of {rounds}", file=sys.stderr)
            for engine in list(workers)[:: -1 if number % 2 else 1]:
                if (answer := ask(workers[engine], engine)) is None:
                    print(f"{engine.name} failed; see {log.name}", file=sys.stderr)
                    del workers[engine], engine.seconds[:]
                elif number:
                    engine.seconds.append(answer[0])
                    engine.result = answer[1]


def ask(worker: "subprocess.Popen[bytes]", engine: Engine) -> Any:
    assert worker.stdin and worker.stdout
    time.sleep(PAUSE)
    try:
        worker.stdin.write(json.dumps([engine.job, engine.arguments]).encode() + b"\n")
        worker.stdin.flush()
    except BrokenPipeError:
        return None
    return json.loads(worker.stdout.readline() or "null")


def versions() -> str:
    names = ("onnxruntime", "transformers", "torch", "onnxruntime_genai")
    found = [path.stem.replace("-", " ") for name in names for path in PEERS.glob(f"lib/*/*/{name}-*.dist-info")]
    found += [f"llama.cpp from {path.name.removesuffix('.tar.gz')}" for path in PEERS.glob("llama.cpp/*.tar.gz")]
    return ", ".join(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TABLES, action="append", help="a table to measure; repeatable")
    parser.add_argument("--rounds", type=int, default=15)
    asked = parser.parse_args()
    if not CURRENT.exists():
        sys.exit("The peers are not set up. Run `sh benchmarks/peers/setup.sh` first.")
    model = playground.load(read_catalogue()[0].name)
    print(f"{model.name} on {thread_count()} threads, {asked.rounds} rounds. {versions()}.\n", flush=True)
    subprocess.run([CURRENT, "-m", "benchmarks.peers.instruction_sets"], cwd=ROOT, check=True)
    print()
    for key in asked.only or TABLES:
        title, make_rows = TABLES[key]
        rows = list(make_rows(model))
        measure(list(dict.fromkeys(engine for row in rows for engine in (row.slow, row.fast))), asked.rounds)
        header = ["A", "ms", "B", "ms", "A / B", "Range", "Target", "Result", "Same tokens"]
        print(f"### {title}\n")
        print_table(header, [row.cells() for row in rows])


if __name__ == "__main__":
    main()
