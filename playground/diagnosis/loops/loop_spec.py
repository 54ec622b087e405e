"""What the user told `watch` about the loop."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playground.diagnosis.prompts.decoder_start import is_within_start
from playground.diagnosis.prompts.formats import TemplateText
from playground.lazy import lazy
from playground.models import Tokenizer


def as_prompts(prompt: Any) -> list[Any]:
    """A list is several prompts, unless it is one prompt's messages, ids or samples of sound."""
    if isinstance(prompt, list | tuple) and all(isinstance(one, str | list | Path) for one in prompt):
        return list(prompt)
    return [] if prompt is None else [prompt]


@dataclass(frozen=True)
class LoopSpec:
    tokenizer: Tokenizer | None
    #: Each prompt as it was given: text, messages or audio.
    given: list[Any]
    chat: bool | None
    may_force: bool

    @lazy
    def prompts(self) -> list[tuple[Any, list[int]]]:
        """Each prompt that the loop runs, with its ids."""
        if self.tokenizer is None:
            return []
        return [(one, self.tokenizer.encode(one, bool(self.chat) or not isinstance(one, str))) for one in self.given]

    def nearest(self, ids: list[int], length: int) -> tuple[Any, list[int]]:
        """The prompt that a text is most like, if any was given. `length` of its ids came before its first step."""

        def likeness(prompt: tuple[Any, list[int]]) -> tuple[bool, int, int]:
            wanted = prompt[1]
            start, extra = ids[: max(length, len(wanted))], abs(length - len(wanted))
            return start == wanted, (Counter(start) & Counter(wanted)).total() - extra, -extra

        exact = (prompt for prompt in self.prompts if len(prompt[1]) == length and prompt[1] == ids[:length])
        return next(exact, None) or max(self.prompts, key=likeness, default=(None, []))

    def is_special(self, token: int) -> bool:
        return self.tokenizer is not None and self.tokenizer.is_special(token)

    def is_prompt(self, ids: list[int]) -> bool:
        return any(ids == wanted for _, wanted in self.prompts)

    def is_within(self, ids: list[int]) -> bool:
        if self.tokenizer and self.tokenizer.decoder_start:
            return is_within_start(self.tokenizer, ids)
        return any(ids == wanted[: len(ids)] for _, wanted in self.prompts)

    def opens_a_prompt(self, ids: list[int]) -> bool:
        """Whether these begin as only a whole prompt does."""
        if self.tokenizer is None:
            return False
        template, starts = TemplateText.of(self.tokenizer), self.tokenizer.encode("")[:1]
        has_preamble = template and template.preamble and self.tokenizer.decode(ids).startswith(template.preamble)
        return bool(has_preamble) or self.is_prompt(ids) or (ids[:1] == starts and ids[0] != self.tokenizer.eos_id)
