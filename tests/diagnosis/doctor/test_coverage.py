"""Faults that show only at an edge, beside one other setting, or on a long vocabulary."""

from functools import partial, wraps

import numpy as np
import pytest

from playground import doctor


def softmax(z):
    weights = np.exp(z - z.max())
    return weights / weights.sum()


def best(z, k):
    return np.where(np.argsort(np.argsort(-z, kind="stable")) < k, z, -np.inf)


def at_least(z, share):
    return softmax(np.where(z >= z.max() + np.log(share), z, -np.inf))


def test_a_pair_of_settings_is_probed_though_all_others_are_missing():
    def sample(logits, history, top_k=0, frequency_penalty=0.0):
        counts = np.bincount(history, minlength=len(logits))
        return softmax(best(logits, top_k or len(logits)) - frequency_penalty * counts)

    assert [(each.id, each.setting) for each in doctor(sample).findings] == [("penalty-after-cut", "frequency_penalty")]


@pytest.mark.parametrize(
    ("count", "cause"),
    [
        (lambda k, size: 1 if k >= size else k or size, "covers the whole vocabulary"),
        (lambda k, size: max(k, 1), "Top-k 0 keeps"),
    ],
)
def test_a_top_k_that_should_keep_all_and_keeps_one(count, cause):
    (finding,) = doctor(lambda logits, top_k=0: softmax(best(logits, count(top_k, len(logits))))).findings
    assert finding.id == "off-means-greedy" and cause in finding.cause


def test_greedy_only_at_top_p_1_is_not_called_a_missing_draw():
    def sample(logits, top_p=1.0):
        mass = np.cumsum(np.sort(softmax(logits))[::-1]).clip(max=1)
        return softmax(best(logits, np.argmax(mass > top_p) + 1))

    (finding,) = doctor(sample).findings
    assert (finding.id, finding.cause) == ("off-means-greedy", "Top-p 1 keeps only the best token.")


def test_a_sampler_that_draws_at_other_temperatures_is_not_called_an_argmax():
    report = doctor(
        lambda logits, temperature=1: softmax(best(logits, 1) if temperature in (0, 1) else logits / temperature)
    )
    assert (report.verdict, report.unexplained.input["settings"]) == ("bug", {"temperature": 1})


def test_an_off_value_is_also_sent_in_so_many_words():
    def sample(logits, settings):
        if settings.keys() - {"top_k"}:
            raise NotImplementedError
        return softmax(best(logits, max(settings.get("top_k", len(logits)), 1)))

    (finding,) = doctor(sample).findings
    assert (finding.id, finding.input["settings"]) == ("off-means-greedy", {"top_k": 0})


def test_nan_is_not_blamed_on_a_bug_that_other_answers_rule_out():
    def sample(logits, temperature=1.0):
        if temperature == 0:
            return softmax(best(logits, 1))
        weights = softmax(logits).astype(np.float32) ** np.float32(1 / temperature)
        return weights / weights.sum()

    report = doctor(sample)
    assert report.pitfalls == [] and "with temperature 0.001, it gives NaN" in report.unexplained.symptom
    assert "raised to the power" in str(report) and "maximum" not in str(report)


@pytest.mark.parametrize(
    ("sample", "seen"),
    [
        (lambda logits: softmax(best(logits, 5000)), "5,000 tokens survive"),
        (lambda logits, top_k=0: softmax(best(logits, top_k or len(logits))) + 1e-9, "survive where"),
        (lambda logits, top_k=0: softmax(np.where(logits < np.sort(logits)[-top_k], -np.inf, logits)), "it fails"),
        (lambda logits, top_k=0: softmax(best(logits, top_k if top_k and len(logits) > 2 else len(logits))), "top_k 1"),
        (lambda logits, min_p=0: softmax(logits) if not min_p else at_least(logits, max(min_p, 0.05)), "min_p 0.01"),
        (lambda logits, typical_p=1.0: softmax(logits), "typical_p"),
    ],
    ids=[
        "a hidden limit",
        "cut tokens keep a little",
        "top-k past the vocabulary",
        "two tokens",
        "a floor",
        "a parameter that is never read",
    ],
)
def test_a_fault_without_a_name_is_reported_by_its_symptom(sample, seen):
    report = doctor(sample)
    assert report.verdict == "bug" and seen in report.unexplained.symptom
    assert len(str(report)) < 3000


def floor(logits, top_p=0.0):
    return (kept := softmax(logits) * (softmax(logits) > top_p)) / kept.sum()


def masks_with_0(logits, top_k=0):
    return softmax(np.nan_to_num(best(logits, top_k or len(logits)), neginf=1e-9))


def fails_when_off(logits, top_k=0, min_p=0.0):
    kth = sorted(logits, reverse=True)[:top_k][-1]
    return at_least(np.where(logits < kth, -np.inf, logits), min_p)


