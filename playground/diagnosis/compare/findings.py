"""A comparison in words."""

import math
from collections.abc import Iterator
from itertools import pairwise

from playground.diagnosis.compare.comparison import ComparedPosition, ComparisonReport
from playground.sampling.formatting import plural

#: Two correct float32 implementations of one model give logits this close.
_ROUNDING = 2e-3


def amount(value: float | None) -> str:
    """A KL or a difference, which may lie anywhere from rounding error to infinity."""
    if value is None:
        return "–"
    if math.isinf(value):
        return "∞"
    return f"{value:.3g}" if value == 0 or value >= 1e-3 else f"{value:.1e}"


def headline(report: ComparisonReport) -> str:
    return _draws(report) if report.written else _tops(report)


def _tops(report: ComparisonReport) -> str:
    changes, count = report.top_changes, len(report.positions)
    if not changes:
        return f"The top token is the same at {'the one position' if count == 1 else f'all {count:,} positions'}."
    first = changes[0]
    mine, theirs = map(report.label, first.difference.tops)
    return (
        f"The top token first differs at {where(report, first)}: A has “{mine}” and B has “{theirs}”. "
        f"It differs at {len(changes):,} of {plural(count, 'position')}."
    )


def where(report: ComparisonReport, at: ComparedPosition) -> str:
    return f"position {at.index}" + ("" if at.token is None else f", after “{report.label(at.token)}”")


def findings(report: ComparisonReport) -> Iterator[str]:
    """What the numbers point to."""
    differences = [at.difference for at in report.positions]
    if report.written:
        yield _tops(report)
    for place, letter in enumerate("AB"):
        if broken := [at for at in report.positions if at.difference.broken[place]]:
            yield (
                f"{letter} has NaN or +inf, or allows no token, at {plural(len(broken), 'position')}, first at "
                f"position {broken[0].index}. KL counts as infinite there."
            )
    if cut := [each for each in differences if math.isinf(each.kl) and not any(each.broken)]:
        yield (
            f"KL is infinite at {plural(len(cut), 'position')}, where B rules out tokens that A allows. "
            "The probability moved still shows how much that matters."
        )
    if all(each.offset is not None for each in differences):
        yield "The logits differ by a constant at each position. Softmax ignores that; a repetition penalty does not."
    if all(map(_agrees, report.positions)):
        yield "The two agree, to within float32 rounding." if report.logit_gap else "The two agree exactly."
    elif not report.written:
        yield from _parting(report)
    yield from _shifts(report)


def _agrees(at: ComparedPosition) -> bool:
    found = at.difference
    is_close = found.kl < _ROUNDING**2 and found.total_variation < _ROUNDING
    return is_close and found.logit_gap is not None and found.logit_gap < _ROUNDING


def _parting(report: ComparisonReport) -> Iterator[str]:
    """Where two sides that agree elsewhere go apart, which tells a fault of the loop from one of the weights."""
    start, *later = report.positions
    first, *others = (at for at in report.positions if not _agrees(at))
    if (first.difference.logit_gap or 0) < 10 * _ROUNDING or any(first.difference.broken):
        return
    if first is start:
        if later and not others and start.index > 0:
            yield (
                "Only the first row differs. Check that it is taken from the last position of the prompt's logits, "
                "as in logits[:, -1]."
            )
        return
    parting = f"The two agree up to position {first.index - 1}, and part at {where(report, first)}."
    if first.index == report.prompt_length or (first is later[0] and start.index > 0):
        yield (
            f"{parting} That is a decode loop's first step through its KV cache: check the token, the position id, "
            "the attention mask and the cache that it is given."
        )
    else:
        yield f"{parting} Check that both read the same token there."


def _draws(report: ComparisonReport) -> str:
    at = report.first_other_draw
    if at is None or at.drawn is None:
        return "With the same seed, both draw the same token at every position."
    mine, theirs = map(report.label, at.drawn)
    return f"The draws first differ at {where(report, at)}: A draws “{mine}” and B draws “{theirs}”."


def _shifts(report: ComparisonReport) -> Iterator[str]:
    tops = [at.difference.tops for at in report.positions]
    if len(tops) < 4 or len(report.top_changes) < len(tops) / 2:
        return
    for when, (early, late) in (("later", (0, 1)), ("earlier", (1, 0))):
        matches = sum(before[early] == after[late] for before, after in pairwise(tops))
        if matches >= 0.8 * (len(tops) - 1):
            yield (
                f"B has A's top tokens, but one position {when}. Look for a start token on one side only, or rows "
                "that are off by one: row i scores the token after ids[i]."
            )
