"""One input for a sampler."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from playground.sampling import Settings
from playground.sampling.maths import Floats


@dataclass(frozen=True, eq=False)
class Case:
    logits: Floats
    settings: Settings = field(default_factory=Settings)
    history: tuple[int, ...] = ()
    prompt_length: int = 0
    #: Tokens that end a repeat for DRY. Only a tokenizer can tell them, so the protocol has none.
    breaker_ids: Collection[int] = ()

    @property
    def size(self) -> tuple[int, int, int]:
        return len(self.settings.to_dict()), len(self.logits), len(self.history)

    def request(self) -> dict[str, Any]:
        """As the protocol sends it."""
        request = {"logits": self.logits.tolist(), "history": list(self.history), "settings": self.settings.to_dict()}
        return request | ({"prompt_length": self.prompt_length} if self.prompt_length else {})
