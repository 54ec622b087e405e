"""The encoder-decoder samples."""

import json
import shutil
from pathlib import Path

import numpy as np

import playground
from tests.support import REFERENCE

SAMPLES = REFERENCE / "encoder-decoders"
TEXTS = json.loads((SAMPLES / "texts.json").read_text(encoding="utf-8"))


def expected(name):
    """transformers' `source`, decoder `ids` and `logits`, and for the random-* samples its `greedy` ids."""
    with np.load(SAMPLES / name / "expected.npz") as arrays:
        return dict(arrays)


def load(name, **options):
    return playground.load(SAMPLES / name, **options)


def copied(name, parent, *without):
    ignore = shutil.ignore_patterns(*without)
    return Path(shutil.copytree(SAMPLES / name, parent / name, copy_function=shutil.copyfile, ignore=ignore))


def count_encoder_runs(monkeypatch):
    """A list that gains an entry whenever any encoder's graph runs from now on."""
    from playground.models.runtime.onnx_session import OnnxSession

    runs, run = [], OnnxSession.run

    def counted(session, feeds, names):
        if "logits" not in session.outputs:
            runs.append(feeds)
        return run(session, feeds, names)

    monkeypatch.setattr(OnnxSession, "run", counted)
    return runs
