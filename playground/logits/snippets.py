"""The present settings as a few lines of numpy, C# or JavaScript, to copy into a decode loop."""

import json
import math
import re
from collections.abc import Mapping
from functools import cache

import jinja2

from playground.errors import PlaygroundError
from playground.logits.js_sampler import js_source, js_stages
from playground.resources import ASSETS
from playground.sampling import Settings
from playground.sampling.presets import COUNTED_PENALTIES, ENGINES
from playground.sampling.settings import active_stages
from playground.sampling.stage import penalty_window
from playground.sampling.stages.cuts import COLDEST

LANGUAGES: Mapping[str, str] = {"numpy": "numpy.py.jinja", "csharp": "Sampler.cs.jinja", "js": "sampler.js.jinja"}

# What a stage needs to be told besides the logits.
_NEEDS = {
    "history": (
        *("repetition_penalty", "frequency_penalty", "presence_penalty", "dry_multiplier"),
        *("no_repeat_ngram_size", "min_new_tokens", "min_length"),
    ),
    "eos_ids": ("min_new_tokens", "min_length"),
    "breaker_ids": ("dry_multiplier",),
    "coin": ("xtc_probability",),
}


def snippet(settings: Settings, language: str) -> str:
    if language not in LANGUAGES:
        raise PlaygroundError(f"The code comes in numpy, csharp and js, not {language!r}.")
    if settings.constraint:
        raise PlaygroundError(
            f"The code cannot apply {settings.constraint.name}, which needs a parser and the tokenizer. Remove the "
            "constraint to get the code for the other stages, and run llguidance's mask before them."
        )
    engine = ENGINES[settings.preset]
    settings = settings.replace(temperature=engine.floored(settings.temperature))
    stages = [
        "greedy" if name == "temperature" and settings.temperature < COLDEST else name
        for name in active_stages(settings)
    ]
    if settings.strategy == "greedy":
        stages.append("greedy")
    counts = [name for name in stages if name in COUNTED_PENALTIES]
    needs = {need for need, users in _NEEDS.items() if set(users) & set(stages)}
    if "min_new_tokens" in stages or (counts and not engine.counts_prompt):
        needs.add("prompt_length")
    stale_mass = engine.top_p_ignores_min_p and {"min_p", "top_p"} <= set(stages)
    return (
        _templates()
        .get_template(LANGUAGES[language])
        .render(
            s=settings,
            engine=engine,
            order=_order(settings),
            remark=missing_stages_note(settings),
            stages=stages,
            needs=[need for need in ("history", "prompt_length", "eos_ids", "breaker_ids", "coin") if need in needs],
            first_count=counts[0] if counts else None,
            window=penalty_window(settings),
            stale_mass=stale_mass and stages.index("min_p") < stages.index("top_p"),
            ban=-math.inf,
            **(_js_parts(settings) if language == "js" else {}),
        )
    )


def missing_stages_note(settings: Settings) -> str | None:
    """A sentence if a stage is on that the preset's engine does not have."""
    engine = ENGINES[settings.preset]
    missing = [name for name in active_stages(settings) if name not in engine.stages]
    if not missing:
        return None
    added = "it is" if len(missing) == 1 else "they are"
    return f"{engine.name} has no {' or '.join(missing)}: {added} added here, so the engine's own result will differ."


def _order(settings: Settings) -> str:
    """Whose order the stages are in, to end a sentence."""
    if active_stages(settings) != active_stages(settings.replace(order=())):
        return f"in an order of your own, with the conventions of {settings.preset}"
    if missing_stages_note(settings):
        return f"with the conventions of {settings.preset}"
    return f"in the order of {settings.preset}"


def _js_parts(settings: Settings) -> dict[str, object]:
    stages = js_stages(settings)
    return {
        "js_calls": [(stage.function, re.sub(r'"(\w+)":', r"\1:", json.dumps(stage.options))) for stage in stages],
        "js_source": js_source(["runStages", "softmax", "draw", *(stage.function for stage in stages)]),
    }


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(ASSETS / "snippets")
    return jinja2.Environment(
        loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined, keep_trailing_newline=True
    )
