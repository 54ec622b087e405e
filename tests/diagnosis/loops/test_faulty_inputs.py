"""`watch` on a cache, a mask or positions that are wrong, or odd and harmless."""

import contextlib
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

from playground import watch
from tests.diagnosis.loops.edited_loop import (
    FAULTS,
    LAST_KEY,
    LEARNED,
    LEFT,
    PAST,
    ROTARY,
    blank,
    on,
    on_cache,
    run,
    sampled,
    top,
    with_slot,
    write,
)
from tests.diagnosis.loops.hand_loop import PROMPT, HandLoop, opened


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("choose", [top, sampled])
def test_a_fault_is_found_at_its_call_and_its_input(graph, fault, choose):
    edit, call, name, words = FAULTS[fault]
    session = watch(graph)
    try:
        write(session, edit, choose)
    except Exception as error:
        assert "playground.watch: 1 bug" in error.__notes__[0]
    (finding,) = session.report().findings
    assert finding.call == call and name in finding.input_name.split(" or ") and words in str(session.report())


def padding_at_1(feeds, call):
    return {"position_ids": np.where(feeds["attention_mask"], feeds["position_ids"], 1)} if call == 1 else None


ODDITIES = {
    "plain": {},
    "sampled": {"choose": sampled, "steps": 20},
    "hot": {"choose": lambda logits, written: sampled(logits / 1.5, written), "steps": 20},
    "padded": {"mask": LEFT},
    "padding at position 1": {"mask": LEFT, "edit": padding_at_1},
    "a float16 cache": {"edit": on_cache(lambda tensor: tensor.astype(np.float16).astype(np.float32), at=1)},
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_harmless_oddity_is_correct(graph, oddity):
    report = write(watch(graph), **ODDITIES[oddity])
    assert report, report


def test_a_mask_that_shows_a_buffers_empty_slot_is_the_input_at_fault(graph):
    report = write(watch(graph), on("attention_mask", with_slot(0, 1), 1), past=blank(graph, 1, 5))
    assert [(each.call, each.input_name) for each in report.findings] == [(1, "attention_mask")]


@pytest.mark.parametrize("fill", [0.0, 3.0])
def test_a_dummy_past_is_correct_only_if_it_is_masked(graph, fill):
    assert write(watch(graph), past=blank(graph, 1, 2, fill))
    report = write(watch(graph), on("attention_mask", np.ones_like, 1), past=blank(graph, 1, 2, fill))
    assert "2 slots that no token made" in report.findings[0].cause


def test_shifted_positions_are_a_bug_only_where_they_are_learned(graph, kind):
    report = write(watch(graph), on("position_ids", lambda positions: positions + 1, 1))
    if kind == "learned":
        assert [(each.call, each.input_name) for each in report.findings] == [(1, "position_ids")]
    else:
        assert report and "starts at position 1" in report.notes[0]


def test_requests_may_take_turns_and_then_join_one_batch(graph):
    session, texts = watch(graph), []
    for prompt in (PROMPT, PROMPT[3:]):
        texts.append([np.array([prompt]), blank(session), 0])
    for text in texts * 3:
        ids, past, held = text
        total = held + ids.shape[1]
        feeds = {"attention_mask": np.ones((1, total), int), "position_ids": np.arange(held, total)[None]}
        logits, past = run(session, {"input_ids": ids} | feeds | past)
        text[:] = logits[:, -1:].argmax(axis=-1), past, total
    (long_ids, long, _), (short_ids, short, _) = texts
    past = {name: np.concatenate([long[name], np.pad(short[name], [(0, 0), (0, 0), (3, 0), (0, 0)])]) for name in long}
    feeds = {"attention_mask": np.array([[1] * 10, [0] * 3 + [1] * 7]), "position_ids": np.array([[9], [6]])}
    run(session, {"input_ids": np.concatenate([long_ids, short_ids])} | feeds | past)
    assert session.report(), session.report()


def test_a_reply_whose_last_token_is_counted_and_not_fed(graph):
    session, past, held = watch(graph), blank(graph), 0
    ids = np.array([PROMPT])
    with contextlib.suppress(Exception):  # Some graphs refuse the long mask.
        for call in range(5):
            if call == 4:
                ids, held = np.array([[50, 51, 52]]), held + 1
            total = held + ids.shape[1]
            feeds = {"attention_mask": np.ones((1, total), int), "position_ids": np.arange(held, total)[None]}
            logits, past = run(session, {"input_ids": ids} | feeds | past)
            ids, held = logits[:, -1:].argmax(axis=-1), total
    assert "last token of the text was never fed" in str(session.report())


def in_a_buffer(session, feeds, edit=None):
    """The past is kept at the start of 20 slots, and the mask hides the others."""
    used, mask = feeds[LAST_KEY].shape[2], feeds["attention_mask"]
    spare = [(0, 0), (0, 0), (0, 20 - used), (0, 0)]
    feeds = feeds | {name: np.pad(value, spare) for name, value in feeds.items() if name.startswith(PAST)}
    feeds["attention_mask"] = np.insert(mask, [used] * (20 - used), 0, axis=1)
    logits, present = run(session, feeds | ((edit and edit(feeds, used - 5)) or {}))
    return logits, {name: np.delete(value, slice(used, 20), axis=2) for name, value in present.items()}


@pytest.mark.parametrize("fault", [None, "a token hidden", "one tensor zeroed", "a position skipped"])
def test_a_cache_in_a_buffer_of_fixed_size(graph, fault):
    edit, call, name, _ = FAULTS.get(fault, [None] * 4)
    report = write(watch(graph), runner=lambda session, feeds: in_a_buffer(session, feeds, edit))
    assert [(each.call, each.input_name) for each in report.findings] == ([(call, name)] if fault else [])
    assert bool(report) == (fault is None)


@pytest.mark.parametrize(("change", "call"), [(np.ones_like, 1), (lambda mask: np.roll(mask[:, :20], 3), 4)])
def test_a_mask_that_shows_the_wrong_slots_of_a_buffer(graph, change, call):
    def spoiled(mask):
        mask[:, :20] = change(mask[:, :20])
        return mask

    edit = on("attention_mask", spoiled, call if call > 1 else -5)
    report = write(watch(graph), runner=lambda session, feeds: in_a_buffer(session, feeds, edit))
    assert [(each.call, each.input_name) for each in report.findings] == [(call, "attention_mask")]


@pytest.mark.parametrize("stale", [None, PAST, "attention_mask", "position_ids"])
def test_a_batch_drops_its_first_row_from_all_inputs_but_one(graph, stale):
    def prefill_alone(session, feeds):
        if feeds["input_ids"].shape[1] > 1:
            return run(session, feeds)
        raise StopIteration(feeds)

    session = watch(graph)
    with pytest.raises(StopIteration) as stop:
        write(session, mask=LEFT, runner=prefill_alone)
    run(
        session, {name: value[:1] if stale and stale in name else value[1:] for name, value in stop.value.value.items()}
    )
    assert [each.input_name for each in session.report().findings] == ([stale] if stale else [])


def test_an_optional_input_is_replayed(tmp_path):
    """onnxruntime leaves an input that has a default out of `get_inputs`."""
    model = onnx.load(ROTARY)
    next(node for node in model.graph.node if "logits" in node.output).output[0] = "unscaled"
    model.graph.node.append(onnx.helper.make_node("Mul", ["unscaled", "scale"], ["logits"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1, "f"), "scale"))
    model.graph.input.append(onnx.helper.make_tensor_value_info("scale", onnx.TensorProto.FLOAT, [1]))
    onnx.save(model, tmp_path / "model.onnx")
    assert write(watch(opened(tmp_path / "model.onnx")), lambda feeds, call: {"scale": np.full(1, 2, "f")})


def test_logits_that_no_input_explains_are_not_blamed_on_an_empty_past():
    graph = opened(ROTARY)
    adapted = SimpleNamespace(get_inputs=graph.get_inputs, get_outputs=graph.get_outputs)
    adapted.run = lambda names, feeds, options: [each * (1 if options else 2) for each in graph.run(names, feeds)]
    report = write(watch(adapted))
    assert report.verdict == "unknown" and "run options" in report.doubts[0]


def test_a_warm_up_on_dummy_ids_may_have_any_past(graph):
    session = watch(graph)
    for new, slots in ((8, 0), (1, 8), (1, 8)):
        feeds = {"attention_mask": np.ones((1, new + slots), int), "position_ids": np.zeros((1, new), int)}
        run(session, {"input_ids": np.zeros((1, new), int)} | feeds | blank(session, 1, slots))
    assert write(session)
    assert write(session, FAULTS["all zeroed"][0]).findings[0].call == 3 + 8 + 4


def test_a_cache_that_is_kept_in_8_bits_is_not_accused():
    def rounded(tensor):
        step = np.abs(tensor).max(axis=-1, keepdims=True) / 127
        return np.round(tensor / step) * step

    report = write(watch(opened(ROTARY)), on_cache(rounded, at=2))
    assert report.verdict == "unknown" and "quantised cache" in report.doubts[0]


def test_a_batch_whose_mask_forgets_its_padding_is_not_taken_for_one_that_reorders(graph):
    def forget(feeds, call):
        mask = np.ones_like(feeds["attention_mask"])
        return {"attention_mask": mask, "position_ids": mask.sum(axis=1, keepdims=True) - 1} if call > 1 else None

    names = [each.input_name for each in write(watch(graph), forget, mask=LEFT).findings]
    assert names == ["attention_mask", "position_ids"]


def test_a_window_that_keeps_the_first_tokens_is_named(graph):
    def drop_one(feeds, call):
        edit = on_cache(lambda tensor: np.delete(tensor, 4, axis=2))(feeds, call)
        return edit and edit | {"attention_mask": feeds["attention_mask"][:, 1:]}

    assert "lost 1 token after the first 4" in write(watch(graph), drop_one, steps=4).findings[0].cause


def test_rounding_that_a_quantised_graph_magnifies_is_not_laid_on_the_padding():
    """As with MatMulNBits at accuracy level 4, attention over padded tokens rounds otherwise, and that shows."""
    graph = opened(ROTARY)

    def magnified(names, feeds, options):
        logits, *presents = graph.run(names, feeds)
        mask = feeds["attention_mask"]
        return [logits * np.where((mask.sum(1) > 1) & ~mask.all(1), 1.02, 1)[:, None, None].astype("f"), *presents]

    assert write(
        watch(SimpleNamespace(get_inputs=graph.get_inputs, get_outputs=graph.get_outputs, run=magnified)), mask=LEFT
    )


def test_positions_that_stop_counting_are_not_said_to_be_one_too_low(graph):
    (finding,) = write(watch(graph), on("position_ids", lambda positions: np.minimum(positions, 8))).findings
    assert finding.cause == "The position ids are those of the call before."


@pytest.mark.parametrize("change", [lambda values: values[:0], lambda values: np.full(values.shape, "a")])
@pytest.mark.parametrize("names", ["input_ids", "attention_mask", "position_ids", PAST, "_"])
@pytest.mark.parametrize("at", [1, 3])
def test_inputs_with_no_rows_or_no_numbers_leave_the_runtimes_error_and_a_report(change, names, at):
    def spoil(feeds, call):
        return call == at and {name: change(value) for name, value in feeds.items() if names in name}

    session = watch(opened(ROTARY))
    try:
        write(session, spoil)
    except Exception as error:  # This graph takes a past with no rows for an empty one.
        assert "ONNXRuntimeError" in str(error)
    assert not session.report() or (names, at) == (PAST, 1)


@pytest.mark.parametrize("is_right", [True, False])
def test_a_loop_that_asks_only_for_the_graphs_own_choice_is_not_cleared_of_odd_inputs(is_right):
    model = onnx.load(LEARNED)
    model.graph.node.append(onnx.helper.make_node("ArgMax", ["logits"], ["top"], axis=-1))
    model.graph.output.append(onnx.helper.make_tensor_value_info("top", onnx.TensorProto.INT64, None))
    session, ids = watch(onnxruntime.InferenceSession(model.SerializeToString())), np.array([PROMPT])
    for _ in range(4):
        feeds = {"attention_mask": np.ones_like(ids), "position_ids": np.arange(ids.size)[None] * is_right}
        ids = np.c_[ids, session.run(["top"], {"input_ids": ids} | feeds | blank(session))[0][:, -1]]
    assert bool(session.report()) == is_right and "no effect" not in str(session.report())


def test_a_graph_that_rounds_its_own_cache_is_not_said_to_have_it_rounded_by_the_loop():
    graph = opened(ROTARY)
    half = SimpleNamespace(get_inputs=graph.get_inputs, get_outputs=graph.get_outputs)
    half.run = lambda names, feeds, options: [each.astype(np.float16).astype("f") for each in graph.run(names, feeds)]
    assert (report := write(watch(half))) and "rounds its cache" not in str(report)
    assert "rounds its cache" in str(write(watch(graph), **ODDITIES["a float16 cache"]))


def test_a_loop_that_outlives_its_errors_is_not_replayed_for_each():
    session, notes = watch(opened(ROTARY)), []
    for _ in range(10):
        with pytest.raises(Exception, match="ONNXRuntimeError") as caught:
            write(session, on("position_ids", np.int32, 1))
        notes += getattr(caught.value, "__notes__", [])
    assert len(notes) == 8


def test_a_cache_whose_slots_are_in_another_order_is_followed_through_a_rewind():
    loop = HandLoop(watch(opened(ROTARY)))
    first, present = loop.call(PROMPT)
    for _ in range(2):
        logits, past = first, [np.roll(tensor, 1, axis=2) for tensor in present]
        for _ in range(3):
            logits, past = loop.call([logits[0, -1].argmax()], past)
    assert loop.first.report(), loop.first.report()
