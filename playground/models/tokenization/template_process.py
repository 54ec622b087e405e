"""Rendering a chat template in a child process.

Jinja's sandbox keeps a template away from files and Python's internals, but not from looping or filling the memory.
The child loads this file, so whatever it imports delays a model's first prompt.
"""

import functools
import json
import re
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

from playground.child_process import ChildError, ChildLimits, ChildProcess
from playground.errors import PlaygroundError

if TYPE_CHECKING:
    from jinja2 import Template

MAX_CPU_SECONDS = 2
#: On a machine so busy that the template gets little of the processor.
MAX_WAIT_SECONDS = 20
MAX_MEMORY_MB = 256
#: A template may write this much, plus four times what it is given. Tokenizing more could itself take gigabytes.
MAX_OWN_CHARACTERS = 100_000

_FAILURES = {
    "cpu_time": f"was stopped, because it was still running after {MAX_CPU_SECONDS} seconds: it may loop without end",
    "wall_time": f"got no answer in {MAX_WAIT_SECONDS} seconds, because this machine is too busy",
    "memory": f"was stopped, because it built a value that needs more than {MAX_MEMORY_MB} MB of memory",
    "length": "was stopped, because it wrote more than {} characters, far more than the messages hold",
    "recursion": "was stopped, because it calls itself or nests too deeply",
    "error": "failed: {}",
}
_NO_ANSWER = "failed: the process that renders it ended without an answer"


class TemplateProcess:
    """Renders one template. The process is kept, so prompts after the first cost only a round trip."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._child = ChildProcess(_render, ChildLimits(MAX_WAIT_SECONDS, MAX_CPU_SECONDS, MAX_MEMORY_MB * 2**20))

    def render(self, variables: dict[str, Any]) -> str:
        try:
            kind, text = self._child(self._source, json.dumps(variables, ensure_ascii=False))
        except ChildError as error:
            kind, text = error.failure, str(error)
        if kind == "text":
            return text
        if kind == "start":
            raise PlaygroundError(f"No process could be started to render the chat template: {text}.")
        if kind in ("length", "recursion"):
            self._child.stop()
        reason = _FAILURES.get(kind, _NO_ANSWER).format(text.rstrip("."))
        raise PlaygroundError(f"The model's chat template {reason}. Send the prompt as plain text instead.")


def _render(source: str, variables_json: str) -> tuple[str, str]:
    """In the child: ("text", the prompt), or the kind of failure and its details."""
    pieces, length, max_length = [], 0, MAX_OWN_CHARACTERS + 4 * len(variables_json)
    try:
        for piece in _compiled(source).generate(json.loads(variables_json)):
            pieces.append(piece)
            length += len(piece)
            if length > max_length:
                return "length", f"{max_length:,}"
    except (PlaygroundError, MemoryError):
        raise
    except RecursionError:
        return "recursion", ""
    except Exception as error:  # A template can raise anything.
        return "error", str(error)[:300]
    return "text", "".join(pieces)


@functools.cache
def _compiled(source: str) -> "Template":
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = _to_json
    jinja.globals.update(raise_exception=_refuse, strftime_now=lambda pattern: datetime.now().strftime(pattern))
    # transformers' {% generation %} block marks the assistant's words for training and renders as its body.
    return jinja.from_string(re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", source))


def _refuse(reason: str) -> NoReturn:
    """The template does not accept these messages, and says why."""
    raise PlaygroundError(f"The model's chat template does not accept these messages: {str(reason)[:300].rstrip('.')}.")


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own filter escapes HTML, which a prompt must not have."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)
