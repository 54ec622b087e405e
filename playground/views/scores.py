"""A scored file as the rows of a spreadsheet."""

import json
from collections.abc import Iterator
from typing import Any

from playground.decoding.scoring.json_lines import ScoredLine
from playground.views.explore.spreadsheet import as_text

COLUMNS = (
    *("line", "continuation", "rank", "logprob", "mean_logprob", "prob", "merged"),
    *("token_ids", "logprobs", "fields", "notes", "error"),
)


def spreadsheet_rows(scored: ScoredLine) -> Iterator[list[Any]]:
    """One for each continuation, or one with the error."""
    fields = json.dumps(scored.fields, ensure_ascii=False) if scored.fields else ""
    if scored.scores is None:
        yield [scored.line, *[""] * 8, fields, "", as_text(scored.error or "")]
        return
    for each in scored.scores:
        figures = [each.rank, each.logprob, each.mean_logprob, each.prob, each.merged]
        lists = [json.dumps(each.token_ids), json.dumps(each.logprobs)]
        yield [scored.line, as_text(each.text), *figures, *lists, fields, " ".join(scored.scores.notes), ""]
