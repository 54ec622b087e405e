"""Many samples in one batch."""

import pytest

from playground import Settings, generate
from playground.decoding.samples import sample_many
from playground.decoding.step import sampler_for
from tests.decoding.toy import EOS, A, B, C, Toy, garden_path


def written(model, prompt, settings, steps, width=8):
    return list(sample_many(model, prompt, [sampler_for(model, each) for each in settings], steps, width))[-1]


@pytest.mark.parametrize("width", [1, 4, 32])
def test_each_sample_is_the_text_that_its_seed_writes_alone(tiny, width):
    prompt = tiny.encode("the cat")
    settings = [Settings(temperature=t, seed=seed, repetition_penalty=1.3) for t in (0.01, 0.3, 2) for seed in range(3)]
    alone = [generate(tiny, prompt, each, 12) for each in settings]
    together = written(tiny, prompt, settings, 12, width)
    assert [(list(each.token_ids), each.finish) for each in together] == [(run.token_ids, run.finish) for run in alone]


def test_the_prompt_is_read_once_and_equal_texts_share_a_row():
    model = garden_path()
    settings = [Settings(temperature=0)] * 3 + [Settings(temperature=0, logit_bias={B: 1})] * 3
    samples = written(model, [C, C, EOS], settings, 5)
    assert [sample.token_ids for sample in samples] == [(A,) * 5] * 3 + [(B, C, EOS)] * 3
    assert model.fed == [(1, 3), (2, 1), (2, 1), (1, 1), (1, 1)]


def test_a_sample_with_no_token_left_says_so_and_the_others_go_on():
    model = Toy({A: [0, 1, 0, 0]})
    stuck, free = written(model, [A], [Settings(no_repeat_ngram_size=2), Settings()], 3)
    assert (stuck.token_ids, free.token_ids) == ((A,), (A, A, A))
    assert stuck.problem.startswith("No token is left after no-repeat n-gram")
