"""A run with all its branches, as a file or a link holds it. docs/interface.md describes both formats.

Version 2 adds conversations, version 3 `pieces` and `processors`, and version 4 `fingerprint` and `source`. One set
of classes reads them all, and writes the newest.
To change the format, raise VERSION and upgrade older documents in `_current`. The tests' samples must keep opening.
"""

import base64
import binascii
import json
import zlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from playground.decoding.turns import Turn
from playground.errors import PlaygroundError, describe_invalid
from playground.sampling import Settings
from playground.sampling.constraints.schema import as_saved
from playground.sampling.draw import random_number
from playground.text_files import decode_text

FORMAT = "logit-playground-run"
VERSION = 4
MAX_NODES = 200_000
MAX_BYTES = 32 * 2**20

_Name = Annotated[str, Field(max_length=200)]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


class SavedSampler(_Stored):
    """Settings that are not off, and the ids of the bugs that are switched on."""

    settings: dict[str, Any] = Field(default_factory=dict)
    bugs: list[str] = Field(default_factory=list, max_length=32)
    #: The server's processors that ran, with the values of their numeric arguments. Only names: never code.
    processors: dict[_Name, dict[_Name, float]] | None = Field(default=None, max_length=256)

    @field_validator("settings")
    @classmethod
    def _with_a_usable_schema(cls, settings: dict[str, Any]) -> dict[str, Any]:
        schema = settings.get("json_schema")
        return settings | {"json_schema": as_saved(schema)} if isinstance(schema, str) else settings

    @model_validator(mode="after")
    def _has_valid_settings(self) -> Self:
        try:
            Settings.from_dict(self.settings)
        except PlaygroundError as error:
            raise ValueError(str(error)) from None
        return self


class SavedNode(_Stored):
    id: int = Field(ge=0)
    #: The index of an earlier node, or -1 for the first.
    parent: int = Field(ge=-1)
    how: Literal["prompt", "drawn", "forced"]
    #: The random number that drew it.
    number: float | None = Field(default=None, ge=0, lt=1)
    #: The index in `samplers` of the one in force then.
    sampler: int | None = Field(default=None, ge=0)
    #: The model's probability for it, to label branches that are not in view.
    prob: float | None = Field(default=None, ge=0, le=1)
    #: For a token of a chat prompt, the index in `conversations` of that prompt.
    conversation: int | None = Field(default=None, ge=0)


class SavedPrompt(_Stored):
    """The first prompt, as it was typed."""

    text: str
    chat: bool = False
    system: str | None = None
    #: The words that the reply begins with.
    reply: str | None = None
    #: For the chat template, such as "enable_thinking=false".
    options: str | None = None


class SavedConversation(_Stored):
    """All that the chat template was given for one prompt: the first, or one that an answer made."""

    turns: list[Turn] = Field(min_length=1)
    #: The last node of the text that was answered.
    after: int | None = Field(default=None, ge=0)


def prompt_length(path: Sequence[SavedNode]) -> int:
    """The prompt of the token after `path` runs to the last prompt token, so it includes a chat's earlier replies."""
    return next(length for length in range(len(path), 0, -1) if path[length - 1].how == "prompt")


