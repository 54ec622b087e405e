import contextlib
import gc
import json
import weakref
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from playground import PlaygroundError, load, watch
from tests.diagnosis.loops.hand_loop import FAMILIES, PROMPT, HandLoop, opened
from tests.support import EXPORTS

#: Each bug's pitfall, and the first call that shows it.
BUGS = {
    "mask-stays": ("mask-not-extended", 2),
    "mask-zeros": ("mask-not-extended", 2),
    "mask-of-one": ("mask-not-extended", 2),
    "same-past": ("cache-not-updated", 3),
    "same-past-long-mask": ("cache-not-updated", 3),
    "no-past": ("cache-not-updated", 2),
    "swapped": ("cache-misordered", 2),
    "text-again": ("text-fed-again", 2),
    "first-row": ("first-row-read", 2),
    "column": ("wrong-axis", 1),
    **{f"positions-{how}": ("wrong-position-ids", 2) for how in ("zero", "restart", "high", "low")},
}
PACKS_BY_MASK = {"genai", "genai-last-only", "converted-v1"}
BROADCASTS_THE_MASK = {"optimum-merged", "optimum-pair", "optimum-gpt_bigcode", "optimum-opt"}
#: These are GPT-2 with no position ids, so padding moves every token.
COUNTS_THE_PADDING = {"optimum-merged", "optimum-pair"}


@pytest.fixture(scope="module")
def stacked(tmp_path_factory):
    """The Optimum export, with keys stacked on values as onnxruntime's GPT-2 converter has them."""
    model = onnx.load(EXPORTS / "optimum-past/model.onnx")
    graph, nodes = model.graph, list(model.graph.node)
    del graph.input[3:], graph.output[1:], graph.node[:]
    graph.initializer.extend(helper.make_tensor(f"half{half}", TensorProto.INT64, [], [half]) for half in (0, 1))
    graph.initializer.append(helper.make_tensor("front", TensorProto.INT64, [1], [0]))
    for layer in range(2):
        shape = [2, "batch_size", 1, "past_seq_len", 16]
        graph.input.append(helper.make_tensor_value_info(f"past_{layer}", TensorProto.FLOAT, shape))
        graph.output.append(helper.make_tensor_value_info(f"present_{layer}", TensorProto.FLOAT, None))
        for half, kind in enumerate(("key", "value")):
            name = f"{layer}.{kind}"
            nodes.insert(0, helper.make_node("Gather", [f"past_{layer}", f"half{half}"], [f"past_key_values.{name}"]))
            nodes.append(helper.make_node("Unsqueeze", [f"present.{name}", "front"], [name]))
        nodes.append(helper.make_node("Concat", [f"{layer}.key", f"{layer}.value"], [f"present_{layer}"], axis=0))
    graph.node.extend(nodes)
    onnx.save(model, path := tmp_path_factory.mktemp("stacked") / "model.onnx")
    return path


@pytest.fixture(params=[*FAMILIES, "stacked"])
def family(request):
    return request.param


@pytest.fixture
def loop(family, stacked):
    return watched(*FAMILIES.get(family, [stacked]))


def watched(first, later=None, **options):
    session = watch(opened(first), **options)
    return HandLoop(session, later and watch(opened(later), shared_with=session))


@pytest.fixture
def plain():
    return watched(*FAMILIES["optimum-past"])


def test_a_correct_loop_is_called_correct_and_no_result_changes(loop, family, stacked):
    bare = HandLoop(*map(opened, FAMILIES.get(family, [stacked])))
    for prompt, seed in ((PROMPT, None), (PROMPT, 1), (PROMPT[:1], 2), (PROMPT[2:], 3), ([7] * 4, None)):
        assert np.array_equal(loop.write(prompt, seed=seed)[1], bare.write(prompt, seed=seed)[1])
    loop.write(bug="no-cache")
    report = loop.first.report()
    assert (report.verdict, report.calls) == ("correct", 36), report
    assert "the cache" in report.checked and "the prompt (that needs tokenizer=)" in str(report)
    assert ("position ids" in report.checked) == any(port.name == "position_ids" for port in loop.first.get_inputs())


