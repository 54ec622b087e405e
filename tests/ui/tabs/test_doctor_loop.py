"""The Doctor tab's check of a decode loop."""

import io
import json
import re

import httpx
import numpy as np
from playwright.sync_api import expect


def test_ids_are_shown_beside_the_templates(server, smol):
    ids = ",".join(map(str, smol.encode("Hello", chat=True)[:-4]))
    view = server.call("doctor/loop", model="SmolLM2-135M-Instruct", ids=ids)
    assert "generation prompt" in view["findings"][0]["cause"]
    assert [row["expected_label"] for row in view["rows"][-4:]] == ["<|im_start|>", "ass", "istant", "↵"]
    assert "Give the prompt's ids" in server.refusal("doctor/loop", model="SmolLM2-135M-Instruct")


def test_a_saved_file_names_its_bug_and_leads_to_the_lesson(page, server, smol, tmp_path):
    prompt, context = smol.encode("The capital of France is"), smol.start()
    rows, ids = [context.feed(prompt).logits[0, -1]], list(prompt)
    for _ in range(2):
        ids.append(int(rows[-1].argmax()))
        rows.append(context.feed(ids[-1:], positions=[0]).logits[0, -1])
    (tmp_path / "steps.json").write_text(json.dumps({"input_ids": ids, "logits": np.array(rows).tolist()}))

    page.goto(f"{server.url}?tab=doctor")
    page.get_by_text("Check my decode loop").click()
    section, verdict = page.locator(".loop"), page.get_by_test_id("loop-verdict")
    section.get_by_label("Token ids that you fed").fill("504, 3575, 216")
    section.get_by_role("button", name="Check the loop").click()
    expect(verdict).to_contain_text("trailing-space")
    section.get_by_label("Token ids that you fed").fill("")
    expect(verdict).to_be_empty()

    section.locator("input[type=file]").set_input_files(tmp_path / "steps.json")
    section.get_by_role("button", name="Check the loop").click()
    expect(verdict).to_contain_text("wrong-position-ids")
    verdict.get_by_role("link", name="Open the lesson").click()
    expect(page.locator(".lp.learn").get_by_role("heading", name="Wrong position ids")).to_be_visible()


def checked(server, ids, rows, **fields):
    file = io.BytesIO()
    np.savez(file, input_ids=ids, logits=rows)
    headers = {"content-type": "application/octet-stream"}
    sent = httpx.post(
        f"{server.url}live/doctor/read", content=file.getvalue(), headers=headers, trust_env=False, timeout=120
    )
    view = server.call("doctor/loop", model="SmolLM2-135M-Instruct", logits=sent.json()["key"], **fields)
    assert not re.search(r"\b[AB]( has|'s|:)|--\w|chat=", json.dumps(view))
    return view


def test_a_right_loop_is_told_so_unless_it_saved_one_row(server, smol):
    ids = smol.encode("The capital of France is Paris")
    one, two = (checked(server, ids, smol.logits(ids)[-count:]) for count in (1, 2))
    assert (one["verdict"], two["verdict"]) == ("unknown", "correct") and "Your loop is right" in two["summary"]


def test_the_text_and_the_template_count_when_logits_are_given(server, smol):
    prompt = smol.encode("Hello", chat=True)
    ids = prompt + smol.encode("Hi there!")
    rows = smol.logits(ids)[-4:-1]
    assert checked(server, ids, rows, prompt="Hello", chat=True)["verdict"] == "correct"
    other = checked(server, ids, rows, prompt="Goodbye", chat=True)
    assert other["verdict"] != "correct" and any(row and row["fed"] != row["expected"] for row in other["rows"])
    assert "you said that the prompt is plain text" in checked(server, ids, rows, chat=False)["summary"]


def test_rows_that_no_bug_explains_are_still_a_bug(server, smol):
    ids = smol.encode("The capital of France is Paris.")
    rows = smol.logits(ids)[-3:-1]
    rows[1] = np.nan
    view = checked(server, ids, rows)
    assert view["verdict"] == "bug" and "Row 2" in view["summary"]
