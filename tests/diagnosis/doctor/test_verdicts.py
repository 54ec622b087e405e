"""The doctor against samplers that were written without its code."""

import functools
import itertools
import json
import math
import random

import numpy as np
import pytest

from playground import Settings, apply, doctor
from playground.diagnosis.doctor.answers import MOST_TESTS, Draws, Prediction
from playground.diagnosis.doctor.probing.probes import FIRST_PROBES, sweep
from playground.lessons.pitfalls import SAMPLER_BUGS
from playground.sampling import SPECS
from tests.diagnosis.doctor.samplers import BUGS, ORDERS, ListSampler, array_sampler

RESEED, ARGMAX = "reseed-each-step", "argmax-after-top-k"
FEW = 200  # A fifth of the default, which the tests of programs use.
ENGINES = [pytest.param(engine, marks=() if engine == "transformers" else pytest.mark.draws) for engine in ORDERS]
IN_PROBABILITIES = [bug for bug in BUGS if bug != RESEED]
# The first of each pair leaves no trace of the second.
HIDDEN = {
    *((ARGMAX, bug) for bug in BUGS if bug.startswith(("top-", "double", "no-", "draw", "reseed"))),
    (ARGMAX, "temperature-twice"),
    ("off-means-greedy", "top-k-off-by-one"),
    ("history-lost", "penalty-per-occurrence"),
    ("double-softmax", "penalty-sign"),  # Probabilities are never negative.
    ("double-softmax", "frequency-sign"),
}
# A third of the pairs of the first fourteen bugs, and a few with each of the others.
PAIRS = [
    *list(itertools.combinations(IN_PROBABILITIES[:14], 2))[::3],
    *itertools.product(IN_PROBABILITIES[14:], ("penalty-sign", "top-k-off-by-one")),
]


def observable(pair):
    return {bug for bug, other in (pair, pair[::-1]) if (other, bug) not in HIDDEN}


def test_the_test_samplers_cover_every_pitfall():
    assert set(BUGS) == set(SAMPLER_BUGS)


@pytest.mark.parametrize("how", ["probs", pytest.param("draw", marks=pytest.mark.draws)])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_correct_sampler_is_told_its_engine(engine, how):
    report = doctor(getattr(ListSampler(engine=engine), how), draws=2 * FEW)
    assert (report.verdict, report.presets, report.pitfalls) == ("correct", [engine], [])
    assert report
    assert report.error_rate == (1e-6 if how == "draw" else None)
    assert "typical_p" in report.unsupported


@pytest.mark.draws
@pytest.mark.parametrize("engine", [engine for engine in ORDERS if engine != "openvino-genai"])
def test_every_stage_of_our_own_chain_passes_through_rounding(engine):
    rng = np.random.default_rng(0)

    def rounded(logits, history, settings, prompt_length):
        noise = 1e-4 * min(settings.get("temperature") or 1, 1)
        noisy = logits + np.interp(logits, np.unique(logits), rng.normal(0, noise, len(np.unique(logits))))
        return apply(noisy, Settings(preset=engine, **settings), history, prompt_length).probs.round(4)

    report = doctor(rounded)
    assert (report.verdict, report.presets, report.unsupported) == ("correct", [engine], [])


@pytest.mark.draws
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float32_rounding_is_no_bug(dtype):
    report = doctor(array_sampler(dtype=dtype))
    assert (report.verdict, report.presets) == ("correct", ["transformers", "vllm"])


def test_a_mixture_of_conventions_is_correct_and_is_spelt_out():
    report = doctor(ListSampler(engine="vllm", order=["top_k", "top_p", "temperature", "min_p"]).probs)
    assert (report.verdict, report.presets) == ("correct", [])
    assert report.conventions["order of temperature and top-p"] == ["llama.cpp"]
    assert "ties at top-k: as transformers, vllm" in str(report)


