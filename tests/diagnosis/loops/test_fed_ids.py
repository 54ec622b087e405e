"""`watch` on how a loop's text grows from call to call."""

import numpy as np
import pytest

from playground import load, watch
from tests.diagnosis.loops.edited_loop import LEARNED, PAST, ROTARY, TEXTS, blank, run, write
from tests.diagnosis.loops.hand_loop import PROMPT, HandLoop, opened


def without_a_cache(session, arrange):
    for count in range(6):
        ids = arrange(PROMPT, list(range(50, 50 + count)))
        feeds = {"attention_mask": np.ones((1, len(ids)), int), "position_ids": np.arange(len(ids))[None]}
        run(session, {"input_ids": np.array([ids])} | feeds | blank(session))
    return session.report()


@pytest.mark.parametrize(
    ("arrange", "words"),
    [
        (lambda prompt, new: [*prompt, *new][::-1], "does not begin with them"),
        (lambda prompt, new: np.roll([*prompt, *new], 1), "does not begin with them"),
        (lambda prompt, new: [*prompt, *sorted(new * 2)], "twice"),
    ],
)
def test_a_text_that_grows_in_the_wrong_way_is_a_bug(graph, arrange, words):
    (finding,) = without_a_cache(watch(graph), arrange).findings
    assert (finding.call, finding.input_name) == (2, "input_ids") and words in finding.cause


@pytest.mark.parametrize("is_chosen", [True, False])
@pytest.mark.parametrize("has_cache", [True, False])
def test_a_start_token_that_is_fed_before_every_new_token(has_cache, is_chosen):
    loop, ids, new, past = HandLoop(watch(opened(ROTARY))), [], PROMPT, None
    for _ in range(6):
        ids += new
        logits, present = loop.call(new if past else ids, past)
        past, new = present if has_cache else None, [1, int((logits[0, -1] if is_chosen else -logits[0, -1]).argmax())]
    causes = [finding.cause for finding in loop.first.report().findings]
    assert causes == (["Each new token is added to the text together with “1”."] if is_chosen else [])


def test_a_text_fed_only_in_chunks_says_that_no_token_was_checked(graph):
    report = without_a_cache(watch(graph), lambda prompt, new: [*prompt, *range(50, 50 + 2 * len(new))])
    assert report and "No call added a single token" in report.summary


def test_a_loop_that_never_appends_its_token_is_told_which_input_stands_still(graph):
    session = watch(graph)
    for _ in range(5):
        write(session, steps=1)
    assert [(each.call, each.input_name) for each in session.report().findings] == [(2, "input_ids")]
    assert write(session), "Once a text is written, those calls were a warm-up."


def test_a_call_that_is_made_twice_is_harmless(graph):
    def twice(session, feeds):
        run(session, feeds)
        return run(session, feeds)

    assert write(watch(graph), runner=twice)


@pytest.mark.parametrize("shown", [1, 100])
def test_a_growing_buffer_whose_mask_shows_padding_after_the_text(shown):
    """No token reads those after it, so that is harmless in a loop with no cache."""
    model = load(ROTARY.parent)
    session, text, width = watch(opened(ROTARY), model, prompt=TEXTS[1]), model.encode(TEXTS[1]), 0
    for _ in range(10):
        width = width if len(text) < width else len(text) + 4
        ids, places = np.array([text + [70] * (width - len(text))]), np.arange(width)[None]
        feeds = {"input_ids": ids, "attention_mask": (places < len(text) + shown) * 1, "position_ids": places}
        text.append(int(run(session, feeds | blank(session))[0][0, len(text) - 1].argmax()))
    assert session.report(), session.report()


def test_a_text_that_stops_growing_stands_still(graph):
    (finding,) = without_a_cache(watch(graph), lambda prompt, new: [*prompt, *new][:9]).findings
    assert finding.call == 4 and "reads the same text" in finding.cause


def test_a_text_that_is_cut_to_a_round_length_fills_the_context():
    loop, ids = HandLoop(watch(opened(ROTARY))), list(range(30, 60))
    for _ in range(6):
        ids.append(int(loop.call(ids[-32:])[0][0, -1].argmax()))
    assert loop.first.report() and "if the model's context is full" in str(loop.first.report())


def test_one_token_again_and_again_on_one_past_is_the_fault_of_the_past():
    loop = HandLoop(watch(opened(LEARNED)))
    logits, past = loop.call(PROMPT)
    for _ in range(6):
        loop.call([logits[0, -1].argmax()], past)
    assert [(each.id, each.input_name) for each in loop.first.report().findings] == [("cache-not-updated", PAST)]


def test_a_given_prompt_may_repeat_itself_from_chunk_to_chunk():
    model = load(ROTARY.parent)
    ids = model.encode(" the cat" * 3)
    loop, past = HandLoop(watch(opened(ROTARY), model, prompt=" the cat" * 3)), None
    for chunk in np.split(np.array(ids), 3):
        logits, past = loop.call(chunk, past)
    loop.call([logits[0, -1].argmax()], past)
    assert loop.first.report(), loop.first.report()


def test_a_prompt_that_is_run_again_is_not_the_end_of_the_text_before_it():
    """A model may write its own prompt again, and be stopped one token short."""
    loop, text = HandLoop(watch(opened(ROTARY))), [*PROMPT[:3], 50, *PROMPT[:2]]
    for length in (3, 4, 5, 6, 3, 4):
        loop.call(text[:length])
    assert not loop.first.report().findings


def test_a_batch_whose_first_text_has_ended_does_not_stand_still(graph):
    session, past, mask = watch(graph), blank(graph, 2), np.ones((2, 7), int)
    ids, positions = np.array([PROMPT, PROMPT[::-1]]), mask.cumsum(axis=1) - 1
    for step in range(8):
        logits, past = run(session, {"input_ids": ids, "attention_mask": mask, "position_ids": positions} | past)
        goes_on = np.array([[step < 2], [True]])
        ids, positions = logits[:, -1:].argmax(axis=-1) * goes_on, mask.sum(axis=1, keepdims=True)
        mask = np.c_[mask, goes_on]
    assert session.report(), session.report()


def test_a_negative_id_is_a_bug_though_onnxruntime_takes_it():
    loop = HandLoop(watch(opened(ROTARY)))
    loop.call([-200], loop.call(PROMPT)[1])
    assert "They are what [65336] overflow to in 16 bits" in loop.first.report().findings[0].cause


def test_a_column_of_ids_may_be_a_batch_or_a_prompt():
    loop = HandLoop(watch(opened(ROTARY)))
    loop.call(np.array(PROMPT)[:, None])
    assert "starts 7 sequences of one token each" in loop.first.report().doubts[0]


def test_chunks_that_overlap_are_not_correct():
    loop = HandLoop(watch(opened(ROTARY)))
    loop.call(PROMPT[3:], loop.call(PROMPT[:4])[1])
    assert "its chunks overlap" in loop.first.report().doubts[0]


def test_a_text_whose_end_changes_is_not_correct():
    loop = HandLoop(watch(opened(ROTARY)))
    text, _ = loop.write(bug="no-cache", steps=4)
    loop.call([*text[:-2], 60, 61])
    assert "Call 5 changes the end of the text" in loop.first.report().doubts[0]
