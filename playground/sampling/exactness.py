"""Whether the listed tokens of a distribution settle what the sampler does with the whole of it.

The stages are followed one by one with two groups of tokens. A known token has the logit that it would have with the
whole distribution. For the rest, which start as the unlisted ones, there are only bounds: a ceiling on each logit, and
the least and the most that they weigh together. The result is exact once a cut surely removes all the rest, or if no
stage has disturbed them. An exact tie between a listed and an unlisted token is taken to go to the listed one.
"""

from collections.abc import Callable

import numpy as np

from playground.sampling.constraints.constraint import NOUNS
from playground.sampling.distribution import Distribution
from playground.sampling.formatting import percent, plural
from playground.sampling.maths import Floats, Mask, descending, top_mask
from playground.sampling.presets import COUNTED_PENALTIES, Engine
from playground.sampling.settings import STAGES
from playground.sampling.stage import SamplerContext, StageResult
from playground.sampling.stages.cuts import COLDEST, xtc_coin


def why_estimate(raw: Distribution, context: SamplerContext, is_faulty: bool = False) -> str | None:
    """A sentence on why the result of the stages in `context.earlier` is only an estimate. None if it is exact."""
    if raw.caveat:
        return raw.caveat
    logits = context.earlier[-1].logits if context.earlier else raw.logits
    for token, guess in raw.guessed.items():
        if logits[token] > -np.inf:
            return guess
    if raw.history_caveat and (penalty := next((each for each in context.earlier if each.stage.adjusts), None)):
        return f"{penalty.stage.label} depends on the model's own tokens, and {raw.history_caveat}."
    if raw.is_whole and not raw.is_logprobs:
        return None
    if is_faulty:
        return "What a bug does can depend on every one of the model's own logits, and those are not known."
    bounds = _Bounds(raw)
    with np.errstate(all="ignore"):
        for place, result in enumerate(context.earlier):
            bounds.follow(result, context.after(context.earlier[:place]))
    reason = bounds.lost or bounds.doubt
    return reason and f"{reason[0].upper()}{reason[1:]}."


def reads_sign(stage: str, engine: Engine) -> bool:
    """Whether the stage treats negative logits differently, so that log-probabilities cannot stand in for them."""
    is_counted = stage in COUNTED_PENALTIES
    return stage == "repetition_penalty" or (is_counted and engine.adds_below_zero)


def _log_sum(logits: Floats) -> float:
    best = float(logits.max(initial=-np.inf))
    return best + float(np.log(np.exp(logits - best).sum())) if np.isfinite(best) else best


