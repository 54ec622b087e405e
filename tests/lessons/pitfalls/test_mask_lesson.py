import numpy as np
import pytest

from playground.lessons.pitfalls.bugs.constraint import CHOICES
from playground.lessons.pitfalls.runner import LessonRunner, LessonSetup


def test_the_mask_leads_to_a_choice_that_is_not_the_likeliest(smol):
    setup, runner = LessonSetup.of("mask-changes-answer"), LessonRunner(smol)
    assert runner.text(setup, "right").written.startswith(" New York")
    assert runner.text(setup, "wrong").written.startswith((" New Haven", " New Delhi"))

    start, whole = len(smol.encode(setup.prompt)), {}
    for choice in CHOICES:
        ids = smol.encode(setup.prompt + choice)
        weights = np.exp(smol.logits(ids).astype(np.float64))
        whole[choice] = np.prod([weights[at - 1, ids[at]] / weights[at - 1].sum() for at in range(start, len(ids))])
    assert max(whole, key=whole.get) == " Chicago"
    shown = [float(row[2].rstrip("%")) / 100 for row in setup.lesson.table(runner.trial(setup)).rows]
    assert shown == pytest.approx(list(whole.values()), rel=0.05)
