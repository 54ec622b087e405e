"""What the converter shares with the code that runs its graphs. Importing this does not import onnx."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

Progress = Callable[[str, float | None], None]
"""A callback that is given a description of the work, and the fraction done if that is known."""
PRECISIONS = ("fp32", "int8")
MODEL_FILE = "model.onnx"
WEIGHTS_FILE = "model.onnx.data"
LENS_FILE = "lens.onnx"
ENCODER_FILE = "encoder_model.onnx"
LOGITS = "logits"
HIDDEN = "hidden_states"
RESIDUAL = "residual"
KEEP = "num_logits_to_keep"
USE_LONG_ROPE = "use_long_rope"
HEAD_INPUT = "lm_head_input"
# The input and outputs that `bake` adds.
TEMPERATURE, NEXT_TOKEN, TOP_IDS, TOP_PROBS = "temperature", "next_token", "top_ids", "top_probs"
# A converted graph describes itself in JSON under this metadata key. Users keep such folders, hence the version.
DESCRIPTION_KEY = "logit_playground"
FORMAT_VERSION = 1
# Keys that are added to the config.json made from a GGUF file.
QUANTISATION_KEY = "gguf_quantisation"
SAMPLING_KEY = "gguf_sampling"
WARNINGS_KEY = "gguf_warnings"
#: Why the model does not open without a tokenizer from elsewhere.
NEEDS_TOKENIZER_KEY = "gguf_needs_tokenizer"


def quiet(text: str, fraction: float | None) -> None:
    """A progress callback that shows nothing."""


@dataclass(frozen=True)
class GraphSurvey:
    """What was found inside an exported graph."""

    precision: str
    nbytes: int
    heads: Mapping[str, str] = field(default_factory=dict)
    """Maps each output of an LM head to the output that was added to expose the head's input."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """Each input's role, such as `position_ids`, inferred from the nodes that read it."""
    embedding: Sequence[int] = ()
    """The shape of the token embedding."""
    positions: int | None = None
    """The rows of its position embedding or rotary tables, which limit the context length."""
    appendable: Sequence[str] = ()
    """The KV cache inputs that only GroupQueryAttention reads, which can therefore be updated in place."""
    data: Mapping[str, int] = field(default_factory=dict)
    """Its external data files, and how long each must be."""
    quantises_dynamically: bool = False
    """It quantises activations dynamically, so a token's logits depend on the other tokens in the forward pass."""
    description: str | None = None
    """The JSON under DESCRIPTION_KEY, if the graph was converted here."""
    had_windowed_cache: bool = False
    """Its sliding-window layers evicted old tokens from their KV cache. In the copy that is run, they keep them."""

    @property
    def long_rope_after(self) -> int | None:
        """The length past which a graph converted here rotates a sequence by LongRoPE's long factors, if it does."""
        length: int | None = json.loads(self.description or "{}").get("long_rope_after")
        return length
