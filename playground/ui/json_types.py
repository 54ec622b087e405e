"""Types that the requests and responses of several tabs use."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema
from typing_extensions import TypeAliasType, TypedDict

from playground.models import Conversation, conversation_of
from playground.models.tokenization.conversation import parse_options

#: What `Settings.to_dict` gives. `Settings.from_dict` checks a request's, with better messages than pydantic's.
SettingValues = TypeAliasType("SettingValues", dict[str, Any])


class Request(BaseModel):
    """The base of every route's input."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LessonTitle(TypedDict):
    id: str
    title: str


class FractionDone(TypedDict):
    fraction: float


def dump_of(model: type[BaseModel]) -> GetPydanticSchema:
    """Annotates a dictionary that comes from `model_dump(exclude_none=True)`, so that the page gets its type."""
    return GetPydanticSchema(lambda _, handler: handler(model))


class Message(Request):
    role: str
    content: str


class ChatFields(Request):
    """All that a prompt has besides its text. Without `chat`, the other fields are ignored."""

    chat: bool = False
    system: str = ""
    #: The messages between the system's and the user's last one.
    earlier: list[Message] = Field(default_factory=list)
    #: The words that the reply begins with.
    reply: str = ""
    #: For the chat template, such as "enable_thinking=false".
    options: str = ""

    def around(self, text: str) -> str | Conversation:
        """In a chat, `text` is the user's last message."""
        if not self.chat:
            return text
        messages = [("system", self.system)] if self.system else []
        messages += [(message.role, message.content) for message in self.earlier]
        return conversation([*messages, ("user", text)], self.reply, self.options)


class TypedPrompt(ChatFields):
    """The base of a request with a model and `promptFields(prompt)`, from assets/js/lib/controls/prompt_box.js."""

    model: str
    prompt: str

    @property
    def prompt_input(self) -> str | Conversation:
        return self.around(self.prompt)


def conversation(messages: list[tuple[str, str]], reply: str, options: str) -> Conversation:
    """`messages` are roles with their words. `reply` and `options` are as in `ChatFields`."""
    begun = [("assistant", reply)] if reply else []
    listed = [{"role": role, "content": content} for role, content in messages + begun]
    checked = conversation_of(listed, options=parse_options(options))
    assert checked is not None
    return checked
