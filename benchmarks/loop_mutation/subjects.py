"""The graphs that the loops run on."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cachetools
import numpy as np
import onnxruntime
from onnxruntime.quantization import quantize_dynamic

import playground
from playground.models import Model
from playground.models.export import convert
from playground.models.sources.resolving import entry_for
from tests.support import DISTILGPT2, SMOL

_KEPT_BYTES = 2**31


class CachedSession:
    """An InferenceSession that remembers its answers, since an edited loop makes mostly its original's calls."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(path, options)
        self.get_inputs, self.get_outputs = self._session.get_inputs, self._session.get_outputs
        self._names = [port.name for port in self.get_outputs()]
        self._answers = cachetools.LRUCache(_KEPT_BYTES, lambda outputs: sum(each.nbytes for each in outputs.values()))

    def run(self, names: list[str] | None, feeds: dict[str, np.ndarray], options: Any = None) -> list[np.ndarray]:
        if not all(np.size(value) for name, value in feeds.items() if not name.startswith("past")):
            raise ValueError("An input is empty.")  # onnxruntime may divide by its size, which ends the process.
        digest = hashlib.sha1()
        for name, value in sorted(feeds.items()):
            digest.update(f"{name} {value.dtype} {value.shape}".encode())
            digest.update(np.ascontiguousarray(value))
        if (key := digest.digest()) not in self._answers:
            self._answers[key] = dict(zip(self._names, self._session.run(None, feeds), strict=True))
        return [self._answers[key][name].copy() for name in names or self._names]


@dataclass(frozen=True)
class Subject:
    name: str
    tokenizer: Model
    session: CachedSession
    #: Decides what is wrong. Dynamic quantisation gives two right loops different logits, so it cannot decide.
    unquantised: CachedSession


def subjects(folder: Path) -> Iterator[Subject]:
    def exported(name: str, source: str) -> Subject:
        convert(entry_for(source, "fp32", None, None), "fp32", folder / name, lambda *_: None)
        session = CachedSession(folder / name / "model.onnx")
        return Subject(name, playground.load(source), session, session)

    yield exported("Rotary", SMOL)
    yield (learned := exported("Learned positions", DISTILGPT2))
    quantize_dynamic(folder / learned.name / "model.onnx", folder / "quantised.onnx")
    yield Subject("Dynamically quantised", learned.tokenizer, CachedSession(folder / "quantised.onnx"), learned.session)
