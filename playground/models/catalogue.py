"""The catalogue: the models that ship in models.yaml, then those in the user's own file."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import platformdirs

from playground.errors import PlaygroundError
from playground.files import user_path
from playground.keywords import closest
from playground.models.urls import is_server_url
from playground.resources import CATALOGUE
from playground.strict_yaml import LineError, compose, construct, flag
from playground.text_files import decode_text

VERSION = 1
INPUT_ROLES = ("input_ids", "attention_mask", "position_ids", "token_type_ids", "cache_position")
OUTPUT_ROLES = ("logits", "hidden_states")
# A valid catalogue is five levels deep.
_MAX_DEPTH = 20


@dataclass(frozen=True)
class Example:
    text: str
    chat: bool = False


@dataclass(frozen=True)
class CatalogueEntry:
    """A model, and whatever cannot be worked out from its files."""

    name: str
    repo: str | None = None
    revision: str | None = None
    path: str | None = None
    url: str | None = field(default=None, repr=False)
    #: The environment variable that holds the key of the server at `url`.
    api_key_env: str | None = field(default=None, repr=False)
    file: str | None = None
    adapter: str | None = None
    tokenizer: str | None = None
    size: str = ""
    licence: str = ""
    description: str = ""
    examples: tuple[Example, ...] = ()
    context_length: int | None = None
    eos_ids: tuple[int, ...] | None = None
    kv_heads: int | None = None
    head_size: int | None = None
    inputs: Mapping[str, str] = field(default_factory=dict, hash=False)
    outputs: Mapping[str, str] = field(default_factory=dict, hash=False)


def user_catalogue_file() -> Path:
    chosen = os.environ.get("LOGIT_PLAYGROUND_MODELS")
    usual = platformdirs.user_config_path("logit-playground", appauthor=False) / "models.yaml"
    return user_path(chosen) if chosen else usual


def read_catalogue() -> tuple[CatalogueEntry, ...]:
    """Ours, then the user's own. The first is the default."""
    path = user_catalogue_file()
    is_expected = path.exists() or os.environ.get("LOGIT_PLAYGROUND_MODELS")
    return shipped_entries() + (_read(path, taken=shipped_entries()) if is_expected else ())


def find_entry(name: str) -> CatalogueEntry | None:
    """By name or repo id, in any case. A mistake in the user's file does not hide the models that ship."""

    def among(entries: tuple[CatalogueEntry, ...]) -> CatalogueEntry | None:
        by_repo = {
            entry.repo.lower(): entry for entry in entries[::-1] if entry.repo and not (entry.adapter or entry.file)
        }
        return (by_repo | {entry.name.lower(): entry for entry in entries}).get(name.lower())

    return among(shipped_entries()) or among(read_catalogue())


class UnreadableModelError(PlaygroundError):
    """Its advice is for someone who loads the model. `watch` gives its own, so the reason is kept apart."""

    def __init__(self, reason: str, advice: str = "", field: str | None = None) -> None:
        super().__init__(f"{reason} {advice}".strip())
        self.reason = reason
        #: The catalogue field that would settle it.
        self.field = field


def needs_field(found: str, name: str, example: str) -> PlaygroundError:
    """Detection has no single answer: say what was found, and which catalogue field settles it."""
    entry = f"an entry for this model in {user_catalogue_file()}"
    return UnreadableModelError(
        found, f"Settle it with the field `{name}` of {entry}, such as `{name}: {example}`.", name
    )


@functools.cache
def shipped_entries() -> tuple[CatalogueEntry, ...]:
    return _read(CATALOGUE, taken=())


def _read(path: Path, taken: tuple[CatalogueEntry, ...]) -> tuple[CatalogueEntry, ...]:
    try:
        node = compose(decode_text(path.read_bytes()), max_depth=_MAX_DEPTH, allows_aliases=True)
        return _entries(node and construct(node, as_text=True), path.parent, taken)
    except OSError as error:
        raise PlaygroundError(f"The catalogue {path} cannot be read: {error.strerror}. Check the path.") from None
    except PlaygroundError as error:
        line = f", line {error.line}" if isinstance(error, LineError) else ""
        raise PlaygroundError(f"The catalogue {path}{line}: {error}") from None
    except ValueError as error:
        raise PlaygroundError(f"The catalogue {path} has a mistake: {error}.") from None


