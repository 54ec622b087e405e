"""Types that the requests and responses of several tabs use."""

from typing import Any

from pydantic import BaseModel, GetPydanticSchema
from typing_extensions import TypeAliasType, TypedDict

#: What `Settings.to_dict` gives. `Settings.from_dict` checks a request's, with better messages than pydantic's.
SettingValues = TypeAliasType("SettingValues", dict[str, Any])


class FractionDone(TypedDict):
    fraction: float


def dump_of(model: type[BaseModel]) -> GetPydanticSchema:
    """Annotates a dictionary that comes from `model_dump(exclude_none=True)`, so that the page gets its type."""
    return GetPydanticSchema(lambda _, handler: handler(model))
