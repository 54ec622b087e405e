"""The Doctor tab, by its routes and in a browser."""

import io
import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import EXPORTS, ROOT
from tests.ui.support import CLIENT, charted

RESPONSES = ROOT / "tests/servers/responses"


def saved(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


def send(server, data, **request):
    headers = {"content-type": "application/octet-stream"}
    url = f"{server.url}live/doctor/read"
    return CLIENT.post(url, params={"q": json.dumps(request)}, content=data, headers=headers).json()


def test_raw_floats_with_a_shape_at_a_chosen_batch_and_position(server):
    values = np.zeros((2, 3, 4), np.float32)
    values[1, 0] = np.log([1, 6, 2, 1]) + 3
    key = send(server, values.tobytes(), name="out.bin", shape="2,3,4")["key"]
    view = server.call("doctor/view", logits=key, batch=1, position=0, settings={"top_k": 2})["candidates"]
    assert list(charted(view, "sampler", by="label").items())[:2] == [
        ("#1", pytest.approx(0.75)),
        ("#2", pytest.approx(0.25)),
    ]


def test_the_output_may_cover_every_position_or_be_processed_logits(server):
    logits = send(server, b"[[2, 2], [2, 1]]")["key"]

    def pitfalls(output, **more):
        request = {"logits": logits, "output": send(server, output)["key"], "settings": {"temperature": 0.5}}
        return server.call("doctor/verdict", **request, **more)["pitfalls"]

    assert pitfalls(b"[[0.5, 0.5], [0.982, 0.018]]") == ["temperature-twice"]
    assert pitfalls(b"[[0.5, 0.5], [0.982, 0.018]]", position=0) == []
    assert pitfalls(b"[4, 0]", output_is="logits") == ["temperature-twice"]


def test_stacked_outputs_are_steps_of_one_text(server):
    view = server.call("doctor/view", logits=send(server, saved(np.arange(12.0).reshape(3, 1, 4)))["key"])
    assert (view["batch"]["count"], view["position"]) == (1, {"at": 2, "count": 3})


def test_a_list_is_judged_only_where_it_leaves_nothing_open(server):
    logits, survivors, top_few = (
        send(server, text)["key"] for text in (b"2 -5 1 0", b"0:0.731 2:0.269", b"0:0.6 2:0.2")
    )
    assert server.call("doctor/verdict", logits=logits, output=survivors, settings={"top_k": 2})["pitfalls"] == []
    assert "only some tokens" in server.refusal("doctor/verdict", logits=logits, output=top_few)
    assert "every token's logit" in server.refusal("doctor/verdict", logits=top_few, output=survivors)


def test_logits_of_some_tokens_leave_the_rest_unknown(server):
    view = server.call("doctor/view", logits=send(server, b"7042:17.25 260:16.5")["key"])
    assert view["candidates"]["rows"][-1]["text"] == "unlisted: model unknown, sampler unknown"


def test_a_right_output_printed_with_two_significant_digits_is_correct(server):
    logits = np.random.default_rng(0).normal(0, 3, 2000)
    weights = np.exp(logits / 0.7)
    output = " ".join(f"{prob:.2g}" for prob in weights / weights.sum())
    files = {"logits": send(server, saved(logits))["key"], "output": send(server, output.encode())["key"]}
    assert server.call("doctor/verdict", **files, settings={"temperature": 0.7})["verdict"] == "correct"
    assert server.call("doctor/verdict", **files, settings={"temperature": 0.8})["verdict"] != "correct"


def test_only_a_local_server_opens_a_tokenizer_by_path(server, hosted):
    path = str(EXPORTS / "safetensors-llama3")
    view = server.call("doctor/view", logits=send(server, b"1 2 3")["key"], tokenizer=path)
    assert "do not fit the tokenizer" in view["warnings"][0]
    assert "no model named" in hosted.refusal("doctor/view", logits=send(hosted, b"1 2 3")["key"], tokenizer=path)


def test_a_small_file_that_unpacks_to_too_much_is_refused(hosted):
    assert "too large" in send(hosted, saved(np.zeros(5_000_000, np.float32), np.savez_compressed))["error"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"position": 1}, "no position 1"),
        ({"history": "0, 3"}, "ids run from 0 to 2"),
        ({"history": "the cat"}, "whole numbers"),
        ({"settings": {"strategy": "beam"}}, "needs a model"),
        ({"top": 101}, "at most 100"),
    ],
)
def test_a_mistake_is_named(server, changes, cause):
    assert cause in server.refusal("doctor/view", logits=send(server, b"1 2 3")["key"], **changes)


