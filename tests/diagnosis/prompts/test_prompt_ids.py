import json
import shutil

import pytest

from playground import PlaygroundError, check_prompt
from playground.models import load_tokenizer
from tests.support import EXPORTS, ROOT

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


def test_a_turns_last_line_break_is_not_lined_up_with_that_of_the_missing_generation_prompt(smol):
    rows = check_prompt(smol, smol.encode(USER), chat=True).rows
    assert smol.decode([row.expected for row in rows if row.fed is None]).endswith(OPENING)


def test_plain_text_for_a_chat_model_is_a_question_until_chat_settles_it(smol):
    ids = smol.encode("The capital of France is")
    assert [check_prompt(smol, ids, chat=chat).verdict for chat in (None, False, True)] == ["unknown", "correct", "bug"]
    assert check_prompt(smol, smol.encode("Hi", chat=True), "Hi", chat=False).verdict == "unknown"
    assert "[INST]" in check_prompt(smol, smol.encode("[INST] Hello [/INST]")).summary


def test_a_trailing_space_is_named_and_indentation_is_not(distilgpt2):
    assert check_prompt(distilgpt2, [464, 3139, 318, 220]).pitfalls == ["trailing-space"]
    assert check_prompt(distilgpt2, [464, 3139, 318, 220], "The capital is ").expected == [464, 3139, 318]
    assert check_prompt(distilgpt2, distilgpt2.encode("def f():\n    "))


def test_ids_that_no_mistake_explains_are_not_called_correct(distilgpt2):
    report = check_prompt(distilgpt2, [51, 258, 3139])  # T, he, ·capital
    assert (report.verdict, report.expected) == ("unknown", [464, 3139])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("The capital of is", "lack “ France”"),
        ("The capital of old France is", "an extra “ old”"),
        ("The capital of Spain is", "have “ Spain” in place of “ France”"),
    ],
)
def test_a_difference_from_the_given_prompt_is_a_bug_with_no_name_and_no_fix(distilgpt2, text, cause):
    report = check_prompt(distilgpt2, distilgpt2.encode(text), "The capital of France is")
    (finding,) = report.findings
    assert (report.verdict, finding.id, finding.fix) == ("bug", None, "") and cause in finding.cause


@pytest.mark.parametrize("prompt", [None, "Name a fish."])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"\n\n{SYSTEM}\n\n{USER}\n\n{OPENING}\n", "extra white space"),
        (SYSTEM + USER + OPENING + "\n", "extra white space"),
        (SYSTEM.strip() + USER.strip() + OPENING, "too little white space"),
    ],
)
def test_white_space_between_turns_is_named(smol, text, cause, prompt):
    (finding,) = check_prompt(smol, smol.encode(text), prompt, chat=True).findings
    assert cause in finding.cause and "trim_blocks" in finding.fix


CHAT = SYSTEM + USER + OPENING


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        (CHAT.replace("\n", "\r\n"), "The ids have an extra “\\r”, in 5 places."),
        ("\ufeff" + CHAT, "The ids have an extra “\\ufeff”."),
        (CHAT.replace("<|im_end|>", ""), "The ids lack “<|im_end|>”, in 2 places."),
        (CHAT.replace("user", "human"), "The ids have “human” in place of “user”."),
        (CHAT + "<|im_end|>", "The ids have an extra “<|im_end|>”."),
        (
            "<|im_start|>" + SYSTEM + USER,
            "The start token <|im_start|> is doubled. The generation prompt, which opens the assistant's turn, is "
            "missing.",
        ),
    ],
)
def test_a_report_says_only_how_the_ids_differ_from_the_templates(smol, text, summary):
    report = check_prompt(smol, smol.encode(text), "Name a fish.", chat=True)
    assert (report.summary, report.pitfalls) == (summary, ["bos-or-template"])


def test_special_tokens_that_are_spelt_out_are_not_called_missing(smol):
    ids = [token for part in CHAT.replace("<|", "<\0|").split("\0") for token in smol.encode(part)]
    for prompt in (None, "Name a fish."):
        (finding,) = check_prompt(smol, ids, prompt, chat=True).findings
        assert finding.cause.startswith("The special token “<|im_start|>” is spelt out in ordinary tokens, in 3 places")


