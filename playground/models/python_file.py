"""The user's own Python: running a file of it, and saying where it failed.

Only a command's arguments and a call from Python lead here. No route does, and no saved run, link or lesson.
"""

import functools
import importlib.util
import re
import sys
import traceback
from contextlib import redirect_stdout
from importlib.machinery import SourceFileLoader
from operator import attrgetter
from pathlib import Path
from types import FrameType, ModuleType

from playground.errors import PlaygroundError
from playground.files import user_path
from playground.keywords import did_you_mean
from playground.medium import is_for_the_page
from playground.sampling.stages.processors import describe_exception

_REFERENCE = re.compile(r"(?!\s*https?://)(?P<file>.+\.py):(?P<name>[^\W\d][\w.]*)", re.IGNORECASE)
_LIBRARIES = sys.stdlib_module_names | {"playground", "numpy", "torch", "transformers"}


class UserCodeError(PlaygroundError):
    """The user's own code raised an exception."""

    def __init__(self, what: str, error: BaseException, occasion: str = "") -> None:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        file = ([frame for frame in frames if _is_the_users(frame)] or frames)[-1].f_code.co_filename
        subject = f"{what}, {occasion}," if occasion else what
        super().__init__(f"{subject} raised {describe_exception(error, file)}.")


def _is_the_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _LIBRARIES and "site-packages" not in frame.f_code.co_filename


def names_an_object(source: object) -> bool:
    """Whether it is FILE.py:name."""
    return isinstance(source, str) and bool(_REFERENCE.fullmatch(source))


def named_object(reference: str) -> object:
    """For FILE.py:name. It runs the file, though only once for a model and its tokenizer."""
    file, _, name = reference.rpartition(":")
    module = import_file(Path(file))
    try:
        return attrgetter(name)(module)
    except AttributeError:
        hint = did_you_mean(name, vars(module), 'Define it at the top level, outside `if __name__ == "__main__"`.')
        raise PlaygroundError(f"{file} has nothing named {name}. {hint}") from None


def import_file(path: Path) -> ModuleType:
    if is_for_the_page():  # No handler should get here. This holds for one that does by mistake.
        raise PlaygroundError("The page never runs a Python file. Name it in the command that starts the page.")
    file = user_path(path).resolve()
    if not file.is_file():
        raise PlaygroundError(f"There is no Python file {path}.")
    return _run(file, file.read_bytes())


@functools.cache
def _run(file: Path, source: bytes) -> ModuleType:
    name = f"logit_playground_file_{_run.cache_info().misses}"
    spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(file)))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # Last, so that its neighbours can be imported but hide no package.
    # A training script parses its arguments and prints its loss. Our arguments and our output are not for it.
    arguments, sys.argv = sys.argv, [str(file)]
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise UserCodeError(f"The file {file.name}", error) from error
    finally:
        sys.argv = arguments
    return module
