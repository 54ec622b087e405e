"""What the graphs written here and the code that runs them agree on. Importing this does not import onnx."""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]
"""Told what is happening, and the fraction done if it is known."""

ARCHITECTURES = ("gpt2", "llama", "mistral", "qwen2", "qwen3")
PRECISIONS = ("fp32", "int8")

MODEL_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx.data"
LENS_FILE = "lens.onnx"

LOGITS = "logits"
HIDDEN = "hidden_states"
RESIDUAL = "residual"
KEEP = "num_logits_to_keep"

# A converted graph describes itself in JSON under this metadata key. Users keep such folders, hence the version.
DESCRIPTION_KEY = "logit_playground"
FORMAT_VERSION = 1
