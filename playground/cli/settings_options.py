"""A sampler's settings on the command line: a flag for each, a list in one flag, or the model's own."""

import inspect
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from playground.cli.options import Command, with_flags
from playground.cli.output import say
from playground.errors import PlaygroundError
from playground.files import user_path
from playground.sampling import SPECS, Settings
from playground.sampling.settings import Spec
from playground.sampling.values import Number, OneOf
from playground.strict_json import parse_json
from playground.text_files import read_text

if TYPE_CHECKING:
    from playground.models import Model

#: The settings that flags gave, by name. One that was given as "off" is here too, since it overrides the model's own.
GivenSettings = dict[str, Any]
#: The groups of settings that shape one position's probabilities, and those of a whole text.
STAGES = ("chain", "shape", "cuts", "penalties")
ALL = ("choice", *STAGES, "length", "search", "constraint")
#: The type and the usage of each flag that is no number, word or plain list.
_OWN_FORMS: dict[str, tuple[Any, str]] = {
    "logit_bias": (list[str], " ID=BIAS or ID=-inf; repeatable."),
    "json_schema": (str, " JSON text, or a file."),
    "regex": (str, ""),
    "choices": (list[str], " Repeatable, or one list: yes,no or a JSON array."),
    "grammar": (str, " Text, or a file."),
}
_MAX_FILE_MB = 1


def with_settings(*groups: str) -> Callable[[Command], Command]:
    """Replace a command's parameter `given` by a flag for each setting in these groups."""
    flags = [_flag(name, spec) for name, spec in SPECS.items() if spec.group in groups]
    return lambda command: with_flags(command, "given", flags, _given)


def _flag(name: str, spec: Spec) -> inspect.Parameter:
    kind, usage = _OWN_FORMS.get(name, (list[str], " Repeatable."))
    if isinstance(spec.kind, Number):
        kind, usage = int if spec.kind.whole else float, ""
    elif isinstance(spec.kind, OneOf):
        kind, usage = str, f" {spec.kind.accepts[0].upper()}{spec.kind.accepts[1:]}."
    annotation = Annotated[kind | None, typer.Option(help=spec.help + usage)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _given(**flags: Any) -> GivenSettings:
    given = {name: value for name, value in flags.items() if value is not None}
    if "logit_bias" in given:
        given["logit_bias"] = _parse_biases(given["logit_bias"])
    if schema := given.get("json_schema"):
        given["json_schema"] = _text_or_file("--json-schema", schema, schema.lstrip().startswith(("{", "[", "true")))
    if grammar := given.get("grammar"):
        given["grammar"] = _text_or_file("--grammar", grammar, ":" in grammar)
    if len(given.get("choices", ())) == 1:
        given["choices"] = _parse_choices(given["choices"][0])
    return given


def _parse_biases(entries: list[str]) -> dict[str, Any]:
    """From "198=-inf", "198:2,11:-1" or a JSON object."""
    pairs: list[tuple[str, Any]] = []
    usage = "--logit-bias takes ID=BIAS, such as 198=2.5 or 198=-inf, once for each token"
    for entry in entries:
        try:
            if entry.lstrip().startswith("{"):
                pairs += parse_json(entry).items()
            else:
                parts = (pair.replace(":", "=").split("=") for pair in entry.split(","))
                pairs += [(token.strip(), float(bias)) for token, bias in parts]
        except ValueError:
            raise PlaygroundError(f"{usage}, not {entry!r:.200}.") from None
    biases = dict(pairs)
    if twice := [token for token, bias in pairs if (token, bias) not in biases.items()]:
        raise PlaygroundError(f"{usage}, but {twice[0]:.20} has two values.")
    return biases


def _text_or_file(flag: str, value: str, could_be_text: bool) -> str:
    if could_be_text and not os.path.isfile(user_path(value)):  # noqa: PTH113 - Path.is_file raises on a long text.
        return value
    try:
        return re.sub(r"\r\n?", "\n", read_text(value, _MAX_FILE_MB, "No constraint is that long."))
    except PlaygroundError as error:
        raise PlaygroundError(f"{flag} takes text or a file. {error}") from None


def _parse_choices(text: str) -> Any:
    try:
        return parse_json(text) if text.startswith("[") else text.split(",")
    except ValueError:
        raise PlaygroundError(f'--choices takes yes,no or an array such as ["yes", "no"], not {text!r:.80}.') from None


def recommended_by(model: "Model") -> Settings:
    """The model's own settings, which it names on stderr."""
    recommended = model.info.recommended
    say(f"The model recommends {recommended}" if recommended else f"{model.name} recommends no settings.")
    return model.recommended_settings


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
    except ValueError:
        raise PlaygroundError(f"{flag} takes temperature=0.7,top_p=0.9 or a JSON object, not {text!r}.") from None
    except PlaygroundError as error:
        raise PlaygroundError(f"{flag}: {error}") from None


def _number_or_text(text: str) -> Any:
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text
