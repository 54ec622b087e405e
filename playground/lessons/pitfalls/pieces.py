"""The pieces of a sampler that bugs live in, written for reading and not for speed.

A bug is a subclass that overrides one method. So a lesson's diff is that method against the one here, and two bugs in
one piece combine by inheritance. Tests hold every piece equal to its stage in `playground.sampling`.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from playground.sampling import CORRECT, SPECS, STAGES, SamplerHooks
from playground.sampling.draw import random_number
from playground.sampling.maths import Floats, Ids, descending, softmax, top_ids, top_mask
from playground.sampling.presets import COUNTED_PENALTIES
from playground.sampling.stage import SamplerContext, StageFunction
from playground.sampling.stages import cuts
from playground.sampling.stages.cuts import COLDEST, ROUNDING, keep


class Piece:
    """Part of a sampler or of a decode loop."""

    #: It runs only while one of these settings is on. None if it always runs.
    runs_with: ClassVar[tuple[str, ...] | None] = None
    #: It acts after the last stage, so that stage's logits do not show it.
    is_in_the_draw: ClassVar[bool] = False

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        """The sampler with this piece in its place."""
        return hooks


def _with_stages(hooks: SamplerHooks, **stages: StageFunction) -> SamplerHooks:
    return replace(hooks, stages={**hooks.stages, **stages})


def _nan_on_overflow(function: Callable[..., Floats], *arguments: Any) -> Floats:
    """Call a stage. If its best logit is not finite, return NaN for every token, as softmax would."""
    with np.errstate(all="ignore"):
        logits = function(*arguments)
    return logits if np.isfinite(logits.max()) else np.full_like(logits, np.nan)


def skip_stages_on_nan(hooks: SamplerHooks) -> SamplerHooks:
    """Once the logits are NaN, skip the remaining stages, which cannot take it, so that NaN reaches the draw."""

    def wrap(run: StageFunction) -> StageFunction:
        return lambda logits, value, context: logits if np.isnan(logits[0]) else run(logits, value, context)

    return _with_stages(hooks, **{name: wrap(hooks.stages.get(name, stage.run)) for name, stage in STAGES.items()})


class History(Piece):
    runs_with = tuple(name for name, stage in STAGES.items() if stage.adjusts and name != "logit_bias")

    def remembered(self, prompt: Ids, output: Ids) -> tuple[Ids, Ids]:
        return prompt, output

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def remember(context: SamplerContext) -> SamplerContext:
            prompt, output = self.remembered(
                context.history[: context.prompt_length], context.history[context.prompt_length :]
            )
            return replace(context, history=np.concatenate([prompt, output]), prompt_length=len(prompt))

        return replace(hooks, remember=remember)


class RepetitionPenalty(Piece):
    runs_with = ("repetition_penalty",)

    def penalise(self, logit: float, penalty: float) -> float:
        if logit < 0:
            return logit * penalty
        return logit / penalty

    def repetition_penalty(self, logits: Floats, penalty: float, context: SamplerContext) -> Floats:
        logits = logits.copy()
        for token in set(context.recent):
            logits[token] = self.penalise(logits[token], penalty)
        return logits

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        return _with_stages(hooks, repetition_penalty=partial(_nan_on_overflow, self.repetition_penalty))


class CountedPenalties(Piece):
    runs_with = COUNTED_PENALTIES
    stages: ClassVar[tuple[str, ...]] = COUNTED_PENALTIES

    def penalise(self, logits: Floats, amounts: Floats) -> Floats:
        return logits - amounts

    def frequency_penalty(self, logits: Floats, penalty: float, context: SamplerContext) -> Floats:
        return self.penalise(logits, penalty * np.bincount(context.counted, minlength=len(logits)))

    def presence_penalty(self, logits: Floats, penalty: float, context: SamplerContext) -> Floats:
        return self.penalise(logits, penalty * (np.bincount(context.counted, minlength=len(logits)) > 0))

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        return _with_stages(hooks, **{name: getattr(self, name) for name in self.stages})


class Temperature(Piece):
    runs_with = ("temperature",)

    def scale(self, logits: Floats, t: float) -> Floats:
        return logits / t

    def temperature(self, logits: Floats, t: float) -> Floats:
        if t < COLDEST:  # 0 means greedy
            return keep(logits, top_mask(logits, 1))
        return self.scale(logits, t)

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def stage(logits: Floats, t: float, context: SamplerContext) -> Floats:
            t = context.engine.floored(t)
            # The chain writes the greedy strategy as temperature 0, but a real greedy loop divides by nothing.
            if context.settings.strategy == "greedy":
                return cuts.temperature(logits, t, context)
            # A token that was cut stays cut, though -inf times 0 is NaN.
            return _nan_on_overflow(lambda: keep(self.temperature(logits, t), logits > -np.inf))

        return _with_stages(hooks, temperature=stage)


class TopK(Piece):
    runs_with = ("top_k",)

    def last_place(self, k: int) -> int:
        """The place of the last token that stays."""
        return k - 1  # the best token is in place 0

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def stage(logits: Floats, k: int, context: SamplerContext) -> Floats:
            return cuts.top_k(logits, max(self.last_place(k), 0) + 1, context)

        return _with_stages(hooks, top_k=stage)


class TopP(Piece):
    runs_with = ("top_p",)

    def measure(self, logits: Floats, context: SamplerContext) -> Floats:
        return cuts.top_p_probs(logits, context)  # a fresh softmax of the survivors

    def mass_to_keep(self, p: float) -> float:
        return p

    def nucleus_size(self, probs: Floats, p: float) -> int:
        mass = np.cumsum(descending(probs))
        short_of_p = int(np.count_nonzero(mass < p))
        return short_of_p + 1

    def top_p(self, logits: Floats, p: float, context: SamplerContext) -> Floats:
        probs = self.measure(logits, context)
        nucleus = top_mask(logits, self.nucleus_size(probs, p))
        return keep(logits, nucleus)

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def stage(logits: Floats, p: float, context: SamplerContext) -> Floats:
            # The nudge puts a sum that equals p on paper on the side where the engine has it.
            p = self.mass_to_keep(p)
            result = self.top_p(logits, p + ROUNDING if context.engine.top_p_must_exceed else p - ROUNDING, context)
            return keep(result, logits > -np.inf)

        return _with_stages(hooks, top_p=stage)


class Draw(Piece):
    """From the last stage's logits to the chance that each token really has."""

    is_in_the_draw = True

    def softmax(self, logits: Floats) -> Floats:
        logits = logits - logits.max()
        weights = np.exp(logits)
        return weights / weights.sum()

    def probabilities(self, logits: Floats) -> Floats:
        return self.softmax(logits)

    def draw_shares(self, probs: Floats, mass_kept: float) -> Floats:
        """The share of the random numbers in [0, 1) that picks each token."""
        return probs  # renormalised: the survivors fill [0, 1)

    def chances(self, probs: Floats) -> Floats:
        return probs  # token = draw(probs, random_number)

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def normalise(logits: Floats, context: SamplerContext) -> Floats:
            cut_stages = (result for result in context.earlier if not result.stage.adjusts)
            with np.errstate(all="ignore"):
                mass_kept = float(np.prod([1 - result.mass_removed for result in cut_stages]))
                probs = self.probabilities(logits).astype(np.float64)
                return self.chances(self.draw_shares(probs, mass_kept))

        return replace(hooks, normalise=normalise)