def spoils_positive_repeats(logits, history, repetition_penalty=1.0, presence_penalty=0.0):
    logits[history] = np.where(logits[history] > 0, logits[history] ** 2, logits[history] * repetition_penalty)
    logits[history] -= presence_penalty
    return softmax(logits)


@pytest.mark.parametrize(
    ("sample", "setting", "said"),
    [
        (floor, "top_p", "keeps the tokens whose own probability is above p"),
        (masks_with_0, "top_k", "a logit of 0, not minus infinity"),
        (fails_when_off, "top_k", "with top_k 0, it fails"),
        (spoils_positive_repeats, "repetition_penalty", "where it should get"),
    ],
)
def test_the_setting_is_named_even_if_the_fault_shows_while_it_is_off(sample, setting, said):
    report = doctor(sample)
    assert (report.verdict, report.pitfalls) == ("bug", []) and said in report.summary
    assert {finding["setting"] for finding in report.to_dict()["findings"]} == {setting}


def test_a_setting_that_another_switches_off_is_blamed_alone():
    def sample(logits, temperature=1.0, top_k=0):
        logits = best(logits, top_k) if top_k and temperature == 1 else logits
        return softmax(logits / temperature if temperature else best(logits, 1))

    (finding,) = doctor(sample).findings
    assert (finding.setting, finding.cause) == ("top_k", "Top-k has no effect when temperature is on.")


def chain(
    fault,
    logits,
    history,
    temperature=1.0,
    top_k=0,
    repetition_penalty=1.0,
    frequency_penalty=0.0,
    presence_penalty=0.0,
):
    counts = np.bincount(history, minlength=len(logits))
    is_divided = (logits > 0) & (temperature == 1 or fault != "a branch that temperature switches")
    z = np.where(counts > 0, np.where(is_divided, logits / repetition_penalty, logits * repetition_penalty), logits)
    z = counts * frequency_penalty if fault == "the logits are dropped" else z - counts * frequency_penalty
    z = z - (counts > 0) * (frequency_penalty if fault == "another setting's value" else presence_penalty)
    z = best(z, top_k or len(z))
    probs = softmax(z / temperature if temperature else best(z, 1))
    return probs / probs.max() if fault == "no sum" else probs


@pytest.mark.parametrize(
    ("fault", "setting", "said"),
    [
        ("a branch that temperature switches", "repetition_penalty", "and temperature"),
        ("the logits are dropped", "frequency_penalty", "with frequency_penalty 0,"),
        ("another setting's value", "presence_penalty", "presence penalty takes the value of frequency penalty"),
        ("no sum", None, "with every setting off"),
    ],
)
def test_only_the_setting_whose_code_is_wrong_is_blamed(fault, setting, said):
    report = doctor(partial(chain, fault))
    assert [finding.setting for finding in report.findings] == [setting] and said in report.summary


def test_a_setting_that_only_shapes_the_logits_is_left_out_of_the_input():
    def sample(logits, temperature=1.0, top_k=0):
        z = logits / temperature if temperature else best(logits, 1)
        return softmax(best(z, top_k + 2 * (2.9 < z.max() < 3.01 and len(z) > 6)) if top_k else z)

    (finding,) = doctor(sample).findings
    assert list(finding.input["settings"]) == [finding.setting] == ["top_k"]


def test_a_sampler_that_fails_only_on_some_plain_logits_has_a_bug():
    def sample(logits, history, presence_penalty=0.0):
        logits[np.array(history)] -= presence_penalty  # An empty array holds floats.
        return softmax(logits)

    report = doctor(sample)
    assert (report.verdict, report.unexplained.setting) == ("bug", "presence_penalty") and "IndexError" in str(report)
    assert doctor(lambda logits: softmax(logits) * (float(logits[0]) / float(logits[0]))).verdict == "bug"


def test_a_window_on_the_history_is_measured_exactly():
    def sample(logits, history, presence_penalty=0.0):
        return softmax(logits - presence_penalty * np.isin(np.arange(len(logits)), history[-16:]))

    assert "sees only the last 16 of" in doctor(sample).summary


@pytest.mark.parametrize("change", [lambda penalty: 0.95 * penalty, lambda penalty: penalty * (abs(penalty) > 0.05)])
def test_a_slight_error_in_a_penalty_shows_in_draws(change):
    rng = np.random.default_rng(0)

    def draw(logits, history, frequency_penalty=0.0):
        counts = np.bincount(history, minlength=len(logits))
        return int((logits - change(frequency_penalty) * counts + rng.gumbel(size=len(logits))).argmax())

    assert doctor(draw, draws=200).unexplained.setting == "frequency_penalty"


