"""The hook by which Jupyter shows a result as a chart or a table."""

from importlib import import_module


class Displayed:
    """`views/notebook/results.py` has the view of each subclass. It is imported only when a notebook asks for one."""

    def _repr_html_(self) -> str:
        return import_module("playground.views.notebook.results").to_html(self)
