"""What a Markdown lesson shows: its prose, and panels for the prompt's tokens, the chart, the draw and the text."""

from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np
from markdown_it import MarkdownIt
from typing_extensions import TypedDict

from playground.decoding.detokenize import detokenize, whole_characters
from playground.decoding.step import describe_finish
from playground.lessons.any_token import settings_allow_any_token
from playground.lessons.basics.challenge import own_tokens
from playground.lessons.basics.experiment import Experiment, Text
from playground.lessons.basics.question import Question
from playground.sampling.candidate import stretch
from playground.sampling.formatting import plural
from playground.sampling.maths import top_ids
from playground.views.candidates import CandidatesView, candidate_columns, candidate_rows, candidates_view

ROWS = 8
_END_CHARACTERS = 48


class PromptToken(TypedDict):
    id: int
    label: str


class ChartPanel(CandidatesView):
    #: The end of the text that the candidates would follow.
    after: str


class Stretch(TypedDict):
    label: str
    size: float
    is_picked: bool


class DrawPanel(TypedDict):
    stretches: list[Stretch]
    number: float
    picked: str


class TextPart(TypedDict):
    text: str
    is_repeat: bool


class TextPanel(TypedDict):
    prompt: str
    parts: list[TextPart]
    may_hold_any_token: bool
    note: str


def tokens_panel(at: Experiment) -> list[PromptToken]:
    return [{"id": token, "label": at.model.tokenizer.label(token)} for token in own_tokens(at)]


def chart_panel(at: Experiment) -> ChartPanel:
    """The candidates chart. The panel `softmax` has two columns: the logits that softmax is given, and its result."""
    outcome, label = at.outcome, at.model.tokenizer.label
    chosen, mark = at.boosted, "slider"
    if chosen is None and (at.is_greedy or "draw" in at.lesson.panels):
        chosen, mark = at.step.token, "picked"
    view = candidates_view(outcome, label, ROWS, "prob", chosen, mark)
    if "softmax" in at.lesson.panels:
        rows = candidate_rows(outcome, label, ROWS, chosen)
        rows = [replace(row, logit=row.sampler_logit, prob=row.sampler_prob) for row in rows]
        view["columns"] = candidate_columns(outcome, rows, "prob")[:2]
    summary = f"{outcome.survivors:,} of {plural(len(outcome.probs), 'token')} can be picked."
    return {
        **view,
        "summary": "" if at.is_greedy or "softmax" in at.lesson.panels else summary,
        "after": _text_end(at),
    }


def _shown_prompt(at: Experiment) -> str:
    """A chat's reply starts on a new line."""
    return f"{at.prompt}\n" if at.lesson.chat else at.prompt


def _text_end(at: Experiment) -> str:
    """The last words before the charted position."""
    text = at.position
    written = whole_characters(detokenize(at.model.decode, text.ids, text.prompt_length).completion)
    whole = (_shown_prompt(at) + written).replace("\n", "↵")
    return whole if len(whole) <= _END_CHARACTERS else f"… {whole[-_END_CHARACTERS:].split(' ', 1)[-1]}"


def draw_panel(at: Experiment) -> DrawPanel:
    """The probabilities laid end to end from 0 to 1, and the random number that falls on one of them."""
    outcome, picked = at.step.outcome, at.step.token
    tokens = [token for token in top_ids(outcome.probs, ROWS).tolist() if outcome.probs[token] > 0]
    stretches: list[Stretch] = [
        {"label": at.model.tokenizer.label(token), "size": outcome.probs[token], "is_picked": token == picked}
        for token in tokens
    ]
    if others := int(np.count_nonzero(outcome.probs)) - len(tokens):
        size = max(1 - stretch(outcome, tokens[-1])[1], 0)
        stretches.append({"label": plural(others, "other"), "size": size, "is_picked": picked not in tokens})
    return {"stretches": stretches, "number": at.step.number, "picked": at.model.tokenizer.label(picked)}


def text_panel(at: Experiment, text: Text) -> TextPanel:
    """The written text, split into parts that are repeats and parts that are not. A line break is shown as ↵."""
    parts: list[TextPart] = []
    end, shown = text.prompt_length, ""
    length = len(text.ids) - (text.finish == "eos")  # The note tells of that token.
    for is_repeat, positions in groupby(range(text.prompt_length, length), text.repeated.__contains__):
        end += len(list(positions))
        written = whole_characters(detokenize(at.model.decode, text.ids[:end], text.prompt_length).completion)
        parts.append({"text": written[len(shown) :].replace("\n", "↵"), "is_repeat": is_repeat})
        shown = written
    how = "Greedy" if at.is_greedy else f"Seed {at.settings.seed or 0}"
    notes = [f"{how}: {plural(len(text.written), 'token')}."]
    if text.repeated:
        notes.append("Repeats are underlined.")
    if text.finish:
        notes.append(describe_finish(text.finish, at.model, at.settings))
    return {
        "prompt": _shown_prompt(at),
        "parts": parts,
        "may_hold_any_token": settings_allow_any_token(at.settings),
        "note": " ".join(notes),
    }


@cache
def _parser() -> MarkdownIt:
    """HTML in the text is shown as text. There are no images, so a lesson makes no browser contact another host."""
    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def safe_html(markdown: str) -> str:
    """HTML that the page can trust, whoever wrote the Markdown."""
    return str(_parser().render(markdown))


def question_view(question: Question) -> Question:
    """With each text as HTML."""
    choices = tuple(str(_parser().renderInline(choice)) for choice in question.choices)
    return replace(question, text=safe_html(question.text), answer=safe_html(question.answer), choices=choices)
