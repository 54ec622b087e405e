"""`serve --plugin FILE.py`. No route reaches it."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from playground.errors import PlaygroundError
from playground.models.python_file import import_file
from playground.sampling.stages.processors import Processor, ProcessorFunction, as_processors

#: The second argument of a processor. transformers calls it `scores`.
_LOGITS = ("logits", "scores")


def load_plugins(paths: Sequence[Path]) -> tuple[Processor, ...]:
    """Each file's list `processors`, or else every public function that it defines of `(input_ids, logits)`."""
    functions: list[ProcessorFunction] = []
    for path in paths:
        module = import_file(path)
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
