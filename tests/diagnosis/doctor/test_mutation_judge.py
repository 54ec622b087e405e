"""The benchmark's judge must find the faults that it holds the doctor to."""

import pytest

from benchmarks.mutation.brute_force import first_wrong_input
from benchmarks.mutation.styles import STYLES

SETTINGS = ("frequency_penalty", "temperature")
SOURCE = STYLES["sorting"].source(SETTINGS, draws=False)


def test_a_right_sampler_passes():
    assert first_wrong_input(SOURCE, SETTINGS, draws=False) is None


@pytest.mark.parametrize("skipped", ["frequency_penalty != 1", "abs(frequency_penalty) > 0.05", "len(history) < 50"])
def test_a_penalty_that_is_skipped_only_at_a_boundary_is_found(skipped):
    edited = SOURCE.replace("-= frequency_penalty", f"-= frequency_penalty if {skipped} else 0")
    assert first_wrong_input(edited, SETTINGS, draws=False)
