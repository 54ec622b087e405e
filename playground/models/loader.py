"""Opening a model's graph files, once they are on this machine: a decoder's alone, or with an encoder's."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from playground.convert import names
from playground.convert.files import read_json
from playground.convert.names import GraphSurvey, Progress
from playground.errors import PlaygroundError
from playground.lru_cache import MEGABYTE
from playground.models.catalogue import CatalogueEntry, needs_field
from playground.models.config import ModelConfig, read_config
from playground.models.description import EXPORT_DYNAMIC, describe_graph, with_tokenizer
from playground.models.encoder_decoder.model import EncoderDecoderModel
from playground.models.encoder_decoder.sessions import BoundSession, Encoder, bind, whole
from playground.models.encoder_decoder.source import source_reader, target_length
from playground.models.encoder_decoder.token_rules import TokenRules, generation_options
from playground.models.info import ModelInfo
from playground.models.machine import check_memory
from playground.models.model import Model
from playground.models.runtime.context import GraphModel
from playground.models.runtime.decoder import Capabilities, Decoder, Lens
from playground.models.runtime.embedded_session import EmbeddedSession
from playground.models.runtime.graph import Graph
from playground.models.runtime.onnx_session import CPU, OnnxSession
from playground.models.runtime.openvino_session import OpenVinoSession
from playground.models.runtime.probe import probe
from playground.models.runtime.session import RunError, Session
from playground.models.runtime.signature import no_head_error, read_signature
from playground.models.sources.artifacts import ModelArtifacts
from playground.models.sources.detection import CONVERTED
from playground.models.sources.graph_copies import GraphFile
from playground.models.tokenization.codecs import IdsCodec
from playground.models.tokenization.tokenizer import Tokenizer
from playground.models.tokenization.tokenizer_files import read_tokenizer

#: Makes the user's own tokenizer, once it is known how many logits the model gives.
TokenizerFor = Callable[[int], Tokenizer]

_FORMATS = {"safetensors": "safetensors", "gguf": "GGUF", "onnx": "ONNX", "openvino": "OpenVINO IR"}
_ASSUMED_CONTEXT = 2048
# A narrower output is more likely a classifier's, which probing reports.
_SMALLEST_HIDDEN_SIZE = 32
_NO_CONTEXT = (
    f"Its files give no context length, so {_ASSUMED_CONTEXT:,} is assumed. Set `context_length` in a catalogue."
)
#: An export needs the source's cache repeated for each row. Past this size, running the rows one by one is quicker.
_LARGEST_REPEATED = 4 * MEGABYTE


def open_model(
    entry: CatalogueEntry,
    artifacts: ModelArtifacts,
    precision: str,
    provider: str,
    progress: Progress,
    own: TokenizerFor | None = None,
) -> Model:
    tokenizer = read_tokenizer(artifacts.tokenizer) if artifacts.tokenizer and not own else None
    config = read_config(entry, {name: read_json(path) for name, path in artifacts.settings.items()})
    if not (tokenizer or own) and (refusal := config.file().get(names.NEEDS_TOKENIZER_KEY)):
        raise PlaygroundError(refusal)
    progress("Opening the model", None)
    graphs = _Graphs(entry, artifacts, config, provider)
    if precision == "int8" and graphs.survey.precision.startswith("fp"):
        raise PlaygroundError(
            f'Precision "int8" is built from safetensors weights, and {entry.name} is an exported graph in '
            f"{graphs.survey.precision}. Load it as it is, or load its checkpoint or a quantised export."
        )
    decoder, encoder = graphs.encoder_decoder(artifacts.encoder) if artifacts.encoder else (graphs.decoder(), None)
    if artifacts.lens:
        decoder = replace(decoder, lens=Lens(partial(_open_onnx, artifacts.lens, provider)))
    width = decoder.capabilities.vocab_size
    tokenizer = own(width) if own else tokenizer or Tokenizer(IdsCodec(width))
    info, eos_ids, bos_id = with_tokenizer(graphs.describe(decoder), decoder.capabilities, config, tokenizer)
    if encoder is None:
        return GraphModel(entry.name, decoder, tokenizer, info, eos_ids, bos_id)
    rules = TokenRules.read(generation_options(config.files), width)
    rules = replace(rules, cleans_up_spaces=_cleans_up_spaces(artifacts.tokenizer))
    return EncoderDecoderModel(entry.name, decoder, tokenizer, info, eos_ids, encoder, rules)


class _Graphs:
    """A decoder's open graphs. What one from our own converter can do is known, and any other is probed."""

    def __init__(self, entry: CatalogueEntry, artifacts: ModelArtifacts, config: ModelConfig, provider: str) -> None:
        self._entry, self._artifacts, self._config, self._provider = entry, artifacts, config, provider
        self._is_converted = artifacts.kind in CONVERTED
        self._opened = [
            self._converted(file) if self._is_converted else self._exported(file) for file in artifacts.graphs
        ]
        self.survey = self._opened[0][1]
        self._notes: list[str] = []

    def _converted(self, file: GraphFile) -> tuple[Session, GraphSurvey]:
        nbytes = file.data[names.WEIGHTS_FILE].stat().st_size
        check_memory(self._entry.name, nbytes, "Close other programs, or use a smaller model.")
        appends_in_place = self._provider == CPU and not self._artifacts.encoder
        session = OnnxSession(file.path, self._provider, shapes_repeat=appends_in_place)
        description = session.metadata[names.DESCRIPTION_KEY]
        precision = json.loads(description)["precision"]
        return session, GraphSurvey(precision, nbytes, heads={names.LOGITS: names.HIDDEN}, description=description)

    def _exported(self, file: GraphFile) -> tuple[Session, GraphSurvey]:
        if file.survey is None:
            openvino = OpenVinoSession(file.path, *file.data.values())
            return openvino, openvino.survey
        _check_version(file.survey)
        session, survey, embeddings = _open_onnx(file, self._provider), file.survey, self._artifacts.embeddings
        if not (embeddings and embeddings.survey and "inputs_embeds" in session.inputs):
            return session, survey
        # With no token table of its own, the decoder's survey took some other table for it.
        nbytes, table = survey.nbytes + embeddings.survey.nbytes, embeddings.survey.embedding
        survey = replace(survey, nbytes=nbytes, embedding=table, roles={}, appendable=())
        return EmbeddedSession(_open_onnx(embeddings, self._provider), session), survey

    def _signatures(self) -> tuple[Graph, Graph]:
        """The graphs for a text's first pass and for later ones, without any inputs that come from an encoder."""
        graphs = [
            read_signature(
                BoundSession(session, {}) if self._artifacts.encoder else session, self._entry, self._config, survey
            )
            for session, survey in self._opened
        ]
        return graphs[0], graphs[-1]

    def decoder(self) -> Decoder:
        (first, later), survey = self._signatures(), self.survey
        if self._is_converted:
            on_cpu = first.session.provider == CPU
            capabilities = Capabilities(int(_width(first)), in_place=on_cpu, takes_ragged_batch=on_cpu)
            lengths = json.loads(survey.description or "")["context_length"], self._entry.context_length
            return Decoder(first, later, capabilities, min(filter(None, lengths)))
        _check_head(first, survey, _width(first))
        padded_to = first.fixed_length if first.fixed_length != 1 else None
        known = min(filter(None, (self._config.context_length or survey.positions, padded_to)), default=None)
        if not known:
            self._notes.append(_NO_CONTEXT)
        try:
            decoder = probe(first, later, survey, known or _ASSUMED_CONTEXT)
        except RunError as error:
            decoder = _traced_at_one_length(first, self._entry, survey, error)
        _check_head(first, survey, decoder.capabilities.vocab_size)
        if decoder.capabilities.ignores_context:
            return _on_another_axis(first, survey, decoder.context_length) or decoder
        return decoder

    def encoder_decoder(self, file: GraphFile) -> tuple[Decoder, Encoder]:
        (first, later), session = self._signatures(), _open_onnx(file, self._provider)
        width = size if isinstance(size := _width(first), int) else None
        if first.session.inputs.keys() == whole(first.session).inputs.keys():
            raise PlaygroundError(
                f"{self._artifacts.origin} lies beside {file.path.name}, but takes nothing from an encoder. "
                "Keep the two models in folders of their own."
            )
        if "input_ids" not in first.session.inputs:
            raise PlaygroundError(
                f"The decoder takes {', '.join(first.roles)}, and no input_ids. Export it with Optimum."
            )
        encoder = Encoder(session, source_reader(session, self._config, width))
        decoder = Decoder(first, later, Capabilities(width or 0), target_length(self._config))
        if self._is_converted:
            return decoder, encoder
        bound = bind(decoder, encoder.encode(encoder.reader.trial(), decoder))
        # Appending in place would pass over the session that feeds the source.
        decoder = probe(bound.first, bound.later, replace(self.survey, appendable=()), decoder.context_length)
        if cast(BoundSession, decoder.later.session).bytes_per_row > _LARGEST_REPEATED:
            decoder = decoder.having(supports_batch=False)
        return bind(decoder, {}), encoder

    def describe(self, decoder: Decoder) -> ModelInfo:
        artifacts, session, notes = self._artifacts, decoder.first.session, self._notes
        nbytes = sum(survey.nbytes for _, survey in self._opened)
        # Graphs converted here share one file of weights.
        if artifacts.encoder and artifacts.encoder.survey and not self.survey.description:
            nbytes += artifacts.encoder.survey.nbytes
        if self._provider not in (CPU, session.provider):
            notes.append(f"{self._provider} cannot run this model, so {session.runtime} runs it on {session.provider}.")
        info = describe_graph(decoder, artifacts.origin, self._family(decoder), self.survey.precision, nbytes)
        return replace(info, notes=(*notes, *info.notes), weights=artifacts.weights, digest=artifacts.digest)

    def _family(self, decoder: Decoder) -> str:
        first, session, config = decoder.first, decoder.first.session, self._config
        kinds = {
            "converted to ONNX": self._is_converted,
            "converted by Logit Playground": self.survey.description,
            "stateful": isinstance(session, OpenVinoSession) and session.was_stateful,
            "a pair of graphs, for the prompt and for later tokens": len(self._opened) > 1,
            "with the embeddings in a graph of their own": isinstance(session, EmbeddedSession),
            "merged decoder": "use_cache_branch" in first.roles.values(),
            "onnxruntime-genai": config.is_genai,
            "static shape": (first.fixed_length or 1) > 1,
            "with past inputs": decoder.later.slots,
            "no cache": True,
        }
        kind = next(kind for kind, applies in kinds.items() if applies)
        return f"{_FORMATS[self._artifacts.kind]}{f' ({config.architecture})' if config.architecture else ''}, {kind}"


