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
    sys.modules.update({name: _AbsentModule(name) for name in absent if name.partition(".")[0] not in _PRESENT})
    vars(sys.modules["tokenizers"]).update(Tokenizer=_Tokenizer)
    vars(sys.modules["llguidance"]).update(choices.EXPORTS)


class _AbsentModule(ModuleType):
    """It and its names can be imported, as the top of any module may do. Calling one of them is refused."""

    def __getattr__(self, name: str) -> type:
        return _absent_name(self.__name__.partition(".")[0], name)


class _AbsentName(type):
    """Such a name is a class of exceptions, so that it also serves in `isinstance`, in `except` and as a base."""

    library: str

    def __getattr__(cls, name: str) -> type:
        return _absent_name(cls.library, name)

    def __call__(cls, *arguments: object, **keywords: object) -> NoReturn:
        raise PlaygroundError(f"That needs {cls.library}, which does not run in a browser. {RUN_IT_YOURSELF}")


def _absent_name(library: str, name: str) -> type:
    if name.startswith("__"):
        raise AttributeError(name)
    return _AbsentName(name, (Exception,), {"library": library})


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
