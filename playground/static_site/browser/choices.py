"""llguidance has no build for the browser. This stands in for it on a list of choices, which one lesson needs.

It has llguidance's names. tests/static_site/test_choices.py holds it to that library's masks.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from playground.errors import PlaygroundError
from playground.static_site.browser import RUN_IT_YOURSELF

_STRING = r'"(?:[^"\\]|\\.)*"'
_CHOICES = re.compile(rf"start: CHOICE\nCHOICE: ({_STRING}(?: \| {_STRING})*)(?:\n%llguidance .*\n)?")


def _refuse(*arguments: object) -> NoReturn:
    raise PlaygroundError(
        f"In a browser, a constraint can only be a list of choices, not a regex, schema or grammar. {RUN_IT_YOURSELF}"
    )


class LLMatcher:
    """A token is allowed if the text is then the start of a choice."""

    def __init__(self, table: Any, choices: Sequence[bytes], **options: object) -> None:
        self._tokens: list[bytes] = table.tokens
        self._special = frozenset(table.special_token_ids)
        self._choices = choices
        self._consumed: list[bytes] = []

    @staticmethod
    def grammar_from_lark(lark: str) -> list[bytes]:
        listed = _CHOICES.fullmatch(lark) or _refuse()
        return [json.loads(choice).encode() for choice in re.findall(_STRING, listed[1])]

    @staticmethod
    def validate_grammar_with_warnings(choices: Sequence[bytes], limits: object) -> tuple[bool, list[str]]:
        return False, []

    def try_consume_tokens(self, tokens: Sequence[int]) -> int:
        for count, token in enumerate(tokens):
            if token in self._special or not any(rest.startswith(self._tokens[token]) for rest in self._rests()):
                return count
            self._consumed.append(self._tokens[token])
        return len(tokens)

    def rollback(self, count: int) -> None:
        del self._consumed[len(self._consumed) - count :]

    def is_accepting(self) -> bool:
        return b"" in self._rests()

    def is_stopped(self) -> bool:
        return not any(self._rests())

    def is_error(self) -> bool:
        return False

    def compute_logit_bias(self) -> bytes:
        longest = max(map(len, self._tokens))
        allowed = {rest[:length] for rest in self._rests() for length in range(1, min(len(rest), longest) + 1)}
        return bytes(piece in allowed and token not in self._special for token, piece in enumerate(self._tokens))

    def _rests(self) -> list[bytes]:
        """What is left to write of each choice that the text has kept to."""
        text = b"".join(self._consumed)
        return [choice[len(text) :] for choice in self._choices if choice.startswith(text)]


def _same(table: object) -> object:
    return table


EXPORTS = {
    "LLMatcher": LLMatcher,
    "LLParserLimits": dict,
    "LLTokenizer": _same,
    "TokenizerWrapper": _same,
    "regex_to_lark": _refuse,
}
