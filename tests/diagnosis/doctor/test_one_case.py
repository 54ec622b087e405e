"""The page's verdict, from one pasted case."""

import re
from math import nan

import numpy as np
import pytest

from playground import PlaygroundError
from playground.diagnosis.doctor.case import case
from playground.diagnosis.doctor.one_case import diagnose, given_logits, given_probabilities, given_tokens
from tests.diagnosis.doctor.samplers import BUGS, ORDERS, ListSampler, array_sampler

LONG = np.random.default_rng(1).normal(-3, 2.5, 32_000).astype(np.float32)


def verdict(given, probs):
    return diagnose(given, given_probabilities(given, np.array(probs)))


@pytest.mark.parametrize(
    ("bug", "given", "right", "wrong"),
    [
        ("double-softmax", case([4, 2, 0]), [0.867, 0.117, 0.016], [0.526, 0.249, 0.225]),
        ("top-p-softmax", case([4, 2, 0], top_p=0.95), [0.881, 0.119, 0], [0.679, 0.321, 0]),
        ("penalty-sign", case([-2, -1.5], [0], repetition_penalty=2), [0.076, 0.924], [0.622, 0.378]),
        ("penalty-per-occurrence", case([4, 2], [0] * 3, repetition_penalty=1.5), [0.661, 0.339], [0.307, 0.693]),
        ("history-lost", case([3, 2, 0], [0, 2], repetition_penalty=2), [0.348, 0.574, 0.078], [0.705, 0.259, 0.035]),
        ("frequency-sign", case([-1, -1], [0], frequency_penalty=0.5), [0.378, 0.622], [0.622, 0.378]),
        ("top-p-drops-crossing", case(np.log([0.5, 0.3, 0.2]), top_p=0.7), [0.625, 0.375, 0], [1, 0, 0]),
        ("no-renormalise", case(np.log([4, 3, 2, 1]), top_k=2, top_p=0.55), [1, 0, 0, 0], [0.571, 0.429, 0, 0]),
        ("top-k-off-by-one", case([0, 0.8, 0.7], top_k=1), [0, 1, 0], [0, 0.525, 0.475]),
        ("draw-falls-through", case(np.log([3, 2, *[1] * 5]), top_k=2), [0.6, 0.4, *[0] * 5], [0.3, 0.7, *[0] * 5]),
        ("temperature-twice", case([1, 0], temperature=0.5), [0.881, 0.119], [0.982, 0.018]),
        ("temperature-zero", case([2, 1, 0], temperature=0), [1, 0, 0], [nan] * 3),
        ("softmax-overflow", case([-110, -112]), [0.881, 0.119], [nan] * 2),
        ("argmax-after-top-k", case([2, 1, 0]), [0.665, 0.245, 0.09], [1, 0, 0]),
        ("temperature-multiplied", case([1, 0], temperature=0.5), [0.881, 0.119], [0.622, 0.378]),
        ("temperature-on-probs", case([1, 0], temperature=0.5), [0.881, 0.119], [0.731, 0.269]),
        ("sorted-index", case([0, 2, 1], top_k=2), [0, 0.731, 0.269], [0.731, 0.269, 0]),
        ("top-p-inverted", case(np.log([4, 3, 2, 1]), top_p=0.8), [0.444, 0.333, 0.222, 0], [1, 0, 0, 0]),
        (
            "penalty-after-cut",
            case([4, 3, 2], [0], repetition_penalty=4, top_k=2),
            [0, 0.731, 0.269],
            [0.119, 0.881, 0],
        ),
    ],
)
def test_probes_worked_out_by_hand(bug, given, right, wrong):
    assert verdict(given, right).verdict == "correct"
    assert verdict(given, wrong).pitfalls == [bug]


def test_one_survivor_under_several_settings_is_blamed_on_none_of_them():
    report = verdict(case([2, 1.5, 1, -3], top_p=0.9, min_p=0.1), [0, 0, 1, 0])
    assert report.verdict == "bug" and report.findings[0].setting is None