def test_each_bug_is_named_at_its_first_call(family, stacked):
    named, wanted = {}, {}
    for bug, (pitfall, call) in BUGS.items():
        loop = watched(*FAMILIES.get(family, [stacked]), forces_tokens=bug != "first-row")
        has_positions = any(port.name == "position_ids" for port in loop.first.get_inputs())
        if (pitfall == "wrong-position-ids" and not has_positions) or (family, bug) == ("genai-last-only", "first-row"):
            continue
        with contextlib.suppress(Exception):  # Some graphs refuse some of these.
            # On one prompt, a tiny model may write the same tokens with the bug as without.
            for prompt in (PROMPT, PROMPT[::-1], PROMPT[2:], PROMPT[3:]):
                loop.write(prompt, bug)
        report = loop.first.report()
        if bug == "mask-of-one" and family in BROADCASTS_THE_MASK:
            assert report and "has no effect here" in str(report)
            continue
        first = report.findings[0]
        named[bug], wanted[bug] = (first.id, first.call % 6), (pitfall, call)  # Six calls to a text
        if (family, bug) == ("optimum-gemma", "mask-zeros"):  # Its first new token pays itself no attention.
            wanted[bug] = pitfall, 3
        # That loop takes its positions from the stale cache, so they are wrong too.
        assert len(report.findings) == 1 + (bug == "same-past-long-mask" and has_positions), report
    assert named == wanted


def test_rewinding_prefix_reuse_and_chunked_prefill_are_no_bugs(loop):
    _, past = loop.call(PROMPT[:3])
    _, shared = loop.call(PROMPT[3:6], past)
    for ending in ([9], [12, 13], [20]):
        logits, past = loop.call(ending, shared)
        for _ in range(3):
            logits, past = loop.call([logits[0, -1].argmax()], past)
        for _ in range(2):
            logits, past = loop.call([8], [tensor[..., :-2, :] for tensor in past])
            logits, past = loop.call([logits[0, -1].argmax()], past)
    report = loop.first.report()  # A forced token may be ruled out, or be a wrong row's top token: a doubt.
    assert not report.findings and all("Unless your loop forces" in doubt for doubt in report.doubts), report


def test_beams_are_followed_through_reordering(loop, family):
    logits, past = loop.call(PROMPT)
    for order in ([0, 0, 0], [2, 0, 0], [1, 2, 0], [1, 1], [0]):
        tokens = [[np.argsort(-logits[row, -1])[rank]] for rank, row in enumerate(order)]
        logits, past = loop.call(tokens, [tensor.take(order, loop.row_axis) for tensor in past])
    report = loop.first.report()
    assert report and "the cache" in report.checked, report
    if family in ("converted-v1", "optimum-opt"):  # Too flat for so few tokens to show which row they came from.
        assert "the tokens fed back" not in report.checked and "cannot be ruled out" in report.summary


def write_batch(loop, mask, read=-1, next_mask=None, next_positions=None, prompt=PROMPT):
    mask = np.array(mask)
    ids, past = np.where(mask, [prompt, prompt[::-1]], 2), None
    positions = np.maximum(mask.cumsum(axis=1) - 1, 0)
    for _ in range(4):
        logits, past = loop.call(ids, past, mask, positions)
        ids, read = logits[[0, 1], read].argmax(axis=-1)[:, None], -1
        positions = next_positions(mask) if next_positions else mask.sum(axis=1, keepdims=True)
        mask = np.pad(next_mask(mask) if next_mask else mask, ((0, 0), (0, 1)), constant_values=1)
    return loop.first.report()


LEFT, RIGHT = [[1] * 7, [0, 0, 0, 1, 1, 1, 1]], [[1] * 7, [1, 1, 1, 1, 0, 0, 0]]


