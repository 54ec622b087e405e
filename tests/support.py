"""Paths, names and helpers that tests share."""

import io
import json
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "tests" / "reference"
EXPORTS = REFERENCE / "exports"
SAMPLES = ROOT / "tests" / "samples"
MODELS = json.loads((REFERENCE / "models.json").read_text(encoding="utf-8"))

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DISTILGPT2 = "distilbert/distilgpt2"
GPT2 = "openai-community/gpt2"
PYTHIA = "EleutherAI/pythia-70m"
REAL_MODELS = {SMOL, DISTILGPT2, GPT2, PYTHIA, *MODELS}


def missing(reason):
    """Skips a test that this machine lacks a program for. In CI it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def on_path(program):
    return shutil.which(program) or missing(f"{program} is not on PATH.")


def saved(save, *arrays, **named):
    """The bytes that a function such as `np.save` writes."""
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()
