"""The sampler chain: a pure function from logits, history and settings to probabilities, and the draw from them."""

from playground.sampling.chain import CORRECT, Outcome, SamplerHooks, apply
from playground.sampling.presets import ENGINES
from playground.sampling.settings import SPECS, STAGES, Settings

__all__ = ["CORRECT", "ENGINES", "SPECS", "STAGES", "Outcome", "SamplerHooks", "Settings", "apply"]
