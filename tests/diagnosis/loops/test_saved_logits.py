"""`compare` on files that a hand-written loop saved, with one bug planted at a time."""

import numpy as np
import pytest

import playground
from playground.diagnosis.compare.saved_logits.choices import rule_behind
from playground.diagnosis.token_text import quoted
from playground.views.doctor import saved_loop_view
from tests.diagnosis.loops.hand_loop import FAMILIES, PROMPT, HandLoop, opened
from tests.support import EXPORTS

BUGS = {
    None: [],
    "mask-zeros": ["mask-not-extended"],
    "same-past": ["cache-not-updated"],
    "same-past-counting": ["cache-not-updated"],
    "no-past": ["cache-not-updated"],
    "swapped": ["cache-misordered"],
    "text-again": ["text-fed-again"],
    "first-row": ["first-row-read"],
    "column": ["wrong-axis"],
    **{f"positions-{how}": ["wrong-position-ids"] for how in ("zero", "restart", "high", "low")},
}


@pytest.fixture
def compared(loaded, tmp_path):
    def compare(family, ids, rows, prompt=None, **options):
        np.savez(tmp_path / "loop.npz", logits=rows, **({"input_ids": ids} if ids else {}))
        return playground.compare(loaded(str(EXPORTS / family)), tmp_path / "loop.npz", prompt, **options)

    return compare


@pytest.mark.parametrize("family", ["optimum-past", "optimum-merged", "optimum-pair", "genai-last-only"])
def test_the_bug_that_reproduces_the_rows_is_named(compared, family):
    loop, named, wanted = HandLoop(*map(opened, FAMILIES[family])), {}, {}
    for bug, pitfalls in BUGS.items():
        needs_positions = bug and ("position" in bug or "counting" in bug)
        if (needs_positions and family != "optimum-past") or (bug, family) == ("first-row", "genai-last-only"):
            continue
        ids, rows = loop.write(bug=bug, seed=1)
        named[bug], wanted[bug] = compared(family, ids, rows).to_dict()["pitfalls"], pitfalls
    if family in ("optimum-past", "genai-last-only"):  # With rotary positions, a mask can hide the past just as well.
        wanted["no-past"] = ["mask-not-extended", "cache-not-updated"]
    if family == "optimum-merged":  # It ignores its past in just the same way when it is told to.
        wanted["no-past"] = ["cache-not-updated", "cache-branch-off"]
    assert named == wanted


@pytest.mark.parametrize("bug", ["swapped", "first-row", "positions-high"])
def test_a_greedy_loop_needs_no_ids_but_the_prompts(compared, bug):
    _, rows = HandLoop(opened(FAMILIES["optimum-past"][0])).write(bug=bug)
    result = compared("optimum-past", None, rows, PROMPT)
    assert (result.pitfalls, result.verdict) == (BUGS[bug], "differ")


@pytest.mark.parametrize("kept", [4, 9])
@pytest.mark.parametrize("counts_slots", [False, True])
def test_a_trimmed_cache_is_found_with_its_limit(compared, kept, counts_slots):
    loop, ids, rows, past = HandLoop(opened(FAMILIES["optimum-past"][0])), list(PROMPT), [], None
    for _ in range(8):
        positions = [len(ids) - 1] if past and not counts_slots else None
        logits, present = loop.call(ids[-1:] if past else ids, past, positions=positions)
        past = [tensor[:, :, -kept:] for tensor in present]
        rows.append(logits[0, -1])
        ids.append(int(rows[-1].argmax()))
    report = " ".join(str(compared("optimum-past", ids, np.array(rows))).split())
    assert f"cut to its last {kept} slots" in report and ("taken from its length" in report) == counts_slots


def test_rows_that_no_bug_gives_are_located_and_not_named(compared):
    ids, rows = HandLoop(opened(FAMILIES["optimum-past"][0])).write()
    rows[2:] += np.random.default_rng(0).normal(size=rows[2:].shape)
    result = compared("optimum-past", ids, rows)
    assert result.pitfalls == [] and "No known loop bug" in str(result) and "first differ at position 8" in str(result)


