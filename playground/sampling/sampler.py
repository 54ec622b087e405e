"""The sampler runs its stages in order on one position's logits, and gives an `Outcome` to draw a token from."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from playground.displayed import Displayed
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.sampling.constraints.constraint import NOUNS
from playground.sampling.constraints.mask import with_mask
from playground.sampling.constraints.matcher import matcher_for
from playground.sampling.distribution import Distribution
from playground.sampling.draw import Drawable, random_number
from playground.sampling.exactness import why_estimate
from playground.sampling.formatting import marked, percent
from playground.sampling.maths import Floats, Ids, softmax, top_ids
from playground.sampling.settings import SPECS, STAGES, Settings, active_stages
from playground.sampling.stage import SamplerContext, Stage, StageFunction, StageResult, Vocabulary
from playground.sampling.stages.processors import ProcessorFunction, processor_stages


@dataclass(frozen=True, eq=False)
class SamplerHooks:
    """Each default is the correct behaviour, so a bug replaces one hook and leaves the rest."""

    #: Functions to run in place of the stages of these names.
    stages: Mapping[str, StageFunction] = field(default_factory=dict)
    #: Given the names of the stages that are on, in the right order, returns them in the order to run.
    reorder: Callable[[tuple[str, ...]], tuple[str, ...]] = lambda names: names
    #: Decides which earlier tokens the stages see.
    remember: Callable[[SamplerContext], SamplerContext] = lambda context: context
    #: Turns the model's logits into the first stage's input.
    receive: Callable[[Floats, SamplerContext], Floats] = lambda logits, context: logits
    #: Turns the last stage's logits into the probabilities that tokens are drawn with.
    normalise: Callable[[Floats, SamplerContext], Floats] = lambda logits, context: softmax(logits)
    #: Turns the seed and the position into the number in [0, 1) that picks the token.
    random_number: Callable[[int, int], float] = random_number


CORRECT = SamplerHooks()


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
        return None if self.raw.is_models_own else why_estimate(self.raw, self.context, self.is_faulty)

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


class NoTokenLeftError(PlaygroundError):
    """A stage removed the last token."""

    def __init__(self, stage: Stage, is_whole: bool = True, keeps_unlisted: bool = False) -> None:
        token = "token" if is_whole else "listed token"
        advice = f"Relax {stage.name}, or a stage before it."
        if keeps_unlisted:
            advice = (
                "Those that it keeps are unlisted, so list more candidates. If the server names tokens by their text, "
                "it cannot list part of a character: force a token, sample, or use llama-server."
            )
        elif not is_whole:
            advice = f"An unlisted token may be: list more candidates, or relax {stage.name}."
        if stage.name in NOUNS:
            advice = f"No {token} of this model continues the text as {NOUNS[stage.name]} needs."
        super().__init__(f"No {token} is left after {stage.label}. {advice}")
        self.stage = stage


@dataclass(eq=False)
class Sampler:
    """The stages that `settings` switches on, bound to one model's tokens.

    It keeps no state, so one sampler serves every position, branch and beam, in any order.
    """

    settings: Settings = field(default_factory=Settings)
    _: KW_ONLY
    eos_ids: Collection[int] = ()
    vocabulary: Vocabulary | None = None
    #: The tokens that end a repeat for DRY. They are looked up in the `vocabulary`, if there is one.
    breaker_ids: Collection[int] = ()
    #: Stages that are not fields of `Settings`. They run after the penalties, unless `settings.order` names them.
    extra: Sequence[Stage] = ()
    hooks: SamplerHooks = CORRECT
    #: The stages that the model's config asks for, which run before the others.
    of_model: Sequence[Stage] = ()

    def __post_init__(self) -> None:
        settings, extra = self.settings, {stage.name: stage for stage in self.extra}
        if self.vocabulary is not None and settings.dry_multiplier:
            self.breaker_ids = self.vocabulary.containing(settings.dry_sequence_breakers)
        names = self.hooks.reorder(active_stages(settings, [stage.name for stage in self.extra]))
        stages = [*self.of_model, *(extra.get(name) or self._built_in(name, getattr(settings, name)) for name in names)]
        if settings.strategy == "greedy":
            stages.append(self._built_in("temperature", 0.0))
        if constraint := settings.constraint:
            stages = with_mask(stages, matcher_for(self.vocabulary, constraint))
        self.stages = tuple(stages)

    def _built_in(self, name: str, value: object) -> Stage:
        spec = STAGES[name]
        return Stage(name, SPECS[name].label, self.hooks.stages.get(name, spec.run), value, spec.reason, spec.adjusts)

    def with_settings(self, settings: Settings) -> Self:
        return replace(self, settings=settings)

    def random_number(self, position: int) -> float:
        """The number in [0, 1) that draws the token at this position. The seed alone fixes it."""
        return self.hooks.random_number(self.settings.seed or 0, position)

    def __call__(
        self, logits: ArrayLike | Distribution, history: Sequence[int] | Ids = (), prompt_length: int = 0
    ) -> Outcome:
        """`history` is every token so far, of which the first `prompt_length` are the prompt."""
        raw = logits if isinstance(logits, Distribution) else Distribution(logits)
        ids = _checked_ids("history", history, len(raw.logits))
        _checked_ids("eos_ids", list(self.eos_ids), len(raw.logits))
        if not isinstance(prompt_length, int | np.integer) or not 0 <= prompt_length <= len(ids):
            raise PlaygroundError(
                f"prompt_length must be from 0 to {len(ids)}, the history's length, not {prompt_length}."
            )

        context = SamplerContext(self.settings, ids, prompt_length, self.eos_ids, self.breaker_ids, self.vocabulary)
        context = self.hooks.remember(context)
        current = self.hooks.receive(raw.logits, context)
        stand_ins = raw.stand_ins
        for stage in self.stages:
            result = _run_stage(stage, current, stand_ins, context)
            if result.logits[raw.likeliest] == -np.inf and result.logits.max() == -np.inf:
                padded = result.with_stand_ins
                raise NoTokenLeftError(stage, raw.is_whole, bool(padded and padded.survivors and not stage.adjusts))
            if result.with_stand_ins:
                stand_ins = result.with_stand_ins.logits[len(current) :]
            context = context.after((*context.earlier, result))
            current = result.logits
        is_faulty = self.hooks is not CORRECT
        if not len(stand_ins):
            return Outcome(raw, self.hooks.normalise(current, context), context, 0.0, is_faulty)
        probs, rest = np.split(self.hooks.normalise(np.concatenate([current, stand_ins]), context), [len(current)])
        return Outcome(raw, probs, context, float(rest.sum()), is_faulty)


def _run_stage(stage: Stage, logits: Floats, stand_ins: Floats, context: SamplerContext) -> StageResult:
    """Built-in cuts also see the stand-ins for unlisted tokens. Other stages go by token ids, and these have none."""
    if not len(stand_ins):
        return StageResult(stage, logits, stage.run(logits, stage.value, context))
    before = np.concatenate([logits, stand_ins])
    if stage.name in STAGES and not stage.adjusts:
        after = stage.run(before, stage.value, context)
    else:
        after = np.concatenate([stage.run(logits, stage.value, context), stand_ins])
    return StageResult(stage, logits, after[: len(logits)], StageResult(stage, before, after))


def apply(
    logits: ArrayLike | Distribution,
    settings: Settings | None = None,
    history: Sequence[int] | Ids = (),
    prompt_length: int = 0,
    *,
    eos_ids: Collection[int] = (),
    breaker_ids: Collection[int] = (),
    processors: Iterable[ProcessorFunction] = (),
) -> Outcome:
    """Run the sampler on one position's logits.

    `history` is every token so far, of which the first `prompt_length` are the prompt. The minimum lengths need
    `eos_ids`, and DRY's breakers need `breaker_ids`; `generate` takes both from the model. `processors` are your
    own stages: functions of `(input_ids, logits)` that return logits.
    """
    extra = processor_stages(processors)
    sampler = Sampler(checked_settings(settings), eos_ids=eos_ids, breaker_ids=breaker_ids, extra=extra)
    return sampler(logits, history, prompt_length)


def checked_settings(settings: Settings | None) -> Settings:
    if settings is not None and not isinstance(settings, Settings):
        raise PlaygroundError(f"settings must be a playground.Settings, not a {type(settings).__name__}.")
    return settings or Settings()


def _checked_ids(name: str, ids: Sequence[int] | Ids, vocab_size: int) -> Ids:
    array = np.asarray(ids)
    if array.size == 0:
        return np.zeros(0, dtype=np.int64)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise PlaygroundError(f"{name} must be a flat list of token ids.")
    if array.astype(np.uint64).max() >= vocab_size:  # A negative id wraps round to a huge one.
        outside = array[(array < 0) | (array >= vocab_size)]
        raise PlaygroundError(f"{name} holds the id {outside[0]}, but ids run from 0 to {vocab_size - 1}.")
    return array.astype(np.int64)
