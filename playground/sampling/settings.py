"""Every setting, each declared once. To add a stage, write its function and its reason, and add a field here."""

import dataclasses
import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Literal, Self

from playground.errors import PlaygroundError
from playground.keywords import explains_unknown_keywords, no_such
from playground.sampling.constraints.constraint import NOUNS, Constraint, ConstraintValue, compile_constraint
from playground.sampling.constraints.schema import JsonSchema
from playground.sampling.draw import MAX_SEED
from playground.sampling.presets import ENGINES
from playground.sampling.stage import StageFunction, TokenAtStage
from playground.sampling.stages import cuts, penalties, reasons
from playground.sampling.values import Biases, BiasTable, Number, OneOf, Strings, ValueType

SettingGroup = Literal["choice", "chain", "shape", "cuts", "penalties", "length", "search", "constraint"]

STRATEGIES = ("sample", "greedy", "beam", "beam-sample", "contrastive")
#: The strategies that draw tokens at random.
SAMPLING = ("sample", "beam-sample")
#: The strategies that write one text, and choose each token from its own logits alone.
STEPWISE = ("sample", "greedy")
#: The strategies that keep several sequences alive.
BEAMS = ("beam", "beam-sample")
#: Ends a name in `order` that is a processor's, however like a setting it looks: "top_a()".
OWN_STAGE = "()"
_FRACTION = Number(0, 1)
_COUNT = Number(0, 10_000_000, whole=True)


@dataclass(frozen=True)
class StageSpec:
    """Makes a setting a stage of the sampler. The stage has the setting's name, and runs unless the setting is off."""

    run: StageFunction
    reason: Callable[[TokenAtStage], str]
    #: See `Stage.adjusts`.
    adjusts: bool = False


@dataclass(frozen=True)
class Spec:
    label: str
    help: str
    group: SettingGroup
    kind: ValueType | ConstraintValue
    off: Any
    stage: StageSpec | None = None
    #: The stage that this setting is a parameter of, if it is not a stage itself.
    tunes: str | None = None
    #: The lowest value, highest value and step of its slider. Typed values may go as far as `kind` allows.
    slider: tuple[float, float, float] | None = None
    #: In view on the first screen.
    common: bool = False
    #: The strategies under which the setting acts as declared.
    strategies: tuple[str, ...] = STRATEGIES
    #: Other strategies, which read the value for a purpose of their own and do not run its stage.
    also_read_by: tuple[str, ...] = ()

    @property
    def used_by(self) -> tuple[str, ...]:
        """Under any other strategy, the setting has no effect."""
        return (*self.strategies, *self.also_read_by)