class Doctor:
    def __init__(self, page, server):
        page.goto(f"{server.url}?tab=doctor")
        self.page, self.tab = page, page.locator(".lp.doctor")
        self.logits = self.tab.get_by_role("textbox", name="Your logits")
        self.output = self.tab.get_by_role("textbox", name="Your sampler's output")
        self.verdict = self.tab.get_by_test_id("verdict")
        self.best = self.tab.get_by_role("listbox").get_by_role("option").first
        expect(self.verdict).to_contain_text("1 bug found: top-p-softmax.")

    def set(self, name, value):
        box = self.tab.get_by_role("spinbutton", name=name)
        box.fill(str(value))
        box.press("Enter")

    def upload(self, name, data):
        self.tab.locator("input[type=file]").first.set_input_files({"name": name, "mimeType": "", "buffer": data})


@pytest.fixture
def doctor(page, server):
    return Doctor(page, server)


def test_the_examples_get_their_verdicts_and_a_verdict_leads_to_its_lesson(doctor):
    examples = doctor.tab.get_by_label("Examples")
    examples.select_option(index=4)
    expect(doctor.tab).to_contain_text("look softmaxed twice")
    doctor.set("position", 0)
    expect(doctor.best).to_have_accessible_name("#0: model 52.6%, sampler 52.6%")
    examples.select_option(index=3)
    expect(doctor.verdict).to_contain_text("top-k-off-by-one")
    examples.select_option(index=2)
    expect(doctor.verdict).to_contain_text("penalty-sign")
    doctor.tab.get_by_role("link", name="Open the lesson").click()
    expect(doctor.page.locator(".lp.learn h2").first).to_have_text("The penalty that rewards repeats")


def test_paste_slide_judge_copy_and_reload(doctor):
    doctor.logits.fill("tensor([2., 1.])")
    expect(doctor.output).to_have_value("")
    expect(doctor.tab.get_by_role("spinbutton", name="top_p")).to_have_value("1")  # The example's was 0.9.
    doctor.tab.get_by_role("slider", name="temperature").fill("0.5")
    expect(doctor.best).to_have_accessible_name("#0: model 73.1%, sampler 88.1%")
    for output, verdict in (
        ("0.881 0.119", "Correct"),
        ("0.123 0.877", "token 1 gets 0.877"),
        ("0.982 0.018", "twice"),
    ):
        doctor.output.fill(output)
        expect(doctor.verdict).to_contain_text(verdict)
    expect(doctor.tab.get_by_role("row", name="#0 88.1% 98.2%")).to_be_visible()
    code = doctor.tab.get_by_role("region", name="Code")
    expect(code).to_contain_text("0.5")
    doctor.tab.get_by_role("radio", name="C#").check()
    expect(code).to_contain_text("public static class Sampler")

    doctor.page.reload()
    expect(doctor.verdict).to_contain_text("temperature-twice")
    doctor.tab.get_by_label("Examples").select_option(index=2)
    doctor.page.get_by_role("button", name="Undo").click()
    expect(doctor.logits).to_have_value("tensor([2., 1.])")


def test_an_upload_shows_tokens_and_outlasts_the_servers_memory(doctor, server, smol):
    (house,) = smol.encode(" house")
    logits = np.full((1, 2, smol.vocab_size), -30, np.float32)
    logits[0, 1, [house, 5]] = np.log([3, 1]) + 2
    doctor.upload("<b>logits.npy", saved(logits))
    expect(doctor.tab).to_contain_text("<b>logits.npy")
    expect(doctor.best).to_have_accessible_name(f"#{house}: model 75.0%, sampler 75.0%")
    doctor.tab.get_by_role("combobox", name="tokenizer").select_option(index=1)
    expect(doctor.best).to_have_accessible_name("·house: model 75.0%, sampler 75.0%")

    for key, _ in server.services.memo.items():
        server.services.memo.pop(key)
    doctor.set("top_k", 1)
    expect(doctor.best).to_have_accessible_name("·house: model 75.0%, sampler 100%")


def test_what_cannot_be_read_says_why_and_can_be_put_right(doctor):
    doctor.logits.fill("tensor([1.5, 2.5, ..., 0.5])")
    expect(doctor.tab.get_by_role("alert")).to_contain_text("shortened")
    expect(doctor.tab.get_by_test_id("doctor-candidates")).to_be_hidden()
    doctor.upload("dump.bin", np.float32([0, 0, 2, 1]).tobytes())
    doctor.tab.get_by_text("How to read it").first.click()
    shape = doctor.tab.get_by_label("Shape").first
    shape.fill("2,2")
    shape.press("Enter")
    expect(doctor.tab).to_contain_text("logits for 2 tokens at 2 positions")
    doctor.tab.get_by_text("How to read it (set: shape)").click()
    doctor.upload("next.npy", saved(np.float32([0, 2, 1])))
    expect(doctor.tab).to_contain_text("logits for 3 tokens at 1 position")
    expect(shape).to_have_value("")


