"""The known mistakes in how a loop calls the model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from playground.diagnosis.compare.difference import ROUNDING
from playground.diagnosis.compare.saved_logits.experiment import LEFT_OVER, Mistake, Steps, rms_distance
from playground.diagnosis.report import Finding, capitalised
from playground.diagnosis.token_text import labelled
from playground.errors import PlaygroundError
from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.bugs.encoder_decoder import CACHE_BRANCH_OFF
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION, padded_rows
from playground.lessons.pitfalls.cached_loop import CachedLoop, WritesTheFeeds
from playground.lessons.pitfalls.loop import Loop
from playground.models import Model
from playground.models.encoder_decoder.sessions import BoundSession
from playground.models.runtime.session import Array
from playground.sampling.maths import Floats

#: Padding is tried at lengths up to this.
MAX_PADDING = 128


def known_bugs(steps: Steps) -> Iterator[Mistake]:
    model, is_prompt_right = steps.model, steps.errors[0] <= LEFT_OVER * steps.error
    for name, description, loop in _faulty_loops(model):
        if is_prompt_right or not isinstance(loop, CachedLoop):  # A cached step's bug spares the prompt's row.
            yield _bug(name, description, steps.run(loop))
    if is_prompt_right:
        for trimming in _trimmed_caches(steps):
            yield _bug(None, trimming.description, steps.run(trimming))


def paddings(step: Steps, pads: Sequence[int] = ()) -> Iterator[Mistake]:
    """For the first row alone, since what a loop reads after its padded prompt depends on much else.

    `pads` are ids that the loop is known to pad with.
    """
    model, length = step.model, len(step.prompt)
    longest = min(length + MAX_PADDING, model.context_length)
    ways: list[tuple[int, bool, int | None]] = [(longest, False, None), (longest, True, None)]
    if model.can("positions"):
        # Position ids made from the mask give all padding the last real token's position, or 1, or 0. Its row is
        # then the same at any length.
        ways += [(length + 1, True, position) for position in (length - 1, 1, 0)]
    for pad in dict.fromkeys([*pads, *model.eos_ids[:2], 0]):
        description = f"{PADDED_POSITION.variants[0].description}, which ends in {labelled(model.tokenizer, pad)}"
        for way in ways:
            with suppress(PlaygroundError):
                row = min(padded_rows(model, step.prompt, pad, *way), key=lambda row: rms_distance(row, step.rows[0]))
                yield _bug(PADDED_POSITION.id, description, [row])


def _bug(pitfall: str | None, description: str, rows: Iterable[Floats]) -> Mistake:
    fix, expected = PITFALLS[pitfall].fix if pitfall else "", "the model's logits for the loop's text"
    return Finding(f"{capitalised(description)}.", id=pitfall, fix=fix, expected=expected), rows


def _faulty_loops(model: Model) -> Iterator[tuple[str | None, str, Loop]]:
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


def _trimmed_caches(steps: Steps) -> Iterator["_TrimsTheCache"]:
    """The first wrong step shows the limit. If that is the first of all, the usual limits are tried too."""
    noise = max(ROUNDING, 4 * steps.errors[0])
    step = next(step for step, error in enumerate(steps.errors) if error > noise)
    most = len(steps.prompt) + step - 2
    usual = [2**power for power in range(2, most.bit_length())] if step == 1 else []
    for kept in dict.fromkeys([most, *usual] if most else []):
        for counts_slots in (False, True) if steps.model.can("positions") else (False,):
            yield _TrimsTheCache(steps.model, kept, counts_slots)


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
