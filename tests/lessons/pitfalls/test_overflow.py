"""The softmax-overflow lesson names pythia-70m as a model that overflows at temperature 1."""

import numpy as np
import pytest

from playground.lessons.pitfalls.content import prose_of
from playground.lessons.pitfalls.runner import LessonRunner, LessonSetup
from playground.models import find_entry
from tests.support import PYTHIA

pytestmark = pytest.mark.model


def at_temperature_1(variant):
    return LessonSetup.of("softmax-overflow", variant, None, {"temperature": 1})


@pytest.mark.parametrize("variant", ["no-max", "no-max-float64"])
def test_pythia_overflows_at_temperature_1_and_the_default_model_does_not(loaded, smol, variant):
    setup, lab = at_temperature_1(variant), LessonRunner(loaded(PYTHIA))
    assert find_entry(setup.lesson.shown_by).repo == PYTHIA and "pythia-70m" in prose_of("softmax-overflow").lesson
    trial = lab.trial(setup)
    assert trial.right.outcome.logits.max() == pytest.approx(1080, abs=10)
    assert np.isnan(trial.wrong.probs).any() and trial.right.probs.sum() == pytest.approx(1)
    assert LessonRunner(smol).trial(setup).moved < 1e-5
