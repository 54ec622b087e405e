"""A server as the model: our own share of a step, and `--provider llama.cpp` against llama-server's own generation.

For our share, the server is the tests' stand-in for vLLM. It times itself, and that time is taken off.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import cast

import psutil

import playground
from benchmarks.common import HEADERS, STORY, print_table, row
from playground import Settings
from playground.servers.server_model import ServerModel
from tests.engines import gguf_file, required
from tests.stand_in import Received, Reply, StandIn
from tests.support import SMOL
from tests.ui.support import serving

STEPS = 30
TARGET_MS = 20
SETTINGS = {"temperature": 0.8, "top_p": 0.9, "seed": 1, "min_new_tokens": STEPS}
ON_LLAMA_CPP = {
    "greedy": Settings(strategy="greedy"),
    "llama.cpp's defaults": Settings(preset="llama.cpp", temperature=0.8, top_k=40, top_p=0.95, min_p=0.05),
    "temperature 0.7, top-p 0.9": Settings(temperature=0.7, top_p=0.9),
    "everything off": Settings(),
    "temperature 0.7 alone": Settings(temperature=0.7),
}


class TimedStandIn(StandIn):
    seconds = 0.0

    def answer(self, request: Received) -> Reply:
        start = time.perf_counter()
        reply = super().answer(request)
        self.seconds += time.perf_counter() - start
        return reply

    def own_clock(self) -> float:
        """In milliseconds. It stands still while the server works."""
        return 1000 * (time.perf_counter() - self.seconds)


def median_step(times: list[float]) -> float:
    return statistics.median(later - earlier for earlier, later in pairwise(times[1:]))


def in_generate(server: TimedStandIn, tokenizer: str | None) -> float:
    model = playground.load(server.url, tokenizer=tokenizer)
    return median_step([server.own_clock() for _ in playground.stream(model, STORY, Settings(**SETTINGS), STEPS)])


def in_explore(server: TimedStandIn) -> float:
    """The request that Step sends, until its answer has the next position's chart."""
    with serving(server.url) as running:
        name = running.services.models.default
        ids = running.call("explore/prompt", model=name, text=STORY)["ids"]
        length, times = len(ids), []
        for _ in range(STEPS):
            ids.append(running.call("explore/step", model=name, ids=ids, prompt_length=length, settings=SETTINGS)["id"])
            times.append(server.own_clock())
    return median_step(times)


def on_llama_cpp(file: Path, tokens: int) -> list[list[str]]:
    """Each row has a prompt of its own, since answers are kept. The server has read it before either side is timed."""
    model = cast(ServerModel, playground.load(file, provider="llama.cpp"))
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]

    def processor_time() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    def timed(write: Callable[[], int]) -> tuple[float, float]:
        """Tokens a second, by the clock and by the processor time of both processes."""
        used, start, count = processor_time(), time.perf_counter(), write()
        return count / (time.perf_counter() - start), count / (processor_time() - used)

    def compared(name: str, settings: Settings) -> list[str]:
        ids = model.encode(f"{name}. {STORY}".strip())
        request = {"prompt": ids, "ignore_eos": True, **playground.settings_for("llama.cpp", settings).parameters}
        model.server.post("completion", request | {"n_predict": 1})
        theirs = timed(lambda: model.server.post("completion", request | {"n_predict": tokens})["tokens_predicted"])
        ours = timed(lambda: len(playground.generate(model, ids, settings, tokens).token_ids))
        ratios = (f"{mine / other:.2f}×" for mine, other in zip(ours, theirs, strict=True))
        return [name, f"{theirs[0]:.1f}", f"{ours[0]:.1f}", *ratios]

    return [
        compared(name, settings if settings.strategy == "greedy" else settings.replace(seed=1))
        for name, settings in ON_LLAMA_CPP.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=48, help="how many tokens each side writes on llama.cpp")
    parser.add_argument("--gguf", type=Path, help="a file to run in place of the default model")
    arguments = parser.parse_args()
    # A llama-server that is already on PATH comes first, since it may be built for this machine.
    os.environ["PATH"] += f"{os.pathsep}{Path(required('llama-server')).parent}"
    headers = ("Settings", "llama-server, tokens/s", "`generate`, tokens/s", "Ratio", "Ratio by processor time")
    print_table(headers, on_llama_cpp(arguments.gguf or gguf_file(), arguments.tokens))
    with TimedStandIn(playground.load(SMOL)) as server:
        figures = {
            "`generate`, with token ids": in_generate(server, SMOL),
            "`generate`, with text only": in_generate(server, None),
            "Step in Explore, with text only": in_explore(server),
        }
    print_table(HEADERS, [row(measure, figure, "ms", TARGET_MS) for measure, figure in figures.items()])


if __name__ == "__main__":
    main()
