"""Conversations in Explore: its routes, and the page in Chromium."""

import json

import pytest
from playwright.sync_api import expect

import playground
from playground.models.tokenization.chat_template import ChatTemplate
from tests.support import REFERENCE, SAMPLES
from tests.ui.explore_page import Explore

CHAT = json.loads((REFERENCE / "chat.json").read_text(encoding="utf-8"))
END_OF_TURN = 2


@pytest.mark.parametrize("template", CHAT["templates"])
def test_an_answer_gives_transformers_ids_even_if_the_template_rewrites_the_reply(template, server, monkeypatch):
    name = server.services.models.default
    model = server.services.model(name)
    if source := CHAT["templates"][template]:
        monkeypatch.setattr(model.tokenizer, "_template", ChatTemplate(source, {}))
    case = [case for case in CHAT["cases"] if case["template"] == template][2]
    system, question, reply, answer = (message["content"] for message in case["messages"])
    first = server.call("explore/prompt", model=name, text=question, chat=True, system=system)
    ids = [*first["ids"], *model.encode(reply), END_OF_TURN]
    text = {"model": name, "ids": ids, "prompt_length": len(first["ids"])}
    assert server.call("explore/text", **text, start=first["turns"][-1]["start"])["message"] == reply
    second = server.call("explore/converse", **text, messages=case["messages"], is_answer=True)
    assert second["ids"] == case["ids"]
    found = [model.decode(second["ids"][turn["start"] : turn["end"]]) for turn in second["turns"]]
    if source:
        assert found == [system, question.strip(), "Red.", answer, ""]
        assert second["kept"] == len(first["ids"])
        assert "rewrote" in second["notes"][0]
    else:
        assert [each.strip() for each in found] == [system, question.strip(), reply, answer, ""]
        assert (second["kept"], second["notes"]) == (len(ids), [])


def test_a_message_that_repeats_the_templates_words_is_found_in_its_own_place(server):
    read = server.call("explore/prompt", model=server.services.models.default, text="user", chat=True, system="system")
    # <|im_start|> system \n system <|im_end|> \n <|im_start|> user \n user <|im_end|> \n <|im_start|> ass istant \n
    assert [(turn["start"], turn["end"]) for turn in read["turns"]] == [(3, 4), (9, 10), (16, 16)]


def test_search_and_compare_read_a_chat_prompt_through_the_template(server):
    case = CHAT["cases"][0]
    prompt = {"model": server.services.models.default, "prompt": case["messages"][0]["content"], "chat": True}
    beams = server.call("search/beams", search=prompt | {"settings": {"strategy": "beam", "num_beams": 2}, "steps": 1})
    compared = server.call("compare/samplers", **prompt, new_tokens=1, seed=1, settings=[{}, {"top_k": 1}])
    assert beams["prompt_ids"] == compared["prompt_ids"] == case["ids"]


def test_a_chats_sentences_and_share_row_are_in_view_on_a_laptop_and_a_projector(page, server):
    explore = Explore(page, server.url)
    page.get_by_role("radio", name="chat").check()
    expect(page.locator(".transcript")).to_contain_text("assistant")
    sentences = page.locator(".explore .why")
    expect(explore.tokens.filter(visible=True).last).to_have_text("·of")
    for element in (sentences, explore.button("Share link")):
        expect(element).to_be_in_viewport(ratio=0.99)
    explore.button("Present").click()
    expect(sentences).to_be_in_viewport(ratio=0.99)


def test_a_conversation_is_stepped_answered_branched_and_shared(page, server, smol):
    explore = Explore(page, server.url)
    box, shown = page.get_by_label("Your answer"), explore.tokens.filter(visible=True)
    whole, folds = page.get_by_label("The text so far"), page.locator(".strip .fold")
    expect(box).to_be_hidden()
    page.get_by_role("radio", name="chat").check()
    page.get_by_label("System message").fill("Be brief.")
    page.get_by_label("Begin the reply").fill("Two plus two is")
    explore.type("What is 2+2?")
    expect(folds).to_have_text(["system", "user", "assistant"])
    expect(shown).to_have_count(14)
    explore.button("All off").click()
    explore.slide("temperature", 0)
    explore.button("Run 20").click()
    expect(explore.status).to_have_text("The model wrote its end-of-text token.")

    greedy = playground.Settings(temperature=0)
    turns = [("system", "Be brief."), ("user", "What is 2+2?"), ("assistant", "Two plus two is")]
    messages = [{"role": role, "content": content} for role, content in turns]
    messages[-1]["content"] += playground.generate(smol, messages, greedy).text
    messages.append({"role": "user", "content": "And 3+3?"})
    first_reply = explore.tokens.count()
    box.fill("And 3+3?")
    box.press("Enter")
    expect(explore.button("Step")).to_be_focused()
    page.keyboard.press("b")  # It takes the whole answer back.
    expect(explore.tokens).to_have_count(first_reply)
    expect(box).to_have_value("And 3+3?")
    box.press("Enter")
    expect(explore.button("Step")).to_be_focused()
    page.keyboard.type("sss")
    expected = smol.decode(smol.encode(messages)) + playground.generate(smol, messages, greedy, 3).text
    expect(whole).to_have_text(expected)

    link, saved = explore.share(), explore.download("Save run")
    assert "#run=4." in link
    assert json.loads(saved)["version"] == 4
    assert b"And 3+3?" in explore.download("HTML")
    folds.first.click()
    expect(shown).to_have_count(explore.tokens.count())
    page.get_by_label("template tokens").uncheck()

    # A branch in the user's own first message is answered by the model.
    shown.nth(6).click()
    page.keyboard.press("2")
    explore.button("Get the reply").click()
    expect(folds).to_have_text(["system", "user", "assistant"])
    page.evaluate("link => location.hash = link", link[link.index("#") :])
    expect(whole).to_have_text(expected)
    expect(folds).to_have_text(["system", "user", "assistant", "user", "assistant"])

    # Version 1 knew no turns, yet its chats can be answered.
    old = json.loads((SAMPLES / "run-v2.json").read_bytes())
    ids = smol.encode("Hi", chat=True)
    nodes = [{"id": token, "parent": index - 1, "how": "prompt"} for index, token in enumerate(ids)]
    old |= {"version": 1, "prompt": {"text": "Hi", "chat": True}, "nodes": nodes, "leaf": len(ids) - 1, "selected": 24}
    del old["conversations"]
    explore.open_run(json.dumps(old).encode())
    expect(shown).to_have_text(["Hi"])
    expect(page.get_by_label("System message")).to_have_value("")
    expect(box).to_be_enabled()


