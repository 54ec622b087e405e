"""A class on one hosted server, over loopback. The visitors share the server's cores.

Each visitor has a prompt and a seed of their own. Every phase is bounded in time, and says so if it was not done.
"""

import argparse
import asyncio
import functools
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.common import HEADERS, STORY, Server, print_table, row, server
from benchmarks.visitors import MODEL, Record, Visitor, differences, repeat
from playground.models import Tokenizer, load_tokenizer

OTHER_MODELS = ("distilgpt2", "pythia-70m")
PASTED_TOKENS = 1000
#: Of one core. A server with nothing to do uses far less.
IDLE_SHARE = 0.15

Rows = list[list[str]]


@dataclass
class Classroom:
    server: Server
    size: int
    seconds: int
    arrived: int = 0

    def visitors(self, count: int, record: Record | None = None) -> list[Visitor]:
        """New ones, so that nothing they ask for is in the cache."""
        record, first, self.arrived = record or Record(), self.arrived, self.arrived + count
        return [Visitor(number, self.server.port, record) for number in range(first, self.arrived)]

    async def crowd(self, act: Callable[[Visitor], Awaitable[None]], limit: float) -> tuple[list[float], Rows]:
        """Everyone acts at once, beside a bystander. Returns when each was done, and the bystander's rows."""
        (bystander,), visitors, done = self.visitors(1), self.visitors(self.size), []
        await bystander.arrive()
        start = time.perf_counter()

        async def timed(visitor: Visitor) -> None:
            await act(visitor)
            done.append(time.perf_counter() - start)

        habits = ((bystander.move, 0.2), (bystander.step, 1.0), (bystander.look, 0.5))
        watching = [asyncio.create_task(repeat(habit, every, start + 0.1, math.inf)) for habit, every in habits]
        await self.within(limit, [timed(visitor) for visitor in visitors], visitors)
        await asyncio.sleep(1.2)  # So that a request of the bystander's that was held up to the end is counted.
        for task in watching:
            task.cancel()
        bystander.leave()
        times = bystander.record.milliseconds
        rows = [
            percentile_row("A bystander's step", times["step"], 95, 1000),
            percentile_row("A bystander's cached view", times["positions"], 95, 300),
            percentile_row("A bystander's slider", times["view"], 95, 100),
        ]
        return done, [*rows, row("A bystander's failed requests", failures(bystander.record), "", 0)]

    async def within(self, limit: float, acts: Sequence[Awaitable[None]], visitors: Sequence[Visitor]) -> None:
        """Run the acts for at most `limit` seconds. Then the visitors leave."""
        finished, unfinished = await asyncio.wait(list(map(asyncio.ensure_future, acts)), timeout=limit)
        for task in unfinished:
            task.cancel()
        for visitor in visitors:
            visitor.leave()
        for task in finished:
            task.result()

    def all_done_row(self, name: str, done: list[float], limit: float, target: float | None) -> list[str]:
        if len(done) < self.size:
            figure = f"{self.size - len(done)} not done after {limit:.0f} s"
            return [name, figure, f"≤ {target:g} s" if target else "", "MISSED"]
        return row(name, max(done), "s", target)


def percentile_row(name: str, times: list[float], percent: int, target: float | None = None) -> list[str]:
    if not times:
        return [name, "never answered", "", "MISSED"]
    return row(f"{name}, p{percent} of {len(times):,}", np.percentile(times, percent), "ms", target)


def failures(record: Record) -> int:
    if failed := {status: count for status, count in record.statuses.items() if status != 200}:
        print(f"Failed requests by status, with 0 for a closed connection: {failed}")
    return sum(failed.values())


@functools.cache
def default_tokenizer() -> Tokenizer:
    return load_tokenizer(MODEL)


def long_text(visitor: Visitor) -> str:
    tokenizer = default_tokenizer()
    return tokenizer.decode(tokenizer.encode(f"{visitor.number} {visitor.prompt} {STORY * 20}")[:PASTED_TOKENS])


async def step(room: Classroom) -> Rows:
    (visitor,) = room.visitors(1)
    await visitor.arrive()
    for turn in range(20):
        await asyncio.sleep(0.25)
        await visitor.step(turn, time.perf_counter())
    visitor.leave()
    return [percentile_row("Step on an idle server, no drawing", visitor.record.milliseconds["step"], 50, 25)]


async def lessons(room: Classroom) -> Rows:
    first_words: dict[int, float] = {}

    async def open_lesson(visitor: Visitor) -> None:
        start = time.perf_counter()

        def note(part: bytes) -> None:
            if b'"written":""' not in part:
                first_words.setdefault(visitor.number, time.perf_counter() - start)

        await visitor.open_lesson(note)

    done, bystander = await room.crowd(open_lesson, 45)
    return [
        room.all_done_row(f"{room.size} open a lesson: all texts done", done, 45, 20),
        room.all_done_row("all have seen a first word", list(first_words.values()), 45, None),
        *bystander,
    ]


async def beams(room: Classroom) -> Rows:
    done, bystander = await room.crowd(Visitor.search, 40)
    return [room.all_done_row(f"{room.size} run a beam search: all done", done, 40, 15), *bystander]