def test_left_padding_is_a_bug_only_on_a_graph_that_cannot_take_it(loop, family):
    report, is_unfit = write_batch(loop, LEFT), family in PACKS_BY_MASK | COUNTS_THE_PADDING
    assert report.verdict == ("bug" if is_unfit else "correct"), report
    assert ("cannot take padding on the left" in str(report)) == is_unfit


def test_right_padding_is_correct_only_on_a_graph_that_can_take_it(loop, family):
    report = write_batch(loop, RIGHT, read=-1 if family == "genai-last-only" else [6, 3])
    # This Gemma is rotary and has no position ids, so only padding between two tokens changes their distance.
    counts_it = family in {*COUNTS_THE_PADDING, "optimum-gemma"}
    assert bool(report) == (not counts_it and family != "genai-last-only"), report
    assert ("counts the hidden slots" in str(report)) == counts_it
    assert ("returns only the last row" in str(report)) == (family == "genai-last-only")


@pytest.mark.parametrize(
    ("options", "pitfalls"),
    [
        ({"mask": RIGHT, "read": [6, 3]}, []),
        ({"mask": RIGHT}, ["padded-position"]),
        ({"mask": LEFT, "next_mask": np.ones_like}, ["mask-not-extended"]),
        ({"mask": LEFT, "next_positions": lambda mask: [[mask.shape[1]]] * 2}, ["wrong-position-ids"]),
    ],
)
def test_padded_batches(options, pitfalls):
    plain = watched(*FAMILIES["optimum-past"], forces_tokens=False)
    write_batch(plain, **options, prompt=PROMPT[::-1])
    assert write_batch(plain, **options).pitfalls == pitfalls


def test_trying_several_tokens_after_one_past_is_no_stale_cache(loop):
    logits, past = loop.call(PROMPT)
    for token in np.argsort(-logits[0, -1])[:5]:
        loop.call([token], past)
    assert not loop.first.report().findings


def test_taking_the_first_rows_top_token_after_prompt_upon_prompt_is_no_chance(plain):
    for start in range(5):
        plain.write(PROMPT[start:], "first-row", steps=2)
    assert plain.first.report().pitfalls == ["first-row-read"]


@pytest.mark.parametrize("family", sorted(PACKS_BY_MASK))
@pytest.mark.parametrize("lengths", [[8] * 5, [8, 9, 10, 9, 9, 9, 8, 8, 8], [8, 9, 8, 9, 8, 9], [8, 9, 10, 9, 8, 7, 6]])
def test_rewinding_by_the_mask_alone_is_no_bug(loop, lengths):
    _, past = loop.call(
        PROMPT, [np.zeros((1, past.shape[1], 32, 16), "f") for past in loop.empty(1)], [1] * 7, range(7)
    )
    for token, length in enumerate(lengths, 40):
        _, past = loop.call([token], past, [1] * length, [length - 1])
    assert not loop.first.report().findings


def test_scoring_a_text_token_by_token_is_no_bug(loop):
    past = None
    for token in PROMPT * 2:
        _, past = loop.call([token], past)
    report = loop.first.report()  # These ids are no text, so a model may all but rule one out.
    assert not report.findings and all("Unless your loop forces" in doubt for doubt in report.doubts)


def test_a_buffer_longer_than_the_text_is_followed():
    loop = watched(*FAMILIES["genai"])
    ids, past = PROMPT, [np.zeros((1, 1, 32, 16), np.float32)] * 4
    for length in range(7, 12):
        logits, past = loop.call(ids, past, [1] * length)
        ids = [logits[0, -1].argmax()]
    assert loop.first.report(), loop.first.report()


