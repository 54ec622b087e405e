"""A GGUF file's description of its model: the keys that start with the architecture's name, and its tensors."""

from collections.abc import Mapping
from typing import Any, NoReturn

from playground.convert.files import DOWNLOAD_AGAIN
from playground.convert.gguf.header import GGUFTensor
from playground.errors import PlaygroundError

USE_A_SERVER = "Run it as it is with --provider llama.cpp."

# Keys that change the maths in ways that are not built here, each with the value at which it does nothing.
_NEUTRAL: Mapping[str, Any] = {
    "expert_count": 0, "attention.causal": True, "attention.max_alibi_bias": 0, "attention.clamp_kqv": 0,
    "attention.scale": 0, "attention.temperature_scale": 0, "embedding_scale": 0, "logit_scale": 0,
    "residual_scale": 0, "rope.dimension_sections": [], "rope.scaling.yarn_log_multiplier": 0,
}  # fmt: skip
_NO_EFFECT = ("vocab_size", "rope.scaling.finetuned", "tensor_data_layout", "vision.", "mm.", "expert_used_count")


class Metadata:
    """Records which keys were read, so that the others can be reported."""

    def __init__(self, label: str, everything: Mapping[str, Any], tensors: Mapping[str, GGUFTensor]) -> None:
        self.label, self.tensors = label, tensors
        self.architecture = str(everything.get("general.architecture"))
        prefix = f"{self.architecture}."
        self._values = {key.removeprefix(prefix): value for key, value in everything.items() if key.startswith(prefix)}
        self._read: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return self._values.get(key, default)

    def size(self, key: str, default: int | None = None) -> int:
        """A positive whole number. Some writers put 0 for a key that does not apply, and that takes the default."""
        value = self.get(key) or default
        if value is None:
            raise PlaygroundError(f"{self.label} has no {self.architecture}.{key} in its metadata. {DOWNLOAD_AGAIN}")
        if type(value) is not int or value < 1:
            self.refuse(key)
        return value

    def number(self, key: str, default: float) -> float:
        """A positive number. As with `size`, 0 takes the default."""
        value = self.get(key) or default
        if type(value) not in (int, float) or not value >= 0:
            self.refuse(key)
        return float(value)

    def flags(self, key: str, count: int) -> list[bool] | None:
        """A true or false for each layer, if the file has the key."""
        value = self.get(key)
        if value is not None and (not isinstance(value, list) or len(value) != count):
            self.refuse(key)
        return None if value is None else [bool(flag) for flag in value]

    def refuse(self, key: str, reason: str = "conversion does not support") -> NoReturn:
        raise PlaygroundError(
            f"{self.label} sets {self.architecture}.{key} = {self._values.get(key)!r:.200}, which {reason}. "
            f"{USE_A_SERVER}"
        )

    def refuse_foreign_keys(self) -> None:
        for key, neutral in _NEUTRAL.items():
            if self.get(key, neutral) != neutral:
                self.refuse(key)

    def ignored_keys(self) -> list[str]:
        """The keys that have a value, were never read, and are not known to be harmless."""
        unread = (key for key, value in self._values.items() if value and key not in self._read)
        return [f"{self.architecture}.{key}" for key in unread if not key.startswith(_NO_EFFECT)]
