"""A class on one hosted server, over loopback, for a bounded time. The visitors share the server's cores.

Each has a prompt of its own, moves a slider five times a second and steps every two seconds. With every step it also
sends what the page then would: the whole text, and the what-if replay of a slider's release.
"""

import argparse
import asyncio
import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.common import HEADERS, print_table, row, server
from playground.models import read_catalogue

MOVE_EVERY, STEP_EVERY = 0.2, 2.0
WHO = ["baker", "pilot", "judge", "nurse", "sailor", "painter", "farmer", "student", "captain", "detective"]
DID = ["opened the letter", "missed the last train", "heard a knock", "found a key", "woke at dawn", "lost the map"]
WHEN = ["On Monday", "Last winter", "That night", "Years later", "After lunch"]


@dataclass
class Record:
    milliseconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    statuses: Counter[int] = field(default_factory=Counter)
    #: For each visitor: the route, the request and the answer of every move and step.
    answers: dict[int, list[tuple[str, Any, bytes]]] = field(default_factory=lambda: defaultdict(list))


class Connection:
    """HTTP by hand, since a client library would take as much of the two cores as the server does."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def post(self, route: str, request: Any) -> tuple[int, bytes]:
        if self._streams is None or self._streams[0].at_eof():
            self._streams = await asyncio.open_connection("127.0.0.1", self._port)
        (reader, writer), body = self._streams, json.dumps(request).encode()
        head = f"POST /live/explore/{route} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
        writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        try:
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            if b"content-length: " in headers:
                size = int(headers.split(b"content-length: ")[1].split()[0])
                return int(headers.split()[1]), await reader.readexactly(size)
            return int(headers.split()[1]), await reader.readuntil(b"\r\n0\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError):
            self._streams = None
            return 0, b""


class Visitor:
    def __init__(self, number: int, port: int, record: Record) -> None:
        self.number, self.record = number, record
        self.sliding, self.stepping = Connection(port), Connection(port)
        self.place: dict[str, Any] = {"model": read_catalogue()[0].name}
        self.settings = {"temperature": 0.8, "top_p": 0.9, "seed": number, "min_new_tokens": 500}
        self.draws: list[dict[str, Any]] = []

    async def arrive(self) -> None:
        text = f"{WHEN[self.number // 60 % 5]} the {WHO[self.number % 10]} {DID[self.number // 10 % 6]} and"
        ids = json.loads((await self.stepping.post("prompt", self.place | {"text": text}))[1])["ids"]
        self.place |= {"ids": ids, "prompt_length": len(ids)}
        await self.stepping.post("score", self.place | {"start": 1})
        await self.sliding.post("view", self.place)

    async def send(self, connection: Connection, route: str, request: Any, due: float | None = None) -> bytes | None:
        """The time runs from `due`, so that a late start counts against the server too."""
        status, answer = await connection.post(route, request)
        self.record.statuses[status] += 1
        if status == 200 and due is not None:
            self.record.milliseconds[route].append((time.perf_counter() - due) * 1e3)
            self.record.answers[self.number].append((route, request, answer))
        return answer if status == 200 else None

    async def move(self, turn: int, due: float) -> None:
        self.settings = self.settings | {"temperature": 0.5 + (turn * 7 + self.number) % 100 / 100}
        await self.send(self.sliding, "view", self.place | {"settings": self.settings}, due)

    async def step(self, turn: int, due: float) -> None:
        if answer := await self.send(self.stepping, "step", self.place | {"settings": self.settings}, due):
            taken, ids = json.loads(answer), self.place["ids"]
            self.draws.append({"position": len(ids), "number": taken["number"]})
            self.place = self.place | {"ids": [*ids, taken["id"]]}
            await self.send(self.stepping, "text", self.place)
            await self.send(self.stepping, "replay", self.place | {"settings": self.settings, "draws": self.draws})


async def repeat(act: Any, period: float, first: float, end: float) -> None:
    """As on the page, one request is in flight, and of the turns that come due meanwhile the newest wins."""
    turn = 0
    while (due := first + turn * period) < end:
        await asyncio.sleep(due - time.perf_counter())
        await act(turn, due)
        turn = max(turn + 1, int((time.perf_counter() - first) / period))


async def lesson(port: int, size: int, seconds: float) -> Record:
    record, chance = Record(), np.random.default_rng(0)
    visitors = [Visitor(number, port, record) for number in range(size)]
    for first in range(0, size, 30):
        await asyncio.gather(*(visitor.arrive() for visitor in visitors[first : first + 30]))
    start = time.perf_counter()
    acts = [each for visitor in visitors for each in ((visitor.move, MOVE_EVERY), (visitor.step, STEP_EVERY))]
    await asyncio.gather(
        *(repeat(act, every, start + chance.uniform(0, every), start + seconds) for act, every in acts)
    )
    return record


async def differences(port: int, record: Record) -> Counter[str]:
    """Each answer against what the same request gets on a new server, one visitor at a time."""
    connection, found = Connection(port), Counter[str]()
    for answers in record.answers.values():
        for route, request, crowded in answers:
            found[likeness(json.loads(crowded), json.loads((await connection.post(route, request))[1]))] += 1
    return found


def likeness(first: dict[str, Any], second: dict[str, Any]) -> str:
    """Rounding can tip a close call: which of two near equals is listed, or which the next random number would pick."""
    if "view" in first:
        return likeness(first["view"], second["view"]) if first["id"] == second["id"] else "unlike"
    ours, theirs = (
        {row["id"]: [row["logit"], row["prob"], row["sampler_prob"]] for row in view["rows"] if row["id"] is not None}
        for view in (first, second)
    )
    shared = ours.keys() & theirs.keys()
    if len(ours) - len(shared) > 1 or not all(np.allclose(ours[id], theirs[id], rtol=0, atol=2e-3) for id in shared):
        return "unlike"
    return "same" if len(shared) == len(ours) else "close call"


def measure(size: int, seconds: float, has_targets: bool) -> list[list[str]]:
    with server("--hosted") as running:
        record = asyncio.run(lesson(running.port, size, seconds))
        still_up = asyncio.run(Connection(running.port).post("bugs", {}))[0] == 200
    rows = []
    for route, name, limit in (("view", "slider", 100), ("step", "step", 500)):
        times = record.milliseconds[route]
        rows.append(row(f"{size} visitors: {name} p50, of {len(times):,}", np.median(times), "ms"))
        rows.append(row(f"{name} p95", np.percentile(times, 95), "ms", limit if has_targets else None))
    busy = record.statuses[503]
    rows.append(row("told that the server is busy", busy, "", 0 if has_targets else None))
    rows.append(row("errors", record.statuses.total() - record.statuses[200] - busy + (not still_up), "", 0))
    rows.append(row("peak resident memory", running.peak_gigabytes, "GB", 2.5))
    if has_targets:
        with server("--hosted") as alone:
            found = asyncio.run(differences(alone.port, record))
        rows.append(row("answers with another token written, or a value off by 0.002", found["unlike"], "", 0))
        rows.append(row("charts that list one other token", found["close call"], ""))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, choices=range(2, 301), metavar="2..300")
    seconds = parser.parse_args().seconds
    print_table(HEADERS, measure(30, seconds, has_targets=True))
    print_table(HEADERS, measure(300, seconds, has_targets=False))


if __name__ == "__main__":
    main()