@pytest.mark.draws
def test_a_random_number_that_depends_on_the_position_is_not_a_reseed():
    def by_position(*bugs):
        sampler = ListSampler(*bugs)

        def draw(logits, history, settings, prompt_length):
            sampler.random.seed(len(history))
            return sampler.draw(logits, history, settings, prompt_length)

        return doctor(draw, draws=200)

    assert by_position().verdict == "correct"
    assert by_position("penalty-sign").pitfalls == ["penalty-sign"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("bug", IN_PROBABILITIES)
def test_each_bug_is_named_under_each_engine(bug, engine):
    report = doctor(ListSampler(bug, engine=engine).probs)
    assert (report.verdict, report.pitfalls, report.unexplained) == ("bug", [bug], None)
    assert not report


@pytest.mark.draws
@pytest.mark.parametrize("bug", BUGS)
def test_each_bug_is_named_from_draws_alone(bug):
    assert doctor(ListSampler(bug).draw, draws=FEW).pitfalls == [bug]


@pytest.mark.draws
@pytest.mark.parametrize(
    "sampler",
    [
        *("history-lost:none", "penalty-sign:multiplies", "top-k-off-by-one:fewer", "double-softmax:last"),
        *(("double-softmax:" + form,) for form in ("after-penalties", "after-temperature", "thrice", "last")),
        *((bug,) for bug in ("top-p-softmax:zeros", "top-p-softmax:renormalised", "top-p-drops-crossing:all")),
        *((bug,) for bug in ("draw-falls-through:last-id", "draw-falls-through:zero", "temperature-zero")),
    ],
    ids=str,
)
def test_other_forms_of_a_bug_get_the_same_name(sampler):
    bug, function = (
        (sampler, ListSampler(sampler).probs) if isinstance(sampler, str) else (*sampler, array_sampler(*sampler))
    )
    report = doctor(function)
    assert (report.pitfalls, report.unexplained) == ([bug.partition(":")[0]], None)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_overflow_is_named_with_its_precision(dtype):
    (finding,) = doctor(array_sampler("softmax-overflow", dtype=dtype)).findings
    assert (finding.id, finding.cause) == ("softmax-overflow", f"No maximum is subtracted, in {dtype.__name__}.")


def test_float16_is_an_overflow_even_with_the_maximum_subtracted():
    assert doctor(array_sampler(dtype=np.float16)).pitfalls == ["softmax-overflow"]


@pytest.mark.draws
@pytest.mark.parametrize("pair", PAIRS, ids="+".join)
def test_two_bugs_at_once(pair):
    engine = list(ORDERS)[len("".join(pair)) % len(ORDERS)]
    assert observable(pair) <= set(doctor(ListSampler(*pair, engine=engine).probs).pitfalls) <= set(pair)


@pytest.mark.draws
@pytest.mark.parametrize(
    "pair",
    [
        ("double-softmax", "temperature-twice"),
        ("top-p-softmax", "top-p-drops-crossing"),
        ("penalty-sign", ARGMAX),
        ("draw-falls-through", "top-k-off-by-one"),
        *((RESEED, bug) for bug in ("penalty-sign", "double-softmax", "top-k-off-by-one", "temperature-zero")),
    ],
    ids="+".join,
)
def test_two_bugs_at_once_from_draws_alone(pair):
    assert set(doctor(ListSampler(*pair).draw, draws=FEW).pitfalls) == set(pair)


@pytest.mark.draws
def test_bugs_are_seen_through_a_final_softmax_from_draws_alone():
    sampler, rng = array_sampler("double-softmax:last"), random.Random(0)

    @functools.cache
    def probs(logits, temperature, top_k):
        return sampler(logits, [], temperature**2, top_k + 1 if 0 < top_k < len(logits) else top_k).tolist()

    def draw(logits, temperature=1.0, top_k=0):
        return rng.choices(range(len(logits)), probs(tuple(logits), temperature, top_k))[0]

    assert doctor(draw).pitfalls == ["double-softmax", "temperature-twice", "top-k-off-by-one"]


@pytest.mark.draws
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("how", ["by id", "gumbel"])
def test_a_reseed_is_named_alone_however_it_draws(how, seed):
    def draw(logits, history, settings):
        probs, rng = np.array(ListSampler().probs(logits, history, settings)).clip(0), np.random.default_rng(seed)
        return (
            rng.choice(len(probs), p=probs)
            if how == "by id"
            else np.argmax(np.log(probs) + rng.gumbel(size=len(probs)))
        )

    report = doctor(draw)
    assert (report.pitfalls, report.unexplained) == ([RESEED], None)


def test_a_finding_has_the_smallest_input_both_answers_the_fix_and_the_lesson():
    document = json.loads(json.dumps(doctor(ListSampler("penalty-per-occurrence").probs).to_dict(), allow_nan=False))
    (finding,) = document["findings"]
    assert finding["input"] == {"logits": [4, 2], "history": [0, 0], "settings": {"repetition_penalty": 1.5}}
    assert finding["expected"][0] == pytest.approx(1 / (1 + math.exp(2 - 4 / 1.5)))
    assert finding["actual"][0] == pytest.approx(1 / (1 + math.exp(2 - 4 / 1.5**2)))
    assert "once to each distinct token" in finding["fix"]
    assert finding["lesson"].endswith("?lesson=penalty-per-occurrence")


def test_openvinos_frequency_rule_is_a_bug_and_the_engine_is_mentioned():
    report = doctor(ListSampler("frequency-sign", engine="openvino-genai").probs)
    assert (report.pitfalls, report.presets) == (["frequency-sign"], ["openvino-genai"])
    assert "openvino-genai does this too" in str(report)


def misreading(name, change, *bugs):
    def sample(logits, history, settings):
        changed = settings | {name: change(settings[name])} if name in settings else settings
        return ListSampler(*bugs).probs(logits, history, changed)

    return sample


@pytest.mark.parametrize(
    ("name", "change", "effect"),
    [
        ("temperature", lambda t: t * 1.02, "acts as about 1.02 times its value"),
        ("temperature", lambda t: t or 1, "temperature has no effect at 0"),
        ("top_k", lambda k: k and k + 2, "acts as its value plus 2"),
        ("top_k", lambda k: 2 * k, "top-k keeps twice as many"),
        ("top_k", lambda k: 1000, "top-k has no effect"),
        ("top_p", lambda p: 1, "top-p has no effect"),
        ("min_p", lambda p: p / 2, "acts as 0.5 times its value"),
        ("repetition_penalty", lambda penalty: 1 / penalty, "acts as 1 divided by its value"),
        ("frequency_penalty", lambda penalty: -penalty, "acts as -1 times its value"),
        ("presence_penalty", lambda penalty: min(penalty, 1.5), "acts as at most 1.5"),
        ("frequency_penalty", lambda penalty: 0, "frequency penalty has no effect"),
    ],
)
def test_a_mistake_that_is_no_pitfall_is_a_bug_with_its_effect_and_a_small_input(name, change, effect):
    report = doctor(misreading(name, change))
    assert (report.verdict, report.pitfalls, report.presets) == ("bug", [], [])
    (case,) = report.findings
    assert case.setting == name and effect in case.cause.lower() and effect in report.summary
    assert list(case.input["settings"]) == [name]
    assert len(case.input["logits"]) <= 3
    assert case.expected == pytest.approx(ListSampler().probs(**case.input))
    assert case.actual == pytest.approx(misreading(name, change)(**case.input))
    assert case.actual != pytest.approx(case.expected, abs=1e-4)


def test_an_unknown_mistake_does_not_hide_a_known_one():
    report = doctor(misreading("top_k", lambda k: k + 2, "penalty-sign"))
    assert (report.pitfalls, list(report.unexplained.input["settings"])) == (["penalty-sign"], ["top_k"])


def test_a_top_k_that_is_always_on_is_found_at_one_token_more():
    report = doctor(lambda logits, history, settings: ListSampler().probs(logits, history, {"top_k": 50} | settings))
    assert (report.verdict, len(report.unexplained.input["logits"])) == ("bug", 51)
    assert report.unexplained.setting == "top_k" and "top-k acts as 50 when it is off" in report.summary


@pytest.mark.parametrize(
    "sampler",
    [
        lambda logits: 0,
        lambda logits: len(logits) // 2,
        lambda logits: int(logits.argmin()),
        lambda logits, rng=random.Random(0): rng.randrange(len(logits)),  # noqa: B008
        lambda logits: logits,
        lambda logits: np.ones(len(logits)) / len(logits),
        lambda logits: logits * np.nan,
    ],
)
def test_nonsense_is_given_no_pitfalls_name(sampler):
    report = doctor(sampler)
    assert (report.verdict, report.pitfalls) == ("bug", [])


@pytest.mark.draws
def test_a_rare_setting_may_be_ignored_but_a_common_one_may_not():
    def only(*names):
        return doctor(
            lambda logits, history, settings: ListSampler().probs(
                logits, history, {n: v for n, v in settings.items() if n in names}
            )
        )

    common = [*ORDERS["vllm"], "repetition_penalty", "frequency_penalty", "presence_penalty"]
    assert only(*common).verdict == "correct"
    assert {"typical_p", "logit_bias", "penalty_window"} <= set(only(*common).unsupported)
    assert "It ignores min_p" in str(only(*set(common) - {"min_p"}))


def test_the_stated_error_rate_holds_by_the_exact_binomial_sum():
    assert (
        3 * sum(len(group.cases) for group in (*FIRST_PROBES, *sweep(frozenset(SPECS)))) <= MOST_TESTS
    )  # Up to three sets a case.
    for p in (0.002, 0.1, 0.5):
        prediction = Prediction(
            np.array([p, 1 - p]), np.array([0.0, 1.0]), np.log([p, 1 - p]), lambda *errors: np.full(2, np.nan)
        )
        rejected = [k for k in range(1001) if not Draws(np.array([k, 1000 - k])).fits(prediction)]
        chance = sum(math.comb(1000, k) * p**k * (1 - p) ** (1000 - k) for k in rejected)
        assert 1e-14 < chance < 1e-6 / MOST_TESTS


def test_a_mistake_at_one_value_does_not_hide_a_pitfall_of_the_same_setting():
    report = doctor(misreading("top_p", lambda p: p or 1, "no-renormalise"))
    assert (report.pitfalls, report.unexplained.cause) == (["no-renormalise"], "Top-p has no effect at 0.")
