"""The routes that every tab uses: what the server offers, and opening a model."""

from collections.abc import Generator, Sequence
from typing import Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from playground.errors import ModelChangedError, PlaygroundError
from playground.models import Model, Progress
from playground.models.catalogue import Example
from playground.models.urls import ServerAddress, is_server_url
from playground.sampling import ENGINES, SPECS, STAGES, Settings
from playground.sampling.engine_apis import APIS
from playground.sampling.recommended import Recommended
from playground.sampling.settings import BEAMS, OWN_STAGE, SAMPLING, Spec, full_order
from playground.sampling.stages.processors import Processor
from playground.sampling.values import Number, OneOf
from playground.ui.audio import as_wav, example_audio, keep_upload
from playground.ui.json_types import Request, SettingValues
from playground.ui.model_list import ListedModel, ModelSpec
from playground.ui.services import Limits, LoadProgress, Services

#: Explore opens on this example if the model has it: a few likely words, and a cut among the first ten.
_OPENING_EXAMPLE = "For breakfast I had a cup of"
_OPENING_SETTINGS = {"temperature": 0.8, "top_p": 0.9, "seed": 7}
#: For a model with no examples of its own.
_USUAL_EXAMPLE = "Once upon a time"


class ModelRequest(Request):
    model: str
    #: Asks for the model that wrote a run. After a restart it may be listed under another number.
    fingerprint: str | None = Field(default=None, max_length=200)


class OpenRequest(Request):
    source: str = Field(max_length=4096)
    precision: str = "fp32"
    adapter: str = Field("", max_length=4096)
    tokenizer: str = Field("", max_length=4096)
    #: What it was called before the server restarted.
    name: str = Field("", max_length=1000)


class RecommendedSettings(TypedDict):
    settings: SettingValues
    sentence: str


class AudioRequest(Request):
    model: str
    #: A reference to audio, as ui/audio.py describes.
    source: str = Field(max_length=2000)


class ModelDetails(ListedModel):
    #: What an encoder-decoder's prompt is.
    source_kind: Literal["text", "audio"] | None
    fingerprint: str
    precision: str
    quantisation: str | None
    vocab_size: int
    context_length: int
    chat: bool
    ids_only: bool
    missing: dict[str, str]
    warnings: Sequence[str]
    rows: list[tuple[str, str]]
    recommended: RecommendedSettings | None
    #: What a prompt box starts with.
    first_example: Example
    #: What Explore starts with.
    opening_example: Example
    opening_settings: SettingValues


class SettingControl(TypedDict):
    label: str
    help: str
    group: str
    off: Any
    slider: tuple[float, float, float] | None
    common: bool
    tunes: str | None
    stage: bool
    accepts: str
    number: Number | None
    options: Sequence[str] | None


class ProcessorArgument(TypedDict):
    default: float
    slider: tuple[float, float, float]
    number: Number
    accepts: str


class OfferedProcessor(TypedDict):
    help: str
    arguments: dict[str, ProcessorArgument]


class EnginePreset(TypedDict):
    order: Sequence[str]
    has: Sequence[str]
    defaults: SettingValues


class Config(TypedDict):
    hosted: bool
    limits: Limits
    models: list[ListedModel]
    specs: dict[str, SettingControl]
    engines: dict[str, EnginePreset]
    #: The engines that settings can be copied for.
    engine_apis: list[str]
    processors: dict[str, OfferedProcessor]


def config(request: Request, services: Services) -> Config:
    own = [processor.name + OWN_STAGE for processor in services.processors]
    engines: dict[str, EnginePreset] = {
        name: {"order": full_order(Settings(preset=name), own), "has": engine.stages, "defaults": dict(engine.defaults)}
        for name, engine in ENGINES.items()
    }
    return {
        "hosted": services.hosted,
        "limits": services.limits,
        "models": [_listed(name, services) for name in services.models.names],
        "specs": {name: _control(name, spec) for name, spec in SPECS.items()},
        "engines": engines,
        "engine_apis": [api.title for api in APIS.values()],
        "processors": {each.name: _processor_controls(each) for each in services.processors},
    }


def _processor_controls(processor: Processor) -> OfferedProcessor:
    arguments: dict[str, ProcessorArgument] = {
        name: {"default": each.default, "slider": each.slider, "number": each.kind, "accepts": each.kind.accepts}
        for name, each in processor.arguments.items()
    }
    return {"help": processor.help, "arguments": arguments}


def _control(name: str, spec: Spec) -> SettingControl:
    return {
        "label": spec.label,
        "help": spec.help,
        "group": spec.group,
        "off": {} if name == "logit_bias" else spec.off,
        "slider": spec.slider,
        "common": spec.common,
        "tunes": spec.tunes,
        "stage": name in STAGES,
        "accepts": spec.kind.accepts,
        "number": spec.kind if isinstance(spec.kind, Number) else None,
        "options": spec.kind.options if isinstance(spec.kind, OneOf) else None,
    }


