"""Step a real language model one token at a time, and see what samplers and their bugs do.

The names exported here are the public interface; everything in the subpackages is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from playground.errors import PlaygroundError as PlaygroundError

if TYPE_CHECKING:
    from playground.decoding.generate import generate as generate
    from playground.decoding.generate import stream as stream
    from playground.decoding.prompt_sets.sweep import sweep as sweep
    from playground.decoding.run import Run as Run
    from playground.decoding.scoring.scorer import score as score
    from playground.diagnosis.compare import compare as compare
    from playground.diagnosis.doctor import doctor as doctor
    from playground.diagnosis.loops.session import watch as watch
    from playground.diagnosis.prompts.check import check_prompt as check_prompt
    from playground.loading import load as load
    from playground.logits.report import explain as explain
    from playground.models import Model as Model
    from playground.sampling import Outcome as Outcome
    from playground.sampling import Settings as Settings
    from playground.sampling import apply as apply
    from playground.sampling.engine_settings import settings_for as settings_for
    from playground.serving.launch import launch as launch

# Each name is imported on first use, so that `import playground` costs next to nothing.
_HOMES = {
    "Model": "models",
    "load": "loading",
    "Outcome": "sampling",
    "Settings": "sampling",
    "apply": "sampling",
    "settings_for": "sampling.engine_settings",
    "Run": "decoding.run",
    "generate": "decoding.generate",
    "stream": "decoding.generate",
    "score": "decoding.scoring.scorer",
    "sweep": "decoding.prompt_sets.sweep",
    "launch": "serving.launch",
    "compare": "diagnosis.compare",
    "doctor": "diagnosis.doctor",
    "watch": "diagnosis.loops.session",
    "check_prompt": "diagnosis.prompts.check",
    "explain": "logits.report",
}
__all__ = sorted([*_HOMES, "PlaygroundError"])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'playground' has no attribute {name!r}")
    return getattr(import_module(f"playground.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