def test_a_cut_that_leaves_one_token_is_given_no_value():
    report = doctor(lambda logits, min_p=0.0: softmax(best(logits, 1) if min_p else logits))
    assert report.summary == "1 bug found: min-p keeps only the best token."


def test_where_several_causes_fit_the_headline_has_the_effect_and_the_finding_lists_them():
    report = doctor(lambda logits, temperature=1.0: softmax(logits if temperature else best(logits, 1)))
    assert report.summary == "1 bug found: temperature has no effect."
    assert "divides the probabilities" in report.findings[0].cause and "Gumbel noise" in report.findings[0].cause


def test_a_value_refused_on_purpose_is_listed_as_untested():
    def sample(logits, temperature=1.0):
        if temperature == 0:
            raise NotImplementedError
        return softmax(logits / temperature)

    report = doctor(sample)
    assert report and "not tested: temperature 0." in str(report)


def test_an_adapter_may_expect_off_values_to_be_left_out_and_the_headline_says_so():
    def sample(logits, settings):
        if settings.keys() - {"top_k"}:
            raise NotImplementedError
        kth = sorted(logits, reverse=True)[: settings.get("top_k")][-1]
        return softmax(np.where(logits < kth, -np.inf, logits))

    report = doctor(sample)
    assert report and "does not cover top_k 0" in report.summary and "It failed when top_k was sent as 0" in str(report)


def penalising(seen):
    return lambda logits, history, presence_penalty=0.0: softmax(
        logits - presence_penalty * np.isin(np.arange(len(logits)), seen(history))
    )


