"""A comparison in words. A finding says what was seen, and names no cause that was not shown."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from playground.diagnosis.compare.measures import ESTIMATE
from playground.diagnosis.compare.report import ComparedPosition, ComparisonReport
from playground.sampling.formatting import plural, precise_percent

#: Two correct float32 implementations of one model give logits this close.
_ROUNDING = 2e-3
#: Or this close relative to their size, which matters for a model such as Pythia, whose logits are near 1,000.
_RELATIVE_ROUNDING, _LARGEST_LOGIT = 3e-5, 2000


def amount(value: float | None) -> str:
    """A KL or a difference, which may lie anywhere from rounding error to infinity."""
    if value is None:
        return "–"
    if math.isinf(value):
        return "∞"
    return f"{value:.3g}" if value == 0 or value >= 1e-3 else f"{value:.1e}"


def verdict(report: ComparisonReport) -> Literal["agree", "differ", "unknown"]:
    if report.faults or not all(_agrees(report, at) for at in report.known):
        return "differ"
    if report.loop_bugs and not matches_everywhere(report):
        return "differ"
    return "unknown" if report.doubts else "agree"


def matches_everywhere(report: ComparisonReport) -> bool:
    return all(_agrees(report, at) for at in report.positions)


def failure(report: ComparisonReport, max_kl: float) -> str | None:
    """Why the comparison does not pass this limit, or None if it does."""
    worst = report.worst
    if report.faults:
        return "A side has a fault, which fails the check whatever the KL."
    if worst.difference.kl > max_kl:
        kl = f"{worst.difference.mark}{worst.difference.kl:.3g}"
        return f"KL is {kl} at position {worst.index}, above --max-kl {max_kl:g}."
    if report.doubts:
        return f"There is too little evidence to pass the check. {report.doubts[0]}"
    return None


def totals(report: ComparisonReport) -> list[tuple[str, str]]:
    largest, mean = ("largest KL", amount(report.worst.difference.kl)), ("mean KL", amount(report.mean_kl))
    if report.window:
        median = "median KL", amount(report.kl_percentile(50))
        distances = [mean, median, ("99th-percentile KL", amount(report.kl_percentile(99))), largest]
    else:
        moved = "most probability moved", precise_percent(max(at.difference.total_variation for at in report.scored))
        distances = [largest, mean, moved, ("largest logit difference", amount(report.logit_gap))]
    figures = [(name, report.mark + value) for name, value in distances]
    # A lower bound on the distance is no bound on these.
    mark = ESTIMATE if report.mark == ESTIMATE else ""
    if report.window:
        figures.append(("same top token", f"{mark}{report.top_agreement:.1%}"))
    if report.window and report.perplexities:
        a, b = report.perplexities
        change = f" ({b / a - 1:+.2%})" if math.isfinite(a + b) else ""
        figures += [("perplexity of A", f"{mark}{a:,.3f}"), ("perplexity of B", f"{mark}{b:,.3f}{change}")]
    return figures


def totals_line(report: ComparisonReport) -> str:
    scope = "" if report.reply_from is None else "In the reply: "
    return scope + "; ".join(f"{name} {value}" for name, value in totals(report))


def headline(report: ComparisonReport) -> str:
    if report.faults or report.loop_bugs:
        return " ".join([*report.faults, *(f"{bug.id}: {bug.cause}" for bug in report.loop_bugs)])
    found = verdict(report)
    if found == "unknown":
        return f"Too little to tell, though what could be compared matches. {report.doubts[0]}"
    seen, is_alike = (
        (_draws(report), not report.first_other_draw) if report.written else (_tops(report), not report.top_changes)
    )
    if found == "differ" and is_alike:
        seen = f"the two differ, though {seen}"
    return f"By an estimate, {seen}" if report.mark == ESTIMATE else _capitalised(seen)


def _capitalised(clause: str) -> str:
    return clause[0].upper() + clause[1:]


def _tops(report: ComparisonReport) -> str:
    changes, count = report.top_changes, len(report.scored)
    scope = "" if report.reply_from is None else " of the reply"
    if report.guessed_from is not None:
        scope += " whose text is known"
    if not changes:
        return (
            f"the top token is the same at {'the one position' if count == 1 else f'all {count:,} positions'}{scope}."
        )
    how_often = f"at {len(changes):,} of {plural(count, 'position')}{scope}."
    if report.window:
        return f"the top token differs {how_often}"
    first = changes[0]
    mine, theirs = map(report.label, first.difference.tops)
    return (
        f"the top token first differs at {where(report, first)}: A has “{mine}” and B has “{theirs}”. "
        f"It differs {how_often}"
    )


def where(report: ComparisonReport, at: ComparedPosition) -> str:
    guess = " (guessed text)" if at.is_guessed else ""
    return f"position {at.index}" + ("" if at.token is None else f", after “{report.label(at.token)}”{guess}")


def findings(report: ComparisonReport) -> Iterator[str]:
    differences = [at.difference for at in report.known]
    if report.written:
        yield _capitalised(_tops(report))
    yield from dict.fromkeys(f"To fix {bug.id}: {bug.fix}" for bug in report.loop_bugs)
    yield from report.observations
    if not report.loop_bugs or matches_everywhere(report):  # Otherwise the bug explains what could not be matched.
        yield from (doubt for doubt in report.doubts if doubt not in headline(report))
        if report.guessed_from is not None:
            yield (
                f"Either the loop drew a rarer token at position {report.guessed_from}, or that step is wrong. To "
                "tell which, give all the token ids in place of the prompt. The rows marked ? use the file's top "
                "tokens as a guess, and are left out of the totals."
            )
    if cut := [each for each in differences if math.isinf(each.kl) and not any(each.broken)]:
        yield (
            f"KL is infinite at {plural(len(cut), 'position')}, where B rules out tokens that A allows. "
            "The probability moved still shows how much that matters."
        )
    if all(each.offset is not None for each in differences):
        yield "The logits differ by a constant at each position. Softmax ignores that; a repetition penalty does not."
    if verdict(report) == "agree" and report.loop_bugs:
        yield "The logits match the model's for these ids, so the fault is in the prompt and not in the model's calls."
    elif verdict(report) == "agree":
        yield f"{_agreement(report)} Not tested: {'; '.join(report.untested)}."
    elif all(_agrees(report, at) for at in report.known):
        if report.faults:
            yield "Apart from that, the logits compared here match."
    elif all(_agrees(report, at) for at in report.scored):
        first = next(at for at in report.known if not _agrees(report, at))
        yield f"The reply's logits match, but the prompt's first differ at {where(report, first)}."
    elif not report.written and not report.window:
        yield from _sampler_traces(report)
        yield from _divergence(report)
    if not report.window:
        yield from _shifts(report)


def _tolerance(report: ComparisonReport, at: ComparedPosition) -> float:
    """The largest difference in a logit that rounding explains."""
    return max(_ROUNDING, _RELATIVE_ROUNDING * min(at.difference.magnitude, _LARGEST_LOGIT)) + report.file_rounding


def _agrees(report: ComparisonReport, at: ComparedPosition) -> bool:
    found, tolerance = at.difference, _tolerance(report, at)
    is_close = found.kl < tolerance**2 and found.total_variation < tolerance
    return is_close and found.logit_gap is not None and found.logit_gap < tolerance


def _agreement(report: ComparisonReport) -> str:
    if not any(at.difference.logit_gap or at.difference.kl for at in report.known):
        return "The two agree exactly."
    if report.file_rounding > _ROUNDING / 10:
        return f"The two agree, to within the rounding of the saved numbers ({amount(report.file_rounding)})."
    return "The two agree, to within float32 rounding."


def _sampler_traces(report: ComparisonReport) -> Iterator[str]:
    """Differences of the kind that a sampler makes, as when it changes the logits in place before they are saved."""
    differing = [at.difference for at in report.known if not _agrees(report, at)]
    advice = " Save the logits before any sampler changes them." if report.files else ""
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
    first, *others = (at for at in report.known if not _agrees(report, at))
    if (first.difference.logit_gap or 0) < 10 * _tolerance(report, first) or any(first.difference.broken):
        return
    if first is start:
        if later and not others and start.index > 0:
            yield "Only the first row differs. In a decode loop, that row should be the prompt's last: logits[:, -1]."
        return
    seen = f"The two match up to position {first.index - 1}, and first differ at {where(report, first)}."
    if report.files and first.token is None:
        yield f"{seen} The files do not say which token each read there, and different tokens would explain it."
    elif first.index == report.prompt_length or (first is later[0] and start.index > 0):
        yield f"{seen} That is the first decode step after the prompt."
    else:
        yield seen


def _draws(report: ComparisonReport) -> str:
    at = report.first_other_draw
    if at is None or at.drawn is None:
        return "with the same seed, both draw the same token at every position."
    mine, theirs = map(report.label, at.drawn)
    return f"the draws first differ at {where(report, at)}: A draws “{mine}” and B draws “{theirs}”."


def _shifts(report: ComparisonReport) -> Iterator[str]:
    tops = [at.difference.tops for at in report.known]
    if len(tops) < 4 or sum(mine != theirs for mine, theirs in tops) < len(tops) / 2:
        return
    for when, (early, late) in (("later", (0, 1)), ("earlier", (1, 0))):
        matches = sum(before[early] == after[late] for before, after in pairwise(tops))
        if matches >= 0.8 * (len(tops) - 1):
            yield (
                f"B has A's top tokens, but one position {when}. Look for a start token on one side only, or rows "
                "that are off by one: row i scores the token after ids[i]."
            )
