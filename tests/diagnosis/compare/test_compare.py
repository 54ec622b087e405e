import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import PlaygroundError, Settings, generate
from playground.diagnosis.compare import FileSide, ModelSide, comparison_of
from playground.diagnosis.compare.difference import difference
from playground.diagnosis.compare.sides import with_cache, without_cache
from playground.logits.files import Contents
from tests.support import EXPORTS

EXPECTED = np.load(EXPORTS / "safetensors-llama3" / "expected.npz")
IDS, LOGITS = EXPECTED["ids"].tolist(), EXPECTED["logits"]


def compared(*arguments, **options):
    comparison = comparison_of(*arguments, **options)
    assert max(comparison) <= 1
    return comparison.report()


def saved(values, **text):
    return FileSide.of("file", Contents(np.array(values, ndmin=3), **{k: np.array(v) for k, v in text.items()}))


def indexes(report):
    return [at.index for at in report.compared]


def said(report):
    return " ".join([report.headline, *report.findings, *report.notes])


@pytest.fixture
def model(tiny):
    return ModelSide("tiny", tiny)


def test_the_measures_by_hand():
    found = difference(np.log([0.5, 0.3, 0.2]), np.log([0.25, 0.7, 0.05]))
    assert found.kl == pytest.approx(0.5 * math.log(2) + 0.3 * math.log(3 / 7) + 0.2 * math.log(4))
    assert found.total_variation == pytest.approx(0.4)
    assert (found.logit_gap, found.gap_token) == (pytest.approx(math.log(4)), 2)
    assert (found.rank_changes, found.tops) == (2, (0, 1))
    assert [(pair.token, pair.a.rank, pair.b.rank) for pair in found.pairs] == [(0, 1, 2), (1, 2, 1), (2, 3, 3)]


def test_a_token_that_rises_from_far_down_is_among_the_candidates():
    a = -np.arange(50.0)
    found = difference(a, np.where(np.arange(50) == 40, 1, a))
    assert (found.rank_changes, found.pairs[-1].token, found.pairs[-1].a.rank, found.pairs[-1].b.rank) == (
        10,
        40,
        41,
        1,
    )


def test_kl_is_infinite_only_where_b_rules_out_what_a_allows():
    whole, cut = np.zeros(2), np.array([0, -np.inf])
    assert (difference(whole, cut).kl, difference(cut, whole).kl) == (math.inf, pytest.approx(math.log(2)))
    # The probability of -2000 underflows, and its logarithm does not.
    assert difference(whole, np.array([0, -2000.0])).kl == pytest.approx(1000 - math.log(2))


@given(st.lists(st.tuples(st.floats(-50, 50), st.floats(-50, 50)), min_size=2, max_size=30), st.floats(-100, 100))
def test_kl_ignores_a_constant_and_obeys_pinskers_inequality(pairs, constant):
    a, b = np.array(pairs).T
    found = difference(a, b)
    assert difference(a, b + constant).kl == pytest.approx(found.kl, abs=1e-9)
    assert found.kl >= 2 * found.total_variation**2 - 1e-12


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("where", [(3, 299), 3], ids=["one token", "a whole row"])
@pytest.mark.parametrize("letter", "AB")
def test_a_broken_row_on_either_side_can_pass_no_limit(value, where, letter):
    broken = LOGITS.copy()
    broken[where] = value
    sides = [saved(broken), saved(LOGITS)]
    report = compared(*(sides if letter == "A" else reversed(sides)))
    assert [at.kl for at in report.compared] == [0] * 3 + [math.inf] + [0] * 15
    assert f"{letter} has NaN or +inf, or allows no token, at 1 position, first at position 3" in said(report)


@pytest.mark.parametrize(
    ("rows", "options", "positions"),
    [
        (slice(None), {}, range(19)),
        (slice(18, None), {}, [18]),
        (slice(4, 9), {"start": 4}, range(4, 9)),
        (slice(16, None), {"start": -3}, range(16, 19)),
    ],
)
def test_transformers_logits_line_up_with_the_model(model, rows, options, positions):
    report = compared(model, saved(LOGITS[rows]), IDS, **options)
    assert indexes(report) == list(positions)
    assert "to within float32 rounding" in said(report)


