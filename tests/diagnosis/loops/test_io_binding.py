"""`watch` on loops that bind their inputs and outputs."""

import numpy as np
import onnxruntime

from playground import watch
from tests.diagnosis.loops.edited_loop import FAULTS, PAST, write
from tests.diagnosis.loops.hand_loop import FAMILIES, PROMPT, opened


def run_bound(session, feeds):
    binding, feeds = session.io_binding(), {name: np.ascontiguousarray(value) for name, value in feeds.items()}
    for name, value in feeds.items():
        if name == "input_ids":
            binding.bind_input(name, "cpu", 0, value.dtype.type, value.shape, value.ctypes.data)
        elif name.startswith(PAST):
            binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(value))
        else:
            binding.bind_cpu_input(name, value)
    names = [name for name in feeds if name.startswith(PAST)]
    for name in (*(name.replace(PAST, "present") for name in names), "logits"):
        binding.bind_output(name)
    session.run_with_iobinding(binding)
    *present, logits = binding.copy_outputs_to_cpu()
    return logits, dict(zip(names, present, strict=True))


def test_io_binding_is_watched(graph):
    assert "the cache" in (report := write(watch(graph), runner=run_bound)).checked and report
    assert write(watch(graph), FAULTS["a position skipped"][0], runner=run_bound).pitfalls == ["wrong-position-ids"]


def test_a_buffer_that_the_graph_writes_into_is_watched():
    session = watch(opened(FAMILIES["genai"][0]))
    binding, ids = session.io_binding(), PROMPT
    for port in session.get_inputs()[2:]:
        buffer = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros((1, 1, 32, 16), np.float32))
        binding.bind_ortvalue_input(port.name, buffer)
        binding.bind_ortvalue_output(port.name.replace(PAST, "present"), buffer)
    for length in range(7, 13):
        binding.bind_cpu_input("input_ids", np.array([ids]))
        binding.bind_cpu_input("attention_mask", np.ones((1, length), np.int64))
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        ids = [binding.get_outputs()[-1].numpy()[0, -1].argmax()]
    assert session.report() and "the cache" in session.report().checked
