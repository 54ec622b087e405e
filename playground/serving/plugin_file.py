"""`serve --plugin FILE.py`. It is the only place where the server runs a file's code, and no route reaches it."""

import importlib.util
import inspect
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from playground.errors import PlaygroundError
from playground.sampling.stages.processors import Processor, ProcessorFunction, as_processors, describe_exception

#: The second argument of a processor. transformers calls it `scores`.
_LOGITS = ("logits", "scores")


def load_plugins(paths: Sequence[Path]) -> tuple[Processor, ...]:
    """Each file's list `processors`, or else every public function that it defines of `(input_ids, logits)`."""
    functions: list[ProcessorFunction] = []
    for number, path in enumerate(paths):
        module = _import(path, f"logit_playground_plugin_{number}")
        listed = getattr(module, "processors", None)
        if listed is None:
            listed = [value for name, value in vars(module).items() if _is_processor(name, value, module)]
        if not (found := as_processors(listed)):
            raise PlaygroundError(
                f"{path} has no processor. Define a function such as my_filter(input_ids, logits), "
                "or list yours as processors = [...]."
            )
        functions += [processor.function for processor in found]
    return as_processors(functions)


def _import(path: Path, name: str) -> ModuleType:
    file = path.expanduser().resolve()
    if not file.is_file():
        raise PlaygroundError(f"--plugin needs a Python file, and {path} is not one.")
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # Last, so that its neighbours can be imported but hide no package.
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise PlaygroundError(f"The plugin {path} raised {describe_exception(error, str(file))}.") from error
    return module


def _is_processor(name: str, value: object, module: ModuleType) -> bool:
    if name.startswith("_") or not callable(value) or inspect.isclass(value):
        return False
    if inspect.isroutine(value) and getattr(value, "__module__", None) != module.__name__:
        return False
    try:
        names = list(inspect.signature(value).parameters)
    except (TypeError, ValueError):
        return False
    return len(names) > 1 and names[1] in _LOGITS
