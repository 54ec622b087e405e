"""Writes assets/js/api.d.ts from the annotations of the tabs' handlers. Run it with `npm run types`.

pydantic turns the annotations into a JSON schema, and json-schema-to-typescript turns that into declarations.
With --check, nothing is written, and the exit status is 1 if the file is out of date.
"""

import argparse
import difflib
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import core_schema

from playground.sampling import Settings
from playground.serving.jobs import PlaceInLine
from playground.ui.errors import ErrorResponse
from playground.ui.routes import ROUTES
from playground.views.export.html import ReportData

ROOT = Path(__file__).parents[1]
TARGET = ROOT / "assets" / "js" / "api.d.ts"
#: What the page reads besides the handlers' results.
_OTHER_TYPES = (ErrorResponse, PlaceInLine, ReportData)
_HEADER = (
    "// Generated from the annotations of the handlers in playground/ui/tabs/. Do not edit: run `npm run types`.\n"
)
_OPTIONS = ("--bannerComment=", "--no-additionalProperties", "--no-unknownAny", "--unreachableDefinitions")


def response_types(handler: Callable[..., Any]) -> tuple[Any, Any]:
    """The type of a handler's last result, and the type of any result, the last included."""
    returned = get_type_hints(handler, include_extras=True)["return"]
    if get_origin(returned) not in (Iterator, Generator):
        return returned, returned
    yielded, *rest = get_args(returned)
    last = rest[-1] if rest else None
    return (yielded, yielded) if last in (None, NoneType) else (last, yielded | last)


class _WireSchema(GenerateJsonSchema):
    """Describes the JSON that is sent. Titles are left out, since each would become a type of its own."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        """A response has the fields that have defaults too."""
        if self.mode == "validation" or field["type"] == "typed-dict-field":
            return super().field_is_required(field, total)
        return True

    def list_schema(self, schema: core_schema.ListSchema) -> JsonSchemaValue:
        """With a limit on its length, a list would become a union of tuples."""
        return {"type": "array", "items": super().list_schema(schema)["items"]}

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> JsonSchemaValue:
        """A pydantic model in a response leaves out what is None: see `ui.json_types.dump_of`."""
        described = super().model_fields_schema(schema)
        if self.mode == "serialization":
            for name, field in described["properties"].items():
                if {"type": "null"} in field.get("anyOf", ()):
                    field["anyOf"].remove({"type": "null"})
                    described["required"].remove(name)
        return described


def _settings_schema() -> JsonSchemaValue:
    """`Settings.to_dict` leaves out what is off, so no field is required. It writes a ban as text."""
    hints = get_type_hints(Settings) | {"logit_bias": dict[int, float | Literal["-inf"]]}
    return _object({name: TypeAdapter(hint).json_schema() for name, hint in hints.items()}) | {"required": []}


def _object(properties: dict[str, JsonSchemaValue]) -> JsonSchemaValue:
    return {"type": "object", "properties": properties, "required": list(properties)}


def api_schema() -> JsonSchemaValue:
    """Each route's `request`, `answer` and streamed `item`, by its path under live/."""
    inputs: list[tuple[tuple[str, str], JsonSchemaMode, TypeAdapter[Any]]] = []
    for path, route in ROUTES.items():
        answer, item = response_types(route.handler)
        inputs.append(((path, "request"), "validation", TypeAdapter(route.request_type)))
        inputs.append(((path, "answer"), "serialization", TypeAdapter(answer)))
        inputs.append(((path, "item"), "serialization", TypeAdapter(item)))
    inputs += [(("", each.__name__), "serialization", TypeAdapter(each)) for each in _OTHER_TYPES]
    schemas, shared = TypeAdapter.json_schemas(inputs, schema_generator=_WireSchema)

    parts: dict[str, dict[str, JsonSchemaValue]] = {}
    for ((path, part), _), schema in schemas.items():
        parts.setdefault(path, {})[part] = schema
    definitions = shared["$defs"] | {"SettingValues": _settings_schema()}
    for name, definition in definitions.items():
        definition["title"] = name
        if name.startswith("SavedSampler"):  # The stored format cannot import `SettingValues` from `ui`.
            definition["properties"]["settings"] = {"$ref": "#/$defs/SettingValues"}
    return _object({path: _object(parts[path]) for path in ROUTES}) | {"title": "Routes", "$defs": definitions}


def declarations(schema: JsonSchemaValue) -> str:
    """A global namespace, so that a script can name `Api.Rating` in JSDoc without an import.

    Comments are dropped, so that rewording a docstring does not make the file stale.
    """
    command = [str(ROOT / "node_modules" / ".bin" / "json2ts"), *_OPTIONS]
    body = subprocess.check_output(command, input=json.dumps(schema), encoding="utf-8")
    body = re.sub(r"^ */\*\*.*?\*/\n", "", body, flags=re.MULTILINE | re.DOTALL)
    return f"{_HEADER}\ndeclare namespace Api {{\n{textwrap.indent(body, '  ')}}}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    is_check, fresh = parser.parse_args().check, declarations(api_schema())
    if not is_check:
        TARGET.write_text(fresh, "utf-8")
    elif changes := list(difflib.unified_diff(TARGET.read_text("utf-8").splitlines(), fresh.splitlines(), lineterm="")):
        sys.exit("\n".join([*changes[2:], f"{TARGET.relative_to(ROOT)} is out of date. Run `npm run types`."]))


if __name__ == "__main__":
    main()
