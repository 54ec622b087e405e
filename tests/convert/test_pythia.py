"""A real GPT-NeoX against transformers. Its best logits are mostly near 1,080, where float32 has few digits left."""

import json

import numpy as np
import pytest

import playground
from tests.support import PYTHIA, REFERENCE

pytestmark = pytest.mark.model
CASES = json.loads((REFERENCE / "pythia.json").read_text(encoding="utf-8"))


@pytest.fixture
def own_cache():
    """These use the user's cache, so as not to convert the model at every run."""


def logsumexp(logits):
    return np.logaddexp.reduce(logits.astype(np.float64), axis=-1)


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_tokens_logits_and_lens(case, loaded):
    model, ids = loaded(PYTHIA), case["ids"]
    assert model.encode(case["prompt"]) == ids
    context = model.start()
    for logits in (model.logits(ids), np.stack([context.feed([token]).logits[0, 0] for token in ids])):
        top = np.take_along_axis(logits, np.array(case["top_ids"]), axis=1)
        np.testing.assert_allclose(top, case["top_logits"], atol=2e-2, rtol=0)
        np.testing.assert_allclose(logsumexp(logits), case["logsumexp"], atol=2e-2, rtol=0)
    assert model.lens(ids).argmax(axis=1).tolist() == [*case["lens_top_ids"], case["top_ids"][-1][0]]


def test_int8_stays_close_despite_the_size_of_the_logits(loaded):
    small, divergences = playground.load(PYTHIA, precision="int8"), []
    for case in CASES:
        exact, rough = (model.logits(case["ids"]) for model in (loaded(PYTHIA), small))
        np.testing.assert_allclose(logsumexp(rough), case["logsumexp"], atol=2, rtol=0)
        exact, rough = (logits - logsumexp(logits)[:, None] for logits in (exact, rough))
        divergences += list((np.exp(exact) * (exact - rough)).sum(axis=1))
    assert 0 < np.mean(divergences) < 0.01
    lenses = (model.lens(case["ids"]).max(axis=1) for model in (small, loaded(PYTHIA)))
    np.testing.assert_allclose(*lenses, atol=5, rtol=0)
