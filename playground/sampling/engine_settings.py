"""The parameters that make another engine sample as our settings do, and what cannot be carried over."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from playground.sampling.engine_apis import APIS, LLAMA_SAMPLERS, EngineApi, engine_api
from playground.sampling.presets import COUNTED_PENALTIES, ENGINES, WINDOWED_PENALTIES
from playground.sampling.sampler import checked_settings
from playground.sampling.settings import SAMPLING, SPECS, STAGES, Settings, active_stages, preset_order, stage_label
from playground.sampling.stage import penalty_window

#: A window that holds the whole text. Newer llama-servers refuse -1, and Ollama takes it to mean no penalty.
WHOLE_TEXT = 2**20

_COUNTED = set(COUNTED_PENALTIES)
_PENALTIES = set(WINDOWED_PENALTIES)
_BANS = {"no_repeat_ngram_size", "min_new_tokens", "min_length"}
_KEEP_THE_TOP_TOKEN = {"top_k", "top_p", "min_p", "epsilon_cutoff", "eta_cutoff", "top_n_sigma"}
#: Any two stages of one set give the same result in either order. `_rescaled_min_p` sees to the last set.
_COMMUTING = (
    {"logit_bias", "dry_multiplier", *_COUNTED, *_BANS},
    {"repetition_penalty", "temperature", *_BANS},
    {"temperature", "top_n_sigma"},
    {"temperature", "top_k", "min_p"},
)
_OLDER_OLLAMA = (
    "Before version 0.30, Ollama runs some families (Gemma 3 and 4, Qwen3, gpt-oss and others) on an engine that "
    "ignores penalties and typical-p, and runs temperature before top-p and min-p."
)


@dataclass(frozen=True)
class EngineSettings:
    engine: str
    #: Under the engine's own names.
    parameters: dict[str, Any]
    #: The same, to paste: part of a JSON request, or a Python call.
    text: str
    usage: str
    #: A sentence for each way in which the engine will sample differently.
    not_carried: tuple[str, ...]
    notes: tuple[str, ...]


def settings_for(engine: str, settings: Settings | None = None, *, processors: Sequence[str] = ()) -> EngineSettings:
    """What to send to an engine so that it samples as `settings` do, with its own defaults switched off."""
    api, settings = engine_api(engine), checked_settings(settings)
    stages = _stages_with_an_effect(settings)
    values = _values_in_effect(settings, stages)
    carried = [stage for stage in stages if stage in api.names]
    order = _order_in(api, carried)
    notes = []
    if (min_p := _rescaled_min_p(values, carried, order)) is not None:
        notes.append(
            f"{api.title} runs min-p on the other side of temperature, so min-p {values['min_p']:g} is sent as "
            f"{min_p:.4g}, which keeps the same tokens."
        )
        values["min_p"] = min_p
    if settings.seed is not None and settings.strategy in SAMPLING:
        notes.append("The seed is left out: another engine draws other tokens from the same probabilities.")
    if "json_schema" in values.keys() & api.names.keys():
        notes.append(f"{api.title} builds its own grammar from the schema, and draws before it applies it.")
    if api is APIS["ollama"] and set(carried) - {"temperature", "top_k"}:
        notes.append(_OLDER_OLLAMA)

    not_carried = (
        *(f"{api.title} cannot run the processor {name}." for name in processors),
        *_lacking(api, settings, values),
        *_quirks(api, settings, values),
        *_out_of_order(api, settings, carried, order),
        *_other_conventions(api, settings, carried),
    )
    parameters = _parameters(api, settings, values, order)
    return EngineSettings(api.title, parameters, _as_text(api, parameters), api.usage, not_carried, tuple(notes))


def _is_greedy(settings: Settings) -> bool:
    return settings.strategy == "greedy" or (settings.strategy == "sample" and settings.temperature == 0)


def _stages_with_an_effect(settings: Settings) -> list[str]:
    """The stages in their order. When the top token is taken, most cuts make no difference."""
    stages = list(active_stages(settings.replace(order=[name for name in settings.order if name in STAGES])))
    if not _is_greedy(settings):
        return stages
    stages = list(itertools.takewhile("temperature".__ne__, stages))
    while stages and stages[-1] in _KEEP_THE_TOP_TOKEN:
        stages.pop()
    return [*stages, "temperature"]


def _values_in_effect(settings: Settings, stages: Sequence[str]) -> dict[str, Any]:
    """The settings that bear on the text, with the preset's conventions spelt out."""
    values = {
        name: getattr(settings, name)
        for name, spec in SPECS.items()
        if name in stages
        or spec.tunes in stages
        or (spec.group in ("length", "search", "constraint") and not spec.stage and settings.is_on(name))
        if settings.strategy in spec.strategies
    }
    values.pop("penalty_window", None)
    if _PENALTIES.intersection(stages):
        values["penalty_window"] = penalty_window(settings) or WHOLE_TEXT
    if values.get("dry_penalty_last_n") == -1:
        values["dry_penalty_last_n"] = WHOLE_TEXT
    if "temperature" in stages:
        values["temperature"] = 0.0 if _is_greedy(settings) else ENGINES[settings.preset].floored(settings.temperature)
    if values.get("top_p") == 0:  # Some engines refuse it, and others take it for "off".
        values["top_p"] = 1e-9
    return values


