"""Visitors for the class benchmark: HTTP clients on loopback that send what the page would."""

import asyncio
import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playground.models import read_catalogue

MODEL = read_catalogue()[0].name
WHO = ["baker", "pilot", "judge", "nurse", "sailor", "painter", "farmer", "student", "captain", "detective"]
DID = ["opened the letter", "missed the last train", "heard a knock", "found a key", "woke at dawn", "lost the map"]
WHEN = ["On Monday", "Last winter", "That night", "Years later", "After lunch"]
KIND = ["", "old ", "young ", "tired ", "new "]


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

    async def post(self, route: str, request: Any, on_part: Callable[[bytes], None] | None = None) -> tuple[int, bytes]:
        """The status and the answer. Of a stream, that is the last part, and `on_part` gets each as it comes."""
        if self._streams is None or self._streams[0].at_eof():
            self.close()
            self._streams = await asyncio.open_connection("127.0.0.1", self._port)
        (reader, writer), body = self._streams, json.dumps(request).encode()
        path = route if "/" in route else f"explore/{route}"
        head = f"POST /live/{path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
        writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        try:
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            status, last = int(headers.split()[1]), b""
            if b"content-length: " in headers:
                return status, await reader.readexactly(int(headers.split(b"content-length: ")[1].split()[0]))
            while part := (await reader.readexactly(int(await reader.readline(), 16) + 2))[:-2]:
                last = part
                if on_part:
                    on_part(part)
            return 500 if last.startswith(b'{"error"') else status, last
        except (asyncio.IncompleteReadError, ConnectionError, ValueError):
            self.close()
            return 0, b""

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None


class Visitor:
    def __init__(self, number: int, port: int, record: Record) -> None:
        self.number, self.record = number, record
        self.sliding, self.stepping, self.viewing = Connection(port), Connection(port), Connection(port)
        who = KIND[number // 300 % 5] + WHO[number % 10]  # A whole run has 840 visitors, and this tells 1,500 apart.
        self.prompt = f"{WHEN[number // 60 % 5]} the {who} {DID[number // 10 % 6]} and"
        self.first_place: dict[str, Any] = {}
        self.place: dict[str, Any] = {"model": MODEL}
        self.settings = {"temperature": 0.8, "top_p": 0.9, "seed": number, "min_new_tokens": 500}
        self.draws: list[dict[str, Any]] = []

    async def arrive(self) -> None:
        await self.paste(self.prompt)
        self.first_place = self.place

    async def paste(self, text: str) -> None:
        """Rate the text a chunk at a time, then show the position after it."""
        ids = (await self.ask("prompt", {"model": MODEL, "text": text}))["ids"]
        self.place, start = {"model": MODEL, "ids": ids, "prompt_length": len(ids)}, 1
        while start < len(ids):
            start += len(await self.ask("score", self.place | {"start": start}))
        await self.ask("view", self.place)

    async def open_lesson(self, on_part: Callable[[bytes], None] | None = None) -> None:
        setup = {"lesson": "double-softmax", "model": MODEL, "prompt": self.prompt, "settings": {"seed": self.number}}
        await self.ask("pitfalls/lesson", {"lesson": setup["lesson"]})
        await self.ask("pitfalls/compare", setup)
        await self.ask("pitfalls/texts", setup, on_part)

    async def search(self, steps: int = 12) -> None:
        """As the Search tab starts: four beams for twelve steps."""
        settings = {"strategy": "beam", "num_beams": 4, "seed": self.number}
        search = {"model": MODEL, "prompt": self.prompt, "settings": settings, "steps": steps}
        await self.ask("search/beams", {"search": search})

    async def ask(self, route: str, request: Any, on_part: Callable[[bytes], None] | None = None) -> Any:
        """The answer. A refusal ends the benchmark, since work that was never done would look quick."""
        status, answer = await self.stepping.post(route, request, on_part)
        if status != 200:
            raise RuntimeError(f"{route} answered {status}: {answer.decode()}")
        return json.loads(answer)

    def leave(self) -> None:
        for connection in (self.sliding, self.stepping, self.viewing):
            connection.close()

    async def look(self, turn: int, due: float) -> None:
        """The table of the first prompt's positions, which is a long route that needs only the cache."""
        await self.send(self.viewing, "positions", self.first_place, due)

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
            # With every step goes what the page would send after a slider's release.
            await self.send(self.stepping, "text", self.place)
            await self.send(self.stepping, "replay", self.place | {"settings": self.settings, "draws": self.draws})


async def repeat(act: Any, period: float, first: float, end: float) -> None:
    """As on the page, one request is in flight, and of the turns that come due meanwhile the newest wins."""
    turn = 0
    while (due := first + turn * period) < end:
        await asyncio.sleep(due - time.perf_counter())
        await act(turn, due)
        turn = max(turn + 1, int((time.perf_counter() - first) / period))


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
        {
            row["id"]: [column["cells"][place]["value"] for column in view["columns"]]
            for place, row in enumerate(view["rows"])
            if row["id"] is not None
        }
        for view in (first, second)
    )
    shared = ours.keys() & theirs.keys()
    if len(ours) - len(shared) > 1 or not all(np.allclose(ours[id], theirs[id], rtol=0, atol=2e-3) for id in shared):
        return "unlike"
    return "same" if len(shared) == len(ours) else "close call"