def test_a_constraint_on_the_second_reply_leaves_the_first_alone_and_survives_a_link(page, new_page, server):
    explore = Explore(page, server.url)
    page.get_by_role("radio", name="chat").check()
    explore.type("Say hello.")
    expect(page.locator(".strip")).to_contain_text("Say·hello.")
    explore.step(3)
    in_first_reply = explore.tokens.count() - 1
    page.get_by_label("Your answer").fill("Is the sky blue?")
    page.get_by_label("Your answer").press("Enter")
    expect(explore.button("Step")).to_be_focused()
    control = page.locator("details.constraint:visible")
    control.locator("> summary").click()
    control.get_by_label("kind of constraint").select_option("regex")
    control.get_by_role("textbox").fill("#1")
    explore.button("Apply").click()
    expect(page.locator(".mask-line")).to_contain_text("The regex allows")
    explore.step()
    expect(explore.tokens.last).to_have_text("#")

    for each in (explore, Explore(new_page(), explore.share())):
        with each.page.expect_response(
            lambda it: it.url.endswith("explore/view") and "regex" not in it.request.post_data
        ):
            each.tokens.nth(in_first_reply).click()
        expect(each.page.locator(".explore")).to_contain_text("The constraint applies to the new text")
        expect(each.page.locator(".explore")).not_to_contain_text("breaks the regex")


def test_editing_a_turn_keeps_the_later_ones_on_a_branch_and_other_tabs_take_the_conversation(page, server, smol):
    explore = Explore(page, server.url)
    words, prompt = page.locator(".transcript .words"), page.get_by_role("textbox", name="Prompt")
    page.get_by_role("radio", name="chat").check()
    page.get_by_label("Begin the reply").fill("Red.")
    explore.type("Name a colour.")
    expect(words).to_have_text(["Name a colour.", "Red."])
    page.get_by_label("Your answer").fill("And a fruit?")
    page.get_by_label("Your answer").press("Enter")
    expect(words).to_have_count(4)
    explore.unfold("Force your own text")
    page.get_by_label("Text to force").fill("An apple")
    explore.button("Force text").click()
    expect(words.last).to_have_text("An apple")

    explore.button("Edit").first.click()
    page.keyboard.press("Control+a")
    page.keyboard.type("Name any colour.\n")
    turns = ["Name any colour.", "Red.", "And a fruit?", "An apple"]
    expect(words).to_have_text(turns)
    expect(prompt).to_have_value(turns[0])
    expect(explore.button("Edit").first).to_be_focused()
    messages = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(turns)]
    expect(page.get_by_label("The text so far")).to_have_text(smol.decode(smol.encode(messages)))

    explore.unfold("Constraint")
    explore.button("Three cities").click()
    expect(page.locator(".mask-line")).to_be_visible()
    expect(words).to_have_text(turns)
    explore.button("All off").click()

    explore.unfold("Open or export")
    with page.expect_request(lambda it: it.url.endswith("search/beams") and "fruit" in it.post_data) as sent:
        explore.button("Open in Search").click()
    search = sent.value.post_data_json["search"]
    assert (search["earlier"], search["prompt"]) == (messages[:2], turns[2])
    page.go_back()

    explore.view("Branches").locator(".token:not(.in-view)", has_text="apple").click()
    expect(words).to_have_text(["Name a colour.", *turns[1:]])
    expect(prompt).to_have_value("Name a colour.")
    explore.button("Start again").click()
    expect(words).to_have_text(["Name a colour.", *turns[1:3], ""])
