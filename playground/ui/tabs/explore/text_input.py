"""Turning what the visitor types into tokens: a prompt, an answer, an edit or text to force. And back again."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from playground.decoding.detokenize import detokenize, whole_characters
from playground.decoding.prompt import check_characters
from playground.decoding.scoring.continuation import continue_ids
from playground.decoding.turns import Turn, find_turns
from playground.errors import PlaygroundError
from playground.models import Conversation, Model
from playground.models.readers import common_length
from playground.ui.json_types import ChatFields, Message, conversation, dump_of
from playground.ui.services import Services
from playground.ui.tabs.explore.steps import Position, PositionRequest, TextRequest

_KEPT = "The model now reads what a chat program would send it. The old tokens are in Branches."


class PromptRequest(ChatFields):
    model: str
    text: str
    #: Other ids to give labels for, if the model has them.
    also: list[int] = Field(default_factory=list)


class ConverseRequest(TextRequest):
    """`ids` are the text in view, and `messages` the conversation that is to take its place."""

    messages: list[Message] = Field(min_length=1)
    reply: str = ""
    options: str = ""
    #: The messages only add to the text in view, so a change to its tokens is worth a note.
    is_answer: bool = False


class DecodeRequest(TextRequest):
    #: In a chat, where the last message starts.
    start: int | None = Field(None, ge=0)


class DecodedText(TypedDict):
    prompt: str
    written: str
    #: The words of the last message, if its start was given.
    message: str


class ReadPrompt(TypedDict):
    ids: Sequence[int]
    labels: dict[int, str]
    notes: Sequence[str]
    #: A chat's messages, ending in the open reply.
    turns: list[Annotated[dict[str, Any], dump_of(Turn)]]


class AnsweredPrompt(ReadPrompt):
    #: How many of the tokens in view the new prompt starts with.
    kept: int


class TypedRequest(PositionRequest):
    text: str = Field(min_length=1)


class TypedTokens(TypedDict):
    position: int
    ids: Sequence[int]
    #: The labels of the earlier tokens that the new ones replace.
    merged: str


def prompt(request: PromptRequest, services: Services) -> ReadPrompt:
    model = services.model(request.model)
    read = _read(model, request.around(request.text), services)
    read["labels"] |= {token: model.tokenizer.label(token) for token in request.also if 0 <= token < model.vocab_size}
    return read


def text(request: DecodeRequest, services: Services) -> DecodedText:
    model, ids = request.opened(services)
    decoded = detokenize(model.decode, ids, request.prompt_length)
    has_ended = len(ids) > request.prompt_length and ids[-1] in model.eos_ids
    words = ids[:-1] if has_ended else ids
    message = "" if request.start is None else whole_characters(model.decode(words[request.start :]))
    return {"prompt": decoded.prompt, "written": decoded.completion, "message": message}


def converse(request: ConverseRequest, services: Services) -> AnsweredPrompt:
    """The whole conversation through the template again."""
    model, ids = request.opened(services)
    messages = [(message.role, message.content) for message in request.messages]
    read = _read(model, conversation(messages, request.reply, request.options), services)
    # At least one token is new, since the new prompt's turns are recorded with its tokens.
    kept = min(common_length(ids, read["ids"]), len(read["ids"]) - 1)
    if request.is_answer and kept < len(ids):
        is_same_text = model.decode(read["ids"]).startswith(model.decode(ids))
        cause = "The same text splits into other tokens" if is_same_text else "The chat template rewrote the text"
        read["notes"] = [f"{cause} from position {kept} on. {_KEPT}"]
    return {**read, "kept": kept}


def _read(model: Model, given: str | Conversation, services: Services) -> ReadPrompt:
    prepared = services.prompt(model, given)
    turns = [] if isinstance(given, str) else find_turns(model.tokenizer, given, prepared.ids)
    return {
        "ids": prepared.ids,
        "labels": {token: model.tokenizer.label(token) for token in set(prepared.ids)},
        "notes": prepared.notes,
        "turns": [turn.model_dump(exclude_none=True) for turn in turns],
    }


def typed(request: TypedRequest, services: Services) -> TypedTokens:
    """The tokens to force, and the position of the first. That is earlier if the text merges with what precedes it."""
    services.will_wait()
    at = Position.of(request, services)
    at.model.require("token_ids")
    check_characters(at.model, len(request.text))
    # A constraint starts where the prompt ends, so then the prompt must stay whole.
    keep = request.prompt_length if at.settings.constraint else 1
    kept, ids = continue_ids(at.model.tokenizer, at.ids, request.text, keep)
    if not ids:
        raise PlaygroundError("This model's tokenizer makes no token of that text.")
    services.text(at.model, [*at.ids[:kept], *ids], min(kept, request.prompt_length))
    return {"position": kept, "ids": ids, "merged": "".join(map(at.label, at.ids[kept:]))}
