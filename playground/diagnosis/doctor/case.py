"""One input for a sampler."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from playground.lazy import lazy
from playground.medium import worded
from playground.sampling import SPECS, STAGES, Settings
from playground.sampling.maths import Floats

PENALTIES = ("repetition_penalty", "frequency_penalty", "presence_penalty")
#: A sampler that takes one of these and ignores it is wrong. It may ignore any other.
COMMON = ("temperature", "top_k", "top_p", "min_p", *PENALTIES)


@dataclass(frozen=True, eq=False)
class Case:
    logits: Floats
    settings: Settings = field(default_factory=Settings)
    history: tuple[int, ...] = ()
    prompt_length: int = 0
    #: Tokens that end a repeat for DRY. Only a tokenizer can tell them, so the protocol has none.
    breaker_ids: Collection[int] = ()
    #: Settings that the request names although they are off, as in `"top_k": 0`.
    explicit: tuple[str, ...] = ()
    #: The sampler's own `penalty_window`, where that was measured. It is not sent, and holds under every convention.
    window: int = 0

    @lazy
    def sent_settings(self) -> dict[str, Any]:
        off: dict[str, Any] = {name: {} if name == "logit_bias" else SPECS[name].off for name in self.explicit}
        return off | self.settings.to_dict()

    @lazy
    def stages(self) -> frozenset[str]:
        """The stages that are on."""
        return frozenset(filter(self.settings.is_on, STAGES))

    def with_settings(self, **values: Any) -> "Case":
        """None switches a setting off."""
        return replace(self, settings=self.settings.replace(**values))

    def describe_settings(self) -> str:
        values = (
            f"{worded(name, SPECS[name].label)} {value:{'g' if isinstance(value, float) else ''}}"
            for name, value in self.sent_settings.items()
        )
        return " and ".join(values) or "every setting off"

    def request(self) -> dict[str, Any]:
        """As the protocol sends it."""
        settings = {name: value.copy() if type(value) is dict else value for name, value in self.sent_settings.items()}
        request = {"logits": self.logits.tolist(), "history": list(self.history), "settings": settings}
        return request | ({"prompt_length": self.prompt_length} if self.prompt_length else {})


def case(logits: Sequence[float] | Floats, history: Sequence[int] = (), prompt_length: int = 0, **values: Any) -> Case:
    return Case(np.array(logits, dtype=np.float64), Settings(**values), tuple(history), prompt_length)