def nucleus(z, top_p):
    return np.searchsorted(np.cumsum(np.sort(softmax(z))[::-1]), top_p) + 1 if top_p < 1 else len(z)


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (penalising(lambda history: history[:64]), "Presence penalty sees only the first 64 of the history's tokens."),
        (penalising(lambda history: history[-63:]), "Presence penalty sees only the last 63 of the history's tokens."),
        (lambda logits, top_p=1.0: softmax(best(logits, nucleus(logits, top_p or 1))), "Top-p has no effect at 0."),
        (
            lambda logits, top_p=1.0: softmax(best(logits, min(nucleus(logits, top_p), 2 if top_p < 1 else np.inf))),
            "Top-p keeps at most 2 tokens.",
        ),
        (
            lambda logits, top_k=0: softmax(np.where(best(logits, top_k) > -np.inf, 0, -np.inf) if top_k else logits),
            "Top-k gives all the tokens that it keeps the same chance.",
        ),
        (
            lambda logits, temperature=1.0: softmax(logits if temperature == 1 else softmax(logits) / temperature),
            "Temperature is given probabilities, not logits.",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_a_setting_really_does(sample, cause):
    assert [finding.cause for finding in doctor(sample).findings] == [cause]


@pytest.mark.parametrize("size", [64, 65, 128, 256, 1024])
def test_a_fixed_window_of_the_last_tokens_is_correct_and_a_note_gives_its_size(size):
    report = doctor(penalising(lambda history: history[-size:]))
    assert report and f"Only the last {size:,} tokens of the history count for presence_penalty." in str(report)


def test_the_whole_history_gets_no_note():
    assert doctor(penalising(lambda history: history)).notes == []


@pytest.mark.parametrize(
    "seen",
    [
        lambda history: history[:256],
        lambda history: history[len(history) // 256 * 256 :],
        lambda history: history[-128:] if len(history) > 512 else history,
        lambda history: history[-max(64, len(history) // 4) :],
    ],
    ids=["the first", "cleared when full", "only when long", "a share"],
)
def test_a_window_that_is_not_the_same_last_tokens_of_every_history_is_a_bug(seen):
    report = doctor(penalising(seen))
    assert report.unexplained.setting == "presence_penalty" and "design" not in str(report)


def test_a_window_hides_no_bug_even_in_its_own_penalty():
    def sample(logits, history, frequency_penalty=0.0):
        counts = np.bincount(history[-128:], minlength=len(logits))
        return softmax(logits - abs(frequency_penalty) * counts)

    report = doctor(sample)
    assert [each.cause for each in report.findings] == ["Frequency penalty acts as its value without the sign."]
    assert "last 128 tokens" in str(report)


def by_share_of_the_history(logits, history, frequency_penalty=0.0):
    return softmax(logits - frequency_penalty * np.bincount(history, minlength=len(logits)) / max(len(history), 1))


def test_where_no_cause_fits_the_finding_says_what_became_of_the_logits():
    (finding,) = doctor(by_share_of_the_history).findings
    assert finding.input == {"logits": [5, 3], "history": [0, 0], "settings": {"frequency_penalty": 1.25}}
    assert "goes in as 2 and comes out as about 0.75, where it should come out as -0.5." in finding.cause


def drawing(sample):
    rng, last = np.random.default_rng(0), {}

    @wraps(sample)
    def draw(logits, history, **settings):
        key = logits.tobytes(), *history, *settings.values()
        if key not in last:  # The same input comes many times in a row.
            last.clear()
            last[key] = np.cumsum(sample(logits, history, **settings))
        return int(np.searchsorted(last[key], rng.random() * last[key][-1], side="right"))

    return draw


@pytest.mark.draws
def test_a_window_is_measured_from_draws():
    report = doctor(drawing(penalising(lambda history: history[-256:])), draws=200)
    assert report and "last 256 tokens" in str(report)


@pytest.mark.draws
def test_a_cause_that_only_nearly_gives_the_draws_is_not_named():
    (finding,) = doctor(drawing(by_share_of_the_history)).findings
    assert finding.setting == "frequency_penalty" and "acts as" not in finding.cause


@pytest.mark.draws
@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("temperature", lambda t: t if t == 1 else 0.95 * t),
        ("repetition_penalty", lambda penalty: 0.95 * penalty),
        ("frequency_penalty", lambda penalty: max(penalty, 0.05)),
        ("presence_penalty", lambda penalty: max(penalty, 0.05)),
    ],
)
def test_from_draws_a_slight_fault_is_not_blamed_on_a_setting_that_magnifies_it(setting, change):
    def sample(
        logits, history, temperature=1.0, top_p=1.0, repetition_penalty=1.0, frequency_penalty=0.0, presence_penalty=0.0
    ):
        values = {"temperature": temperature, "repetition_penalty": repetition_penalty}
        values |= {"frequency_penalty": frequency_penalty, "presence_penalty": presence_penalty}
        probs = chain(None, logits, history, **values | {setting: change(values[setting])})
        return np.where(best(probs, nucleus(np.log(probs), top_p)) > 0, probs, 0)

    assert [finding.setting for finding in doctor(drawing(sample)).findings] == [setting]


@pytest.mark.draws
def test_a_cut_that_no_single_tokens_draws_show_is_reported_by_all_that_are_missing():
    (finding,) = doctor(drawing(lambda logits, history: softmax(best(logits, 200)))).findings
    assert "together came up in none of" in finding.symptom


def test_a_crash_whenever_one_token_is_left_is_not_called_a_division_by_zero():
    def sample(logits, temperature=1.0, top_k=0):
        z = best(logits, (top_k or len(logits)) if temperature else 1) / (temperature or 1)
        return softmax(z - np.sort(z[z > -np.inf])[-2])

    report = doctor(sample)
    assert (report.verdict, report.pitfalls, report.unexplained.setting) == ("bug", [], None)


def test_rounding_that_lands_on_a_token_whose_probability_underflows_is_no_bug():
    def sample(logits):
        probs = softmax(logits)
        probs[logits.argmin()] += 2e-16
        return probs

    assert doctor(sample)


@pytest.mark.draws
@pytest.mark.parametrize("fault", ["a negative logit is replaced", "the logit is dropped"])
def test_from_draws_one_penaltys_code_is_blamed_though_all_are_off(fault):
    def sample(logits, history, repetition_penalty=1.0, frequency_penalty=0.0, presence_penalty=0.0):
        used, counts = np.unique(np.array(history, int), return_counts=True)
        z = logits[used]
        below = repetition_penalty if fault == "a negative logit is replaced" else z * repetition_penalty
        z = np.where(z > 0, z / repetition_penalty, below)
        z = counts * frequency_penalty if fault == "the logit is dropped" else z - counts * frequency_penalty
        logits[used] = z - presence_penalty
        return softmax(logits)

    setting = "frequency_penalty" if fault == "the logit is dropped" else "repetition_penalty"
    assert [finding.setting for finding in doctor(drawing(sample)).findings] == [setting]


@pytest.mark.draws
def test_from_draws_a_value_that_reaches_another_penalty_is_not_taken_for_a_stronger_one():
    (finding,) = doctor(drawing(partial(chain, "another setting's value"))).findings
    assert finding.cause == "Presence penalty takes the value of frequency penalty, not its own."


def test_a_failure_on_extreme_logits_does_not_hide_a_setting_that_gives_wrong_numbers():
    def sample(logits, top_k=0):
        assert np.ptp(logits) < 700
        return softmax(best(logits, 2 * top_k or len(logits)))

    assert [finding.setting for finding in doctor(sample).findings] == [None, "top_k"]


def test_a_draw_that_fails_only_on_an_empty_history_is_not_taken_for_one_seeded_by_position():
    rng = np.random.default_rng(0)

    def draw(logits, history):
        return int(np.argmax(logits + rng.gumbel(size=len(logits)))) if len(history) else len(logits) - 1

    assert doctor(draw).verdict == "bug"
