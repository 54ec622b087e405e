"""What a sampler with some bugs would answer, and the search for the fewest bugs that explain what one did answer."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial, reduce
from itertools import combinations, product

import numpy as np

from playground.diagnosis.doctor.answers import STRAY_MASS, Answer, Draws, Fault, Prediction
from playground.diagnosis.doctor.case import Case
from playground.diagnosis.doctor.conventions import as_engine, conventions
from playground.errors import PlaygroundError
from playground.lessons.pitfalls import SAMPLER_BUGS
from playground.lessons.pitfalls.bugs.draw import ARGMAX_AFTER_TOP_K, SORTED_INDEX
from playground.lessons.pitfalls.pieces import Piece, assemble
from playground.sampling import Sampler, SamplerHooks, Settings
from playground.sampling.maths import Floats, log


@dataclass(frozen=True, eq=False)
class Cause:
    """A change to a right sampler: one form of a pitfall, or something else that a setting may do."""

    description: str
    pitfall: str | None = None
    code: type[Piece] = Piece
    #: The settings whose code it can be in, if it is not in code that they all share.
    settings: tuple[str, ...] = ()
    #: A change that is made without a `code`.
    install: Callable[[SamplerHooks], SamplerHooks] = lambda hooks: hooks

    def acts_on(self, settings: Settings) -> bool:
        return self.code.runs_with is None or any(map(settings.is_on, self.code.runs_with))


#: Bugs that a sampler may have together, no two of one pitfall. The empty hypothesis is that it is correct.
Hypothesis = tuple[Cause, ...]

CATALOGUE: Mapping[str, tuple[Cause, ...]] = {
    name: tuple(Cause(form.description, name, form.code, form.code.runs_with or ()) for form in bug.forms)
    for name, bug in SAMPLER_BUGS.items()
}
_THRESHOLDS = ("top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff", "top_n_sigma")
#: The most bugs that one group of probes may name at once. With more, some combination would fit by chance.
_MOST_NEW = 2
#: In logits and tokens of history. It keeps the cache of predictions to a few tens of megabytes.
_LARGEST_CACHED = 64


def without(hypothesis: Hypothesis, cause: Cause | None) -> Hypothesis:
    """Without any form of the cause's pitfall."""
    return tuple(form for form in hypothesis if not cause or form.pitfall != cause.pitfall)


@lru_cache(maxsize=4096)
def _hooks(hypothesis: Hypothesis) -> SamplerHooks:
    return reduce(lambda hooks, form: form.install(hooks), hypothesis, assemble([form.code for form in hypothesis]))


def predict(case: Case, hypothesis: Hypothesis = (), convention: Settings | None = None) -> Prediction:
    """Small cases are cached: an examination predicts each several times, and all examinations send the same ones."""
    is_small = len(case.logits) + len(case.history) <= _LARGEST_CACHED
    return (_cached_prediction if is_small else _prediction)(case, convention or case.settings, hypothesis)


def _prediction(case: Case, settings: Settings, hypothesis: Hypothesis) -> Prediction:
    # An argmax would hide NaN from the arithmetic before it, though a real program may well crash there.
    others = without(hypothesis, CATALOGUE[ARGMAX_AFTER_TOP_K.id][0])
    if others != hypothesis and (before := predict(case, others, settings)).is_broken:
        return before
    if case.window:
        settings = settings.replace(penalty_window=case.window)
    try:
        with np.errstate(all="ignore"):
            sampler = Sampler(settings, breaker_ids=case.breaker_ids, hooks=_hooks(hypothesis))
            outcome = sampler(case.logits, case.history, case.prompt_length)
    except (PlaygroundError, ValueError):  # A faulty stage left no token, or NaN.
        if not hypothesis:
            raise
        broken = np.full(len(case.logits), np.nan)
        return Prediction(broken, case.logits, broken, lambda *errors: broken)
    adjusted = [result.logits for result in outcome.stages if result.stage.adjusts]
    is_in_the_draw = any(form.code.is_in_the_draw for form in hypothesis)
    logits = log(outcome.probs.clip(min=0)) if is_in_the_draw else outcome.logits
    scores = adjusted[-1] if adjusted else case.logits
    return Prediction(outcome.probs, scores, logits, cache(partial(_borderline, case, settings, hypothesis)))


_cached_prediction = lru_cache(maxsize=16_384)(_prediction)


