import json
from pathlib import Path

import numpy as np
import pytest

from playground import PlaygroundError, score
from playground.decoding.scoring.continuation import continue_ids
from playground.decoding.scoring.scorer import Scorer
from playground.models import Context, load_tokenizer
from tests.support import EXPORTS

TESTS = Path(__file__).parents[2]
CASES = json.loads((TESTS / "reference" / "scores.json").read_text())


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("as_ids", [False, True])
def test_scores_equal_transformers(smol, case, as_ids):
    prompt = smol.encode(case["prompt"]) if as_ids else case["prompt"]
    scores = score(smol, prompt, [each["text"] for each in case["scores"]])
    assert scores.prompt_tail == case["prompt_tail"]
    assert any("merges" in note for note in scores.notes) == bool(case["prompt_tail"])
    for found, expected in zip(scores, case["scores"], strict=True):
        assert found.token_ids == expected["token_ids"]
        assert found.logprobs == pytest.approx(expected["logprobs"], abs=2e-3)
        assert found.logprob == pytest.approx(sum(expected["logprobs"]), abs=5e-3)


def test_one_merge_moves_the_start_of_every_score(smol):
    scores = score(smol, "The capital of France is ", ["1", "Paris"])
    assert [(each.tokens, each.merged, each.rank) for each in scores] == [(["·", "1"], False, 2), (["·Paris"], True, 1)]
    assert "counted for the others too" in scores.notes[0]
    alone = score(smol, "Hel", ["lo"])
    assert (alone[0].tokens, alone.prompt_ids) == (["Hello"], [smol.bos_id])


def test_the_prompt_is_read_once_and_long_continuations_in_chunks(tiny, monkeypatch):
    prompt, endings = list(range(5, 35)), [list(range(40, 110)), [7], [8, 9]]
    expected = []
    for ending in endings:
        logits = tiny.logits(prompt + ending)[len(prompt) - 1 : -1].astype(float)
        expected.append((logits[range(len(ending)), ending] - np.log(np.exp(logits).sum(axis=1))).sum())
    fed, feed = [], Context.feed
    monkeypatch.setattr(Context, "feed", lambda self, ids, **more: fed.append(len(ids)) or feed(self, ids, **more))
    scorer = Scorer(tiny)
    assert [each.logprob for each in scorer.score(prompt, endings)] == pytest.approx(expected, abs=1e-3)
    scorer.score([*prompt[:-2], 3], [[7]])
    assert fed == [30, 64, 5, 1, 1]


@pytest.mark.parametrize(
    ("continuations", "message"),
    [
        ([], "one or more texts"),
        (["a", ""], "Continuation 2 is empty"),
        (["a", None], "Continuation 2 must be text"),
        ([[999]], "Continuation 1 cannot be scored.* no token 999"),
        ([[1] * 100_000], "continuation 1 have 100,0"),
    ],
)
def test_a_bad_continuation_is_named(tiny, continuations, message):
    with pytest.raises(PlaygroundError, match=message):
        score(tiny, "Hi", continuations)


@pytest.mark.parametrize("text", ["llo the", " the", "\nthe", "é"])
@pytest.mark.parametrize("keep", [1, 99])
def test_sentencepiece_adds_no_space_to_a_continuation(text, keep):
    tokenizer = load_tokenizer(TESTS / "models" / "tokenization" / "llama")
    ids = tokenizer.encode("the He")
    kept, new = continue_ids(tokenizer, ids, text, min(keep, len(ids)))
    assert tokenizer.decode([*ids[:kept], *new], skip_special=True) == f"the He{text}"
    if keep == 1:
        assert [*ids[:kept], *new] == tokenizer.encode(f"the He{text}")
    else:
        assert kept == len(ids)


@pytest.mark.parametrize(
    ("name", "passes"),
    [("safetensors-llama3", 5), ("optimum-past", 5), ("genai-last-only", None), ("optimum-no-cache", 32)],
)
def test_short_continuations_share_forward_passes_and_score_as_they_do_alone(loaded, name, passes, monkeypatch):
    model, random = loaded(str(EXPORTS / name)), np.random.default_rng(0)
    prompt = [5, 6, 7]
    endings = [random.integers(1, 300, 1 + place % 4).tolist() for place in range(40)] + [list(range(40, 90))]
    expected = []
    for ending in endings:
        logits = model.logits(prompt + ending)[len(prompt) - 1 : -1].astype(float)
        expected.append(logits[range(len(ending)), ending] - np.log(np.exp(logits).sum(axis=1)))
    fed, feed = [], Context.feed
    monkeypatch.setattr(Context, "feed", lambda self, ids, **more: fed.append(ids) or feed(self, ids, **more))
    scores = score(model, prompt, endings)
    for found, logprobs in zip(scores, expected, strict=True):
        assert found.logprobs == pytest.approx(logprobs, abs=1e-3)
        assert found.rank == 1 + sum(other.logprob > found.logprob for other in scores)
    # The prompt, the long continuation, and three steps of a batch. Without a KV cache, each of 30 goes alone.
    assert passes in (None, len(fed))


def test_equal_scores_share_a_rank(tiny):
    assert sorted(each.rank for each in score(tiny, [5], [[7], [7], [7, 8]])) == [1, 1, 3]


def test_a_start_that_continuations_share_is_fed_once(tiny, monkeypatch):
    endings = [[9, first, second, last] for first in (1, 2, 3) for second in (4, 5) for last in range(100, 200)]
    fed, feed = [], Context.feed
    monkeypatch.setattr(Context, "feed", lambda self, ids, **more: fed.append(len(ids)) or feed(self, ids, **more))
    scores = score(tiny, [5], endings)
    assert fed == [1, 1, 3, 6]
    for place in (0, 345, 599):
        logits = tiny.logits([5, *endings[place][:-1]]).astype(float)
        expected = logits[range(4), endings[place]] - np.log(np.exp(logits).sum(axis=1))
        assert scores[place].logprobs == pytest.approx(expected, abs=1e-3)