def setting(
    label: str, help: str, group: SettingGroup, kind: ValueType | ConstraintValue, *, off: Any, **more: Any
) -> Any:
    """A field of `Settings`."""
    return field(default=off, metadata={"spec": Spec(label, help, group, kind, off, **more)})


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    """How tokens are chosen. Every field starts as "off", and a value out of range raises `PlaygroundError`."""

    # fmt: off
    strategy: str = setting(
        "strategy", "How each token is chosen.",
        "choice", OneOf(STRATEGIES), off="sample")
    seed: int | None = setting(
        "seed", "The same seed gives the same draws.",
        "choice", Number(0, MAX_SEED, whole=True), off=None, strategies=SAMPLING)
    preset: str = setting(
        "engine", "Whose order and conventions to follow.",
        "chain", OneOf(tuple(ENGINES)), off="transformers")
    order: Sequence[str] = setting(
        "order", "Stages in the order to run them; those not named keep their places.",
        "chain", Strings(), off=())

    logit_bias: Mapping[int, float] = setting(
        "logit bias", "Add to the logits of chosen tokens, or ban them.",
        "shape", Biases(), off=BiasTable(),
        stage=StageSpec(penalties.logit_bias, reasons.logit_bias, adjusts=True))
    repetition_penalty: float = setting(
        "repetition penalty", "Above 1, used tokens are less likely.",
        "penalties", Number(0, 1000, above=True), off=1.0, slider=(0.5, 2.5, 0.01), common=True,
        stage=StageSpec(penalties.repetition_penalty, reasons.repetition_penalty, adjusts=True))
    frequency_penalty: float = setting(
        "frequency penalty", "Subtracted for each time a token was used.",
        "penalties", Number(-1000, 1000), off=0.0, slider=(-2, 2, 0.05),
        stage=StageSpec(penalties.frequency_penalty, reasons.counted_penalty, adjusts=True))
    presence_penalty: float = setting(
        "presence penalty", "Subtracted once if a token was used at all.",
        "penalties", Number(-1000, 1000), off=0.0, slider=(-2, 2, 0.05),
        stage=StageSpec(penalties.presence_penalty, reasons.counted_penalty, adjusts=True))
    penalty_window: int = setting(
        "penalty window", "Tokens that these three penalties look back on. 0: the engine's rule; -1: all.",
        "penalties", Number(-1, _COUNT.high, whole=True), off=0, slider=(-1, 256, 1), tunes="repetition_penalty")
    dry_multiplier: float = setting(
        "DRY multiplier", "Penalises the token that would extend a repeat.",
        "penalties", Number(0, 1000), off=0.0, slider=(0, 3, 0.05),
        stage=StageSpec(penalties.dry, reasons.dry, adjusts=True))
    dry_base: float = setting(
        "DRY base", "How fast the penalty grows with the repeat.",
        "penalties", Number(1, 1000), off=1.75, slider=(1, 4, 0.05), tunes="dry_multiplier")
    dry_allowed_length: int = setting(
        "DRY allowed length", "Repeats may grow this long for free.",
        "penalties", Number(1, _COUNT.high, whole=True), off=2, slider=(1, 10, 1), tunes="dry_multiplier")
    dry_penalty_last_n: int = setting(
        "DRY window", "Tokens that DRY looks back on. -1: all; 0: none.",
        "penalties", Number(-1, _COUNT.high, whole=True), off=-1, slider=(-1, 256, 1), tunes="dry_multiplier")
    dry_sequence_breakers: Sequence[str] = setting(
        "DRY breakers", "A token that contains one of these ends a repeat.",
        "penalties", Strings(), off=("\n", ":", '"', "*"), tunes="dry_multiplier")
    no_repeat_ngram_size: int = setting(
        "no-repeat n-gram", "No run of this many tokens may come twice.",
        "penalties", _COUNT, off=0, slider=(0, 8, 1),
        stage=StageSpec(penalties.no_repeat_ngram, reasons.no_repeat_ngram, adjusts=True))

    min_new_tokens: int = setting(
        "minimum new tokens", "End of text is banned until this many are written.",
        "length", _COUNT, off=0, slider=(0, 100, 1),
        stage=StageSpec(penalties.min_new_tokens, reasons.min_new_tokens, adjusts=True))
    min_length: int = setting(
        "minimum length", "End of text is banned until the text, prompt included, is this long.",
        "length", _COUNT, off=0, slider=(0, 200, 1),
        stage=StageSpec(penalties.min_length, reasons.min_length, adjusts=True))
    max_length: int = setting(
        "maximum length", "Stop when the text, prompt included, is this long.",
        "length", _COUNT, off=0, slider=(0, 500, 1))
    stop: Sequence[str] = setting(
        "stop strings", "Stop once the new text contains one of these.",
        "length", Strings(), off=())

    temperature: float = setting(
        "temperature", "Low sharpens, high flattens, 0 is greedy.",
        "shape", Number(0, 1_000_000), off=1.0, slider=(0, 3, 0.01), common=True,
        stage=StageSpec(cuts.temperature, reasons.temperature), strategies=SAMPLING)
    top_k: int = setting(
        "top-k", "Keep the k likeliest tokens; 0 keeps all.",
        "cuts", _COUNT, off=0, slider=(0, 100, 1), common=True,
        stage=StageSpec(cuts.top_k, reasons.top_k), strategies=SAMPLING, also_read_by=("contrastive",))
    top_p: float = setting(
        "top-p", "Keep the fewest tokens that add up to p.",
        "cuts", _FRACTION, off=1.0, slider=(0, 1, 0.01), common=True,
        stage=StageSpec(cuts.top_p, reasons.top_p), strategies=SAMPLING)
    min_p: float = setting(
        "min-p", "Keep tokens at least p times as likely as the best.",
        "cuts", _FRACTION, off=0.0, slider=(0, 1, 0.005),
        stage=StageSpec(cuts.min_p, reasons.min_p), strategies=SAMPLING)
    typical_p: float = setting(
        "typical-p", "Keep the tokens of most ordinary surprisal, up to p.",
        "cuts", Number(0, 1, above=True), off=1.0, slider=(0.01, 1, 0.01),
        stage=StageSpec(cuts.typical_p, reasons.typical_p), strategies=SAMPLING)
    epsilon_cutoff: float = setting(
        "epsilon cutoff", "Cut tokens less likely than this.",
        "cuts", _FRACTION, off=0.0, slider=(0, 0.1, 0.0005),
        stage=StageSpec(cuts.epsilon_cutoff, reasons.epsilon_cutoff), strategies=SAMPLING)
    eta_cutoff: float = setting(
        "eta cutoff", "Like epsilon, but gentler where the model is unsure.",
        "cuts", _FRACTION, off=0.0, slider=(0, 0.1, 0.0005),
        stage=StageSpec(cuts.eta_cutoff, reasons.eta_cutoff), strategies=SAMPLING)
    top_n_sigma: float = setting(
        "top-n-sigma", "Keep logits within n standard deviations of the best.",
        "cuts", Number(0, 1000), off=0.0, slider=(0, 5, 0.05),
        stage=StageSpec(cuts.top_n_sigma, reasons.top_n_sigma), strategies=SAMPLING)
    xtc_probability: float = setting(
        "XTC probability", "How often the top choices are excluded.",
        "cuts", _FRACTION, off=0.0, slider=(0, 1, 0.01),
        stage=StageSpec(cuts.xtc, reasons.xtc), strategies=SAMPLING)
    xtc_threshold: float = setting(
        "XTC threshold", "A token this likely counts as a top choice.",
        "cuts", _FRACTION, off=0.1, slider=(0, 0.5, 0.005), tunes="xtc_probability", strategies=SAMPLING)

    num_beams: int = setting(
        "beams", "How many texts beam search keeps alive.",
        "search", Number(1, 256, whole=True), off=1, slider=(1, 8, 1), strategies=BEAMS)
    num_beam_groups: int = setting(
        "beam groups", "Splits the beams into groups that avoid each other.",
        "search", Number(1, 256, whole=True), off=1, slider=(1, 8, 1), strategies=BEAMS)
    diversity_penalty: float = setting(
        "diversity penalty", "Subtracted from tokens that an earlier group just chose.",
        "search", Number(0, 1000), off=0.0, slider=(0, 5, 0.1), strategies=BEAMS)
    length_penalty: float = setting(
        "length penalty", "Scores are divided by length to this power; higher favours longer texts.",
        "search", Number(-20, 20), off=1.0, slider=(-1, 3, 0.1), strategies=BEAMS)
    penalty_alpha: float = setting(
        "penalty alpha", "Weight of the degeneration penalty among the top-k candidates.",
        "search", _FRACTION, off=0.0, slider=(0, 1, 0.01), strategies=("contrastive",))

    json_schema: Mapping[str, Any] | str | None = setting(
        "JSON schema", "The new text is JSON that fits this schema.",
        "constraint", ConstraintValue("a dictionary or JSON text"), off=None)
    regex: str | None = setting(
        "regex", "The whole of the new text matches this regular expression.",
        "constraint", ConstraintValue("a regular expression"), off=None)
    choices: Sequence[str] | None = setting(
        "choices", "The new text is exactly one of these.",
        "constraint", ConstraintValue("a list of one or more strings, none of them empty"), off=None)
    grammar: str | None = setting(
        "grammar", "The new text fits this Lark grammar.",
        "constraint", ConstraintValue("a Lark grammar"), off=None)
    # fmt: on

    def __post_init__(self) -> None:
        for name, spec in SPECS.items():
            value = getattr(self, name)
            if value is not spec.off:
                object.__setattr__(self, name, spec.off if value is None else spec.kind.check(name, value))
        object.__setattr__(self, "order", _stage_names(self.order))
        if len(given := [name for name in NOUNS if self.is_on(name)]) > 1:
            raise PlaygroundError(f"{' and '.join(given)} are each a constraint, and a text can have only one.")
        if self.strategy in BEAMS and self.num_beams % self.num_beam_groups:
            raise PlaygroundError(
                f"num_beams ({self.num_beams}) must be a multiple of num_beam_groups ({self.num_beam_groups})."
            )

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{name}={getattr(self, name)!r}' for name in self.to_dict())})"

    @property
    def constraint(self) -> Constraint | None:
        """The JSON schema, regex, choices or grammar, whichever is set."""
        return next((compile_constraint(name, getattr(self, name)) for name in NOUNS if self.is_on(name)), None)

    def is_on(self, name: str) -> bool:
        value, off = getattr(self, name), SPECS[name].off
        return value is not off and bool(value != off)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """The settings that are not off, as JSON can hold them."""
        return {name: _plain(getattr(self, name)) for name in SPECS if self.is_on(name)}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        for name in values.keys() - SPECS.keys():
            raise PlaygroundError(no_such("setting", name, SPECS))
        return cls(**values)


