"""Fitting a request's fields to one route of one server, by following what its refusals say.

No model or version is known by name here. A server that wants another name for a field, a lower limit, or no such field
says so in its error.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from playground.servers.client import ServerError

Answer = TypeVar("Answer")
Fields = Mapping[str, Any]

#: The number of candidates to try when a server refuses more and names no limit. It is the lowest in common use.
_FEW = 5
#: Errors use these words in their ordinary sense.
_NEVER_BLAMED = ("prompt", "messages")


class RouteFields:
    """A request has `needed` fields, and `optional` ones that only switch the server's own defaults off."""

    def __init__(self) -> None:
        self._renamed: dict[str, str] = {}
        self._limits: dict[str, int] = {}
        self._off_values: dict[str, int] = {}
        self._dropped: set[str] = set()
        #: None until it has been tried.
        self._turns_reasoning_off: bool | None = None

    def body(self, needed: Fields, optional: Fields) -> dict[str, Any]:
        """The fields as this route takes them."""
        kept = {name: self._off_values.get(name, off) for name, off in optional.items() if name not in self._dropped}
        fields = kept | {name: self.at_most(name, value) for name, value in needed.items()}
        if self._turns_reasoning_off:
            fields["reasoning_effort"] = "none"
        return {self._renamed.get(name, name): value for name, value in fields.items()}

    def at_most(self, name: str, value: Any) -> Any:
        return min(value, self._limits[name]) if name in self._limits else value

    def learn(self, send: Callable[[Fields], Answer], needed: Fields, optional: Fields) -> Answer:
        """Send the request until the server takes it. Each refusal changes something once, or else is raised."""
        suspects: set[str] = set()
        while True:
            body = self.body(needed, optional)
            try:
                answer = send(body)
                break
            except ServerError as error:
                if not error.is_refusal or error.status in (404, 405):
                    raise
                blamed = _blamed(error, body)
                if not self._follow(error.said, blamed, body, optional):
                    if blamed or not optional.keys() & body.keys():
                        raise
                    suspects = optional.keys() & body.keys()
                    self._dropped |= suspects
        for name in sorted(suspects):  # The server did not say which it refused, so each is put back alone.
            try:
                send(self.body(needed, optional) | {name: optional[name]})
                self._dropped.remove(name)
            except ServerError as error:
                if not error.is_refusal:
                    raise
        return answer

    def _follow(self, said: str, blamed: str | None, body: Fields, optional: Fields) -> bool:
        """Whether the refusal gave something new to try."""
        other = re.search(r"\buse ['\"`](\w+)['\"`] instead", said, re.I)
        count = "top_logprobs" if "top_logprobs" in body else "logprobs"
        numbers = [int(number) for number in re.findall(r"(?<![\w.-])\d{1,9}(?!\w|\.\d)", said)]
        if blamed == count and not numbers:
            numbers = [_FEW]
        lower = [number for number in numbers if 0 < number < body.get(count, 0)]
        if blamed and other and blamed not in self._renamed.values() and other[1] not in body:
            self._renamed[blamed] = other[1]
        elif blamed == "top_k" and "-1" in said and body[blamed] == 0:
            self._off_values[blamed] = -1
        elif blamed and blamed in optional:
            self._dropped.add(blamed)
        elif blamed in ("logprobs", count) and lower:
            self._limits[count] = max(lower)
        elif blamed == "reasoning_effort":
            self._turns_reasoning_off = False
        elif "messages" in body and self._turns_reasoning_off is None and (blamed or "reasoning" in said):
            # OpenAI refuses logprobs and temperature while a model reasons, and does not say that this is why.
            self._turns_reasoning_off = True
        else:
            return False
        return True


def _blamed(error: ServerError, body: Fields) -> str | None:
    """The field that the error's `param` names, or else the first that its message does."""
    words = (error.param, *re.findall(r"\w+", error.said))
    return next((word for word in words if word in body and word not in _NEVER_BLAMED), None)
