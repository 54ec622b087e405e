import datetime
import json
import re
from typing import Literal

import pydantic
import pytest

from playground import PlaygroundError, Settings
from playground.sampling.constraints.schema import as_saved
from tests.sampling.constraints.support import PERSON, allowed_after, outcome_after


def inside(schema):
    return {"type": "object", "properties": {"fine": {"type": "string"}, "a/b": {"type": "array", "items": schema}}}


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


CHAIN = {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(2500)} | {"2500": {}}
PLACE = "at #/properties/a~1b/items: "


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"json_schema": '{\n "type": }'}, "not JSON at line 2, column 10"),
        ({"json_schema": '{"type": "null",}'}, "comma"),
        ({"json_schema": "{'type': 'null'}"}, "double quotes"),
        ({"json_schema": "// mine\n{}"}, "no comments"),
        ({"json_schema": "```json\n{}\n```"}, "Markdown fence"),
        ({"json_schema": [1]}, "must be a JSON object"),
        ({"json_schema": {"const": float("nan")}}, "only what JSON can"),
        ({"json_schema": inside({"type": "int"})}, PLACE + "invalid type: int"),
        ({"json_schema": inside({"not": {"type": "null"}})}, PLACE + '"not" is not supported'),
        ({"json_schema": inside({"type": "string", "pattern": "(a"})}, PLACE + "unclosed group"),
        ({"json_schema": inside({"minProperties": 2})}, PLACE + '"minProperties" cannot be guaranteed'),
        ({"json_schema": inside({"$ref": "other.json"})}, PLACE + '"$ref" points outside the schema'),
        ({"json_schema": inside({"$ref": "#/$defs/x"})}, PLACE + "\"$ref\" points to '#/$defs/x', which is not in"),
        ({"json_schema": {"$ref": "#/$defs/x", "$defs": {"x": {"type": "int"}}}}, "at #/$defs/x: invalid type"),
        ({"json_schema": {"type": "integer", "minimum": 3, "maximum": 1}}, "at its top level: unsatisfiable"),
        ({"json_schema": inside({"requierd": ["a"]})}, PLACE + '"requierd" is not a keyword'),
        ({"json_schema": {"anyOf": [{"max_length": 3}]}}, 'meant "maxLength"'),
        ({"json_schema": PERSON | {"requierd": ["a"]}}, 'meant "required"'),
        ({"json_schema": PERSON | {"additional_properties": False}}, 'meant "additionalProperties"'),
        ({"json_schema": {"type": "string", "enmu": ["a"]}}, 'meant "enum"'),
        ({"json_schema": {"type": "integer", "max": 3}}, 'meant "maximum"'),
        ({"json_schema": {"type": "object", "props": {"age": {"type": "integer"}}}}, '"props" is not a keyword'),
        ({"json_schema": {"name": "Ada", "age": 36}}, 'at its top level: "name" is not a keyword'),
        ({"json_schema": {"title": "Dune", "description": "A novel"}}, 'only "title", "description"'),
        ({"json_schema": {"type": "object", "age": {"type": "integer"}}}, '"age" is not a keyword'),
        ({"json_schema": {"name": "a", "schema": {"tpye": "object"}}}, 'meant "type"'),
        ({"json_schema": {"name": "a", "schema": PERSON, "parameters": PERSON}}, '"name" is not a keyword'),
        ({"json_schema": inside({"schema": PERSON})}, PLACE + '"schema" is not a keyword'),
        ({"json_schema": {"$ref": "#/parts/a", "parts": {"a": {"enun": [1]}}}}, 'at #/parts/a: "enun"'),
        ({"json_schema": '{"type": "string", "type": "null"}'}, '"type" is given twice'),
        ({"json_schema": inside({"type": "string", "required": True})}, PLACE + '"required" must be a list'),
        ({"json_schema": {"properties": {"a": {}, "required": ["a"]}}}, '"required" is under "properties"'),
        ({"json_schema": nested(150)}, "more than 100 levels"),
        ({"json_schema": "[" * 90_000}, "more than 100 levels"),
        ({"json_schema": {"enum": list(range(50_000))}}, "too large"),
        ({"json_schema": {"$ref": "#/$defs/0", "$defs": CHAIN}}, "chained too deeply"),
        ({"regex": "ab(c"}, "at character 3: unclosed group"),
        ({"regex": "a/b/(?=c)"}, "at character 5: look-around"),
        ({"regex": ""}, "regex must be a regular expression"),
        ({"regex": "\ud800"}, "not valid Unicode"),
        ({"choices": []}, "one or more strings"),
        ({"choices": "yes"}, "one or more strings"),
        ({"grammar": 'start: a\na: "x" b'}, "at line 2, near column"),
        ({"grammar": 'root ::= "a"'}, "GBNF"),
        ({"regex": "a", "choices": ["a"]}, "only one"),
        ({"regex": "a", "order": ["top_k", "regex"]}, "a constraint runs first"),
    ],
)
def test_settings_refuse_a_bad_constraint_and_name_the_place(settings, message):
    with pytest.raises(PlaygroundError, match=re.escape(message)):
        Settings(**settings)


