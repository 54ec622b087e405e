"""The schema from which the page's types are generated. `npm run check` fails if those are out of date."""

from collections.abc import Generator, Iterator

import pytest
from jsonschema import Draft202012Validator

from tests.support import EXPORTS
from tests.ui.support import serving
from tools.page_types import api_schema, response_types

SCHEMA = api_schema()
TINY = "safetensors-llama3"
PLACE = {"model": TINY, "ids": [4, 5, 6], "prompt_length": 2}
PROMPT = {"model": TINY, "prompt": "the cat"}
SEARCH = PROMPT | {"steps": 3, "settings": {"strategy": "contrastive", "top_k": 2, "penalty_alpha": 0.5}}
REQUESTS = {
    "shell/config": {},
    "shell/prepare": {"model": TINY},
    "explore/step": PLACE | {"settings": {"top_k": 2}},
    "explore/draw": PLACE | {"draws": 5},
    "explore/along": PLACE | {"ids": [4], "prompt_length": 1},
    "explore/open_link": {"link": (EXPORTS.parents[1] / "samples" / "link-v2.txt").read_text().strip()},
    "pitfalls/lesson": {"lesson": "double-softmax"},
    "pitfalls/compare": {"lesson": "double-softmax", "model": TINY},
    "search/contrastive": SEARCH,
    "search/result": SEARCH,
    "compare/cache": PROMPT | {"new_tokens": 2},
    "doctor/loop": {"model": TINY, "ids": "4, 5"},
}


@pytest.fixture(scope="module")
def running():
    with serving(str(EXPORTS / TINY)) as server:
        yield server


def validate(value, route, part):
    Draft202012Validator(SCHEMA["properties"][route]["properties"][part] | {"$defs": SCHEMA["$defs"]}).validate(value)


@pytest.mark.parametrize("route", REQUESTS)
def test_what_is_sent_fits_the_declared_types(running, route):
    items = running.items(route, **REQUESTS[route])
    validate(REQUESTS[route], route, "request")
    validate(items[-1], route, "answer")
    for item in items:
        validate(item, route, "item")


def untyped_places(schema, place):
    """Where a value may be anything, or an object may hold anything."""
    if schema in ({}, True):
        yield place
    elif isinstance(schema, dict):
        for name, field in schema.get("properties", {}).items():
            yield from untyped_places(field, f"{place}.{name}")
        inner = [schema.get("items"), schema.get("additionalProperties")]
        for each in (*inner, *schema.get("anyOf", ()), *schema.get("prefixItems", ())):
            yield from untyped_places(each, place)


def test_only_what_the_page_passes_on_unread_is_untyped():
    schemas = SCHEMA["$defs"] | SCHEMA["properties"]
    assert {place for name, schema in schemas.items() for place in untyped_places(schema, name)} == {
        "EngineSettings.parameters",
        "Figure.data",
        "Figure.layout",
        "ReportStage.options",
        "SettingControl.off",
        "SettingValues.json_schema",
    }


def test_no_two_types_share_a_name():
    """pydantic would tell them apart by putting their modules into the names."""
    assert [name for name in SCHEMA["$defs"] if "__" in name] == []


@pytest.mark.parametrize(
    ("returned", "answer", "item"),
    [
        (list[int], list[int], list[int]),
        (Iterator[int], int, int),
        (Generator[int, None, None], int, int),
        (Generator[int, None, str], str, int | str),
    ],
)
def test_the_answer_is_the_last_item(returned, answer, item):
    def handler() -> returned: ...

    assert response_types(handler) == (answer, item)
