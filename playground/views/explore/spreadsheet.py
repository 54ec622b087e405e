"""Tables for a spreadsheet, where token text must stay text."""

import csv
import io
from collections.abc import Sequence

from playground.sampling import Outcome
from playground.sampling.candidate import Candidate, Labeller
from playground.sampling.maths import log_softmax, rank

_COLUMNS = ("position", "rank", "id", "token", "logit", "logprob", "prob", "sampler_logit", "sampler_prob", "cut_by")
_READ_AS_VALUES = ("true", "false")


def as_text(label: str) -> str:
    """With a leading apostrophe if a spreadsheet would take it for a formula, a number, a date or a truth value."""
    is_word = (label[:1].isalpha() or label[:1] in "·↵⇥<") and label.lower() not in _READ_AS_VALUES
    return label if is_word and not (label[:1].isalpha() and label[-1:].isdigit()) else f"'{label}"


def candidates_csv(outcome: Outcome, label: Labeller, tokens: Sequence[int], position: int) -> str:
    """It starts with a byte order mark, without which Excel does not read UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    logprobs = log_softmax(outcome.raw_logits)
    for token in tokens:
        row = Candidate.of(outcome, token, label)
        raw = [row.logit, float(logprobs[token]), row.prob]
        processed = ["" if row.cut_by else row.sampler_logit, row.sampler_prob, row.cut_by or ""]
        writer.writerow([position, rank(outcome.raw_logits, token), token, as_text(row.label), *raw, *processed])
    return "\ufeff" + text.getvalue()
