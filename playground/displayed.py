"""The hooks by which a result reaches its view: in Jupyter, and as an HTML file."""

import os
from importlib import import_module


class Displayed:
    """`views/notebook.py` has the view of each subclass. It is imported only when a notebook asks for one."""

    def _repr_html_(self) -> str:
        return import_module("playground.views.notebook").to_html(self)


class SavedAsHtml:
    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the HTML file that `--report` does. It replaces no file but an earlier report."""
        import_module("playground.views.summaries").save(self, path)
