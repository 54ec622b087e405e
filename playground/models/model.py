"""The one interface of a language model, whether it is a graph on this machine or runs on a server."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from playground.displayed import Displayed
from playground.errors import PlaygroundError
from playground.models.info import ABILITIES, ModelInfo
from playground.models.runtime.decoder import Capabilities, Decoder, PassQueue
from playground.models.runtime.session import Array
from playground.models.tokenization.conversation import Conversation, Messages, TemplateOptions
from playground.models.tokenization.tokenizer import Tokenizer
from playground.sampling import Settings, Stage
from playground.sampling.distribution import Distribution

if TYPE_CHECKING:
    from playground.models.encoder_decoder.source import EncoderSource


class NoCandidatesError(PlaygroundError):
    """The model works, but its API has no way to show this position."""


@dataclass(frozen=True)
class ModelOutput:
    #: [rows, new tokens or 1, vocab]
    logits: NDArray[np.float32]
    #: [rows, new tokens, hidden]
    hidden: NDArray[np.float32] | None = None
    #: [rows, layers, vocab], at the last position
    lens: NDArray[np.float32] | None = None


class ModelContext(ABC):
    """A batch of equally long token sequences, and what the model caches for them. It serves one caller at a time."""

    def __init__(self, vocab_size: int, context_length: int, require: Callable[[str], None]) -> None:
        self._vocab_size, self._context_length, self._require = vocab_size, context_length, require
        #: [rows, length]. It is replaced and never written to, so copies may share it.
        self.ids: NDArray[np.int64] = np.zeros((1, 0), np.int64)

    @property
    def rows(self) -> int:
        return self.ids.shape[0]

    @property
    def length(self) -> int:
        return self.ids.shape[1]

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.ids.nbytes

    def feed(
        self, tokens: Any, *, all_logits: bool = False, hidden: bool = False, positions: Any = None, lens: bool = False
    ) -> ModelOutput:
        """Append `tokens`, shaped [rows, n] or a flat list for one row, and return the logits after the last of them.

        `all_logits` asks for the logits after every new token. If the call fails, the sequences are as they were.
        """
        new = as_rows(tokens, "Token ids", self._vocab_size)
        if self.length and len(new) != self.rows:
            raise PlaygroundError(f"The context has {self.rows} rows, but was given tokens for {len(new)}.")
        if (length := self.length + new.shape[1]) > self._context_length:
            raise PlaygroundError(
                f"The text has {length:,} tokens, and this model reads at most {self._context_length:,}. Shorten it."
            )
        for ability, wanted in (("hidden_states", hidden), ("lens", lens), ("positions", positions is not None)):
            if wanted:
                self._require(ability)
        if len(new) != self.rows:
            self.select([0] * len(new))
        ids = np.concatenate([self.ids, new], axis=1)
        output = self._read(ids, all_logits, hidden, positions=positions, lens=lens)
        self.ids = ids
        return output

    @abstractmethod
    def _read(self, ids: Array, all_logits: bool, hidden: bool, *, positions: Any, lens: bool) -> ModelOutput:
        """Run the model on `ids`, which are `self.ids` followed by the new tokens."""

    def truncate(self, length: int) -> None:
        """Go back to the first `length` tokens."""
        if not 0 <= length <= self.length:
            raise PlaygroundError(f"A text of {self.length:,} tokens cannot go back to {length:,}.")
        self.ids = self.ids[:, :length]

    def select(self, rows: Sequence[int]) -> None:
        """Keep, reorder or repeat rows, as beam search does after each step."""
        chosen = [int(row) for row in rows]
        if not chosen or min(chosen) < 0 or max(chosen) >= self.rows:
            raise PlaygroundError(f"Select one or more of the rows 0 to {self.rows - 1}, not {chosen}.")
        self._select_state(chosen)
        self.ids = self.ids[chosen]

    def _select_state(self, rows: list[int]) -> None:  # noqa: B027  Not every context has any.
        """The same for whatever it caches."""

    def copy(self) -> Self:
        return copy.copy(self)

    def batch_size(self, length: int) -> int:
        """How many sequences of this length are best stepped together. 1 if a batch is no quicker, or not as exact."""
        return 1


class Model(Displayed, ABC):
    """A language model and its tokenizer. Threads may share it."""

    def __init__(
        self,
        name: str,
        tokenizer: Tokenizer,
        info: ModelInfo,
        capabilities: Capabilities,
        eos_ids: tuple[int, ...],
        bos_id: int | None,
    ) -> None:
        self.name, self.tokenizer, self.info, self.capabilities = name, tokenizer, info, capabilities
        self.eos_ids, self.bos_id = eos_ids, bos_id
        #: How many logits there are at each position.
        self.vocab_size = capabilities.vocab_size
        self.context_length = info.context_length
        #: What was found wrong with the model or worked round. Every result repeats them in its notes.
        self.warnings = info.warnings
        self.queue = PassQueue()

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.info.precision}, {self.vocab_size:,} tokens>"

    @abstractmethod
    def start(self) -> ModelContext:
        """A context that holds no tokens yet."""

    @property
    def decoder(self) -> Decoder:
        """The graphs of a model that `can("graph")`, for code that changes what they are fed."""
        raise PlaygroundError(self.info.missing["graph"])

    def can(self, ability: str) -> bool:
        """Whether it has one of the `ABILITIES`, such as "hidden_states", "lens", "chat" or "whole_vocabulary"."""
        if ability not in ABILITIES:
            raise PlaygroundError(f"{ability!r} is not an ability. Choose from {', '.join(ABILITIES)}.")
        return ability not in self.info.missing

    def require(self, ability: str) -> None:
        """Raise, saying why, unless it `can`."""
        if not self.can(ability):
            raise PlaygroundError(self.info.missing[ability])

    @property
    def recommended_settings(self) -> Settings:
        """The settings that come with the model, all off if it has none. They apply only where they are passed."""
        return self.info.recommended.settings if self.info.recommended else Settings()

    def warnings_at(self, length: int) -> tuple[str, ...]:
        """The warnings for a result about a text of this many tokens."""
        limit = self.info.limit
        return (*self.warnings, limit.note) if limit and length >= limit.tokens else self.warnings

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

    def distribution(self, ids: Sequence[int]) -> Distribution:
        """What the model says of the token after `ids`. Every model gives this, even one that lists only some."""
        return Distribution(self.start().feed(self._one_text(ids)).logits[0, -1])

    def with_tokenizer(self, tokenizer: Tokenizer) -> "Model":
        model = copy.copy(self)
        model.tokenizer = tokenizer
        return model

    def with_queue(self, queue: PassQueue) -> Self:
        model = copy.copy(self)
        model.queue = queue
        return model

    def _one_text(self, ids: object) -> Array:
        rows = as_rows(ids, "Token ids", self.vocab_size)
        if len(rows) > 1:
            raise PlaygroundError(f"Give the ids of one text as a flat list, not {len(rows)} rows.")
        return rows

    # What a server overrides.

    #: Its requests carry a key or a password.
    has_key = False
    #: What a server says of the weights that it runs. It is empty for a model on this machine.
    identity = ""

    def top_list(self, ids: Sequence[int], count: int) -> Distribution | None:
        """Only the likeliest tokens of `distribution(ids)`. None unless that saves time."""
        return None

    def knows(self, ids: Sequence[int] | Array) -> bool:
        """Whether `distribution(ids)` would send no request."""
        return True

    def check_unchanged(self, will_wait: Callable[[], None] = lambda: None) -> None:
        """Raise `ModelChangedError` if its server now runs other weights. `will_wait` is called before it is asked."""

    def limit_requests(self, most: int) -> None:
        """Send at most this many requests from now on, retries included."""

    def require_budget(self, ids: Sequence[int], first: int = 1) -> None:
        """Refuse now if too few requests are left for the distributions after `ids[:first]` and each longer prefix."""

    def for_visitor(self, visitor: str | None) -> Self:
        """The model as one visitor sees it: no id, label or search shows what another has typed or been told."""
        return self

    # What an encoder-decoder overrides.

    #: What an encoder-decoder's encoder reads, and the source that it is bound to.
    source_kind: Literal["text", "audio"] | None = None
    source: "EncoderSource | None" = None
    #: The most seconds of audio that a source may have.
    longest_audio = 0.0
    #: A fixed source, for a pass that is only to tell it from other models.
    trial_source: Any = None
    #: The tokens that a bound model's text starts with, as its config has them.
    start_ids: tuple[int, ...] = ()

    @property
    def needs_source(self) -> bool:
        """It is an encoder-decoder that is not bound to a source yet."""
        return self.source_kind is not None and self.source is None

    def for_page(self) -> Self:
        """The model as the page offers it. It is bound to no source, and takes no visitor's text for a file's path."""
        return self

    def own_stages(self, settings: Settings) -> list[Stage]:
        """The stages that its config adds to every sampler, such as Whisper's suppressed tokens."""
        return []

    def read_source(self, source: Any) -> "EncoderSource":
        """A source as the encoder takes it: the ids of a text, or the features of audio."""
        raise PlaygroundError(f"{self.name} has no encoder, so it takes no source. Give the text as its prompt.")

    def with_source(self, source: Any, will_wait: Callable[[], None] | None = None) -> Self:
        """An encoder-decoder's decoder for this source, which is then an ordinary model.

        A source is text or ids. For speech it is a path, a waveform at the model's rate, or [mel, frames] features.
        The encoder runs once for each source, and `will_wait` is called before it does.
        """
        self.read_source(source)
        return self


def checked_model(model: object) -> Model:
    if not hasattr(model, "start"):
        raise PlaygroundError(f"model must be what playground.load returns, not a {type(model).__name__}.")
    return cast(Model, model)


def as_rows(values: Any, what: str, limit: int) -> Array:
    """int64 [rows, n], each value below `limit`."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise PlaygroundError(f"{what} must come in rows of equal length.") from None
    if array.size == 0:
        raise PlaygroundError(f"{what} are missing: give at least one.")
    if array.dtype.kind not in "iu" or array.ndim not in (1, 2):
        raise PlaygroundError(f"{what} must be a list of whole numbers. For text, call `encode` first.")
    if array.min() < 0 or array.max() >= limit:
        wrong = array[(array < 0) | (array >= limit)][0]
        raise PlaygroundError(f"{what} run from 0 to {limit - 1:,} in this model, so {wrong} is not one.")
    return array.astype(np.int64, copy=False).reshape(-1, array.shape[-1])
