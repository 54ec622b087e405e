"""A comparison in words. A finding says what was seen, and names no cause that was not shown."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from playground.diagnosis.compare.report import ComparedPosition, ComparisonReport
from playground.sampling.formatting import percent, plural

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
    if report.guessed_from is not None:
        return "differ" if report.loop_bugs and not matches_everywhere(report) else "unknown"
    return "agree"


def matches_everywhere(report: ComparisonReport) -> bool:
    return all(_agrees(report, at) for at in report.positions)


def failure(report: ComparisonReport, max_kl: float) -> str | None:
    """Why the comparison does not pass this limit, or None if it does."""
    if report.faults:
        return "A side has a fault, which fails the check whatever the KL."
    if report.worst.difference.kl > max_kl:
        return f"KL is {report.worst.difference.kl:.3g} at position {report.worst.index}, above --max-kl {max_kl:g}."
    if report.guessed_from is not None:
        return f"The rows from position {report.guessed_from} on could not be checked, so the limit is not passed."
    return None


def totals(report: ComparisonReport) -> list[tuple[str, str]]:
    largest, mean = ("largest KL", amount(report.worst.difference.kl)), ("mean KL", amount(report.mean_kl))
    if report.window and (perplexities := report.perplexities):
        a, b = perplexities
        return [
            mean,
            ("median KL", amount(report.kl_percentile(50))),
            ("99th-percentile KL", amount(report.kl_percentile(99))),
            largest,
            ("same top token", f"{report.top_agreement:.1%}"),
            ("perplexity of A", f"{a:,.3f}"),
            ("perplexity of B", f"{b:,.3f}" + (f" ({b / a - 1:+.2%})" if math.isfinite(a + b) else "")),
        ]
    return [
        largest,
        mean,
        ("most probability moved", percent(max(at.difference.total_variation for at in report.known))),
        ("largest logit difference", amount(report.logit_gap)),
    ]


def headline(report: ComparisonReport) -> str:
    if report.loop_bugs:
        return " ".join([*report.faults, *(f"{bug.id}: {bug.cause}" for bug in report.loop_bugs)])
    if report.faults:
        return " ".join(report.faults)
    if verdict(report) == "unknown":
        return f"Too little to tell: the two match before position {report.guessed_from}, whose token is not known."
    return _draws(report) if report.written else _tops(report)


def _tops(report: ComparisonReport) -> str:
    changes, count = report.top_changes, len(report.known)
    scope = "" if report.guessed_from is None else " whose text is known"
    if not changes:
        return (
            f"The top token is the same at {'the one position' if count == 1 else f'all {count:,} positions'}{scope}."
        )
    how_often = f"at {len(changes):,} of {plural(count, 'position')}{scope}."
    if report.window:
        return f"The top token differs {how_often}"
    first = changes[0]
    mine, theirs = map(report.label, first.difference.tops)
    return (
        f"The top token first differs at {where(report, first)}: A has “{mine}” and B has “{theirs}”. "
        f"It differs {how_often}"
    )


def where(report: ComparisonReport, at: ComparedPosition) -> str:
    guess = " (guessed text)" if at.is_guessed else ""
    return f"position {at.index}" + ("" if at.token is None else f", after “{report.label(at.token)}”{guess}")


def findings(report: ComparisonReport) -> Iterator[str]:
    differences = [at.difference for at in report.known]
    if report.written:
        yield _tops(report)
    yield from dict.fromkeys(f"To fix {bug.id}: {bug.fix}" for bug in report.loop_bugs)
    yield from report.observations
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
    if verdict(report) == "agree" and report.loop_bugs:
        yield "The logits match the model's for these ids, so the fault is in the prompt and not in the model's calls."
    elif verdict(report) == "agree":
        yield f"{_agreement(report)} Not tested: {'; '.join(report.untested)}."
    elif all(_agrees(report, at) for at in report.known):
        if report.faults:
            yield "Apart from that, the logits compared here match."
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
    if not report.logit_gap:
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
        return "With the same seed, both draw the same token at every position."
    mine, theirs = map(report.label, at.drawn)
    return f"The draws first differ at {where(report, at)}: A draws “{mine}” and B draws “{theirs}”."


def _shifts(report: ComparisonReport) -> Iterator[str]:
    tops = [at.difference.tops for at in report.known]
    if len(tops) < 4 or len(report.top_changes) < len(tops) / 2:
        return
    for when, (early, late) in (("later", (0, 1)), ("earlier", (1, 0))):
        matches = sum(before[early] == after[late] for before, after in pairwise(tops))
        if matches >= 0.8 * (len(tops) - 1):
            yield (
                f"B has A's top tokens, but one position {when}. Look for a start token on one side only, or rows "
                "that are off by one: row i scores the token after ids[i]."
            )
