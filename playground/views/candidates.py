"""The candidates chart: the model's value beside the sampler's, for the best tokens and for all others together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from playground.sampling import Outcome
from playground.sampling.candidate import Candidate, Labeller
from playground.sampling.formatting import number, percent, plural
from playground.sampling.maths import Floats, bits, entropy, log, top_ids
from playground.views.candidate_columns import Scale as Scale
from playground.views.candidate_columns import candidate_columns, cut_text
from playground.views.figures import MODEL, SAMPLER, Figure, figure, finite, labelled_axis, plain

_UNITS = {"prob": "probability", "logit": "logit", "logprob": "log-probability"}
_LABEL_WIDTH = 16
_ROOM = 1.45
#: `cut_by` of the row for all other tokens, when none of them survives. Different stages may have cut them.
_SEVERAL = "several stages"
#: The label of the row for the tokens that a server or a file leaves out.
UNLISTED = "unlisted"
_REST = "#b9bfc8"


def shown_tokens(outcome: Outcome, top: int, also: Sequence[int] = ()) -> list[int]:
    """The model's best tokens in its order, so that rows stay put while a slider moves; then those of `also`.

    A token that the sampler lifts from far down, by a bias or because those above it are cut, takes the last places.
    """
    best = outcome.raw.best(top).tolist()
    floor = max(outcome.probs[best].max() / 4, outcome.probs[best].min()) * (1 + 1e-9)
    lifted = np.flatnonzero(outcome.probs > floor)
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
    rows = [Candidate.of(outcome, token, label) for token in tokens]
    listed = outcome.raw.listed
    others = len(outcome.probs if listed is None else listed) - len(tokens)
    if others > 0:
        prob, sampler_prob = _rest(outcome.raw_probs, tokens), _rest(outcome.probs, tokens)
        cut = _SEVERAL if outcome.survivors == sum(row.sampler_logit > -np.inf for row in rows) else None
        rows.append(Candidate(None, "", plural(others, "other"), np.nan, prob, np.nan, sampler_prob, cut))
    return rows if listed is None else [*rows, unlisted_row(outcome)]


def unlisted_row(outcome: Outcome) -> Candidate:
    """All the tokens that the distribution does not list. A probability that is not known is NaN."""
    if outcome.raw.unlisted is None:
        prob, sampler_prob, is_cut = np.nan, 0.0 if outcome.is_exact else np.nan, outcome.is_exact
    else:
        prob, sampler_prob = outcome.raw.unlisted, outcome.unlisted
        is_cut = prob > 0 and sampler_prob == 0
    return Candidate(None, "", UNLISTED, np.nan, prob, np.nan, sampler_prob, _SEVERAL if is_cut else None)


def _rest(probs: Floats, tokens: list[int]) -> float:
    """Added up, not taken from 1, which would leave rounding where there is nothing."""
    rest = probs.copy()
    rest[tokens] = 0
    return float(rest.sum())


def candidates_view(
    outcome: Outcome, label: Labeller, top: int, scale: Scale = "prob", chosen: int | None = None, mark: str = ""
) -> dict[str, Any]:
    """All that the page's candidates panel shows. The `chosen` token is always there, with `mark` beside it."""
    rows = candidate_rows(outcome, label, top, () if chosen is None else (chosen,))
    summary = (
        f"Entropy {bits(outcome.raw.entropy):.2f} bits from the model, {bits(entropy(outcome.probs)):.2f} from "
        f"the sampler. {outcome.survivors:,} of {plural(len(outcome.probs), 'token')} "
        f"{'survives' if outcome.survivors == 1 else 'survive'}."
    )
    if outcome.raw.listed is not None:
        summary = f"{outcome.survivors:,} of {plural(len(outcome.raw.listed), 'listed token')} "
        summary += "survives." if outcome.survivors == 1 else "survive."
    if outcome.estimate_reason:
        summary += f" The sampler's figures are an estimate. {outcome.estimate_reason}"
    elif outcome.raw.listed is not None:
        summary += " The sampler's figures are exact."
    return {
        "figure": candidates_figure(rows, scale, chosen, mark),
        "rows": [vars(row) | {"cut_by": cut_text(row), "text": _spoken(row)} for row in rows],
        "columns": candidate_columns(outcome, rows, scale),
        "chosen": chosen,
        "mark": mark,
        "summary": summary,
    }


def _percent(row: Candidate, prob: float) -> str:
    """NaN in the unlisted row means that the input cannot tell. In any other row, a faulty sampler made it."""
    return "unknown" if row.id is None and row.label == UNLISTED and np.isnan(prob) else percent(prob)


def _spoken(row: Candidate) -> str:
    sampler = cut_text(row) or _percent(row, row.sampler_prob)
    return f"{row.label}: model {_percent(row, row.prob)}, sampler {sampler}"


