"""Name my bug: probe someone else's sampler, and say which pitfalls explain what it answers."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from playground.convert.names import Progress
from playground.diagnosis.doctor.adapters.function import FunctionAdapter
from playground.diagnosis.doctor.adapters.program import ProgramAdapter
from playground.diagnosis.doctor.probing.examination import Examination
from playground.diagnosis.doctor.report import DoctorReport
from playground.sampling.values import Number

__all__ = ["DoctorReport", "doctor", "doctor_command"]

_DRAWS = Number(200, 100_000, whole=True)
_SECONDS = Number(0, 3600, above=True)


def doctor(fn: Callable[..., Any], *, draws: int = 1000, timeout: float = 10) -> DoctorReport:
    """Test a sampler: `fn(logits, history, settings)`, or `fn(logits, history, temperature=1.0, top_k=0, ...)`.

    It returns each token's probability, or the id of a drawn token, and raises `NotImplementedError` for a setting
    that it lacks. If it only draws, each probe is sent `draws` times. `timeout` is the seconds that one call may take.
    """
    function = FunctionAdapter(fn, _SECONDS.check("timeout", timeout))
    report = Examination(function, int(_DRAWS.check("draws", draws)), function.named_settings).run(
        lambda message, fraction: None
    )
    if report and function.needs:
        report = replace(report, doubts=[function.needs], presets=[])
    return replace(report, notes=[*report.notes, *function.notes(report.unexplained is not None)])


def doctor_command(command: str, draws: int, timeout: float, progress: Progress) -> DoctorReport:
    """Test the program that a shell command starts."""
    with closing(ProgramAdapter(command, _SECONDS.check("timeout", timeout))) as program:
        return Examination(program, int(_DRAWS.check("draws", draws))).run(progress)
