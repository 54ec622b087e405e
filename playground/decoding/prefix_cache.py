"""What the page keeps between requests: logits, their summaries and KV state, by model and token prefix.

It is all bounded in bytes. Nothing depends on it: a miss is computed again.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from playground.errors import PlaygroundError
from playground.lru_cache import MEGABYTE, LRUCache
from playground.models import Model, ModelContext
from playground.models.readers import CHUNK, common_length
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids, rank, top_ids

#: Candidates kept for each position.
TOP = 10
# Copying this many tokens' KV state takes about as long as computing one token's.
_COPIES_PER_TOKEN = 40


@dataclass(frozen=True, slots=True, eq=False)
class TokenScore:
    """How the model rated one token of a text, and what it rated best there."""

    token: int
    logit: float
    rank: int
    #: Subtract it from a logit to get a log-probability.
    logsumexp: float
    #: In nats.
    entropy: float
    top_ids: Ids
    top_logits: Floats

    @property
    def logprob(self) -> float:
        return min(self.logit - self.logsumexp, 0.0)

    @property
    def nbytes(self) -> int:
        return self.top_ids.nbytes + self.top_logits.nbytes + 640  # 640: the objects themselves, and a cache's entry


def finite_max(logits: Floats) -> float:
    best = float(logits.max())
    if not np.isfinite(best):
        raise PlaygroundError(f"The model returned a logit of {best}. If it is a float16 export, try a float32 one.")
    return best


def score_of(logits: Floats, token: int) -> TokenScore:
    best = finite_max(logits)
    # The floor keeps 0 * -inf out of the entropy; exp of it is 0 all the same.
    shifted = np.maximum(logits.astype(np.float64) - best, -1e4)
    weights = np.exp(shifted)
    total = float(weights.sum())
    entropy = max(np.log(total) - float((weights * shifted).sum()) / total, 0.0)
    top = top_ids(logits, TOP)
    logsumexp = best + float(np.log(total))
    return TokenScore(token, float(logits[token]), rank(logits, token), logsumexp, float(entropy), top, logits[top])


@dataclass(frozen=True)
class CacheBudget:
    """Bytes for each kind of thing kept. With the default model a token has 197 kB of logits and 46 kB of KV state."""

    logits: int = 192 * MEGABYTE
    contexts: int = 512 * MEGABYTE
    scores: int = 32 * MEGABYTE


@dataclass
class KeptContext:
    model: Model
    context: ModelContext
    #: When it last read a token.
    used_at: float
    #: Its last token was read ahead of time, and nobody has asked for it yet.
    is_speculative: bool = False


class PrefixCache:
    """For one caller at a time."""

    #: A context is still whole after one of these, and is kept. After any other exception it may not be.
    _EARLY_STOPS: tuple[type[BaseException], ...] = (GeneratorExit,)

    def __init__(self, budget: CacheBudget | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._budget, self._clock = budget or CacheBudget(), clock
        self._logits: LRUCache[Floats] = LRUCache(self._budget.logits)
        self._scores: LRUCache[TokenScore] = LRUCache(self._budget.scores)
        self._contexts: LRUCache[KeptContext] = LRUCache(self._budget.contexts)
        self._salts: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()

    @property
    def nbytes(self) -> int:
        return self._logits.nbytes + self._scores.nbytes + self._contexts.nbytes

    def key(self, model: Model, ids: Sequence[int] | Ids) -> bytes:
        """A hash of these ids and this model object."""
        return _hasher(self._salt(model))(np.asarray(ids, dtype="<u4").tobytes())

    def logits(self, model: Model, ids: Sequence[int], will_wait: Callable[[], None] | None = None) -> Floats:
        """[vocab], read-only: the logits of the token after `ids`. On a miss, `will_wait` is called first."""

        def compute() -> Floats:
            with self._context(model, ids[:-1]) as context:
                return _frozen_copy(context.feed(list(ids[context.length :])).logits[0, -1])

        return self._logits.get_or_compute(self.key(model, ids), compute, lambda row: row.nbytes, will_wait)

    def rows(self, model: Model, ids: Sequence[int], start: int, keep_from: int = 0) -> Iterator[Floats]:
        """The logits that `ids[start]`, `ids[start + 1]` and so on were chosen from; `start` is at least 1.

        Those that must be computed are kept only from the position `keep_from` on.
        """
        keys = _keys(self._salt(model), ids)
        while start < len(ids) and (logits := self._logits.get(keys[start])) is not None:
            yield logits
            start += 1
        if start >= len(ids):
            return
        with self._context(model, ids[: start - 1]) as context:
            if context.length < start - 1:
                context.feed(list(ids[context.length : start - 1]))
            for first in range(start, len(ids), CHUNK):
                chunk = list(ids[first - 1 : min(first + CHUNK, len(ids)) - 1])
                for place, logits in enumerate(context.feed(chunk, all_logits=True).logits[0], first):
                    yield self._keep(keys[place], logits) if place >= keep_from else logits

    def known_rows(
        self, model: Model, ids: Sequence[int], start: int, keep_from: int = 0
    ) -> Iterator[Floats | Distribution | None]:
        """`rows`, for any model. A server is sent no request, so a position that it was not asked about is None."""
        if model.can("prompt_scores"):
            return self.rows(model, ids, start, keep_from)
        return (model.distribution(ids[:end]) if model.knows(ids[:end]) else None for end in range(start, len(ids)))

    def scores(self, model: Model, ids: Sequence[int], start: int = 1, stop: int | None = None) -> Iterator[TokenScore]:
        """How the model rated each token of `ids[start:stop]`. Of a long sequence, only the last logits are kept."""
        keys, part = _keys(self._salt(model), ids), ids[:stop]
        while start < len(part) and (score := self._scores.get(keys[start + 1])) is not None:
            yield score
            start += 1
        if start >= len(part):
            return
        scores = []
        with model.queue.prompt_turn(keys[-1], len(ids) - start, is_last_part=len(part) == len(ids)):
            for place, logits in enumerate(self.rows(model, part, start, keep_from=len(ids) - CHUNK), start):
                scores.append(score_of(logits, ids[place]))
                self._scores.put(keys[place + 1], scores[-1], scores[-1].nbytes)
        yield from scores

    def forget(self, model: Model) -> None:
        """Drop an unloaded model's KV state, which would keep it in memory."""
        for key, kept in self._contexts.items():
            if kept.model is model or (kept.model.source and kept.model.queue is model.queue):
                self._contexts.pop(key)

    def _salt(self, model: Model) -> bytes:
        """Random bytes that keep each model's keys apart. A name can be reused, and so can an object's `id`."""
        return self._salts.get(model) or self._salts.setdefault(model, secrets.token_bytes(16))

    def _keep(self, key: bytes, logits: Floats) -> Floats:
        row = _frozen_copy(logits)
        self._logits.put(key, row, row.nbytes)
        return row

    @contextmanager
    def _context(self, model: Model, ids: Sequence[int]) -> Iterator[ModelContext]:
        """A context that has read as long a prefix of `ids` as the cache has. It is out of the cache meanwhile."""
        context = self._context_for(model, np.asarray(ids))
        try:
            with self._in_use(context):
                yield context
        except self._EARLY_STOPS:
            self._put_back(KeptContext(model, context, self._clock()))
            raise
        self._put_back(KeptContext(model, context, self._clock()))

    def _in_use(self, context: ModelContext) -> AbstractContextManager[None]:
        """Surrounds the time that a context spends out of the cache."""
        return nullcontext()

    def _context_for(self, model: Model, ids: Ids) -> ModelContext:
        kept, shared = self._take_closest(model, ids)
        if kept is None:
            return model.start()
        if shared == kept.context.length:
            return kept.context
        branch = kept.context.copy()  # The longer sequence may be wanted again.
        self._put_back(kept)
        dropped = branch.length - shared
        branch.truncate(shared)
        return branch.copy() if dropped > CHUNK else branch  # A copy has no room to spare.

    def _take_closest(self, model: Model, ids: Ids) -> tuple[KeptContext | None, int]:
        """The context that shares the longest prefix with `ids`, if it is worth a copy, and that prefix's length."""
        if exact := self._take(model, ids):
            return exact, len(ids)
        kept = [(key, each.context) for key, each in self._contexts.items() if each.model is model]
        shares = [(common_length(context.ids[0], ids), -context.length) for _, context in kept]
        best = max(range(len(kept)), key=shares.__getitem__, default=None)
        if best is None or shares[best][0] * _COPIES_PER_TOKEN <= kept[best][1].length:
            return None, 0
        return self._contexts.pop(kept[best][0]), shares[best][0]

    def _take(self, model: Model, ids: Ids) -> KeptContext | None:
        """The context that has read exactly `ids`."""
        return self._contexts.pop(self.key(model, ids))

    def _put_back(self, kept: KeptContext) -> None:
        self._contexts.put(self.key(kept.model, kept.context.ids[0]), kept, kept.context.nbytes + 1024)


def _frozen_copy(logits: Floats) -> Floats:
    row = logits.copy()  # A view would keep its whole chunk alive.
    row.flags.writeable = False
    return row


def _hasher(salt: bytes) -> Callable[[bytes], bytes]:
    state = hashlib.blake2b(salt, digest_size=16)

    def extend(data: bytes) -> bytes:
        state.update(data)
        return state.digest()

    return extend


def _keys(salt: bytes, ids: Sequence[int]) -> list[bytes]:
    """The key of every prefix, by length, in linear time."""
    extend = _hasher(salt)
    return [extend(b""), *(extend(int(token).to_bytes(4, "little")) for token in ids)]
