"""Why a stage did what it did to one token: a clause with the real numbers, whether the token stayed or not."""

import numpy as np

from playground.sampling.formatting import number, percent, plural, precise_percent
from playground.sampling.maths import above, bits, entropy, log_softmax, rank, rough_weights
from playground.sampling.stage import TokenAtStage
from playground.sampling.stages import cuts, penalties


def temperature(case: TokenAtStage) -> str:
    """Only a temperature of 0 cuts."""
    return f"only the best token stays, and it ranks {rank(case.result.before, case.token):,}"


def top_k(case: TokenAtStage) -> str:
    place = rank(case.result.before, case.token)
    tie = ", but ties with the last token kept" if place > case.value and not case.is_cut else ""
    return f"it ranks {place:,}{tie}"


def top_p(case: TokenAtStage) -> str:
    ahead = above(case.result.before, case.token)
    count = int(np.count_nonzero(ahead))
    if count == 0:
        return "the best token always stays"
    weights = rough_weights(case.result.before)
    mass = float(weights[ahead].sum(dtype=np.float64) / weights.sum(dtype=np.float64)) * cuts.share_left(case.context)
    holders = "the token above it" if count == 1 else f"the {count:,} tokens above it"
    hold = "holds" if count == 1 else "hold"
    return f"{holders} already {hold} {percent(mass)}" if case.is_cut else f"{holders} {hold} only {percent(mass)}"


def min_p(case: TokenAtStage) -> str:
    best = float(case.result.probs_before.max())
    threshold = f"{precise_percent(case.value * best)}, which is {case.value:g} × the best token's {percent(best)}"
    return f"its {_beside(case.prob, case.value * best)} {case.against(threshold)}"


def typical_p(case: TokenAtStage) -> str:
    distance = cuts.atypicality(case.result.before)
    nearer = distance < distance[case.token]
    surprisal = bits(-float(log_softmax(case.result.before)[case.token]))
    return (
        f"its surprisal is {surprisal:.2f} bits against an entropy of {bits(entropy(case.result.probs_before)):.2f}, "
        f"and the more typical tokens ({np.count_nonzero(nearer):,}) {'already hold' if case.is_cut else 'hold only'} "
        f"{percent(case.result.probs_before[nearer].sum())}"
    )


def epsilon_cutoff(case: TokenAtStage) -> str:
    return _against_floor(case, case.value)


def eta_cutoff(case: TokenAtStage) -> str:
    return _against_floor(case, cuts.eta_threshold(case.result.before, case.value))


def _against_floor(case: TokenAtStage, floor: float) -> str:
    if case.prob < floor and not case.is_cut:
        return "the best token always stays"
    return f"its {_beside(case.prob, floor)} {case.against(f'the floor of {precise_percent(floor)}')}"


def _beside(prob: float, threshold: float) -> str:
    """The probability as text, with more digits if "<0.001%" would hide which side of the threshold it is on."""
    return percent(prob) if percent(threshold) == precise_percent(threshold) else precise_percent(prob)


def top_n_sigma(case: TokenAtStage) -> str:
    logits = case.result.before
    threshold = f"{number(cuts.sigma_threshold(logits, case.value))}, {case.value:g}σ under the best logit"
    return f"its logit {number(logits[case.token])} {case.against(threshold)}"


def xtc(case: TokenAtStage) -> str:
    coin, threshold = cuts.xtc_coin(case.context), percent(case.context.settings.xtc_threshold)
    if coin >= case.value:
        return f"the coin came up {coin:.2f}, so nothing is excluded at this position"
    if case.is_cut:
        return f"the coin came up {coin:.2f}, and both its {percent(case.prob)} and a weaker token reach {threshold}"
    if case.prob < case.context.settings.xtc_threshold:
        return f"its {percent(case.prob)} is under the threshold of {threshold}"
    return f"it is the weakest token that reaches {threshold}"


def logit_bias(case: TokenAtStage) -> str:
    return "it is banned" if case.is_cut else case.moved


def repetition_penalty(case: TokenAtStage) -> str:
    return f"it is already in the text, so {case.moved}"


def counted_penalty(case: TokenAtStage) -> str:
    return f"it is counted {plural(int(np.count_nonzero(case.context.counted == case.token)), 'time')}, so {case.moved}"


def dry(case: TokenAtStage) -> str:
    length = penalties.repeat_lengths(case.context).get(case.token, 0)
    return f"it would extend a repeat of {plural(length, 'token')}, so {case.moved}"


def no_repeat_ngram(case: TokenAtStage) -> str:
    return f"it would complete a run of {plural(case.value, 'token')} that is already in the text"


def min_new_tokens(case: TokenAtStage) -> str:
    return f"it would end the text after {plural(len(case.context.history) - case.context.prompt_length, 'new token')}"


def min_length(case: TokenAtStage) -> str:
    return f"it would end the text at {plural(len(case.context.history), 'token')}"
