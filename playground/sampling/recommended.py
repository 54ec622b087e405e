"""The settings that come with a model, which other engines apply unasked and we apply only when asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from playground.errors import PlaygroundError
from playground.sampling.engine_apis import APIS, LLAMA_SAMPLERS
from playground.sampling.presets import ENGINES
from playground.sampling.settings import SPECS, Settings, preset_order

GGUF_PREFIX = "general.sampling."
#: A GGUF file's keys, where they are not llama-server's names.
_GGUF_NAMES = {
    "temp": "temperature",
    "typ_p": "typical_p",
    "sequence": "samplers",
    "penalty_repeat": "repeat_penalty",
    "penalty_last_n": "repeat_last_n",
    "penalty_freq": "frequency_penalty",
    "penalty_present": "presence_penalty",
}
#: These change the choice of token, and have no setting here.
_UNSUPPORTED = (
    *("bad_words_ids", "sequence_bias", "top_h", "guidance_scale", "exponential_decay_length_penalty"),
    *("mirostat", "dynatemp_range"),
)
#: A model's limit on length and its stop strings belong to one use of it, and the others are no plain value.
_NEVER_TAKEN = ("max_length", "stop", "logit_bias", "json_schema")


@dataclass(frozen=True)
class Recommended:
    settings: Settings
    #: Where they are stated, such as "generation_config.json".
    source: str
    #: The names of those that are stated too, but have no setting here or a value out of range.
    left_out: tuple[str, ...] = ()

    def __str__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.settings.to_dict().items())
        left_out = f" Left out, as they cannot be applied here: {', '.join(self.left_out)}." if self.left_out else ""
        return f"{values or 'Everything off'}, from {self.source}.{left_out}"


def from_generation_config(config: Mapping[str, Any]) -> Recommended | None:
    """vLLM and llama.cpp sample with these values unless `do_sample` is stated to be false, and so do we."""
    groups = ("shape", "cuts", "penalties", "length", "search")
    values = {name: config.get(name) for name, spec in SPECS.items() if spec.group in groups}
    beams = config.get("num_beams")
    if isinstance(beams, int) and beams > 1:
        values["strategy"] = "beam-sample" if config.get("do_sample") else "beam"
    elif config.get("do_sample") is False:
        values["strategy"] = "greedy"
    return _recommended(values, config, "generation_config.json")


def from_gguf(metadata: Mapping[str, Any]) -> Recommended | None:
    stated = {key.removeprefix(GGUF_PREFIX): value for key, value in metadata.items() if key.startswith(GGUF_PREFIX)}
    return from_llama_cpp({_GGUF_NAMES.get(key, key): value for key, value in stated.items()}, "the GGUF file")


def from_llama_cpp(parameters: Mapping[str, Any], source: str) -> Recommended | None:
    """From parameters under llama-server's names, which Ollama shares."""
    api = APIS["llama.cpp"]
    values = {name: parameters.get(theirs) for name, theirs in api.names.items()}
    values = {name: value for name, value in values.items() if value != api.off.get(name)}
    runs = set(LLAMA_SAMPLERS)
    if samplers := parameters.get("samplers"):
        listed = samplers if isinstance(samplers, list) else str(samplers).split(";")
        order = [stage for sampler in listed for stage, name in LLAMA_SAMPLERS.items() if name == sampler]
        runs = set(order)
        if order != [stage for stage in preset_order(api.preset) if stage in runs]:
            values["order"] = order
    if values.get("penalty_window") == 0:  # There it means no penalties, and here the engine's rule.
        runs -= {stage for stage, name in LLAMA_SAMPLERS.items() if name == "penalties"}
    if values.get("penalty_window") == ENGINES[api.preset].penalty_window:  # The preset says that already.
        del values["penalty_window"]
    for stage in LLAMA_SAMPLERS.keys() - runs:
        values.pop(stage, None)
    return _recommended(values, parameters, source, preset=api.preset)


def _recommended(values: Mapping[str, Any], stated: Mapping[str, Any], source: str, **fixed: str) -> Recommended | None:
    settings, left_out = Settings(), [name for name in _UNSUPPORTED if stated.get(name)]
    for name, value in values.items():
        if value is None or name in _NEVER_TAKEN:
            continue
        if isinstance(value, float):
            value = float(f"{value:.7g}")  # As a float32, 0.95 is 0.949999988.
        try:
            settings = settings.replace(**{name: 0 if name == "top_k" and value == -1 else value})
        except PlaygroundError:
            left_out.append(name)
    return Recommended(settings.replace(**fixed), source, tuple(left_out)) if settings.to_dict() or left_out else None
