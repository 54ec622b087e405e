"""What each engine calls the settings, and which values it takes. `presets.py` has what it then does with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from playground.errors import PlaygroundError


@dataclass(frozen=True)
class EngineApi:
    title: str
    preset: str
    #: The engine's name for each setting that it has.
    names: Mapping[str, str]
    #: Where the parameters go, as a sentence.
    usage: str
    #: The Python call that takes them as keywords, with a `{}` for those. Without one, they go in a JSON request.
    call: str | None = None
    #: The field of the request that holds them, if they are not at its top.
    request_field: str | None = None
    #: The engine's "off", where it is not ours.
    off: Mapping[str, Any] = field(default_factory=dict)
    #: These switch off what we have no setting for.
    always: Mapping[str, Any] = field(default_factory=dict)
    #: The lowest and the highest value that it takes as it is.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    #: The request says in which order the stages run.
    takes_order: bool = False


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_COMMON = _same("temperature", "top_k", "top_p")
_COUNTED = _same("frequency_penalty", "presence_penalty")
_OLLAMA = _COMMON | _same("min_p", "typical_p", "stop") | _COUNTED
_OLLAMA |= {"repetition_penalty": "repeat_penalty", "penalty_window": "repeat_last_n"}
_DRY = _same("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers")
_BEAMS = _same("num_beams", "length_penalty")

#: Each stage's name in llama.cpp's list of `samplers`. It runs the logit bias before them all.
LLAMA_SAMPLERS: Mapping[str, str] = {
    **dict.fromkeys(("repetition_penalty", *_COUNTED), "penalties"),
    **_same("top_n_sigma", "top_k", "top_p", "min_p", "temperature"),
    **{"dry_multiplier": "dry", "typical_p": "typ_p", "xtc_probability": "xtc"},
}

APIS: Mapping[str, EngineApi] = {
    "llama.cpp": EngineApi(
        "llama-server",
        "llama.cpp",
        _OLLAMA | _DRY | _same("top_n_sigma", "xtc_probability", "xtc_threshold", "logit_bias", "json_schema"),
        "Add these fields to a request to /completion or /v1/chat/completions.",
        off={"top_n_sigma": -1.0},
        always={"dynatemp_range": 0.0, "mirostat": 0, "min_keep": 0},
        takes_order=True,
    ),
    "ollama": EngineApi(
        "Ollama",
        "llama.cpp",
        _OLLAMA,
        "Add this field to a request to /api/generate or /api/chat. The routes under /v1 ignore it.",
        request_field="options",
    ),
    "vllm": EngineApi(
        "vLLM",
        "vllm-0.35",
        _COMMON
        | _COUNTED
        | _same("min_p", "repetition_penalty", "logit_bias", "stop")
        | {"min_new_tokens": "min_tokens"},
        "Add these fields to a request to /v1/completions or /v1/chat/completions.",
        off={"top_k": -1},
        ranges={"temperature": (0.01, 2), "logit_bias": (-100, 100), **dict.fromkeys(_COUNTED, (-2, 2))},
    ),
    "transformers": EngineApi(
        "transformers",
        "transformers",
        _COMMON
        | _same("min_p", "typical_p", "epsilon_cutoff", "eta_cutoff", "repetition_penalty", "no_repeat_ngram_size")
        | _same("min_new_tokens", "min_length", "max_length")
        | _BEAMS
        | {"logit_bias": "sequence_bias", "stop": "stop_strings"},
        "Add max_new_tokens, and tokenizer= if there are stop strings.",
        call="model.generate(**inputs, {})",
        ranges=dict.fromkeys(("epsilon_cutoff", "eta_cutoff"), (0, 0.999999)),
    ),
    "onnxruntime-genai": EngineApi(
        "onnxruntime-genai",
        "onnxruntime-genai",
        _COMMON | _same("repetition_penalty", "no_repeat_ngram_size", "min_length", "max_length") | _BEAMS,
        "Call this on the GeneratorParams.",
        call="params.set_search_options({})",
    ),
    "openvino-genai": EngineApi(
        "OpenVINO GenAI",
        "openvino-genai",
        _COMMON
        | _COUNTED
        | _same("min_p", "repetition_penalty", "min_new_tokens", "max_length", "num_beam_groups", "diversity_penalty")
        | _BEAMS,
        "Add max_new_tokens.",
        call="pipeline.generate(prompt, {})",
        ranges={"min_p": (0, 0.999999), **dict.fromkeys(_COUNTED, (-2, 2))},
    ),
}


def engine_api(name: str) -> EngineApi:
    """By its key, its title or its preset's name."""
    wanted = str(name).strip().lower()
    for key, api in APIS.items():
        if wanted in (key, api.title.lower(), api.preset):
            return api
    raise PlaygroundError(f"{name!r:.60} is not an engine that settings can be written for. Choose {', '.join(APIS)}.")
