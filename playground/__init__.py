"""Step a real language model one token at a time, and see what samplers and their bugs do.

The names exported here are the public interface; everything in the subpackages is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from playground.errors import PlaygroundError

if TYPE_CHECKING:
    from playground.decoding.generate import generate, stream
    from playground.decoding.prompt_sets.sweep import sweep
    from playground.decoding.run import Run
    from playground.decoding.scoring.scorer import score
    from playground.diagnosis.compare import compare
    from playground.diagnosis.doctor import doctor
    from playground.diagnosis.loops.session import watch
    from playground.diagnosis.prompts.check import check_prompt
    from playground.loading import load
    from playground.logits.report import explain
    from playground.models import Model
    from playground.sampling import Outcome, Settings, apply
    from playground.sampling.engine_settings import settings_for
    from playground.serving.launch import launch

__all__ = [
    "Model",
    "Outcome",
    "PlaygroundError",
    "Run",
    "Settings",
    "apply",
    "check_prompt",
    "compare",
    "doctor",
    "explain",
    "generate",
    "launch",
    "load",
    "score",
    "settings_for",
    "stream",
    "sweep",
    "watch",
]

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'playground' has no attribute {name!r}")
    return getattr(import_module(f"playground.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