def test_a_difference_that_does_not_show_in_print_is_put_into_words(distilgpt2):
    assert "another Unicode normal form" in check_prompt(distilgpt2, distilgpt2.encode("cafe\u0301"), "café").summary


def test_a_fix_that_would_not_give_the_right_ids_is_not_suggested(smol):
    ids = smol.encode(SYSTEM + USER)
    assert check_prompt(smol, ids, "Name a fish.", chat=True).findings[0].fix
    named, rest = check_prompt(smol, ids, "Name a bird.", chat=True).findings
    assert "generation prompt" in named.cause and not named.fix and "“ bird”" in rest.cause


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


def character_tokenizer(folder, specials=(), added=None):
    """One token for each of a few characters, then the special tokens. `added` puts some of those round every text."""
    vocab = {token: place for place, token in enumerate([*"be tor\n", *specials])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    spec = {"version": "1.0", "model": {"type": "BPE", "vocab": vocab, "merges": []}, "decoder": {"type": "Fuse"}}
    spec["added_tokens"] = [{"id": vocab[token], "content": token, "special": True, **flags} for token in specials]
    if added:
        single = [{"SpecialToken" if token in vocab else "Sequence": {"id": token, "type_id": 0}} for token in added]
        named = {token: {"id": token, "ids": [vocab[token]], "tokens": [token]} for token in specials}
        spec["post_processor"] = {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": named,
        }
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return vocab


def test_a_character_models_prompt_may_end_in_a_space(tmp_path):
    vocab = character_tokenizer(tmp_path)
    ids = [vocab[character] for character in "to be "]
    assert check_prompt(tmp_path, ids) and check_prompt(tmp_path, ids, "to be ", False)
    assert not check_prompt(tmp_path, ids, "to be")


@pytest.mark.parametrize(
    ("tokens", "is_right"),
    [
        ("<start> <plain> b e <end>", True),
        ("<start> <task> <language>", False),
        ("<start> <plain> <task> b e <end>", False),
        ("<plain> <start> b e <end>", False),
        ("<start> <plain> b e", False),
        ("<end>", False),
        ("b e", False),
    ],
)
def test_ids_are_correct_only_if_the_tokenizer_really_gives_them(tmp_path, tokens, is_right):
    """The tokenizer frames a text as Whisper's does."""
    specials = ["<end>", "<start>", "<language>", "<task>", "<plain>"]
    vocab = character_tokenizer(tmp_path, specials, ["<start>", "<plain>", "A", "<end>"])
    report = check_prompt(tmp_path, [vocab[token] for token in tokens.split()])
    assert (bool(report), report.summary.startswith("Correct")) == (is_right, is_right)


def test_a_special_token_in_plain_text_needs_the_prompt_unless_it_only_starts_the_text(distilgpt2):
    assert check_prompt(distilgpt2, [50256, 464]) and check_prompt(distilgpt2, [50256, 464], "The")
    for ids in ([464, 50256], [464, 50256, 464]):
        assert check_prompt(distilgpt2, ids).verdict == "unknown"
        assert check_prompt(distilgpt2, ids, distilgpt2.decode(ids))
    assert check_prompt(distilgpt2, [50256]).verdict == "unknown"


@pytest.mark.parametrize(
    "text",
    [
        SYSTEM.replace("system", "sistem") + USER + OPENING,
        SYSTEM + USER + OPENING.replace("assistant", "bot") + "Cod.<|im_end|>\n" + USER + OPENING,
        SYSTEM + USER + OPENING + "Cod.\n" + USER + OPENING,
        SYSTEM + SYSTEM + USER + OPENING,
        SYSTEM + "\n" + USER + OPENING,
        SYSTEM + USER + OPENING + OPENING,
        SYSTEM + USER + OPENING + "<|im_end|>",
    ],
)
def test_a_text_that_the_template_makes_of_no_messages_is_not_correct(smol, text):
    assert not check_prompt(smol, smol.encode(text)) and not check_prompt(smol, smol.encode(text), text)


def test_a_prompt_that_is_already_in_the_template_is_still_compared(smol):
    text = SYSTEM + USER + OPENING
    assert check_prompt(smol, smol.encode(text), text)
    assert not check_prompt(smol, smol.encode(text), text.replace("fish", "bird"))


@pytest.mark.parametrize(
    ("left", "right"), [([2], []), ([2] * 3, []), ([0] * 2, []), ([], [2] * 3), ([2] * 2, [2] * 2)]
)
@pytest.mark.parametrize("prompt", [None, "Name a fish."])
def test_padding_is_no_bug_and_hides_none(smol, left, right, prompt):
    report = check_prompt(smol, left + smol.encode(SYSTEM + USER + OPENING) + right, prompt, chat=True)
    assert report and "apart from padding" in report.summary
    assert "system turn" in check_prompt(smol, left + smol.encode(USER + OPENING) + right, prompt, chat=True).summary


TEMPLATES = {
    "roles as text": "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}",
    "system inside the first question": "{{ bos_token }}{% for m in messages %}{% if m.role == 'system' %}"
    "[INST] {{ m.content }}\n\n{% elif m.role == 'user' %}"
    "{% if loop.first or loop.previtem.role != 'system' %}[INST] {% endif %}{{ m.content }} [/INST]"
    "{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}",
    "trimmed, with a renamed role": "{{ bos_token }}{% for m in messages %}"
    "<|{{ m.role | replace('assistant', 'model') }}|>\n"
    "{{ m.content | trim }}<|end|>\n{% endfor %}{% if add_generation_prompt %}<|model|>\n{% endif %}",
}


@pytest.mark.parametrize("template", TEMPLATES)
def test_other_templates_own_conversations_are_read_back_and_pass(tmp_path, template):
    shutil.copytree(ROOT / "tests/models/tokenization/llama", tmp_path, dirs_exist_ok=True)
    (tmp_path / "chat_template.jinja").write_text(TEMPLATES[template])
    tokenizer = load_tokenizer(tmp_path)
    for roles in ("user", "system user", "user assistant", "user assistant user", "system user assistant user"):
        ids = tokenizer.encode([{"role": role, "content": "the cat sat"} for role in roles.split()])
        for padding in ([], [tokenizer.eos_id] * 2):
            assert check_prompt(tokenizer, padding + ids), (roles, check_prompt(tokenizer, padding + ids))


def test_padding_with_the_start_token_is_told_from_a_doubled_start(tmp_path):
    character_tokenizer(tmp_path, ["<s>"], ["<s>", "A"])
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "<s>"}))
    start, letter = load_tokenizer(tmp_path).encode("b")
    verdicts = [check_prompt(tmp_path, [start] * count + [letter]).verdict for count in range(5)]
    assert verdicts == ["bug", "correct", "bug", "correct", "correct"]
    assert check_prompt(tmp_path, [start] * 3).verdict == "unknown"