class _Bounds:
    """What is certain after each stage. `least` and `most` are logarithms, on the scale of the logits."""

    def __init__(self, raw: Distribution) -> None:
        self.is_logprobs = raw.is_logprobs
        self.known: Mask = raw.logits > -np.inf
        self.ceiling = raw.ceiling
        self.least, self.most = -np.inf, -np.inf if raw.is_whole else np.inf
        #: Why the result so far is an estimate. A later cut may still settle it.
        self.doubt: str | None = None
        #: Why the result is an estimate, whatever follows.
        self.lost: str | None = None
        #: Min-p removed an unknown mass, which one engine's top-p goes on counting.
        self.min_p_was_unsure = False
        self.listed = plural(len(raw.logits if raw.listed is None else raw.listed), "listed token")
        self.rest = "the unlisted tokens" + (f" ({percent(raw.unlisted)} in all)" if raw.unlisted else "")
        if raw.unlisted is None:
            self.doubt = f"the logits of {self.listed} do not tell how much probability the others hold"
        elif not raw.is_whole:
            self.least, self.most = (float(np.log(mass)) if mass else -np.inf for mass in raw.unlisted_bounds)

    def follow(self, result: StageResult, context: SamplerContext) -> None:
        if self.lost:
            return
        if result.name not in STAGES:
            self._follow_extra(result)
        elif result.stage.adjusts:
            self._follow_penalty(result, context)
        elif self.ceiling == -np.inf:
            if result.name == "top_p" and self.min_p_was_unsure and context.engine.top_p_ignores_min_p:
                self.lost = f"{result.stage.title} counts what min-p removed from {self.rest}, which is not known"
        else:
            _CUTS.get(result.name, _Bounds._follow_other)(self, result, context)
        self.known &= result.logits > -np.inf

    def _follow_extra(self, result: StageResult) -> None:
        if self.ceiling > -np.inf:
            self.lost = self.doubt or f"{result.stage.label} cannot be run on {self.rest}"
        elif self.is_logprobs and result.name not in NOUNS:  # A constraint's mask reads no values.
            self.lost = f"{result.stage.label} was given log-probabilities in place of the model's logits"

    def _follow_penalty(self, result: StageResult, context: SamplerContext) -> None:
        stage = result.stage
        is_repetition = stage.name == "repetition_penalty"
        is_signed = reads_sign(stage.name, context.engine)
        if is_signed and self.is_logprobs:
            seen = np.zeros_like(self.known)
            seen[context.recent if is_repetition else context.counted] = True
            if (seen if self.ceiling > -np.inf else seen & self.known).any():
                reason = f"{stage.title} depends on the model's own logits, and only log-probabilities are known"
                self._doubt(reason, result.before, seen)
                if not is_repetition or stage.value < 1:
                    self.lost = reason
        elif self.ceiling > -np.inf:
            # A penalty treats each token by itself, so trying it on the ceiling bounds what it does to the rest.
            level = self.ceiling if self.ceiling < np.inf else 0.0
            moves = (stage.run(np.full(len(self.known), level), stage.value, context) - level)[~self.known]
            if moves.any() or (is_signed and len(context.history)):
                lift = max(float(moves.max(initial=0)), 0)
                verb = "lift" if lift else "lower"
                self._doubt(f"{stage.title} can {verb} some of {self.rest}, whose values are not known", result.before)
                self.ceiling += lift
                self.most = np.inf if is_signed else self.most + lift
                if is_signed and not is_repetition:
                    self.lost = self.doubt

    def _follow_temperature(self, result: StageResult, context: SamplerContext) -> None:
        temperature = context.engine.floored(result.stage.value)
        if temperature < COLDEST:
            self._keep_best(1, result, f"the likeliest token may be one of {self.rest}")
            return
        self._doubt(f"what {self.rest} hold at {result.stage.title} depends on how they share it", result.before)
        # Sharpening leaves the most weight when it all lies at the ceiling. Flattening has no such bound.
        is_bounded = temperature <= 1 and np.isfinite(self.most)
        self.most = self.most + self.ceiling * (1 / temperature - 1) if is_bounded else np.inf
        self.ceiling /= temperature

    def _follow_top_k(self, result: StageResult, context: SamplerContext) -> None:
        self._keep_best(result.stage.value, result, self._reaches_past(result))

    def _follow_top_p(self, result: StageResult, context: SamplerContext) -> None:
        p, logits = result.stage.value, result.before
        fewest, is_clear = 1, False
        if not (context.engine.top_p_ignores_min_p and context.result_of("min_p")):
            known_weight = _log_sum(logits[self.known])
            leaders = descending(logits[self._leaders(logits)])
            held = np.cumsum(np.exp(leaders - known_weight))
            lightest, heaviest = (1 + np.exp(weight - known_weight) for weight in (self.least, self.most))
            fewest = int(np.count_nonzero(held < p * lightest - 1e-9)) + 1
            is_clear = p == 0 or fewest == int(np.count_nonzero(held <= p * heaviest + 1e-9)) + 1
        if is_clear:
            self._keep_best(fewest, result, self._reaches_past(result))
        else:
            surely_kept = self._leaders(logits) & top_mask(np.where(self.known, logits, -np.inf), fewest)
            self._doubt(self._reaches_past(result), logits, ~surely_kept)

    def _follow_min_p(self, result: StageResult, context: SamplerContext) -> None:
        leaders = self._leaders(result.before)
        self.min_p_was_unsure = self.doubt is not None
        if leaders.any() and result.before[leaders].max() + np.log(result.stage.value) > self.ceiling + 1e-9:
            self._settle()
        else:
            self._doubt(self._reaches_past(result), result.before, ~leaders)

    def _follow_epsilon(self, result: StageResult, context: SamplerContext) -> None:
        if self._all_below(result.stage.value, result.before) and self._leaders(result.before).any():
            self._settle()
        else:
            self._follow_other(result, context)

    def _follow_xtc(self, result: StageResult, context: SamplerContext) -> None:
        if xtc_coin(context) < result.stage.value and not self._all_below(
            context.settings.xtc_threshold, result.before
        ):
            self._follow_other(result, context)

    def _follow_other(self, result: StageResult, context: SamplerContext) -> None:
        self.lost = self.doubt or f"{result.stage.title} depends on the value of each of {self.rest}"

    def _leaders(self, logits: Floats) -> Mask:
        """The known tokens that no unknown token can outrank."""
        return self.known & (logits >= self.ceiling - 1e-12)

    def _all_below(self, prob: float, logits: Floats) -> bool:
        """Whether every probability is known well enough to say that none of the rest reaches `prob`."""
        total = np.logaddexp(_log_sum(logits[self.known]), self.least)
        return self.doubt is None and bool(np.exp(self.ceiling - total) < prob * (1 - 1e-9))

    def _keep_best(self, count: int, result: StageResult, reason: str) -> None:
        leaders = self._leaders(result.before)
        if np.count_nonzero(leaders) >= count:
            self._settle()
        else:
            self._doubt(reason, result.before, ~leaders)

    def _reaches_past(self, result: StageResult) -> str:
        return f"{result.stage.title} may keep tokens beyond the {self.listed}"

    def _settle(self) -> None:
        self.ceiling = self.least = self.most = -np.inf
        self.doubt = None

    def _doubt(self, reason: str, logits: Floats, tokens: Mask | None = None) -> None:
        """Mark `tokens` as unknown, and drop the lower bound on the total weight of the unknown tokens."""
        self.doubt = self.doubt or reason
        self.least = -np.inf
        if tokens is not None:
            joining = logits[tokens & self.known]
            self.ceiling = max(self.ceiling, float(joining.max(initial=-np.inf)))
            self.most = float(np.logaddexp(self.most, _log_sum(joining)))
            self.known &= ~tokens


_CUTS: dict[str, Callable[[_Bounds, StageResult, SamplerContext], None]] = {
    "temperature": _Bounds._follow_temperature,
    "top_k": _Bounds._follow_top_k,
    "top_p": _Bounds._follow_top_p,
    "min_p": _Bounds._follow_min_p,
    "epsilon_cutoff": _Bounds._follow_epsilon,
    "xtc_probability": _Bounds._follow_xtc,
}
