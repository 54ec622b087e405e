"""`watch` on the prompts that a loop feeds."""

import numpy as np
import pytest

from playground import PlaygroundError, load, watch
from tests.diagnosis.loops.edited_loop import LEFT, ROTARY, TEXTS, batch_of, on, with_slot, write
from tests.diagnosis.loops.hand_loop import HandLoop, opened


def test_the_summary_shows_the_prompt_that_it_holds_for(graph):
    doubled = on("input_ids", with_slot(4, 42), 1)
    report = write(watch(graph), lambda feeds, call: doubled(feeds, call) if call == 1 else None, mask=LEFT)
    assert report and "for the prompt that the model read" in report.summary
    assert "“11 23 5 42 42 30 9” (7 tokens)" in report.summary and "“5 42 17 30” (4 tokens)" in report.summary


def test_each_text_is_held_against_the_prompt_that_it_is_most_like():
    assert batch_of(TEXTS, TEXTS) and batch_of(TEXTS, TEXTS[::-1])
    (finding,) = batch_of([TEXTS[0], "a model"], TEXTS).findings
    assert (finding.input_name, finding.cause) == ("input_ids", "The ids lack “ small”.")


def test_a_prompt_that_no_text_begins_with_rules_out_a_pass():
    report = batch_of(TEXTS[:1] * 2, TEXTS)
    assert report.verdict == "unknown" and report.doubts == ["No text begins with the prompt “a small model”."]


def test_the_prompts_show_where_the_padding_is():
    (finding,) = batch_of(TEXTS, TEXTS, on("attention_mask", np.ones_like, 1)).findings
    assert (finding.id, finding.call, finding.input_name) == ("padded-position", 1, "attention_mask")


def test_a_prompt_that_cannot_be_encoded_is_refused_before_the_loop_runs():
    with pytest.raises(PlaygroundError):
        watch(opened(ROTARY), ROTARY.parent, prompt=5)


def test_a_later_turn_is_not_held_against_the_first_prompt():
    model = load(ROTARY.parent)
    loop, first = HandLoop(watch(opened(ROTARY), model, prompt=TEXTS[1])), model.encode(TEXTS[1])
    text, _ = loop.write(first)
    loop.call([40, 41])  # Another user's
    loop.write(text + model.encode(" the cat"))
    assert not loop.first.report().findings
    loop.write(first + model.encode(" the cat"))
    assert "extra" in loop.first.report().findings[0].cause


def test_ids_that_do_not_fit_a_right_mask_are_the_input_at_fault():
    (finding,) = batch_of(TEXTS, TEXTS, on("input_ids", lambda ids: ids[:, ::-1], 1)).findings
    assert (finding.call, finding.input_name) == (1, "input_ids")


def test_each_prompt_after_a_cached_start_is_checked():
    model = load(ROTARY.parent)
    start, ends = "the quick fox and", (" the cat read", " a small model")
    for second, is_right in ((ends[1], True), (" a small cat", False)):
        loop = HandLoop(watch(opened(ROTARY), model, prompt=[start + end for end in ends]))
        _, shared = loop.call(model.encode(start))
        for end in (ends[0], second):
            logits, past = loop.call(model.encode(start + end)[len(model.encode(start)) :], shared)
            loop.call([logits[0, -1].argmax()], past)
        assert loop.first.report().verdict == ("correct" if is_right else "bug"), loop.first.report()


def test_a_given_prompt_that_begins_with_a_run_of_one_token_is_not_doubted():
    model = load(ROTARY.parent)
    loop = HandLoop(watch(opened(ROTARY), model, prompt=" the the the cat"))
    loop.write(model.encode(" the the the cat"))
    assert loop.first.report(), loop.first.report()


def test_without_a_tokenizer_one_hidden_token_may_be_a_word():
    assert "hides id 2 at one end" in write(watch(opened(ROTARY)), mask=[[0] + [1] * 6]).doubts[0]


def test_a_loop_with_no_cache_that_replaces_its_guesses_has_not_spoiled_its_prompt():
    model = load(ROTARY.parent)
    loop, ids = HandLoop(watch(opened(ROTARY), model, prompt=TEXTS[1])), model.encode(TEXTS[1])
    logits, _ = loop.call([*ids, 40, 41])
    loop.write([*ids, int(logits[0, -3].argmax())], bug="no-cache")
    assert not loop.first.report().findings
