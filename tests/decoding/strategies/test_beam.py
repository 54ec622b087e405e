from collections import Counter
from math import log

import numpy as np
import pytest

from playground import Settings, generate, stream
from tests.decoding.toy import EOS, A, B, C, Toy, garden_path


def beam(model, steps, **settings):
    return generate(model, [EOS], Settings(**{"strategy": "beam", "num_beams": 2} | settings), steps)


def test_beam_search_finds_the_text_that_greedy_misses():
    assert generate(garden_path(), [EOS], Settings(strategy="greedy"), 3).text == "aaa"
    run = beam(garden_path(), 3)
    assert (run.token_ids, run.text, run.finish) == ([B, C, EOS], "bc", "eos")
    assert run.logprob == pytest.approx(log(0.4 * 0.9 * 0.8))
    assert run.beams[0].score(1.0) == pytest.approx(log(0.4 * 0.9 * 0.8) / 3)


def test_each_step_records_what_was_kept_pruned_and_finished():
    _, second, third = beam(garden_path(), 3).steps
    assert [(move.source, move.token, move.status) for move in second.expansions] == [
        (1, C, "kept"),
        (0, A, "kept"),
        (0, B, "pruned"),
        (0, C, "pruned"),
    ]
    assert np.exp([move.running_score for move in second.expansions]) == pytest.approx([0.36, 0.175, 0.15, 0.125])
    after_a, after_b = second.candidates
    assert after_a.ids.tolist() == [A, B, C, EOS]
    assert after_b.logprobs == pytest.approx(np.log([0.9, 0.05, 0.03, 0.02]), abs=1e-6)
    assert after_b.logits == pytest.approx(np.log([0.9, 0.05, 0.03, 0.02]) + 7)
    assert [move.status for move in third.expansions] == ["finished", "finished", "pruned", "pruned"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.5, 0.3, 0.15, 0.05]),
        ({"logit_bias": {A: -np.inf}}, [0, 0.6, 0.3, 0.1]),
        # The first group takes "a", which halves its weight for the second.
        ({"num_beam_groups": 2, "diversity_penalty": log(2)}, [0.25 / 0.75, 0.4, 0.2, 0.05 / 0.75]),
    ],
)
def test_an_expansion_records_what_the_sampler_left_of_each_candidate(settings, expected):
    (step,) = beam(Toy({EOS: [0.05, 0.5, 0.3, 0.15]}), 1, **settings).steps
    sampled = step.expansions[-1].sampled
    assert [sampled[token].prob for token in (A, B, C, EOS)] == pytest.approx(expected, abs=1e-6)


def test_the_beams_run_as_one_batch_and_the_prompt_only_once():
    model = garden_path()
    generate(model, [A, A, EOS], Settings(strategy="beam", num_beams=2), 3)
    assert model.fed == [(1, 3), (2, 1), (2, 1)]


@pytest.mark.parametrize(("length_penalty", "tokens"), [(0, [EOS]), (1, [A, B, EOS])])
def test_the_length_penalty_decides_between_a_short_and_a_long_text(length_penalty, tokens):
    # Ending at once has probability 0.4; "ab" has 0.5 * 0.8 * 0.9 = 0.36, but over three tokens.
    model = Toy({EOS: [0.4, 0.5, 0.06, 0.04], A: [0.01, 0.09, 0.8, 0.1], B: [0.9, 0.05, 0.03, 0.02]})
    assert beam(model, 6, length_penalty=length_penalty).token_ids == tokens


def test_penalties_act_on_log_probabilities_and_leave_the_reported_one_alone():
    run = generate(garden_path(), [A], Settings(strategy="beam", num_beams=2, repetition_penalty=1.1), 1)
    assert run.token_ids == [A]
    assert run.beams[0].running_score == pytest.approx(1.1 * log(0.35))
    assert run.logprob == pytest.approx(log(0.35))


@pytest.mark.parametrize(("diversity_penalty", "second"), [(0.2, A), (0.3, B)])
def test_a_later_group_turns_away_once_the_penalty_outweighs_the_gap(diversity_penalty, second):
    # log(0.5) - log(0.4) = 0.223
    run = beam(garden_path(), 1, num_beam_groups=2, diversity_penalty=diversity_penalty)
    assert [(beam.group, *beam.token_ids) for beam in run.beams] == [(0, A), (1, second)]


@pytest.mark.parametrize("groups", [{}, {"num_beam_groups": 2, "diversity_penalty": 1.0}])
def test_a_stop_string_finishes_a_beam(groups):
    run = beam(garden_path(), 9, stop=["bc"], **groups)
    assert (run.text, run.finish) == ("bc", "stop")


def test_a_banned_token_never_fills_a_spare_beam():
    run = beam(garden_path(), 2, num_beams=8, logit_bias={EOS: -np.inf, C: -np.inf})
    assert [run.text_of(beam) for beam in run.beams] == ["aa", "ab", "bb", "ba"]


def test_a_stream_shows_the_best_text_so_far_and_changes_its_mind():
    runs = list(stream(garden_path(), [EOS], Settings(strategy="beam", num_beams=2), 3))
    assert [(run.text, run.finish) for run in runs] == [("a", None), ("bc", None), ("bc", "eos")]


def test_beam_sampling_draws_pairs_without_replacement_at_the_temperature():
    # At temperature 2 the weights are the square roots: 0.1, 0.7, 0.5, 0.5, and top-k 3 cuts the first.
    model = Toy({EOS: [0.01, 0.49, 0.25, 0.25]})
    runs = [beam(model, 1, strategy="beam-sample", temperature=2, top_k=3, seed=seed) for seed in range(2000)]
    pairs = Counter("".join(sorted(map(run.text_of, run.beams))) for run in runs)
    without_a = 2 * (0.5 / 1.7) * (0.5 / 1.2)
    assert set(pairs) == {"ab", "ac", "bc"}
    assert pairs["bc"] / 2000 == pytest.approx(without_a, abs=0.03)
    assert pairs["ab"] / 2000 == pytest.approx((1 - without_a) / 2, abs=0.03)


def test_beam_sampling_keeps_to_the_nucleus():
    runs = [beam(garden_path(), 1, strategy="beam-sample", num_beams=4, top_p=0.85, seed=seed) for seed in range(20)]
    assert {text for run in runs for text in map(run.text_of, run.beams)} == {"a", "b"}


def test_sampled_groups_follow_the_seed_and_avoid_each_other(tiny):
    def first_tokens(seed):
        settings = Settings(
            strategy="beam-sample", num_beams=6, num_beam_groups=3, diversity_penalty=100, top_k=4, seed=seed
        )
        run = generate(tiny, [5, 6], settings, 4)
        return [(move.group, move.token) for move in run.steps[0].expansions if move.status == "kept"], run.token_ids

    kept, _ = first_tokens(1)
    assert [group for group, _ in kept] == [0, 0, 1, 1, 2, 2]
    assert len({token for _, token in kept}) == 6
    assert first_tokens(1) == first_tokens(1)
    assert len({tuple(first_tokens(seed)[1]) for seed in range(8)}) > 1
