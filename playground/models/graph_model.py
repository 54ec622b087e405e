"""A model whose graph runs on this machine."""

from playground.models.info import ModelInfo
from playground.models.model import Model
from playground.models.runtime.context import Context
from playground.models.runtime.decoder import Decoder
from playground.models.tokenization.tokenizer import Tokenizer


class GraphModel(Model):
    def __init__(
        self,
        name: str,
        decoder: Decoder,
        tokenizer: Tokenizer,
        info: ModelInfo,
        eos_ids: tuple[int, ...],
        bos_id: int | None,
    ) -> None:
        super().__init__(name, tokenizer, info, decoder.capabilities, eos_ids, bos_id)
        self._decoder = decoder

    @property
    def decoder(self) -> Decoder:
        return self._decoder

    def start(self) -> Context:
        return Context(self._decoder, self.require, self.queue)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.info.precision}, {self.vocab_size:,} tokens>"