def _open_onnx(file: GraphFile, provider: str) -> OnnxSession:
    return OnnxSession(file.copy or file.path, provider, file.weights_folder)


def _width(graph: Graph) -> int | str:
    """How many logits it declares, or a name if that is not fixed."""
    return ("", *graph.session.outputs[graph.outputs[names.LOGITS]].shape)[-1]


def _check_version(survey: GraphSurvey) -> None:
    try:
        version = json.loads(survey.description)["version"] if survey.description else names.FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        version = "unknown"
    if version != names.FORMAT_VERSION:
        raise PlaygroundError(
            f"The model was converted to format version {version}, and this release reads {names.FORMAT_VERSION}. "
            "Upgrade, or convert its checkpoint again."
        )


def _check_head(graph: Graph, survey: GraphSurvey, width: int | str) -> None:
    """Refuse an output of this width if the token embedding shows that it holds hidden states."""
    if not survey.embedding or not isinstance(width, int):
        return
    (tokens, hidden_size), name = survey.embedding, graph.outputs[names.LOGITS]
    if width == hidden_size != tokens:
        raise no_head_error(f"its output {name} is {width:,} wide, like a token's embedding")
    if name not in survey.heads and _SMALLEST_HIDDEN_SIZE <= width < tokens / 2:
        raise no_head_error(f"its output {name} is only {width:,} wide, for a vocabulary of {tokens:,}")


