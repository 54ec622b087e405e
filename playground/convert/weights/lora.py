"""PEFT LoRA adapters: W + scale * B @ A, merged into each weight as it is read."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from playground.convert.files import read_json
from playground.convert.weights.safetensors_file import list_tensors
from playground.convert.weights.source import Weights, short_name
from playground.errors import PlaygroundError

_MERGE_IT = "Merge it with PEFT's `merge_and_unload`, save the result and load that."
_HONOURED = {"peft_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern", "init_lora_weights"}
# These choose which tensors the file holds, and every tensor in it is merged or refused.
_SEEN_IN_THE_FILE = {
    "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save", "bias",
    "fan_in_fan_out",
}  # fmt: skip
_NO_EFFECT = {
    "auto_mapping", "base_model_name_or_path", "revision", "task_type", "inference_mode", "lora_dropout",
    "peft_version", "megatron_core", "qalora_group_size", "eva_config", "runtime_config", "merge_weights",
}  # fmt: skip
# Other initialisations (PiSSA, OLoRA, LoftQ...) also rewrite the base weights, which the adapter does not hold.
_PLAIN_INITIALISATIONS = (True, False, "gaussian", "eva", "orthogonal")


class Adapter:
    def __init__(self, config_file: Path, weights_file: Path) -> None:
        self._config = read_json(config_file)
        _check_options(self._config)
        stored = list_tensors([weights_file])
        self._keys = {_name(key): key for key in stored}
        self._unmerged = {name: stored[key] for name, key in self._keys.items()}
        if not self._unmerged:
            raise PlaygroundError(f"{weights_file} holds no weights. Save the adapter again.")

    def merge(self, name: str, weights: Weights, *, transposed: bool) -> Weights:
        """Returns `weights` itself if the adapter does not change it. A matrix is [outputs, inputs] here."""
        if saved := self._unmerged.pop(name, None):
            weights = _fitted(name, saved.read().T if transposed else saved.read(), weights)
        module, _, kind = name.rpartition(".")
        if kind != "weight":
            return weights
        if factors := self._factors(module, f"{module}.lora_A.weight", f"{module}.lora_B.weight"):
            delta = factors[0] @ factors[1]
        elif factors := self._factors(module, f"{module}.lora_embedding_A", f"{module}.lora_embedding_B"):
            delta = factors[1].T @ factors[0].T
        else:
            return weights
        # Summed in place, since one more copy of a wide embedding would be most of the model again.
        return np.add(weights, _fitted(name, delta, weights), out=delta)

    def check_all_merged(self, unused: tuple[str, ...]) -> None:
        """`unused` holds the prefixes of the model's weights that play no part in predicting text."""
        if left := sorted(name for name in self._unmerged if not name.startswith(unused)):
            raise PlaygroundError(
                f"The adapter has {len(left)} weights with no place in this model, such as "
                f"{', '.join(left[:2])}. Load the base model that it was trained on."
            )

    def _factors(self, module: str, a_name: str, b_name: str) -> tuple[Weights, Weights] | None:
        """scale * B and A, if the adapter has them."""
        if a_name not in self._unmerged or b_name not in self._unmerged:
            return None
        a, b = self._unmerged.pop(a_name), self._unmerged.pop(b_name)
        rank = self._setting("rank_pattern", "r", a_name)
        if a.shape[:-1] != (rank,) or b.shape[1:] != (rank,):
            raise PlaygroundError(
                f"adapter_config.json gives {module} the rank r = {rank}, but its matrices are {list(a.shape)} and "
                f"{list(b.shape)}. Use the config saved with these weights."
            )
        alpha = self._setting("alpha_pattern", "lora_alpha", a_name)
        scale = alpha / (math.sqrt(rank) if self._config.get("use_rslora") else rank)
        return b.read() * scale, a.read()

    def _setting(self, patterns: str, option: str, name: str) -> float:
        """An option's value for one module. As in PEFT, a pattern matches the end of the module's full name."""
        module = self._keys[name].removeprefix("base_model.model.").partition(".lora_")[0]
        value = self._config.get(option, 8)
        try:
            own = self._config.get(patterns) or {}
            value = next((own[key] for key in own if re.fullmatch(rf"(.*\.)?({key})", module)), value)
        except (re.error, TypeError) as error:
            raise PlaygroundError(f"{patterns} in adapter_config.json is not valid ({error}). Correct it.") from None
        if not isinstance(value, int | float):
            raise PlaygroundError(f"{option} in adapter_config.json is {value!r}. It must be a number.")
        return value


def _name(key: str) -> str:
    return short_name(re.sub(r"\.(base_layer|modules_to_save|default)(?=\.|$)", "", key))


def _fitted(name: str, change: Weights, weights: Weights) -> Weights:
    if change.shape != weights.shape:
        raise PlaygroundError(
            f"The adapter's {name} has the shape {list(change.shape)}, but the model's is {list(weights.shape)}. "
            "Load the base model that the adapter was trained on."
        )
    return change


def _check_options(config: Mapping[str, Any]) -> None:
    refused = [
        option for option, value in config.items() if value and option not in _HONOURED | _SEEN_IN_THE_FILE | _NO_EFFECT
    ]
    if config.get("peft_type", "LORA") != "LORA":
        refused = ["peft_type"]
    elif config.get("init_lora_weights", True) not in _PLAIN_INITIALISATIONS:
        refused.append("init_lora_weights")
    if refused:
        options = ", ".join(f"{option} = {config[option]!r}" for option in refused)
        raise PlaygroundError(f"adapter_config.json sets {options}, which cannot be merged here. {_MERGE_IT}")
