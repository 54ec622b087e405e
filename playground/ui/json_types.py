"""Names for the dictionaries that a class elsewhere defines. The page's types are generated from those classes."""

from typing import Any

from pydantic import BaseModel, GetPydanticSchema
from typing_extensions import TypeAliasType

#: What `Settings.to_dict` gives. `Settings.from_dict` checks a request's, with better messages than pydantic's.
SettingValues = TypeAliasType("SettingValues", dict[str, Any])


def dump_of(model: type[BaseModel]) -> GetPydanticSchema:
    """Annotates a dictionary that comes from `model_dump(exclude_none=True)`."""
    return GetPydanticSchema(lambda _, handler: handler(model))