def _order_in(api: EngineApi, stages: Sequence[str]) -> list[str]:
    """The nearest that the engine can come to this order."""
    fixed = sorted(stages, key=preset_order(api.preset).index)
    if not api.takes_order:
        return fixed
    samplers = [None, *map(LLAMA_SAMPLERS.get, stages)]
    return sorted(fixed, key=lambda stage: samplers.index(LLAMA_SAMPLERS.get(stage)))


def _rescaled_min_p(values: dict[str, Any], ours: Sequence[str], theirs: Sequence[str]) -> float | None:
    """Min-p p after temperature T keeps what p ** T keeps before it."""
    if not values.get("temperature") or "min_p" not in ours:
        return None
    we_scale_first, they_scale_first = (order.index("temperature") < order.index("min_p") for order in (ours, theirs))
    if we_scale_first == they_scale_first:
        return None
    power = values["temperature"] if we_scale_first else 1 / values["temperature"]
    return float(f"{values['min_p'] ** power:.9g}")


def _lacking(api: EngineApi, settings: Settings, values: dict[str, Any]) -> Iterator[str]:
    searches = ["beam", "beam-sample"] if api is APIS["transformers"] else ["beam"] if "num_beams" in api.names else []
    if settings.strategy not in ("sample", "greedy", *searches):
        yield f"{api.title} cannot be asked for the strategy {settings.strategy} here."
    for name, value in values.items():
        spec = SPECS[name]
        if name not in api.names and not spec.tunes and (spec.group != "search" or settings.strategy in searches):
            yield f"These parameters cannot give {api.title} the {spec.label}, so it is left out."
        elif name in api.ranges:
            low, high = api.ranges[name]
            numbers = value.values() if name == "logit_bias" else [value]
            if any(number not in (0, -math.inf) and not low <= number <= high for number in numbers):
                yield f"{api.title} takes the {spec.label} only from {low:g} to {high:g}."


def _quirks(api: EngineApi, settings: Settings, values: dict[str, Any]) -> Iterator[str]:
    """Settings that the engine has, but not together."""
    if api is APIS["llama.cpp"] and values.get("dry_sequence_breakers") == ():
        yield f"{api.title} cannot run DRY with no breakers, so it uses its own."
    if api is APIS["transformers"] and {"min_length", "min_new_tokens"} <= values.keys():
        yield f"{api.title} ignores the minimum length when it has a minimum of new tokens."
    if api is APIS["onnxruntime-genai"] and "top_p" in values and "top_k" not in values:
        yield f"With top-k off, {api.title}'s top-p keeps too many tokens. Set top-k to the size of the vocabulary."
    if api is APIS["openvino-genai"] and settings.strategy == "beam" and _PENALTIES & values.keys():
        yield f"{api.title} refuses penalties in beam search."


