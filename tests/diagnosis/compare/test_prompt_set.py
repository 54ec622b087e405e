"""Two models' replies to a set of prompts."""

import math
import re

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings, compare, generate
from playground.diagnosis.compare.prompt_set.results import mean_interval
from tests.stand_in import StandIn, refusal
from tests.support import EXPORTS, REFERENCE

PROMPTS = ["the cat sat on the mat and", "a", "the dog ran", "the cat"]
GREEDY = Settings(temperature=0)
#: The probabilities of a, b and c after each letter. The sides part closely after a, and clearly after b.
OF_A = {"a": [0.1, 0.44, 0.46], "b": [0.9, 0.05, 0.05], "c": [0.1, 0.1, 0.8]}
OF_B = {"a": [0.1, 0.46, 0.44], "b": [0.2, 0.1, 0.7], "c": [0.1, 0.1, 0.8]}
CASES = [{"prompt": "c", "expect": "cc"}, {"prompt": "b", "expect": "b|a"}, {"prompt": "a", "expect": "b"}]


def table_model(probs, letters="abc"):
    rows = [[probs[last]["abc".index(letter)] for letter in letters] for last in letters]
    return playground.load(lambda ids: np.log(rows[ids[-1]]), tokenizer=list(letters))


def kl(p, q):
    return float(np.sum(np.multiply(p, np.log(np.divide(p, q)))))


def texts(report):
    return [(case["text_a"], case["text_b"]) for case in report.cases]


def greedy(a, b, prompts, steps, **options):
    return [tuple(generate(model, each, GREEDY, steps, **options).text for model in (a, b)) for each in prompts]


@pytest.fixture(scope="module")
def by_hand():
    return compare(table_model(OF_A), table_model(OF_B), prompts=CASES, max_new_tokens=2)


def test_the_totals_follow_as_reply_and_leave_out_the_prompt(by_hand):
    after_a, after_b = (kl(OF_A[last], OF_B[last]) for last in "ab")
    kls = [0, 0, after_b, after_a, after_a, 0]
    assert texts(by_hand) == [("cc", "cc"), ("ac", "cc"), ("cc", "bc")]
    assert (by_hand.changed, by_hand.top_agreement, by_hand.tokens) == (2 / 3, 3 / 6, 6)
    assert [by_hand.mean_kl, by_hand.p99_kl] == pytest.approx([np.mean(kls), np.percentile(kls, 99)], rel=1e-5)


def test_a_close_choice_is_told_from_a_clear_one_and_a_broken_case_comes_first(by_hand):
    same, clear, close = (case["parting"] for case in by_hand.cases)
    assert (same, clear["close"], close["close"]) == (None, False, True)
    assert [clear["margin"], close["margin"]] == pytest.approx([math.log(0.9 / 0.05), math.log(0.46 / 0.44)], rel=1e-4)
    assert [(case["passed_a"], case["passed_b"]) for case in by_hand.cases] == [
        (True, True),
        (True, False),
        (False, True),
    ]
    assert (by_hand.worst_cases, by_hand.broken, by_hand.verdict, bool(by_hand)) == ([2, 3, 1], 1, "differ", False)
    assert str(by_hand).startswith("B fails 1 case that A passes. 2 of 3 replies changed.\n")


@pytest.mark.parametrize(
    ("name", "passing", "failing"),
    [("max_broken", 1, 0), ("max_changed", 2 / 3, 0.66), ("max_mean_kl", 0.2, 0.19), ("max_kl", 1.19, 1.18)],
)
def test_each_gate_on_both_sides_of_its_limit(by_hand, name, passing, failing):
    assert (by_hand.passes(**{name: passing}), by_hand.passes(**{name: failing})) == (True, False)


def test_a_parting_gives_both_tokens_under_both_sides(by_hand):
    parting = by_hand.cases[1]["parting"]
    assert parting["a"] == pytest.approx({"token": "a", "prob_a": 0.9, "prob_b": 0.2})
    assert parting["b"] == pytest.approx({"token": "c", "prob_a": 0.05, "prob_b": 0.7})


def test_the_margin_is_exact_when_b_writes_a_token_that_a_finds_unlikely():
    logits, letters = -np.arange(15.0), list("abcdefghijklmno")
    a, b = (playground.load(lambda ids, row=row: row, tokenizer=letters) for row in (logits, logits[::-1]))
    parting = compare(a, b, prompts=["a"], max_new_tokens=1).cases[0]["parting"]
    assert (parting["b"]["token"], parting["margin"], parting["margin_is_lower_bound"]) == (
        "o",
        pytest.approx(14),
        False,
    )


def test_no_case_can_break_if_a_passes_none():
    report = compare(table_model(OF_A), table_model(OF_B), prompts=[{"prompt": "c", "expect": "z"}])
    assert (report.passes(max_broken=0), report.passes(max_changed=0)) == (False, True)


def test_the_interval_is_students_over_the_cases():
    # Five cases of one token: the mean is 3, the standard error 0.7071, and t with four degrees of freedom 2.776.
    assert mean_interval([np.array([value]) for value in range(1, 6)]) == pytest.approx((1.037, 4.963), abs=5e-3)
    assert mean_interval([np.full(50, value) for value in range(1, 6)]) == pytest.approx((1.037, 4.963), abs=5e-3)


@pytest.mark.parametrize("other", ["safetensors-qwen2", "optimum-past"])
def test_replies_are_those_of_generate_and_kl_is_that_of_one_pass(tiny, loaded, other):
    b = loaded(str(EXPORTS / other))
    report = compare(tiny, b, prompts=PROMPTS, max_new_tokens=6)
    assert texts(report) == greedy(tiny, b, PROMPTS, 6)
    for prompt, case in zip(PROMPTS, report.cases, strict=True):
        run = generate(tiny, prompt, GREEDY, 6)
        rows = (model.logits(model.encode(prompt) + run.token_ids[:-1])[-len(run.token_ids) :] for model in (tiny, b))
        p, q = (np.exp(each) / np.exp(each).sum(axis=1, keepdims=True) for each in rows)
        assert case["mean_kl"] == pytest.approx(kl(p, q) / len(p), rel=1e-3)


