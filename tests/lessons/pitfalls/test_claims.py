"""What each lesson says, checked on a real model."""

import math
from itertools import pairwise

import numpy as np
import pytest

from playground import Settings, generate
from playground.decoding.generate import Generation
from playground.lessons.pitfalls import PITFALLS, faulty_hooks
from playground.lessons.pitfalls.runner import LessonRunner, LessonSetup
from playground.sampling.maths import bits, entropy
from tests.support import DISTILGPT2, MODELS, SMOL


def trial(model, name, variant=None, prompt=None, amount=None, **values):
    return LessonRunner(model).trial(LessonSetup.of(name, variant, prompt, values, amount))


def text(model, name, which, variant=None, amount=None, **values):
    return LessonRunner(model).text(LessonSetup.of(name, variant, None, values, amount), which)


def probs_of(logits):
    weights = np.exp(logits.astype(np.float64) - logits.max())
    return weights / weights.sum()


def survivors(side):
    return set(np.flatnonzero(side.probs).tolist())


def token(model, piece):
    return model.encode(piece)[-1]


def repeats(tokens, n):
    """How many runs of n tokens have come before."""
    ngrams = [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
    return len(ngrams) - len(set(ngrams))


@pytest.mark.parametrize("source", [SMOL, DISTILGPT2])
def test_the_largest_values_after_each_softmax_match_transformers(loaded, source):
    cases = [case for case in MODELS[source] if not case["chat"]]
    assert cases
    for case in cases:
        peaks = trial(loaded(source), "double-softmax", prompt=case["prompt"]).right.reading.peaks
        logits, *probs = case["max_after_n_softmaxes"]
        np.testing.assert_allclose(peaks[:, 0], logits, atol=2e-3)
        np.testing.assert_allclose(peaks[:, 1].T, probs[0], rtol=2e-3)
        np.testing.assert_allclose(peaks[:, 2], probs[1], rtol=5e-4)
        # The reference summed in float32, which is off by 2e-5 here. To first order, the third follows from the second.
        np.testing.assert_allclose(peaks[:, 3], probs[2], rtol=3e-5)
        uniform = 1 / loaded(source).vocab_size
        np.testing.assert_allclose(peaks[:, 3], uniform * (1 + np.array(probs[1]) - uniform), rtol=1e-7)


def test_repeated_softmax_collapses_onto_one_over_v(smol):
    prompt, vocab = "One, two, three, four, five,", smol.vocab_size
    raw, once, twice, thrice, four = (trial(smol, "double-softmax", None, prompt, n).wrong.probs for n in range(5))
    np.testing.assert_allclose(raw, smol.logits(smol.encode(prompt))[-1], atol=1e-3)
    np.testing.assert_allclose(once, probs_of(raw))
    assert once.max() > 0.5 and twice.argmax() == once.argmax()
    assert 1.6 < twice.max() / twice.min() <= math.e and twice.max() <= math.e / (vocab - 1 + math.e)
    np.testing.assert_allclose(thrice, 1 / vocab, rtol=1e-4)
    np.testing.assert_allclose(four, 1 / vocab, rtol=1e-8)
    assert bits(entropy(twice)) == pytest.approx(math.log2(vocab), abs=1e-3)


def test_text_from_a_second_softmax_is_noise_to_the_model(smol):
    def surprisal(which):
        written = text(smol, "double-softmax", which).token_ids
        logits = smol.logits([*smol.encode(PITFALLS["double-softmax"].lesson.prompt), *written])[-len(written) - 1 : -1]
        return -np.mean([np.log(probs_of(row)[chosen]) for row, chosen in zip(logits, written, strict=True)])

    assert surprisal("right") < 5 and surprisal("wrong") > math.log(smol.vocab_size)


def test_softmax_inside_top_p_keeps_the_right_tokens_at_nearly_equal_odds(smol):
    result = trial(smol, "top-p-softmax")
    kept = list(survivors(result.wrong))
    assert survivors(result.right) == set(kept) and result.right.probs.argmax() == result.wrong.probs.argmax()
    assert result.wrong.probs[kept].max() / result.wrong.probs[kept].min() < 2
    assert result.right.probs[kept].max() / result.right.probs[kept].min() > 20


def test_softmax_inside_top_p_is_wilder_at_99_than_at_100_percent(smol):
    off, on = (trial(smol, "top-p-softmax", top_p=p) for p in (1, 0.99))
    assert off.moved < 1e-12 and entropy(on.wrong.probs) > entropy(off.wrong.probs) + 1


def test_a_greedy_test_cannot_catch_softmax_inside_top_p(smol):
    settings = Settings(temperature=0, top_p=0.9, order=("top_p", "temperature"))
    faulty = Generation(smol, "This is a test", settings, 12, hooks=faulty_hooks(["top-p-softmax"])).result()
    assert faulty.token_ids == generate(smol, "This is a test", Settings(strategy="greedy"), 12).token_ids


def test_dividing_gpt2s_logits_rewards_repeats_the_more_the_stronger_it_is(distilgpt2):
    trials = [trial(distilgpt2, "penalty-sign", repetition_penalty=penalty) for penalty in (1, 1.02, 1.2)]
    seen = list(set(trials[0].right.reading.ids))
    assert trials[0].right.outcome.raw_logits.max() < 0
    for weaker, stronger in pairwise(trials):
        assert stronger.wrong.probs[seen].sum() > weaker.wrong.probs[seen].sum()
        assert stronger.right.probs[seen].sum() < weaker.right.probs[seen].sum()
    assert repeats(text(distilgpt2, "penalty-sign", "wrong").token_ids, 3) > 10
    assert repeats(text(distilgpt2, "penalty-sign", "right").token_ids, 3) == 0


def test_a_constant_that_softmax_ignores_brings_the_sign_bug_out_on_any_model(smol):
    plain, lowered = (trial(smol, "penalty-sign", amount=amount) for amount in (0, -100))
    np.testing.assert_allclose(lowered.right.outcome.raw_probs, plain.right.outcome.raw_probs)
    assert plain.moved == 0 and lowered.wrong.probs[list(set(lowered.right.reading.ids))].sum() > 0.99
    right, wrong = (text(smol, "penalty-sign", which, amount=-100).token_ids for which in ("right", "wrong"))
    assert len(set(right)) == len(right) and set(wrong) <= set(lowered.right.reading.ids)


@pytest.mark.parametrize("variant", ["last", "none"])
def test_a_penalty_without_history_lets_phrases_come_round(smol, variant):
    result, dog = trial(smol, "history-lost", variant), token(smol, " dog")
    assert result.wrong.probs[dog] > 0.9 and result.right.probs[dog] < 0.01
    prompt = result.right.reading.ids
    right, wrong = ([*prompt, *text(smol, "history-lost", which, variant).token_ids] for which in ("right", "wrong"))
    assert repeats(wrong, 3) > repeats(right, 3) + 3


def test_argmax_ignores_the_seed_the_temperature_and_top_k(smol):
    choices = [{"seed": 1, "temperature": 0.5, "top_k": 3}, {"seed": 2, "temperature": 2, "top_k": 50}]
    greedy = generate(smol, PITFALLS["argmax-after-top-k"].lesson.prompt, Settings(strategy="greedy"), 24).token_ids
    assert [list(text(smol, "argmax-after-top-k", "wrong", **choice).token_ids) for choice in choices] == [greedy] * 2
    assert len({text(smol, "argmax-after-top-k", "right", **choice).token_ids for choice in choices}) == 2


def test_a_high_temperature_widens_top_p_only_if_it_comes_first(smol):
    hot, neutral = trial(smol, "temperature-order"), trial(smol, "temperature-order", temperature=1)
    assert neutral.moved < 1e-12
    assert survivors(hot.wrong) == survivors(neutral.right) and hot.right.survivors > 10 * hot.wrong.survivors


@pytest.mark.parametrize("padding", [0, 1, 6])
def test_the_last_row_of_a_padded_input_predicts_what_follows_the_padding(distilgpt2, padding):
    result = trial(distilgpt2, "padded-position", amount=padding, temperature=1)
    ids = list(result.right.reading.ids)
    np.testing.assert_allclose(result.right.probs, probs_of(distilgpt2.logits(ids)[-1]), atol=1e-4)
    np.testing.assert_allclose(result.wrong.probs, probs_of(distilgpt2.logits(ids + [50256] * padding)[-1]), atol=1e-4)
    assert (result.moved > 0.9) == (padding > 0)


@pytest.mark.parametrize("prompt", ["The capital of France is", "The capital of France is "])
def test_a_trailing_space_turns_paris_into_digits(smol, prompt):
    result, paris = trial(smol, "trailing-space", prompt=prompt), token(smol, " Paris")
    assert result.wrong.reading.ids == (*result.right.reading.ids, token(smol, " "))
    assert result.right.probs.argmax() == paris and result.wrong.probs[paris] < 0.05
    assert result.wrong.probs[[token(smol, digit) for digit in "0123456789"]].sum() > 0.5


@pytest.mark.parametrize("variant", [variant.name for variant in PITFALLS["softmax-overflow"].variants])
def test_softmax_overflows_at_a_low_temperature_and_not_at_a_high_one(smol, variant):
    result = trial(smol, "softmax-overflow", variant)
    assert np.isnan(result.wrong.probs).any() and result.right.probs.sum() == pytest.approx(1)
    assert np.isfinite(trial(smol, "softmax-overflow", variant, temperature=3).wrong.probs).all()


def test_temperature_applied_twice_acts_as_its_square(smol):
    twice, squared = (trial(smol, "temperature-twice", temperature=t) for t in (0.5, 0.25))
    np.testing.assert_allclose(twice.wrong.probs, squared.right.probs)
    assert twice.moved > 0.2 and trial(smol, "temperature-twice", temperature=1).moved == 0


@pytest.mark.parametrize("source", [SMOL, DISTILGPT2])
def test_temperature_zero_gives_nan_and_a_hundredth_does_not(loaded, source):
    result = trial(loaded(source), "temperature-zero")
    assert np.isnan(result.wrong.probs).all() and result.right.probs.max() == 1
    assert set(text(loaded(source), "temperature-zero", "wrong").token_ids) == {0}
    assert trial(loaded(source), "temperature-zero", temperature=0.01).moved == 0


def test_a_token_used_five_times_is_penalised_five_times(smol):
    result, the = trial(smol, "penalty-per-occurrence", prompt=" the cat" * 5, temperature=1), token(smol, " the")
    logit = result.right.outcome.raw_logits[the]
    assert result.right.outcome.logits[the] == pytest.approx(logit / 1.1)
    assert result.wrong.outcome.logits[the] == pytest.approx(logit / 1.1**5)


@pytest.mark.parametrize(("variant", "rise"), [("both", 2.4), ("frequency", 0.8), ("presence", -0.8)])
def test_minding_the_sign_raises_gpt2s_used_tokens(distilgpt2, variant, rise):
    result, dog = trial(distilgpt2, "frequency-sign", variant), token(distilgpt2, " dog")
    logit = result.right.outcome.raw_logits[dog]
    assert result.right.outcome.logits[dog] == pytest.approx(logit - 2 * 0.8 - 0.8)
    assert result.wrong.outcome.logits[dog] == pytest.approx(logit + rise)


def test_dropping_the_crossing_token_leaves_less_than_p(smol):
    result = trial(smol, "top-p-drops-crossing", temperature=1, top_p=0.2)
    right, wrong = (side.outcome.raw_probs[list(survivors(side))].sum() for side in (result.right, result.wrong))
    assert wrong < 0.2 <= right and result.wrong.survivors == result.right.survivors - 1


def test_without_renormalising_top_p_cuts_nothing_after_a_small_top_k(smol):
    result = trial(smol, "no-renormalise")
    assert result.right.survivors < result.wrong.survivors == 8
    assert trial(smol, "no-renormalise", top_k=0).moved == 0


@pytest.mark.parametrize(("variant", "k", "kept"), [("more", 1, 2), ("more", 50, 51), ("fewer", 2, 1)])
def test_top_k_keeps_one_too_many_or_too_few(smol, variant, k, kept):
    result = trial(smol, "top-k-off-by-one", variant, top_k=k)
    assert (result.right.survivors, result.wrong.survivors) == (k, kept)


def test_the_worst_survivor_gets_all_that_was_cut(smol):
    result = trial(smol, "draw-falls-through")
    raw = result.right.outcome.raw_probs
    *better, worst = np.argsort(-raw)[:6]
    np.testing.assert_allclose(result.wrong.probs[better], raw[better])
    assert result.wrong.probs[worst] == pytest.approx(1 - raw[better].sum()) and result.wrong.probs.argmax() == worst


def test_reseeding_draws_one_token_from_a_distribution_that_is_right(smol):
    result = trial(smol, "reseed-each-step")
    np.testing.assert_array_equal(result.wrong.outcome.probs, result.right.outcome.probs)
    assert (result.right.survivors, result.wrong.survivors) == (8, 1)
    np.testing.assert_allclose(result.right.probs, result.right.outcome.probs, atol=0.1)


@pytest.mark.parametrize("source", [SMOL, DISTILGPT2])
def test_wrong_positions_break_the_agreement_of_cached_and_uncached_logits(loaded, source):
    model = loaded(source)
    restart, skip = (trial(model, "wrong-position-ids", variant, temperature=1) for variant in ("restart", "skip"))
    np.testing.assert_allclose(skip.right.probs, probs_of(model.logits(list(skip.right.reading.ids))[-1]), atol=1e-4)
    assert restart.moved > 0.5 > skip.moved > 0.005


def test_without_its_template_a_chat_model_continues_the_question(smol):
    result = trial(smol, "bos-or-template")
    punctuation = [token(smol, mark) for mark in ".,?:"]
    assert result.wrong.probs[punctuation].sum() > 0.5 and result.right.probs[punctuation].sum() < 0.001


@pytest.mark.parametrize(("variant", "start"), [("doubled", "<|im_start|><|im_start|>system"), ("missing", "system")])
def test_a_doubled_or_missing_start_token_shifts_the_answer(smol, variant, start):
    result = trial(smol, "bos-or-template", variant)
    assert smol.decode(result.wrong.reading.ids).startswith(start) and result.moved > 0.05


def test_two_of_gpt2s_tokens_are_one_quotation_mark_only_together(distilgpt2):
    right, wrong = (
        LessonRunner(distilgpt2).loop(LessonSetup.of("per-token-decode"), which) for which in ("right", "wrong")
    )
    assert [right.on_screen([447]), right.on_screen([447, 250])] == ["", "“"]
    assert wrong.on_screen([447, 250]) == "\ufffd\ufffd"


def test_decoding_each_token_breaks_the_display_and_not_the_ids(smol):
    right, wrong = (text(smol, "per-token-decode", which) for which in ("right", "wrong"))
    assert right.token_ids == wrong.token_ids
    assert right.prompt == "apple 🍎, lemon 🍋, grapes 🍇, banana" and "\ufffd" in wrong.prompt
    assert PITFALLS["per-token-decode"].lesson.damage(trial(smol, "per-token-decode")).share == pytest.approx(3 / 34)


def test_a_loop_that_misses_the_end_of_the_turn_writes_the_next_turn(smol):
    right, wrong = (text(smol, "missed-eos", which) for which in ("right", "wrong"))
    assert right.stopped and right.written.endswith("<|im_end|>")
    assert not wrong.stopped and wrong.written.startswith(right.written + "\n<|im_start|>")


def test_a_multiplied_temperature_acts_as_its_reciprocal(smol):
    wrong = trial(smol, "temperature-multiplied", temperature=0.5).wrong
    np.testing.assert_allclose(wrong.probs, trial(smol, "temperature-multiplied", temperature=2).right.probs)


def test_a_temperature_on_probabilities_writes_the_same_text_at_any_value(smol):
    cold, hot = (text(smol, "temperature-on-probs", "wrong", temperature=t).token_ids for t in (0.1, 2))
    assert cold == hot


def test_a_sorted_index_is_always_below_k(smol):
    assert survivors(trial(smol, "sorted-index", top_k=8).wrong) == set(range(8))


def test_an_inverted_top_p_keeps_what_its_complement_should(smol):
    wrong = trial(smol, "top-p-inverted", top_p=0.7).wrong
    assert survivors(wrong) == survivors(trial(smol, "top-p-inverted", top_p=0.3).right)


def test_a_penalty_after_the_cut_never_changes_who_survives(smol):
    strong, off = (trial(smol, "penalty-after-cut", repetition_penalty=penalty) for penalty in (2.5, 1))
    assert survivors(strong.wrong) == survivors(off.right) != survivors(strong.right)


@pytest.mark.parametrize(("variant", "on"), [("top-p", {"top_p": 0.99}), ("top-k", {"top_k": 50})])
def test_a_cut_that_is_greedy_when_off_works_when_on(smol, variant, on):
    assert trial(smol, "off-means-greedy", variant).wrong.survivors == 1
    assert trial(smol, "off-means-greedy", variant, **on).moved < 1e-9


def test_a_constant_matters_only_to_the_repetition_penalty(smol):
    assert trial(smol, "penalty-shift").moved > 0.5
    assert trial(smol, "penalty-shift", repetition_penalty=1).moved < 1e-9


def test_raw_and_processed_reports_differ_for_the_same_text(smol):
    processed, raw = (text(smol, "raw-or-processed", which) for which in ("right", "wrong"))
    run = generate(smol, PITFALLS["raw-or-processed"].lesson.prompt, Settings(temperature=0.5, top_k=5, seed=7), 24)
    assert list(processed.token_ids) == list(raw.token_ids) == run.token_ids
    assert raw.logprob == pytest.approx(run.logprob, abs=1e-3) and processed.logprob > raw.logprob + 5


@pytest.mark.parametrize("variant", ["log-softmax", "softmax-log"])
def test_log_probabilities_sample_just_as_logits_do(smol, variant):
    for temperature in (0.2, 1, 2.5):
        assert trial(smol, "log-softmax", variant, temperature=temperature).moved < 1e-9
    assert text(smol, "log-softmax", "wrong", variant).token_ids == text(smol, "log-softmax", "right").token_ids
