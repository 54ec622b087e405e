"""The catalogue's models against transformers."""

import numpy as np
import pytest

import playground
from tests.support import MODELS, SMOL


@pytest.fixture
def own_cache():
    """These use the user's cache, so as not to convert each model at every run."""


def logsumexp(logits):
    return np.logaddexp.reduce(logits.astype(np.float64), axis=-1)


@pytest.mark.parametrize("source", MODELS)
def test_tokens_logits_hidden_states_and_lens(source, loaded):
    model = loaded(source)
    for case in MODELS[source]:
        ids = model.encode(case["prompt"], chat=case["chat"])
        assert ids == case["ids"]
        context = model.start()
        for logits in (model.logits(ids), np.stack([context.feed([token]).logits[0, 0] for token in ids])):
            top = np.take_along_axis(logits, np.array(case["top_ids"]), axis=1)
            np.testing.assert_allclose(top, case["top_logits"], atol=2e-3, rtol=0)
            np.testing.assert_allclose(logsumexp(logits), case["logsumexp"], atol=2e-3, rtol=0)
        np.testing.assert_allclose(model.hidden_states(ids)[-1, :8], case["last_hidden_first8"], atol=2e-3)
        lens = model.lens(ids)
        assert lens.argmax(axis=1).tolist() == case["lens_top_id_per_layer"]
        np.testing.assert_allclose(lens[-1], logits[-1], atol=2e-3, rtol=0)


def test_int8_stays_close_to_float32(smol):
    small = playground.load(SMOL, precision="int8")
    divergences = []
    for case in MODELS[SMOL]:
        exact, rough = (model.logits(case["ids"]) for model in (smol, small))
        exact, rough = (logits - logsumexp(logits)[:, None] for logits in (exact, rough))
        divergences += list((np.exp(exact) * (exact - rough)).sum(axis=1))
    assert 0 < np.mean(divergences) < 0.01
    np.testing.assert_array_equal(*(model.lens(case["ids"])[-3:].argmax(axis=1) for model in (smol, small)))
    assert (small.info.precision, smol.info.precision) == ("int8", "fp32")
    assert small.info.nbytes < smol.info.nbytes / 1.8