def _borderline(
    case: Case, settings: Settings, hypothesis: Hypothesis, threshold_error: float, input_error: float
) -> Floats:
    """`Prediction.borderline`. A threshold's error is a share of it, and the logits' error is after temperature."""
    if_kept = np.full(len(case.logits), np.nan)
    if not threshold_error and not input_error:
        return if_kept
    unmoved = predict(case, hypothesis, settings)
    probs, alive = unmoved.probs, unmoved.logits > -np.inf
    for name, sign in product(filter(settings.is_on, _THRESHOLDS), (-1, 1)):
        value = getattr(settings, name)
        # An error in the logits changes the odds of a running sum, which moves a sum near 1 very little.
        error = threshold_error + input_error * (1 - value if name == "top_p" else 1)
        value *= max(1 + sign * error, 0.5)
        moved_settings = settings.replace(**{name: value if name == "top_n_sigma" else min(value, 1)})
        moved = predict(case, hypothesis, moved_settings)
        moved_alive = moved.logits > -np.inf
        if shared := moved.probs[alive].sum():
            changed = moved_alive != alive
            if_kept[changed] = np.where(alive, probs, moved.probs * probs[moved_alive].sum() / shared)[changed]
    if any(form.code.is_in_the_draw for form in hypothesis):
        if_kept[probs > STRAY_MASS] = np.nan  # What such a bug gives the last survivor would go to the one before.
    elif alive.any():
        # The logits' error can swap tokens at the edge of a cut, and a top-p may keep all the unlikely ones that tie.
        last = np.flatnonzero(alive)[unmoved.scores[alive].argmin()]
        at_edge = np.abs(unmoved.scores - unmoved.scores[last]) <= input_error * (settings.temperature or 1)
        if (at_edge & ~alive).any() and (input_error or (settings.is_on("top_p") and probs[last] < STRAY_MASS)):
            if_kept[at_edge] = np.where(alive, probs, probs[last])[at_edge]
    if threshold_error:
        # Even at top-p 1, rounding lets a running sum reach 1 early. Top-k only counts, so it is allowed far less.
        worst_first = np.flatnonzero(alive)[np.argsort(probs[alive])]
        in_tail = worst_first[np.cumsum(probs[worst_first]) < (1e-12 if settings.top_k else 1e-5)]
        if_kept[in_tail] = probs[in_tail]
    return if_kept


@dataclass(frozen=True, eq=False)
class Evidence:
    """A case, and what the sampler made of it."""

    case: Case
    answer: Answer
    _tried: dict[tuple[Hypothesis, Settings], bool] = field(default_factory=dict, init=False, repr=False)

    @property
    def survivors(self) -> int:
        """How many tokens have a chance. None do after a crash or NaN."""
        return 0 if isinstance(self.answer, Fault) else int(np.count_nonzero(self.answer.values > 0))

    def at_error_rate(self, rate: float) -> "Evidence":
        """Draws then fail to fit the distribution that they came from with at most this chance."""
        return Evidence(self.case, replace(self.answer, error_rate=rate)) if isinstance(self.answer, Draws) else self

    def fits(self, hypothesis: Hypothesis = (), engine: str | None = None) -> bool:
        """Under that engine's conventions, or else under any."""
        settings = self.case.settings
        hypothesis = tuple(form for form in hypothesis if form.acts_on(settings))
        if self._fits(hypothesis, as_engine(settings, engine or settings.preset)):
            return True  # The other conventions take longer to list than one takes to try.
        return not engine and any(self._fits(hypothesis, other) for other in conventions(settings)[1:])

    def _fits(self, hypothesis: Hypothesis, convention: Settings) -> bool:
        if (fits := self._tried.get((hypothesis, convention))) is None:
            fits = self._tried[hypothesis, convention] = self.answer.fits(predict(self.case, hypothesis, convention))
        return fits


def hypotheses(pitfalls: Collection[str], size: int, settings: Iterable[Settings]) -> Iterator[Hypothesis]:
    """Every way to have `size` of these pitfalls at once, where each can act on one of the settings."""
    settings = list(settings)
    acting = [[form for form in CATALOGUE[name] if any(map(form.acts_on, settings))] for name in pitfalls]
    for chosen in combinations(filter(None, acting), size):
        # Together these two give token 0 whatever the input, and so does any number of other faults.
        if not {ARGMAX_AFTER_TOP_K.id, SORTED_INDEX.id} <= {forms[0].pitfall for forms in chosen}:
            yield from product(*chosen)


def explain(
    evidence: Sequence[Evidence], known: Hypothesis, new: Collection[str] = (), given: Cause | None = None
) -> Hypothesis | None:
    """The hypothesis with the fewest of the `new` pitfalls that fits all the evidence, with the `given` cause.

    The `known` ones come free, in any of their forms or not at all: a bug need not sit on every path through the code.
    """
    fixed = (given,) if given else ()
    if all(each.fits(known + fixed) for each in evidence):
        return known
    settings = {each.case.settings for each in evidence}
    names = [form.pitfall for form in known if form.pitfall]
    old = [known, *(each for size in range(min(len(names), 3) + 1) for each in hypotheses(names, size, settings))]
    new = [name for name in new if name not in names]
    for size in range(min(len(new), _MOST_NEW) + 1):
        for added, base in product(hypotheses(new, size, settings), dict.fromkeys(old)):
            if all(each.fits(base + added + fixed) for each in evidence):
                return base + added
    return None
