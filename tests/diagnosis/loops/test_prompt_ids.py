import json

import pytest

from playground import PlaygroundError, check_prompt
from playground.models import load_tokenizer
from tests.support import EXPORTS

SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
USER, OPENING = "<|im_start|>user\nName a fish.<|im_end|>\n", "<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<|im_start|>" + SYSTEM + USER + OPENING, "doubled"),
        (SYSTEM.removeprefix("<|im_start|>") + USER + OPENING, "start token <|im_start|> is missing"),
        (USER + OPENING, "system turn"),
        (SYSTEM + USER, "generation prompt, which opens the assistant's turn, is missing"),
        (SYSTEM + USER + OPENING.strip(), "cut short"),
        (SYSTEM + USER + OPENING + " ", "A space follows"),
        ("Name a fish.", "lacks this model's chat template"),
    ],
)
def test_each_mistake_is_named_and_the_right_ids_are_shown(smol, text, cause):
    for prompt in (None, "Name a fish."):
        report = check_prompt(smol, smol.encode(text), prompt, chat=True)
        (finding,) = report.findings
        assert cause in finding.cause and smol.decode(report.expected) == SYSTEM + USER + OPENING
        assert [row.fed for row in report.rows if row.fed is not None] == report.ids
        assert [row.expected for row in report.rows if row.expected is not None] == report.expected
        assert json.dumps(report.to_dict()) and "\n! " in str(report)


@pytest.mark.parametrize(
    "text",
    [
        SYSTEM + USER + OPENING,
        "<|im_start|>system\nBe brief.<|im_end|>\n" + USER + OPENING,
        SYSTEM + USER + OPENING + "Cod.<|im_end|>\n" + USER + OPENING,
        SYSTEM + USER + OPENING + "A fish is",
    ],
)
def test_right_conversations_pass(smol, text):
    assert check_prompt(smol, smol.encode(text))


def test_plain_text_for_a_chat_model_is_a_question_until_chat_settles_it(smol):
    ids = smol.encode("The capital of France is")
    assert [check_prompt(smol, ids, chat=chat).verdict for chat in (None, False, True)] == ["unknown", "correct", "bug"]
    assert "[INST]" in check_prompt(smol, smol.encode("[INST] Hello [/INST]")).summary


def test_a_trailing_space_is_named_and_indentation_is_not(distilgpt2):
    assert check_prompt(distilgpt2, [464, 3139, 318, 220]).pitfalls == ["trailing-space"]
    assert check_prompt(distilgpt2, [464, 3139, 318, 220], "The capital is ").expected == [464, 3139, 318]
    assert check_prompt(distilgpt2, distilgpt2.encode("def f():\n    "))


def test_ids_that_no_mistake_explains_are_not_called_correct(distilgpt2):
    report = check_prompt(distilgpt2, [51, 258, 3139])  # T, he, ·capital
    assert (report.verdict, report.expected) == ("unknown", [464, 3139])


def test_a_tokenizer_that_adds_a_start_token(tmp_path):
    spec = json.loads((EXPORTS / "optimum-past/tokenizer.json").read_text(encoding="utf-8"))
    start = spec["added_tokens"][0]
    single = [{"SpecialToken": {"id": start["content"], "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    special = {start["content"]: {"id": start["content"], "ids": [start["id"]], "tokens": [start["content"]]}}
    pair = [*single, {"Sequence": {"id": "B", "type_id": 0}}]
    spec["post_processor"] = {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special}
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"bos_token": start["content"]}))
    ids = load_tokenizer(tmp_path).encode("the cat")
    assert ids[0] == start["id"] and check_prompt(tmp_path, ids)
    assert "missing" in check_prompt(tmp_path, ids[1:]).summary
    assert "doubled" in check_prompt(tmp_path, ids[:1] + ids).summary


@pytest.mark.parametrize(
    ("ids", "message"), [([], "from 1 to"), ([999], "another tokenizer"), ("abc", "whole numbers")]
)
def test_bad_ids_are_refused(ids, message):
    with pytest.raises(PlaygroundError, match=message):
        check_prompt(EXPORTS / "optimum-past", ids)
