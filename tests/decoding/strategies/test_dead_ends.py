"""A beam that the sampler leaves no token for."""

import math

import pytest

from playground import PlaygroundError, Settings, generate
from tests.decoding.toy import EOS, A, B, C, Toy

# Only `a` can follow `a`, and no token may come twice, so the beam `a` has nowhere to go.
MODEL = {EOS: [0, 0.6, 0.4, 0], A: [0, 1, 0, 0], B: [0, 0, 0, 1], C: [0, 1, 0, 0]}
NO_REPEATS = Settings(strategy="beam", num_beams=2, no_repeat_ngram_size=1)


@pytest.mark.parametrize(
    "changes", [{}, {"strategy": "beam-sample", "seed": 1}, {"num_beam_groups": 2, "diversity_penalty": 5}]
)
def test_it_dies_alone(changes):
    run = generate(Toy(MODEL), [EOS], NO_REPEATS.replace(**changes), 3)
    assert [beam.token_ids for beam in run.beams] == [(B, C, A)]
    assert run.logprob == pytest.approx(math.log(0.4), abs=1e-6)
    assert run.notes == ("The search dropped 1 beam with no token left after no-repeat n-gram.",)
    assert run.plot("tree").data


def test_the_last_beam_to_die_says_why():
    with pytest.raises(PlaygroundError, match="No token is left after no-repeat n-gram"):
        generate(Toy(MODEL), [EOS], NO_REPEATS, 4)


def test_finished_beams_outlast_a_step_in_which_every_live_beam_dies():
    model = Toy({C: [0.3, 0.7, 0, 0], A: [0, 1, 0, 0]})
    run = generate(model, [C], NO_REPEATS, 5)
    assert (run.token_ids, run.finish, len(run.steps)) == ([EOS], "eos", 2)
    assert run.plot("tree").data
