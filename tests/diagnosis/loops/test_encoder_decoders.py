"""Hand-written loops for encoder-decoders, right and faulty: watched, and by the logits that they saved."""

import functools
import json

import numpy as np
import pytest

import playground
from playground import PlaygroundError, check_prompt, compare, watch
from playground.diagnosis.compare.saved_logits.experiment import least
from playground.views.doctor import saved_loop_view
from tests.diagnosis.loops.hand_loop import opened
from tests.diagnosis.loops.hand_seq2seq import LAYOUTS, Seq2Seq
from tests.models.encoder_decoder.support import SAMPLES, expected

FOLDERS = {"no-cache": SAMPLES / "t5-pair", "pair": SAMPLES / "t5-pair", "merged": SAMPLES / "t5-merged"}
WHISPER = SAMPLES / "whisper-merged"
TEXT, OTHER, START = "the cat sat", "a dog", [1]
CROSS = "past_key_values.0.encoder.key"
#: Noise that grows louder, at the sample's 6,400 Hz, for three quarters of its window.
WAVEFORM = (np.random.default_rng(0).normal(size=4800) * np.linspace(0, 0.3, 4800)).astype(np.float32)
load = functools.cache(playground.load)


def source(text=TEXT, length=0):
    ids = load(FOLDERS["merged"]).encode(text)
    return ids + [0] * (length - len(ids))


def loop(layout, bug=None, **options):
    return Seq2Seq(FOLDERS[layout], layout, bug, **{"tokenizer": load(FOLDERS[layout]), **options})


def found(report):
    return [(each.id, each.input_name, each.call) for each in report.bugs]


def saved(tmp_path, **members):
    path = tmp_path / "steps.json"
    path.write_text(json.dumps({name: np.asarray(value).tolist() for name, value in members.items()}))
    return path


@pytest.mark.parametrize(
    ("layout", "way"), [*((layout, None) for layout in LAYOUTS), ("merged", "dummy-past"), ("merged", "whole-text")]
)
def test_a_right_loop_is_right_over_several_sources_and_padded_batches(layout, way):
    right = loop(layout, way)
    for sources in ([source()], [source(OTHER)], [source(TEXT, 14), source(OTHER, 14)], [source()]):
        right.run(sources, START)
    report = right.report()
    assert report.verdict == "correct", report
    assert {"the source", "the source's mask", "the start token", "the tokens fed back"} <= set(report.checked)
    assert report.summary.count("The encoder read “") == 2 and report.read[-1].startswith("The decoder read “")


def test_the_start_comes_from_the_folder_and_is_said_to_be_unchecked_without_one():
    for tokenizer, pitfalls in ((FOLDERS["merged"], ["wrong-start-token"]), (None, [])):
        faulty = loop("merged", tokenizer=tokenizer)
        faulty.run([source()], [2])
        assert faulty.report().pitfalls == pitfalls
    assert "the start token (that needs the model's folder" in str(faulty.report())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("steps", [1, 6])
def test_a_wrong_start_is_named_even_if_the_text_ends_at_once(layout, steps):
    faulty = loop(layout)
    faulty.run([source()], [0], steps)
    (finding,) = faulty.report().findings
    assert (finding.id, finding.call, finding.fix) == ("wrong-start-token", 2, "Begin the decoder's ids with [1].")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("bug", "findings"),
    [
        ("encoder-unmasked", [(None, "attention_mask", 1)]),
        ("decoder-unmasked", [(None, "encoder_attention_mask", 2)]),
        ("no-mask", [(None, "attention_mask", 1), (None, "encoder_attention_mask", 2)]),
        ("zero-states", [(None, "encoder_hidden_states", 2)]),
    ],
)
def test_what_comes_from_the_encoder_is_blamed_by_name(layout, bug, findings):
    faulty = loop(layout, bug)
    faulty.run([source(TEXT, 14)], START)
    assert found(faulty.report()) == findings


@pytest.mark.parametrize(
    ("layout", "bug", "finding"),
    [
        ("merged", "branch-off", ("cache-branch-off", "use_cache_branch", 3)),
        ("merged", "cross-zeros", (None, CROSS, 3)),
        ("pair", "cross-zeros", (None, CROSS, 3)),
        ("merged", "old-cross", (None, CROSS, 10)),
        ("pair", "old-cross", (None, CROSS, 10)),
        ("merged", "old-cache", (None, "past_key_values", 9)),
    ],
)
def test_a_fault_in_either_cache_is_found_at_its_first_call(layout, bug, finding):
    faulty = loop(layout, bug)
    for text in (TEXT, TEXT[::-1].upper()):
        faulty.run([source(text, 14)], START)
    assert found(faulty.report()) == [finding]


