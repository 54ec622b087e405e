"""`watch` on faults that have no name and on harmless oddities, with rotary, learned and quantised models."""

import contextlib
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import quantize_dynamic

from playground import PlaygroundError, load, watch
from tests.diagnosis.loops.hand_loop import FAMILIES, PROMPT, HandLoop, opened

ROTARY, LEARNED = FAMILIES["optimum-past"][0], FAMILIES["optimum-opt"][0]
PAST, LAST_KEY, FIRST_VALUE = "past_key_values", "past_key_values.1.key", "past_key_values.0.value"


@pytest.fixture(scope="module", params=["rotary", "learned", "quantised"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def graph(kind, tmp_path_factory):
    if kind != "quantised":
        return opened(ROTARY if kind == "rotary" else LEARNED)
    # Given a path, the quantiser keeps a scratch file beside it, which two workers would share.
    quantize_dynamic(onnx.load(ROTARY), path := tmp_path_factory.mktemp("int8") / "model.onnx")
    return opened(path)


def blank(session, rows=1, slots=0, fill=0.0):
    ports = [port for port in session.get_inputs() if port.name.startswith(PAST)]
    return {port.name: np.full((rows, port.shape[1], slots, port.shape[3]), fill, np.float32) for port in ports}


def run(session, feeds):
    names = [name for name in feeds if name.startswith(PAST)]
    feeds = {name: np.ascontiguousarray(value) for name, value in feeds.items()}
    logits, *present = session.run(["logits", *(name.replace(PAST, "present") for name in names)], feeds)
    return logits, dict(zip(names, present, strict=True))


def top(logits, written):
    return logits.argmax(axis=-1)


def sampled(logits, written):
    return (logits + np.random.default_rng(len(written)).gumbel(size=logits.shape)).argmax(axis=-1)


def write(session, edit=None, choose=top, mask=((1,) * 7,), past=None, steps=8, runner=run):
    """A right loop. `edit` gets each call's feeds and number, and returns the inputs to replace."""
    mask = np.array(mask)
    ids = np.where(mask, [np.roll(PROMPT, row) for row in range(len(mask))], 2)
    positions, past, written = np.maximum(mask.cumsum(axis=1) - 1, 0), past or blank(session, len(mask)), []
    mask = np.pad(mask, ((0, 0), (past[LAST_KEY].shape[2], 0)))
    for call in range(1, steps + 1):
        feeds = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, **past}
        logits, past = runner(session, feeds | ((edit and edit(feeds, call)) or {}))
        written.append(ids := choose(logits[:, -1], written)[:, None])
        positions, mask = mask.sum(axis=1, keepdims=True), np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
    return session.report()


def on_cache(change, only=None, at=4):
    def edit(feeds, call):
        names = [only] if only else [name for name in feeds if name.startswith(PAST)]
        return {name: change(feeds[name].copy()) for name in names} if call >= at else None

    return edit


def on(name, change, at=4):
    return lambda feeds, call: {name: change(feeds[name].copy())} if call >= at else None


def with_slot(place, value):
    def change(tensor):
        tensor[(slice(None),) * (tensor.ndim // 2) + (place,)] = value
        return tensor

    return change


def window(feeds, call):
    return on_cache(lambda tensor: tensor[:, :, -8:], at=1)(feeds, call) | {
        "attention_mask": feeds["attention_mask"][:, -9:] if call > 1 else feeds["attention_mask"]
    }


#: The edit, the call and the input that are then wrong, and something that the report says.
FAULTS = {
    "a position skipped": (on("position_ids", lambda positions: positions + 3), 4, "position_ids", "3 too high"),
    "a token hidden": (on("attention_mask", with_slot(2, 0)), 4, "attention_mask", "first at slot 2"),
    "a prompt's token hidden": (on("attention_mask", with_slot(3, 0), 1), 1, "attention_mask", "first at slot 3"),
    "the mask all zeros": (on("attention_mask", np.zeros_like, 1), 1, "attention_mask", "hides 7 real tokens"),
    "positions in 32 bits": (on("position_ids", np.int32), 4, "position_ids", "wrong type"),
    "one tensor zeroed": (on_cache(np.zeros_like, FIRST_VALUE), 4, FIRST_VALUE, "is zeros"),
    "one tensor scaled": (on_cache(lambda tensor: tensor * 3, LAST_KEY), 4, LAST_KEY, "off by 200"),
    "one tensor stale": (on_cache(lambda tensor: tensor[:, :, :7], FIRST_VALUE), 4, FIRST_VALUE, "Only some"),
    "one slot of one tensor": (on_cache(with_slot(1, 5), FIRST_VALUE), 4, FIRST_VALUE, "first layer that it changes"),
    "one slot zeroed": (on_cache(with_slot(2, 0)), 4, PAST, "“11 23 ? 42 17"),
    "all scaled": (on_cache(lambda tensor: tensor * 2), 4, PAST, "4 of the 4"),
    "all zeroed": (on_cache(np.zeros_like), 4, PAST, "holds zeros"),
    "the start trimmed": (window, 4, PAST, "“23 5 42 17"),
    "the cache in 64 bits": (on_cache(np.float64), 4, PAST, "float64"),
}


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


LEFT = [[1] * 7, [0, 0, 0, 1, 1, 1, 1]]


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


def test_the_summary_shows_the_prompt_that_it_holds_for(graph):
    doubled = on("input_ids", with_slot(4, 42), 1)
    report = write(watch(graph), lambda feeds, call: doubled(feeds, call) if call == 1 else None, mask=LEFT)
    assert report and "for the prompt that the model read" in report.summary
    assert "“11 23 5 42 42 30 9” (7 tokens)" in report.summary and "“5 42 17 30” (4 tokens)" in report.summary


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


def test_a_first_token_from_the_middle_of_the_prompt_is_not_correct():
    assert "an earlier row" in str(write(watch(opened(ROTARY)), runner=reading(2)))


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


def run_bound(session, feeds):
    binding, feeds = session.io_binding(), {name: np.ascontiguousarray(value) for name, value in feeds.items()}
    for name, value in feeds.items():
        if name == "input_ids":
            binding.bind_input(name, "cpu", 0, value.dtype.type, value.shape, value.ctypes.data)
        elif name.startswith(PAST):
            binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(value))
        else:
            binding.bind_cpu_input(name, value)
    names = [name for name in feeds if name.startswith(PAST)]
    for name in (*(name.replace(PAST, "present") for name in names), "logits"):
        binding.bind_output(name)
    session.run_with_iobinding(binding)
    *present, logits = binding.copy_outputs_to_cpu()
    return logits, dict(zip(names, present, strict=True))


def test_io_binding_is_watched(graph):
    assert "the cache" in (report := write(watch(graph), runner=run_bound)).checked and report
    assert write(watch(graph), FAULTS["a position skipped"][0], runner=run_bound).pitfalls == ["wrong-position-ids"]


def test_a_buffer_that_the_graph_writes_into_is_watched():
    session = watch(opened(FAMILIES["genai"][0]))
    binding, ids = session.io_binding(), PROMPT
    for port in session.get_inputs()[2:]:
        buffer = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros((1, 1, 32, 16), np.float32))
        binding.bind_ortvalue_input(port.name, buffer)
        binding.bind_ortvalue_output(port.name.replace(PAST, "present"), buffer)
    for length in range(7, 13):
        binding.bind_cpu_input("input_ids", np.array([ids]))
        binding.bind_cpu_input("attention_mask", np.ones((1, length), np.int64))
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        ids = [binding.get_outputs()[-1].numpy()[0, -1].argmax()]
    assert session.report() and "the cache" in session.report().checked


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


def test_a_right_loop_is_told_that_the_repeats_are_the_models():
    report = write(watch(opened(LEARNED)), steps=30)
    assert report and "The loop is right, and the model itself repeats" in report.summary
    assert "repeats" not in write(watch(opened(LEARNED)), choose=sampled, steps=30).summary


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


def test_a_long_greedy_text_after_a_prompt_fed_token_by_token_fits_no_rival():
    """The model repeats itself, so a loop that is stuck on one token would feed much the same."""

    def choose(logits, written):
        return np.array([40 + len(written)]) if len(written) < 20 else top(logits, written)

    assert not write(watch(opened(LEARNED)), choose=choose, steps=50).findings


TEXTS = ["the quick fox and the cat read the next word", "a small model"]


def batch_of(texts, prompt, edit=None, choose=top):
    """Writes on these texts in a batch that is padded on the left with an ordinary token."""
    model = load(ROTARY.parent)
    session, rows = watch(opened(ROTARY), model, prompt=prompt), [model.encode(text) for text in texts]
    width = max(map(len, rows))
    ids = np.array([[70] * (width - len(row)) + row for row in rows])
    mask = np.array([[0] * (width - len(row)) + [1] * len(row) for row in rows])
    past, positions = blank(session, len(rows)), np.maximum(mask.cumsum(axis=1) - 1, 0)
    for call in range(1, 9):
        feeds = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, **past}
        logits, past = run(session, feeds | ((edit and edit(feeds, call)) or {}))
        ids, positions = choose(logits[:, -1], [])[:, None], mask.sum(axis=1, keepdims=True)
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
    return session.report()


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