def test_padding_read_on_a_graph_of_fixed_length(compared):
    loop, ids, rows = HandLoop(opened(EXPORTS / "static-32/model.onnx")), list(PROMPT), []
    for _ in range(3):
        padding = [0] * (32 - len(ids))
        rows.append(loop.call(ids + padding, mask=[1] * len(ids) + padding)[0][0, -1])
        ids.append(int(rows[-1].argmax()))
    assert compared("static-32", ids, np.array(rows)).pitfalls == ["padded-position"]


@pytest.mark.parametrize("position", [6, 1, 0])
def test_padding_whose_position_ids_come_from_the_mask(compared, loaded, position):
    loop, pad = HandLoop(opened(FAMILIES["optimum-past"][0])), loaded(str(EXPORTS / "optimum-past")).eos_ids[0]
    mask = [1] * 7 + [0] * 3
    first, past = loop.call(PROMPT + [pad] * 3, mask=mask, positions=[*range(7), *[position] * 3])
    second, _ = loop.call([40], past, [*mask, 1], [7])
    rows = np.array([first[0, -1], second[0, -1]])
    assert compared("optimum-past", [*PROMPT, 40, 41], rows).pitfalls == ["padded-position"]


def test_the_one_row_of_a_loop_that_failed_at_its_second_call_is_right(compared):
    ids, rows = HandLoop(opened(FAMILIES["optimum-past"][0])).write(steps=1)
    result = compared("optimum-past", ids, rows)
    assert result.verdict == "agree" and "the one step of a decode loop" in " ".join(result.notes)


def test_ids_in_a_column_are_not_taken_for_the_texts_first_rows(smol, tmp_path):
    """A real model gives much the same row after any lone token."""
    ids = smol.encode("Name a fish.", chat=True)
    rows = smol.logits(ids[-1:] * 3)
    np.savez(tmp_path / "loop.npz", logits=rows, input_ids=ids + ids[-1:] * 3)
    result = playground.compare(smol, tmp_path / "loop.npz")
    assert (result.pitfalls, result.positions[0]["position"]) == (["wrong-axis"], len(ids) - 1)


def test_chat_says_that_a_files_own_ids_should_be_in_the_template(smol, tmp_path):
    ids = smol.encode("Name a fish.")
    np.savez(tmp_path / "loop.npz", logits=smol.logits(ids)[-1:], input_ids=ids)
    named = [playground.compare(smol, tmp_path / "loop.npz", chat=chat).pitfalls for chat in (False, True)]
    assert named == [[], ["bos-or-template"]]


def test_a_wrong_template_is_named_though_the_logits_match(smol, tmp_path):
    question = "Name a fish."
    wrong = smol.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n")
    rows = smol.logits(wrong)[-1:]
    np.savez(tmp_path / "loop.npz", logits=rows, input_ids=wrong)
    for source, prompt in ((tmp_path / "loop.npz", None), (tmp_path / "loop.npz", question), (rows, question)):
        result = playground.compare(smol, source, prompt, chat=bool(prompt))
        assert result.pitfalls == ["bos-or-template"] and "system turn" in result.headline
        assert "The two agree" not in str(result)


@pytest.mark.parametrize("is_masked", [True, False])
@pytest.mark.parametrize("saves_padding", [True, False])
def test_padding_read_after_the_prompt_of_a_cached_loop(compared, loaded, is_masked, saves_padding):
    loop, model = HandLoop(opened(FAMILIES["optimum-past"][0])), loaded(str(EXPORTS / "optimum-past"))
    padded, mask = PROMPT + [model.eos_ids[0]] * 3, [1] * 7 + [int(not is_masked)] * 3
    first, past = loop.call(padded, mask=mask)
    second, _ = loop.call([40], past, [*mask, 1])
    ids = [*(padded if saves_padding else PROMPT), 40, 41]
    assert compared("optimum-past", ids, np.array([first[0, -1], second[0, -1]])).pitfalls == ["padded-position"]


