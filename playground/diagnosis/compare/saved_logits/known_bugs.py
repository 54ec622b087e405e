"""Running each known loop bug on a model, to find the one that gives the logits which a user saved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from playground.diagnosis.prompts.check import faulty_prompts
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.bugs import model_call
from playground.lessons.pitfalls.bugs.encoder_decoder import CACHE_BRANCH_OFF
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION
from playground.lessons.pitfalls.cached_loop import CachedLoop, WritesTheFeeds
from playground.lessons.pitfalls.loop import Loop
from playground.models import Model, ModelContext
from playground.models.encoder_decoder.sessions import BoundSession
from playground.models.runtime.session import Array
from playground.sampling.maths import Floats, log_softmax

#: A bug is run for at most this many of the saved steps.
MAX_STEPS = 12
#: Right padding is tried at every length up to this.
MAX_PADDING = 128
#: Rows further apart than this, as the root mean square of their logits' difference, differ by more than rounding.
_ROUNDING = 2e-3
#: A bug reproduces the rows if it leaves at most this share of their distance from the correct loop's.
_LEFT_OVER = 0.15


#: A pitfall if the bug has one, its description, and the rows that it gives, computed as they are asked for.
_Bug = tuple[str | None, str, Iterator[Floats]]


class _SeesTheFirstToken(WritesTheFeeds):
    """No graph takes such a mask. So each cached slot gets the first token's value, and a huge key of either sign,
    which draws all the attention from the new token."""

    description = (
        "each cached step sees only the text's first token, as it does when PyTorch's scaled_dot_product_attention "
        "gets is_causal=True for a step of one token"
    )

    def past_tensor(self, place: int, tensor: Array) -> Array:
        axis = self.model.decoder.later.slots[place].time_axis or 0
        if place % 2:
            return tensor.take([0] * tensor.shape[axis], axis)
        return np.where(np.indices(tensor.shape)[axis] % 2, 1e4, -1e4).astype(tensor.dtype)


class _TrimsTheCache(WritesTheFeeds):
    """Hides the oldest slots, which gives the logits that dropping them does."""

    def __init__(self, model: Model, kept: int, counts_slots: bool) -> None:
        super().__init__(model)
        self._kept, self._counts_slots = kept, counts_slots
        self.description = f"the cache is cut to its last {kept:,} slots, so the model loses the text's start"
        if counts_slots:
            self.description += ", and the position ids are taken from its length"

    def attention_mask(self, cached_tokens: int) -> list[int]:
        return [int(slot >= cached_tokens - self._kept) for slot in range(cached_tokens + 1)]

    def rewritten(self, feeds: Mapping[str, Array]) -> Mapping[str, Array]:
        roles = self.model.decoder.later.roles
        names = [name for name, role in roles.items() if role == "position_ids" and self._counts_slots]
        return {**super().rewritten(feeds), **{name: np.minimum(feeds[name], self._kept) for name in names}}


class _LosesTheCrossCache(WritesTheFeeds):
    """Attention over an empty cache gives zeros, as it does over one of zeros."""

    description = (
        "the cached steps get an empty cross-attention cache, so they cannot see the source. Keep the first call's "
        "present.N.encoder outputs, and feed those at every later step"
    )

    def rewritten(self, feeds: Mapping[str, Array]) -> Mapping[str, Array]:
        session = self.model.decoder.later.session
        assert isinstance(session, BoundSession)
        return {**feeds, **{name: np.zeros_like(tensor) for name, tensor in session.cross_cache.items()}}


@dataclass(frozen=True)
class Reproduction:
    pitfall: str | None
    description: str
    prompt_length: int
    steps: int
    #: The largest distance of the saved rows from the bug's, and from a correct loop's.
    distance: float
    distance_from_correct: float


@dataclass(frozen=True, eq=False)
class Replay:
    """A loop's first steps: it read `prompt`, saved `rows[0]`, fed `tokens[0]`, saved `rows[1]`, and so on."""

    model: Model
    prompt: Sequence[int]
    tokens: Sequence[int]
    rows: Sequence[Floats]
    #: Ids that the loop is known to pad with.
    pads: Sequence[int] = ()
    #: For each padding id, masked or not: the length that fits the first row best, and its row. Copies share it.
    best_padding: dict[tuple[int, bool], tuple[int, Floats]] = field(default_factory=dict)

    def reproductions(self, may_be_another_prompt: bool) -> Iterator[Reproduction]:
        """`may_be_another_prompt`: the loop's own ids are not known, so it may have built the prompt wrongly."""
        return self._matching(self._bugs(may_be_another_prompt))

    def padding_reproductions(self) -> Iterator[Reproduction]:
        return self._matching(self._padding_bugs())

    def _matching(self, bugs: Iterator[_Bug]) -> Iterator[Reproduction]:
        errors = self._errors
        # A row with too few finite numbers is infinitely far from every bug's, and so shows none of them.
        if not 5 * _ROUNDING <= max(errors) < np.inf:
            return
        for pitfall, description, rows in bugs:
            if (distance := self._fit(rows)) is not None:
                yield Reproduction(pitfall, description, len(self.prompt), len(self.rows), distance, max(errors))

    @lazy
    def _prefilled(self) -> tuple[ModelContext, Floats]:
        context = self.model.start()
        return context, context.feed(self.prompt).logits[0, -1]

    @lazy
    def _errors(self) -> list[float]:
        """The distance of each saved row from a correct loop's."""
        return [
            rms_distance(*pair) for pair in zip(self._after_prefill(CachedLoop(self.model)), self.rows, strict=True)
        ]

    def _fit(self, rows: Iterator[Floats]) -> float | None:
        """The largest distance of these rows from the saved ones, or None as soon as one is too far."""
        distances: list[float] = []
        try:
            for row, saved in zip(rows, self.rows, strict=True):
                distances.append(rms_distance(row, saved))
                if not distances[-1] <= _LEFT_OVER * max(self._errors):
                    return None
        except PlaygroundError:  # This graph refuses the bug's inputs, so the user's loop would have failed too.
            return None
        # One large difference must not excuse the others: each row has to be explained.
        noise = max(_ROUNDING, 4 * min(distances))
        is_each_explained = all(
            left <= max(noise, _LEFT_OVER * error) for left, error in zip(distances, self._errors, strict=True)
        )
        # The rows after any lone token are alike, so there only rounding may be left.
        is_lookalike = len(self.prompt) == 1 and distances[0] > 5 * _ROUNDING
        return max(distances) if is_each_explained and not is_lookalike else None

    def _bugs(self, may_be_another_prompt: bool) -> Iterator[_Bug]:
        is_prompt_right = self._errors[0] <= _LEFT_OVER * max(self._errors)
        forms = list(_model_call_forms(self.model))
        # A bug in the cached steps leaves the prompt's row as it should be.
        for name, description, loop in forms:
            if isinstance(loop, CachedLoop) and is_prompt_right:
                yield name, description, self._after_prefill(loop)
        for name, description, loop in forms:
            if not isinstance(loop, CachedLoop):
                yield name, description, self._from_the_start(loop, self.prompt)
        if is_prompt_right:
            yield from self._trimmed_caches()
            return
        yield from self._padding_bugs()
        if may_be_another_prompt and not (self.model.source or self.model.tokenizer.is_ids_only):
            for name, description, ids in faulty_prompts(self.model.tokenizer, list(self.prompt)):
                yield name, description, self._from_the_start(Loop(self.model), ids)

    def _trimmed_caches(self) -> Iterator[_Bug]:
        """The first wrong step shows the limit. If that is the first of all, the usual limits are tried too."""
        noise = max(_ROUNDING, 4 * self._errors[0])
        step = next(step for step, error in enumerate(self._errors) if error > noise)
        most = len(self.prompt) + step - 2
        usual = [2**power for power in range(2, most.bit_length())] if step == 1 else []
        for kept in dict.fromkeys([most, *usual] if most else []):
            for counts_slots in (False, True) if self.model.can("positions") else (False,):
                loop = _TrimsTheCache(self.model, kept, counts_slots)
                yield None, loop.description, self._after_prefill(loop)

    def _padding_bugs(self) -> Iterator[_Bug]:
        if self.model.source:  # It is the source that such a loop pads.
            return
        for pad in dict.fromkeys([*self.pads, *self.model.eos_ids[:2], 0]):
            description = f"{PADDED_POSITION.variants[0].description}, whose padding is id {pad}"
            for is_masked in (False, True):
                yield PADDED_POSITION.id, description, self._padded(pad, is_masked)
            if "positions" not in self.model.info.missing:
                # Position ids made from the mask give all padding the last real token's position, or 1, or 0.
                for position in (None, 1, 0):
                    yield PADDED_POSITION.id, description, self._padded_at(pad, position)

    def _from_the_start(self, loop: Loop, prompt: Sequence[int]) -> Iterator[Floats]:
        if isinstance(loop, CachedLoop):
            loop.stepped_tokens = 0
        context = loop.start()
        for tokens in (prompt, *([token] for token in self.tokens)):
            yield loop.next_logits(loop.forward(context, tokens))

    def _after_prefill(self, loop: CachedLoop) -> Iterator[Floats]:
        """Bugs in the later steps share one reading of the prompt, unless they need a context of their own."""
        if type(loop).start is not Loop.start:
            yield from self._from_the_start(loop, self.prompt)
            return
        context, first_row = self._prefilled
        context, loop.prefilled = context.copy(), len(self.prompt)
        yield first_row
        for token in self.tokens:
            yield loop.next_logits(loop.forward(context, [token]))

    def _padded(self, pad: int, is_masked: bool) -> Iterator[Floats]:
        """A loop that pads its text to one length at every step. The length is the one that fits the first row."""
        text = list(self.prompt)
        if (pad, is_masked) not in self.best_padding:
            longest = min(len(text) + MAX_PADDING, self.model.context_length)
            rows = model_call.padded_rows(self.model, text, pad, longest, is_masked)
            best = int(np.argmin([rms_distance(row, self.rows[0]) for row in rows]))
            self.best_padding[pad, is_masked] = len(text) + 1 + best, rows[best].copy()
        length, first_row = self.best_padding[pad, is_masked]
        yield first_row
        for token in self.tokens:
            text.append(token)
            yield model_call.padded_rows(self.model, text, pad, length, is_masked)[-1]

    def _padded_at(self, pad: int, position: int | None) -> Iterator[Floats]:
        """Masked padding at one position, or at the last real token's. Its row is then the same at any length."""
        for step in range(len(self.rows)):
            text = [*self.prompt, *self.tokens[:step]]
            place = len(text) - 1 if position is None else position
            yield model_call.padded_rows(self.model, text, pad, len(text) + 1, True, place)[-1]


