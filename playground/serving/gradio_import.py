"""Importing Gradio without the part that only an editor needs. gradio_adapter.py cannot: it imports Gradio itself.

As each of its component classes is defined, Gradio parses that class's source and renders a type stub for it. That is a
large share of the import, at every start. If a new Gradio does this elsewhere, the import is merely slower.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_STUB_WRITER_MODULE, _STUB_WRITER = "gradio.component_meta", "create_or_modify_pyi"


class _LoaderWithoutStubs(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        setattr(module, _STUB_WRITER, lambda *arguments, **keywords: None)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _STUB_WRITER_MODULE else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LoaderWithoutStubs(name, spec.loader.path)
        return spec


def import_gradio() -> None:
    finder = _Finder()
    # New lists, since another thread may be importing, and so be part of the way through the old one.
    sys.meta_path = [finder, *sys.meta_path]
    try:
        import_module("gradio")
    finally:
        sys.meta_path = [each for each in sys.meta_path if each is not finder]
