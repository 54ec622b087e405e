"""`watch` on whether a loop's tokens come from the logits that it should have read."""

import numpy as np
import pytest

from playground import load, watch
from tests.diagnosis.loops.edited_loop import (
    LEARNED,
    LEFT,
    PAST,
    ROTARY,
    TEXTS,
    batch_of,
    blank,
    on,
    run,
    sampled,
    top,
    with_slot,
    write,
)
from tests.diagnosis.loops.hand_loop import PROMPT, HandLoop, opened

WRONG_TOKENS = {
    "one too high": lambda logits, written: (logits.argmax(axis=-1) + 1) % logits.shape[-1],
    "second likeliest": lambda logits, written: np.argsort(logits)[:, -2],
    "least likely": lambda logits, written: logits.argmin(axis=-1),
    "repeat the token before": lambda logits, written: np.array(PROMPT[-1:]),
}


@pytest.mark.parametrize("words", WRONG_TOKENS)
def test_tokens_that_do_not_follow_the_logits_are_a_bug_with_no_argument(graph, words):
    (finding,) = write(watch(graph), choose=WRONG_TOKENS[words], steps=12).findings
    assert finding.input_name == "input_ids" and words in finding.cause


def test_a_loop_that_feeds_the_token_before_last_is_shown_what_the_model_read(graph):
    chosen = [np.array(PROMPT[-1:])]

    def late(logits, written):
        chosen.append(logits.argmax(axis=-1))
        return chosen[-2]

    (finding,) = write(watch(graph), choose=late, steps=12).findings
    assert "row before" in finding.cause and finding.read.startswith("“11 23 5 42 17 30 9 9 ")


def reading(column):
    def runner(session, feeds):
        logits, past = run(session, feeds)
        return logits[:, : column + 1], past

    return runner


@pytest.mark.parametrize("column", [0, 3, 5, 6])
def test_a_sampled_loop_is_not_cleared_of_a_fault_that_it_could_not_show(graph, column):
    """These models are so flat that one draw does not show which of a prompt's rows it came from. Row 6 is right."""
    report = write(watch(graph), choose=sampled, steps=20, runner=reading(column))
    assert "the tokens fed back" not in report.checked and "cannot be ruled out that the tokens" in report.summary
    assert report and "a greedy run would settle" in report.summary


def test_enough_sampled_prompts_clear_the_tokens_fed_back():
    report = write(watch(opened(ROTARY)), choose=sampled, steps=12, mask=[[1] * 7] * 14)
    assert report and "the tokens fed back" in report.checked and "ruled out" not in report.summary


def test_tokens_drawn_without_the_logits_are_not_correct():
    report = write(watch(opened(ROTARY)), choose=lambda logits, written: sampled(0 * logits, written), steps=30)
    assert not report and "draws that ignore them" in report.doubts[0]


def test_a_first_token_from_the_middle_of_the_prompt_is_not_correct():
    assert "an earlier row" in str(write(watch(opened(ROTARY)), runner=reading(2)))


def search(session, reorders):
    beams, scores = 3, np.array([0, -1e9, -1e9])
    ids, past = np.tile(PROMPT, (beams, 1)), blank(session, beams)
    for length in range(7, 22):
        positions = np.tile(np.arange(length - ids.shape[1], length), (beams, 1))
        feeds = {"input_ids": ids, "attention_mask": np.ones((beams, length), int), "position_ids": positions}
        logits, past = run(session, feeds | past)
        totals = logits[:, -1] - np.logaddexp.reduce(logits[:, -1], axis=-1, keepdims=True) + scores[:, None]
        order, tokens = np.unravel_index(np.argsort(-totals, axis=None)[:beams], totals.shape)
        ids, scores = tokens[:, None], totals[order, tokens]
        past = {name: tensor[order] for name, tensor in past.items()} if reorders else past
    return session.report()


