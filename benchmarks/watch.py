"""What `playground.watch` adds to a step of a hand-written loop, with the default model.

Run `python -m benchmarks.watch`. Each watched step's time is split into the session's own `run` and the rest, so the
two come from the same calls. The share is of the totals over all the steps. The loop samples.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import playground
from benchmarks.common import HEADERS, STORY, print_table, row
from playground.cli import main as command
from playground.models import load_tokenizer, read_catalogue
from playground.models.machine import thread_count

STEPS = 100
#: Prompt tokens and sequences.
CASES = ((16, 1), (2000, 1), (16, 4))


class TimedSession:
    def __init__(self, session: Any) -> None:
        self._session, self.seconds = session, 0.0
        self.get_inputs, self.get_outputs = session.get_inputs, session.get_outputs

    def run(self, *arguments: Any) -> Any:
        start = time.perf_counter()
        results = self._session.run(*arguments)
        self.seconds += time.perf_counter() - start
        return results


def measure(session: Any, folder: Path, prompt: list[int], rows: int) -> tuple[float, float, float, float]:
    """Seconds for a step and for the report, and the shares that watching adds to the prefill and to a step."""
    timed = TimedSession(session)
    watched = playground.watch(timed, folder, chat=False)
    ports = [port for port in session.get_inputs() if port.name.startswith("past")]
    past = [np.zeros((rows, port.shape[1], 0, port.shape[3]), np.float32) for port in ports]
    names = ["logits", *(port.name.replace("past_key_values", "present") for port in ports)]
    ids, cached, random, times = np.tile(prompt, (rows, 1)), 0, np.random.default_rng(0), []
    for _ in range(1 + STEPS):
        total = cached + ids.shape[1]
        feeds = {port.name: tensor for port, tensor in zip(ports, past, strict=True)}
        feeds |= {"input_ids": ids, "attention_mask": np.ones((rows, total), np.int64)}
        feeds["position_ids"] = np.tile(np.arange(cached, total), (rows, 1))
        timed.seconds, start = 0.0, time.perf_counter()
        logits, *past = watched.run(names, feeds)
        times.append((timed.seconds, time.perf_counter() - start - timed.seconds))
        last = logits[:, -1]
        ids, cached = (last + random.gumbel(size=last.shape)).argmax(axis=-1)[:, None], total
    start = time.perf_counter()
    report = watched.report()
    reporting = time.perf_counter() - start
    assert not report.findings and "the cache" in report.checked, report
    running, watching = np.sum(times[1:], axis=0)
    return running / STEPS, reporting, times[0][1] / times[0][0], watching / running


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "model")
        try:
            command(["convert", read_catalogue()[0].name, str(folder)])
        except SystemExit as ended:
            if ended.code:
                raise
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        story, table = load_tokenizer(folder).encode(STORY * 40), []
        for length, rows in CASES:
            step, reporting, prefill_share, step_share = measure(session, folder, story[:length], rows)
            case = f"{length:,}-token prompt, batch of {rows}"
            table += [
                row(f"{case}: a step, unwatched", step * 1000, "ms"),
                row(f"{case}: added to a step", step_share * 100, "%", 10),
                row(f"{case}: added to the prefill", prefill_share * 100, "%", 10),
                row(f"{case}: the report on {STEPS} steps", reporting, "s", 10 if length < STEPS else None),
            ]
        print_table(HEADERS, table)


if __name__ == "__main__":
    main()