def test_a_greedy_loops_rows_carry_the_text_on(model, tiny):
    run = generate(tiny, IDS[:4], Settings(strategy="greedy"), 6)
    report = compared(model, saved(run.logits), IDS[:4], start=-1)
    assert (indexes(report), list(report.ids)) == (list(range(3, 9)), IDS[:4] + run.token_ids[:-1])
    assert report.max_logit_difference < 1e-3


@pytest.mark.parametrize("to_kind", [lambda logprobs: logprobs, np.exp], ids=["logprobs", "probs"])
def test_a_normalised_file_is_compared_as_log_probabilities(model, to_kind):
    logprobs = LOGITS - np.log(np.exp(LOGITS).sum(axis=1, keepdims=True))
    report = compared(model, saved(to_kind(logprobs), input_ids=IDS))
    assert report.max_logit_difference < 1e-3
    assert "logits are log-probabilities here" in said(report)


@pytest.mark.parametrize(
    ("values", "finding"),
    [
        (LOGITS + 5, "differ by a constant"),
        (np.roll(LOGITS, 1, axis=0), "one position later"),
        (np.roll(LOGITS, -1, axis=0), "one position earlier"),
        (np.where(np.arange(300) == 7, -np.inf, LOGITS), "KL is infinite at 19 positions"),
    ],
)
def test_a_known_pattern_is_named_and_no_other(model, values, finding):
    found = [each for each in compared(model, saved(values), IDS, start=0).findings if "first row" not in each]
    assert [finding in each for each in found] == [True]


@pytest.mark.parametrize(
    ("wrong", "finding"),
    [
        (slice(1, None), "match up to position 3, and first differ at position 4"),
        (slice(1, None), "the first decode step after the prompt"),
        (slice(5, None), "match up to position 7, and first differ at position 8"),
        (slice(0, 1), "Only the first row differs"),
    ],
)
def test_the_place_where_a_loop_goes_wrong_is_named(model, wrong, finding):
    rows = LOGITS[3:].copy()
    rows[wrong] *= 1.5
    (only,) = compared(model, saved(rows), IDS, start=3).findings
    assert finding in only


def test_logits_that_differ_everywhere_are_not_blamed_on_the_loop(model):
    (only,) = compared(model, saved(LOGITS[3:] * 1.5), IDS, start=3).findings
    assert only.startswith("B's logits are A's divided by 0.667")


def test_padding_is_left_out_with_a_note(model):
    report = compared(model, saved(np.pad(LOGITS, [(0, 0), (0, 20)], constant_values=-9)), IDS)
    assert report.max_logit_difference < 1e-3
    assert "last 20 ids of file are taken as padding" in said(report)


