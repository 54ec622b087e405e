"""Heavy uploads to the Doctor tab: how long each takes, and what it does to another visitor's slider meanwhile."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np

from benchmarks.common import HEADERS, print_table, row, server

MOVE_EVERY = 0.02


def uploads() -> Iterator[tuple[str, str]]:
    rng = np.random.default_rng(0)
    yield "28 × 49,152 as JSON", json.dumps({"logits": rng.normal(0, 3, (28, 49152)).astype(np.float32).tolist()})
    yield "15 MB in one column", "\n".join(map(str, rng.normal(0, 3, 1_600_000).round(6).tolist()))
    yield "8 MB of nested brackets, refused", "[" * 4_000_000 + "]" * 4_000_000


def send(url: str, data: bytes) -> tuple[httpx.Response, float]:
    start, headers = time.perf_counter(), {"content-type": "application/octet-stream"}
    response = httpx.post(f"{url}live/doctor/read", content=data, headers=headers, timeout=90, trust_env=False)
    return response, time.perf_counter() - start


def main() -> None:
    rows = []
    with server() as running, httpx.Client(trust_env=False, timeout=90) as client, ThreadPoolExecutor(1) as pool:
        key = send(running.url, b"[2.5, 1.5, 0.5]")[0].json()["key"]

        def move() -> float:
            time.sleep(MOVE_EVERY)
            start = time.perf_counter()
            request = {"logits": key, "settings": {"temperature": 0.7}}
            client.post(f"{running.url}live/doctor/view", json=request).raise_for_status()
            return 1000 * (time.perf_counter() - start)

        move()
        rows.append(row("Slowest slider move, with no upload", max(move() for _ in range(50)), "ms"))
        for name, text in uploads():
            upload, waits = pool.submit(send, running.url, text.encode()), [move()]
            while not upload.done():
                waits.append(move())
            response, seconds = upload.result()
            if response.is_success == name.endswith("refused"):
                raise RuntimeError(f"{name}: {response.text[:200]}")
            rows += [row(name, seconds, "s"), row("Slowest slider move meanwhile", max(waits), "ms", 200)]
    print_table(HEADERS, rows)


if __name__ == "__main__":
    main()