@pytest.mark.parametrize("has_mask", [True, False])
@pytest.mark.parametrize(("row", "pitfalls"), [(None, []), (-1, ["padded-position"]), (0, ["first-row-read"])])
def test_a_graph_of_fixed_length_with_no_cache(row, pitfalls, has_mask):
    loop, ids = watched(EXPORTS / "static-32/model.onnx", forces_tokens=False), list(PROMPT)
    for _ in range(6):
        padding = [0] * (32 - len(ids))
        logits, _ = loop.call(ids + padding, mask=[1] * len(ids) + padding if has_mask else None)
        ids.append(int(logits[0, len(ids) - 1 if row is None else row].argmax()))
    assert loop.first.report().pitfalls == pitfalls


def test_a_finding_says_what_was_fed_and_what_should_have_been(plain):
    plain.write(bug="positions-high")
    plain.write(bug="swapped")
    report = json.loads(json.dumps(plain.first.report().to_dict()))
    assert [(each["call"], each["fed"], each["expected"]) for each in report["findings"]] == [
        (2, "position_ids [8]", "[7]"),
        (8, "present.0.value as past_key_values.0.key", "present.0.key as past_key_values.0.key"),
    ]


def test_a_failure_is_raised_as_it_was_with_the_diagnosis_attached(plain):
    with pytest.raises(Exception, match="ONNXRuntimeError") as caught:
        plain.write(bug="mask-stays")
    assert "mask-not-extended" in caught.value.__notes__[0]


def test_what_cannot_be_seen_is_never_called_correct(plain):
    assert plain.first.report().verdict == "unknown"
    _, past = HandLoop(opened(FAMILIES["optimum-past"][0])).call(PROMPT)
    plain.call([3], past)
    assert "returned by no watched call" in str(plain.first.report()) and not plain.first.report()

    bare = opened(EXPORTS / "optimum-no-cache/model.onnx")
    session, binding = watch(bare), bare.io_binding()
    for port in session.get_inputs():
        binding.bind_cpu_input(port.name, np.ones((1, 2), np.int64))
    binding.bind_output("logits")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].shape == (1, 2, 300)
    assert session.report().verdict == "unknown" and "IO binding" in str(session.report())


def small_session(*extra_inputs, logits=0.0):
    """Ids in, and one constant row of logits out."""
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"])]
    inputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in extra_inputs]
    row = helper.make_node(
        "Constant", [], ["logits"], value=onnx.numpy_helper.from_array(np.full((1, 1, 9), logits, "f"))
    )
    graph = helper.make_graph(
        [row], "", inputs, [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1, 9])]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize(
    ("extra", "calls", "reason"),
    [
        ({"encoder_outputs": [1, 2, 3]}, 3, "part of an encoder-decoder"),
        ({"inputs_embeds": [1, 2, 3]}, 3, "takes inputs_embeds"),
        ({}, 0, "Write a few tokens"),
    ],
)
def test_a_report_says_when_nothing_was_checked_and_why(extra, calls, reason):
    session = watch(small_session(*extra.items()))
    for length in range(2, 2 + calls):
        session.run(
            None,
            {"input_ids": np.array([PROMPT[:length]])} | {name: np.zeros(shape, "f") for name, shape in extra.items()},
        )
    report = session.report()
    assert (report.verdict, report.checked, bool(report)) == ("unknown", [], False)
    assert "nothing was checked" in report.summary and reason in report.summary
    assert not any(claim in str(report) for claim in ("no bug", "no call had", "names are unusual"))


def test_inputs_with_unclear_names_get_advice_that_fits_watch():
    session = small_session(("a", ["tokens"]), ("b", ["tokens"]))
    summary = watch(session).report().summary
    assert "It is not clear what" in summary and "pass inputs=" in summary and "Settle it" not in summary
    with pytest.raises(PlaygroundError, match=r"^`inputs` names x, but the graph has input_ids, a, b\."):
        watch(session, inputs={"input_ids": "x"})


def test_logits_that_are_nan_are_never_called_correct():
    session = watch(small_session(("attention_mask", ["batch", "tokens"]), logits=np.nan))
    for length in (2, 3, 4):
        session.run(None, {"input_ids": np.array([PROMPT[:length]]), "attention_mask": np.ones((1, length), "f")})
    assert not session.report() and "Call 1 could not be checked. Its logits hold NaN" in str(session.report())