@pytest.mark.parametrize(
    ("tokens", "prompt", "verdict"),
    [
        ("startoftranscript en transcribe", None, "correct"),
        ("startoftranscript haw translate notimestamps e", None, "correct"),
        ("startoftranscript en transcribe e", "e", "correct"),
        ("startoftranscript en transcribe e", "b", "bug"),
        ("startoftranscript transcribe en", None, "bug"),
        ("startoftranscript transcribe en", "<|startoftranscript|><|transcribe|><|en|>", "bug"),
        ("startoftranscript notimestamps en transcribe e", None, "bug"),
        ("en startoftranscript transcribe", None, "bug"),
        ("startoftranscript en haw transcribe", None, "bug"),
        ("startoftranscript en transcribe e haw", None, "unknown"),
        ("startoftranscript en transcribe endoftext", None, "unknown"),
    ],
)
def test_whispers_language_comes_before_its_task(tmp_path, tokens, prompt, verdict):
    names = "endoftext", "startoftranscript", "en", "haw", "translate", "transcribe", "notimestamps"
    specials = [f"<|{name}|>" for name in names]
    vocab = character_tokenizer(tmp_path, specials, [specials[1], specials[-1], "A", specials[0]])
    ids = [vocab[f"<|{token}|>" if token in names else token] for token in tokens.split()]
    start = tuple((vocab[f"<|{name}|>"],) for name in ("startoftranscript", "en", "transcribe", "notimestamps"))
    bare = load_tokenizer(tmp_path)
    assert check_prompt(bare.for_encoder_decoder(start, None), ids, prompt).verdict == verdict
    assert not check_prompt(bare, ids, prompt), "Only the config says how the decoder starts."
