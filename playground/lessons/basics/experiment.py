"""A lesson running on a model, with the controls where its reader has put them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from playground.decoding.step import DecodeStep, StopReason, decode_step, finish_at, sampler_for
from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.lessons.basics.lesson import OWN_SLIDERS, MarkdownLesson
from playground.models import Model
from playground.sampling import Outcome, Sampler, Settings
from playground.sampling.distribution import Distribution

#: The length of a lesson's text, unless the `steps` slider sets it.
NEW_TOKENS = 30
#: This many tokens in a row, coming a second time, count as a repeat.
PHRASE = 4


@dataclass(frozen=True)
class Text:
    """The prompt and the tokens written after it."""

    ids: tuple[int, ...]
    prompt_length: int
    finish: StopReason | None = None

    @property
    def written(self) -> tuple[int, ...]:
        return self.ids[self.prompt_length :]

    @lazy
    def repeated(self) -> frozenset[int]:
        """The positions of the written tokens that belong to a phrase which came earlier too."""
        seen: set[tuple[int, ...]] = set()
        positions: set[int] = set()
        for end in range(PHRASE, len(self.ids) + 1):
            if (phrase := self.ids[end - PHRASE : end]) in seen and end > self.prompt_length:
                positions.update(range(max(end - PHRASE, self.prompt_length), end))
            seen.add(phrase)
        return frozenset(positions)


@dataclass(frozen=True)
class Experiment:
    lesson: MarkdownLesson
    model: Model
    prompt: str
    prompt_ids: tuple[int, ...]
    #: The lesson's settings, with its reader's changes.
    chosen: Settings
    #: The values of the lesson's `OWN_SLIDERS`.
    own: Mapping[str, float]
    #: Runs the model on some ids, or remembers what it gave.
    predict: Callable[[Sequence[int]], Distribution]

    @classmethod
    def of(
        cls,
        lesson: MarkdownLesson,
        model: Model,
        prompt: tuple[str, tuple[int, ...]],
        values: Mapping[str, float],
        predict: Callable[[Sequence[int]], Distribution],
    ) -> Self:
        """`prompt` is its text and its ids. `values` are those of the controls; one left out is where it starts."""
        for name in values:
            if name == "prompt" or name not in lesson.controls:
                raise PlaygroundError(f"This lesson has no control {name[:80]!r}. Press Reset.")
        own = {name: OWN_SLIDERS[name].range.check(name, values.get(name, at)) for name, at in lesson.starts.items()}
        settings = lesson.settings.replace(**{name: value for name, value in values.items() if name not in own})
        return cls(lesson, model, *prompt, settings, own, predict)

    def slider(self, name: str) -> float:
        return self.own[name] if name in self.own else float(getattr(self.chosen, name))

    @lazy
    def boosted(self) -> int | None:
        """The token that the `boost` slider moves: the model's second choice after the prompt."""
        return int(self.predict(self.prompt_ids).best(2)[-1]) if "boost" in self.own else None

    @lazy
    def settings(self) -> Settings:
        """With the boost as a logit bias."""
        if self.boosted is None or not self.own["boost"]:
            return self.chosen
        biases = dict(self.chosen.logit_bias)
        return self.chosen.replace(logit_bias=biases | {self.boosted: biases.get(self.boosted, 0) + self.own["boost"]})

    @lazy
    def sampler(self) -> Sampler:
        return sampler_for(self.model, self.settings)

    @property
    def steps(self) -> int:
        """How many tokens are written before the position that the chart shows."""
        return int(self.own.get("steps", 0))

    @lazy
    def position(self) -> Text:
        """The text up to the charted position. If the text ends sooner, the chart is of its last choice."""
        *_, text = self.write(self.steps)
        return Text(text.ids[:-1], text.prompt_length, text.finish) if text.finish and text.written else text

    @lazy
    def step(self) -> DecodeStep:
        """The choice at the charted position."""
        return self._decode(self.position.ids)

    @lazy
    def outcome(self) -> Outcome:
        """What the chart shows. For greedy, these are the probabilities of which it takes the largest."""
        return self.outcome_after(self.position.ids) if self.is_greedy else self.step.outcome

    @property
    def is_greedy(self) -> bool:
        return self.settings.strategy == "greedy"

    def outcome_after(self, ids: Sequence[int]) -> Outcome:
        sampler = self.sampler.with_settings(self.settings.replace(strategy="sample"))
        return decode_step(sampler, self.predict(ids), ids, min(len(self.prompt_ids), len(ids))).outcome

    def write(self, new_tokens: int) -> Iterator[Text]:
        """The prompt alone, and then the text after each new token."""
        ids, start = self.prompt_ids, len(self.prompt_ids)
        while True:
            text = Text(ids, start, finish_at(self.model, self.settings, ids, start))
            yield text
            if text.finish or len(text.written) >= new_tokens:
                return
            ids = (*ids, self._decode(ids).token)

    def _decode(self, ids: tuple[int, ...]) -> DecodeStep:
        start = len(self.prompt_ids)
        number = self.own.get("random_number") if len(ids) == start + self.steps else None
        return decode_step(self.sampler, self.predict(ids), ids, start, number)
