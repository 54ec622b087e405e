"""Whether a seed decides the text: the same seed must repeat it, and another must change it."""

import numpy as np

from playground.diagnosis.doctor.server.endpoint import Completion, Endpoint
from playground.diagnosis.doctor.server.observations import Observations, list_difference, same_tokens
from playground.diagnosis.doctor.server.report import NOT_TESTABLE, ODDS_TO_ACCUSE, ODDS_TO_CLEAR, SettingResult

_TOKENS = 32

FIXED_SEED = SettingResult(
    "ignored", "Two seeds gave the same sampled text. The server has a fixed seed, or answers from a cache."
)


def check_seed(endpoint: Endpoint, prompt: str, seed: int) -> SettingResult:
    # The other seed goes first, so that both of the pair find the prompt in the KV cache and are rounded alike.
    other = endpoint.write(prompt, {"seed": seed + 1}, seed, _TOKENS)
    # The lengths differ, so that a cache of whole requests cannot answer the second.
    first, second = (endpoint.write(prompt, {"seed": seed}, seed, _TOKENS + more) for more in (0, 1))
    odds = _odds_against_repeat(first, endpoint.listed)
    if _is_repeated(first, other):
        is_greedy = not Observations.of(first, endpoint.listed).passed_over.any()
        if odds >= ODDS_TO_ACCUSE and not is_greedy:
            return FIXED_SEED
    elif _is_repeated(first, second):
        if odds >= ODDS_TO_CLEAR:
            count = len(first.positions)
            return SettingResult(
                "honoured", f"One seed gave the same {count} tokens twice, and another did not.", count
            )
    elif same_tokens(first, second) == min(len(first.positions), len(second.positions)):
        return SettingResult(NOT_TESTABLE, "One seed gave two texts, but the server lists no token where they differ.")
    elif list_difference(first, second) > 1e-6:
        return SettingResult(
            NOT_TESTABLE, "One seed gave two texts, but the server's probabilities varied too, which may be the cause."
        )
    else:
        count = same_tokens(first, second) + 1
        return SettingResult(
            "ignored", f"One seed gave two texts from the same probabilities, at token {count}.", count
        )
    return SettingResult(NOT_TESTABLE, "The texts were so predictable that they could have matched without a seed.")


def _is_repeated(first: Completion, second: Completion) -> bool:
    """A second text that is empty, or ends sooner, repeats nothing."""
    return 0 < len(first.positions) == same_tokens(first, second)


def _odds_against_repeat(completion: Completion, listed: int) -> float:
    """Against drawing this text again by chance, at whichever temperature suits it best, after a cut to the list."""
    seen = Observations.of(completion, listed)
    scores = -seen.gaps / np.array([0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5])[:, None, None]
    logprobs = scores - np.logaddexp.reduce(scores, axis=2, keepdims=True)
    return float(np.exp(min(-logprobs[:, np.arange(len(seen)), seen.drawn].sum(axis=1).max(), 100)))
