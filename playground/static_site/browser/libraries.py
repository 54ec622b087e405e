"""Stand-ins for the libraries that have no build for the browser. They are installed before any other import."""

import json
import sys
from collections.abc import Iterable
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from playground.errors import PlaygroundError
from playground.static_site.browser import RUN_IT_YOURSELF, choices

#: Pyodide's own, which only the browser has.
_PRESENT = ("browser_host", "pyodide")


def install(absent: Iterable[str]) -> None:
    sys.modules.update({name: _Absent(name) for name in absent if name not in _PRESENT})
    vars(sys.modules["tokenizers"]).update(Tokenizer=_Tokenizer)
    vars(sys.modules["llguidance"]).update(choices.EXPORTS)


class _Absent(ModuleType):
    """It can be imported, as the top of a module may do. Using it is refused."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise PlaygroundError(f"That needs {self.__name__}, which does not run in a browser. {RUN_IT_YOURSELF}")


class _Tokenizer:
    """As much of the class in `tokenizers` as a `JsonCodec` uses, on that library's JavaScript edition."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    @classmethod
    def from_str(cls, spec: str) -> "_Tokenizer":
        import browser_host

        return cls(browser_host.openTokenizer(spec))

    def get_vocab(self) -> dict[str, int]:
        return dict(json.loads(self._tokenizer.vocabulary()))

    def encode(self, text: str, add_special_tokens: bool) -> SimpleNamespace:
        return SimpleNamespace(ids=json.loads(self._tokenizer.encode(text, add_special_tokens)))

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return str(self._tokenizer.decode(json.dumps(ids), skip_special_tokens))