@pytest.fixture(scope="module")
def primes(smol):
    """A right greedy loop whose last token is a space: its ids, and every row."""
    prompt = smol.encode("The first prime numbers are 2, 3, 5,")
    ids = prompt + playground.generate(smol, prompt, playground.Settings(strategy="greedy"), 4).token_ids
    assert smol.decode(ids).endswith(" 7, ")
    return ids, smol.logits(ids)


@pytest.mark.parametrize(
    "rows", [slice(-5, -1), slice(-5, None), slice(-4, None), slice(None), slice(-1), slice(-1, None)]
)
def test_a_space_that_the_model_wrote_is_no_trailing_space(smol, primes, tmp_path, rows):
    ids, logits = primes
    np.savez(tmp_path / "loop.npz", logits=logits[rows], input_ids=ids)
    assert playground.compare(smol, tmp_path / "loop.npz") and playground.compare(smol, logits[rows], ids)


@pytest.mark.parametrize(
    ("written", "rows"), [(0, slice(-1, None)), (0, slice(None)), (3, slice(-4, -1)), (3, slice(-4, None))]
)
def test_a_prompts_own_trailing_space_is_named_however_the_rows_were_saved(smol, tmp_path, written, rows):
    ids = smol.encode("The capital of France is 75°")[: 6 + written]
    np.savez(tmp_path / "loop.npz", logits=smol.logits(ids)[rows], input_ids=ids)
    assert playground.compare(smol, tmp_path / "loop.npz").pitfalls == ["trailing-space"]


@pytest.mark.parametrize(("left", "right"), [(3, 0), (1, 0), (0, 3), (0, 1), (2, 2)])
def test_saved_ids_may_hold_padding_that_the_loop_masked(compared, loaded, left, right):
    loop, pad = HandLoop(opened(FAMILIES["optimum-past"][0])), loaded(str(EXPORTS / "optimum-past")).eos_ids[0]
    for bug in (None, "positions-high"):
        ids, rows = loop.write(bug=bug)
        result = compared("optimum-past", [pad] * left + ids + [pad] * right, rows)
        assert (result.pitfalls, bool(result)) == (BUGS[bug], bug is None)


@pytest.mark.parametrize(
    ("mask", "pitfalls"), [([0] * 3 + [1] * 7, []), ([1] * 7 + [0] * 3, []), ([1] * 10, ["padded-position"])]
)
def test_a_padded_prompts_rows_show_whether_the_padding_was_masked(compared, loaded, mask, pitfalls):
    padding = [loaded(str(EXPORTS / "optimum-past")).eos_ids[0]] * 3
    ids, positions = padding + PROMPT if mask[-1] else PROMPT + padding, np.maximum(np.cumsum(mask) - 1, 0)
    rows = HandLoop(opened(FAMILIES["optimum-past"][0])).call(ids, mask=mask, positions=positions)[0][0]
    result = compared("optimum-past", ids, rows)
    assert (result.verdict, result.pitfalls) == ("agree", pitfalls)


@pytest.mark.parametrize("spoil", [np.nan, -np.inf])
@pytest.mark.parametrize("first", [0, 2])
def test_rows_with_too_few_numbers_are_blamed_on_no_loop_bug(compared, spoil, first):
    ids, rows = HandLoop(opened(FAMILIES["optimum-past"][0])).write()
    rows[first:, 3:] = spoil
    result = compared("optimum-past", ids, rows)
    assert (result.verdict, result.pitfalls) == ("differ", [])


@pytest.mark.parametrize(
    ("position", "cause"),
    [(lambda place: place + 1, "Positions count from 1"), (lambda _: 0, "Every position id is 0")],
)
def test_position_ids_that_are_wrong_from_the_prompt_on(compared, loaded, position, cause):
    model, ids, rows = loaded(str(EXPORTS / "safetensors-gpt2")), list(PROMPT), []
    for _ in range(3):
        rows.append(model.start().feed(ids, positions=[*map(position, range(len(ids)))]).logits[0, -1])
        ids.append(int(rows[-1].argmax()))
    result = compared("safetensors-gpt2", ids, np.array(rows))
    assert result.pitfalls == ["wrong-position-ids"] and cause in str(result)


