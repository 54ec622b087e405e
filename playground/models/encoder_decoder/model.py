"""An encoder-decoder. It runs once it is bound to a source."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

from playground.convert.architectures import ENCODER_DECODERS, family_names
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.lru_cache import MEGABYTE, LRUCache
from playground.medium import worded
from playground.models.encoder_decoder.sessions import Encoder, bind, whole
from playground.models.encoder_decoder.source import EncoderSource
from playground.models.encoder_decoder.token_rules import TokenRules
from playground.models.info import ModelInfo, summarise
from playground.models.model import Model
from playground.models.runtime.context import Context
from playground.models.runtime.decoder import Decoder
from playground.models.runtime.session import Array, TensorSpec
from playground.models.tokenization.conversation import Conversation, Messages, TemplateOptions
from playground.models.tokenization.tokenizer import Tokenizer
from playground.sampling import Settings, Stage

#: For what the encoder made of recent sources. The last two are kept whatever their size.
_ENCODED_BYTES = 256 * MEGABYTE
_SPACED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
_WHY_MISSING = {
    "lens": "The logit lens needs every layer's hidden state, which only a model converted here gives. "
    f"Load the model's safetensors checkpoint ({family_names(ENCODER_DECODERS)}) to have it.",
    "positions": "Its decoder counts positions itself.",
    "chat": "An encoder-decoder reads a source, not a conversation. Give the source as it is.",
}


class EncoderDecoderModel(Model):
    def __init__(
        self,
        name: str,
        decoder: Decoder,
        tokenizer: Tokenizer,
        info: ModelInfo,
        eos_ids: tuple[int, ...],
        encoder: Encoder,
        rules: TokenRules,
    ) -> None:
        """`info` describes the decoder as if it stood alone."""
        self._decoder, self._encoder, self.reader, self.rules = decoder, encoder, encoder.reader, rules
        tokenizer = tokenizer.for_encoder_decoder(rules.places, self.reader.log_mel)
        super().__init__(
            name, tokenizer, _with_encoder(info, encoder, decoder), decoder.capabilities, eos_ids, rules.start
        )
        self.source_kind, self.trial_source = self.reader.kind, self.reader.trial()
        self.longest_audio = self.reader.seconds
        self._opens_paths = True
        self._bound: LRUCache[Self] = LRUCache(_ENCODED_BYTES)

    def read_source(self, source: Any) -> EncoderSource:
        if isinstance(source, str) and self.source_kind == "audio" and not self._opens_paths:
            raise PlaygroundError(f"{self.name} reads {self.reader}, not text. Choose an audio file for it.")
        if not isinstance(source, EncoderSource):
            return self.reader(source, self.tokenizer)
        if source.kind != self.source_kind:
            raise PlaygroundError(f"The source is {source.kind}, and {self.name} reads {self.reader}.")
        return source

    def with_source(self, source: Any, will_wait: Callable[[], None] | None = None) -> Self:
        read = self.read_source(source)
        # One object for each source, since the caches of logits and KV state know a model by its identity.
        key = (read.digest, read.label, self.queue, self.tokenizer)
        if bound := self._bound.get(key):
            return bound
        if will_wait:
            will_wait()
        with self.queue.hold():
            if bound := self._bound.get(key):  # Another thread has encoded it meanwhile.
                return bound
            encoded = self._encoder.encode(read.values, self._decoder, read.masks)
            bound = self._copy(read, encoded)
            nbytes = read.nbytes + sum(array.nbytes for array in encoded.values())
            self._bound.put(key, bound, min(nbytes + MEGABYTE // 16, _ENCODED_BYTES // 2))
        return bound

    def for_page(self) -> Self:
        model = self._copy(None, {})
        model._opens_paths = False
        return model

    def _copy(self, source: EncoderSource | None, encoded: Mapping[str, Array]) -> Self:
        model = copy.copy(self)
        model.source, model._decoder = source, bind(self._decoder, encoded)
        vars(model).pop("start_ids", None)
        return model

    @property
    def decoder(self) -> Decoder:
        if self.source is None:
            raise PlaygroundError(
                f"{self.name} is an encoder-decoder, so this needs its source: {self.reader}. "
                + worded("Give one with model.with_source(...) or --source.", "Choose a decoder-only model here.")
            )
        return self._decoder

    def start(self) -> Context:
        return Context(self.decoder, self.require, self.queue)

    @lazy
    def start_ids(self) -> tuple[int, ...]:
        return self.rules.start_ids(lambda ids: self.distribution(ids).logits)

    def own_stages(self, settings: Settings) -> list[Stage]:
        return self.rules.stages(settings)

    def encode(
        self, text: str | Messages | Conversation, chat: bool = False, template_options: TemplateOptions | None = None
    ) -> list[int]:
        """Unbound, a source's ids. Bound, the decoder's: `start_ids` come first, unless the text spells its own."""
        if self.source is None or chat or not isinstance(text, str):
            return super().encode(text, chat, template_options)
        ids = self.tokenizer.encode_text(text, add_special=False)
        has_start = ids[:1] == [self.bos_id] and (self.tokenizer.is_special(ids[0]) or self.tokenizer.is_ids_only)
        return ids if has_start else [*self.start_ids, *ids]

    def decode(self, ids: Iterable[int]) -> str:
        """Bound, it leaves out the start and forced tokens, so that the text begins as if they were not there."""
        if self.source is None or isinstance(ids, str):
            return super().decode(ids)
        tokens = list(ids)
        text = super().decode(tokens[self._start_length(tokens) :])
        for spaced in _SPACED if self.rules.cleans_up_spaces else ():
            text = text.replace(spaced, spaced.strip())
        return text

    def _start_length(self, ids: list[int]) -> int:
        """Another special token, such as Whisper's other task, may stand in a forced one's place."""
        if ids[:1] != [self.rules.start]:
            return 0
        fits = [
            token in own or self.tokenizer.is_special(token)
            for token, own in zip(ids[1:], self.rules.forced, strict=False)
        ]
        return 1 + [*fits, False].index(False)

    def __repr__(self) -> str:
        source = f"bound to {self.source.label!r:.60}" if self.source else f"reads {self.reader}"
        return f"<Model {self.name}: {self.info.precision}, {self.vocab_size:,} tokens, {source}>"


def _with_encoder(info: ModelInfo, encoder: Encoder, decoder: Decoder) -> ModelInfo:
    session = whole(decoder.later.session)
    return replace(
        info,
        inputs=_lines(encoder.session.inputs, session.inputs),
        outputs=_lines(encoder.session.outputs, session.outputs),
        missing={ability: _WHY_MISSING.get(ability, why) for ability, why in {"chat": "", **info.missing}.items()},
        notes=(*info.notes, f"It is an encoder-decoder. Its source is {encoder.reader}."),
    )


def _lines(encoder: Mapping[str, TensorSpec], decoder: Mapping[str, TensorSpec]) -> tuple[str, ...]:
    return *(f"encoder: {line}" for line in summarise(encoder.values())), *summarise(decoder.values())
