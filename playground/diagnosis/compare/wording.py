"""A comparison's measurements in words. A sentence says what was seen, and names no cause that was not shown."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from playground.diagnosis.compare.difference import ROUNDING, ComparedPosition
from playground.diagnosis.report import capitalised
from playground.sampling.formatting import plural

if TYPE_CHECKING:
    from playground.diagnosis.compare.report import ComparisonReport


def amount(value: float | None) -> str:
    """A KL or a difference, which may lie anywhere from rounding error to infinity."""
    if value is None:
        return "–"
    if math.isinf(value):
        return "∞"
    return f"{value:.3g}" if value == 0 or value >= 1e-3 else f"{value:.1e}"


def where(report: ComparisonReport, at: ComparedPosition) -> str:
    guess = " (guessed text)" if at.is_guessed else ""
    return f"position {at.index}" + ("" if at.token is None else f", after “{report.label(at.token)}”{guess}")


def outcome(report: ComparisonReport) -> str:
    """Where the draws or the top tokens differ, if they do."""
    if report.written:
        seen, is_alike = _draws(report), not report.first_other_draw
    else:
        seen, is_alike = _top_tokens(report), not report.top_changes
    if report.differing and is_alike:
        seen = f"the two differ, though {seen}"
    return f"By an estimate, {seen}" if report.estimate else capitalised(seen)


def remarks(report: ComparisonReport) -> Iterator[str]:
    """What was seen, beyond the summary and the bugs."""
    if report.written:
        yield capitalised(_top_tokens(report))
    yield from report.observations
    if not report.pitfalls or report.matches_everywhere:  # Otherwise the bug explains what could not be matched.
        is_first_in_summary = report.verdict == "unknown" and not report.bugs
        yield from report.doubts[1:] if is_first_in_summary else report.doubts
    yield from _cuts_and_offsets(report)
    if report.differing:
        yield from _differences(report)
    elif report.faults or report.copies_differ:
        yield "Apart from that, the logits compared here match."
    elif report.verdict == "agree" and report.bugs:
        yield "The logits match the model's for these ids, so the fault is in the prompt and not in the model's calls."
    elif report.verdict == "agree":
        yield f"{_agreement(report)} Not tested: {'; '.join(report.untested)}."
    if not report.alternatives:  # A cause that was shown needs no guess beside it.
        yield from _shifts(report)


def _draws(report: ComparisonReport) -> str:
    at = report.first_other_draw
    if at is None or at.drawn is None:
        return "with the same seed, both draw the same token at every position."
    mine, theirs = map(report.label, at.drawn)
    return f"the draws first differ at {where(report, at)}: A draws “{mine}” and B draws “{theirs}”."


def _top_tokens(report: ComparisonReport) -> str:
    changes, count = report.top_changes, len(report.scored)
    scope = "" if report.reply_from is None else " of the reply"
    if report.guessed_from is not None:
        scope += " whose text is known"
    if not changes:
        positions = "the one position" if count == 1 else f"all {count:,} positions"
        return f"the top token is the same at {positions}{scope}."
    how_often = f"at {len(changes):,} of {plural(count, 'position')}{scope}."
    if report.window:
        return f"the top token differs {how_often}"
    mine, theirs = map(report.label, changes[0].tops)
    return (
        f"the top token first differs at {where(report, changes[0])}: A has “{mine}” and B has “{theirs}”. "
        f"It differs {how_often}"
    )


def _cuts_and_offsets(report: ComparisonReport) -> Iterator[str]:
    known = report.known
    if cut := [each for each in known if math.isinf(each.kl) and not any(each.broken)]:
        yield (
            f"KL is infinite at {plural(len(cut), 'position')}, where B rules out tokens that A allows. "
            "The probability moved still shows how much that matters."
        )
    if all(each.is_offset for each in known):
        yield "The logits differ by a constant at each position. Softmax ignores that; a repetition penalty does not."


def _agreement(report: ComparisonReport) -> str:
    if not any(at.logit_gap or at.kl for at in report.known):
        return "The two agree exactly."
    if report.file_rounding > ROUNDING / 10:
        return f"The two agree, to within the rounding of the saved numbers ({amount(report.file_rounding)})."
    return "The two agree, to within float32 rounding."


def _differences(report: ComparisonReport) -> Iterator[str]:
    if not any(map(report.is_scored, report.differing)):
        yield f"The reply's logits match, but the prompt's first differ at {where(report, report.differing[0])}."
    elif not report.written and not report.window:
        yield from _sampler_traces(report)
        yield from _divergence(report)


def _sampler_traces(report: ComparisonReport) -> Iterator[str]:
    """Differences of the kind that a sampler makes, as when it changes the logits in place before they are saved."""
    differing = report.differing
    advice = " Save the logits before any sampler changes them." if report.has_file else ""
    divisors = [each.divisor for each in differing if each.divisor]
    counts = [each.changed_tokens for each in differing if each.changed_tokens]
    if len(divisors) == len(report.known) and max(divisors) < 1.01 * min(divisors):
        yield f"B's logits are A's divided by {divisors[0]:.3g}, as after a temperature.{advice}"
    elif len(counts) == len(differing):
        yield (
            f"The logits differ for at most {plural(max(counts), 'token')} at a position, as after a penalty or a "
            f"logit bias.{advice}"
        )


def _divergence(report: ComparisonReport) -> Iterator[str]:
    """Where two sides that match elsewhere begin to differ."""
    start, *later = report.known
    first, *others = report.differing
    if (first.logit_gap or 0) < 10 * report.tolerance(first) or any(first.broken):
        return
    if first is start:
        if later and not others:
            yield "Only the first row differs."
        return
    seen = f"The two match up to position {first.index - 1}, and first differ at {where(report, first)}."
    if first.token is None:
        yield f"{seen} The files do not say which token each read there, and different tokens would explain it."
    elif first.index == report.prompt_length or (first is later[0] and start.index > 0):
        yield f"{seen} That is the first decode step after the prompt."
    else:
        yield seen


def _shifts(report: ComparisonReport) -> Iterator[str]:
    tops = [at.tops for at in report.known]
    if report.window or len(tops) < 4 or sum(mine != theirs for mine, theirs in tops) < len(tops) / 2:
        return
    for when, (early, late) in (("later", (0, 1)), ("earlier", (1, 0))):
        matches = sum(before[early] == after[late] for before, after in pairwise(tops))
        if matches >= 0.8 * (len(tops) - 1):
            yield (
                f"B has A's top tokens, but one position {when}. Look for a start token on one side only, or rows "
                "that are off by one: row i scores the token after ids[i]."
            )