def _model_call_forms(model: Model) -> Iterator[tuple[str | None, str, Loop]]:
    """Each form of a loop bug that changes how the model is called, with its pitfall and its description.

    Padding is left out, since its length has to be searched for.
    """
    has_branch = "use_cache_branch" in model.decoder.later.roles.values()
    for pitfall in PITFALLS.values():
        if pitfall.kind != "loop" or pitfall is PADDED_POSITION or (pitfall is CACHE_BRANCH_OFF and not has_branch):
            continue
        for form in pitfall.forms:
            if issubclass(form.code, Loop) and form.code.forward is not Loop.forward:
                yield pitfall.id, form.description, form.code(model)
    yield None, _SeesTheFirstToken.description, _SeesTheFirstToken(model)
    if model.source:
        yield None, _LosesTheCrossCache.description, _LosesTheCrossCache(model)


def rms_distance(one: Floats, other: Floats) -> float:
    """The root mean square of the logits' difference, less any shift of a whole row and the tokens that are cut."""
    width = min(len(one), len(other))
    with np.errstate(invalid="ignore"):
        difference = log_softmax(one[:width].astype(np.float64)) - other[:width]
    finite = difference[np.isfinite(difference)]
    return float(finite.std()) if len(finite) >= min(width, 16) else np.inf
