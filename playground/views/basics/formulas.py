"""Each stage's formula, worked through with the numbers on the chart.

The results are read from what the sampler returned, so a formula can never disagree with the chart beside it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import gt, le

import numpy as np

from playground.lessons.basics.challenge import own_tokens
from playground.lessons.basics.experiment import PHRASE, Experiment
from playground.sampling.candidate import stretch
from playground.sampling.formatting import number, percent, percent_such_that, plural
from playground.sampling.maths import Floats, softmax, top_ids
from playground.sampling.presets import WINDOWED_PENALTIES
from playground.sampling.settings import full_order, stage_label
from playground.sampling.stage import StageResult
from playground.sampling.stages import cuts

#: A sum with more terms than this is written with an ellipsis.
_TERMS = 5


@dataclass(frozen=True)
class FormulaLine:
    """It reads: name = rule = numbers = result. `numbers` is empty where there is nothing to work out."""

    name: str
    rule: str
    numbers: str
    result: str


@dataclass(frozen=True)
class Formula:
    title: str
    lines: Sequence[FormulaLine] = ()
    #: A sentence on what follows from the lines.
    note: str = ""


def formulas(experiment: Experiment) -> list[Formula]:
    return [_FORMULAS[name](experiment) for name in experiment.lesson.formulas]


def _quoted(at: Experiment, token: int) -> str:
    return f"“{at.model.tokenizer.label(int(token))}”"


def _operand(value: float) -> str:
    return f"({number(value)})" if value < 0 else number(value)


def _figures(value: float) -> str:
    """Three significant figures, with no exponent."""
    if value < 0.001:
        return "almost 0"
    return f"{value:,.{max(2 - math.floor(math.log10(value)), 0)}f}"


def _sum(terms: Floats) -> str:
    if len(terms) == 1:
        return ""
    if len(terms) <= _TERMS:
        return " + ".join(map(percent, terms))
    return " + ".join([*map(percent, terms[:2]), "…", percent(terms[-1])])


def _result(at: Experiment, stage: str) -> StageResult | None:
    return at.outcome.context.result_of(stage)


def _around(at: Experiment, stage: str) -> tuple[tuple[StageResult, ...], tuple[StageResult, ...]]:
    """The stages that run before this one and after it, whether or not it is on itself."""
    order = full_order(at.settings)
    later = order[order.index(stage) + 1 :]
    others = [result for result in at.outcome.stages if result.name != stage]
    return tuple(one for one in others if one.name not in later), tuple(one for one in others if one.name in later)


def _in_and_out(at: Experiment, stage: str) -> tuple[Floats, Floats]:
    """The logits that a stage is given and those that it returns. They are the same if it is off."""
    if result := _result(at, stage):
        return result.before, result.logits
    earlier, _ = _around(at, stage)
    logits = earlier[-1].logits if earlier else at.outcome.raw_logits
    return logits, logits


def _place_note(at: Experiment, stage: str) -> str:
    """Why the formula's numbers are not those of the chart's columns, if they are not."""
    clauses = [
        f"{word} {' and '.join(result.stage.title for result in results)}"
        for word, results in zip(("after", "before"), _around(at, stage), strict=True)
        if results
    ]
    return f"These numbers come {', and '.join(clauses)}." if clauses else ""


def _off(at: Experiment, stage: str) -> Formula:
    return Formula(stage_label(stage).capitalize(), note=f"At {at.slider(stage):g} it is off, and changes nothing.")


def _tokens(at: Experiment) -> Formula:
    ids = own_tokens(at)
    lines = [FormulaLine("vocabulary", "all the tokens that the model knows", "", f"{at.model.vocab_size:,}")]
    if ids:
        size = f"{len(at.prompt):,} ÷ {len(ids):,}"
        lines.append(FormulaLine("token size", "characters ÷ tokens", size, f"{len(at.prompt) / len(ids):.1f}"))
    return Formula(f"{plural(len(at.prompt.split()), 'word')}, cut into {plural(len(ids), 'token')}", lines)


def _weights(gap: float, scaled: Floats, prob: float, name: str) -> list[FormulaLine]:
    """The last two steps of softmax, for a token whose logit is `gap` below the largest in `scaled`."""
    weight, total = math.exp(gap), float(np.exp(scaled - scaled.max()).sum())
    return [
        FormulaLine("weight", f"e to the power of the {name}", f"2.718 ^ {_operand(gap)}", _figures(weight)),
        FormulaLine("probability", "weight ÷ all weights", f"{_figures(weight)} ÷ {_figures(total)}", percent(prob)),
    ]


def _gap(logits: Floats, token: int) -> FormulaLine:
    numbers = f"{number(logits[token])} − {_operand(logits.max())}"
    return FormulaLine("gap", "its logit − the best logit", numbers, number(logits[token] - logits.max()))


def _softmax(at: Experiment) -> Formula:
    logits = at.outcome.logits
    token = int(top_ids(logits, min(2, at.outcome.survivors))[-1]) if at.boosted is None else at.boosted
    lines = [_gap(logits, token), *_weights(logits[token] - logits.max(), logits, at.outcome.probs[token], "gap")]
    return Formula(f"Softmax, for {_quoted(at, token)}", lines)


def _temperature(at: Experiment) -> Formula:
    divisor = at.outcome.context.engine.floored(at.settings.temperature)
    if divisor < cuts.COLDEST:
        return Formula("Temperature", note="Nothing can be divided by 0, so 0 means greedy: only the best token stays.")
    before, after = _in_and_out(at, "temperature")
    token = int(top_ids(before, min(2, int(np.count_nonzero(before > -np.inf))))[-1])
    gap, new_gap = before[token] - before.max(), after[token] - after.max()
    lines = [
        _gap(before, token),
        FormulaLine("new gap", "gap ÷ temperature", f"{number(gap)} ÷ {divisor:g}", number(new_gap)),
        *_weights(new_gap, after, softmax(after)[token], "new gap"),
    ]
    return Formula(f"Temperature, for {_quoted(at, token)}", lines, _place_note(at, "temperature"))


def _ranked(result: StageResult) -> Floats:
    """The probabilities that the stage was given, for the tokens that it kept, largest first."""
    return np.sort(result.probs_before[result.logits > -np.inf])[::-1]


def _top_k(at: Experiment) -> Formula:
    if (result := _result(at, "top_k")) is None:
        return _off(at, "top_k")
    kept, best = _ranked(result), int(result.logits.argmax())
    share = f"{percent(kept[0])} ÷ {percent(kept.sum())}"
    lines = [
        FormulaLine("kept", f"the best {len(kept):,}, added up", _sum(kept), percent(kept.sum())),
        FormulaLine(_quoted(at, best), "its probability ÷ kept", share, percent(result.probs[best])),
    ]
    return Formula(f"Top-k keeps {plural(len(kept), 'token')}", lines, _place_note(at, "top_k"))


def _top_p(at: Experiment) -> Formula:
    if (result := _result(at, "top_p")) is None:
        return _off(at, "top_p")
    kept, p = _ranked(result), at.settings.top_p
    kept = kept * cuts.share_left(replace(at.outcome.context, earlier=_around(at, "top_p")[0]))
    lines = []
    for terms, verdict, holds in ((kept[:-1], "short of", partial(gt, p)), (kept, "enough for", partial(le, p))):
        if len(terms):
            total = f"{percent_such_that(terms.sum(), holds)}, {verdict} {p * 100:.10g}%"
            lines.append(FormulaLine(f"best {len(terms):,}", "added up", _sum(terms), total))
    return Formula(f"Top-p keeps {plural(len(kept), 'token')}", lines, _place_note(at, "top_p"))


def _min_p(at: Experiment) -> Formula:
    if (result := _result(at, "min_p")) is None:
        return _off(at, "min_p")
    best, share = float(result.probs_before.max()), at.settings.min_p
    line = FormulaLine("floor", "min-p × the best probability", f"{share:g} × {percent(best)}", percent(share * best))
    note = _place_note(at, "min_p")
    return Formula(f"Min-p keeps the {plural(result.survivors, 'token')} at or above its floor", [line], note)


def _penalty(stage: str, at: Experiment) -> Formula:
    title, value, context = stage_label(stage).capitalize(), at.slider(stage), at.outcome.context
    before, after = _in_and_out(at, stage)
    used = context.recent if stage == "repetition_penalty" else context.counted
    if not np.isfinite(before[used]).any():
        return Formula(title, note="It counts no token yet, so it changes nothing here.")
    token = int(used[at.outcome.raw_logits[used].argmax()])
    logit, uses = float(before[token]), int(np.count_nonzero(used == token))
    if stage == "repetition_penalty":
        sign = "÷" if logit > 0 else "×"
    else:
        sign = "+" if logit < 0 and context.engine.adds_below_zero else "−"
    rule, numbers = f"logit {sign} penalty", f"{number(logit)} {sign} {f'({value:g})' if value < 0 else f'{value:g}'}"
    if stage == "frequency_penalty":
        rule, numbers = f"{rule} × uses", f"{numbers} × {uses}"
    line = FormulaLine("new logit", rule, numbers, number(after[token]))
    return Formula(f"{title}, for {_quoted(at, token)}, used {plural(uses, 'time')}", [line])


def _greedy(at: Experiment) -> Formula:
    probs, ids = at.outcome.probs, at.position.ids
    best, second = top_ids(probs, 2).tolist()
    contest = f"{_quoted(at, best)} {percent(probs[best])}, ahead of {_quoted(at, second)} {percent(probs[second])}"
    line = FormulaLine("pick", "the likeliest token", "", contest)
    phrase = (*ids[1 - PHRASE :], best)
    starts = range(max(len(at.prompt_ids), PHRASE - 1), len(ids))
    earlier = [place for place in starts if ids[place + 1 - PHRASE : place + 1] == phrase][-_TERMS:]
    if not earlier:
        return Formula("Greedy", [line])
    history = ", then ".join(percent(at.outcome_after(ids[:place]).probs[best]) for place in earlier)
    note = f"It has been here before. {_quoted(at, best)} had {history}, and now has {percent(probs[best])}."
    return Formula("Greedy", [line], note)


def _draw(at: Experiment) -> Formula:
    token, drawn = at.step.token, at.step.number
    start, end = stretch(at.step.outcome, token)
    digits = int(np.clip(-np.floor(np.log10(max(min(end - drawn, end - start), 1e-9))), 3, 9))
    first, width, last = (f"{value:.{digits}f}" for value in (start, end - start, end))
    lines = [
        FormulaLine("start", "all likelier tokens, added up", "", first),
        FormulaLine("end", "start + its own probability", f"{first} + {width}", last),
    ]
    note = f"{drawn:.{digits}f} lies between {first} and {last}, so {_quoted(at, token)} is picked."
    return Formula(f"The stretch of {_quoted(at, token)}", lines, note)


_FORMULAS: Mapping[str, Callable[[Experiment], Formula]] = {
    "tokens": _tokens,
    "softmax": _softmax,
    "greedy": _greedy,
    "draw": _draw,
    "temperature": _temperature,
    "top_k": _top_k,
    "top_p": _top_p,
    "min_p": _min_p,
    **{name: partial(_penalty, name) for name in WINDOWED_PENALTIES},
}