def test_beams_must_take_their_cache_with_them(graph, kind):
    if kind == "learned":  # This tiny model gives every beam the same few tokens, so none shows which it came from.
        for reorders in (True, False):
            report = search(watch(graph), reorders)
            assert "the tokens fed back" not in report.checked and "cannot be ruled out" in report.summary
        return
    assert search(watch(graph), reorders=True)
    (finding,) = search(watch(graph), reorders=False).findings
    assert finding.input_name == PAST and "reorder" in finding.fix


def test_a_right_loop_is_told_that_the_repeats_are_the_models():
    report = write(watch(opened(LEARNED)), steps=30)
    assert report and "The loop is right, and the model itself repeats" in report.summary
    assert "repeats" not in write(watch(opened(LEARNED)), choose=sampled, steps=30).summary


def test_a_long_greedy_text_after_a_prompt_fed_token_by_token_fits_no_rival():
    """The model repeats itself, so a loop that is stuck on one token would feed much the same."""

    def choose(logits, written):
        return np.array([40 + len(written)]) if len(written) < 20 else top(logits, written)

    assert not write(watch(opened(LEARNED)), choose=choose, steps=50).findings


def test_tokens_that_cross_between_two_prompts_are_the_fault_of_the_ids():
    (finding,) = batch_of(TEXTS, None, choose=lambda logits, written: top(logits, written)[::-1]).findings
    assert finding.input_name == "input_ids" and "other sequences" in finding.cause


def test_draws_from_logits_that_are_never_replaced():
    kept = []

    def stale(logits, written):
        kept.append(logits)
        return sampled(kept[0] * 2, written)

    (finding,) = write(watch(opened(ROTARY)), choose=stale, steps=40).findings
    assert finding.input_name == "input_ids" and "all come from the prompt's logits" in finding.cause


def test_a_constraint_that_forces_one_unlikely_token_again_and_again_is_not_accused():
    def choose(logits, written):
        return written[0][0] if written else logits.argmin(axis=-1)

    assert not write(watch(opened(ROTARY)), choose=choose, steps=12).findings
    assert write(watch(opened(ROTARY), forces_tokens=False), choose=choose, steps=12).findings


def speculate(session, accepts, back=0):
    """Each call feeds the chosen token and the text's last two again as guesses. It keeps those that it `accepts`."""
    text, past, held = list(PROMPT), blank(session), 0
    for turn in range(10):
        guesses = text[-2:] if turn else []
        total = len(text) + len(guesses)
        feeds = {"attention_mask": np.ones((1, total), int), "position_ids": np.arange(held, total)[None]}
        logits, past = run(session, {"input_ids": np.array([text[held:] + guesses])} | feeds | past)
        for row, guess in zip(logits[0, -len(guesses) - 1 :], [*guesses, None], strict=True):
            is_kept = guess is not None and accepts(turn, guess == row.argmax())
            text.append(guess if is_kept else int(row.argmax()))
            if not is_kept:
                break
        held = len(text) - 1 - back
        past = {name: tensor[:, :, :held] for name, tensor in past.items()}
    return session.report()


@pytest.mark.parametrize("back", [0, 3])
def test_guesses_that_the_loop_drops_are_no_part_of_its_text(graph, back):
    report = speculate(watch(graph), lambda turn, is_top: is_top, back)
    assert report and "the tokens fed back" in report.checked, report


def test_guesses_that_are_kept_against_the_logits_are_not_correct():
    assert not speculate(watch(opened(ROTARY)), lambda turn, is_top: turn % 2)


def test_a_batch_whose_ids_are_never_replaced():
    def first_again(logits, written):
        return written[0][:, 0] if written else top(logits, written)

    (finding,) = write(watch(opened(ROTARY)), choose=first_again, mask=LEFT).findings
    assert finding.input_name == "input_ids"


