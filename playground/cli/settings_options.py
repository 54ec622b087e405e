"""A sampler's settings on the command line: a flag for each, a list in one flag, or the model's own."""

import functools
import inspect
import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from playground.cli.output import say
from playground.errors import PlaygroundError
from playground.sampling import SPECS, Settings
from playground.sampling.settings import Spec
from playground.sampling.values import Biases, Number, OneOf
from playground.strict_json import parse_json

if TYPE_CHECKING:
    from playground.models import Model


def with_settings(*groups: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `settings` parameter by a flag for each setting in these groups."""
    specs = {name: spec for name, spec in SPECS.items() if spec.group in groups}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            given = {name: value for name in specs if (value := arguments.pop(name)) is not None}
            if "logit_bias" in given:
                given["logit_bias"] = _parse_biases(given["logit_bias"])
            command(settings=Settings(**given), **arguments)

        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "settings"]
        parameters = [*own, *(_flag(name, spec) for name, spec in specs.items())]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return decorate


def recommended_by(model: "Model") -> Settings:
    """The model's own settings, which it names on stderr."""
    recommended = model.info.recommended
    say(f"The model recommends {recommended}" if recommended else f"{model.name} recommends no settings.")
    return model.recommended_settings


def over_recommended(settings: Settings, model: "Model", context: typer.Context) -> Settings:
    """With --settings-from-model, the model's own settings, under those that were given by a flag, even as "off"."""
    if not context.params["settings_from_model"]:
        return settings
    given = [name for name in SPECS if context.params.get(name) not in (None, (), [])]
    return recommended_by(model).replace(**{name: getattr(settings, name) for name in given})


def _flag(name: str, spec: Spec) -> inspect.Parameter:
    kind: Any
    if isinstance(spec.kind, Number):
        kind, usage = int if spec.kind.whole else float, ""
    elif isinstance(spec.kind, OneOf):
        kind, usage = str, f" {spec.kind.accepts[0].upper()}{spec.kind.accepts[1:]}."
    else:
        kind, usage = list[str], " ID=BIAS or ID=-inf; repeatable." if isinstance(spec.kind, Biases) else " Repeatable."
    option = typer.Option(f"--{name.replace('_', '-')}", help=spec.help + usage)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def _parse_biases(entries: list[str]) -> dict[str, Any]:
    """From "198=-inf", "198:2,11:-1" or a JSON object."""
    biases: dict[str, Any] = {}
    for entry in entries:
        try:
            if entry.lstrip().startswith("{"):
                biases |= json.loads(entry)
            else:
                pairs = (pair.replace(":", "=").split("=") for pair in entry.split(","))
                biases |= {token.strip(): float(bias) for token, bias in pairs}
        except ValueError:
            raise PlaygroundError(f"--logit-bias takes ID=BIAS, such as 198=2.5 or 198=-inf, not {entry!r}.") from None
    return biases


def parse_settings(flag: str, text: str, base: Settings | None = None) -> Settings:
    """From "temperature=0.7,top_p=0.9" or a JSON object, which change those of `base`."""
    start = base.to_dict() if base else {}
    try:
        if text.lstrip().startswith("{"):
            return Settings.from_dict(start | parse_json(text))
        pairs = [pair.split("=", 1) for pair in re.split(r"[,\s]+", re.sub(r"\s*=\s*", "=", text)) if pair]
        values = {name.replace("-", "_"): _number_or_text(value) for name, value in pairs}
        if len(values) < len(pairs):
            raise PlaygroundError(f"{text!r} gives a setting twice.")
        return Settings.from_dict(start | values)
    except PlaygroundError as error:
        raise PlaygroundError(f"{flag}: {error}") from None
    except (ValueError, RecursionError):
        raise PlaygroundError(f"{flag} takes temperature=0.7,top_p=0.9 or a JSON object, not {text!r}.") from None


def _number_or_text(text: str) -> Any:
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text