@pytest.mark.parametrize("has_cache", [True, False])
@pytest.mark.parametrize(("forces", "verdict"), [(True, "unknown"), (False, "bug")])
def test_tokens_added_without_the_one_that_was_chosen_are_never_correct(has_cache, forces, verdict):
    loop, ids, past = watched(*FAMILIES["optimum-past"], forces_tokens=forces), [], None
    new = PROMPT
    for step in range(4):
        ids += new
        logits, present = loop.call(new if past else ids, past)
        past, new = present if has_cache else None, [int(logits[0, -1].argmax())] if step < 2 else [61, 62, 63]
    report = loop.first.report()
    assert report.verdict == verdict and f"{ids[-4]} 61 62 63”" in str(report)


def test_a_prompt_that_was_held_against_nothing_is_not_listed_as_checked():
    model = load(EXPORTS / "optimum-past")
    loop, past = watched(*FAMILIES["optimum-past"], tokenizer=model), None
    for token in model.encode("the cat sat"):
        _, past = loop.call([token], past)
    assert "the prompt" not in loop.first.report().checked and "only its start" in str(loop.first.report())


def test_ort_values_are_read(plain):
    session = plain.first
    session.run = lambda names, feeds: [
        value.numpy()
        for value in session.run_with_ort_values(
            names, {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in feeds.items()}
        )
    ]
    plain.write(bug="swapped")
    assert session.report().pitfalls == ["cache-misordered"] and isinstance(session, onnxruntime.InferenceSession)


def test_no_cache_is_kept_alive(plain):
    logits, past = plain.call(PROMPT)
    plain.call([3], past)
    references = [weakref.ref(array) for array in (logits, *past)]
    del logits, past
    gc.collect()
    assert not any(reference() is not None for reference in references)


def test_bad_arguments_are_refused(plain):
    with pytest.raises(PlaygroundError, match="InferenceSession, not str"):
        watch("model.onnx")
    with pytest.raises(PlaygroundError, match="needs a tokenizer"):
        watch(plain.first, chat=True)


def test_the_prompt_is_checked_with_a_tokenizer():
    model = load(EXPORTS / "optimum-past")
    for text, pitfalls in (("the cat sat", []), ("the cat sat ", ["trailing-space"])):
        loop = watched(*FAMILIES["optimum-past"], tokenizer=EXPORTS / "optimum-past", forces_tokens=False)
        loop.write(model.encode(text))
        assert loop.first.report().pitfalls == pitfalls and "the prompt" in loop.first.report().checked


def test_padding_that_no_mask_hides_is_named_with_a_tokenizer():
    model = load(EXPORTS / "optimum-past")
    ids, padding = model.encode("the cat sat"), [model.eos_ids[0]] * 3
    for padded in (ids + padding, padding + ids):
        loop = watched(*FAMILIES["optimum-past"], tokenizer=model)
        loop.write(padded)
        assert loop.first.report().pitfalls == ["padded-position"]


def test_a_token_that_the_logits_ruled_out_is_a_doubt(distilgpt2):
    """The stand-in session has the model's real logits, and no cache."""
    session = opened(EXPORTS / "optimum-no-cache/model.onnx")
    real = SimpleNamespace(get_inputs=session.get_inputs, get_outputs=session.get_outputs)
    real.run = lambda names, feeds, options: [distilgpt2.logits(feeds["input_ids"][0])[None]]
    loop, ids = HandLoop(watch(real, distilgpt2)), distilgpt2.encode("The capital of France is")
    loop.call(ids)
    loop.call([*ids, 200])  # a form feed
    report = loop.first.report()
    assert report.verdict == "unknown" and "(id 200), which the last logits all but ruled out" in report.doubts[0]


