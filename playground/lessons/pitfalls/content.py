"""What a lesson shows: its prose, a diff of the source that ran, and a probe to paste into a unit test."""

import ast
import difflib
import inspect
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from playground.lessons.pitfalls.record import NO_PROBE, Pitfall, Probe, Variant
from playground.resources import ASSETS

LESSONS = ASSETS / "lessons"


@dataclass(frozen=True)
class Prose:
    """Each field is the Markdown under the heading of its name, in assets/lessons/<id>.md.

    Only the course has questions.
    """

    lesson: str
    spot_it: str
    question: str = ""
    answer: str = ""
    why: str = ""
    #: Plain text for a visitor whose own prompt shows nothing: what kind would.
    prompt: str = ""
    #: Python, for a pitfall whose probe needs a model.
    probe: str = ""


@cache
def prose_of(name: str) -> Prose:
    _, *parts = re.split(r"^## (.+)\n", (LESSONS / f"{name}.md").read_text(encoding="utf-8"), flags=re.MULTILINE)
    fields = (heading.lower().replace(" ", "_") for heading in parts[::2])
    sections = dict(zip(fields, map(str.strip, parts[1::2]), strict=True))
    return Prose(**sections | {"probe": sections.get("probe", "").removeprefix("```python\n").removesuffix("```")})


@cache
def diff(variant: Variant) -> tuple[tuple[str, str], ...]:
    """From the faulty method to the fixed one. Each line comes with "-", "+" or " "."""
    lines: list[tuple[str, str]] = []
    for name, method in vars(variant.code).items():
        if inspect.isfunction(method):
            faulty, fixed = _lines(method), _lines(getattr(variant.fixed_code, name))
            for _, start, end, fixed_start, fixed_end in difflib.SequenceMatcher(None, faulty, fixed).get_opcodes():
                old, new = faulty[start:end], fixed[fixed_start:fixed_end]
                marked = [(" ", old)] if old == new else [("-", old), ("+", new)]
                lines += [(mark, line) for mark, block in marked for line in block]
    return tuple(lines)


def _lines(method: Callable[..., Any]) -> list[str]:
    """Its source as it stands, but for a docstring and the types in its signature."""
    source = textwrap.dedent(inspect.getsource(method))
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    body = function.body[1:] if ast.get_docstring(function) else function.body
    signature = f"def {function.name}({', '.join(argument.arg for argument in function.args.args)}):"
    return [signature, *source.splitlines()[body[0].lineno - 1 :]]


def probe_source(pitfall: Pitfall, variant: Variant) -> str:
    """A pytest function. The reader supplies each name that starts with `your_`."""
    if variant.probe is NO_PROBE:
        return prose_of(pitfall.id).probe
    name = pitfall.id.replace("-", "_")
    return _over_steps(name, variant.probe) if variant.probe.over_steps else _one_step(name, variant.probe)


def _one_step(name: str, probe: Probe) -> str:
    options = {"history": list(probe.history)} if probe.history else {}
    options |= {name: getattr(probe.settings, name) for name in probe.explicit}
    arguments = "".join(f", {key}={value}" for key, value in (options | probe.settings.to_dict()).items())
    return (
        "from pytest import approx\n\n"
        f"def test_{name}():\n"
        f"    logits = {_floats(probe.logits)}\n"
        "    # Return the chance that each token really has of being picked.\n"
        f"    probs = your_sampler(logits{arguments})\n"
        f"    right = {_floats(probe.right)}\n"
        f"    # The bug gives {_floats(probe.wrong)}.\n"
        "    assert list(probs) == approx(right, abs=0.002)\n"
    )


def _over_steps(name: str, probe: Probe) -> str:
    return (
        f"def test_{name}():\n"
        "    # Run your loop on a stub model that always returns these logits.\n"
        f"    tokens = your_loop({_floats(probe.logits)}, steps=100, seed={probe.settings.seed})\n"
        "    # The bug gives one token for ever.\n"
        f"    assert len(set(tokens)) == {len(probe.logits)}\n"
    )


def _floats(values: Sequence[float]) -> str:
    return f"[{', '.join('nan' if math.isnan(value) else repr(round(float(value), 4)) for value in values)}]"
