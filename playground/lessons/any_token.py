"""Whether a text may hold any token of the vocabulary, and so any word. Presenter mode hides such a text at first."""

import numpy as np

from playground.sampling import Outcome, Settings
from playground.sampling.settings import SAMPLING, active_stages

#: A draw among this many of the model's likeliest tokens is not a draw of just any token.
LIKELY_TOKENS = 100


def settings_allow_any_token(settings: Settings) -> bool:
    """For a sampler that is correct."""
    is_drawn = settings.strategy in SAMPLING and settings.temperature > 0 and not settings.choices
    return is_drawn and not ("top_k" in active_stages(settings) and settings.top_k <= LIKELY_TOKENS)


def outcome_allows_any_token(outcome: Outcome) -> bool:
    """For one step of a sampler that may not do what its settings say."""
    if outcome.context.settings.choices:
        return False
    return bool(np.count_nonzero(outcome.probs) > np.count_nonzero(outcome.probs[outcome.raw.best(LIKELY_TOKENS)]))
