"""A decode loop as a user would write one, on onnxruntime alone, with bugs that can be switched on."""

import functools

import numpy as np
import onnxruntime

from tests.support import EXPORTS, ROOT

SAMPLES = ROOT / "tests" / "models" / "samples"
#: The graph for the prompt, and the one for later steps if it is another.
FAMILIES = {
    "optimum-past": [EXPORTS / "optimum-past/model.onnx"],
    "optimum-merged": [EXPORTS / "optimum-merged/decoder_model_merged.onnx"],
    "optimum-pair": [EXPORTS / f"optimum-pair/decoder{name}_model.onnx" for name in ("", "_with_past")],
    "genai": [EXPORTS / "genai/model.onnx"],
    "genai-last-only": [EXPORTS / "genai-last-only/model.onnx"],
    **{name: [SAMPLES / name / "model.onnx"] for name in ("converted-v1", "optimum-bloom", "optimum-gemma")},
    **{name: [SAMPLES / name / "model.onnx"] for name in ("optimum-gpt_bigcode", "optimum-opt")},
}
PROMPT = [11, 23, 5, 42, 17, 30, 9]


@functools.cache
def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(str(path), options)


class HandLoop:
    def __init__(self, first, later=None):
        self.first, self.later = first, later or first
        self.pasts = [port for port in self.later.get_inputs() if port.name.startswith("past")]
        self.presents = [port.name for port in self.later.get_outputs() if port.name.startswith("present")]
        self.row_axis = int(len(self.pasts[0].shape) == 5) if self.pasts else 0

    def empty(self, rows):
        def size(name):
            return name if isinstance(name, int) else rows if "batch" in name else 0 if "seq" in name else 16

        return [np.zeros([size(name) for name in port.shape], np.float32) for port in self.pasts]

    def call(self, ids, past=None, mask=None, positions=None):
        """The logits and the new cache."""
        ids = np.array(ids, ndmin=2)
        session = self.first if past is None else self.later
        cached = past[0].shape[-2] if past else 0
        mask = np.ones((len(ids), cached + ids.shape[1])) if mask is None else np.array(mask, ndmin=2)
        if positions is None:
            positions = np.tile(np.arange(cached, cached + ids.shape[1]), (len(ids), 1))
        values = {"input_ids": ids, "attention_mask": mask, "position_ids": np.array(positions, ndmin=2)}
        values |= {"use_cache_branch": np.array([past is not None])}
        values |= zip((port.name for port in self.pasts), past or self.empty(len(ids)), strict=True)
        types = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(bool)": bool, "tensor(float)": "f"}
        feeds = {port.name: np.ascontiguousarray(values[port.name], types[port.type]) for port in session.get_inputs()}
        logits, *present = session.run(["logits", *self.presents], feeds)
        return logits, present

    def write(self, prompt=PROMPT, bug=None, steps=6, seed=None):
        """The text's ids, and the row of logits that was read at each step."""
        ids, rows, past, random = list(prompt), [], None, np.random.default_rng(seed)
        for step in range(steps):
            new, mask, positions = ids[-1:] if past else ids, None, None
            if step:
                new = {"text-again": ids, "no-past": ids[-1:]}.get(bug, new)
                mask = {
                    "mask-stays": [1] * len(prompt),
                    "mask-zeros": [1] * len(prompt) + [0] * step,
                    "mask-of-one": [1],
                    "same-past-long-mask": [1] * len(ids),
                }.get(bug)
                positions = {
                    "positions-zero": [0],
                    "positions-restart": [step - 1],
                    "positions-high": [len(ids)],
                    "positions-low": [len(ids) - 2],
                    "same-past-counting": [len(ids) - 1],
                }.get(bug)
            logits, present = self.call(np.array(new)[:, None] if bug == "column" else new, past, mask, positions)
            rows.append(logits[-1, 0 if bug == "first-row" else -1])
            noise = 0 if seed is None else random.gumbel(size=len(rows[-1]))
            ids.append(int((rows[-1] + noise).argmax()))
            past = self._next_past(bug or "", past, present)
        return ids, np.array(rows)

    def _next_past(self, bug, past, present):
        if bug == "swapped" and self.row_axis:
            return [tensor[::-1] for tensor in present]
        return {
            "no-past": None,
            "no-cache": None,
            "swapped": [present[place ^ 1] for place in range(len(present))],
            "sorted": [tensor for _, tensor in sorted(zip(self.presents, present, strict=True))],
            "column": [tensor.take([-1], self.row_axis) for tensor in present],
        }.get(bug, (past or present) if bug.startswith("same-past") else present)
