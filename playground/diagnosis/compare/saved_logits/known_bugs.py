"""Running each known loop bug on a model, to find the one that gives the logits which a user saved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from playground.diagnosis.compare.difference import ROUNDING
from playground.diagnosis.compare.saved_logits.matching import Cause, rms_distance
from playground.diagnosis.prompts.check import faulty_prompts
from playground.diagnosis.report import Finding, capitalised
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.bugs.encoder_decoder import CACHE_BRANCH_OFF
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION, padded_rows
from playground.lessons.pitfalls.cached_loop import CachedLoop, WritesTheFeeds
from playground.lessons.pitfalls.loop import Loop
from playground.models import Model
from playground.models.encoder_decoder.sessions import BoundSession
from playground.models.runtime.session import Array
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats

#: Right padding is tried at every length up to this.
MAX_PADDING = 128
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


@dataclass(frozen=True, eq=False)
class Replay:
    """A loop's first steps: it read `prompt`, saved `rows[0]`, fed `tokens[0]`, saved `rows[1]`, and so on."""

    model: Model
    prompt: Sequence[int]
    tokens: Sequence[int]
    rows: Sequence[Floats]

    def known_bugs(self, may_be_another_prompt: bool) -> list[Cause]:
        """`may_be_another_prompt`: the loop's own ids are not known, so it may have built the prompt wrongly."""
        return self._causes(self._bugs(may_be_another_prompt))

    def padding(self, pads: Sequence[int] = ()) -> list[Cause]:
        """Judged by the first row, since what a loop reads after its padded prompt depends on much else.

        `pads` are ids that the loop is known to pad with.
        """
        first_step = Replay(self.model, self.prompt, (), self.rows[:1])
        return [] if self.model.source else first_step._causes(first_step._paddings(pads))  # It pads its source.

    def _causes(self, bugs: Iterator[_Bug]) -> list[Cause]:
        error, found = max(self._errors), []
        # A row with too few finite numbers is infinitely far from every bug's, and so shows none of them.
        for name, description, rows in bugs if 5 * ROUNDING <= error < np.inf else ():
            if (distance := self._fit(rows)) is not None:
                fix, expected = PITFALLS[name].fix if name else "", "the model's logits for the loop's text"
                finding = Finding(f"{capitalised(description)}.", id=name, fix=fix, expected=expected)
                steps = f"{plural(len(self.rows), 'step')} after a prompt of {plural(len(self.prompt), 'token')}"
                found.append(Cause(finding, distance, error, steps))
        return found

    @lazy
    def _errors(self) -> list[float]:
        """The distance of each saved row from a correct loop's."""
        return list(map(rms_distance, self._run(Loop(self.model), self.prompt), self.rows))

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
        noise = max(ROUNDING, 4 * min(distances))
        is_each_explained = all(
            left <= max(noise, _LEFT_OVER * error) for left, error in zip(distances, self._errors, strict=True)
        )
        # The rows after any lone token are alike, so there only rounding may be left.
        is_lookalike = len(self.prompt) == 1 and distances[0] > 5 * ROUNDING
        return max(distances) if is_each_explained and not is_lookalike else None

    def _run(self, loop: Loop, prompt: Sequence[int]) -> Iterator[Floats]:
        if isinstance(loop, CachedLoop):
            loop.stepped_tokens = 0
        context = loop.start()
        for tokens in (prompt, *([token] for token in self.tokens)):
            yield loop.next_logits(loop.forward(context, tokens))

    def _bugs(self, may_be_another_prompt: bool) -> Iterator[_Bug]:
        model, is_prompt_right = self.model, self._errors[0] <= _LEFT_OVER * max(self._errors)
        for name, description, loop in _faulty_loops(model):
            if is_prompt_right or not isinstance(loop, CachedLoop):  # A cached step's bug spares the prompt's row.
                yield name, description, self._run(loop, self.prompt)
        if is_prompt_right:
            yield from self._trimmed_caches()
        elif may_be_another_prompt and not (model.source or model.tokenizer.is_ids_only):
            for name, description, ids in faulty_prompts(model.tokenizer, list(self.prompt)):
                yield name, description, self._run(Loop(model), ids)

    def _trimmed_caches(self) -> Iterator[_Bug]:
        """The first wrong step shows the limit. If that is the first of all, the usual limits are tried too."""
        noise = max(ROUNDING, 4 * self._errors[0])
        step = next(step for step, error in enumerate(self._errors) if error > noise)
        most = len(self.prompt) + step - 2
        usual = [2**power for power in range(2, most.bit_length())] if step == 1 else []
        for kept in dict.fromkeys([most, *usual] if most else []):
            for counts_slots in (False, True) if self.model.can("positions") else (False,):
                loop = _TrimsTheCache(self.model, kept, counts_slots)
                yield None, loop.description, self._run(loop, self.prompt)

    def _paddings(self, pads: Sequence[int]) -> Iterator[_Bug]:
        length = len(self.prompt)
        longest = min(length + MAX_PADDING, self.model.context_length)
        ways: list[tuple[int, bool, int | None]] = [(longest, False, None), (longest, True, None)]
        if self.model.can("positions"):
            # Position ids made from the mask give all padding the last real token's position, or 1, or 0. Its row is
            # then the same at any length.
            ways += [(length + 1, True, position) for position in (length - 1, 1, 0)]
        for pad in dict.fromkeys([*pads, *self.model.eos_ids[:2], 0]):
            description = f"{PADDED_POSITION.variants[0].description}, whose padding is id {pad}"
            for way in ways:
                yield PADDED_POSITION.id, description, self._padded(pad, *way)

    def _padded(self, pad: int, longest: int, is_masked: bool, position: int | None) -> Iterator[Floats]:
        """The row of the padding's length that fits best."""
        rows = padded_rows(self.model, self.prompt, pad, longest, is_masked, position)
        yield min(rows, key=lambda row: rms_distance(row, self.rows[0]))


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