NAMED = {"name": "person", "strict": True, "schema": PERSON}
TOOL = {"name": "add", "description": "Add a person.", "parameters": PERSON}


@pytest.mark.parametrize(
    "wrapper",
    [
        NAMED,
        {"type": "json_schema", "json_schema": NAMED},
        {"response_format": {"type": "json_schema", "json_schema": NAMED}},
        {"text": {"format": {"type": "json_schema", **NAMED}}},
        {"type": "json_object", "schema": PERSON},
        {"type": "function", "function": TOOL},
        {"name": "add", "input_schema": PERSON},
    ],
)
def test_a_chat_apis_wrapper_is_taken_off(wrapper):
    assert Settings(json_schema=wrapper) == Settings(json_schema=json.dumps(wrapper)) == Settings(json_schema=PERSON)
    assert allowed_after("", json_schema=wrapper) == {b"{", b'{"'}


class Cat(pydantic.BaseModel):
    """A cat."""

    kind: Literal["cat"]
    born: datetime.date | None = pydantic.Field(None, examples=[{"any": "key"}], deprecated=True)
    kittens: list["Cat"] = pydantic.Field([], json_schema_extra={"x-order": 1})


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    parameters: dict[str, tuple[int, str]] = {"requierd": (1, "a")}


class Home(pydantic.BaseModel):
    pet: Cat | Dog = pydantic.Field(discriminator="kind")


@pytest.mark.parametrize(
    "schema",
    [
        Home.model_json_schema(),
        PERSON | {"name": "Person", "version": 2, "strict": True, "note": "a", "meta": {"tags": ["a"]}, "units": "kg"},
        {"type": "object", "properties": {"name": {}, "strict": {}, "schema": {"const": {"requierd": 1}}}},
        {"$ref": "#/components/schemas/Person", "components": {"schemas": {"Person": PERSON | {"nullable": False}}}},
    ],
)
def test_a_real_schema_is_used_as_it_is(schema):
    assert Settings(json_schema=schema).json_schema == schema
    assert allowed_after("", json_schema=schema) == {b"{", b'{"'}


@pytest.mark.parametrize(
    ("saved", "opened"),
    [
        ('{"items": {"type": "null", "max": 3, "unit": "kg"}}', {"items": {"type": "null", "x-max": 3, "unit": "kg"}}),
        ('{"name": "Ada"}', {"x-name": "Ada", "allOf": [{}]}),
        ('{"type": "string", "type": "null"}', {"type": "null"}),
    ],
)
def test_a_saved_schema_with_keys_that_were_ignored_still_opens(saved, opened):
    assert Settings(json_schema=as_saved(saved)).json_schema == opened
    assert as_saved(json.dumps(opened)) == json.dumps(opened)


def test_a_property_may_have_a_keywords_name():
    schema = {"properties": {"$ref": {"const": {"$ref": "other.json"}}}}
    assert Settings(json_schema=schema).json_schema == schema


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"regex": r"[^\s\S]"}, "No text satisfies the regex"),
        ({"json_schema": {"$ref": "#"}}, "No text satisfies the schema"),
        ({"grammar": "start: <missing>"}, "cannot be used with this model"),
        ({"grammar": "start: " + " | ".join(f'"a" "b{n}"' for n in range(3000))}, "too complex"),
    ],
)
def test_a_sampler_refuses_a_constraint_that_it_cannot_follow(settings, message):
    with pytest.raises(PlaygroundError, match=message):
        outcome_after("a", **settings)