class SavedRun(_Stored):
    format: Literal["logit-playground-run"] = "logit-playground-run"
    version: Literal[1, 2, 3, 4] = 4
    model: str = Field(max_length=1000)
    #: Tells the model that wrote the run from another of the same name.
    fingerprint: _Name | None = None
    vocab_size: int = Field(ge=1)
    prompt: SavedPrompt
    #: An encoder-decoder's: its text, or the name and digest of its audio. `nodes` are then the decoder's tokens.
    source: str | None = None
    sampler: SavedSampler
    samplers: list[SavedSampler] = Field(max_length=MAX_NODES)
    nodes: list[SavedNode] = Field(min_length=1, max_length=MAX_NODES)
    conversations: list[SavedConversation] | None = None
    #: For a model on a server: each token's bytes in hexadecimal, by id.
    pieces: dict[int, Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$", max_length=8192)]] | None = None
    #: The last node of the text in view.
    leaf: int = Field(ge=0)
    #: The selected position in that text; its length means the next one.
    selected: int = Field(ge=0)
    top: int = Field(default=10, ge=1, le=100)
    scale: Literal["prob", "logit", "logprob"] = "prob"

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        for index, node in enumerate(self.nodes):
            if node.parent >= index or (node.parent == -1) != (index == 0):
                raise ValueError(f"node {index} does not follow an earlier node")
            if node.id >= self.vocab_size:
                raise ValueError(f"node {index} has the id {node.id}, past the vocabulary of {self.vocab_size}")
            if node.conversation is not None:
                if node.how != "prompt" or node.conversation >= len(self.conversations or ()):
                    raise ValueError(f"node {index} names a conversation that it cannot be part of")
            elif node.how == "prompt" and index and self.nodes[node.parent].how != "prompt":
                raise ValueError(f"node {index} is part of the prompt, but follows a written token")
            if (node.how == "drawn") != (node.number is not None) or (node.how == "drawn" and node.sampler is None):
                raise ValueError(f"node {index} must have a random number and a sampler if, and only if, it was drawn")
            if node.sampler is not None and node.sampler >= len(self.samplers):
                raise ValueError(f"node {index} names a sampler that is not there")
        if any((conversation.after or 0) >= len(self.nodes) for conversation in self.conversations or ()):
            raise ValueError("a conversation answers a node that is not there")
        if self.nodes[0].how != "prompt":
            raise ValueError("the first node is not part of the prompt")
        if self.leaf >= len(self.nodes) or self.selected > len(self.path()):
            raise ValueError("the selected position is not in the text")
        return self

    def path(self, last: int | None = None) -> list[SavedNode]:
        """The text that ends at the node `last`, or the text in view."""
        nodes = [self.nodes[self.leaf if last is None else last]]
        while nodes[-1].parent >= 0:
            nodes.append(self.nodes[nodes[-1].parent])
        return nodes[::-1]

    def to_json(self) -> str:
        return self._in_newest_version().model_dump_json(exclude_none=True, indent=1)

    def _in_newest_version(self) -> Self:
        return self.model_copy(update={"version": VERSION})

    def to_link(self) -> str:
        """The file's JSON, compressed, without the parents and random numbers that can be worked out again."""
        document = self._in_newest_version().model_dump(exclude_none=True)
        for index, (node, number) in enumerate(zip(document["nodes"], _usual_numbers(document), strict=True)):
            if node["parent"] == index - 1:
                del node["parent"]
            if number is not None and node["number"] == number:
                del node["number"]
            if "prob" in node:
                node["prob"] = float(f"{node['prob']:.3g}")
        packed = zlib.compress(json.dumps(document, separators=(",", ":")).encode(), level=9)
        return f"{document['version']}.{base64.urlsafe_b64encode(packed).decode().rstrip('=')}"


def _usual_numbers(document: dict[str, Any]) -> list[float | None]:
    """For each drawn node, the random number that its seed and position give."""
    depths: list[int] = []
    numbers: list[float | None] = []
    for node in document["nodes"]:
        depths.append(depths[node["parent"]] + 1 if depths else 0)
        seed = document["samplers"][node["sampler"]]["settings"].get("seed", 0) if node["how"] == "drawn" else None
        numbers.append(None if seed is None else random_number(seed, depths[-1]))
    return numbers


def read_file(data: bytes) -> SavedRun:
    try:
        document = json.loads(decode_text(data))
    except json.JSONDecodeError as error:
        problem = f"it is not JSON, or it was cut short (line {error.lineno:,}, column {error.colno:,})"
        raise PlaygroundError(f"That file is not a saved run: {problem}.") from None
    except (PlaygroundError, ValueError, RecursionError):
        raise PlaygroundError("That file is not a saved run: it is not JSON, or it was cut short.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise PlaygroundError("That file is not a saved run. Open one that “Save run” wrote.")
    return _current(document, "file")


def read_link(link: str, max_bytes: int = MAX_BYTES) -> SavedRun:
    """`link` is what follows `#run=`."""
    version, _, payload = link.partition(".")
    if version.isdecimal() and len(version) < 9:
        _refuse_newer(int(version), "link")
    try:
        unpacker = zlib.decompressobj()
        text = unpacker.decompress(base64.urlsafe_b64decode(payload + "=" * (-len(payload) % 4)), max_bytes)
        if unpacker.unconsumed_tail:
            raise PlaygroundError(f"That link holds more than the {max_bytes / 2**20:g} MB that this page opens.")
        document = json.loads(text)
        if not unpacker.eof or version != str(document["version"]):
            raise ValueError
        for index, node in enumerate(document["nodes"]):
            node.setdefault("parent", index - 1)
        for node, number in zip(document["nodes"], _usual_numbers(document), strict=True):
            node.setdefault("number", number)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error, binascii.Error):
        raise PlaygroundError("That link is damaged, or was cut short. Ask for it again, or for a saved run.") from None
    return _current(document, "link")


def _current(document: dict[str, Any], what: str) -> SavedRun:
    if type(document.get("version")) is not int:
        raise PlaygroundError(f"That {what} is damaged: it has no version number, or one that is not a whole number.")
    _refuse_newer(document["version"], what)
    try:
        return SavedRun.model_validate(document)
    except ValidationError as error:
        raise PlaygroundError(f"That {what} is damaged: {describe_invalid(error)}") from None


def _refuse_newer(version: int, what: str) -> None:
    if version > VERSION:
        raise PlaygroundError(
            f"That {what} is from a newer Logit Playground: its format is version {version}, "
            f"and this one reads up to {VERSION}. Upgrade to open it."
        )
