"""Chat templates. A template is someone else's code, so it is rendered in Jinja's sandbox."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from playground.errors import PlaygroundError
from playground.lazy import lazy


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self._source = source
        self._special_tokens = special_tokens

    def render(self, text: str) -> str:
        """One turn of the user's, and the opening of the reply."""
        messages = [{"role": "user", "content": text}]
        try:
            return self._template.render(
                self._special_tokens, messages=messages, add_generation_prompt=True, tools=None, documents=None
            )
        except Exception as error:  # A template can raise anything.
            raise PlaygroundError(
                f"The model's chat template failed: {error}. Send the prompt as plain text instead."
            ) from None

    @lazy
    def _template(self) -> Any:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = _to_json
        jinja.globals.update(raise_exception=_raise, strftime_now=lambda pattern: datetime.now().strftime(pattern))
        # transformers' {% generation %} block marks the assistant's words for training and renders as its body.
        return jinja.from_string(re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", self._source))


def _to_json(value: Any, **options: Any) -> str:
    """Jinja's own filter escapes HTML, which a prompt must not have."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
