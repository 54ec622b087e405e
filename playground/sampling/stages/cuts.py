"""Temperature, and the stages that cut unlikely tokens.

Every stage takes logits, its setting and the context, and returns new logits in the same order. None changes its input.
"""

import numpy as np
from numpy.typing import NDArray

from playground.sampling.draw import random_number
from playground.sampling.maths import Floats, descending, entropy, log_softmax, rough_weights, softmax, top_mask
from playground.sampling.stage import SamplerContext

# Sums within this of a threshold count as on it, so that 0.5 + 0.3 reaches 0.8 as it does on paper.
ROUNDING = 1e-12
# Below this a temperature is taken as 0: the division could overflow, and the result is greedy anyway.
COLDEST = 1e-30
# More than float32 can move a weight that matters, as a share of it: 1e-6 from the logit and 3e-7 from the exponential.
_FLOAT32_ERROR = 2e-6
_QUICK_TO_SORT = 1024


def keep(logits: Floats, mask: NDArray[np.bool_]) -> Floats:
    return np.where(mask, logits, -np.inf)


def temperature(logits: Floats, t: float, context: SamplerContext) -> Floats:
    t = context.engine.floored(t)
    if t < COLDEST:
        return keep(logits, top_mask(logits, 1))
    return logits / t


def top_k(logits: Floats, k: int, context: SamplerContext) -> Floats:
    best = top_mask(logits, k)
    if context.engine.top_k_keeps_ties:
        best = logits >= logits[best].min()
    return keep(logits, best)


def top_p(logits: Floats, p: float, context: SamplerContext) -> Floats:
    """Nucleus sampling (Holtzman et al. 2020): the fewest best tokens that hold p of the probability."""
    if (nucleus := _clear_nucleus(logits, p / share_left(context))) is not None:
        return nucleus
    mass = np.cumsum(descending(top_p_probs(logits, context)))
    short = mass <= p + ROUNDING if context.engine.top_p_must_exceed else mass < p - ROUNDING
    return keep(logits, top_mask(logits, int(np.count_nonzero(short)) + 1))


def _clear_nucleus(logits: Floats, p: float) -> Floats | None:
    """Top-p in float32 and without a full sort, which is several times quicker. None if rounding could matter."""
    if p >= 1 or len(logits) <= _QUICK_TO_SORT:
        return None
    weights = rough_weights(logits)
    total = float(weights.sum(dtype=np.float64))
    # All the tokens below this floor together hold less than 1 - p, so the nucleus lies among the others.
    contenders = (weights >= total * (1 - p) / len(logits)).nonzero()[0]
    weights = weights.take(contenders)
    ranked = descending(weights)
    mass = ranked.cumsum(dtype=np.float64)
    # A sum of p is furthest off if all its weights err one way and all the others the other way.
    margin = 2 * _FLOAT32_ERROR * p * (1 - p) + 1e-9
    last = int(mass.searchsorted((p - margin) * total))
    if last == len(mass) or mass[last] < (p + margin) * total:
        return None
    nucleus = contenders.compress(weights >= ranked[last] * (1 - _FLOAT32_ERROR))
    nucleus = nucleus[top_mask(logits[nucleus], last + 1)]  # Several may be level with the last in float32.
    result = np.full_like(logits, -np.inf)
    result[nucleus] = logits[nucleus]
    return result


def top_p_probs(logits: Floats, context: SamplerContext) -> Floats:
    """The probabilities that top-p adds up."""
    return softmax(logits) * share_left(context)


def share_left(context: SamplerContext) -> float:
    """The total of the probabilities that top-p adds up: 1, unless the engine does not renormalise after min-p."""
    after_min_p = context.result_of("min_p")
    return 1 - after_min_p.mass_removed if after_min_p and context.engine.top_p_ignores_min_p else 1.0


def min_p(logits: Floats, p: float, context: SamplerContext) -> Floats:
    """Tokens at least p times as likely as the best one (Nguyen et al. 2025)."""
    return keep(logits, logits >= logits.max() + np.log(p) - ROUNDING)


def typical_p(logits: Floats, p: float, context: SamplerContext) -> Floats:
    """The tokens whose surprisal is nearest the entropy, until they hold p (Meister et al. 2023)."""
    distance = atypicality(logits)
    nearest_first = np.argsort(distance)
    mass = np.cumsum(softmax(logits)[nearest_first])
    last = nearest_first[min(int(np.count_nonzero(mass < p - ROUNDING)), len(logits) - 1)]
    return keep(logits, distance <= distance[last])


def atypicality(logits: Floats) -> Floats:
    return np.abs(-log_softmax(logits) - entropy(softmax(logits)))


def epsilon_cutoff(logits: Floats, epsilon: float, context: SamplerContext) -> Floats:
    """Tokens with a probability of at least epsilon, and always the best one (Hewitt et al. 2022)."""
    return keep(logits, (softmax(logits) >= epsilon - ROUNDING * epsilon) | (logits == logits.max()))


def eta_cutoff(logits: Floats, eta: float, context: SamplerContext) -> Floats:
    """An epsilon that falls as the entropy rises (Hewitt et al. 2022)."""
    return epsilon_cutoff(logits, eta_threshold(logits, eta), context)


def eta_threshold(logits: Floats, eta: float) -> float:
    return min(eta, float(np.sqrt(eta) * np.exp(-entropy(softmax(logits)))))


def top_n_sigma(logits: Floats, n: float, context: SamplerContext) -> Floats:
    """Tokens within n standard deviations of the best logit (Tang et al. 2024)."""
    return keep(logits, logits >= sigma_threshold(logits, n))


def sigma_threshold(logits: Floats, n: float) -> float:
    return float(logits.max() - n * logits[logits > -np.inf].std())


def xtc(logits: Floats, probability: float, context: SamplerContext) -> Floats:
    """Exclude top choices: at random positions, cut every token above the threshold except the least likely of them."""
    if xtc_coin(context) >= probability:
        return logits
    likely = int(np.count_nonzero(softmax(logits) >= context.settings.xtc_threshold))
    return keep(logits, ~top_mask(logits, min(likely, int(np.count_nonzero(logits > -np.inf))) - 1))


def xtc_coin(context: SamplerContext) -> float:
    return random_number(context.settings.seed or 0, len(context.history), "xtc")