@pytest.mark.parametrize(("bug", "words"), [("cross-emptied", "source, is empty"), ("branch-on", "first call")])
def test_onnxruntimes_refusal_carries_the_cause(bug, words):
    with pytest.raises(Exception, match="ONNXRuntimeError") as raised:
        loop("merged", bug).run([source()], START)
    assert words in raised.value.__notes__[0]


def test_a_loop_that_never_feeds_its_choice_is_told_so():
    faulty = loop("no-cache", "start-again")
    faulty.run([source()], START)
    assert "one token again and again" in str(faulty.report()) and found(faulty.report()) == [(None, "input_ids", 3)]


def test_an_encoders_output_that_is_never_used_rules_out_a_pass():
    faulty = loop("pair", "old-states")
    for ids in (source(), source()[::-1]):
        faulty.run([ids], START)
    assert faulty.report().verdict == "unknown" and "encoder's output of call 8" in faulty.report().doubts[0]


def test_the_source_is_held_against_the_prompt():
    cases = (source(), TEXT, "correct"), (source(), ["another", TEXT], "correct"), (source()[:-1], TEXT, "bug")
    for ids, prompt, verdict in cases:
        watched = loop("merged", prompt=prompt)
        watched.run([ids], START)
        assert watched.report().verdict == verdict


def test_an_encoder_alone_asks_for_its_decoder():
    encoder = watch(opened(FOLDERS["pair"] / "encoder_model.onnx"))
    encoder.run(None, {"input_ids": np.array([source()]), "attention_mask": np.ones((1, len(source())), np.int64)})
    assert encoder.report().verdict == "unknown" and "shared_with=encoder" in str(encoder.report())


def test_beams_may_repeat_and_reorder_the_sources_rows():
    watched = loop("pair")
    ids = np.array([source(TEXT, 14), source(OTHER, 14)])
    mask, (first, later) = (ids != 0).astype(np.int64), watched.decoders
    (states,) = watched.encoder.run(None, {"input_ids": ids, "attention_mask": mask})
    feeds = {"input_ids": np.array([START] * 2), "encoder_hidden_states": states, "encoder_attention_mask": mask}
    session, cache = first, {}
    for rows in ([0, 0, 1, 1], [1, 0, 3, 3], [2, 3], [1]):
        logits, *presents = session.run(None, feeds)
        names = (port.name.replace("present", "past_key_values") for port in session.get_outputs()[1:])
        cache = {name: tensor[rows] for name, tensor in (cache | dict(zip(names, presents, strict=True))).items()}
        mask, session = mask[rows], later
        feeds = {"input_ids": logits[rows, -1:].argmax(axis=-1), "encoder_attention_mask": mask, **cache}
    assert watched.report().verdict == "correct", watched.report()


FEATURES = {
    None: lambda right: right,
    "padded with zeros": lambda right: np.pad(right[:, :30], ((0, 0), (0, 10))),
    "last step of their scaling": lambda right: right * 4 - 4,
    "run to 32,768": lambda right: right + np.log10(32768.0**2).astype(np.float32) / 4,
    "frame by frame": lambda right: right.T.reshape(right.shape),
}


@pytest.mark.parametrize("cause", FEATURES)
def test_features_are_held_against_the_audio_when_watched_and_when_saved(cause, tmp_path):
    model = load(WHISPER)
    features = FEATURES[cause](model.read_source(WAVEFORM).values)
    watched = Seq2Seq(WHISPER, "merged", tokenizer=WHISPER, prompt=WAVEFORM)
    (ids,), rows = watched.run([features], START)
    with_features = compare(model, saved(tmp_path, input_ids=ids, logits=rows, input_features=features), WAVEFORM)
    without = compare(model, saved(tmp_path, input_ids=ids, logits=rows), WAVEFORM)
    for report in (watched.report(), with_features, without):
        assert bool(report) == (cause is None), report
        assert cause is None or any(cause in bug.cause for bug in report.bugs), report


def test_features_of_another_shape_than_whispers_are_not_judged_without_audio():
    watched = Seq2Seq(WHISPER, "merged", tokenizer=WHISPER)
    watched.run([expected("whisper-merged")["source"]], START)
    assert watched.report().verdict == "correct" and "the source" not in watched.report().checked


