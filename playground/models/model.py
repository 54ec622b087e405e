"""A loaded model."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from playground.displayed import Displayed
from playground.errors import PlaygroundError
from playground.models.info import ABILITIES, ModelInfo
from playground.models.runtime.context import Context, as_rows
from playground.models.runtime.decoder import Decoder
from playground.models.runtime.session import Array
from playground.models.tokenization.conversation import Conversation, Messages, TemplateOptions
from playground.models.tokenization.tokenizer import Tokenizer


class Model(Displayed):
    """A decoder and its tokenizer. Threads may share it: they take turns at the runtime, in order of arrival."""

    def __init__(
        self,
        name: str,
        decoder: Decoder,
        tokenizer: Tokenizer,
        info: ModelInfo,
        eos_ids: tuple[int, ...],
        bos_id: int | None,
    ) -> None:
        self.decoder = decoder
        self.name, self.tokenizer, self.info = name, tokenizer, info
        self.eos_ids, self.bos_id = eos_ids, bos_id
        self.vocab_size = decoder.capabilities.vocab_size
        self.context_length = decoder.context_length
        self.warnings = info.warnings

    def encode(
        self, text: str | Messages | Conversation, chat: bool = False, template_options: TemplateOptions | None = None
    ) -> list[int]:
        """The ids of text, or of a list of messages in the model's chat template.

        Messages are followed by the opening of a reply, but a last message from the assistant is left open to be
        continued. With `chat`, text is one message from the user. `template_options` are variables for the template.
        """
        return self.tokenizer.encode(text, chat, template_options)

    def decode(self, ids: Iterable[int]) -> str:
        tokens = ids if isinstance(ids, str) else list(ids)
        return self.tokenizer.decode(self._one_text(tokens)[0].tolist()) if tokens else ""

    def logits(self, ids: Sequence[int] | Array) -> NDArray[np.float32]:
        """[len(ids), vocab]. Row i scores the token after ids[i]."""
        return self.start().feed(self._one_text(ids), all_logits=True).logits[0]

    def hidden_states(self, ids: Sequence[int] | Array) -> NDArray[np.float32]:
        """[len(ids), hidden]: the input of the LM head."""
        return cast(Array, self.start().feed(self._one_text(ids), hidden=True).hidden)[0]

    def lens(self, ids: Sequence[int] | Array) -> NDArray[np.float32]:
        """[layers, vocab] at the last position: what each layer would predict. The last row is the logits."""
        return cast(Array, self.start().feed(self._one_text(ids), lens=True).lens)[0]

    def start(self) -> Context:
        """An empty text."""
        return Context(self.decoder, self.require)

    def require(self, ability: str) -> None:
        """Raise, saying why, if the model lacks "hidden_states", "lens", "chat", "positions" or "cache"."""
        if ability not in ABILITIES:
            raise PlaygroundError(f"{ability!r} is not an ability. Choose from {', '.join(ABILITIES)}.")
        if ability in self.info.missing:
            raise PlaygroundError(self.info.missing[ability])

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.info.precision}, {self.vocab_size:,} tokens>"

    def _one_text(self, ids: object) -> Array:
        rows = as_rows(ids, "Token ids", self.vocab_size)
        if len(rows) > 1:
            raise PlaygroundError(f"Give the ids of one text as a flat list, not {len(rows)} rows.")
        return rows
