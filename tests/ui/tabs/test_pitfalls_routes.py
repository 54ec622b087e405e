"""The Learn tab's routes, over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from playground.lessons.pitfalls import PITFALLS, SAMPLER_BUGS, faulty_hooks
from playground.lessons.pitfalls.loop import MAX_PROMPT_TOKENS, Loop
from playground.serving.hosting import HOSTED_LIMITS
from playground.ui.tabs.learn.pitfalls import SetupRequest, texts
from tests.lessons.pitfalls.support import WITHOUT_A_SOURCE
from tests.models.encoder_decoder.support import SAMPLES
from tests.support import EXPORTS, MODELS, SMOL
from tests.ui.support import serving

MODEL = "SmolLM2-135M-Instruct"
ROUTES = ["pitfalls/compare", "pitfalls/texts"]


def compare(server, lesson, model=MODEL, **choices):
    return server.call("pitfalls/compare", lesson=lesson, model=model, **choices)


def headline(answer):
    """As it is before the texts are written."""
    return answer["headlines"]["unwritten"]


def bars(side):
    return side["figure"]["data"][0]["x"]


@pytest.fixture
def calls(monkeypatch):
    """The name of each call in which a lesson goes to the model."""
    made = []

    def counted(method):
        return lambda *arguments: made.append(method.__name__) or method(*arguments)

    for method in (Loop.read, Loop.stream):
        monkeypatch.setattr(Loop, method.__name__, counted(method))
    return made


def test_the_contents_list_every_lesson_once(server):
    contents = server.call("pitfalls/contents")
    reference = [entry for group in contents["reference"].values() for entry in group]
    assert [len(part) for part in (contents["basics"], contents["course"], reference)] == [8, 8, len(PITFALLS) - 8]
    assert {entry["id"] for entry in contents["course"] + reference} == set(PITFALLS)


def test_a_lesson_comes_with_its_prose_its_code_and_its_report(server):
    lesson = server.call("pitfalls/lesson", lesson="penalty-sign")
    (variant,) = lesson["variants"]
    assert "<em>more</em>" in lesson["question"]["text"] and lesson["question"]["right"] == [2]
    assert ["+", "    if logit < 0:"] in variant["diff"] and "def test_penalty_sign():" in variant["probe"]
    assert lesson["report"] == "https://github.com/huggingface/transformers/issues/2302"


def test_explore_can_switch_on_the_very_variant_of_any_sampler_bug_and_nothing_else(server):
    for name, pitfall in PITFALLS.items():
        variants = server.call("pitfalls/lesson", lesson=name)["variants"]
        for sent, variant in zip(variants, pitfall.taught_variants, strict=True):
            assert (sent["explore"] is not None) == (name in SAMPLER_BUGS)
            if sent["explore"]:
                (bug,) = sent["explore"]["bugs"]
                assert pitfall.variant_ids.get(bug, pitfall.variants[0]) is variant and faulty_hooks([bug])


def test_the_opening_table_holds_the_values_from_transformers(server):
    case = next(case for case in MODELS[SMOL] if case["prompt"] == "This is a test")
    table = compare(server, "double-softmax", prompt=case["prompt"], amount=3)["table"]
    tokens, *columns = zip(*table["rows"], strict=True)
    assert tokens == ("This", "·is", "·a", "·test") and table["header"][table["marked_column"]] == "3×"
    for column, expected in zip(columns[:4], case["max_after_n_softmaxes"], strict=True):
        assert list(map(float, column)) == pytest.approx(expected, rel=2e-3)


def test_the_opening_bars_go_from_logits_through_probabilities_to_the_line(server):
    case = next(case for case in MODELS[SMOL] if case["prompt"] == "This is a test")
    answers = [compare(server, "double-softmax", prompt=case["prompt"], amount=amount) for amount in range(5)]
    sides = [answer["sides"][1] for answer in answers]
    assert [bars(side)[0] for side in sides[:4]] == pytest.approx([29.617, 0.4247, 3.111e-5, 1 / 49152], rel=1e-3)
    assert bars(sides[4]) == pytest.approx([sides[4]["figure"]["layout"]["shapes"][0]["x0"]] * 9)
    assert [side["is_right"] for side in sides] == [False, True, False, False, False]
    assert [answer["hidden"] for answer in answers] == [None] * 5 and headline(answers[1])["figure"] == "0%"
    assert headline(answers[2])["figure"] == "0.0031%" and "down from 42.5%" in headline(answers[2])["sentences"]


def test_a_charts_rows_add_up_to_one_and_the_others_do_not_set_its_scale(server):
    right, wrong = compare(server, "temperature-order")["sides"]
    layout = right["figure"]["layout"]
    assert [sum(bars(right)), sum(bars(wrong))] == pytest.approx([1, 1])
    assert layout["xaxis"]["range"] == wrong["figure"]["layout"]["xaxis"]["range"]
    assert max(bars(wrong)) < layout["xaxis"]["range"][1] < bars(right)[-1]
    assert layout["annotations"][0]["text"] == f"{bars(right)[-1]:.1%}, off the scale"


def test_nan_is_shown_as_such(server):
    answer = compare(server, "temperature-zero")
    assert headline(answer)["figure"] == "100%" and set(answer["sides"][1]["figure"]["data"][0]["text"]) == {"NaN"}


def test_sliders_never_run_the_model(server, calls):
    compare(server, "top-p-softmax")  # Where nothing shows, the lesson's own prompt is tried too.
    calls.clear()
    shares = {
        headline(compare(server, "top-p-softmax", prompt="Sliders are", settings={"top_p": p}))["figure"]
        for p in (0.5, 0.9, 1)
    }
    assert len(shares) == 3 and calls == ["read"]


def test_a_class_that_asks_at_once_shares_one_pair_of_texts(server, calls):
    request = {"lesson": "argmax-after-top-k", "model": MODEL, "prompt": "Thirty laptops"}
    with ThreadPoolExecutor(8) as laptops:
        answers = list(laptops.map(lambda _: server.items("pitfalls/texts", **request), range(8)))
    whole = answers[0][-2:]
    assert calls == ["stream", "stream"] and all(answer[-2:] == whole for answer in answers)
    assert [(text["side"], text["prompt"]) for text in whole] == [(0, "Thirty laptops"), (1, "Thirty laptops")]


def test_both_texts_grow_a_token_at_a_time_and_stop_when_nobody_reads_on(server, monkeypatch):
    passes, forward = [], Loop.forward
    monkeypatch.setattr(Loop, "forward", lambda *arguments: passes.append(1) or forward(*arguments))
    items = texts(SetupRequest(lesson="top-p-softmax", model=MODEL, prompt="A visitor who leaves"), server.services)
    first = list(islice(items, 6))
    items.close()
    assert [(item["side"], item["done"]) for item in first] == [(0, False), (1, False)] * 3
    assert first[0]["written"] == "" != first[2]["written"] and first[4]["written"].startswith(first[2]["written"])
    assert len(passes) == 4


def test_an_answer_that_has_not_ended_is_not_charted_as_its_end(server):
    answer = compare(server, "missed-eos", prompt="Why is the sky blue?")
    assert answer.keys() == {"hidden"} and answer["hidden"]["choices"]["prompt"] == "Hi!"


def test_a_model_that_hides_a_bug_says_why_and_the_one_on_offer_shows_it(server):
    hidden = compare(server, "penalty-sign")["hidden"]
    assert (hidden["by"], hidden["offer"]) == ("model", "distilgpt2") and "negative logits" in hidden["why"]
    shown = compare(server, "penalty-sign", hidden["offer"])
    assert shown["hidden"] is None and headline(shown)["figure"] == ">99.9%"


def test_a_hosted_server_does_not_offer_a_model_that_it_lacks_and_the_bug_can_still_be_seen(hosted):
    hidden = compare(hosted, "penalty-sign")["hidden"]
    assert hidden["offer"] is None and "distilgpt2 shows it, but is not offered here" in hidden["why"]
    shown = compare(hosted, "penalty-sign", amount=-100)
    assert shown["hidden"] is None and headline(shown)["figure"] != "0%"


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("model", ["distilgpt2", str(EXPORTS / "safetensors-gpt2")])
def test_a_hosted_server_opens_no_model_outside_its_list(hosted, route, model):
    assert "has no model named" in hosted.refusal(route, lesson="penalty-sign", model=model)


def test_the_lessons_own_limits_are_within_the_hosted_ones():
    assert HOSTED_LIMITS.prompt_tokens >= MAX_PROMPT_TOKENS
    assert HOSTED_LIMITS.new_tokens >= max(pitfall.lesson.new_tokens for pitfall in PITFALLS.values())


@pytest.mark.parametrize("route", ROUTES)
def test_every_lesson_refuses_a_prompt_past_the_limit(hosted, route):
    for name in WITHOUT_A_SOURCE:
        assert f"this lesson reads {64 if name == 'text-fed-again' else 512}. Shorten it." in hosted.refusal(
            route, lesson=name, model=MODEL, prompt=" a" * 513
        )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"lesson": "double-sofmax"}, "Did you mean double-softmax?"),
        ({"lesson": "../../README"}, "There is no lesson"),
        ({"prompt": "a" * 20_001}, "20,001 characters"),
        ({"amount": 10**9}, "from 0 to 4"),
        ({"variant": "other"}, "variant must be"),
        ({"settings": {"num_beams": 64}}, "no setting 'num_beams'"),
        ({"settings": {"seed": "seven"}}, "seed must be"),
        ({"new_tokens": 10_000}, "new_tokens"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(hosted, route, choices, message):
    assert message in hosted.refusal(route, **{"lesson": "double-softmax", "model": MODEL, **choices})


@pytest.mark.parametrize("prompt", ["", " ", "\n", "<|im_end|>", "🍋"])
def test_every_lesson_charts_an_odd_prompt(server, prompt):
    for name in set(WITHOUT_A_SOURCE) - {"missed-eos"}:  # That one writes a whole answer first.
        assert len(compare(server, name, "distilgpt2", prompt=prompt)["sides"]) == 2


def test_every_slider_can_go_to_both_of_its_ends(server):
    specs = server.call("shell/config")["specs"]
    for name, pitfall in WITHOUT_A_SOURCE.items():
        dial = pitfall.lesson.dial
        moves = [{"settings": {key: end}} for key in pitfall.lesson.sliders for end in specs[key]["slider"][:2]]
        for move in moves + ([{"amount": dial.low}, {"amount": dial.high}] if dial else []):
            for side in compare(server, name, **move)["sides"]:
                assert None not in bars(side) + side["figure"]["layout"]["xaxis"]["range"], (name, move)


def test_the_lesson_on_the_start_token_reads_its_prompt_as_a_source():
    with serving(str(SAMPLES / "t5-merged"), hosted=True) as server:
        request = {"lesson": "wrong-start-token", "model": "t5-merged"}
        assert [row[1] for row in server.call("pitfalls/compare", **request)["table"]["rows"]] == ["1", "1"]
        for route in ROUTES:
            assert "this lesson reads 512" in server.refusal(route, **request, prompt=" a" * 513)
            assert "The source is empty" in server.refusal(route, **request, prompt=" ")


def test_a_server_with_no_translation_model_says_where_to_see_that_lesson():
    with serving(str(EXPORTS / "static-32"), hosted=True) as server:
        hidden = compare(server, "wrong-start-token", "static-32")["hidden"]
        assert hidden["offer"] is None and "t5-small shows it, but is not offered here" in hidden["why"]
        assert hidden["why"].endswith("on your own machine, and run `logit-playground serve --model t5-small`.")


def test_a_model_that_cannot_run_a_lesson_says_so_and_writes_nothing():
    with serving(str(EXPORTS / "static-32"), hosted=True) as server:
        answer = compare(server, "wrong-position-ids", "static-32")
        assert "sides" not in answer and "cannot run the lesson" in answer["hidden"]["why"]
        assert server.items("pitfalls/texts", lesson="wrong-position-ids", model="static-32") == []