class CutsThatAreOff(Piece):
    """How many tokens top-k and top-p keep at the values that mean "keep all". No stage runs for those."""

    is_in_the_draw = True

    def top_k_count(self, k: int, vocab_size: int) -> int:
        if k == 0 or k >= vocab_size:
            return vocab_size
        return k

    def top_p_count(self, mass: Floats, p: float) -> int:
        if p >= 1:
            return len(mass)
        return int(np.argmax(mass > p)) + 1

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def normalise(logits: Floats, context: SamplerContext) -> Floats:
            k, p, count = context.settings.top_k, context.settings.top_p, len(logits)
            if np.isnan(logits[0]):
                return hooks.normalise(logits, context)
            if not 0 < k < len(logits):
                count = self.top_k_count(k, len(logits))
            if p == 1:
                count = min(count, self.top_p_count(np.cumsum(descending(softmax(logits))).clip(max=1), p))
            return hooks.normalise(keep(logits, top_mask(logits, count)), context)

        return replace(hooks, normalise=normalise)


class SortedCandidates(Piece):
    """The draw picks a place in a list of the candidates, and that place has to become a token id."""

    is_in_the_draw = True

    def candidate_ids(self, probs: Floats) -> Ids:
        return top_ids(probs, int(np.count_nonzero(probs)))

    def token_id(self, place: Ids, sorted_ids: Ids) -> Ids:
        return sorted_ids[place]

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def normalise(logits: Floats, context: SamplerContext) -> Floats:
            probs = hooks.normalise(logits, context)
            if np.isnan(probs).any():
                return probs
            ids = self.candidate_ids(probs)
            chances = np.zeros(len(probs))
            chances[self.token_id(np.arange(len(ids)), ids)] = probs[ids]
            return chances

        return replace(hooks, normalise=normalise)


class StageOrder(Piece):
    runs_with = ("repetition_penalty", "frequency_penalty", "presence_penalty", "dry_multiplier")

    def order(self, penalties: list[str], temperature_and_cuts: list[str]) -> list[str]:
        return penalties + temperature_and_cuts

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        def reorder(names: tuple[str, ...]) -> tuple[str, ...]:
            groups = {name: SPECS[name].group if name in SPECS else "extra" for name in names}
            penalties = [name for name in names if groups[name] == "penalties"]
            later = [name for name in names if groups[name] == "cuts" or name == "temperature"]
            if "cuts" not in groups.values():
                return names
            moved = iter(self.order(penalties, later))
            return tuple(next(moved) if name in penalties + later else name for name in names)

        return replace(hooks, reorder=reorder)


class SamplerInput(Piece):
    """What the sampler is given."""

    def scores(self, logits: Floats) -> Floats:
        return logits  # the sampler applies softmax itself

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        return replace(hooks, receive=lambda logits, context: self.scores(hooks.receive(logits, context)))


class RandomNumbers(Piece):
    runs_with = ()  # No single step's probabilities depend on it.

    def random_number(self, seed: int, position: int) -> float:
        return random_number(seed, position)

    def install(self, hooks: SamplerHooks) -> SamplerHooks:
        return replace(hooks, random_number=self.random_number)


#: In the order of installing.
SAMPLER_PIECES = (
    History,
    RepetitionPenalty,
    CountedPenalties,
    Temperature,
    TopK,
    TopP,
    Draw,
    CutsThatAreOff,
    SortedCandidates,
    StageOrder,
    SamplerInput,
    RandomNumbers,
)


def assemble(pieces: Collection[type[Piece]]) -> SamplerHooks:
    """The correct sampler with these pieces in it. Those of one kind are merged by inheritance."""
    hooks = CORRECT
    for kind in SAMPLER_PIECES:
        alike = [piece for piece in dict.fromkeys(pieces) if issubclass(piece, kind)]
        if alike:
            hooks = type(kind.__name__, tuple(alike), {})().install(hooks)
    return hooks if hooks is CORRECT else skip_stages_on_nan(hooks)
