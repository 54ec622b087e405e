"""A transformers encoder-decoder, presented as the two sessions that an export of it would be."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from playground.convert.names import HIDDEN, LOGITS
from playground.convert.parts.config import Config
from playground.errors import PlaygroundError
from playground.models.description import describe
from playground.models.encoder_decoder.loader import UNLIMITED_LENGTH, LoadedEncoderDecoder, source_reader
from playground.models.encoder_decoder.sessions import BoundSession, Encoder
from playground.models.encoder_decoder.token_rules import TokenRules
from playground.models.loader import TokenizerFor, check_fit, special_ids
from playground.models.model import Model
from playground.models.objects.function import as_array
from playground.models.objects.transformers_model import TransformersModule
from playground.models.runtime.decoder import Capabilities, Decoder
from playground.models.runtime.graph import Graph
from playground.models.runtime.session import Array, TensorSpec

_STATES, _KEEP = "encoder_hidden_states", "num_logits_to_keep"


def open_seq2seq(
    name: str, module: TransformersModule, tokenizer_for: TokenizerFor, missing: Mapping[str, str]
) -> Model:
    source, config = module.module, module.config
    takes, options = source.main_input_name, Config(source.config.to_dict())
    if takes not in ("input_ids", "input_features") or source.get_output_embeddings() is None:
        raise PlaygroundError(
            f"{name} is an encoder-decoder, which needs an LM head, and text or Whisper's features for its source. "
            "Load it with AutoModelForSeq2SeqLM or AutoModelForSpeechSeq2Seq."
        )
    module.head = source.get_output_embeddings()
    width = len(module.head.weight)
    encoder, session = Encoder(_EncoderSession(module, takes), takes), _DecoderSession(module)
    graph = Graph(
        BoundSession(session, {}), {"input_ids": "input_ids", _KEEP: _KEEP}, {LOGITS: LOGITS, HIDDEN: HIDDEN}, ()
    )
    length = config.context_length or options.size("max_target_positions", UNLIMITED_LENGTH)
    opened = LoadedEncoderDecoder(
        Decoder(graph, graph, Capabilities(width, has_kv_cache=False), length),
        module.family,
        module.precision,
        module.nbytes,
        encoder=encoder,
        reader=source_reader(encoder, options, Config({}), width),
        rules=TokenRules.read(source.generation_config.to_diff_dict(), width),
    )
    tokenizer = tokenizer_for(width)
    eos_ids, bos_id = special_ids(config, tokenizer, width)
    info = describe(name, opened, tokenizer, eos_ids, check_fit(tokenizer, width))
    hidden_cache = {"cache": "This model keeps its KV cache to itself, so it cannot be switched off or tested."}
    info = replace(info, cache_layout="The model's own", missing={**missing, **hidden_cache})
    model = opened.as_model(name, tokenizer, info, eos_ids, bos_id)
    # The sessions' inputs and outputs are ours, and say nothing of the model.
    model.info = replace(model.info, inputs=(), outputs=(), missing={**model.info.missing, "lens": missing["lens"]})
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
        self.inputs: Mapping[str, TensorSpec] = _ports(input_ids=np.int64, **{_KEEP: np.int64, _STATES: np.float32})
        self.outputs: Mapping[str, TensorSpec] = _ports(**{LOGITS: np.float32, HIDDEN: np.float32})
        self._last: tuple[Array, Array, dict[str, Any]] | None = None

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        ids, states, last, self._last = feeds["input_ids"], feeds[_STATES], self._last, None
        is_step = feeds[_KEEP] == 1 and HIDDEN not in names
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
