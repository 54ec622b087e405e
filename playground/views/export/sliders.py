"""What the sliders of an HTML export need: each sampler's stages, and a position's logits over the whole vocabulary."""

import base64
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from playground.logits.js_sampler import js_stages
from playground.sampling import ENGINES, SPECS, Outcome, Sampler
from playground.sampling.exactness import reads_sign
from playground.sampling.settings import with_order_for
from playground.sampling.stages.cuts import xtc_coin

SLIDERS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")


class ReportSlider(TypedDict):
    name: str
    label: str
    help: str
    off: float
    #: Its lowest value, highest value and step.
    range: tuple[float, float, float]


class ReportStage(TypedDict):
    #: The setting whose slider moves it, if one does.
    slider: str | None
    label: str
    function: str
    #: Each function of sampler.js has its own.
    options: dict[str, Any]
    #: It treats negative logits differently, so its result on log-probabilities is an estimate.
    readsSign: bool


class JsSampler(TypedDict):
    #: The value of each slider's setting.
    values: dict[str, float]
    #: In order. Those of the sliders are there even when they are off.
    stages: list[ReportStage]
    breakerIds: list[int]


class ConstraintMask(TypedDict):
    label: str
    #: Base64 of a bit for each token, 1 if it is allowed.
    allowed: str


class LivePosition(TypedDict):
    """All that the sampler needs at one position."""

    #: Base64 of little-endian floats, 32 or 64 bits each.
    logits: str
    #: They are a server's log-probabilities.
    isLogprobs: bool
    mask: ConstraintMask | None
    promptLength: int
    eosIds: list[int]
    #: XTC's random number.
    coin: float
    #: The random number that drew the token here, or that the seed gives for the next.
    number: float | None


def report_sliders() -> list[ReportSlider]:
    return [
        {"name": name, "label": spec.label, "help": spec.help, "off": spec.off, "range": spec.slider}
        for name in SLIDERS
        if (spec := SPECS[name]).slider
    ]


def js_sampler(sampler: Sampler) -> JsSampler:
    """The sliders' values, and the stages for assets/report/sampler.js to run."""
    stages: list[ReportStage] = [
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


def live_position(outcome: Outcome, sampler: Sampler, number: float | None) -> LivePosition:
    """A constraint and the model's own stages run first and no slider changes them, so their mask is stored."""
    context, logits = outcome.context, outcome.raw_logits
    mask: ConstraintMask | None = None
    eos_ids = list(context.eos_ids)
    if first := outcome.stages[: bool(context.settings.constraint) + len(sampler.of_model)]:
        allowed = first[-1].logits > -np.inf
        mask = {
            "label": " and ".join(each.stage.label for each in first),
            "allowed": _base64(np.packbits(allowed).tobytes()),
        }
        if context.settings.constraint and not np.delete(allowed, eos_ids).any():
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
