"""The keys that a JSON schema may have, and the wrappers that chat APIs put around one.

JSON Schema says to ignore a key that it does not define. A misspelt keyword, a wrapper or an example of the output is
then a schema that any JSON satisfies.
"""

import difflib
from typing import Any

HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
HOLD_SCHEMAS = (
    "items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames", "contains", "allOf", "anyOf",
    "oneOf", "not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties",
)  # fmt: skip
_HOLD_VALUES = (
    "type", "enum", "const", "$ref", "$dynamicRef", "$recursiveRef", "minimum", "maximum", "exclusiveMinimum",
    "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern", "format", "minItems", "maxItems",
    "uniqueItems", "minContains", "maxContains", "required", "dependentRequired", "minProperties", "maxProperties",
)  # fmt: skip
# These allow any value. After JSON Schema's own come those of OpenAPI, Gemini, VS Code and form generators.
_ANNOTATIONS = (
    "$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment", "$defs",
    "definitions", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly",
    "contentEncoding", "contentMediaType", "contentSchema",
    "example", "nullable", "discriminator", "externalDocs", "xml", "propertyOrdering", "markdownDescription",
    "enumDescriptions", "markdownEnumDescriptions", "deprecationMessage", "errorMessage", "enumNames",
)  # fmt: skip
_KEYWORDS = {*_HOLD_VALUES, *HOLD_NAMED_SCHEMAS, *HOLD_SCHEMAS, *_ANNOTATIONS}
_CONSTRAINTS = _KEYWORDS - set(_ANNOTATIONS)

# "if" and "not" are close to too many words, such as "note".
_SPELLINGS = {keyword.lower(): keyword for keyword in _CONSTRAINTS - {"if", "not"}}
_CLOSE = 0.75  # That of two swapped letters in a word of four.
# As other validators, such as pydantic, name them.
_OTHER_NAMES = {
    "min": "minimum", "ge": "minimum", "gt": "exclusiveMinimum", "max": "maximum", "le": "maximum",
    "lt": "exclusiveMaximum", "range": "maximum", "length": "maxLength", "regex": "pattern", "regexp": "pattern",
    "choices": "enum", "options": "enum", "values": "enum", "allowed": "enum", "fields": "properties",
    "unique": "uniqueItems", "mandatory": "required",
}  # fmt: skip

_WRAPS = (
    "response_format", "text", "format", "json_schema", "schema", "function", "parameters", "input_schema",
    "inputSchema",
)  # fmt: skip
_LABELS = ("name", "title", "description", "strict")
_WRAPPER_TYPES = ("json_schema", "json_object", "function")


def unwrapped(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema inside a response format, such as {"name": ..., "strict": true, "schema": ...}, or inside a tool."""
    if schema == {"type": "json_object"}:
        return {"type": "object"}
    rest = [key for key in schema if key not in _LABELS and not (key == "type" and schema[key] in _WRAPPER_TYPES)]
    is_wrapper = len(rest) == 1 and rest[0] in _WRAPS and isinstance(schema[rest[0]], dict)
    return unwrapped(schema[rest[0]]) if is_wrapper else schema


def mistaken_keys(schema: dict[str, Any]) -> list[str]:
    """Those that seem meant to constrain the output, and do not. Any other key of the author's own is a remark."""
    constrains = any(key in _CONSTRAINTS for key in schema)

    def is_mistaken(key: str, value: object) -> bool:
        if key in _KEYWORDS or key.startswith("x-"):
            return key == "required" and not isinstance(value, list)
        return not constrains or _holds_schema(value) or _keyword_meant(key) is not None

    return [key for key, value in schema.items() if is_mistaken(key, value)]


def _holds_schema(value: object) -> bool:
    if isinstance(value, dict):
        return any(key in _CONSTRAINTS or _holds_schema(inner) for key, inner in value.items())
    return isinstance(value, list) and any(map(_holds_schema, value))


def _keyword_meant(key: str) -> str | None:
    spelling = key[:100].lower().replace("_", "").replace("-", "")
    close = difflib.get_close_matches(spelling, _SPELLINGS, n=1, cutoff=_CLOSE)
    return _OTHER_NAMES.get(spelling) or (_SPELLINGS[close[0]] if close else None)


def keyword_problem(schema: dict[str, Any]) -> str | None:
    """What is wrong with the schema's own keys. Those of the schemas inside it are not looked at."""
    for key in mistaken_keys(schema):
        return '"required" must be a list of names, beside "properties"' if key == "required" else _not_a_keyword(key)
    for name, inner in properties.items() if isinstance(properties := schema.get("properties"), dict) else ():
        if not isinstance(inner, dict | bool):
            return f'"{name[:80]}" is under "properties", so it must hold a schema, such as {{"type": "string"}}'
    return None


def _not_a_keyword(key: str) -> str:
    meant = _keyword_meant(key)
    fix = f'If you meant "{meant}", correct it' if meant else 'The fields of the output go under "properties"'
    return f'"{key[:80]}" is not a keyword, so it would constrain nothing. {fix}. Start a key of your own with "x-"'


def only_annotates(schema: dict[str, Any]) -> bool:
    """It says something, but nothing that a value could fail."""
    return bool(schema.keys() - {"$schema"}) and all(key in _ANNOTATIONS or key.startswith("x-") for key in schema)