def test_two_files_are_compared_for_as_long_as_their_texts_agree():
    a, b = (saved(LOGITS[:5], prompt_ids=[1, 2], token_ids=[tokens]) for tokens in ([3, 4, 5, 6, 7], [3, 4, 9, 6, 7]))
    report = compared(a, b)
    assert indexes(report) == [1, 2, 3]
    assert "texts differ from token 4 on" in said(report)
    assert indexes(compared(a, saved(LOGITS[:5]))) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("file", "ids", "options", "message"),
    [
        (saved(LOGITS), [], {}, "holds no token ids. Give the prompt"),
        (saved(LOGITS), IDS, {"start": 19}, "from 0 to 18, not 19"),
        (saved(LOGITS), IDS, {"new_tokens": 2}, "positions are fixed"),
        (saved(LOGITS, input_ids=IDS), [IDS[0], 7], {}, "made from another text: its token 1"),
        (saved(LOGITS[:1], input_ids=[300]), [], {}, "has no token 300"),
        (saved(LOGITS[:1], prompt_ids=[], token_ids=[[5]]), [], {}, "holds no token ids"),
        (saved(LOGITS[:, :296]), IDS, {}, "different tokenizers"),
        (saved(LOGITS.ravel()), IDS, {}, "give it the shape -1,300"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_way_out(model, file, ids, options, message):
    with pytest.raises(PlaygroundError, match=message):
        comparison_of(model, file, ids, **options)


def test_two_files_that_do_not_fit_are_refused():
    with pytest.raises(PlaygroundError, match="19 positions and file has 5"):
        comparison_of(saved(LOGITS), saved(LOGITS[:5]))
    with pytest.raises(PlaygroundError, match="no position of one text in common"):
        comparison_of(*(saved(LOGITS[:1], prompt_ids=[1, last], token_ids=[[3]]) for last in (2, 9)))
    # SmolLM2's and GPT-2's, which are close enough to be mistaken for padding.
    with pytest.raises(PlaygroundError, match="different tokenizers"):
        comparison_of(saved(np.arange(49152.0)), saved(np.arange(50257.0)))


def test_different_tokenizers_are_refused_with_the_reason(smol, distilgpt2):
    with pytest.raises(PlaygroundError, match="different tokenizers: one has 49,152 tokens and the other 50,257"):
        comparison_of(ModelSide("a", smol), ModelSide("b", distilgpt2), [1])


@pytest.mark.parametrize("name", sorted(folder.name for folder in EXPORTS.iterdir()))
def test_a_cache_changes_nothing_or_the_model_says_that_it_has_none(loaded, name):
    opened = loaded(str(EXPORTS / name))
    sides = ModelSide("a", opened, with_cache), ModelSide("b", opened, without_cache)
    if name.endswith("no-cache") or name == "static-32":
        with pytest.raises(PlaygroundError, match="no usable KV cache"):
            compared(*sides, IDS)
    else:
        assert compared(*sides, IDS).max_logit_difference < 1e-3


def test_a_faulty_cache_shows_from_the_second_position(tiny, monkeypatch):
    context = type(tiny.start())
    feed = context.feed
    # Every call numbers its tokens from 0, as a loop does that forgets to add the cache's length.
    monkeypatch.setattr(context, "feed", lambda self, ids, **how: feed(self, ids, positions=range(len(ids)), **how))
    report = compared(ModelSide("a", tiny, with_cache), ModelSide("b", tiny, without_cache), IDS[:4])
    assert [at.logit_gap > 1e-3 for at in report.compared] == [False, True, True, True]


def test_new_tokens_are_as_greedy_ones_and_stop_at_the_end_of_the_context(model, tiny, loaded):
    report = compared(model, model, IDS[:3], new_tokens=5)
    assert list(report.ids) == IDS[:3] + generate(tiny, IDS[:3], Settings(strategy="greedy"), 5).token_ids
    assert "agree exactly" in said(report)
    short = ModelSide("short", loaded(str(EXPORTS / "static-32")))
    assert indexes(compared(short, short, (IDS * 2)[:30], new_tokens=9))[-1] == 31


@pytest.mark.parametrize(
    "settings",
    [
        (Settings(), Settings(temperature=0.9)),
        (Settings(top_k=3), Settings(top_k=3)),
        (Settings(strategy="greedy"), Settings(xtc_probability=0.5, xtc_threshold=0.01, repetition_penalty=2)),
        (Settings(max_length=7), Settings(top_p=0.99)),
        (Settings(), Settings(logit_bias={0: 5})),
    ],
)
@pytest.mark.filterwarnings("ignore:seed has no effect")
def test_each_sampler_writes_what_generate_does_with_that_seed(tiny, settings):
    report = compared(*(ModelSide("tiny", tiny, settings=each) for each in settings), IDS[:4], new_tokens=8, seed=5)
    a, b = (generate(tiny, IDS[:4], each.replace(seed=5), 8) for each in settings)
    assert report.written == [{"token_ids": run.token_ids, "text": run.text} for run in (a, b)]
    parting = next((3 + at for at, (x, y) in enumerate(zip(a.token_ids, b.token_ids, strict=False)) if x != y), None)
    assert report.first_draw_difference == parting


def test_samplers_are_compared_after_their_settings(tiny):
    sides = (ModelSide("tiny", tiny, settings=each) for each in (Settings(top_k=2), Settings()))
    probs = np.exp(LOGITS[-1]) / np.exp(LOGITS[-1]).sum()
    kept = np.sort(probs)[-2:].sum()
    found = compared(*sides, IDS, new_tokens=1).compared[0]
    assert (found.kl, found.total_variation) == pytest.approx((-math.log(kept), 1 - kept), abs=1e-3)
