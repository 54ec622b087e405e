"""What the graphs written here and the code that runs them agree on. Importing this does not import onnx."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

Progress = Callable[[str, float | None], None]
"""Told what is happening, and the fraction done if it is known."""

PRECISIONS = ("fp32", "int8")

MODEL_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx.data"
LENS_FILE = "lens.onnx"

LOGITS = "logits"
HIDDEN = "hidden_states"
RESIDUAL = "residual"
KEEP = "num_logits_to_keep"
HEAD_INPUT = "lm_head_input"

# What `bake` adds.
TEMPERATURE, NEXT_TOKEN, TOP_IDS, TOP_PROBS = "temperature", "next_token", "top_ids", "top_probs"

# A converted graph describes itself in JSON under this metadata key. Users keep such folders, hence the version.
DESCRIPTION_KEY = "logit_playground"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class GraphSurvey:
    """What was found inside an exported graph."""

    precision: str
    nbytes: int
    heads: Mapping[str, str] = field(default_factory=dict)
    """For each output that an LM head gives, the output added for that head's input."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """What inputs are for, going by where they lead."""
    embedding: Sequence[int] = ()
    """The shape of the token table."""
    positions: int | None = None
    """How many positions its tables have room for."""
    appendable: Sequence[str] = ()
    """The cache inputs that only GroupQueryAttention reads."""
    data: Mapping[str, int] = field(default_factory=dict)
    """Its external data files, and how long each must be."""
    rounds_by_run: bool = False
    """It rounds activations by the largest in each run, so a token's logits depend on what is run with it."""
    description: str | None = None
    """If it was converted here."""
