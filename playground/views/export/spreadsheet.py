"""Candidates and scores as tables for a spreadsheet, where token text must stay text."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from playground.decoding.scoring.score_file import ScoredLine
from playground.sampling import Outcome
from playground.sampling.candidate import Candidate, Labeller
from playground.sampling.maths import log_softmax, rank
from playground.sampling.stages.processors import Processor

_CANDIDATE_COLUMNS = (
    "position",
    "rank",
    "id",
    "token",
    "logit",
    "logprob",
    "prob",
    "sampler_logit",
    "sampler_prob",
    "cut_by",
)
#: The same in every row, so that the file stays one plain table and several can be joined.
_SOURCE_COLUMNS = ("model", "text_before", "settings", "bugs", "estimate_reason")
#: A spreadsheet's cell holds 32,767 characters.
_LONGEST_TEXT = 30_000
_READ_AS_VALUES = ("true", "false")
SCORE_COLUMNS = (
    *("line", "continuation", "rank", "logprob", "mean_logprob", "prob", "merged"),
    *("token_ids", "logprobs", "fields", "notes", "error"),
)


def as_text(label: str) -> str:
    """With a leading apostrophe if a spreadsheet would take it for a formula, a number, a date or a truth value."""
    is_word = (label[:1].isalpha() or label[:1] in "·↵⇥<") and label.lower() not in _READ_AS_VALUES
    return label if is_word and not (label[:1].isalpha() and label[-1:].isdigit()) else f"'{label}"


def _as_free_text(text: str) -> str:
    """The same for a name or a sentence, which is safe if it starts with two words."""
    return text if re.match(r"[^\W\d_]+ [^\W\d_]", text) else as_text(text)


def candidates_csv(
    outcome: Outcome, label: Labeller, tokens: Sequence[int], model: str, text_before: str, bugs: Sequence[str]
) -> str:
    """It starts with a byte order mark, without which Excel does not read UTF-8.

    `text_before` is the prompt and all that follows it up to this position. A long one loses its start.
    """
    own = {each.name: each.stage.value.all_values for each in outcome.stages if isinstance(each.stage.value, Processor)}
    settings = json.dumps(outcome.context.settings.to_dict() | ({"processors": own} if own else {}))
    position = len(outcome.context.history)
    if len(text_before) > _LONGEST_TEXT:
        text_before = "…" + text_before[-_LONGEST_TEXT:]
    source = [_as_free_text(model), _as_free_text(text_before), settings, " ".join(bugs)]
    source.append(_as_free_text(f"An estimate: {outcome.estimate_reason}") if outcome.estimate_reason else "")
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_CANDIDATE_COLUMNS + _SOURCE_COLUMNS)
    logprobs = outcome.raw_logits if outcome.raw.unlisted else log_softmax(outcome.raw_logits)
    for token in tokens:
        row = Candidate.of(outcome, token, label)
        raw = [row.logit, float(logprobs[token]), row.prob]
        processed = ["" if row.cut_by else row.sampler_logit, row.sampler_prob, row.cut_by or ""]
        writer.writerow(
            [position, rank(outcome.raw_logits, token), token, as_text(row.label), *raw, *processed, *source]
        )
    if not outcome.raw.is_whole:
        shares = [outcome.raw.unlisted, "", outcome.unlisted] if outcome.raw.unlisted is not None else [""] * 3
        writer.writerow([position, "", "", "unlisted tokens", "", "", *shares, "", *source])
    return "\ufeff" + text.getvalue()


def score_rows(scored: ScoredLine) -> Iterator[list[Any]]:
    """One for each continuation, or one with the error."""
    fields = json.dumps(scored.fields, ensure_ascii=False) if scored.fields else ""
    if scored.scores is None:
        yield [scored.line, *[""] * 8, fields, "", as_text(scored.error or "")]
        return
    for each in scored.scores:
        figures = [each.rank, each.logprob, each.mean_logprob, each.prob, each.merged]
        lists = [json.dumps(each.token_ids), json.dumps(each.logprobs)]
        yield [scored.line, as_text(each.text), *figures, *lists, fields, " ".join(scored.scores.notes), ""]
