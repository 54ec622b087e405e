"""A model whose tokens can be read, and whose logits are noise, so that only the mask keeps its text in shape."""

from types import SimpleNamespace

import numpy as np

from playground.models import Model
from playground.sampling import Sampler, Settings

WORDS = [b'{"', b'":', b'",', b'"}', b"age", b"name", b"yes", b"ye", b"no", b"not", b" sure", b"12", b"  ", b"true"]
PIECES = [*(bytes([byte]) for byte in range(256)), *WORDS, "é".encode(), b"", b"<tool>", b"<end>", b"<turn>"]
SPECIAL, END, OTHER_END = range(len(PIECES) - 3, len(PIECES))
PADDING = len(PIECES) + 3
PERSON = {
    "type": "object",
    "properties": {
        "age": {"type": "integer", "minimum": 10, "maximum": 29},
        "name": {"type": "string", "maxLength": 4},
    },
    "required": ["age", "name"],
    "additionalProperties": False,
}


class Pieces:
    size = len(PIECES)

    def piece(self, token):
        return PIECES[token] if token < self.size else b""

    def is_special(self, token):
        return SPECIAL <= token < self.size

    def label(self, token):
        return repr(self.piece(token))

    def containing(self, strings):
        return frozenset()


TOKENIZER = Pieces()


class Noise(Model):
    name, vocab_size, context_length, bos_id, warnings = "noise", len(PIECES) + 8, 400, END, ()
    tokenizer, info = TOKENIZER, SimpleNamespace(missing={}, limit=None)

    def __init__(self, eos_ids=(END, OTHER_END)):
        self.eos_ids = eos_ids
        self.table = np.random.default_rng(0).normal(size=(self.vocab_size, self.vocab_size)).astype(np.float32)

    def decode(self, ids):
        return b"".join(map(TOKENIZER.piece, ids)).decode(errors="replace")

    def start(self):
        def feed(tokens, hidden=False):
            tokens = np.atleast_2d(tokens)
            return SimpleNamespace(logits=self.table[tokens[:, -1:]], hidden=self.table[tokens][..., :8])

        return SimpleNamespace(feed=feed, select=lambda rows: None, length=0)


def token(text):
    return PIECES.index(text.encode())


def outcome_after(written, extra=(), **settings):
    """The sampler's outcome for equal logits, after a prompt and then `written`: text, a token a byte, or ids."""
    ids = list(written.encode()) if isinstance(written, str) else written
    sampler = Sampler(Settings(**settings), eos_ids=(END, OTHER_END), vocabulary=TOKENIZER, extra=extra)
    return sampler(np.zeros(Noise.vocab_size), [SPECIAL, token("x"), *ids], 2)


def allowed_after(written, **settings):
    return {TOKENIZER.piece(int(found)) for found in np.flatnonzero(outcome_after(written, **settings).probs)}
