"""A comparison's measurements in words. A sentence says what was seen, and names no cause that was not shown."""

import math
from collections.abc import Iterator
from itertools import pairwise

from playground.diagnosis.compare.difference import ESTIMATE
from playground.diagnosis.compare.measurements import ROUNDING, ComparedPosition, Measurements, percentile
from playground.diagnosis.report import capitalised
from playground.sampling.formatting import plural, precise_percent


def amount(value: float | None) -> str:
    """A KL or a difference, which may lie anywhere from rounding error to infinity."""
    if value is None:
        return "–"
    if math.isinf(value):
        return "∞"
    return f"{value:.3g}" if value == 0 or value >= 1e-3 else f"{value:.1e}"


def totals(measured: Measurements) -> list[tuple[str, str]]:
    largest, mean = ("largest KL", amount(measured.worst.difference.kl)), ("mean KL", amount(measured.kls.mean()))
    if measured.window:
        median = "median KL", amount(percentile(measured.kls, 50))
        distances = [mean, median, ("99th-percentile KL", amount(percentile(measured.kls, 99))), largest]
    else:
        moved = "most probability moved", precise_percent(max(at.difference.total_variation for at in measured.scored))
        distances = [largest, mean, moved, ("largest logit difference", amount(measured.logit_gap))]
    figures = [(name, measured.mark + value) for name, value in distances]
    # A lower bound on the distance is no bound on these.
    mark = ESTIMATE if measured.mark == ESTIMATE else ""
    if measured.window:
        figures.append(("same top token", f"{mark}{measured.top_agreement:.1%}"))
    if measured.window and measured.perplexities:
        a, b = measured.perplexities
        change = f" ({b / a - 1:+.2%})" if math.isfinite(a + b) else ""
        figures += [("perplexity of A", f"{mark}{a:,.3f}"), ("perplexity of B", f"{mark}{b:,.3f}{change}")]
    return figures


def totals_line(measured: Measurements) -> str:
    scope = "" if measured.reply_from is None else "In the reply: "
    return scope + "; ".join(f"{name} {value}" for name, value in totals(measured))


def outcome(measured: Measurements) -> str:
    """Where the draws or the top tokens differ, if they do."""
    if measured.written:
        seen, is_alike = _draws(measured), not measured.first_other_draw
    else:
        seen, is_alike = top_tokens(measured), not measured.top_changes
    if measured.differing and is_alike:
        seen = f"the two differ, though {seen}"
    return f"By an estimate, {seen}" if measured.mark == ESTIMATE else capitalised(seen)


def top_tokens(measured: Measurements) -> str:
    changes, count = measured.top_changes, len(measured.scored)
    scope = "" if measured.reply_from is None else " of the reply"
    if measured.guessed_from is not None:
        scope += " whose text is known"
    if not changes:
        return (
            f"the top token is the same at {'the one position' if count == 1 else f'all {count:,} positions'}{scope}."
        )
    how_often = f"at {len(changes):,} of {plural(count, 'position')}{scope}."
    if measured.window:
        return f"the top token differs {how_often}"
    first = changes[0]
    mine, theirs = map(measured.label, first.difference.tops)
    return (
        f"the top token first differs at {where(measured, first)}: A has “{mine}” and B has “{theirs}”. "
        f"It differs {how_often}"
    )


def where(measured: Measurements, at: ComparedPosition) -> str:
    guess = " (guessed text)" if at.is_guessed else ""
    return f"position {at.index}" + ("" if at.token is None else f", after “{measured.label(at.token)}”{guess}")


def guessed_tokens(measured: Measurements) -> Iterator[str]:
    if measured.guessed_from is not None:
        yield (
            f"Either the loop drew a rarer token at position {measured.guessed_from}, or that step is wrong. To "
            "tell which, give all the token ids in place of the prompt. The rows marked ? use the file's top "
            "tokens as a guess, and are left out of the totals."
        )


