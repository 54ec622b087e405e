"""Real sampling bugs, kept apart from the correct samplers: their code, their probes and their lessons."""

from playground.lessons.pitfalls.record import Pitfall, Probe, Variant
from playground.lessons.pitfalls.registry import PITFALLS, SAMPLER_BUGS, faulty_hooks

__all__ = ["PITFALLS", "SAMPLER_BUGS", "Pitfall", "Probe", "Variant", "faulty_hooks"]
