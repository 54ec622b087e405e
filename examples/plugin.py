"""A sampler of your own on the page: logit-playground serve --plugin examples/plugin.py"""

from typing import Annotated

import numpy as np


def top_a(input_ids: np.ndarray, logits: np.ndarray, a: Annotated[float, (0, 1)] = 0.2) -> np.ndarray:
    """Cut tokens whose probability is below a times the square of the best one's."""
    probs = np.exp(logits - logits.max())
    probs /= probs.sum()
    logits[probs < a * probs.max() ** 2] = -np.inf
    return logits
