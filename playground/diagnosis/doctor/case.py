"""One input for a sampler."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from playground.lazy import lazy
from playground.medium import worded
from playground.sampling import SPECS, STAGES, Settings
from playground.sampling.maths import Floats

#: A sampler that takes one of these and ignores it is wrong. It may ignore any other.
COMMON = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty", "frequency_penalty", "presence_penalty")


class Traits(NamedTuple):
    """All that decides whether two engines do the same with a case, besides its settings."""

    has_ties: bool
    has_prompt: bool
    history_length: int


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

    @lazy
    def sent_settings(self) -> dict[str, Any]:
        return {
            name: {} if name == "logit_bias" else SPECS[name].off for name in self.explicit
        } | self.settings.to_dict()

    @lazy
    def setting_names(self) -> frozenset[str]:
        return frozenset(self.sent_settings)

    @lazy
    def stages(self) -> frozenset[str]:
        """The stages that are on."""
        return frozenset(self.settings.to_dict()).intersection(STAGES)

    @lazy
    def traits(self) -> Traits:
        has_ties = bool(self.history) or len(np.unique(self.logits)) < len(self.logits)  # A penalty can make one.
        return Traits(has_ties, self.prompt_length > 0, len(self.history))

    def without(self, *names: str) -> "Case":
        return replace(self, settings=self.settings.replace(**dict.fromkeys(names)))

    def describe_settings(self) -> str:
        values = (
            f"{worded(name, SPECS[name].label)} {value:{'g' if isinstance(value, float) else ''}}"
            for name, value in self.sent_settings.items()
        )
        return " and ".join(values) or "every setting off"

    @property
    def size(self) -> tuple[int, int, int]:
        return len(self.sent_settings), len(self.logits), len(self.history)

    def request(self) -> dict[str, Any]:
        """As the protocol sends it."""
        request = {"logits": self.logits.tolist(), "history": list(self.history), "settings": dict(self.sent_settings)}
        return request | ({"prompt_length": self.prompt_length} if self.prompt_length else {})
