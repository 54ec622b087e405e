"""The text that a response or a saved run holds, as the tokens of a strip."""

import math

from typing_extensions import TypedDict

from playground.logits.explanation import Explanation
from playground.sampling.formatting import percent

#: A long text is shown a page at a time. A token of a whole vocabulary costs a softmax, so those pages are shorter.
_LISTED_PAGE, _WHOLE_PAGE = 500, 50
#: A token this surprising gets the darkest shade, as in Explore.
_DARKEST_BITS = 16


class WrittenToken(TypedDict):
    position: int
    label: str
    prob: str
    #: From 0 for a certain token to 1 for a very surprising one.
    shade: float


def page_of(explanation: Explanation, batch: int, position: int) -> range:
    """The positions that are shown with this one: its page, and one more on each side to lead to the next page."""
    size = _LISTED_PAGE if explanation.contents.values.shape[-1] <= 1000 else _WHOLE_PAGE
    start = position - position % size
    return range(max(start - 1, 0), min(start + size + 1, explanation.contents.length(batch)))


def written_tokens(explanation: Explanation, batch: int, positions: range) -> list[WrittenToken]:
    """Empty if the file holds no text."""
    tokens: list[WrittenToken] = []
    for position in positions:
        if token := explanation.written((batch, position)):
            is_known = not math.isnan(token.prob)
            shade = min(-math.log2(max(token.prob, 1e-30)) / _DARKEST_BITS, 1) if is_known else 0
            prob = percent(token.prob) if is_known else "probability not given"
            tokens.append({"position": position, "label": token.label, "prob": prob, "shade": round(shade, 2)})
    return tokens
