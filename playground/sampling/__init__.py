"""The sampler: a pure function from logits, history and settings to probabilities, and the draw from them."""

from playground.sampling.presets import ENGINES
from playground.sampling.sampler import CORRECT, Outcome, Sampler, SamplerHooks, apply
from playground.sampling.settings import SPECS, STAGES, Settings
from playground.sampling.stage import Stage

__all__ = ["CORRECT", "ENGINES", "SPECS", "STAGES", "Outcome", "Sampler", "SamplerHooks", "Settings", "Stage", "apply"]
