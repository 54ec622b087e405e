"""What the sliders of an HTML export need: each sampler's stages, and a position's logits over the whole vocabulary."""

import base64
from typing import Any

import numpy as np

from playground.logits.js_sampler import js_stages
from playground.sampling import ENGINES, SPECS, Outcome, Sampler
from playground.sampling.exactness import reads_sign
from playground.sampling.order import with_order_for
from playground.sampling.stages.cuts import xtc_coin

SLIDERS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")


def slider_specs() -> list[dict[str, Any]]:
    return [
        {"name": name, "label": SPECS[name].label, "help": SPECS[name].help, "off": SPECS[name].off}
        | dict(zip(("min", "max", "step"), SPECS[name].slider or (), strict=True))
        for name in SLIDERS
    ]


def js_sampler(sampler: Sampler) -> dict[str, Any]:
    """The sliders' values, and the stages for assets/report/sampler.js to run."""
    stages = [
        {
            "slider": stage.setting if stage.setting in SLIDERS else None,
            "label": SPECS["temperature" if stage.setting == "strategy" else stage.setting].label,
            "function": stage.function,
            "options": stage.options,
            "readsSign": reads_sign(stage.setting, ENGINES[sampler.settings.preset]),
        }
        for stage in js_stages(with_order_for(sampler.settings, ()), SLIDERS)
    ]
    values = {name: getattr(sampler.settings, name) for name in SLIDERS}
    return {"values": values, "stages": stages, "breakerIds": sorted(sampler.breaker_ids)}


def why_fixed(outcome: Outcome, sampler: Sampler, bugs: list[str]) -> str | None:
    """Why the sliders must be off at this position, or None if the file can run the sampler with other settings."""
    if not outcome.raw.is_whole:
        return "the server listed only its likeliest tokens, and the sliders need the whole vocabulary"
    if outcome.raw.caveat or outcome.raw.history_caveat:
        return "the server's numbers or tokens here may not be the model's own"
    if bugs:
        return f"this file has only the correct sampler, and cannot apply the bug {' or '.join(bugs)}"
    if sampler.extra:
        names = " or ".join(stage.name for stage in sampler.extra)
        return f"this file cannot run the processor {names}, which is Python code"
    return None


def live_position(outcome: Outcome, number: float | None) -> dict[str, Any]:
    """A constraint's mask runs first and no slider changes it, so its result is stored in place of its parser."""
    context, logits, mask = outcome.context, outcome.raw_logits, None
    eos_ids = list(context.eos_ids)
    if context.settings.constraint:
        first = outcome.stages[0]
        allowed = first.logits > -np.inf
        mask = {"label": first.stage.label, "allowed": _base64(np.packbits(allowed).tobytes())}
        if not np.delete(allowed, eos_ids).any():
            eos_ids = []  # A minimum length gives way once the constraint allows only the end.
    narrow = logits.astype("<f4")
    return {
        "logits": _base64((narrow if np.array_equal(narrow, logits) else logits.astype("<f8")).tobytes()),
        "isLogprobs": outcome.raw.is_logprobs,
        "mask": mask,
        "promptLength": context.prompt_length,
        "eosIds": eos_ids,
        "coin": xtc_coin(context),
        "number": number,
    }


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
