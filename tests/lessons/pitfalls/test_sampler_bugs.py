from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import PlaygroundError, Settings, apply
from playground.lessons.pitfalls import SAMPLER_BUGS, faulty_hooks
from playground.lessons.pitfalls.pieces import SAMPLER_PIECES, assemble
from playground.sampling import CORRECT, ENGINES, Sampler

VARIANTS = {name: variant for bug in SAMPLER_BUGS.values() for name, variant in bug.variant_ids.items()}

pytestmark = pytest.mark.filterwarnings("error")


def answer(probe, parts):
    outcome = Sampler(probe.settings, hooks=parts)(probe.logits, probe.history)
    if not probe.over_steps:
        return outcome.probs
    tokens = [outcome.draw(parts.random_number(probe.settings.seed, position)) for position in range(4000)]
    return np.sort(np.bincount(tokens, minlength=len(probe.logits)))[::-1] / len(tokens)


def probs_with(bugs, logits, history=(), **settings):
    return Sampler(Settings(**settings), hooks=faulty_hooks(bugs))(logits, history).probs


@pytest.mark.parametrize("name", VARIANTS)
def test_a_probe_gives_the_values_worked_out_by_hand(name):
    probe = VARIANTS[name].probe
    tolerance = 0.03 if probe.over_steps else 6e-4
    np.testing.assert_allclose(answer(probe, CORRECT), probe.right, atol=tolerance)
    np.testing.assert_allclose(answer(probe, faulty_hooks([name])), probe.wrong, atol=tolerance)
    assert not np.allclose(probe.right, probe.wrong, atol=0.04)


@given(
    logits=st.lists(st.integers(-12, 12).map(lambda n: n / 2), min_size=4, max_size=12),
    history=st.lists(st.integers(0, 3), max_size=8),
    preset=st.sampled_from([name for name, engine in ENGINES.items() if not engine.adds_below_zero]),
    values=st.fixed_dictionaries(
        {},
        optional={
            "temperature": st.sampled_from([0, 0.5, 2]),
            "top_k": st.integers(1, 14),
            "top_p": st.sampled_from([0, 0.25, 0.5, 0.9]),
            "min_p": st.just(0.1),
            "repetition_penalty": st.sampled_from([0.5, 1.5]),
            "frequency_penalty": st.just(0.4),
            "presence_penalty": st.just(-0.3),
            "penalty_window": st.just(3),
            "strategy": st.just("greedy"),
        },
    ),
)
def test_the_textbook_pieces_equal_the_real_chain(logits, history, preset, values):
    arguments = logits, Settings(preset=preset, **values), history, len(history) // 2
    np.testing.assert_allclose(
        Sampler(arguments[1], hooks=assemble(SAMPLER_PIECES))(arguments[0], *arguments[2:]).probs,
        apply(*arguments).probs,
    )


@pytest.mark.parametrize(
    ("bugs", "logits", "history", "settings", "expected"),
    [
        # -4 / 2 / 2 = -1
        (["penalty-sign", "penalty-per-occurrence"], [-4, -1], [0, 0], {"repetition_penalty": 2}, [0.5, 0.5]),
        # Of .4 .3 .2 .1, two fall short of .8; then softmax(.4, .3).
        (["top-p-softmax", "top-p-drops-crossing"], np.log([4, 3, 2, 1]), [], {"top_p": 0.8}, [0.525, 0.475, 0, 0]),
        # .4 + .3 is short of .75, where 4/9 + 3/9 is not.
        (
            ["no-renormalise", "top-p-drops-crossing"],
            *(np.log([4, 3, 2, 1]), [], {"top_k": 3, "top_p": 0.75}, [0.571, 0.429, 0, 0]),
        ),
        (["top-k-off-by-one", "draw-falls-through"], np.log([4, 3, 2, 1]), [], {"top_k": 1}, [0.4, 0.6, 0, 0]),
        # softmax(4, 0) = .982 .018, and softmax of that.
        (["temperature-twice", "double-softmax:output"], [1, 0], [], {"temperature": 0.5}, [0.724, 0.276]),
        # softmax(1, 0) = .731 .269, and softmax of four times that.
        (["temperature-twice", "double-softmax"], [1, 0], [], {"temperature": 0.5}, [0.864, 0.136]),
        (["temperature-twice", "temperature-zero"], [1, 0], [], {"temperature": 0.5}, [0.982, 0.018]),
        (["temperature-twice", "temperature-zero"], [1, 0], [], {"temperature": 0}, [np.nan, np.nan]),
        (["draw-falls-through", "argmax-after-top-k"], np.log([4, 3, 2, 1]), [], {"top_k": 2}, [0, 1, 0, 0]),
    ],
)
def test_two_bugs_both_act_in_either_order(bugs, logits, history, settings, expected):
    for order in (bugs, bugs[::-1]):
        np.testing.assert_allclose(probs_with(order, logits, history, **settings), expected, atol=6e-4)


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize("logits", [[3, 1, 0.5, -2, -np.inf], [-120, -121, -122.5, -125, -126]])
def test_every_pair_of_bugs_gives_a_distribution_or_nan(logits, temperature):
    settings = {"top_k": 3, "top_p": 0.9, "min_p": 0.01, "repetition_penalty": 1.2, "presence_penalty": 0.3}
    for bugs in [*combinations(VARIANTS, 2), SAMPLER_BUGS]:
        probs = probs_with(bugs, logits, [0, 0, 1], temperature=temperature, **settings)
        assert np.isnan(probs).any() or (probs.min() >= 0 and probs.sum() == pytest.approx(1, abs=2e-3)), bugs


@pytest.mark.parametrize(
    ("variant", "penalised"), [("last", [False, False, True]), ("none", [False] * 3), ("prompt", [True, False, False])]
)
def test_each_way_of_losing_the_history_keeps_its_own_part(variant, penalised):
    parts = faulty_hooks([f"history-lost:{variant}"])
    outcome = Sampler(Settings(repetition_penalty=2), hooks=parts)([2, 2, 2], [0, 1, 2], prompt_length=1)
    assert (outcome.logits == 1).tolist() == penalised


def test_greedy_decoding_never_divides_by_zero():
    assert probs_with(["temperature-zero"], [1, 2], strategy="greedy").tolist() == [0, 1]


def test_no_bugs_is_the_correct_sampler():
    assert faulty_hooks([]) is CORRECT


@pytest.mark.parametrize(("name", "hint"), [("double-softmx", "Did you mean double-softmax"), ("?", "penalty-sign")])
def test_an_unknown_bug_is_refused_with_the_way_out(name, hint):
    with pytest.raises(PlaygroundError, match=hint):
        faulty_hooks([name])


def test_the_first_stage_is_measured_after_the_extra_softmax():
    """Softmax of (0.75, 0.25) gives the second token 1 / (1 + e^0.5)."""
    outcome = Sampler(Settings(top_k=1), hooks=faulty_hooks(["double-softmax"]))(np.log([0.75, 0.25]))
    assert outcome.stages[0].mass_removed == pytest.approx(1 / (1 + np.exp(0.5)))
