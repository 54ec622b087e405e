"""What the prefix cache saves, and that it changes no answer."""

import numpy as np
import pytest

from playground.decoding.prefix_cache import PrefixCache
from playground.models import Context
from playground.models.readers import CHUNK
from tests.support import EXPORTS, MODELS, SMOL


@pytest.fixture
def fed(monkeypatch):
    """For each model call, how many tokens went in and how many rows of logits came out."""
    calls, feed = [], Context.feed

    def recording(self, tokens, **options):
        output = feed(self, tokens, **options)
        calls.append((len(tokens), output.logits.shape[1]))
        return output

    monkeypatch.setattr(Context, "feed", recording)
    return calls


def cached_logits(cache, model, ids):
    return cache._logits.get(cache.key(model, ids))


def test_a_step_feeds_one_token_and_going_back_feeds_none(tiny, fed):
    cache = PrefixCache()
    for ids in ([1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4, 5], [1, 2, 3], [1, 2, 3, 9], [1, 2, 3, 4, 5, 6]):
        cache.logits(tiny, ids)
    assert [tokens for tokens, _ in fed] == [3, 1, 1, 1, 1]


def test_a_long_text_is_read_once_and_never_held_whole(smol, fed):
    cache, ids = PrefixCache(), list(range(100, 300))
    for start in range(1, len(ids), CHUNK):
        list(cache.scores(smol, ids, start, start + CHUNK))
    assert fed == [(64, 64), (64, 64), (64, 64), (7, 7)]
    assert sum(cached_logits(cache, smol, ids[:length]) is not None for length in range(1, 201)) == CHUNK


def test_scores_match_transformers(smol):
    case = MODELS[SMOL][0]
    scores = list(PrefixCache().scores(smol, case["ids"]))
    assert [score.top_ids[:5].tolist() for score in scores] == case["top_ids"][:-1]
    np.testing.assert_allclose([score.logsumexp for score in scores], case["logsumexp"][:-1], atol=2e-3)


def test_models_do_not_share_entries(tiny, loaded):
    cache = PrefixCache()
    cache.logits(tiny, [1, 2])
    assert cached_logits(cache, loaded(str(EXPORTS / "genai")), [1, 2]) is None
