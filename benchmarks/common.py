"""What the benchmarks share: a text, a server with its memory watched, and a table of results."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psutil

from tests.processes import free_port, serve_command, started

HEADERS = ("Measure", "Figure", "Target", "Of the target")
STORY = (
    "The lighthouse keeper climbed the stairs and looked out over the grey water, where the fishing boats were "
    "turning for home ahead of the storm. He had kept the light for thirty years, and in all that time he had "
    "never once seen the sea so still, or the sky so "
)


class Server:
    """A server with the default model. Its resident memory is sampled 20 times a second."""

    def __init__(self, pid: int, port: int) -> None:
        self.port, self.url = port, f"http://127.0.0.1:{port}/"
        self.process = psutil.Process(pid)
        self.peak_gigabytes = 0.0

    def watch(self, done: threading.Event) -> None:
        while not done.wait(0.05):
            self.peak_gigabytes = max(self.peak_gigabytes, self.process.memory_info().rss / 1e9)


@contextmanager
def server(*arguments: str) -> Iterator[Server]:
    port, done = free_port(), threading.Event()
    with started(serve_command(port, *arguments), port) as process:
        running = Server(process.pid, port)
        watcher = threading.Thread(target=running.watch, args=[done])
        watcher.start()
        try:
            yield running
        finally:
            done.set()
            watcher.join()


def row(measure: str, figure: float, unit: str, limit: float | None = None) -> list[str]:
    shown = f"{figure:,.0f} {unit}" if unit in ("ms", "") else f"{figure:.2f}{'' if unit == '×' else ' '}{unit}"
    if limit is None:
        return [measure, shown.strip(), "", ""]
    share = f"{figure / limit:.2f}×, " if limit else ""
    return [measure, shown.strip(), f"≤ {limit:g} {unit}".strip(), share + ("met" if figure <= limit else "MISSED")]


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (headers, ["---"] * len(headers), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