def test_a_sampled_token_that_a_wrong_row_explains_far_better_is_not_correct():
    """The first token is the first row's top one, and the others are drawn from the right rows."""

    def choose(logits, written):
        return sampled(logits, written) if written else top(logits, written)

    report = write(watch(opened(ROTARY)), choose=choose, steps=20, runner=reading(0))
    assert report.verdict == "unknown" and "first row of the logits" in report.doubts[0]


def test_a_charge_that_rests_on_one_token_says_that_it_may_be_forced():
    for forces in (True, False):
        (finding,) = write(watch(opened(ROTARY), forces_tokens=forces), runner=reading(0), steps=12).findings
        assert finding.id == "first-row-read" and ("if your loop forces" in finding.cause) == forces


def place_as_id(logits, written):
    return sampled(-np.sort(-logits), written)


def one_for_all(logits, written):
    return top(logits, written)[[0, 0]]


@pytest.mark.parametrize(("choose", "words"), [(place_as_id, "places in the sorted"), (one_for_all, "whole batch")])
def test_what_a_constraint_or_guidance_does_too_is_a_bug_only_if_no_token_is_forced(choose, words):
    for forces, verdict in ((True, "unknown"), (False, "bug")):
        report = write(watch(opened(ROTARY), forces_tokens=forces), choose=choose, mask=LEFT, steps=12)
        assert report.verdict == verdict and words in str(report)


def test_repeats_are_not_laid_on_the_model_if_the_sampler_had_a_say():
    def choose(logits, written):
        return sampled(logits, written) if len(written) < 6 else top(logits, written)

    report = write(watch(opened(LEARNED)), choose=choose, steps=40)
    assert "If its sampler is right" in report.summary and "The loop is right" not in report.summary


def test_requests_that_take_turns_and_end_together_drop_no_cache():
    loop = HandLoop(watch(opened(ROTARY)))
    texts = [loop.call(PROMPT[start:]) for start in range(4)]
    for _ in range(3):
        texts = [loop.call([logits[0, -1].argmax()], past) for logits, past in texts]
    assert loop.first.report(), loop.first.report()


def second_row_gets(token, after):
    def choose(logits, written):
        tokens = top(logits, written)
        if len(written) >= after:
            tokens[1] = written[-1][1, 0] if token is None else token
        return tokens

    return choose


@pytest.mark.parametrize(("token", "after"), [(0, 0), (None, 1)])
def test_a_sequence_of_a_batch_that_never_gets_its_tokens_is_not_correct(token, after):
    report = write(watch(opened(ROTARY)), choose=second_row_gets(token, after), mask=LEFT)
    assert report.verdict == "unknown" and "sequence 1 is fed id" in report.doubts[0]


def test_the_padding_after_a_text_of_a_batch_is_not_said_to_be_the_models_repeats():
    report = write(watch(opened(ROTARY)), choose=second_row_gets(0, 4), mask=LEFT, steps=14)
    assert report and "itself repeats" not in report.summary


def test_a_batch_whose_prompts_end_in_a_special_token_has_its_first_tokens_checked():
    model = load(ROTARY.parent)
    ending = on("input_ids", with_slot(-1, model.eos_ids[0]), 1)
    session = watch(opened(ROTARY), model, forces_tokens=False)
    report = write(session, lambda feeds, call: call == 1 and ending(feeds, 1), mask=[[1] * 7] * 4, runner=reading(0))
    assert "first-row-read" in report.pitfalls


def test_the_work_on_the_logits_grows_with_the_batch_and_not_with_its_square(monkeypatch):
    exp, counts = np.exp, []
    monkeypatch.setattr(np, "exp", lambda values: counts.append(np.size(values)) or exp(values))
    write(watch(opened(ROTARY)), mask=[[1] * 7] * 2)
    for_two = sum(counts)
    write(watch(opened(ROTARY)), mask=[[1] * 7] * 6)
    assert 0 < sum(counts) - for_two <= 3.3 * for_two