def test_a_response_is_a_strip_of_tokens_that_leads_to_each_positions_candidates(doctor):
    doctor.logits.fill((RESPONSES / "openai-chat.sse").read_text())
    expect(doctor.tab.get_by_test_id("token")).to_have_text(["·Paris", "."])
    candidates = doctor.tab.get_by_role("listbox", name="Candidates").get_by_role("option")
    expect(candidates.first).to_have_accessible_name(re.compile("·Paris: model 46.9%, sampler 46.9%"))
    expect(candidates.last).to_have_accessible_name(re.compile("unlisted: model 18.5%"))
    doctor.tab.get_by_role("listbox", name="The text").press("ArrowRight")
    expect(candidates.first).to_have_accessible_name(re.compile("model 53.7%"))
    doctor.set("temperature", 2)
    expect(doctor.tab).to_contain_text("estimate")


def test_history_and_drawn_ids_may_be_npy_files(doctor):
    doctor.logits.fill("4 3 -20")
    doctor.set("repetition_penalty", 2)
    files = doctor.tab.locator("input[type=file]")
    doctor.tab.locator("aside input[type=file]").set_input_files(
        {"name": "history.npy", "mimeType": "", "buffer": saved([[0, 2]])}
    )
    expect(doctor.best).to_have_accessible_name("#0: model 73.1%, sampler 26.9%")
    doctor.tab.get_by_label("The output is").select_option("tokens")
    files.nth(1).set_input_files({"name": "drawn.npy", "mimeType": "", "buffer": saved([0] * 730 + [1] * 270)})
    expect(doctor.verdict).to_contain_text("730 of 1,000 draws")


def test_what_is_out_of_date_is_dimmed_and_a_redraw_keeps_the_focus(doctor):
    held = []
    doctor.page.route("**/doctor/verdict", lambda route: held.append(route))
    with doctor.page.expect_request("**/doctor/verdict"):
        doctor.output.fill("0.3196 0.2088 0.2465 0 0.225 0 0 0")
        expect(doctor.verdict).to_have_attribute("aria-busy", "true")
    lesson = doctor.tab.get_by_role("link", name="Open the lesson")
    lesson.focus()
    expect(doctor.verdict).to_have_attribute("aria-busy", "true")
    held.pop().continue_()
    expect(doctor.verdict).not_to_have_attribute("aria-busy", "true")
    expect(lesson).to_be_focused()


def test_a_history_file_that_cannot_be_read_is_an_error_until_the_history_changes(doctor):
    doctor.tab.locator("aside input[type=file]").set_input_files({"name": "h.txt", "mimeType": "", "buffer": b"a cat"})
    doctor.set("top_k", 2)
    expect(doctor.verdict).not_to_have_attribute("aria-busy", "true")
    expect(doctor.tab.get_by_role("alert")).to_contain_text("h.txt was not used")
    doctor.tab.get_by_role("textbox", name="history").fill("0")
    expect(doctor.tab.get_by_role("alert")).to_have_count(0)


def test_it_fits_a_phone(new_page, server):
    doctor = Doctor(new_page(viewport={"width": 390, "height": 800}), server)
    assert doctor.page.evaluate("document.documentElement.scrollWidth") <= 390


def test_pointing_at_a_candidate_says_why_until_the_pointer_leaves(doctor):
    why = doctor.tab.locator(".why")
    doctor.tab.get_by_role("listbox", name="Candidates").get_by_role("option").last.hover()
    expect(why).to_contain_text("“#5” is cut by top-p 0.9")  # The example's lowest logit.
    doctor.page.mouse.move(0, 0)
    expect(why).to_be_empty()


@pytest.mark.parametrize(
    ("logits", "output"),
    [
        (b"2 1 0.5 -1 3", b"{4: 0.7311, 0: 0.2689}"),
        (b"2 1 0.5 -1 3", b'{"0": 0.2689, "4": 0.7311}'),
        (b"3 2 0.5 -1 1", b"{0: 0.7311, 1: 0.2689}"),
        (b"3 2 0.5 -1 1", b"{1: 0.2689, 0: 0.7311}"),
        (b"2 1 0 -1 3", b"[(4, 0.7311), (0, 0.2689)]"),
        (b"17.25 16.1 15.3 -1.7 18.25", b"{4: 0.7311, 0: 0.2689}"),
    ],
)
def test_an_output_that_lists_only_the_survivors(server, logits, output):
    files = {"logits": send(server, logits)["key"], "output": send(server, output)["key"]}
    assert server.call("doctor/verdict", **files, settings={"top_k": 2})["verdict"] == "correct"
    assert server.call("doctor/verdict", **files, settings={"top_k": 3})["pitfalls"] == ["top-k-off-by-one"]


def test_a_penalty_is_not_accused_on_log_probabilities_which_hide_the_logits_signs(server):
    # The sampler had the logits 2, 1, 0, and rightly halved the first.
    files = {
        "logits": send(server, b"-0.4076 -1.4076 -2.4076")["key"],
        "output": send(server, b"0.4223 0.4223 0.1554")["key"],
    }
    view = server.call("doctor/verdict", **files, settings={"repetition_penalty": 2}, history="0")
    assert view["verdict"] == "inconclusive" and "only log-probabilities are known" in view["summary"]
