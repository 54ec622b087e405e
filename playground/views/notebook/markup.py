"""Tables and bars as HTML with no script, so that they also show in a notebook that is not trusted.

Every string is escaped unless it is `Markup`.
"""

import math
from collections.abc import Collection, Iterable, Sequence

from markupsafe import Markup

from playground.views.figures import MODEL

#: The most rows in one table.
MAX_ROWS = 60
_MONO = "font-family:monospace;white-space:pre-wrap"
_BAR_PIXELS = 140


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