def _check_version(version: Any) -> None:
    number = re.fullmatch(r"([1-9][0-9]{0,8})(\.0+)?", str(version))
    if not number:
        raise ValueError(f"{version!r:.100} is not a version of this format; write `version: {VERSION}`")
    if int(number[1]) > VERSION:
        raise ValueError(f"it is version {number[1]}, and this release reads {VERSION}; upgrade to read it")


def _entries(document: Any, folder: Path, taken: tuple[CatalogueEntry, ...]) -> tuple[CatalogueEntry, ...]:
    if document is None:
        return ()
    if not isinstance(document, dict) or set(document) != {"version", "models"}:
        raise ValueError(f"it must hold exactly `version: {VERSION}` and `models:`, a list of entries")
    _check_version(document["version"])
    if not isinstance(document["models"] or [], list):
        raise ValueError("`models` must be a list, with a dash before each entry")
    entries: list[CatalogueEntry] = []
    for number, given in enumerate(document["models"] or [], 1):
        try:
            entry = _entry(given, folder)
        except ValueError as error:
            raise ValueError(f"in entry {number}, {error}") from None
        if any(entry.name.lower() == other.name.lower() for other in (*taken, *entries)):
            raise ValueError(f"the name {entry.name[:100]!r} of entry {number} is taken; choose another")
        entries.append(entry)
    return tuple(entries)


def _entry(given: Any, folder: Path) -> CatalogueEntry:
    if not isinstance(given, dict) or not given.get("name"):
        raise ValueError("`name` is missing")
    values = {name: _value(str(name), value) for name, value in given.items() if value is not None}
    if sum(name in values for name in ("repo", "path", "url")) != 1:
        raise ValueError("give either `repo` or `path`, or a server's `url`")
    if "url" in values and not is_server_url(values["url"]):
        raise ValueError("`url` must be a server's, such as http://127.0.0.1:8080")
    for name in ("path", "adapter", "tokenizer"):
        # Relative to the catalogue. An adapter or tokenizer that is not there is taken for a repo id.
        local = folder / user_path(values.get(name, ""))
        if name in values and (name == "path" or local.exists()):
            values[name] = str(local)
    return CatalogueEntry(**values)


def _value(name: str, value: Any) -> Any:
    known = [declared.name for declared in fields(CatalogueEntry)]
    if name not in known:
        name = name[:100]
        meant = closest(name, known)
        raise ValueError(f"`{name}` is not a field; " + (f"write `{meant}`" if meant else f"use {', '.join(known)}"))
    if name == "examples":
        return tuple(_example(example) for example in (value if isinstance(value, list) else [value]))
    if name == "eos_ids":
        return tuple(_whole(name, token, least=0) for token in (value if isinstance(value, list) else [value]))
    if name in ("context_length", "kv_heads", "head_size"):
        return _whole(name, value, least=1)
    if name in ("inputs", "outputs"):
        roles = INPUT_ROLES if name == "inputs" else OUTPUT_ROLES
        if not isinstance(value, dict) or not set(value) <= set(roles) or _has_collection(value):
            raise ValueError(f"`{name}` must map some of {', '.join(roles)} to names in the graph")
        return {role: str(tensor) for role, tensor in value.items()}
    if isinstance(value, list | dict):
        raise ValueError(f"`{name}` must be text")
    return str(value)


def _has_collection(mapping: dict[Any, Any]) -> bool:
    return any(isinstance(value, list | dict) for value in mapping.values())


def _whole(name: str, value: Any, least: int) -> int:
    digits = re.fullmatch(r"\+?[0-9][0-9_]{0,18}|(0x[0-9a-fA-F]{1,16})", str(value))
    if not digits or (number := int(digits[0].replace("_", ""), 16 if digits[1] else 10)) < least:
        raise ValueError(f"`{name}` takes whole numbers from {least} up, not {value!r:.100}")
    return number


def _example(given: Any) -> Example:
    match given:
        case str(text):
            return Example(text)
        case {"text": str(text), **rest} if set(rest) <= {"chat"} and flag(rest.get("chat", False)) is not None:
            return Example(text, bool(flag(rest.get("chat"))))
    raise ValueError(f"the example {given!r:.100} must be quoted text, or have `text` and perhaps `chat: true`")