@pytest.mark.parametrize(
    ("edit", "how", "read"),
    [
        (lambda ids: [*ids[:7], ids[6], *ids[7:-1]], "in place of", lambda ids: [*ids[:7], *ids[6:-2]]),
        (lambda ids: ids[:4] + ids[5:], "” at position 4.", lambda ids: ids[:4] + ids[5:-1]),
        (lambda ids: ids[3:], "” at position 0.", lambda ids: ids[3:-1]),
    ],
)
def test_the_text_that_gives_the_rows_is_shown(compared, loaded, edit, how, read):
    model, ids = loaded(str(EXPORTS / "optimum-past")), [*PROMPT, 70, 71, 72, 73]
    rows = [model.logits(edit(ids[:length]) if length > 7 else PROMPT)[-1] for length in range(7, 11)]
    (bug,) = compared("optimum-past", ids, np.array(rows)).bugs
    assert (bug.id, bug.position) == (None, 7) and how in bug.cause and bug.read == quoted(model.tokenizer, read(ids))


@pytest.mark.parametrize(
    ("fed", "words"),
    [
        (lambda start: [start, *PROMPT], "at position 0 as well."),
        (lambda start: [start] * 5 + PROMPT, " 5 times at position 0 as well."),
        (lambda _: PROMPT * 2, "at position 0 as well."),
        (lambda _: PROMPT[:4], "” at position 4."),
        (lambda _: PROMPT[:4] + PROMPT, "at position 4 as well."),
        (lambda _: PROMPT + PROMPT[4:], "at position 7 as well."),
        (lambda _: [PROMPT[0], 0, PROMPT[1], 0, PROMPT[2], 0, PROMPT[3]], "64-bit ids are read as 32-bit ones"),
        (lambda _: [*PROMPT[::2], 0, 0, 0], "32-bit ids are read as 64-bit ones"),
    ],
)
def test_a_prompt_that_is_not_the_saved_one_is_found(compared, loaded, fed, words):
    model = loaded(str(EXPORTS / "optimum-past"))
    written = playground.generate(model, fed(model.eos_ids[0]), playground.Settings(strategy="greedy"), 3).token_ids
    read = [*fed(model.eos_ids[0]), *written[:-1]]
    (bug,) = compared("optimum-past", [*PROMPT, *written], model.logits(read)[-3:]).bugs
    assert words in bug.cause and (bug.position, bug.read) == (6, quoted(model.tokenizer, read))


@pytest.mark.parametrize("positions", [[0, 1, 2, 0, 1, 2, 3], [0, 1, 2, 3, 0, 1, 2], [0, 1, 0, 1, 0, 1, 0]])
def test_chunks_of_a_prompt_that_are_each_numbered_from_0(compared, loaded, positions):
    row = loaded(str(EXPORTS / "optimum-past")).start().feed(PROMPT, positions=positions).logits[0]
    (bug,) = compared("optimum-past", PROMPT, row).bugs
    cut = positions.index(0, 1)
    assert f"From position {cut}, the loop fed the position ids {positions[cut:]}." in bug.cause


def test_a_text_that_gives_the_row_is_preferred_to_a_known_bug_that_comes_near(distilgpt2):
    """After several pads, a real model's row is much the same whatever came before."""
    ids = distilgpt2.encode("The old lighthouse keeper walked down to the shore and saw")
    result = playground.compare(distilgpt2, distilgpt2.logits(ids[::2] + [0] * 5)[-1], ids)
    assert not result.pitfalls and "The model read “The lighthouse walked to shore saw!!!!!”" in result.headline