def test_bugs_that_one_case_cannot_tell_apart_are_all_listed():
    report = verdict(case([2, 1, 0], top_k=2), [1, 0, 0])
    assert (report.pitfalls, report.alternatives) == (["top-k-off-by-one"], ["argmax-after-top-k", "off-means-greedy"])
    assert report.summary.startswith("Bug found: top-k-off-by-one, argmax-after-top-k or off-means-greedy.")


@pytest.mark.parametrize("engine", ORDERS)
def test_another_engines_conventions_are_correct_whichever_is_chosen(engine):
    given = case([3, 2, 1, 1, 0], temperature=0.5, top_k=3, top_p=0.8)
    assert engine in verdict(given, ListSampler(engine=engine).probs(**given.request())).presets


@pytest.mark.parametrize("top_p", [0.5, 0.9, 0.99, 0.999])
def test_float32_over_a_real_sized_vocabulary_is_correct(top_p):
    probs = array_sampler()(LONG, [], temperature=1.3, top_p=top_p)
    assert verdict(case(LONG, temperature=1.3, top_p=top_p), probs).verdict == "correct"


def test_a_sum_that_meets_p_exactly_may_fall_on_either_side():
    given = case(np.log([0.5, 0.3, 0.2]), top_p=0.8)
    assert verdict(given, [0.625, 0.375, 0]).verdict == "correct"
    assert verdict(given, [0.5, 0.3, 0.2]).verdict == "inconclusive"  # No fault, but no sign that top-p ran either.


def test_two_bugs_in_one_case():
    given = case([-1, -2, -0.5, -3, -1.5], [1, 3], repetition_penalty=1.5, temperature=0.8)
    probs = ListSampler("penalty-sign", "temperature-twice").probs(**given.request())
    assert set(verdict(given, probs).pitfalls) == {"penalty-sign", "temperature-twice"}


def test_random_outputs_are_not_given_a_name():
    rng = np.random.default_rng(0)
    given = case([2, 1, 0.5, 0], [0], repetition_penalty=1.5, temperature=0.7)
    for report in (verdict(given, rng.dirichlet([2] * 4)) for _ in range(3)):
        assert (report.verdict, report.pitfalls, report.unexplained.setting) == ("bug", [], None)


@pytest.mark.parametrize(
    ("settings", "weights", "effect"),
    [
        ({"top_k": 2}, [0, 0, 1, 0, 2, 0], "top-k keeps the least likely tokens"),
        ({"top_k": 2}, [4, 8, 0, 0, 0, 0], "top-k takes the tokens by id"),
        ({"top_k": 2}, [4, 8, 0, 16, 0, 9], "top-k acts as 4"),
        ({"top_k": 2}, [1, 1, 1, 16, 1, 9], "gives the tokens that it cuts a logit of 0"),
        ({"top_p": 0.7}, [4, 8, 1, 16, 0, 0], "top-p takes the tokens by id, without sorting them"),
        ({"temperature": 0.8}, [16, 64, 1, 256, 4, 81], "temperature acts as 0.5"),
    ],
)
def test_what_a_setting_does_instead_is_read_from_one_case(settings, weights, effect):
    report = verdict(case(np.log([4, 8, 1, 16, 2, 9]), **settings), np.array(weights) / sum(weights))
    assert (report.verdict, report.pitfalls, report.unexplained.setting) == ("bug", [], *settings)
    assert effect in report.summary


def test_a_cut_that_is_not_renormalised():
    report = verdict(case(np.log([0.5, 0.3, 0.2]), top_k=2), [0.5, 0.3, 0])
    assert report.verdict == "bug" and "not renormalised after the cut" in report.summary


@pytest.mark.parametrize(
    ("given", "tokens", "pitfalls"),
    [
        (case([0, 0.8, 0.7], top_k=2), [2], []),
        (case([0, 0.8, 0.7], top_k=1), [1, 2, 1] * 10, ["top-k-off-by-one"]),
        (case([0, 0, 0, 0.1]), [2] * 40, ["reseed-each-step"]),
        (case([0, 0, 0, 0.1]), [3] * 40, ["argmax-after-top-k"]),
    ],
)
def test_drawn_tokens(given, tokens, pitfalls):
    assert diagnose(given, given_tokens(given, tokens)).pitfalls == pitfalls


