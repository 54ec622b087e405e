"""Probe someone else's sampler, and say which setting is at fault and what it really does."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from playground.convert.names import Progress
from playground.diagnosis.doctor.adapters.function import FunctionAdapter
from playground.diagnosis.doctor.adapters.program import ProgramAdapter
from playground.diagnosis.doctor.probing.examination import Examination
from playground.diagnosis.doctor.report import DoctorReport

__all__ = ["DoctorReport", "doctor", "doctor_command"]


def doctor(fn: Callable[..., Any], *, draws: int = 1000, timeout: float = 10) -> DoctorReport:
    """Test a sampler: `fn(logits, history, settings)`, or `fn(logits, history, temperature=1.0, top_k=0, ...)`.

    It returns each token's probability, or the id of a drawn token, and raises `NotImplementedError` for a setting
    that it lacks. If it only draws, each probe is sent `draws` times. `timeout` is the seconds that one call may take.
    """
    with closing(FunctionAdapter(fn, timeout)) as function:
        return Examination(function, draws).run(lambda message, fraction: None)


def doctor_command(command: str, draws: int, timeout: float, progress: Progress) -> DoctorReport:
    """Test the program that a shell command starts."""
    with closing(ProgramAdapter(command, timeout)) as program:
        return Examination(program, draws).run(progress)
