"""The sentence above a lesson's charts and texts. It is about both, and says of each only what was measured."""

from dataclasses import dataclass
from typing import Literal

from playground.lessons.pitfalls.loop import GeneratedText
from playground.lessons.pitfalls.runner import NothingToSee
from playground.lessons.pitfalls.trial import NOTICEABLE, ROUNDING, Damage
from playground.models.readers import common_characters
from playground.sampling.formatting import percent

#: "shifted" texts are the same, but one side's prompt holds what the other side writes first.
TextRelation = Literal["unwritten", "same", "shifted", "different"]


@dataclass(frozen=True)
class TextComparison:
    relation: TextRelation
    #: How many characters the two texts, prompts included, have in common at their start.
    shared: int


@dataclass(frozen=True)
class Headline:
    #: In large type.
    figure: str
    sentences: str


def compare_texts(first: GeneratedText, second: GeneratedText) -> TextComparison:
    """As a reader sees them. A text that is behind only because its prompt has fewer tokens does not differ."""
    behind, ahead = sorted((first, second), key=lambda text: (len(text.whole), len(text.token_ids)))
    shared = common_characters(behind.whole, ahead.whole)
    if first.prompt == second.prompt:
        return TextComparison("same" if first.written == second.written else "different", shared)
    agree_so_far = shared == len(behind.whole) >= len(ahead.prompt)
    one_ends_first = behind.stopped and behind.whole != ahead.whole
    return TextComparison("shifted" if agree_so_far and not one_ends_first else "different", shared)


def headline(damage: Damage, hidden: NothingToSee | None, texts: TextRelation) -> Headline:
    """`damage` and `hidden` are of the one position that the charts show."""
    figure = damage.figure or percent(damage.share if damage.share >= ROUNDING else 0)
    charts, why = f"{damage.meaning}.", hidden.why if hidden else ""
    if texts == "unwritten":
        return Headline(figure, _joined(charts, why))
    if damage.share >= NOTICEABLE:
        if texts == "different":
            return Headline(figure, f"{charts} The texts part at the ▸.")
        if texts == "shifted":
            return Headline(
                "No harm here",
                "The texts agree as far as both go. The charts are of different steps, since "
                "one side's prompt already holds what the other side writes first.",
            )
        return Headline("Same texts", f"But in the charts, {figure} {charts}")
    if texts == "different":
        return Headline("Texts differ", f"They part at the ▸. The charts show just one step, where {figure} {charts}")
    return Headline(figure, _joined(charts, why, "The texts are the same.", hidden.advice if hidden else ""))


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