def cuts_and_offsets(measured: Measurements) -> Iterator[str]:
    known = [at.difference for at in measured.known]
    if cut := [each for each in known if math.isinf(each.kl) and not any(each.broken)]:
        yield (
            f"KL is infinite at {plural(len(cut), 'position')}, where B rules out tokens that A allows. "
            "The probability moved still shows how much that matters."
        )
    if all(each.offset is not None for each in known):
        yield "The logits differ by a constant at each position. Softmax ignores that; a repetition penalty does not."


def differences(measured: Measurements) -> Iterator[str]:
    """Where two sides that differ begin to, and whether it looks like a sampler's work."""
    if not any(map(measured.is_scored, measured.differing)):
        yield f"The reply's logits match, but the prompt's first differ at {where(measured, measured.differing[0])}."
    elif not measured.written and not measured.window:
        yield from _sampler_traces(measured)
        yield from _divergence(measured)


def agreement(measured: Measurements) -> str:
    if not any(at.difference.logit_gap or at.difference.kl for at in measured.known):
        return "The two agree exactly."
    if measured.file_rounding > ROUNDING / 10:
        return f"The two agree, to within the rounding of the saved numbers ({amount(measured.file_rounding)})."
    return "The two agree, to within float32 rounding."


def _sampler_traces(measured: Measurements) -> Iterator[str]:
    """Differences of the kind that a sampler makes, as when it changes the logits in place before they are saved."""
    differing = [at.difference for at in measured.differing]
    advice = " Save the logits before any sampler changes them." if measured.files else ""
    divisors = [each.divisor for each in differing if each.divisor]
    counts = [each.changed_tokens for each in differing if each.changed_tokens]
    if len(divisors) == len(measured.known) and max(divisors) < 1.01 * min(divisors):
        yield f"B's logits are A's divided by {divisors[0]:.3g}, as after a temperature.{advice}"
    elif len(counts) == len(differing):
        yield (
            f"The logits differ for at most {plural(max(counts), 'token')} at a position, as after a penalty or a "
            f"logit bias.{advice}"
        )


def _divergence(measured: Measurements) -> Iterator[str]:
    """Where two sides that match elsewhere begin to differ."""
    start, *later = measured.known
    first, *others = measured.differing
    if (first.difference.logit_gap or 0) < 10 * measured.tolerance(first) or any(first.difference.broken):
        return
    if first is start:
        if later and not others and start.index > 0:
            yield "Only the first row differs. In a decode loop, that row should be the prompt's last: logits[:, -1]."
        return
    seen = f"The two match up to position {first.index - 1}, and first differ at {where(measured, first)}."
    if measured.files and first.token is None:
        yield f"{seen} The files do not say which token each read there, and different tokens would explain it."
    elif first.index == measured.prompt_length or (first is later[0] and start.index > 0):
        yield f"{seen} That is the first decode step after the prompt."
    else:
        yield seen


def _draws(measured: Measurements) -> str:
    at = measured.first_other_draw
    if at is None or at.drawn is None:
        return "with the same seed, both draw the same token at every position."
    mine, theirs = map(measured.label, at.drawn)
    return f"the draws first differ at {where(measured, at)}: A draws “{mine}” and B draws “{theirs}”."


def shifts(measured: Measurements) -> Iterator[str]:
    tops = [at.difference.tops for at in measured.known]
    if measured.window or len(tops) < 4 or sum(mine != theirs for mine, theirs in tops) < len(tops) / 2:
        return
    for when, (early, late) in (("later", (0, 1)), ("earlier", (1, 0))):
        matches = sum(before[early] == after[late] for before, after in pairwise(tops))
        if matches >= 0.8 * (len(tops) - 1):
            yield (
                f"B has A's top tokens, but one position {when}. Look for a start token on one side only, or rows "
                "that are off by one: row i scores the token after ids[i]."
            )