SPECS: Mapping[str, Spec] = {field.name: field.metadata["spec"] for field in dataclasses.fields(Settings)}
STAGES: Mapping[str, StageSpec] = {name: spec.stage for name, spec in SPECS.items() if spec.stage}


Settings.__init__ = explains_unknown_keywords(partial(no_such, "setting"))(Settings.__init__)  # type: ignore[method-assign]


def stage_label(name: str) -> str:
    """A stage's name as a reader sees it. An extra stage is shown under its own name."""
    return SPECS[name].label if name in SPECS else name


def not_a_stage(name: str, extra: Sequence[str] = ()) -> PlaygroundError:
    own = f" For a processor of that name, write '{name}{OWN_STAGE}'." if name.isidentifier() and not extra else ""
    return PlaygroundError(
        f"order names {name!r}, which is not a stage. The stages are {', '.join([*STAGES, *extra])}.{own}"
    )


def _plain(value: Any) -> Any:
    if isinstance(value, JsonSchema):
        return value.text  # As an object, its keys could be reordered and its numbers rounded on the way.
    if isinstance(value, Mapping):
        return {str(token): "-inf" if bias == -math.inf else bias for token, bias in value.items()}
    return list(value) if isinstance(value, tuple) else value


def _stage_names(order: Sequence[str]) -> tuple[str, ...]:
    """Full names for an order that may be written with commas, dashes or a first word, as in "xtc,top-p".

    An identifier that is nothing like a setting may name an extra stage, and a name that ends in `OWN_STAGE` does.
    Those are checked when a sampler is built.
    """
    names: list[str] = []
    for given in (word.strip() for entry in order for word in entry.split(",")):
        word = given.lower().replace("-", "_")
        if word in NOUNS:
            raise PlaygroundError(f"order cannot move {word}: a constraint runs first, so that no cut can defeat it.")
        matches = [name for name in STAGES if name == word or name.startswith(word + "_")]
        may_be_processor = not matches and given.isidentifier()
        if given.endswith(OWN_STAGE) or (may_be_processor and not difflib.get_close_matches(word, SPECS, cutoff=0.8)):
            matches = [given]
        if len(matches) != 1:
            raise not_a_stage(given)
        if matches[0].removesuffix(OWN_STAGE) in (name.removesuffix(OWN_STAGE) for name in names):
            raise PlaygroundError(f"order names {matches[0]} twice. Name each stage once.")
        names.append(matches[0])
    return tuple(names)