def test_a_model_agrees_with_its_export(loaded):
    report = compare(*(loaded(str(EXPORTS / name)) for name in ("safetensors-gpt2", "optimum-merged")), prompts=PROMPTS)
    assert (report.verdict, bool(report), report.changed) == ("agree", True, 0)


def test_the_same_replies_do_not_hide_other_probabilities():
    report = compare(table_model(OF_A), table_model(OF_A | {"c": [0.2, 0.2, 0.6]}), prompts=["c"])
    assert (report.headline, bool(report)) == ("The reply is the same, though the probabilities differ.", False)


def test_with_another_tokenizer_only_the_texts_are_compared():
    a = table_model(OF_A)
    report = compare(a, table_model(OF_B, "cab"), prompts=CASES, max_new_tokens=2)
    assert (texts(report), report.mean_kl) == ([("cc", "cc"), ("ac", "cc"), ("cc", "bc")], None)
    assert [case["parting"] and case["parting"]["close"] for case in report.cases] == [None, False, True]
    assert (report.passes(max_changed=0.7), report.passes(max_mean_kl=100)) == (True, False)
    assert compare(a, table_model(OF_A, "cab"), prompts=CASES).verdict == "unknown"


def test_nan_is_a_fault_that_fails_any_gate():
    b = playground.load(lambda ids: np.full(3, np.nan) if ids[-1] == 1 else np.log(OF_A["c"]), tokenizer=list("abc"))
    report = compare(table_model(OF_A), b, prompts=["c", "b"], max_new_tokens=2)
    assert report.faults == ["B has NaN or +inf, or allows no token, in 1 case, first at line 2."]
    assert (report.mean_kl, report.passes(max_changed=1)) == (math.inf, False)


def test_each_side_of_two_encoder_decoders_reads_the_source(loaded):
    model = loaded(str(REFERENCE / "encoder-decoders" / "t5-merged"))
    report = compare(model, model, prompts=PROMPTS, max_new_tokens=4)
    assert (texts(report), report.max_kl) == (greedy(model, model, PROMPTS, 4), 0)


def test_a_servers_top_tokens_can_pass_a_gate_on_replies_but_not_on_kl(tiny):
    with StandIn(tiny) as server:
        report = compare(
            tiny, server.url, prompts=PROMPTS[2:], max_new_tokens=3, tokenizer=EXPORTS / "safetensors-llama3"
        )
    assert (texts(report), report.lower_bound, report.verdict) == (greedy(tiny, tiny, PROMPTS[2:], 3), True, "unknown")
    assert (report.passes(max_changed=0), report.passes(max_mean_kl=1)) == (True, False)


def test_a_failing_server_keeps_the_finished_cases_and_passes_no_gate(tiny):
    def progress(_, fraction):
        if fraction == 0.5:
            server.faults.append(refusal(401, "The key has expired."))

    with StandIn(tiny) as server, pytest.raises(PlaygroundError, match="Line 3: ") as raised:
        compare(tiny, server.url, prompts=PROMPTS, max_new_tokens=2, progress=progress)
    report = raised.value.result
    assert ([case["line"] for case in report.cases], report.complete, report.passes(max_changed=1)) == (
        [1, 2],
        False,
        False,
    )
    assert report.headline.startswith("Unfinished, after 2 of 4 cases")


def test_the_report_leads_with_the_verdict_marks_the_token_and_keeps_text_as_text(tmp_path):
    hostile = ["<script>alert(1)</script>", "{{7*7}}", "</details><img src=x>"]
    a, b = (
        playground.load(lambda ids, p=probs: np.log(p["abc"[ids[-1]]]), tokenizer=hostile) for probs in (OF_A, OF_B)
    )
    cases = [hostile[2], {"prompt": hostile[1], "expect": "<script>"}]
    compare(a, b, prompts=cases, max_new_tokens=2).save_report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    assert not re.search("<script|<img", html)
    assert re.findall(r'<h1>B fails 1 case|id="line-\d"', html) == ["<h1>B fails 1 case", 'id="line-2"', 'id="line-1"']
    assert re.findall("<mark>(.*?)</mark>", html) == [
        "&lt;script&gt;alert(1)&lt;/script&gt;",
        "&lt;/details&gt;&lt;img src=x&gt;",
    ]


def test_a_reply_that_could_not_be_finished_is_neither_changed_nor_broken():
    b = playground.load(lambda ids: np.full(3, np.nan) if ids[-1] == 1 else np.log(OF_A["c"]), tokenizer=list("abc"))
    report = compare(table_model(OF_A), b, prompts=[{"prompt": "b", "expect": "a"}], max_new_tokens=2)
    (case,) = report.cases
    assert (case["text_b"], case["passed_b"], case["parting"], report.changed, report.broken) == ("", None, None, 0, 0)
    assert report.headline.endswith("No reply is seen to change, but 1 case of 1 could not be finished.")


def test_a_reply_in_smaller_tokens_is_said_to_be_only_cut_off_sooner():
    a, b = (playground.load(lambda ids: np.log([0.1, 0.9]), tokenizer=["a", each]) for each in (" b", " b b"))
    report = compare(a, b, prompts=["a"], max_new_tokens=2)
    assert (texts(report), report.cases[0]["parting"]) == ([(" b b", " b b b b")], None)
    assert "In 1 case the only change is that the limit on new tokens cuts one reply off sooner." in report.findings
