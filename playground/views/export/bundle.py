"""The HTML export's script and styles. They include the page's own candidates chart, and must need no other file."""

import posixpath
import re

from playground.resources import ASSETS

_IMPORT = re.compile(r'^import (?:\* as (\w+)|(\{[^}]*\})) from "([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)
_STYLES = ("css/base.css", "css/base_controls.css", "css/base_candidates.css", "report/report.css")


def _read(name: str) -> str:
    return (ASSETS / name).read_text("utf-8")


def report_script(entry: str = "report/report.js") -> str:
    """A module and all that it imports as one script. Each becomes a function that returns its exports."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        def imported(found: re.Match[str]) -> str:
            other = posixpath.normpath(posixpath.join(posixpath.dirname(name), found[3]))
            if other not in modules:
                add(other)
            return f'const {found[1] or found[2].replace(" as ", ": ")} = modules["{other}"];'

        source = _IMPORT.sub(imported, _read(name))
        exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", source)
        modules[name] = f'modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();'

    add(entry)
    return "\n".join(['"use strict";', "const modules = {};", *modules.values()])


def report_style() -> str:
    """The page's dark colours follow Gradio's switch. Here they follow the reader's system."""
    (dark,) = re.findall(r"^body\.dark( \{.*?\})", _read("css/gradio.css"), re.MULTILINE | re.DOTALL)
    return "\n".join([*map(_read, _STYLES), f"@media (prefers-color-scheme: dark) {{ body{dark} }}"])
