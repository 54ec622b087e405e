"""Our own share of a step with a server that lists its top 20: everything but the time that the server takes.

The server is the tests' stand-in for vLLM, over the default model. It times itself, and that time is taken off.
"""

import statistics
import time
from itertools import pairwise

import playground
from benchmarks.common import HEADERS, STORY, print_table, row
from playground import Settings
from tests.stand_in import Received, Reply, StandIn
from tests.support import SMOL
from tests.ui.support import serving

STEPS = 30
TARGET_MS = 20
SETTINGS = {"temperature": 0.8, "top_p": 0.9, "seed": 1, "min_new_tokens": STEPS}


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


def main() -> None:
    with TimedStandIn(playground.load(SMOL)) as server:
        figures = {
            "`generate`, with token ids": in_generate(server, SMOL),
            "`generate`, with text only": in_generate(server, None),
            "Step in Explore, with text only": in_explore(server),
        }
    print_table(HEADERS, [row(measure, figure, "ms", TARGET_MS) for measure, figure in figures.items()])


if __name__ == "__main__":
    main()
