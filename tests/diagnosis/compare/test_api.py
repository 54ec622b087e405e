"""`playground.compare`, and long texts."""

import json

import numpy as np
import pytest

from playground import PlaygroundError, Settings, compare, generate
from tests.support import EXPORTS

TINY, OTHER = EXPORTS / "safetensors-llama3", EXPORTS / "safetensors-qwen2"
LOGITS = np.load(TINY / "expected.npz")["logits"]
TEXT = "the cat sat on the mat and the dog ran to the park"


def test_a_side_is_a_model_a_source_a_file_an_array_or_a_run(tiny):
    for side in (tiny, TINY, str(TINY), TINY / "expected.npz", LOGITS, LOGITS[None], LOGITS[-1].tolist()):
        assert compare(tiny, side, TEXT).passes(1e-7)
    assert compare(generate(tiny, "the", Settings(seed=1), 4), tiny).verdict == "agree"
    assert not compare(tiny, OTHER, TEXT).passes(1e-7)


def test_the_repr_gives_the_verdict_and_what_was_not_tested(tiny):
    text = repr(compare(tiny, tiny, TEXT))
    assert "The two agree exactly. Not tested: decoding one token at a time" in text
    assert "longer than 19 tokens" in text
    for options in ({"max_new_tokens": 2}, {"cache": True}):
        assert "one token at a time" not in repr(compare(tiny, tiny, TEXT, **options))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([TINY], {}, "Give a second model"),
        ([TINY, {"logits": 1}, TEXT], {}, "A side is a model"),
        ([TINY, None, TEXT], {"settings_b": {"top_k": 1}}, "given as Settings"),
        ([TINY, LOGITS], {"text_file": __file__}, "a model on both sides"),
        ([TINY, TINY, TEXT], {"text_file": __file__}, "Leave out the prompt"),
        ([TINY, TINY, TEXT], {"window": 8}, "Give it as a text file"),
        ([TINY, TINY], {"text_file": __file__, "window": 10**6}, "window must be"),
        ([TINY, TINY], {"text_file": TINY}, "Cannot read"),
        ([TINY, TINY], {"text_file": TINY / "model.safetensors"}, "not text in UTF-8"),
    ],
)
def test_a_mistake_names_its_cause(arguments, options, message):
    with pytest.raises(PlaygroundError, match=message):
        compare(*arguments, **options)


def test_a_text_longer_than_the_context_is_scored_in_the_second_half_of_each_window(tiny, loaded, tmp_path):
    words = np.random.default_rng(0).choice(TEXT.split(), tiny.context_length + 5)
    (tmp_path / "text.txt").write_text(" ".join(words), encoding="utf-8")
    other, ids = loaded(str(OTHER)), np.array(tiny.encode(" ".join(words)))
    windows = ids[: len(ids) // 16 * 16].reshape(-1, 16)
    a, b = (np.concatenate([each.logits(window)[8:15] for window in windows]).astype("f8") for each in (tiny, other))
    p, q = (np.exp(each) / np.exp(each).sum(axis=1, keepdims=True) for each in (a, b))
    kl, following = (p * np.log(p / q)).sum(axis=1), windows[:, 9:].ravel()
    perplexities = [np.exp(-np.log(each[np.arange(len(each)), following]).mean()) for each in (p, q)]

    result = compare(tiny, other, text_file=tmp_path / "text.txt", window=16)
    found = result.mean_kl, result.median_kl, result.p99_kl, result.perplexity_a, result.perplexity_b
    assert found == pytest.approx((kl.mean(), np.median(kl), np.percentile(kl, 99), *perplexities), rel=1e-4)
    assert result.top_agreement == pytest.approx(np.mean(a.argmax(axis=1) == b.argmax(axis=1)))
    worst = [16 * (row // 7) + 8 + row % 7 for row in np.argsort(-kl)[:10].tolist()]
    document = json.loads(json.dumps(result.to_dict()))
    assert document["worst_positions"] == worst
    assert {at["position"] for at in document["positions"] if at["candidates"]} == set(worst)


def test_rounding_is_not_a_difference_and_a_little_more_is(tiny):
    assert "the rounding of the saved numbers" in repr(compare(tiny, LOGITS.astype(np.float16), TEXT))
    assert compare(tiny, LOGITS.astype(np.float64).round(2), TEXT).verdict == "agree"
    assert compare(tiny, (LOGITS * 1.01).astype(np.float16), TEXT).verdict == "differ"
    # Logits as large as Pythia's, with an error of 1 in 100,000.
    large, error = LOGITS.astype(np.float64) + 1080, np.random.default_rng(0).uniform(-0.01, 0.01, LOGITS.shape)
    assert [compare(rows, rows + error).verdict for rows in (large, LOGITS)] == ["agree", "differ"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_text_file_gives_one_result_however_it_was_saved(tiny, tmp_path, encoding):
    text = f"{TEXT}\nthe café\n"
    (tmp_path / "text.txt").write_text(text, encoding=encoding, newline="\r\n")
    assert compare(tiny, tiny, text_file=tmp_path / "text.txt").ids == tiny.encode(text)


def test_logits_that_a_sampler_has_changed_are_described_as_such(tiny):
    def found(logits):
        return " ".join(compare(tiny, logits, TEXT).findings)

    assert "A's divided by 0.7, as after a temperature. Save the logits before" in found(LOGITS / 0.7)
    penalised = LOGITS.copy()
    penalised[:, [3, 40, 41]] -= 0.5
    assert "differ for at most 3 tokens at a position" in found(penalised)
    noise = np.random.default_rng(0).normal(size=LOGITS.shape)
    for other in (LOGITS + 3, LOGITS + noise / 1000, LOGITS + noise / 10, LOGITS / 0.7 + noise / 10):
        assert "as after" not in found(other)