@pytest.mark.parametrize(
    ("misread", "words"),
    [
        (lambda flat: flat[-307:-7], "read from 7 values before its start"),
        (lambda flat: np.append(flat[-299:], 0), "read from 1 value after its start"),
        (lambda flat: flat[-300:].byteswap(), "read in the wrong order"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_row_that_was_taken_wrongly_from_its_buffer(tiny, misread, words):
    result = playground.compare(tiny, misread(tiny.logits(PROMPT).ravel()), PROMPT)
    assert words in result.summary and result.alternatives == 1


@pytest.mark.parametrize("kept", [lambda rows: rows[0], lambda rows: rows[-1], lambda rows: rows[0] * 0])
def test_rows_that_are_all_one_buffer_are_blamed_on_no_token(compared, kept):
    ids, rows = HandLoop(opened(FAMILIES["optimum-past"][0])).write()
    assert compared("optimum-past", ids, np.tile(kept(rows), (6, 1))).summary == "All the saved rows are the same."


def written_by(model, choose, steps=8):
    """The comparison of a right loop's rows, where `choose` takes a token from the rows so far."""
    ids, rows = list(PROMPT), []
    for _ in range(steps):
        rows.append(model.logits(ids)[-1])
        ids.append(int(choose(rows)))
    return playground.compare(model, np.array(rows), ids)


@pytest.mark.parametrize(
    ("choose", "rule"),
    [
        (lambda rows: rows[-1].argmin(), "the id with the lowest logit"),
        (lambda rows: rows[-1].argmax() - 1, "the row's top id -1"),
        (lambda rows: rows[-2:][0].argmax(), "the top id of the row before"),
        (lambda rows: rows[-1].argmax() if len(rows) % 3 == 0 else 1, "id 1"),
        (lambda rows: 40, "id 40"),
    ],
)
def test_tokens_that_follow_a_rule_and_not_their_rows_are_in_the_headline(tiny, choose, rule):
    result = written_by(tiny, choose)
    assert f"not their choice: each that is not the top one is {rule}." in result.headline
    assert result.verdict == "unknown" and "itself repeats" not in str(result)
    assert saved_loop_view(result, [])["summary"] == result.headline


def test_an_argmax_that_starts_from_0_on_negative_logits_is_not_the_model_repeating_itself(distilgpt2):
    result = written_by(distilgpt2, lambda rows: rows[-1].argmax() if rows[-1].max() > 0 else 0, steps=10)
    assert "is id 0." in result.headline and not result and "itself repeats" not in str(result)


def test_a_hot_samplers_tokens_get_a_remark_and_not_the_headline(distilgpt2):
    rng = np.random.default_rng(0)
    result = written_by(distilgpt2, lambda rows: (rows[-1] / 2 + rng.gumbel(size=len(rows[-1]))).argmax())
    assert result and result.on_choices is None and "a high temperature" in " ".join(result.findings)


def test_unlikely_tokens_that_follow_no_rule_are_in_the_headline_and_may_be_forced(distilgpt2):
    result = written_by(distilgpt2, lambda rows: rows[-1].argsort()[len(rows)])
    assert result.verdict == "agree" and "far less likely than draws" in result.headline


@pytest.mark.parametrize("temperature", [0, 0.7, 1, 3, 50])
def test_drawn_tokens_follow_no_rule(temperature):
    rng = np.random.default_rng(0)
    for _ in range(40):
        rows = (
            rng.normal(0, 3, (12, 300)) - np.arange(300) / 30
        )  # Low ids are the likely ones, as in a real vocabulary.
        tokens = (rows + temperature * rng.gumbel(size=rows.shape)).argmax(axis=1)
        assert rule_behind(list(rows), tokens.tolist()) is None


def test_a_ban_on_the_top_token_or_padding_after_the_end_is_no_wrong_choice(tiny):
    assert written_by(tiny, lambda rows: rows[-1].argsort()[-2]).on_choices is None
    end = tiny.eos_ids[0]
    ended = tiny.logits(PROMPT)[-1].argmax()
    assert written_by(tiny, lambda rows: end if len(rows) > 1 else ended).on_choices is None


def test_a_files_ids_are_held_against_the_prompt_and_not_refused(tiny, tmp_path):
    ids = tiny.encode("the dog sat")
    np.savez(tmp_path / "loop.npz", logits=tiny.logits(ids)[-1:], input_ids=ids)
    result = playground.compare(tiny, tmp_path / "loop.npz", "the cat sat")
    assert (result.summary, result.passes(1000)) == ("The ids have “ dog” in place of “ cat”.", False)


def test_a_reply_is_not_held_against_a_prompt_that_was_given_without_its_start_token(distilgpt2, tmp_path):
    ids = [50256, *distilgpt2.encode("My neighbour keeps bees on the roof")]
    np.savez(tmp_path / "loop.npz", logits=distilgpt2.logits(ids)[-5:], input_ids=ids)
    assert playground.compare(distilgpt2, tmp_path / "loop.npz", "My neighbour keeps")


def test_a_start_token_that_was_fed_and_not_saved_is_no_pitfall(smol, tmp_path):
    ids = smol.encode("Hi", chat=True)
    np.savez(tmp_path / "loop.npz", logits=smol.logits(ids)[-1:], input_ids=ids[1:])
    result = playground.compare(smol, tmp_path / "loop.npz")
    assert "has “<|im_start|>” at position 0 as well" in result.summary and not result.pitfalls


def test_layers_that_share_one_cache(compared):
    loop, ids, rows, past = HandLoop(opened(FAMILIES["optimum-past"][0])), list(PROMPT), [], None
    for _ in range(4):
        logits, present = loop.call(ids[-1:] if past else ids, past)
        past = present[-2:] * 2
        rows.append(logits[0, -1])
        ids.append(int(rows[-1].argmax()))
    assert "All layers share one cache" in compared("optimum-past", ids, np.array(rows)).summary


def test_a_step_that_sees_only_the_first_token(compared):
    """With is_causal=True, PyTorch gives a lone query the mask [1, 0, 0, ...]."""
    loop, ids = HandLoop(opened(FAMILIES["optimum-past"][0])), [*PROMPT, 70, 71, 72]
    logits, past = loop.call(PROMPT)
    rows = [logits[0, -1]]
    for length in (8, 9):
        logits, past = loop.call([ids[length - 1]], past, mask=[1] + [0] * (length - 1))
        rows.append(logits[0, -1])
    assert "is_causal=True" in compared("optimum-past", ids, np.array(rows)).summary


def bfloat16_bits(row):
    return (row.view("<u4") >> 16).astype("<u2")


@pytest.mark.parametrize(
    ("misread", "words", "shows_alone"),
    [
        (
            lambda row: np.pad(row.astype("<f2"), (0, len(row))).view("<f4"),
            "float16 numbers were read as float32",
            True,
        ),
        (
            lambda row: np.pad(bfloat16_bits(row), (0, len(row))).view("<f4"),
            "bfloat16 numbers were read as float32",
            True,
        ),
        (lambda row: row.astype("<f2").view("<u2").astype("f"), "float16 numbers were read as 16-bit integers", True),
        (lambda row: bfloat16_bits(row).view("<f2"), "bfloat16 numbers were read as float16", False),
    ],
)
def test_bytes_that_were_read_as_another_type(smol, misread, words, shows_alone):
    ids = smol.encode("My neighbour keeps")
    row = smol.logits(ids)[-1]
    assert f"of {words}" in playground.compare(smol, misread(row), ids).summary
    assert (f"of {words}" in " ".join(playground.explain(misread(row)).warnings)) == shows_alone
    for right in (row, row.astype("f2"), row.round(1), (bfloat16_bits(row).astype("<u4") << 16).view("<f4")):
        assert "were read as" not in " ".join(playground.explain(right).warnings)


def test_a_right_loops_repeats_are_the_models_own(distilgpt2, tmp_path):
    prompt = distilgpt2.encode("I like it. I like it. I like it.")
    ids = prompt + playground.generate(distilgpt2, prompt, playground.Settings(strategy="greedy"), 13).token_ids
    np.savez(tmp_path / "loop.npz", logits=distilgpt2.logits(ids)[-14:-1], input_ids=ids)
    assert "The loop is right, and the model itself repeats" in str(
        playground.compare(distilgpt2, tmp_path / "loop.npz")
    )
