"""A transformers encoder-decoder, presented as the two sessions that an export of it would be."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from playground.convert.names import HIDDEN, KEEP, LOGITS
from playground.errors import PlaygroundError
from playground.models.description import describe_graph, with_tokenizer
from playground.models.encoder_decoder.model import EncoderDecoderModel
from playground.models.encoder_decoder.sessions import STATES, BoundSession, Encoder
from playground.models.encoder_decoder.source import source_reader, target_length
from playground.models.encoder_decoder.token_rules import TokenRules
from playground.models.loader import TokenizerFor
from playground.models.model import Model
from playground.models.objects.function import as_array
from playground.models.objects.transformers_model import TransformersModule
from playground.models.runtime.decoder import Capabilities, Decoder
from playground.models.runtime.graph import Graph
from playground.models.runtime.session import Array, TensorSpec


def open_seq2seq(
    name: str, module: TransformersModule, tokenizer_for: TokenizerFor, missing: Mapping[str, str]
) -> Model:
    source, config = module.module, module.config
    if source.main_input_name not in ("input_ids", "input_features") or source.get_output_embeddings() is None:
        raise PlaygroundError(
            f"{name} is an encoder-decoder, which needs an LM head, and text or Whisper's features for its source. "
            "Load it with AutoModelForSeq2SeqLM or AutoModelForSpeechSeq2Seq."
        )
    module.head = source.get_output_embeddings()
    width = len(module.head.weight)
    session = _EncoderSession(module, source.main_input_name)
    encoder = Encoder(
        session, source_reader(session, replace(config, files={"config.json": source.config.to_dict()}), width)
    )
    roles, outputs = {"input_ids": "input_ids", KEEP: KEEP}, {LOGITS: LOGITS, HIDDEN: HIDDEN}
    graph = Graph(BoundSession(_DecoderSession(module), {}), roles, outputs, ())
    decoder = Decoder(graph, graph, Capabilities(width, has_kv_cache=False), target_length(config))
    info = describe_graph(decoder, name, module.family, module.precision, module.nbytes)
    hidden_cache = {"cache": "This model keeps its KV cache to itself, so it cannot be switched off or tested."}
    info = replace(info, cache_layout="The model's own", missing={**missing, **hidden_cache})
    tokenizer, rules = tokenizer_for(width), TokenRules.read(source.generation_config.to_diff_dict(), width)
    info, eos_ids, _ = with_tokenizer(info, decoder.capabilities, config, tokenizer)
    model = EncoderDecoderModel(name, decoder, tokenizer, info, eos_ids, encoder, rules)
    # The sessions' inputs and outputs are ours, and say nothing of the model.
    model.info = replace(model.info, inputs=(), outputs=())
    return model


def _ports(**dtypes: type) -> dict[str, TensorSpec]:
    return {name: TensorSpec(name, np.dtype(dtype), ()) for name, dtype in dtypes.items()}


class _EncoderSession:
    def __init__(self, module: TransformersModule, takes: str) -> None:
        self._module, self.runtime, self.provider = module, module.runtime, module.device
        self.inputs: Mapping[str, TensorSpec] = _ports(**{takes: np.int64 if takes == "input_ids" else np.float32})
        self.outputs: Mapping[str, TensorSpec] = _ports(last_hidden_state=np.float32)

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        module, (values,) = self._module, feeds.values()
        with module.evaluating(hidden=False):
            return [as_array(module.guarded(values.shape[-1], module.module.get_encoder(), module.tensor(values))[0])]


class _DecoderSession:
    """It is given whole texts, and keeps the cache of the last for a step that goes on from it."""

    def __init__(self, module: TransformersModule) -> None:
        self._module, self.runtime, self.provider = module, module.runtime, module.device
        self.inputs: Mapping[str, TensorSpec] = _ports(input_ids=np.int64, **{KEEP: np.int64, STATES: np.float32})
        self.outputs: Mapping[str, TensorSpec] = _ports(**{LOGITS: np.float32, HIDDEN: np.float32})
        self._last: tuple[Array, Array, dict[str, Any]] | None = None

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        ids, states, last, self._last = feeds["input_ids"], feeds[STATES], self._last, None
        is_step = feeds[KEEP] == 1 and HIDDEN not in names
        cache = last[2] if last and is_step and last[1] is states and np.array_equal(last[0], ids[:, :-1]) else {}
        new = ids[:, -1:] if cache else ids
        output, cache = self._module.run(
            new,
            1 if is_step else new.shape[1],
            HIDDEN in names,
            cache,
            "decoder_input_ids",
            encoder_outputs=(self._module.tensor(states),),
        )
        self._last = ids.copy(), states, cache
        return [np.asarray(output.hidden if name == HIDDEN else output.logits) for name in names]