def _out_of_order(api: EngineApi, settings: Settings, ours: Sequence[str], theirs: Sequence[str]) -> Iterator[str]:
    only_bans = all(bias == -math.inf for bias in settings.logit_bias.values())
    for first, second in itertools.combinations(ours, 2):
        pair = {"min_length" if only_bans and stage == "logit_bias" else stage for stage in (first, second)}
        if theirs.index(first) > theirs.index(second) and not any(pair <= stages for stages in _COMMUTING):
            yield (
                f"{api.title} runs {stage_label(second)} before {stage_label(first)}, and these settings run it after. "
                f"The preset {api.preset} shows what that gives."
            )


def _other_conventions(api: EngineApi, settings: Settings, stages: Sequence[str]) -> Iterator[str]:
    ours, theirs = ENGINES[settings.preset], ENGINES[api.preset]
    if _PENALTIES.intersection(stages) and "penalty_window" not in api.names and (window := penalty_window(settings)):
        yield f"{api.title}'s penalties look back on the whole text, and these on the last {window:,} tokens."
    counts = _COUNTED.intersection(stages)
    differences = {
        "counts_prompt": counts and "frequency and presence count the prompt's tokens",
        "adds_below_zero": counts and "frequency and presence are added to negative logits",
        "top_p_ignores_min_p": {"top_p", "min_p"} <= set(stages) and "top-p adds up the probabilities before min-p",
    }
    for convention, words in differences.items():
        if words and getattr(ours, convention) != getattr(theirs, convention):
            here, there = "these settings", api.title
            does, does_not = (here, there) if getattr(ours, convention) else (there, here)
            yield f"In {does}, {words}; in {does_not}, not. The preset {api.preset} shows what {api.title} gives."


def _parameters(api: EngineApi, settings: Settings, values: dict[str, Any], order: Sequence[str]) -> dict[str, Any]:
    """Every stage that the engine has is given a value, since one that is left out takes a hidden default."""
    off = {name: api.off.get(name, SPECS[name].off) for name in api.names if name in STAGES or name == "num_beams"}
    off.pop("logit_bias", None)
    if api is APIS["transformers"]:  # Any `min_new_tokens`, even 0, overrides `min_length` and brings a warning.
        del off["min_length" if "min_new_tokens" in values else "min_new_tokens"]
    ours = {name: value for name, value in (off | values).items() if name in api.names and value != ()}
    parameters: dict[str, Any] = {}
    if api.call:  # A library is told not to sample, where a server is sent temperature 0.
        parameters["do_sample"] = settings.strategy in SAMPLING and not _is_greedy(settings)
        if not parameters["do_sample"]:
            ours = {name: value for name, value in ours.items() if SPECS[name].strategies != SAMPLING}
    for name, value in ours.items():
        if name == "logit_bias":
            parameters |= _biases(api, dict(value))
        elif name == "json_schema":
            parameters[name] = json.loads(value.text)
        else:
            parameters[api.names[name]] = list(value) if isinstance(value, tuple) else value
    if api.takes_order:
        parameters["samplers"] = list(dict.fromkeys(LLAMA_SAMPLERS[name] for name in order if name in LLAMA_SAMPLERS))
    return parameters | dict(api.always)


def _biases(api: EngineApi, biases: dict[int, float]) -> dict[str, Any]:
    banned = [token for token, bias in biases.items() if bias == -math.inf]
    if api is APIS["transformers"]:
        added = [[[token], float(bias)] for token, bias in biases.items() if token not in banned]
        return {name: value for name, value in (("sequence_bias", added), ("suppress_tokens", banned)) if value}
    ban = api.ranges["logit_bias"][0] if "logit_bias" in api.ranges else False
    return {"logit_bias": {str(token): ban if token in banned else bias for token, bias in biases.items()}}


def _as_text(api: EngineApi, parameters: dict[str, Any]) -> str:
    if api.call:
        return api.call.format(", ".join(f"{name}={value!r}" for name, value in parameters.items()))
    return json.dumps({api.request_field: parameters} if api.request_field else parameters)
