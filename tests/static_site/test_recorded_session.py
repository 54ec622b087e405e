"""Recorded logits stand in for the model exactly where they were recorded, and nowhere else."""

import numpy as np
import pytest

from playground.lessons.pitfalls.runner import LessonRunner, LessonSetup
from playground.models.runtime.context import GraphModel
from playground.static_site.recorded_session import NeedsModelError, RecordedSession
from playground.static_site.recording import RecordingSession
from tests.lessons.pitfalls.support import WITHOUT_A_SOURCE
from tests.support import EXPORTS

IDS = [4, 5, 6, 7]


def on(session, model):
    return GraphModel(model.name, session.decoder, model.tokenizer, model.info, model.eos_ids, model.bos_id)


def recording_and_recorded(model, folder):
    def read(name):
        return (folder / name).read_bytes() if (folder / name).exists() else None

    return on(RecordingSession(model.decoder, folder), model), on(RecordedSession(model.decoder, read), model)


@pytest.mark.parametrize("export", ["safetensors-llama3", "optimum-past", "optimum-no-cache", "optimum-merged"])
def test_a_text_is_found_in_whatever_chunks_it_is_read(loaded, export, tmp_path):
    model = loaded(str(EXPORTS / export))
    recording, recorded = recording_and_recorded(model, tmp_path)
    recording.logits(IDS)
    context = recorded.start()
    context.feed(IDS)
    context.truncate(1)
    rows = [context.feed([token]).logits[0, -1] for token in IDS[1:]]
    np.testing.assert_allclose(rows, model.logits(IDS)[1:], atol=1e-5)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.logits([*IDS, 8]),
        lambda model: model.logits(IDS[1:]),
        lambda model: model.start().feed(IDS, positions=[0, 1, 2, 4]),
        lambda model: model.start().feed([IDS, IDS]),
        lambda model: model.hidden_states(IDS),
        lambda model: model.lens(IDS),
    ],
)
def test_anything_else_needs_the_model(tiny, ask, tmp_path):
    recording, recorded = recording_and_recorded(tiny, tmp_path)
    recording.logits(IDS)
    with pytest.raises(NeedsModelError):
        ask(recorded)


def test_every_faulty_loop_gets_the_logits_that_the_model_gives_it(tiny, tmp_path):
    """All are recorded before any is read, so that two loops with the same name for other logits would show."""
    recording, recorded = recording_and_recorded(tiny, tmp_path)
    loops = [pitfall for pitfall in WITHOUT_A_SOURCE.values() if pitfall.kind == "loop"]
    setups = [
        LessonSetup.of(each.id, variant.name, "the cat sat") for each in loops for variant in each.taught_variants
    ]
    for setup in setups:
        LessonRunner(recording).trial(setup)
    for setup in setups:
        found, expected = LessonRunner(recorded).trial(setup), LessonRunner(tiny).trial(setup)
        np.testing.assert_allclose(found.wrong.reading.rows, expected.wrong.reading.rows, atol=1e-4)
        np.testing.assert_allclose(found.right.reading.rows, expected.right.reading.rows, atol=1e-4)
