"""One position's distribution as the model gave it: whole, or some listed tokens and the mass of all the others."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.sampling.maths import Floats, Ids, descending, entropy, log, softmax, top_ids

#: Probabilities that were rounded for printing may add up to this much, and still be one distribution.
MAX_TOTAL = 1.05
#: What float32 rounding can hide from a sum of probabilities.
HIDDEN_MASS = 1e-6
#: Stands for the number of unlisted tokens when the size of the vocabulary is not known.
MANY_TOKENS = 2**18


class Distribution:
    """`apply` takes one in place of logits. Keep it while a slider moves, so that its softmax is computed once.

    `Distribution(logits)` is whole. `from_logprobs` and `from_listed_logits` make one that may list only some tokens.
    The arrays are indexed by token id either way: an unlisted token has the logit -inf and the probability 0 there,
    which means "not known". All of them together hold `unlisted`.
    """

    def __init__(self, logits: ArrayLike) -> None:
        self.logits, self.likeliest = _checked_logits(logits)
        #: The ids that have a value, best first. None if every token has one.
        self.listed: Ids | None = None
        #: The probability of all the unlisted tokens together. None if the input cannot tell.
        self.unlisted: float | None = 0.0
        #: How far below and above 1 a server's rounding may have left the sum of every token's probability.
        self.rounding = (0.0, 0.0)
        #: No unlisted token has a value above this, on the scale of `logits`.
        self.ceiling = -np.inf
        #: `logits` holds log-probabilities, which differ from the model's own logits by an unknown constant.
        self.is_logprobs = False
        #: A sentence on why every result from these values is only an estimate, if that is so.
        self.caveat: str | None = None
        #: A clause on why the history may not be the model's own tokens, which makes a penalty an estimate.
        self.history_caveat: str | None = None
        #: Tokens whose name is a guess, each with a sentence on why. A result that can draw one is an estimate.
        self.guessed: dict[int, str] = {}
        self._best: Ids = np.zeros(0, dtype=np.int64)

    @classmethod
    def from_logprobs(
        cls,
        logprobs: ArrayLike,
        ids: ArrayLike | None = None,
        size: int | None = None,
        *,
        top: int | None = None,
        rounding: tuple[float, float] = (0.0, 0.0),
    ) -> Self:
        """The log-probabilities of the tokens `ids`, or of every token. They are kept as they are.

        `size` is the vocabulary's, or any number above every id that the sampler will meet, the history's included.
        `top` says how many of the listed tokens are known to be the model's likeliest; by default all are. A response
        that adds the drawn token to its top 20 has `top=20`, and a list of arbitrary tokens has `top=0`.
        """
        self = cls(logprobs) if ids is None else cls.from_listed_logits(logprobs, ids, size, top=top)
        self.is_logprobs = True
        if self.listed is None:
            return self
        with np.errstate(over="ignore"):
            total = float(np.exp(self.logits[self.listed]).sum())
        if total > MAX_TOTAL:
            raise PlaygroundError(f"These are not log-probabilities: their exponentials add up to {total:.3g}, not 1.")
        self.unlisted, self.rounding = max(1 - total, rounding[0]), rounding
        least, most = self.unlisted_bounds
        is_too_much_for_a_tail = least > np.exp(self.ceiling) * MANY_TOKENS
        all_in_one_token = float(np.log(most))
        self.ceiling = all_in_one_token if is_too_much_for_a_tail else min(self.ceiling, all_in_one_token)
        return self

    @classmethod
    def from_listed_logits(
        cls, logits: ArrayLike, ids: ArrayLike, size: int | None = None, *, top: int | None = None
    ) -> Self:
        """The logits of some tokens, with `size` and `top` as in `from_logprobs`.

        Logits do not tell how much the other tokens hold. So `unlisted` is None, and `probs` are shares of the list.
        """
        row, tokens = np.asarray(logits, dtype=np.float64), np.asarray(ids)
        if row.ndim != 1 or row.size == 0 or tokens.shape != row.shape or tokens.dtype.kind not in "iu":
            raise PlaygroundError("A list of tokens needs one whole-number id for each value, and at least one.")
        if tokens.min() < 0 or (size is not None and tokens.max() >= size):
            wrong = tokens.min() if tokens.min() < 0 else tokens.max()
            raise PlaygroundError(f"The list holds the id {wrong}, which is outside the vocabulary.")
        if len(np.unique(tokens)) < len(tokens):
            raise PlaygroundError(f"The list holds the id {np.bincount(tokens).argmax()} more than once.")
        every = np.full(size or int(tokens.max()) + 1, -np.inf)
        every[tokens] = row
        self = cls(every)
        if len(tokens) != size:
            self.listed = tokens[np.lexsort((tokens, -row))].astype(np.int64)
            self.unlisted = None
            self.ceiling = np.inf if top == 0 else float(descending(row)[:top][-1])
        return self

    @property
    def is_whole(self) -> bool:
        return self.listed is None

    @property
    def is_models_own(self) -> bool:
        """These are all of the model's own logits, so whatever a sampler makes of them is exact."""
        return self.is_whole and not (self.is_logprobs or self.caveat or self.history_caveat or self.guessed)

    @property
    def unlisted_bounds(self) -> tuple[float, float]:
        """The least and the most that `unlisted` may really be."""
        unlisted, (below, above) = self.unlisted or 0.0, self.rounding
        return unlisted - below, unlisted + above + HIDDEN_MASS

    @property
    def is_estimate(self) -> bool:
        """Whether even `probs` may not be the model's own."""
        return self.caveat is not None or self.unlisted is None

    def lists(self, token: int) -> bool:
        """Whether the token's value is known."""
        return self.listed is None or token in self.listed

    @lazy
    def probs(self) -> Floats:
        """The model's own probabilities, which add up to 1 with `unlisted`. If that is None, shares of the list."""
        return np.exp(self.logits) if self.unlisted else softmax(self.logits)

    def logprob(self, token: int) -> float:
        """The logarithm of `probs[token]`, even where that is too small for a float."""
        best = self.likeliest
        return float(self.logits[token] - self.logits[best] + np.log(self.probs[best]))

    @lazy
    def entropy(self) -> float:
        """In nats. With unlisted mass it is a lower bound, since that mass may be spread over any number of tokens."""
        return entropy(self.probs) + (self.unlisted * max(-self.ceiling, 0) if self.unlisted else 0)

    @lazy
    def stand_ins(self) -> Floats:
        """Log-probabilities of made-up tokens that hold the unlisted mass, falling geometrically from the ceiling.

        The sampler runs on them beside the listed tokens, so that the mass stays in every sum. They are never shown.
        """
        if not self.unlisted:
            return np.zeros(0)
        first_share = 0.99 * min(float(np.exp(self.ceiling)) / self.unlisted, 1)
        count = int(12 / first_share)  # By then the series has less than 1e-5 of its sum left.
        weights = (1 - first_share) ** np.arange(count) if count < MANY_TOKENS else np.ones(MANY_TOKENS)
        return log(weights * (self.unlisted / weights.sum()))

    def best(self, count: int) -> Ids:
        """The ids of the likeliest tokens, best first. Only listed tokens are among them."""
        if self.listed is not None:
            return self.listed[:count]
        if len(best := self._best) < count:
            best = self._best = top_ids(self.logits, count)
        return best[:count]


def _checked_logits(logits: ArrayLike) -> tuple[Floats, int]:
    """The logits as a row of float64, and the id of the largest."""
    try:
        row = np.array(logits, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PlaygroundError(f"logits must be an array of numbers: {error}") from None
    if row.size == 0 or row.ndim == 0 or row.size != row.shape[-1]:
        raise PlaygroundError(
            f"logits must be one position's scores, shaped [vocab], not {list(row.shape)}. "
            "From [batch, positions, vocab], take logits[0, -1]."
        )
    row = row.reshape(-1)
    likeliest = int(row.argmax())  # Or of the first NaN.
    best = row[likeliest]
    if best == -np.inf:
        raise PlaygroundError("Every logit is -inf, so no token can be chosen.")
    if not np.isfinite(best):
        token = int(np.flatnonzero(np.isnan(row) | (row == np.inf))[0])
        raise PlaygroundError(f"The logit of token {token} is {row[token]}. Logits must be finite, or -inf for a ban.")
    return row, likeliest