def test_tokens_that_cross_between_two_prompts_are_the_fault_of_the_ids():
    (finding,) = batch_of(TEXTS, None, choose=lambda logits, written: top(logits, written)[::-1]).findings
    assert finding.input_name == "input_ids" and "other sequences" in finding.cause


def test_a_prompt_that_cannot_be_encoded_is_refused_before_the_loop_runs():
    with pytest.raises(PlaygroundError):
        watch(opened(ROTARY), ROTARY.parent, prompt=5)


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


def test_a_later_turn_is_not_held_against_the_first_prompt():
    model = load(ROTARY.parent)
    loop, first = HandLoop(watch(opened(ROTARY), model, prompt=TEXTS[1])), model.encode(TEXTS[1])
    text, _ = loop.write(first)
    loop.call([40, 41])  # Another user's
    loop.write(text + model.encode(" the cat"))
    assert not loop.first.report().findings
    loop.write(first + model.encode(" the cat"))
    assert "extra" in loop.first.report().findings[0].cause


def test_a_batch_whose_ids_are_never_replaced():
    def first_again(logits, written):
        return written[0][:, 0] if written else top(logits, written)

    (finding,) = write(watch(opened(ROTARY)), choose=first_again, mask=LEFT).findings
    assert finding.input_name == "input_ids"


