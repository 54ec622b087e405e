"""The view that a notebook shows for each kind of result.

It is HTML with no script, so that it also shows in a notebook that is not trusted. Every string is escaped unless it is
`Markup`.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import singledispatch

from markupsafe import Markup

from playground.decoding.run import Run
from playground.decoding.scoring.scorer import HEADERS, ContinuationScore, ContinuationScores
from playground.diagnosis.compare import ComparisonReport
from playground.diagnosis.report import Details, Report, Section, Table
from playground.logits.report import LogitsReport
from playground.models import Model
from playground.sampling import Outcome
from playground.sampling.formatting import marked, number, percent, plural
from playground.sampling.maths import bits
from playground.views.candidates import candidate_rows, candidates_view, cut_text, model_text, sampler_text
from playground.views.compare import TEXT_COLUMNS, positions_table, worst_table
from playground.views.figures import MODEL, SAMPLER

_CANDIDATES = 10
_POSITIONS = 8
_STRIP_TOKENS = 2000
_PROMPT_CHARACTERS = 400
#: A token this surprising has the deepest colour.
_DEEPEST_BITS = 12
#: The most rows in one table.
MAX_ROWS = 60
_MONO = "font-family:monospace;white-space:pre-wrap"
_BAR_PIXELS = 140


@singledispatch
def to_html(result: object) -> str:
    return block(preformatted(repr(result)))


@to_html.register
def _model(model: Model) -> str:
    rows = model.info.rows()
    return block(heading(model.name), table(["", ""], rows, left=[""], rest="info"), paragraphs(*model.warnings))


@to_html.register
def _outcome(outcome: Outcome) -> str:
    """`apply` has no tokenizer, so tokens are named by id."""
    candidates = candidate_rows(outcome, str, _CANDIDATES)
    longest = max(max(row.prob, row.sampler_prob) for row in candidates if row.id is not None)
    rows = [
        [
            row.label,
            "" if row.id is None else number(row.logit),
            bar(row.prob / longest, model_text(outcome, row)),
            cut_text(row) or bar(row.sampler_prob / longest, sampler_text(row), SAMPLER),
        ]
        for row in candidates
    ]
    stages = [
        [each.stage.title, outcome.marked(f"{each.survivors:,}"), outcome.marked(percent(each.mass_removed))]
        for each in outcome.stages
    ]
    return block(
        table(["token id", "logit", "model", "sampler"], rows, left=["model", "sampler"]),
        [table(["stage", "survivors", "mass removed"], stages, left=["stage"])] if stages else [],
        paragraphs(candidates_view(outcome, str, 1)["summary"]),
    )


@to_html.register
def _run(run: Run) -> str:
    label, choices = run.model.tokenizer.label, run.choices_of(run.beams[0])
    prompt = run.model.decode(run.prompt_ids)
    if len(prompt) > _PROMPT_CHARACTERS:
        prompt = "…" + prompt[-_PROMPT_CHARACTERS:]
    strip, rows = [], []
    for step, (chosen, top) in enumerate(choices[:_STRIP_TOKENS]):
        prob, sampler_prob = math.exp(chosen.logprob), chosen.sampled[chosen.token].prob
        raw = marked(percent(prob), top.is_estimate)
        sampled = marked(percent(sampler_prob), run.steps[step].estimate_reason is not None)
        title = f"model {raw}, sampler {sampled}"
        strip.append(tinted(label(chosen.token), bits(-chosen.logprob) / _DEEPEST_BITS, title))
        listed = zip(top.ids[:4].tolist(), top.logprobs, strict=False)
        others = [
            f"{label(token)} {marked(percent(math.exp(value)), top.is_estimate)}"
            for token, value in listed
            if token != chosen.token
        ]
        bars = bar(prob, raw), bar(sampler_prob, sampled, SAMPLER)
        rows.append([str(step), label(chosen.token), *bars, "   ".join(others[:3])])
    headers = ["step", "token", "model", "sampler", "the model's other candidates"]
    beams = [[run.text_of(beam), number(beam.score(run.settings.length_penalty))] for beam in run.beams]
    logprob = marked(number(run.logprob), any(top.is_estimate for _, top in choices))
    about = f"{plural(len(choices), 'token')} with a log-probability of {logprob}. {run.why_it_ended}"
    stages = "".join(f" Processor: {stage.name}." for stage in run.extra_stages)
    return block(
        preformatted(prompt + Markup("<strong>{}</strong>").format(run.text)),
        strip,
        [table(["beam", "score"], beams, left=["beam"], rest="beams")] if len(beams) > 1 else [],
        [table(headers, rows, left=headers[1:], rest="to_frame()")] if rows else [],
        paragraphs(about, f"{run.settings!r}.{stages}", *run.notes),
    )


@to_html.register
def _scores(scores: ContinuationScores) -> str:
    rows = [_score_row(each) for each in scores.ranked]
    left = ["continuation", "probability", "tokens"]
    return block(table(HEADERS, rows, left, rest="to_frame()"), paragraphs(*scores.notes))


def _score_row(score: ContinuationScore) -> list[str]:
    *cells, prob, _ = score.cells()
    tokens = (
        tinted(
            Markup("<strong>{}</strong> <small>{}</small>").format(token, number(value)),
            bits(-value) / _DEEPEST_BITS,
            percent(math.exp(value)),
        )
        for token, value in zip(score.tokens, score.logprobs, strict=True)
    )
    return [*cells, bar(score.prob, prob), Markup("").join(tokens)]


@to_html.register
def _score(score: ContinuationScore) -> str:
    rows = [
        [str(token), label, number(value), bar(math.exp(value), percent(math.exp(value)))]
        for token, label, value in zip(score.token_ids, score.tokens, score.logprobs, strict=True)
    ]
    return block(
        heading(f"{score.text!r}: log-probability {number(score.logprob)}"),
        table(["id", "token", "logprob", "probability"], rows, left=["token", "probability"], rest="logprobs"),
        paragraphs("It merges with the end of the prompt, which is part of this score." if score.merged else None),
    )


@to_html.register
def _explanation(report: LogitsReport) -> str:
    parts = [heading(report.summary), *paragraphs(*(f"Warning: {each}" for each in report.warnings), *report.notes)]
    parts += map(preformatted, report.strips())
    for position in report.positions[:_POSITIONS]:
        shown = report.table(position)
        rows = [list(row) for row in shown.rows]
        for place, name in enumerate(shown.headers):
            for row, candidate in zip(rows, position.candidates, strict=False):
                if name in ("probability", "share of list"):
                    row[place] = bar(candidate.prob, row[place])
                elif name == "sampler":
                    row[place] = bar(candidate.sampler_prob, row[place], SAMPLER)
        left = ["token", "probability", "share of list", "sampler"]
        parts += [*paragraphs(shown.title), table(shown.headers, rows, left), *paragraphs(shown.remark)]
    hidden = len(report.positions) - _POSITIONS
    return block(parts, paragraphs(f"{hidden:,} more are in .positions." if hidden > 0 else None))


@to_html.register
def _report(report: Report) -> str:
    return block(heading(report.summary), *map(_section, report.sections()))


def _section(section: Section) -> list[Markup]:
    match section:
        case Details(title, rows):
            return [heading(title), table(["", ""], rows, left=[""])]
        case Table(headers, rows):
            return [table(headers, rows, left=headers)]
    return paragraphs(*section)


@to_html.register
def _comparison(report: ComparisonReport) -> str:
    """The report, and a table of its positions."""
    headers, rows = worst_table(report) if report.window else positions_table(report)
    if not report.window:
        values = [at.kl for at in report.compared]
        # Rounding alone gives a KL far below the floor, and so draws no bar.
        longest, column = max([0.01, *filter(math.isfinite, values)]), headers.index("KL")
        for row, value in zip(rows, values, strict=True):
            row[column] = bar(min(value / longest, 1), row[column])
    return _report(report) + block(table(headers, rows, [*TEXT_COLUMNS, "KL"], rest="positions"))


def block(*parts: Markup | Iterable[Markup]) -> str:
    """The classes keep MathJax from reading dollar signs in token text as mathematics."""
    joined = Markup("").join(part if isinstance(part, Markup) else Markup("").join(part) for part in parts)
    return str(Markup('<div class="logit-playground tex2jax_ignore mathjax_ignore">{}</div>').format(joined))


def heading(text: str) -> Markup:
    return Markup('<p style="margin:0.5em 0"><strong>{}</strong></p>').format(text)


def paragraphs(*texts: str | None) -> list[Markup]:
    return [Markup('<p style="margin:0.4em 0">{}</p>').format(text) for text in texts if text]


def preformatted(text: str) -> Markup:
    return Markup('<div style="{};margin:0.4em 0">{}</div>').format(_MONO, text)


def tinted(text: str, strength: float, title: str) -> Markup:
    """Text on orange, from none at a `strength` of 0 to the deepest at 1."""
    colour = f"rgba(230,159,0,{0.06 + 0.6 * min(max(strength, 0), 1):.2f})"
    style = f"{_MONO};background-color:{colour};margin:1px 2px;padding:1px 3px;display:inline-block"
    return Markup('<span style="{}" title="{}">{}</span>').format(style, title, text)


def bar(share: float, text: str, colour: str = MODEL) -> Markup:
    pixels = round(_BAR_PIXELS * min(max(share, 0), 1)) if math.isfinite(share) else 0
    style = f"display:inline-block;height:0.8em;width:{pixels}px;margin-right:6px;background-color:{colour}"
    return Markup('<span style="white-space:nowrap"><span style="{}"></span>{}</span>').format(style, text)


def table(
    headers: Sequence[str], rows: Sequence[Sequence[str]], left: Collection[str] = (), rest: str = "to_dict()"
) -> Markup:
    """Columns are right-aligned but for those named in `left`. `rest` says where the rows past `MAX_ROWS` are."""

    def line(tag: str, cells: Sequence[str]) -> Markup:
        template = Markup('<{0} style="text-align:{1};white-space:pre-wrap">{2}</{0}>')
        sides = ("left" if header in left else "right" for header in headers)
        joined = Markup("").join(template.format(tag, side, cell) for side, cell in zip(sides, cells, strict=True))
        return Markup("<tr>{}</tr>").format(joined)

    body = Markup("").join(line("td", row) for row in rows[:MAX_ROWS])
    more = paragraphs(f"{len(rows) - MAX_ROWS:,} more rows are in .{rest}." if len(rows) > MAX_ROWS else None)
    template = Markup('<table style="margin-left:0;table-layout:auto"><thead>{}</thead><tbody>{}</tbody></table>{}')
    return template.format(line("th", headers) if any(headers) else "", body, Markup("").join(more))
