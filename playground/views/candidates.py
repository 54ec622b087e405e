"""The candidates chart: a row for each of the best tokens, and one for all the others together."""

from collections.abc import Sequence

import numpy as np
from typing_extensions import TypedDict

from playground.sampling import Outcome
from playground.sampling.candidate import Candidate, Labeller
from playground.sampling.formatting import plural
from playground.sampling.maths import Floats, bits, rough_entropy, top_ids
from playground.views.candidate_columns import CandidateColumn, candidate_columns, cut_text, model_text, sampler_text
from playground.views.candidate_columns import Scale as Scale

#: `cut_by` of the row for all other tokens, when none of them survives. Different stages may have cut them.
_SEVERAL = "several stages"
#: The label of the row for the tokens that a server or a file leaves out.
UNLISTED = "unlisted"


class ChartRow(TypedDict):
    #: None in a row that stands for many tokens.
    id: int | None
    label: str
    #: The whole row as a screen reader says it.
    text: str
    cut_by: str | None


class CandidateRow(ChartRow):
    """With the rest of a `Candidate`, which the chart does not read."""

    token: str
    logit: float
    prob: float
    sampler_logit: float
    sampler_prob: float
    is_estimate: bool


class CandidatesView(TypedDict):
    rows: Sequence[ChartRow]
    columns: list[CandidateColumn]
    #: The token that has `mark` written beside it.
    chosen: int | None
    mark: str
    summary: str


def shown_tokens(outcome: Outcome, top: int, also: Sequence[int] = ()) -> list[int]:
    """The model's best tokens in its order, so that rows stay put while a slider moves; then those of `also`.

    A token that the sampler lifts from far down, by a bias or because those above it are cut, takes the last places.
    One that a server does not list has no values to show, and is left out.
    """
    best, also = outcome.raw.best(top).tolist(), [token for token in also if outcome.raw.lists(token)]
    probs = outcome.probs[best]
    lifted = outcome.drawable.ids[outcome.drawable.probs > max(probs.max() / 4, probs.min()) * (1 + 1e-9)]
    if len(lifted) > top or not set(best).issuperset(lifted.tolist()):
        lifted = lifted[top_ids(outcome.probs[lifted], top)]
    extra = [token for token in dict.fromkeys([*also, *lifted.tolist()]) if token not in best]
    extra = extra[: max(top // 3, len(also), 1)]
    if not extra:
        return best
    droppable = [token for token in best[1:] if token not in also]
    dropped = droppable[max(len(droppable) - len(extra), 0) :]
    return [token for token in best if token not in dropped] + sorted(extra, key=lambda t: -outcome.raw_logits[t])


def candidate_rows(outcome: Outcome, label: Labeller, top: int, also: Sequence[int] = ()) -> list[Candidate]:
    tokens = shown_tokens(outcome, top, also)
    rows = Candidate.of_each(outcome, tokens, label)
    listed = outcome.raw.listed
    others = len(outcome.probs if listed is None else listed) - len(tokens)
    if others > 0:
        prob = _rest(outcome.raw_probs, 1 - (outcome.raw.unlisted or 0), tokens)
        sampler_prob = _rest(outcome.probs, outcome.drawable.total, tokens)
        is_cut = outcome.survivors == sum(row.sampler_logit > -np.inf for row in rows)
        rows.append(_many(outcome, plural(others, "other"), prob, sampler_prob, is_cut))
    return rows if listed is None else [*rows, unlisted_row(outcome)]


def unlisted_row(outcome: Outcome) -> Candidate:
    """All the tokens that the distribution does not list. A probability that is not known is NaN."""
    if outcome.raw.unlisted is None:
        prob, sampler_prob, is_cut = np.nan, 0.0 if outcome.is_exact else np.nan, outcome.is_exact
    else:
        prob, sampler_prob = outcome.raw.unlisted, outcome.unlisted
        is_cut = prob > 0 and sampler_prob == 0
    return _many(outcome, UNLISTED, prob, sampler_prob, is_cut)


def _many(outcome: Outcome, label: str, prob: float, sampler_prob: float, is_cut: bool) -> Candidate:
    cut_by = _SEVERAL if is_cut else None
    return Candidate(None, "", label, np.nan, prob, np.nan, sampler_prob, cut_by, not outcome.is_exact)


def _rest(probs: Floats, total: float, tokens: list[int]) -> float:
    """The probability of all other tokens. A small one is summed, since subtracting would leave mostly noise."""
    if (difference := total - sum(probs[tokens].tolist())) > 1e-4:
        return difference
    rest = probs.copy()
    rest[tokens] = 0
    return float(rest.sum())


def candidates_view(
    outcome: Outcome, label: Labeller, top: int, scale: Scale = "prob", chosen: int | None = None, mark: str = ""
) -> CandidatesView:
    """All that the page's candidates panel shows. The `chosen` token is always there, with `mark` beside it."""
    rows = candidate_rows(outcome, label, top, () if chosen is None else (chosen,))
    summary = (
        f"{outcome.survivors:,} of {plural(len(outcome.probs), 'token')} "
        f"{'survives' if outcome.survivors == 1 else 'survive'}. Entropy {bits(outcome.raw.entropy):.2f} bits from "
        f"the model, {bits(rough_entropy(outcome.drawable.probs)):.2f} from the sampler."
    )
    if outcome.raw.listed is not None:
        summary = f"{outcome.survivors:,} of {plural(len(outcome.raw.listed), 'listed token')} "
        summary += "survives." if outcome.survivors == 1 else "survive."
    if outcome.estimate_reason:
        summary = f"The sampler's figures are an estimate (≈). {outcome.estimate_reason} {summary}"
    elif outcome.raw.listed is not None:
        summary += " The sampler's figures are exact."
    return {
        "rows": [_chart_row(outcome, row) for row in rows],
        "columns": candidate_columns(outcome, rows, scale),
        "chosen": chosen,
        "mark": mark,
        "summary": summary,
    }


def _chart_row(outcome: Outcome, row: Candidate) -> CandidateRow:
    return {
        "id": row.id,
        "token": row.token,
        "label": row.label,
        "logit": row.logit,
        "prob": row.prob,
        "sampler_logit": row.sampler_logit,
        "sampler_prob": row.sampler_prob,
        "cut_by": cut_text(row),
        "is_estimate": row.is_estimate,
        "text": f"{row.label}: model {model_text(outcome, row)}, sampler {sampler_text(row)}",
    }
