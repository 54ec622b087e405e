"""Every search on every format, against the same search with no cache and no batch."""

from types import SimpleNamespace

import numpy as np
import pytest

from playground import Settings, generate
from tests.support import EXPORTS

FORMATS = sorted(folder.name for folder in EXPORTS.iterdir())


class Forgetful:
    """The same model, reading each text afresh and alone."""

    def __init__(self, model):
        self.model = model

    def __getattr__(self, name):
        return getattr(self.model, name)

    def start(self):
        self.texts, self.length = [[]], 0
        return self

    def select(self, rows):
        self.texts = [self.texts[row] for row in rows]

    def feed(self, tokens, hidden=False):
        tokens = np.atleast_2d(tokens)
        self.texts = [text + new for text, new in zip(self.texts, tokens.tolist(), strict=True)]
        self.length = len(self.texts[0])
        return SimpleNamespace(
            logits=np.stack([self.model.logits(text)[-1:] for text in self.texts]),
            hidden=np.stack([self.hidden_states(text)[-tokens.shape[1] :] for text in self.texts]) if hidden else None,
        )


def assert_same_beams(model, settings):
    found, expected = (generate(each, [17, 40, 99], settings, 7) for each in (model, Forgetful(model)))
    assert [beam.token_ids for beam in found.beams] == [beam.token_ids for beam in expected.beams]
    np.testing.assert_allclose(found.logits, expected.logits, atol=1e-3)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "settings",
    [
        Settings(seed=1),
        Settings(strategy="beam", num_beams=3),
        Settings(strategy="beam", num_beams=4, num_beam_groups=2, diversity_penalty=1, logit_bias={0: 4}),
        Settings(strategy="beam-sample", num_beams=3, top_k=20, seed=1),
        Settings(strategy="contrastive", top_k=3, penalty_alpha=0.5),
    ],
    ids=["sample", "beam", "groups", "beam-sample", "contrastive"],
)
def test_every_search_gives_the_same_tokens_batched_and_one_at_a_time(loaded, name, settings):
    assert_same_beams(loaded(str(EXPORTS / name)), settings)
