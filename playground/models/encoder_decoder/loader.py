"""Opening an encoder's graph and its decoder's as one model."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from playground.convert import names
from playground.convert.architectures import ENCODER_DECODERS, family_names
from playground.convert.files import read_json
from playground.convert.names import GraphSurvey
from playground.convert.parts.config import Config
from playground.errors import PlaygroundError
from playground.lru_cache import MEGABYTE
from playground.models.catalogue import CatalogueEntry
from playground.models.config import ModelConfig
from playground.models.encoder_decoder.audio import LogMel
from playground.models.encoder_decoder.model import EncoderDecoderModel
from playground.models.encoder_decoder.sessions import BoundSession, Encoder, bind, whole
from playground.models.encoder_decoder.source import SpeechReader, TextReader
from playground.models.encoder_decoder.token_rules import TokenRules, generation_options
from playground.models.info import ModelInfo, summarise
from playground.models.machine import check_memory
from playground.models.model import Model
from playground.models.runtime.decoder import Capabilities, Decoder, Lens
from playground.models.runtime.decoder_loader import LoadedDecoder, open_graph, open_onnx
from playground.models.runtime.onnx_session import CPU
from playground.models.runtime.probe import probe
from playground.models.runtime.session import Session, TensorSpec
from playground.models.runtime.signature import read_signature
from playground.models.sources.artifacts import ModelArtifacts
from playground.models.sources.detection import CONVERTED
from playground.models.sources.graph_copies import GraphFile
from playground.models.tokenization.tokenizer import Tokenizer

#: T5 has no table of positions to run out of. Attention's memory grows with the square of the length.
UNLIMITED_LENGTH = 2048
#: An export needs the source's cache repeated for each row. Past this size, running the rows one by one is quicker.
_LARGEST_REPEATED = 4 * MEGABYTE
_NO_LENS = (
    "The logit lens needs every layer's hidden state, which an exported graph does not give. "
    f"Load the model's safetensors checkpoint ({family_names(ENCODER_DECODERS)}) to have it."
)


@dataclass(frozen=True, kw_only=True)
class LoadedEncoderDecoder(LoadedDecoder):
    encoder: Encoder
    reader: TextReader | SpeechReader
    rules: TokenRules

    def as_model(
        self, name: str, tokenizer: Tokenizer, info: ModelInfo, eos_ids: tuple[int, ...], bos_id: int | None
    ) -> Model:
        encoder, decoder = self.encoder.session, whole(self.decoder.later.session)
        missing = {
            **info.missing,
            **({"lens": _NO_LENS} if "lens" in info.missing else {}),
            **({"positions": "Its decoder counts positions itself."} if "positions" in info.missing else {}),
            "chat": "An encoder-decoder reads a source, not a conversation. Give the source as it is.",
        }
        info = replace(
            info,
            inputs=_lines(encoder.inputs, decoder.inputs),
            outputs=_lines(encoder.outputs, decoder.outputs),
            missing=missing,
            notes=(*info.notes, f"It is an encoder-decoder. Its source is {self.reader}."),
        )
        return EncoderDecoderModel(name, self.encoder, self.decoder, self.reader, self.rules, tokenizer, info, eos_ids)


def open_encoder_decoder(
    prepared: ModelArtifacts, entry: CatalogueEntry, config: ModelConfig, provider: str
) -> LoadedEncoderDecoder:
    assert prepared.encoder
    files = {name: read_json(path) for name, path in prepared.settings.items()}
    options, is_converted = Config(files.get("config.json", {})), prepared.kind in CONVERTED
    open_file = partial(_open_converted, entry.name) if is_converted else open_graph
    sessions, surveys = zip(*(open_file(file, provider) for file in prepared.graphs), strict=True)
    encoder = _encoder(open_onnx(prepared.encoder, provider))
    graphs = [
        read_signature(BoundSession(session, {}), entry, config, survey)
        for session, survey in zip(sessions, surveys, strict=True)
    ]
    first, later, survey = graphs[0], graphs[-1], surveys[0]
    if first.session.inputs.keys() == sessions[0].inputs.keys():
        raise PlaygroundError(
            f"{prepared.origin} lies beside {prepared.encoder.path.name}, but takes nothing from an encoder. "
            "Keep the two models in folders of their own."
        )
    if "input_ids" not in first.session.inputs:
        raise PlaygroundError(f"The decoder takes {', '.join(first.roles)}, and no input_ids. Export it with Optimum.")
    length = config.context_length or options.size("max_target_positions", UNLIMITED_LENGTH)
    width = first.session.outputs[first.outputs[names.LOGITS]].shape[-1:]
    declared = width[0] if width and isinstance(width[0], int) else None
    reader = source_reader(encoder, options, Config(files.get("preprocessor_config.json", {})), declared)
    decoder = Decoder(first, later, Capabilities(declared or 0), length)
    if not is_converted:
        decoder = _probed(bind(decoder, encoder.encode(reader.trial(), decoder)), survey)
    lens = Lens(partial(open_onnx, prepared.lens, provider)) if prepared.lens else None
    notes = []
    if provider not in (CPU, first.session.provider):
        notes.append(f"{provider} cannot run this model, so onnxruntime runs it on {first.session.provider}.")
    nbytes = sum(each.nbytes for each in surveys)
    if prepared.encoder.survey and not survey.description:  # Graphs converted here share one file of weights.
        nbytes += prepared.encoder.survey.nbytes
    rules = TokenRules.read(generation_options(files), decoder.capabilities.vocab_size)
    return LoadedEncoderDecoder(
        replace(bind(decoder, {}), lens=lens),
        _family(decoder, config, is_converted, survey),
        survey.precision,
        nbytes,
        tuple(notes),
        encoder=encoder,
        reader=reader,
        rules=replace(rules, cleans_up_spaces=_cleans_up_spaces(prepared.tokenizer)),
    )


def _open_converted(name: str, file: GraphFile, provider: str) -> tuple[Session, GraphSurvey]:
    nbytes = file.data[names.WEIGHTS_FILE].stat().st_size
    check_memory(name, nbytes, "Close other programs, or use a smaller model.")
    session = open_onnx(file, provider)
    precision = json.loads(session.metadata[names.DESCRIPTION_KEY])["precision"]
    return session, GraphSurvey(precision, nbytes, heads={names.LOGITS: names.HIDDEN})


def _encoder(session: Session) -> Encoder:
    takes = [name for name in session.inputs if name != "attention_mask"]
    if takes not in (["input_ids"], ["input_features"]):
        raise PlaygroundError(
            f"The encoder takes {', '.join(session.inputs)}. Only one that takes input_ids, as T5's does, or "
            "input_features, as Whisper's does, can be run."
        )
    return Encoder(session, takes[0])


def source_reader(encoder: Encoder, options: Config, audio: Config, width: int | None) -> TextReader | SpeechReader:
    if encoder.takes == "input_ids":
        return TextReader(options.size("vocab_size", width), options.size("max_position_embeddings", UNLIMITED_LENGTH))
    if (kind := audio.get("feature_extractor_type", "WhisperFeatureExtractor")) != "WhisperFeatureExtractor":
        raise PlaygroundError(f"The encoder reads the features of {kind!s:.60}, and only Whisper's can be computed.")
    bins, frames = ("", "", *encoder.session.inputs[encoder.takes].shape)[-2:]
    return SpeechReader(
        replace(
            LogMel.read(audio),
            bins=bins if isinstance(bins, int) else options.size("num_mel_bins", 80),
            frames=frames if isinstance(frames, int) else 2 * options.size("max_source_positions", 1500),
        )
    )


def _probed(decoder: Decoder, survey: GraphSurvey) -> Decoder:
    # Appending in place would pass over the session that feeds the source.
    decoder = probe(decoder.first, decoder.later, replace(survey, appendable=()), decoder.context_length)
    session = decoder.later.session
    if isinstance(session, BoundSession) and session.bytes_per_row > _LARGEST_REPEATED:
        return replace(decoder, capabilities=replace(decoder.capabilities, supports_batch=False))
    return decoder


def _cleans_up_spaces(tokenizer: Mapping[str, Path]) -> bool:
    """As in transformers, a BPE tokenizer never does, whatever its config says."""
    config, spec = tokenizer.get("tokenizer_config.json"), tokenizer.get("tokenizer.json")
    if not (config and read_json(config).get("clean_up_tokenization_spaces")) or "merges.txt" in tokenizer:
        return False
    return spec is None or "merges" not in read_json(spec).get("model", {})


def _lines(encoder: Mapping[str, TensorSpec], decoder: Mapping[str, TensorSpec]) -> tuple[str, ...]:
    return *(f"encoder: {line}" for line in summarise(encoder.values())), *summarise(decoder.values())


def _family(decoder: Decoder, config: ModelConfig, is_converted: bool, survey: GraphSurvey) -> str:
    family = f" ({config.architecture})" if config.architecture else ""
    if is_converted:
        return f"safetensors{family}, converted to ONNX"
    kinds = {
        "converted by Logit Playground": survey.description,
        "an encoder and a pair of decoders": decoder.first is not decoder.later,
        "an encoder and a merged decoder": "use_cache_branch" in decoder.first.roles.values(),
        "an encoder and a decoder with past inputs": decoder.later.slots,
        "an encoder and a decoder with no cache": True,
    }
    return f"ONNX{family}, {next(kind for kind, applies in kinds.items() if applies)}"
