"""Correct decode loops that spell out what is fed at each step with a KV cache, so that a bug can override it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from playground.lessons.pitfalls.loop import Loop
from playground.models import ModelContext
from playground.models.runtime.context import Context
from playground.models.runtime.session import Array, Session
from playground.sampling.maths import Floats


class CachedLoop(Loop):
    extra_positions = 1
    #: How many of the prompt's last tokens are fed one at a time, so that a lesson's chart shows a bug in those steps.
    stepped_tokens = 1
    #: How many tokens were fed before the first step.
    prefilled = 0

    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
        if context.length == 0:
            self.prefilled = max(1, len(tokens) - self.stepped_tokens)
            rows, tokens = context.feed(tokens[: self.prefilled]).logits[0], tokens[self.prefilled :]
        for token in tokens:
            rows = self.feed_one(context, token)
        return rows

    def feed_one(self, context: ModelContext, token: int) -> Floats:
        return context.feed([token]).logits[0]


class NumbersPositions(CachedLoop):
    def feed_one(self, context: ModelContext, token: int) -> Floats:
        return context.feed([token], positions=self.position_ids(context.length)).logits[0]

    def position_ids(self, cached_tokens: int) -> list[int]:
        return [cached_tokens]


class KeepsTheCache(CachedLoop):
    stepped_tokens = 3

    def feed_one(self, context: ModelContext, token: int) -> Floats:
        past = context.length
        rows = context.feed([token]).logits[0]
        context.truncate(self.next_past(past, present=context.length))
        return rows

    def next_past(self, past: int, present: int) -> int:
        return present  # the cache that this step returned


class FeedsNewTokens(CachedLoop):
    stepped_tokens = 3
    #: With the bug, the cache grows by the whole text at every step.
    max_prompt_tokens = 64
    text: tuple[int, ...] = ()

    def feed_one(self, context: ModelContext, token: int) -> Floats:
        if context.length == self.prefilled:
            self.text = tuple(context.ids[0].tolist())
        self.text = (*self.text, token)
        tokens = self.input_ids(self.text)
        if context.length + len(tokens) > self.model.context_length:
            context.truncate(0)  # A real loop would fail here. The lesson's goes on, to finish its text.
        return context.feed(tokens, positions=self.position_ids(len(tokens))).logits[0]

    def input_ids(self, text: Sequence[int]) -> Sequence[int]:
        return text[-1:]  # the cache holds the rest

    def position_ids(self, count: int) -> list[int] | None:
        """None numbers the tokens on from the cache's length."""
        return None


class WritesTheFeeds(CachedLoop):
    """Writes each step's attention mask and past inputs itself, where other loops leave them to the `Context`."""

    stepped_tokens = 3
    _is_stepping = False

    def start(self) -> Context:
        decoder = self.model.decoder
        later = replace(decoder.later, session=_RewritingSession(decoder.later.session, self._rewrite))
        # A cache that is updated in place is never fed, so it could not be fed wrongly.
        capabilities = replace(decoder.capabilities, in_place=False)
        return Context(replace(decoder, later=later, capabilities=capabilities), self.model.require, self.model.queue)

    def feed_one(self, context: ModelContext, token: int) -> Floats:
        self._is_stepping = True
        try:
            return context.feed([token]).logits[0]
        finally:
            self._is_stepping = False

    def attention_mask(self, cached_tokens: int) -> list[int]:
        return [1] * (cached_tokens + 1)

    def past_order(self, names: list[str]) -> list[str]:
        return names  # as the graph lists them

    def past_tensor(self, place: int, tensor: Array) -> Array:
        return tensor  # as it was returned

    def _rewrite(self, feeds: Mapping[str, Array]) -> Mapping[str, Array]:
        return self.rewritten(feeds) if self._is_stepping else feeds

    def rewritten(self, feeds: Mapping[str, Array]) -> Mapping[str, Array]:
        graph = self.model.decoder.later
        names = [slot.past.name for slot in graph.slots]
        sources = zip(names, self.past_order(names), strict=True)
        changed = {name: self.past_tensor(place, feeds[source]) for place, (name, source) in enumerate(sources)}
        for name, role in graph.roles.items():
            if role == "attention_mask":
                changed[name] = np.array([self.attention_mask(feeds[name].shape[-1] - 1)], feeds[name].dtype)
        return {**feeds, **changed}


class _RewritingSession:
    def __init__(self, session: Session, rewrite: Callable[[Mapping[str, Array]], Mapping[str, Array]]) -> None:
        self._session, self._rewrite = session, rewrite
        self.runtime, self.provider = session.runtime, session.provider
        self.inputs, self.outputs = session.inputs, session.outputs

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        return self._session.run(self._rewrite(feeds), names)
