"""A model small enough to work by hand: the next token's probabilities depend on the last token alone."""

import copy
from types import SimpleNamespace

import numpy as np

from playground.models import Model

EOS, A, B, C = range(4)
LETTERS = "$abc"


class Toy(Model):
    name, vocab_size, context_length, eos_ids, bos_id = "toy", 4, 50, (EOS,), EOS
    warnings, info = (), SimpleNamespace(missing={}, limit=None)

    def __init__(self, probs_after, hidden=None):
        with np.errstate(divide="ignore"):
            # The 7 keeps logits apart from log-probabilities, so that a test can tell which a setting acted on.
            self.table = (np.log([probs_after.get(token, [0.25] * 4) for token in range(4)]) + 7).astype(np.float32)
        self.hidden = np.array(np.eye(4) if hidden is None else hidden, dtype=np.float32)
        self.tokenizer = SimpleNamespace(label=LETTERS.__getitem__, piece=lambda token: LETTERS[token].encode())
        #: The shape of each batch of tokens that was fed.
        self.fed = []

    def decode(self, ids):
        return "".join(LETTERS[token] for token in ids)

    def start(self):
        return ToyContext(self)


class ToyContext:
    def __init__(self, model):
        self.model, self.length = model, 0

    def copy(self):
        return copy.copy(self)

    def batch_size(self, length):
        return 64

    def select(self, rows):
        pass

    def feed(self, tokens, *, all_logits=False, hidden=False):
        tokens = np.atleast_2d(tokens)
        self.model.fed.append(tokens.shape)
        self.length += tokens.shape[1]
        logits = self.model.table[tokens if all_logits else tokens[:, -1:]]
        return SimpleNamespace(logits=logits, hidden=self.model.hidden[tokens])


def garden_path():
    """After the start, `a` is likeliest but leads nowhere; `b` leads almost surely to `c`, and that to the end."""
    return Toy(
        {
            EOS: [0.04, 0.5, 0.4, 0.06],
            A: [0.1, 0.35, 0.3, 0.25],
            B: [0.02, 0.03, 0.05, 0.9],
            C: [0.8, 0.1, 0.06, 0.04],
        }
    )
