"""Settings as calls to the JavaScript sampler, assets/report/sampler.js, and the part of it that those calls need."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from playground.resources import ASSETS
from playground.sampling import SPECS, Settings
from playground.sampling.presets import ENGINES
from playground.sampling.settings import full_order
from playground.sampling.stage import penalty_window


@dataclass(frozen=True)
class JsStage:
    #: The setting that it comes from: a stage's name, or "strategy" for the last step of greedy decoding.
    setting: str
    function: str
    options: dict[str, Any]


def js_stages(settings: Settings, also: Collection[str] = ()) -> list[JsStage]:
    """The built-in stages that run, in order. Those named in `also` are there even if they are off."""
    stages = [
        JsStage(name, re.sub("_(.)", lambda found: found[1].upper(), name), _options(name, settings))
        for name in full_order(settings)
        if (settings.is_on(name) or name in also) and settings.strategy in SPECS[name].strategies
    ]
    return [*stages, JsStage("strategy", "temperature", {"value": 0})] if settings.strategy == "greedy" else stages


def _options(name: str, settings: Settings) -> dict[str, Any]:
    """The stage's value, and whichever of the engine's conventions it follows."""
    engine, window = ENGINES[settings.preset], penalty_window(settings)
    if name == "logit_bias":
        return {
            "value": [[token, "-inf" if bias == -math.inf else bias] for token, bias in settings.logit_bias.items()]
        }
    counts = {"window": window, "countsPrompt": engine.counts_prompt, "addsBelowZero": engine.adds_below_zero}
    conventions: dict[str, dict[str, Any]] = {
        "repetition_penalty": {"window": window},
        "frequency_penalty": counts,
        "presence_penalty": counts,
        "temperature": {"floor": engine.min_temperature},
        "top_k": {"keepsTies": engine.top_k_keeps_ties},
        "top_p": {"mustExceed": engine.top_p_must_exceed},
        "min_p": {"leavesMass": engine.top_p_ignores_min_p},
    }
    options = {"value": getattr(settings, name)} | {key: on for key, on in conventions.get(name, {}).items() if on}
    if name == "dry_multiplier":
        options |= {"base": settings.dry_base, "allowedLength": settings.dry_allowed_length}
        options |= {"window": settings.dry_penalty_last_n}
    if name == "xtc_probability":
        options |= {"threshold": settings.xtc_threshold}
    return options


def js_source(functions: Iterable[str]) -> str:
    """These functions of the sampler and all that they use, without the comments that declare types."""
    source = (ASSETS / "report" / "sampler.js").read_text("utf-8")
    source = re.sub(r"^ *(/\*\* @.*\*/|\* @.*)\n", "", source, flags=re.MULTILINE).replace("/**\n */\n", "")
    source = re.sub(r"/\*\*\n \* (.*)\n \*/", r"// \1", source).replace("export ", "")
    blocks = {
        declared[1]: block.strip()
        for block in source.split("\n\n")
        if (declared := re.search(r"^(?:function|const) (\w+)", block, re.MULTILINE))
    }
    needed = set(functions)
    for name in reversed(blocks):  # Each is declared after those that it uses.
        if name in needed:
            needed.update(re.findall(r"(?<![.\w])\w+", re.sub("//.*", "", blocks[name])))
    return "\n\n".join(block for name, block in blocks.items() if name in needed)