def test_an_output_that_does_not_fit_the_logits_is_refused():
    with pytest.raises(PlaygroundError, match="2 numbers, but there are 3 logits"):
        verdict(case([1, 2, 3]), [0.5, 0.5])
    with pytest.raises(PlaygroundError, match="from 0 to 2"):
        given_tokens(case([1, 2, 3]), [3])


# As peaked as a real model's: the best token, 7042, has about half of the probability, and the 51st next to none.
RANKED = np.roll(np.arange(49_152), -7042)
PEAKED = np.empty(49_152, dtype=np.float32)
PEAKED[RANKED] = 17 - 1.9 * np.log(1.7 + np.arange(49_152))


def processed(k, temperature=1.0):
    logits = np.full(len(PEAKED), -np.inf)
    logits[RANKED[:k]] = PEAKED[RANKED[:k]] / np.float32(temperature)
    return logits


def normalised(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def of_logits(given, logits):
    return diagnose(given, given_logits(given, np.array(logits, dtype=float)))


def of_draws(given, tokens):
    return diagnose(given, given_tokens(given, tokens))


def printed(values, form):
    return [float(form % value) for value in values]


@pytest.mark.parametrize(("k", "pitfalls"), [(49, ["top-k-off-by-one"]), (50, []), (51, ["top-k-off-by-one"])])
def test_survivors_are_counted_however_little_they_hold(k, pitfalls):
    given, logits = case(PEAKED, temperature=0.7, top_k=50), processed(k, 0.7)
    assert normalised(logits)[RANKED[k - 1]] < 1e-4
    for report in (
        verdict(given, normalised(logits)),
        verdict(given, printed(normalised(logits), "%.2g")),
        of_logits(given, logits),
        of_logits(given, np.maximum(logits - 3, -1e9)),
    ):
        assert (report.verdict, report.pitfalls, report.alternatives) == (
            "bug" if pitfalls else "correct",
            pitfalls,
            [],
        )
        assert not pitfalls or f"{k} tokens survive where 50 should" in report.findings[0].symptom


def test_a_print_too_coarse_to_count_the_survivors_is_too_little_to_tell():
    report = verdict(case(PEAKED, temperature=0.7, top_k=50), printed(normalised(processed(51, 0.7)), "%.3f"))
    assert (report.verdict, report.alternatives) == ("inconclusive", ["top-k-off-by-one"])
    assert report.summary.startswith("Too little to tell.") and "more digits" in report.summary and not report


def test_a_right_output_that_two_decimals_leave_as_1_and_0_is_not_accused():
    report = verdict(case([6, 0, -1]), printed(normalised(np.array([6.0, 0, -1])), "%.2f"))
    assert report.verdict == "inconclusive" and "more digits" in report.summary


@pytest.mark.parametrize("form", ["%.2g", "%.3g", "%.1e", "%.2f", "%.4f"])
def test_a_right_output_is_right_however_it_is_printed(form):
    assert verdict(case([4, 2, 0, -3]), printed(normalised(np.array([4.0, 2, 0, -3])), form)).verdict == "correct"
    logits = [4.567 / 0.7, 2.345 / 0.7, -np.inf]
    assert of_logits(case([4.567, 2.345, 0.123], temperature=0.7, top_k=2), printed(logits, form)).verdict == "correct"


def test_a_wrong_logit_shows_though_its_token_has_no_probability_to_speak_of():
    given = case([17, 16, -3], [2], repetition_penalty=1.5)
    assert of_logits(given, [17, 16, -4.5]).verdict == "correct"
    report = of_logits(given, [17, 16, -2])
    assert report.pitfalls == ["penalty-sign"] and "token 2 has the logit -2" in report.findings[0].symptom


@pytest.mark.parametrize("count", [35, 100])
@pytest.mark.parametrize("settings", [{"top_k": 40}, {}])
def test_the_best_token_again_and_again_is_an_argmax_before_it_is_anything_else(count, settings):
    report = of_draws(case(PEAKED, **settings), [7042] * count)
    assert report.pitfalls == ["argmax-after-top-k"] and "softmax-overflow" not in report.alternatives


def test_one_impossible_draw_is_wrong_but_names_nothing():
    report = of_draws(case(PEAKED, temperature=0), [0])
    assert (report.verdict, report.pitfalls, report.alternatives) == ("bug", [], [])
    assert "too little to tell why" in report.summary and "20 draws" in report.summary
    assert of_draws(case(PEAKED, temperature=0), [0] * 20).pitfalls == ["temperature-zero"]


def test_a_few_draws_are_too_little_and_the_number_asked_for_settles_it():
    given, rng = case([1, 2, 0, 0.5], top_k=2), np.random.default_rng(0)
    report = of_draws(given, [1, 1, 1])
    assert report.verdict == "inconclusive" and "argmax-after-top-k" in report.alternatives
    count = int(re.search(r"About ([\d,]+) draws", report.summary)[1].replace(",", ""))
    assert of_draws(given, rng.choice(2, count, p=[0.269, 0.731]).tolist()).verdict == "correct"
    assert of_draws(given, rng.choice(4, count, p=[0.231, 0.629, 0, 0.14]).tolist()).pitfalls == ["top-k-off-by-one"]


@pytest.mark.parametrize(
    ("given", "advice"),
    [(case([2, 1, 0], repetition_penalty=2), "Give a history"), (case([2, 1, 0], top_k=40), "a value that cuts")],
)
def test_a_case_that_could_not_have_failed_is_too_little_to_tell(given, advice):
    report = verdict(given, [0.665, 0.245, 0.09])
    assert report.verdict == "inconclusive" and advice in report.summary


def test_correct_says_in_its_headline_which_setting_went_untested():
    report = verdict(case([1, 0], temperature=0.5, top_k=40), [0.881, 0.119])
    assert report.verdict == "correct" and report.summary.endswith("That does not cover top-k.")


def test_logits_that_really_were_16_bits_are_not_asked_for_with_more_digits():
    logits = np.float16([20.3, 19.1, 17.7, 16.9])
    assert verdict(case(logits, temperature=0.99), normalised(logits.astype(float) / 0.99)).verdict == "correct"


def listed(report):
    """The bugs that the report says would give the same output."""
    notes = (re.fullmatch(r"These bugs would give the same output here: (.*)\.", note) for note in report.notes)
    return next(filter(None, notes))[1].split(", ")


FIVE = [2, 1, 0.5, -1, 3]


@pytest.mark.parametrize(
    "given",
    [
        case(FIVE, [4], repetition_penalty=1.3),
        case(FIVE, [3], repetition_penalty=1.3),
        case(FIVE, [4, 4, 0], repetition_penalty=1.3, top_k=3),
        case(FIVE, [3, 0], frequency_penalty=0.4, temperature=0.7),
        case(FIVE, temperature=0.8, top_p=0.9),
        case(FIVE, top_k=4, top_p=0.8),
    ],
)
@pytest.mark.parametrize("form", ["%.17g", "%.4f"])
def test_a_bug_is_listed_if_other_code_that_has_it_gives_the_same_output(given, form):
    right = printed(ListSampler().probs(**given.request()), form)
    report = verdict(given, right)
    assert report.verdict == "correct"
    idle = {"temperature": "temperature-", "top_k": "top-k-", "top_p": ("top-p-", "no-renormalise")}
    idle |= {"repetition_penalty": ("penalty-sign", "penalty-per"), "frequency_penalty": "frequency-"}
    applicable = [bug for bug in BUGS if not any(bug.startswith(idle[name]) for name in idle.keys() - given.stages)]
    applicable = [bug for bug in applicable if given.history or bug not in ("history-lost", "penalty-after-cut")]
    outputs = {bug: ListSampler(bug).probs(**given.request()) for bug in applicable}
    assert {bug for bug, probs in outputs.items() if np.allclose(probs, right, atol=6e-5)} <= set(listed(report))
    assert "double-softmax" not in listed(report)


def test_a_bug_that_the_case_rules_out_in_every_form_is_not_listed():
    given = case(FIVE, [4, 3, 3], repetition_penalty=1.3)
    report = verdict(given, ListSampler().probs(**given.request()))
    assert not {"penalty-sign", "penalty-per-occurrence", "history-lost"} & set(listed(report))


def test_a_bug_in_a_token_with_next_to_no_probability_is_found():
    given = case([17, 16, -3], [0, 2], repetition_penalty=1.5)
    assert verdict(given, ListSampler("penalty-sign").probs(**given.request())).pitfalls == ["penalty-sign"]


def crossing_at(total, crossing):
    """Logits whose best 20 tokens hold `total` at temperature 0.8, and whose 21st holds `crossing`."""
    head, tail = 0.97 ** np.arange(20), 0.9999 ** np.arange(4000)
    probs = [*head * total / head.sum(), crossing, *tail * (1 - total - crossing) / tail.sum()]
    return case(0.8 * np.log(probs) + 17, temperature=0.8, top_p=0.9)


@pytest.mark.parametrize(("total", "crossing"), [(0.89994, 7e-5), (0.89994, 0.02), (0.899999, 0.02), (0.89985, 2e-4)])
def test_a_crossing_token_dropped_within_rounding_of_p_is_neither_passed_nor_accused(total, crossing):
    given = crossing_at(total, crossing)
    dropped = np.array(ListSampler("top-p-drops-crossing").probs(**given.request()))
    with np.errstate(divide="ignore"):
        reports = verdict(given, dropped), verdict(given, dropped.round(6)), of_logits(given, np.log(dropped))
    for report in reports:
        assert (report.verdict, report.alternatives) == ("inconclusive", ["top-p-drops-crossing"])
        assert "within rounding of a cut's threshold" in report.summary
    right = verdict(given, ListSampler().probs(**given.request()))
    assert right.verdict == "correct"


def test_draws_that_never_show_a_crossing_token_within_rounding_of_p_are_not_passed():
    given = crossing_at(0.89994, 0.02)
    probs = ListSampler("top-p-drops-crossing").probs(**given.request())
    report = of_draws(given, np.random.default_rng(0).choice(len(probs), 20_000, p=probs).tolist())
    assert report.verdict == "inconclusive" and "top-p-drops-crossing" in report.alternatives


def test_a_bug_that_gives_another_engines_right_output_is_not_passed():
    # At temperature 2 the sums are 0.506, 0.814 and 1. Before it they are 0.665, 0.910 and 1.
    settings = {"temperature": 2, "top_p": 0.9}
    report = verdict(case([2, 1, 0], **settings), [0.6225, 0.3775, 0])
    assert report.verdict == "inconclusive" and "top-p-drops-crossing" in report.alternatives
    assert verdict(case([2, 1, 0], preset="llama.cpp", **settings), [0.6225, 0.3775, 0]).verdict == "correct"


def top_p_in(dtype, logits, drops=False):
    scores = logits.astype(dtype) / dtype(0.8)
    probs = np.exp(scores - scores.max())
    probs /= probs.sum()
    order = np.argsort(-probs, kind="stable")
    count = np.searchsorted(np.cumsum(probs[order], dtype=np.float32).astype(dtype), dtype(0.9)) + 1 - drops
    probs[order[max(count, 1) :]] = 0
    return probs / probs.sum()


def test_on_a_real_models_rows_no_dropped_token_is_passed_and_no_right_sampler_is_accused(smol):
    for row in smol.logits(smol.encode("Once upon a time there was a little girl")):
        given = case(row, temperature=0.8, top_p=0.9)
        right, dropped, half = top_p_in(np.float32, row), top_p_in(np.float32, row, True), top_p_in(np.float16, row)
        assert verdict(given, right).verdict in ("correct", "inconclusive")
        assert verdict(given, half).verdict in ("correct", "inconclusive")
        assert bool(verdict(given, dropped)) == np.array_equal(right, dropped)


@pytest.mark.parametrize("digits", [None, 4])
def test_a_right_sampler_in_float16_is_not_accused(digits):
    logits = np.array([21.307, 20.118, 19.671, 18.903, 12.5, 11.31])
    probs = top_p_in(np.float16, logits).astype(float)
    report = verdict(case(logits, temperature=0.8, top_p=0.9), probs.round(digits) if digits else probs)
    assert report.verdict in ("correct", "inconclusive")
    assert verdict(case(logits, temperature=0.8, top_p=0.9), top_p_in(np.float16, logits, True)).verdict == "bug"


@pytest.mark.parametrize("form", ["%.4f", "%.3f", "%.6f"])
@pytest.mark.parametrize(
    ("bug", "temperature"), [("temperature-twice", 0.5), ("temperature-twice", 0.25), ("penalty-per-occurrence", 1)]
)
def test_a_printed_zero_is_not_taken_for_a_cut(bug, temperature, form):
    given = case(9 - 0.53 * np.arange(20), [1] * 30, temperature=temperature, top_k=10, repetition_penalty=1.02)
    if temperature == 1:
        given = case(-9 - 0.53 * np.arange(20), [1] * 50, repetition_penalty=1.02)
    probs = printed(ListSampler(bug).probs(**given.request()), form)
    report = verdict(given, probs)
    assert report.pitfalls == [bug] and "surviv" not in report.findings[0].symptom


def test_too_many_survivors_in_a_rounded_print_are_a_lower_bound():
    given = case(9 - 0.93 * np.arange(20), top_k=3)
    report = verdict(given, printed(normalised(given.logits), "%.4f"))
    assert "at least 11 tokens survive where 3 should" in report.unexplained.symptom


def test_a_tail_that_prints_as_zeros_is_not_blamed_for_the_sum():
    report = verdict(case(LONG, temperature=1.1), printed(normalised(LONG / 1.21), "%.4f"))
    assert report.pitfalls == ["temperature-twice"] and report.findings[0].remark == ""


def bfloat16(values):
    """By the bits of a float32, rounding to even."""
    bits = np.asarray(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def test_one_survivor_that_bfloat16_explains_is_not_accused():
    # At temperature 0.8 the best token has 88.0%. In bfloat16 the logits are 20.125 and 18.375, and then 25.125 and 23.
    given = case([20.07, 18.43], temperature=0.8, top_p=0.89)
    assert verdict(given, [1, 0]).verdict == of_logits(given, [25.125, -np.inf]).verdict == "inconclusive"
    assert verdict(case([20.07, 19.43], temperature=0.8, top_p=0.89), [1, 0]).verdict == "bug"


@pytest.mark.parametrize("rounded", [bfloat16, np.float16])
@pytest.mark.parametrize("offset", [0, 17, -58])
def test_a_right_sampler_in_16_bits_is_not_accused_however_its_output_is_given(rounded, offset):
    for logits in np.random.default_rng(0).normal(offset, 1, (3, 6)):
        scores = rounded(logits).astype(float)
        best = int(scores.argmax())
        scores[best] = rounded(scores[best] / 1.03 if scores[best] > 0 else scores[best] * 1.03)
        scores = rounded(scores / 0.3).astype(float)
        scores[np.argsort(-scores)[3:]] = -np.inf
        probs = rounded(normalised(scores)).astype(float)
        given = case(logits, [best], repetition_penalty=1.03, temperature=0.3, top_k=3)
        for report in verdict(given, probs), verdict(given, probs.round(4)), of_logits(given, scores):
            assert report.verdict in ("correct", "inconclusive"), report


def test_draws_under_several_settings_name_a_pitfall_only_as_one_that_fits():
    given = case([2, 1, 0.5, 0], [0], repetition_penalty=1.1, temperature=0.5)
    probs = ListSampler("temperature-twice").probs(**given.request())
    report = of_draws(given, np.random.default_rng(0).choice(4, 2000, p=probs).tolist())
    assert report.pitfalls == ["temperature-twice"] and "other faults can give such draws" in report.summary
