"""A JSON schema as a grammar. What cannot be guaranteed is refused, with its place in the schema."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Self
from urllib.parse import unquote

from playground.errors import PlaygroundError
from playground.sampling.constraints import compilation
from playground.sampling.constraints.schema_keywords import (
    HOLD_NAMED_SCHEMAS,
    HOLD_SCHEMAS,
    keyword_problem,
    mistaken_keys,
    only_annotates,
    unwrapped,
)
from playground.strict_json import JsonError, parse_json

MAX_DEPTH = 100
MAX_INDENT = 12
#: What may stand between two parts of the JSON: one space, or a line break and an indent.
WHITESPACE = rf" |\n[ \t]{{0,{MAX_INDENT}}}"
# These replace any options in the schema itself, some of which make llguidance approximate it.
_OPTIONS = {"whitespace_pattern": WHITESPACE, "json_allow_general_unicode_escapes": False}
_SECONDS_TO_FIND_PLACE = 0.5
_MAX_PLACE = 200


class JsonSchema(dict[str, Any]):
    """A schema as `Settings` holds it. Its `text` is what counts, since the order of its properties is the output's."""

    def __init__(self, text: str) -> None:
        super().__init__(json.loads(text))
        self.text = text

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return self.text == other.text if isinstance(other, JsonSchema) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    @classmethod
    def of(cls, value: object) -> Self:
        """From a dictionary or JSON text, which may be in a chat API's wrapper."""
        try:
            schema = parse_json(value) if isinstance(value, str) else value
            if schema is not True and not isinstance(schema, Mapping):
                raise PlaygroundError(
                    f'json_schema must be a JSON object, such as {{"type": "integer"}}, not {schema!r:.60}.'
                )
            schema = {} if schema is True else dict(schema)
            if _depth(schema) > MAX_DEPTH:
                raise RecursionError
            return cls(json.dumps(unwrapped(schema), ensure_ascii=False, allow_nan=False))
        except JsonError as error:
            raise PlaygroundError(f"The JSON schema {error.problem}.") from None
        except RecursionError:
            raise PlaygroundError(f"The JSON schema is nested more than {MAX_DEPTH} levels deep.") from None
        except (TypeError, ValueError) as error:
            raise PlaygroundError(
                f"The JSON schema must hold only what JSON can, with each key once: {error}."
            ) from None


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else None
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)


def schema_grammar(text: str) -> str:
    root = json.loads(text)
    for place, schema in _reachable(root):
        if problem := keyword_problem(_without_holders(schema, root)) or _cannot_guarantee(schema, root):
            raise _refusal(place, problem)
    if only_annotates(root):
        keys_text = ", ".join(map(json.dumps, root))[:200]
        raise _refusal("#", f'it has only {keys_text}, which any JSON satisfies. Give it a "type", or use {{}}')
    if error := compilation.compile_error(lark := _lark(root)):
        if compilation.is_over_limit(error):
            raise PlaygroundError(f"The JSON schema is too large or complex ({compilation.cause(error)}). Simplify it.")
        cause = compilation.cause(error)
        raise _refusal(_place_of(cause, root), _in_plain_words(cause))
    return lark


def as_saved(saved: object) -> object:
    """The schema of a saved run or a lesson, with keys that were ignored when it was made. They become annotations."""
    try:
        root = json.loads(JsonSchema.of(json.loads(saved) if isinstance(saved, str) else saved).text)
    except (PlaygroundError, ValueError, RecursionError):
        return saved  # `Settings` says what is wrong with it.
    for _, schema in _reachable(root):
        for key in mistaken_keys(_without_holders(schema, root)):
            schema[f"x-{key}"] = schema.pop(key)
    if only_annotates(root):
        root["allOf"] = [{}]
    with suppress(PlaygroundError):
        if root == JsonSchema.of(saved):
            return saved
    return json.dumps(root, ensure_ascii=False, indent=2)


