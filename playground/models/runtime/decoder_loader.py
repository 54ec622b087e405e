"""Opening a model's graph files as a `Decoder`."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from playground.convert import names
from playground.convert.names import GraphSurvey
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry, needs_field
from playground.models.config import ModelConfig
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
from playground.models.tokenization.tokenizer import Tokenizer

_ASSUMED_CONTEXT = 2048
# A narrower output is more likely a classifier's, which probing reports.
_SMALLEST_HIDDEN_SIZE = 32
_WINDOWED_CACHE = (
    "Its sliding-window layers evict old tokens from their KV cache (sliding_window_cache). Here they keep every "
    "token, which gives the same logits."
)
EXPORT_DYNAMIC = (
    "For a dynamic length, export it again with torch.onnx.export(..., dynamic_shapes=({1: torch.export.Dim.DYNAMIC},))"
    ', or with dynamo=False, input_names=["ids"] and dynamic_axes={"ids": {1: "tokens"}}.'
)
_NO_CONTEXT = (
    f"Its files give no context length, so {_ASSUMED_CONTEXT:,} is assumed. Set `context_length` in a catalogue."
)


@dataclass(frozen=True)
class LoadedDecoder:
    decoder: Decoder
    family: str
    precision: str
    nbytes: int
    notes: tuple[str, ...] = ()

    def as_model(
        self, name: str, tokenizer: Tokenizer, info: ModelInfo, eos_ids: tuple[int, ...], bos_id: int | None
    ) -> Model:
        return GraphModel(name, self.decoder, tokenizer, info, eos_ids, bos_id)


def open_decoder(prepared: ModelArtifacts, entry: CatalogueEntry, config: ModelConfig, provider: str) -> LoadedDecoder:
    opened = (_converted if prepared.kind in CONVERTED else _exported)(prepared, entry, config, provider)
    session, notes = opened.decoder.first.session, opened.notes
    if provider not in (CPU, session.provider):
        notes += (f"{provider} cannot run this model, so {session.runtime} runs it on {session.provider}.",)
    lens = Lens(partial(open_onnx, prepared.lens, provider)) if prepared.lens else None
    return replace(opened, decoder=replace(opened.decoder, lens=lens), notes=notes)


def _converted(prepared: ModelArtifacts, entry: CatalogueEntry, config: ModelConfig, provider: str) -> LoadedDecoder:
    """A graph from our own converter, whose capabilities are known without probing."""
    (file,) = prepared.graphs
    nbytes = file.data[names.WEIGHTS_FILE].stat().st_size
    check_memory(entry.name, nbytes, "Close other programs, or use a smaller model.")
    session = OnnxSession(file.path, provider, shapes_repeat=provider == CPU)
    described = session.metadata[names.DESCRIPTION_KEY]
    description = json.loads(described)
    survey = GraphSurvey(description["precision"], nbytes, heads={names.LOGITS: names.HIDDEN}, description=described)
    graph = read_signature(session, entry, config, survey)
    vocab_size, on_cpu = int(session.outputs[names.LOGITS].shape[-1]), session.provider == CPU
    capabilities = Capabilities(vocab_size, in_place=on_cpu, takes_ragged_batch=on_cpu)
    context_length = min(filter(None, (description["context_length"], entry.context_length)))
    family = f"{'GGUF' if prepared.kind == 'gguf' else 'safetensors'} ({config.architecture}), converted to ONNX"
    return LoadedDecoder(Decoder(graph, graph, capabilities, context_length), family, survey.precision, nbytes)


def _exported(prepared: ModelArtifacts, entry: CatalogueEntry, config: ModelConfig, provider: str) -> LoadedDecoder:
    sessions, surveys = zip(*(_from_ids(file, prepared.embeddings, provider) for file in prepared.graphs), strict=True)
    graphs = [read_signature(session, entry, config, survey) for session, survey in zip(sessions, surveys, strict=True)]
    first, later, survey = graphs[0], graphs[-1], surveys[0]
    _check_head(first, survey, ("", *first.session.outputs[first.outputs[names.LOGITS]].shape)[-1])
    padded_to = first.fixed_length if first.fixed_length != 1 else None
    known = min(filter(None, (config.context_length or survey.positions, padded_to)), default=None)
    try:
        decoder = probe(first, later, survey, known or _ASSUMED_CONTEXT)
    except RunError as error:
        decoder = _traced_at_one_length(first, entry, survey, error)
    _check_head(first, survey, decoder.capabilities.vocab_size)
    if decoder.capabilities.ignores_context:
        decoder = _on_another_axis(first, survey, decoder.context_length) or decoder
    notes: tuple[str, ...] = () if known else (_NO_CONTEXT,)
    if survey.had_windowed_cache:
        notes += (_WINDOWED_CACHE,)
    nbytes = sum(each.nbytes for each in surveys)
    return LoadedDecoder(decoder, _family(decoder, config, survey), survey.precision, nbytes, notes)


def _from_ids(file: GraphFile, embeddings: GraphFile | None, provider: str) -> tuple[Session, GraphSurvey]:
    session, survey = open_graph(file, provider)
    if embeddings is None or "inputs_embeds" not in session.inputs:
        return session, survey
    first, before = open_graph(embeddings, provider)
    # With no token table of its own, the decoder's survey took some other table for it.
    survey = replace(survey, nbytes=survey.nbytes + before.nbytes, embedding=before.embedding, roles={}, appendable=())
    return EmbeddedSession(first, session), survey


def open_graph(file: GraphFile, provider: str) -> tuple[Session, GraphSurvey]:
    if file.survey is None:
        session = OpenVinoSession(file.path, *file.data.values())
        return session, session.survey
    _check_version(file.survey)
    return open_onnx(file, provider), file.survey


def open_onnx(file: GraphFile, provider: str) -> OnnxSession:
    return OnnxSession(file.copy or file.path, provider, file.weights_folder)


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


def _family(decoder: Decoder, config: ModelConfig, survey: GraphSurvey) -> str:
    first, later = decoder.first, decoder.later
    session = first.session
    kinds = {
        "converted by Logit Playground": survey.description,
        "stateful": isinstance(session, OpenVinoSession) and session.was_stateful,
        "a pair of graphs, for the prompt and for later tokens": first.session is not later.session,
        "with the embeddings in a graph of their own": isinstance(session, EmbeddedSession),
        "merged decoder": "use_cache_branch" in first.roles.values(),
        "onnxruntime-genai": config.is_genai,
        "static shape": (first.fixed_length or 1) > 1,
        "with past inputs": later.slots,
        "no cache": True,
    }
    kind = next(kind for kind, applies in kinds.items() if applies)
    name = "OpenVINO IR" if isinstance(session, OpenVinoSession) else "ONNX"
    return f"{name}{f' ({config.architecture})' if config.architecture else ''}, {kind}"
