"""The flags that give a constraint, and how their text is read."""

import json
import re
from typing import Annotated, Any

import typer

from playground.errors import PlaygroundError
from playground.files import user_path
from playground.sampling import SPECS, Settings
from playground.sampling.constraints.constraint import MAX_CHARACTERS
from playground.text_files import decode_text

# Four bytes a character, and a byte order mark.
_MAX_BYTES = 4 * (MAX_CHARACTERS + 1)


def _option(name: str, usage: str = "") -> Any:
    return typer.Option(f"--{name.replace('_', '-')}", help=f"{SPECS[name].help} {usage}".strip())


SchemaFlag = Annotated[str | None, _option("json_schema", "JSON text, or a file.")]
RegexFlag = Annotated[str | None, _option("regex")]
ChoicesFlags = Annotated[list[str] | None, _option("choices", "Repeatable, or one list: yes,no or a JSON array.")]
GrammarFlag = Annotated[str | None, _option("grammar", "Text, or a file.")]


def with_constraint(
    settings: Settings, schema: str | None, regex: str | None, choices: list[str] | None, grammar: str | None
) -> Settings:
    if schema is not None:
        schema = _text_or_file("--json-schema", schema, schema.lstrip().startswith(("{", "[", "true")))
    if grammar is not None:
        grammar = _text_or_file("--grammar", grammar, ":" in grammar)
    if choices and len(choices) == 1:
        choices = _listed(choices[0])
    return settings.replace(json_schema=schema, regex=regex, choices=choices, grammar=grammar)


def _text_or_file(flag: str, value: str, could_be_text: bool) -> str:
    try:
        with user_path(value).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        if could_be_text:
            return value
        cause = getattr(error, "strerror", error)
        raise PlaygroundError(f"{flag} takes text or a file, and {value[:200]!r} cannot be read: {cause}.") from None
    if len(data) > _MAX_BYTES:
        raise PlaygroundError(f"{flag}: {value} is too large. It may have {MAX_CHARACTERS:,} characters.")
    return re.sub(r"\r\n?", "\n", decode_text(data))


def _listed(text: str) -> Any:
    if not text.startswith("["):
        return text.split(",")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise PlaygroundError(
            f'--choices takes yes,no or a JSON array such as ["yes", "no"], not {text!r:.80}.'
        ) from None