@pytest.mark.parametrize(
    ("bug", "start", "words"),
    [
        (None, START, None),
        (None, [0], "config starts it with"),
        ("branch-off", START, "use_cache_branch false"),
        ("cross-zeros", START, "empty cross-attention cache"),
        ("no-mask", START, "ends in 5 padding tokens that no mask hides"),
        ("encoder-unmasked", START, "5 padding tokens that the encoder's"),
        ("decoder-unmasked", START, "5 padding tokens that the decoder's"),
    ],
)
@pytest.mark.parametrize("has_source", [False, True])
def test_saved_logits_name_the_bug_with_the_source_in_the_file_or_as_the_prompt(
    tmp_path, bug, start, words, has_source
):
    padded = source() + [0] * 5
    (ids,), rows = loop("merged", bug).run([padded], start)
    path = saved(
        tmp_path, logits=rows, **({"input_ids": padded, "decoder_input_ids": ids} if has_source else {"ids": ids})
    )
    report = compare(load(FOLDERS["merged"]), path, None if has_source else TEXT)
    assert bool(report) == (words is None), report
    assert words is None or any(words in bug.cause for bug in report.bugs), report


def test_the_page_says_that_bugs_with_the_same_rows_are_alternatives(tmp_path):
    (ids,), rows = loop("merged", "branch-off").run([source()], START)
    report = compare(load(FOLDERS["merged"]), saved(tmp_path, ids=ids, logits=rows), TEXT)
    view = saved_loop_view(report, ())
    assert view["summary"].startswith("Found a bug. Any of") and "cache-branch-off" in report.pitfalls


def test_rows_alone_show_a_wrong_start():
    _, rows = loop("merged").run([source()], [2])
    assert compare(load(FOLDERS["merged"]), rows, TEXT).pitfalls == ["wrong-start-token"]


@pytest.mark.parametrize("name", ["t5-pair", "t5-merged", "whisper-merged", "safetensors-bart"])
def test_transformers_own_logits_match_with_the_source_saved_beside_them(name):
    assert compare(load(SAMPLES / name), SAMPLES / name / "expected.npz").matches_everywhere


def test_a_file_with_no_source_asks_for_one_and_names_no_audio_file(tmp_path):
    path = saved(tmp_path, ids=[1, 5], logits=np.zeros((2, 300)) + np.arange(300), source="clip.wav")
    with pytest.raises(PlaygroundError, match="does not hold what its encoder read"):
        compare(load(WHISPER), path)


@pytest.mark.parametrize("count", [1, 2, 37, 100, 499, 500])
def test_the_length_of_the_padding_is_found_in_few_tries(count):
    tried = []
    assert least(lambda each: tried.append(each) or abs(np.log(each / count)), 500) == count
    assert len(tried) < 30


@pytest.mark.model
@pytest.mark.parametrize(
    ("name", "ids", "verdict"),
    [
        ("whisper-tiny", [50258, 50259, 50359, 50363], "correct"),
        ("whisper-tiny", [50258, 50261, 50358], "correct"),
        ("whisper-tiny", [50361, 400, 50258, 50259, 50359, 50363], "correct"),
        ("whisper-tiny", [50258], "unknown"),
        ("whisper-tiny", [50258, 50363], "bug"),
        ("whisper-tiny", [50258, 50259, 50363], "bug"),
        ("whisper-tiny", [50258, 50359, 50259, 50363], "bug"),
        ("whisper-tiny", [50257], "bug"),
        ("t5-small", [0], "correct"),
        ("t5-small", [1], "bug"),
    ],
)
def test_check_prompt_knows_how_the_real_models_start(name, ids, verdict):
    report = check_prompt(name, ids)
    assert (report.verdict, report.pitfalls) == (verdict, ["wrong-start-token"] * (verdict == "bug"))


@pytest.mark.model
def test_a_source_without_its_end_token_is_a_bug():
    assert check_prompt("t5-small", [37, 629, 1]) and "lack “</s>”" in check_prompt("t5-small", [37, 629]).summary


@pytest.mark.parametrize("last", [1, 2])
def test_a_start_that_ends_in_itself_or_in_the_end_token(last, monkeypatch):
    monkeypatch.setattr(load(FOLDERS["merged"]).tokenizer, "eos_id", 2)  # The sample's tokenizer names none.
    faulty = loop("merged")
    faulty.run([source()], [*START, last])
    assert found(faulty.report()) == [("wrong-start-token", "input_ids", 2)]
