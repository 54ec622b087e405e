"""The program that renders one chat template. `template_process.py` starts it, and stops it if it runs away.

Each request and each answer is one line of JSON. It imports nothing of the project's, so that it starts quickly.
"""

import contextlib
import faulthandler
import functools
import json
import re
import signal
import sys
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

#: The parent stops a template long before this. This limit is for when the parent has been killed.
_ORPHAN_SECONDS = 30


class _RefusedError(Exception):
    """The template does not accept these messages, and says why."""


def _refuse(reason: str) -> NoReturn:
    raise _RefusedError(reason)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own filter escapes HTML, which a prompt must not have."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


@functools.cache
def _compiled(source: str) -> Template:
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = _to_json
    jinja.globals.update(raise_exception=_refuse, strftime_now=lambda pattern: datetime.now().strftime(pattern))
    # transformers' {% generation %} block marks the assistant's words for training and renders as its body.
    return jinja.from_string(re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", source))


def _answer(source: str, variables: dict[str, Any], max_characters: int) -> tuple[str, str]:
    """("text", the prompt), or the kind of failure and its details."""
    pieces, length = [], 0
    try:
        for piece in _compiled(source).generate(variables):
            pieces.append(piece)
            length += len(piece)
            if length > max_characters:
                return "length", f"{max_characters:,}"
    except _RefusedError as error:
        return "refused", str(error)[:300]
    except MemoryError:
        return "memory", ""
    except RecursionError:
        return "recursion", ""
    except Exception as error:  # A template can raise anything.
        return "error", str(error)[:300]
    return "text", "".join(pieces)


def _limit_memory(limit: int) -> None:
    """Linux then refuses a huge allocation outright. On other systems the parent notices the growth."""
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError, OSError):  # A lower limit is already in force.
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to handle.
    _limit_memory(int(sys.argv[1]))
    for line in sys.stdin.buffer:
        faulthandler.dump_traceback_later(_ORPHAN_SECONDS, exit=True)
        answer = json.dumps(_answer(**json.loads(line)))
        faulthandler.cancel_dump_traceback_later()
        print(answer, flush=True)


if __name__ == "__main__":
    main()