async def pastes(room: Classroom) -> Rows:
    alone = []
    default_tokenizer()
    for visitor in room.visitors(2):
        start = time.perf_counter()
        await room.within(30, [visitor.paste(long_text(visitor))], [visitor])
        alone.append(time.perf_counter() - start)
    lone = float(np.mean(alone))
    if max(alone) >= 30:
        return [["A lone paste", "not done after 30 s", "", "MISSED"]]
    limit = min(1.6 * room.size * lone, 240)
    done, bystander = await room.crowd(lambda visitor: visitor.paste(long_text(visitor)), limit)
    return [
        row(f"A lone paste of {PASTED_TOKENS:,} tokens", lone, "s"),
        room.all_done_row(f"{room.size} paste: all done", done, limit, round(1.3 * room.size * lone)),
        *(row(name, done[place], "s") for name, place in (("the first", 0), ("the median", len(done) // 2)) if done),
        *bystander,
    ]


async def leaving(room: Classroom) -> Rows:
    """A third each open a lesson, search and paste, and after three seconds all close their pages."""
    visitors = room.visitors(room.size)
    kinds = (Visitor.open_lesson, lambda each: each.search(128), lambda each: each.paste(long_text(each)))
    await room.within(3, [kinds[place % 3](visitor) for place, visitor in enumerate(visitors)], visitors)
    start = time.perf_counter()
    while (waited := time.perf_counter() - start) < 20:
        before = sum(room.server.process.cpu_times()[:2])
        await asyncio.sleep(0.5)
        if sum(room.server.process.cpu_times()[:2]) - before < 0.5 * IDLE_SHARE:
            return [row("They all leave: idle after", waited, "s", 2)]
    return [["They all leave", "not idle after 20 s", "≤ 2 s", "MISSED"]]


async def exploring(room: Classroom, size: int, moves_a_second: int, seconds: float) -> tuple[Record, Rows]:
    """Everyone moves a slider, and steps every two seconds."""
    record, chance = Record(), np.random.default_rng(0)
    visitors = room.visitors(size, record)
    await asyncio.wait_for(asyncio.gather(*(visitor.arrive() for visitor in visitors)), 60)
    start = time.perf_counter()
    habits = [each for visitor in visitors for each in ((visitor.move, 1 / moves_a_second), (visitor.step, 2.0))]
    acts = [repeat(habit, every, start + chance.uniform(0, every), start + seconds) for habit, every in habits]
    await room.within(seconds + 20, acts, visitors)
    rows = [
        percentile_row(f"{size} visitors: {name}", record.milliseconds[route], percent, limit)
        for route, name, target in (("view", "slider", 100), ("step", "step", 500))
        for percent, limit in ((50, None), (95, target))
    ]
    return record, [*rows, row("failed, or told that the server is busy", failures(record), "", 0)]


async def sliders(room: Classroom) -> Rows:
    record, rows = await exploring(room, room.size, 5, room.seconds / 2)
    with server("--hosted") as alone:
        try:
            found = await asyncio.wait_for(differences(alone.port, record), 60)
        except TimeoutError:
            return [*rows, ["asking again, one visitor at a time", "not done after 60 s", "", "MISSED"]]
    return [
        *rows,
        row("answers with another token written, or a value off by 0.002", found["unlike"], "", 0),
        row("charts that list one other token", found["close call"], ""),
    ]


async def hundred(room: Classroom) -> Rows:
    return (await exploring(room, room.size * 10 // 3, 2, room.seconds))[1]


async def capacity(room: Classroom) -> Rows:
    """The same as `hundred` with ten more visitors at a time, until a target is missed."""
    most = 0
    for size in range(10, room.size * 10 // 3 + 1, 10):
        if any("MISSED" in cells[-1] for cells in (await exploring(room, size, 2, room.seconds / 3))[1]):
            break
        most = size
    return [row("The most explorers that both targets hold for", most, "")]


async def models(room: Classroom) -> Rows:
    """Two more models are loaded and used beside a bystander. They stay in memory for the phases that follow."""

    async def use_one(visitor: Visitor) -> None:
        name = OTHER_MODELS[visitor.number % len(OTHER_MODELS)]
        await visitor.ask("shell/prepare", {"model": name})
        ids = (await visitor.ask("prompt", {"model": name, "text": visitor.prompt}))["ids"]
        await visitor.ask("view", {"model": name, "ids": ids, "prompt_length": len(ids)})

    done, bystander = await room.crowd(use_one, 60)
    return [room.all_done_row(f"{room.size} open {' or '.join(OTHER_MODELS)}: all done", done, 60, None), *bystander]


PHASES = {each.__name__: each for each in (step, models, lessons, beams, pastes, leaving, sliders, capacity, hundred)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phase", action="append", choices=PHASES, help="Repeat it for several. Default: all.")
    parser.add_argument("--visitors", type=int, default=30, choices=range(2, 31), metavar="2..30")
    parser.add_argument("--seconds", type=int, default=30, choices=range(4, 301), metavar="4..300", help="Of hundred.")
    options = parser.parse_args()
    with server("--hosted") as running:
        room = Classroom(running, options.visitors, options.seconds)
        for name in options.phase or PHASES:
            rows = asyncio.run(PHASES[name](room))
            print(f"{name}, with a peak of {running.peak_gigabytes:.2f} GB so far:\n")
            print_table(HEADERS, rows)
        has_three = "models" in (options.phase or PHASES)
        name = f"Peak resident memory, {'three models' if has_three else 'one model'}"
        print_table(HEADERS, [row(name, running.peak_gigabytes, "GB", 2.5)])


if __name__ == "__main__":
    main()