def _listed(name: str, services: Services) -> ListedModel:
    models = services.models
    listed, spec = models.describe(name), models.spec(name)
    opened = models.loaded(name) if spec.entry is None or spec.entry.url else None
    if opened and opened.info.served_as:
        listed["detail"] = opened.info.served_as
    elif len(models.namesakes(name)) > 1 and not (services.hosted or is_server_url(spec.source)):
        listed["detail"] = spec.source
    return listed


def _name_of(request: ModelRequest, services: Services) -> str:
    """The name of the model that is asked for, once it is known to be up to date."""
    others = [name for name in services.models.namesakes(request.model) if name != request.model]
    errors = []
    for name in (request.model, *(others if request.fingerprint else ())):
        try:
            _follow_server(name, services)
            services.same_model(name, request.fingerprint)
            return name
        except PlaygroundError as error:
            errors.append(error)
    raise errors[0]


def _follow_server(name: str, services: Services) -> None:
    """Open the model again if its server was restarted with other weights."""
    try:
        services.model(name).check_unchanged(services.will_wait)
    except ModelChangedError:
        services.models.unload(name)
        services.model(name).check_unchanged()  # One that `launch` was given cannot be opened again.


def model(request: ModelRequest, services: Services) -> ModelDetails:
    """A model's details, which it must be loaded to give. `prepare` gives the same, with progress while it loads."""
    name = _name_of(request, services)
    opened = services.model(name)
    info, listed = opened.info, _listed(name, services)
    listed["examples"] = _examples(opened, listed["examples"])
    takes_ids = opened.tokenizer.is_ids_only and opened.source_kind != "audio"
    examples = [Example("1 2 3")] if takes_ids else listed["examples"] or [Example(_USUAL_EXAMPLE)]
    return {
        **listed,
        "first_example": examples[0],
        "opening_example": next((each for each in examples if each.text == _OPENING_EXAMPLE), examples[0]),
        "opening_settings": dict(_OPENING_SETTINGS),
        "fingerprint": services.fingerprint(name),
        "precision": info.precision,
        "quantisation": info.quantisation,
        "vocab_size": opened.vocab_size,
        "context_length": opened.context_length,
        "chat": opened.tokenizer.has_chat_template,
        "source_kind": opened.source_kind,
        "ids_only": opened.tokenizer.is_ids_only,
        "missing": dict(info.missing),
        "recommended": _for_stepping(info.recommended) if info.recommended else None,
        "warnings": opened.warnings_at(opened.context_length),
        # A hosted server does not show visitors the paths of its files.
        "rows": [row for row in info.rows() if not (services.hosted and row[1] == info.source)],
    }


def _examples(opened: Model, listed: Sequence[Example]) -> Sequence[Example]:
    """Those of the catalogue, or one of our own if the usual prompt does not suit the model."""
    if opened.source_kind == "audio":
        return [Example(example_audio(opened.longest_audio))]
    if listed or opened.tokenizer.is_ids_only or not opened.can("local_tokenizer"):
        return listed
    text = opened.tokenizer.writable(_USUAL_EXAMPLE)
    return [] if text == _USUAL_EXAMPLE else [Example(text)]


def _for_stepping(recommended: Recommended) -> RecommendedSettings:
    """Explore has no strategies: there, temperature 0 takes the top token."""
    settings, sentence = recommended.settings, f"The model recommends {recommended}"
    values = {
        name: value for name, value in settings.to_dict().items() if SPECS[name].group not in ("choice", "search")
    }
    if settings.strategy not in SAMPLING:
        values["temperature"] = 0
    if settings.strategy in BEAMS:
        sentence += " Explore follows one text, so it leaves out the beams. The Search tab has those."
    return {"settings": values, "sentence": sentence}


def prepare(request: ModelRequest, services: Services) -> Generator[LoadProgress, None, ModelDetails]:
    def work(progress: Progress | None) -> ModelDetails:
        if request.model in services.models.names:
            services.models.get(request.model, progress)
        return model(request, services)

    return (yield from services.with_progress(work))


def open_model(request: OpenRequest, services: Services) -> Generator[LoadProgress, None, ModelDetails]:
    def work(progress: Progress | None) -> ModelDetails:
        source, adapter, tokenizer = map(_unquoted, (request.source, request.adapter, request.tokenizer))
        if is_server_url(source) and not services.hosted and ServerAddress.parse(source).secrets:
            raise PlaygroundError(
                "The browser remembers the models that you open, so a URL here cannot hold a password or a query. "
                "Start the app with --model URL and --api-key-env NAME, or add the server to your catalogue."
            )
        name = services.models.open(ModelSpec.of(source, request.precision, adapter, tokenizer), progress, request.name)
        return model(ModelRequest(model=name), services)

    return (yield from services.with_progress(work))


def add_audio(request: Request, services: Services, data: bytes) -> str:
    """Keep a file for a speech model, and give its digest."""
    return keep_upload(services.memo, data)


def heard(request: AudioRequest, services: Services) -> str | None:
    """Just what the model hears of a source, as a WAV file in base64. Features that came from Python have no sound."""
    source = services.source(services.model(request.model), request.source)
    return None if source.waveform is None else as_wav(source.waveform, source.rate)


def _unquoted(path: str) -> str:
    """File managers put quotes around a copied path."""
    return path.strip().strip("\"'")
