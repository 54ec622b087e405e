"""Gemma 3's checkpoints that also read images. Only the language model inside is converted."""

from collections.abc import Mapping
from typing import Any

from playground.convert.architectures.gemma3_text import Gemma3Text
from playground.convert.parts.config import Config


class Gemma3(Gemma3Text):
    # transformers applies no soft cap to the logits of these checkpoints, even if text_config has one.
    own_options = Gemma3Text.own_options - {"final_logit_softcapping"}
    unused_modules = ("vision_tower.", "multi_modal_projector.")

    def __init__(self, options: Mapping[str, Any]) -> None:
        text = options.get("text_config")
        if not isinstance(text, Mapping):
            Config(options).refuse("text_config", 'For a checkpoint of text alone, set model_type to "gemma3_text".')
        shared = ("quantization_config", "quantization", "auto_map", "tie_word_embeddings")
        super().__init__({**text, **{name: options[name] for name in shared if options.get(name) is not None}})


ARCHITECTURE = Gemma3