def test_ids_that_do_not_fit_a_right_mask_are_the_input_at_fault():
    (finding,) = batch_of(TEXTS, TEXTS, on("input_ids", lambda ids: ids[:, ::-1], 1)).findings
    assert (finding.call, finding.input_name) == (1, "input_ids")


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


def test_a_text_that_stops_growing_stands_still(graph):
    (finding,) = without_a_cache(watch(graph), lambda prompt, new: [*prompt, *new][:9]).findings
    assert finding.call == 4 and "reads the same text" in finding.cause


def test_a_text_that_is_cut_to_a_round_length_fills_the_context():
    loop, ids = HandLoop(watch(opened(ROTARY))), list(range(30, 60))
    for _ in range(6):
        ids.append(int(loop.call(ids[-32:])[0][0, -1].argmax()))
    assert loop.first.report() and "if the model's context is full" in str(loop.first.report())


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


def test_repeats_are_not_laid_on_the_model_if_the_sampler_had_a_say():
    def choose(logits, written):
        return sampled(logits, written) if len(written) < 6 else top(logits, written)

    report = write(watch(opened(LEARNED)), choose=choose, steps=40)
    assert "If its sampler is right" in report.summary and "The loop is right" not in report.summary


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


def test_one_token_again_and_again_on_one_past_is_the_fault_of_the_past():
    loop = HandLoop(watch(opened(LEARNED)))
    logits, past = loop.call(PROMPT)
    for _ in range(6):
        loop.call([logits[0, -1].argmax()], past)
    assert [(each.id, each.input_name) for each in loop.first.report().findings] == [("cache-not-updated", PAST)]