@cache
def preset_order(preset: str) -> tuple[str, ...]:
    """Every built-in stage. A penalty that the engine lacks follows the repetition penalty, and a cut its last cut."""
    order = list(ENGINES[preset].stages)
    lacking = [name for name in STAGES if name not in order]
    after_last_cut = max(place for place, name in enumerate(order) if SPECS[name].group == "cuts") + 1
    order[after_last_cut:after_last_cut] = [name for name in lacking if not STAGES[name].adjusts]
    after_repetition = order.index("repetition_penalty") + 1
    order[after_repetition:after_repetition] = [name for name in lacking if STAGES[name].adjusts]
    return tuple(order)


def full_order(settings: Settings, extra: Sequence[str] = ()) -> tuple[str, ...]:
    """The preset's order, with the `extra` stages after the penalties.

    The stages that `settings.order` names then swap places among themselves, to come in the order named.
    """
    order = preset_order(settings.preset)
    if extra:
        _check_distinct(extra)
        after_penalties = max(place for place, name in enumerate(order) if STAGES[name].adjusts) + 1
        order = (*order[:after_penalties], *extra, *order[after_penalties:])
    if not settings.order:
        return order
    wanted = [name.removesuffix(OWN_STAGE) for name in settings.order]
    for name in wanted:
        if name not in order:
            raise not_a_stage(name, extra)
    named = iter(wanted)
    return tuple(next(named) if name in wanted else name for name in order)


def with_order_for(settings: Settings, extra: Sequence[str]) -> Settings:
    """The settings without the processors in `order` that do not run, as when one is switched off on the page."""
    kept = [name for name in settings.order if not name.endswith(OWN_STAGE) or name.removesuffix(OWN_STAGE) in extra]
    return settings if len(kept) == len(settings.order) else settings.replace(order=kept)


def active_stages(settings: Settings, extra: Sequence[str] = ()) -> tuple[str, ...]:
    """The stages that run: the extra ones, and the built-in ones that are on and that the strategy uses."""
    return tuple(
        name
        for name in full_order(settings, extra)
        if name in extra or (settings.is_on(name) and settings.strategy in SPECS[name].strategies)
    )


def _check_distinct(extra: Sequence[str]) -> None:
    for name in extra:
        if name in SPECS or extra.count(name) > 1:
            raise PlaygroundError(f"Another stage or setting is already named {name}. Give each its own name.")