@pytest.mark.parametrize("prompt", [None, "Name a fish."])
@pytest.mark.parametrize("stepped", [0, 1, 3, 4, 8, 20, 33])
def test_a_chat_prompt_may_end_in_single_steps(smol, stepped, prompt):
    report = fed_in_steps(smol, smol.encode("Name a fish.", chat=True), stepped, chat=True, prompt=prompt)
    assert not report.findings
    assert ("it is bos-or-template: The generation prompt" in " ".join(report.doubts)) == (stepped == 4)


def test_a_long_question_may_be_fed_in_single_steps(smol):
    ids = smol.encode("Name a fish. " * 30, chat=True)
    assert not fed_in_steps(smol, ids, len(ids) - 21, chat=True).findings


@pytest.mark.parametrize("stepped", [1, 4])
def test_a_prompt_that_the_model_completes_is_faulty_if_the_loop_forces_no_tokens(smol, stepped):
    report = fed_in_steps(smol, smol.encode("Name a fish.", chat=True), stepped, chat=True, forces_tokens=False)
    assert report.pitfalls == ["bos-or-template"]


@pytest.mark.parametrize(
    ("options", "pitfalls", "is_doubted"),
    [
        ({}, [], True),
        ({"prompt": "The answer is 4"}, [], False),
        ({"prompt": "The answer is"}, ["trailing-space"], False),
        ({"forces_tokens": False}, ["trailing-space"], False),
    ],
)
def test_single_steps_after_a_lone_space(smol, options, pitfalls, is_doubted):
    report = fed_in_steps(smol, smol.encode("The answer is 4"), 1, chat=False, **options)
    assert (report.pitfalls, "it is trailing-space" in " ".join(report.doubts)) == (pitfalls, is_doubted)


def fed_in_steps(smol, ids, stepped, **options):
    """Only the ids matter here, so a tiny graph stands in for the chat model."""
    session = opened(FAMILIES["optimum-past"][0])
    small = SimpleNamespace(get_inputs=session.get_inputs, get_outputs=session.get_outputs)
    small.run = lambda names, feeds, options: session.run(names, feeds | {"input_ids": feeds["input_ids"] % 300})
    loop = HandLoop(watch(small, smol, **options))
    _, past = loop.call(ids[: len(ids) - stepped])
    for token in [*ids[len(ids) - stepped :], 504, 2698]:
        _, past = loop.call([token], past)
    return loop.first.report()


def test_a_mask_that_hides_the_first_word_is_not_taken_for_padding():
    model = load(EXPORTS / "optimum-past")
    loop, ids = watched(*FAMILIES["optimum-past"], tokenizer=model), model.encode("the cat sat")
    loop.call(ids, mask=[0] + [1] * (len(ids) - 1))
    assert [each.input_name for each in loop.first.report().findings] == ["attention_mask"]


def test_a_loop_with_no_cache_that_cuts_its_text(plain):
    ids = list(PROMPT)
    for _ in range(4):
        ids.append(int(plain.call(ids[-8:])[0][0, -1].argmax()))
    (finding,) = plain.first.report().findings
    assert (finding.call, finding.input_name) == (3, "input_ids") and finding.read.startswith("“23 5 42")


def test_a_merged_graph_that_is_told_to_ignore_its_past():
    loop = watched(*FAMILIES["optimum-merged"])
    run = loop.first.run
    loop.first.run = lambda names, feeds: run(names, feeds | {"use_cache_branch": np.array([False])})
    with contextlib.suppress(Exception):
        loop.write()
    assert [(each.id, each.call) for each in loop.first.report().findings] == [("cache-branch-off", 2)]


def test_only_as_many_calls_are_kept_as_memory_allows(plain, monkeypatch):
    monkeypatch.setattr("playground.diagnosis.loops.session._MAX_TOKENS", 7 + 8 + 9)
    plain.write()
    assert plain.first.report().doubts == ["Only the first 4 calls were checked. Watch a shorter run."]