def _on_another_axis(graph: Graph, survey: GraphSurvey, context_length: int) -> Decoder | None:
    """A graph whose logits ignore earlier tokens may be reading each as a text of its own. Try the other axes."""
    name = next(name for name, role in graph.roles.items() if role == "input_ids")
    shape = graph.session.inputs[name].shape
    for axis in range(-1, -len(shape) - 1, -1):
        if axis != graph.token_axis and isinstance(shape[axis], str) and not graph.slots:
            turned = replace(graph, token_axis=axis, fixed_rows=1, fixed_length=None)
            with suppress(PlaygroundError):
                decoder = probe(turned, turned, survey, context_length)
                if not decoder.capabilities.ignores_context:
                    return decoder
    return None


def _traced_at_one_length(graph: Graph, entry: CatalogueEntry, survey: GraphSurvey, error: RunError) -> Decoder:
    """Tracing often fixes the length inside a graph that still declares it free."""
    if entry.context_length is None or graph.slots:
        found = f"The graph failed a trial run on a few tokens: {error.cause} Export it again."
        if graph.slots or graph.fixed_length:
            raise PlaygroundError(found) from None
        traced = f"{found} It may have been traced at one length. {EXPORT_DYNAMIC}"
        raise needs_field(traced, "context_length", "128") from None
    fixed = replace(graph, fixed_length=entry.context_length)
    return probe(fixed, fixed, survey, entry.context_length)


def _cleans_up_spaces(tokenizer: Mapping[str, Path]) -> bool:
    """As in transformers, a BPE tokenizer never does, whatever its config says."""
    config, spec = tokenizer.get("tokenizer_config.json"), tokenizer.get("tokenizer.json")
    if not (config and read_json(config).get("clean_up_tokenization_spaces")) or "merges.txt" in tokenizer:
        return False
    return spec is None or "merges" not in read_json(spec).get("model", {})
