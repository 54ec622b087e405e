"""What the kinds of server have in common: one model on one server, and a request for its raw distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from playground.errors import ModelChangedError, PlaygroundError
from playground.models.tokenization.conversation import Conversation
from playground.servers.client import ServerClient, ServerError
from playground.servers.responses import MALFORMED, ResponseChoice, ResponsePosition, ServerResponse, parse_response

ServerKind = Literal["llama-server", "ollama", "vllm", "openai"]

#: The most candidates that Ollama and OpenAI list, and vLLM unless it is told otherwise.
TOP = 20


@dataclass(frozen=True)
class NextToken:
    """The candidates after a prompt, before the server's own sampler."""

    #: None if the server ended the text there, and listed nothing.
    position: ResponsePosition | None
    #: How many tokens the server split the prompt into, if it says.
    prompt_tokens: int | None = None


def template_request(conversation: Conversation) -> dict[str, Any]:
    """A conversation as llama-server and vLLM take it, to apply their chat template."""
    request: dict[str, Any] = {"messages": conversation.messages, "chat_template_kwargs": conversation.options}
    if tools := conversation.options.get("tools"):
        request["tools"] = tools
    return request


def start_token(tokenize: Callable[[str, bool], list[int]]) -> int | None:
    """The token that a server puts before a text when it adds special tokens, if there is one."""
    marked, plain = (tokenize("a", add_special) for add_special in (True, False))
    return marked[0] if marked[:1] != plain[:1] else None


class Server(ABC):
    kind: ClassVar[ServerKind]
    #: The name to show for the kind.
    title: ClassVar[str]

    def __init__(
        self, client: ServerClient, model: str, listing: Mapping[str, Any], version: str = "", root: str | None = None
    ) -> None:
        self.client, self.model, self.version = client, model, version
        #: The model's entry in the server's list of models.
        self.listing = listing
        #: Where the routes of this kind of server start.
        self.root = root or client.address.root
        #: A response has shown that the server names tokens without their leading space, or spells bytes as Latin-1.
        self.drops_spaces = False
        self.spells_latin1 = listing.get("owned_by") == "sglang"

    @abstractmethod
    def next_token(self, prompt: str | Sequence[int]) -> NextToken:
        """The `TOP` likeliest tokens after the prompt, with no template. Only llama-server and vLLM take ids."""

    def greedy(self, prompt: str | Sequence[int], tokens: int = 1) -> ResponseChoice:
        """At least this many tokens of the likeliest text. It shows what they spell, and whether they end a text."""
        raise NotImplementedError

    def render(self, conversation: Conversation) -> str:
        """The messages in the server's own chat template, followed by the opening of a reply."""
        raise PlaygroundError(f"{self.title} does not show what its chat template makes of a conversation.")

    def weights_in(self, listing: Mapping[str, Any]) -> dict[str, Any]:
        """What an entry in the list of models says of the weights. Only Ollama's date is theirs."""
        meta = listing["meta"] if isinstance(listing.get("meta"), dict) else {}
        date = listing.get("created") if self.kind == "ollama" else None
        fields = {"id": listing.get("id"), "root": listing.get("root"), "size": meta.get("size"), "date": date}
        return {name: value for name, value in fields.items() if value is not None}

    def check_unchanged(self) -> None:
        """Refuse to go on if the server no longer lists these weights. It is not asked if requests have a budget."""
        if self.kind == "openai" or self.client.max_requests is not None:
            return
        mine, listed = self.weights_in(self.listing), []
        with suppress(ServerError), self.reading():
            listed = [self.weights_in(entry) for entry in self.client.get(f"{self.root}/v1/models")["data"]]
        # A field that only one side has says nothing: a server that loads on demand gives a size only while loaded.
        if listed and not any(mine | theirs == theirs | mine for theirs in listed):
            raise ModelChangedError(str(self.client.error("now runs another model. Open the model again.")))

    def post(self, route: str, request: Mapping[str, Any]) -> Any:
        """The JSON that one of this kind of server's own routes gives for the model."""
        return self.client.post(f"{self.root}/{route}", {"model": self.model, **request})

    def complete(self, url: str, body: Mapping[str, Any]) -> tuple[ServerResponse, dict[str, Any]]:
        """Send a request that writes text. Returns the parsed response, which has at least one choice, and its JSON."""
        document = self.client.post(url, {"model": self.model, "stream": False, **body})
        try:
            response = parse_response([document])
        except PlaygroundError:
            response = None
        if response is None or not response.choices or not isinstance(document, dict):
            raise self.unreadable()
        self.drops_spaces |= response.choices[0].drops_spaces
        self.spells_latin1 |= response.choices[0].spells_latin1
        return response, document

    def first_position(self, response: ServerResponse) -> ResponsePosition:
        positions = response.choices[0].positions
        if positions and not positions[0].top and response.warnings:
            raise self.client.error(f"gave numbers that cannot be used. {response.warnings[0]}", 200)
        if not positions or not positions[0].top:
            raise self.client.error(
                f"answered without log-probabilities for {self.model}. Upgrade it, or choose a model that gives them.",
                200,
            )
        return positions[0]

    def unreadable(self) -> ServerError:
        return self.client.error(f"gave an answer that is not in the form that {self.title} uses. Check its log.", 200)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around code that picks an answer apart: a missing field or a wrong type becomes a clear message."""
        try:
            yield
        except MALFORMED:
            raise self.unreadable() from None
