"""What a sampler made of one position's logits."""

from dataclasses import dataclass

import numpy as np

from playground.displayed import Displayed
from playground.lazy import lazy
from playground.sampling.context import SamplerContext
from playground.sampling.distribution import Distribution
from playground.sampling.draw import Drawable
from playground.sampling.exactness import why_estimate
from playground.sampling.formatting import marked, percent
from playground.sampling.maths import Floats, top_ids
from playground.sampling.stage import StageResult


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Displayed):
    """The model's distribution, the result of each stage, and the probabilities that a token is drawn with."""

    raw: Distribution
    #: [vocab], exactly 0 where cut.
    probs: Floats
    context: SamplerContext
    #: What the sampler leaves to the tokens that `raw` does not list. It adds up to 1 with `probs`.
    unlisted: float = 0.0
    #: A pitfall's code ran in place of some of the sampler's.
    is_faulty: bool = False

    def __repr__(self) -> str:
        likeliest = top_ids(self.probs, min(self.survivors, 3)).tolist()
        top = ", ".join(f"{token}: {self.marked(percent(self.probs[token]))}" for token in likeliest)
        counts = f"{self.survivors:,} of {len(self.probs):,}" + ("" if self.is_exact else " (an estimate)")
        return f"Outcome(stages={[result.stage.title for result in self.stages]}, survivors={counts}, top={{{top}}})"

    @lazy
    def estimate_reason(self) -> str | None:
        """A sentence on why `probs` may differ from what the model's whole logits would give. None if they cannot."""
        return why_estimate(self.raw, self.context, self.is_faulty)

    @property
    def is_exact(self) -> bool:
        return self.estimate_reason is None

    def marked(self, figure: str) -> str:
        """A figure that rests on the sampler's result, for display."""
        return marked(figure, not self.is_exact)

    def marked_sentence(self, sentence: str) -> str:
        """The same for a sentence or a title."""
        return sentence if self.is_exact else f"Estimate: {sentence}"

    @property
    def stages(self) -> tuple[StageResult, ...]:
        """The stages that ran, in order, each with its `name`, `logits` and `probs`."""
        return self.context.earlier

    @property
    def logits(self) -> Floats:
        """After the last stage; -inf where cut."""
        return self.stages[-1].logits if self.stages else self.raw_logits

    @property
    def raw_logits(self) -> Floats:
        return self.raw.logits

    @property
    def raw_probs(self) -> Floats:
        return self.raw.probs

    @lazy
    def survivors(self) -> int:
        return int(np.count_nonzero(self.logits > -np.inf))

    @lazy
    def drawable(self) -> Drawable:
        return Drawable(self.probs)

    def cut_by(self, token: int) -> str | None:
        """The name of the stage that removed the token. None if it survives, even if a processor had to put it back."""
        if self.logits[token] > -np.inf:
            return None
        return next((result.name for result in reversed(self.stages) if result.cut(token)), None)

    def draw(self, number: float) -> int:
        """The token that a random number in [0, 1) picks.

        The unlisted mass lies last. A number that falls in it cannot name a token, so it draws again among the listed.
        """
        if self.falls_in_unlisted(number):
            return self.drawable.draw((number - (1 - self.unlisted)) / self.unlisted)
        return self.drawable.draw(number / (1 - self.unlisted))

    def settles(self, number: float) -> bool:
        """Whether the whole distribution would give these figures, and the same token for this random number."""
        if not self.is_exact or not self.unlisted:
            return self.is_exact
        token = self.draw(number)
        if self.logits[token] <= self.raw.ceiling:  # A penalty moved it down among the unlisted tokens.
            return False
        below, above = np.array(self.raw.rounding) * self.probs[token] * np.exp(-self.logits[token])
        numbers = (number * (1 - below), number * (1 + above))
        return all(not self.falls_in_unlisted(each) and self.draw(each) == token for each in numbers)

    def falls_in_unlisted(self, number: float) -> bool:
        """Whether the whole distribution would have given an unlisted token for this random number."""
        return self.unlisted > 0 and number >= 1 - self.unlisted
