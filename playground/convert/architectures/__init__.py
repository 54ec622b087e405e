"""The registry of the model families that can be converted. Importing it does not import onnx.

To add a family, write a module here that is named for its `model_type` and sets `ARCHITECTURE` to a subclass of
`Architecture`, then add a line to `DECODERS` or `ENCODER_DECODERS`.
"""

from collections.abc import Mapping

DECODERS: Mapping[str, str] = {
    "gpt2": "GPT-2",
    "llama": "Llama",
    "mistral": "Mistral",
    "qwen2": "Qwen2",
    "qwen3": "Qwen3",
    "gemma2": "Gemma 2",
    "gemma3_text": "Gemma 3",
    "gemma3": "Gemma 3",
    "phi3": "Phi-3",
    "smollm3": "SmolLM3",
    "gpt_neox": "GPT-NeoX",
}
ENCODER_DECODERS: Mapping[str, str] = {"t5": "T5", "bart": "BART", "marian": "Marian", "whisper": "Whisper"}
ARCHITECTURES: Mapping[str, str] = {**DECODERS, **ENCODER_DECODERS}
"""Each `model_type` of config.json, and the name that people know the family by."""


def family_names(families: Mapping[str, str] = DECODERS) -> str:
    """The families in words, for a message: "GPT-2, Llama, ... or Qwen3"."""
    *others, last = dict.fromkeys(families.values())
    return f"{', '.join(others)} or {last}"
