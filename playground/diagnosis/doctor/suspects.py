"""What a sampler with some bugs would answer, and the search for the fewest bugs that explain what one did answer."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product

import numpy as np

from playground.diagnosis.doctor.answers import Answer, Prediction
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.conventions import readings
from playground.diagnosis.doctor.forms import FORMS
from playground.diagnosis.pitfalls import SAMPLER_BUGS, Variant, textbook
from playground.diagnosis.pitfalls.assemble import assemble
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.sampling import STAGES, SamplerHooks, Settings, apply

ARGMAX = "argmax-after-top-k"
RESEED = "reseed-each-step"

#: The settings without which a piece never runs.
_RUNS_WITH: Mapping[type[textbook.Piece], tuple[str, ...]] = {
    textbook.History: tuple(name for name, stage in STAGES.items() if stage.adjusts and name != "logit_bias"),
    textbook.RepetitionPenalty: ("repetition_penalty",),
    textbook.CountedPenalties: ("frequency_penalty", "presence_penalty"),
    textbook.Temperature: ("temperature",),
    textbook.TopK: ("top_k",),
    textbook.TopP: ("top_p",),
    textbook.RandomNumbers: (),  # No single step shows these.
}


@dataclass(frozen=True, eq=False)
class Suspect:
    pitfall: str
    variant: Variant

    def acts_on(self, settings: Settings) -> bool:
        needs = next((names for piece, names in _RUNS_WITH.items() if issubclass(self.variant.code, piece)), None)
        return needs is None or any(map(settings.is_on, needs))


#: Bugs that a sampler may have together, no two of one pitfall. The empty theory is that it is correct.
Theory = tuple[Suspect, ...]

SUSPECTS: Mapping[str, tuple[Suspect, ...]] = {
    name: tuple(Suspect(name, variant) for variant in (*bug.variants, *FORMS.get(name, ())))
    for name, bug in SAMPLER_BUGS.items()
}


def without(theory: Theory, pitfall: str) -> Theory:
    return tuple(suspect for suspect in theory if suspect.pitfall != pitfall)


@lru_cache(maxsize=4096)
def _parts(theory: Theory) -> SamplerHooks:
    return assemble([suspect.variant.code for suspect in theory])


def predict(case: Case, settings: Settings, theory: Theory = ()) -> Prediction:
    # An argmax would hide NaN from the arithmetic before it, though a real program may well crash there.
    if without(theory, ARGMAX) != theory and (before := predict(case, settings, without(theory, ARGMAX))).is_broken:
        return before
    try:
        with np.errstate(all="ignore"):
            outcome = apply(
                case.logits,
                settings,
                case.history,
                case.prompt_length,
                breaker_ids=case.breaker_ids,
                parts=_parts(theory),
            )
    except PlaygroundError:
        if not theory:
            raise
        return Prediction(np.full(len(case.logits), np.nan), case.logits)
    adjusted = [result.logits for result in outcome.stages if result.stage.adjusts]
    return Prediction(outcome.probs, adjusted[-1] if adjusted else case.logits)


@dataclass(frozen=True, eq=False)
class Evidence:
    """A case, and what the sampler made of it."""

    case: Case
    answer: Answer

    @lazy
    def readings(self) -> tuple[Settings, ...]:
        return readings(self.case)

    def fits(self, theory: Theory, settings: Settings | None = None) -> bool:
        """Under those settings, or else under any convention."""
        theory = tuple(suspect for suspect in theory if suspect.acts_on(self.case.settings))
        allowed = self.readings if settings is None else (settings,)
        return any(self.answer.fits(predict(self.case, reading, theory)) for reading in allowed)


def theories(pitfalls: Collection[str], size: int, settings: Iterable[Settings]) -> Iterator[Theory]:
    """Every way to have `size` of these pitfalls at once, where each can act on one of the settings."""
    settings = list(settings)
    acting = [[suspect for suspect in SUSPECTS[name] if any(map(suspect.acts_on, settings))] for name in pitfalls]
    for chosen in combinations(filter(None, acting), size):
        yield from product(*chosen)


def explain(evidence: Sequence[Evidence], known: Theory, new: Collection[str]) -> Theory | None:
    """The theory with the fewest of the `new` pitfalls that fits all the evidence.

    The `known` ones come free, in any of their forms or not at all: a bug need not sit on every path through the code.
    """
    settings = {each.case.settings for each in evidence}
    names = [suspect.pitfall for suspect in known]
    old = [known, *(theory for size in range(min(len(names), 3) + 1) for theory in theories(names, size, settings))]
    new = [name for name in new if name not in names]
    for size in range(len(new) + 1):
        for added, base in product(theories(new, size, settings), old):
            if all(each.fits(base + added) for each in evidence):
                return base + added
    return None