def candidates_figure(
    rows: Sequence[Candidate], scale: Scale = "prob", chosen: int | None = None, mark: str = ""
) -> Figure:
    """Probabilities are bars. Logits have no natural zero for a bar to start from, so they are dots."""
    raw = [_value(row.logit, row.prob, scale) for row in rows]
    processed = [np.nan if row.cut_by else _value(row.sampler_logit, row.sampler_prob, scale) for row in rows]
    is_chosen = [row.id is not None and row.id == chosen for row in rows]
    raw_texts = [_text(row, value, row.prob, scale) for row, value in zip(rows, raw, strict=True)]
    processed_texts = [
        (cut_text(row) or _text(row, value, row.sampler_prob, scale)) + (f" <b>◀ {mark}</b>" if marked and mark else "")
        for row, value, marked in zip(rows, processed, is_chosen, strict=True)
    ]
    labels = [plain(row.label, _LABEL_WIDTH) for row in rows]
    labels = [f"<b>{label}</b>" if marked else label for label, marked in zip(labels, is_chosen, strict=True)]

    tokens = sum(row.id is not None for row in rows)
    low, high = _limits([*raw[:tokens], *processed[:tokens]], scale)
    # Every axis that Plotly draws, and every label that it measures for overflow, slows a slider down.
    axis = {"range": [low, high], "visible": False, "fixedrange": True}
    rows_axis = {"range": [len(rows) - 0.5, -0.5], "ticklabelstandoff": 4, "ticklabeloverflow": "allow"}
    return figure(
        [
            _trace(rows, raw, raw_texts, scale, (low, high), MODEL) | {"name": "model"},
            _trace(rows, processed, processed_texts, scale, (low, high), SAMPLER) | {"name": "sampler", "xaxis": "x2"},
        ],
        xaxis=axis | {"domain": [0, 0.44]},
        xaxis2=axis | {"domain": [0.46, 1], "anchor": "y", "range": [low, low + (high - low) * 54 / 44]},
        yaxis=labelled_axis(labels, fixedrange=True, **rows_axis),
        annotations=[_heading("Model", f"raw {_UNITS[scale]}", 0), _heading("Sampler", "processed", 0.46)],
        margin={"l": 130, "r": 4, "t": 26, "b": 4},
        showlegend=False,
        bargap=0.25,
    )


def _value(logit: float, prob: float, scale: Scale) -> float:
    return logit if scale == "logit" else prob if scale == "prob" else float(log(np.array(prob)))


def _text(row: Candidate, value: float, prob: float, scale: Scale) -> str:
    if scale == "prob" or np.isnan(prob):
        return _percent(row, prob)
    return f"{percent(prob)} together" if np.isnan(value) else number(value)


def _limits(values: list[float], scale: Scale) -> tuple[float, float]:
    """One scale for both halves, with room for the text after the longest bar."""
    known = [value for value in values if np.isfinite(value)] or [0.0, 1.0]
    if scale == "prob":
        return 0.0, max(*known, 1e-9) * _ROOM
    span = max(max(known) - min(known), 1.0)
    return min(known) - 0.06 * span, max(known) + 0.5 * span


def _trace(
    rows: Sequence[Candidate],
    values: list[float],
    texts: list[str],
    scale: Scale,
    limits: tuple[float, float],
    colour: str,
) -> Figure:
    low, high = limits
    trace = {
        "x": [low if value is None else value for value in finite(values)],
        "y": list(range(len(rows))),
        "text": texts,
        "hoverinfo": "text",
    }
    colours = [_REST if row.id is None else colour for row in rows]
    if scale == "prob":
        # The scale suits the single tokens. All the others together may run off it, and then their bar says so.
        # Bars stay clipped to the axis: otherwise Plotly hides the text of one that runs off it.
        inside = [value > high / _ROOM * 1.001 for value in values]
        trace["text"] = [text + " (off the scale)" * (value > high) for text, value in zip(texts, values, strict=True)]
        trace["textposition"] = ["inside" if is_inside else "outside" for is_inside in inside]
        bars = {"type": "bar", "orientation": "h", "insidetextanchor": "start", "textangle": 0, "constraintext": "none"}
        return trace | bars | {"marker": {"color": colours}, "insidetextfont": {"color": "#111"}}
    sizes = [12 if np.isfinite(value) else 0 for value in values]
    dots = {"type": "scatter", "mode": "markers+text", "textposition": "middle right", "cliponaxis": False}
    return trace | dots | {"marker": {"color": colours, "size": sizes, "opacity": 1, "line": {"width": 0}}}


def _heading(who: str, what: str, x: float) -> dict[str, Any]:
    place = {"xref": "paper", "yref": "paper", "x": x, "y": 1, "xanchor": "left", "yanchor": "bottom"}
    return place | {"text": f"<b>{who}</b> {what}", "showarrow": False, "name": who}