def _without_holders(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    """A key of the root may have any name if it holds schemas that are referred to, as OpenAPI's "components" does."""
    refs = (_local_ref(inner) for _, inner in _reachable(root)) if schema is root else ()
    holders = {ref.split("/")[1] for ref in refs if ref}
    return {key: value for key, value in schema.items() if _escaped(key) not in holders}


def _lark(schema: dict[str, Any]) -> str:
    return f"start: %json {json.dumps(schema | {'x-guidance': _OPTIONS}, ensure_ascii=False)}"


def _refusal(place: str | None, problem: str) -> PlaygroundError:
    where = "" if place is None else " at its top level" if place == "#" else f" at {place[:_MAX_PLACE]}"
    return PlaygroundError(f"The JSON schema cannot be used{where}: {problem}.")


def _in_plain_words(cause: str) -> str:
    if cause.startswith("Unimplemented keys: "):
        return f"{cause.partition(': ')[2].strip('[]')} is not supported"
    if cause.startswith("oneOf constraints"):
        return '"oneOf" is supported only where no value can fit two of its options. Use "anyOf"'
    return (cause[0].lower() + cause[1:]).replace("f64", "a number").replace("u64", "a whole number")


def _reachable(root: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every schema that is inside the root or that one refers to, each once and with its JSON pointer."""
    seen, waiting = set(), [("#", root)]
    while waiting:
        place, schema = waiting.pop()
        if isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            yield place, schema
            if ref := _local_ref(schema):
                waiting.append((ref, _target(ref, root)))
            waiting += [(f"{place}/{step}"[:_MAX_PLACE], inner) for step, inner in reversed(_children(schema))]


def _local_ref(schema: dict[str, Any]) -> str | None:
    ref = schema.get("$ref")
    return unquote(ref) if isinstance(ref, str) and ref.startswith("#/") else None


def _escaped(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")


def _children(schema: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    found: list[tuple[str, Any]] = []
    for keyword, value in schema.items():
        if keyword in HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            found += [(f"{keyword}/{_escaped(name)}", value[name]) for name in value]
        elif keyword in HOLD_SCHEMAS and isinstance(value, list):
            found += [(f"{keyword}/{index}", inner) for index, inner in enumerate(value)]
        elif keyword in HOLD_SCHEMAS:
            found.append((keyword, value))
    return [(step, inner) for step, inner in found if isinstance(inner, dict)]


def _cannot_guarantee(schema: dict[str, Any], root: dict[str, Any]) -> str | None:
    if isinstance(ref := schema.get("$ref"), str):
        if not ref.startswith("#"):
            return f'"$ref" points outside the schema, to {ref[:80]!r}, and nothing is fetched. Copy it into "$defs"'
        if ref.startswith("#/") and _target(unquote(ref), root) is None:
            return f'"$ref" points to {ref[:80]!r}, which is not in the schema'
    least, required = schema.get("minProperties"), schema.get("required")
    if isinstance(least, int | float) and least > max(1, len(required) if isinstance(required, list) else 0):
        return '"minProperties" cannot be guaranteed, as a mask does not stop a key from coming twice. Use "required"'
    return None


def _target(pointer: str, value: Any) -> Any:
    """None if nothing is there."""
    for step in pointer.split("/")[1:]:
        entries = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
        value = entries.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(entries, dict) else None
    return value


def _place_of(cause: str, root: dict[str, Any]) -> str | None:
    """The innermost schema that fails alone for the same cause, as llguidance names no place. None if time runs out."""
    for _, schema in _reachable(root):
        schema.pop("$ref", None)  # A part that is compiled alone has nothing to refer to.
    deadline = time.thread_time() + _SECONDS_TO_FIND_PLACE
    place, children = "#", _children(root)
    while children:
        if time.thread_time() > deadline:
            return None
        step, inner = children.pop(0)
        if compilation.cause(compilation.compile_error_here(_lark(inner)) or "") == cause:
            place, children = f"{place}/{step}", _children(inner)
    return place
