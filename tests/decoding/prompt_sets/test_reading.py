"""Prompt sets as people save them, and `expect`."""

import json

import pytest

from playground import PlaygroundError
from playground.decoding.prompt import Prompt
from playground.decoding.prompt_sets.cases import PromptSetReader
from playground.decoding.prompt_sets.expect import Expectations

CASES = [("Café, or tea?", r"\btea\b"), ('Say "hi"\nthen stop; now', None)]
RECORDS = [{"prompt": prompt, "expect": expect} for prompt, expect in CASES]
LINES = "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS)
CSV = 'prompt,expect\n"Café, or tea?",\\btea\\b\n"Say ""hi""\nthen stop; now",\n'


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return PromptSetReader(**options).read(tmp_path / name)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", f"\n{LINES}\n\n"),
        ("a.txt", LINES),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.csv", f"{CSV},\n"),
        ("a", CSV.replace("prompt,expect", '"Prompt", Expect ')),
        ("a.csv", 'sep=;\nid;prompt;expect;\n1;Café, or tea?;\\btea\\b;\n2;"Say ""hi""\nthen stop; now";;\n'),
        ("a.csv", f"My prompts,\n,\n{CSV}prompt,expect\n"),
        ("a.txt", "My prompts\n" + CSV.replace("prompt,", "prompt\xa0,")),
        ("a.tsv", 'expect\tprompt\n\\btea\\b\tCafé, or tea?\n\t"Say ""hi""\nthen stop; now"'),
    ],
)
def test_every_form_gives_the_same_cases(read, name, text, newline, encoding):
    found = read(name, text.replace("\n", newline).encode(encoding))
    assert ([(case.prompt, case.expect) for case in found.cases], found.notes) == (CASES, ())


def test_text_has_a_prompt_on_each_line_without_the_spaces_that_end_it(read):
    cases = read("a.txt", '{"a": 1} is\r\n\r\n [INST] one\u2028line, \r\n').cases
    assert [(case.line, case.prompt) for case in cases] == [(1, '{"a": 1} is'), (3, " [INST] one\u2028line,")]


@pytest.mark.parametrize("text", ["Prompt, polite service is\nrare, here", "Finish this word\nprompt"])
def test_a_prompt_is_not_taken_for_the_names_of_columns(read, text):
    assert [case.prompt for case in read("a.txt", text).cases] == text.splitlines()


def test_one_column_keeps_its_commas_and_a_cell_may_be_long(read):
    cases = read("a.csv", f'prompt\r\nHallo, Welt\r\n"a; b"\r\n{"c" * 200_000}').cases
    assert [case.prompt for case in cases] == ["Hallo, Welt", "a; b", "c" * 200_000]


def test_a_line_of_an_openai_batch_is_its_request(read):
    body = {"messages": [{"role": "user", "content": "a"}]}
    line = {"custom_id": "r1", "method": "POST", "url": "/v1/chat/completions", "body": body, "expect": "b"}
    found = read("a.jsonl", json.dumps(line))
    (case,) = found.cases
    assert (case.turns, case.expect, case.fields, found.notes) == ([("user", "a")], "b", {"custom_id": "r1"}, ())


def test_a_case_that_holds_its_answer_is_pointed_out():
    prompts = [Prompt((1,)), Prompt((1,), starts_reply=True)]
    (note,) = PromptSetReader().read(["a", "b"]).notes_on(prompts)
    assert note.startswith("Line 2: The last message is the assistant's")


def test_the_system_prompt_goes_to_each_case_that_has_none(read):
    own = [{"role": "system", "content": "own"}, {"role": "user", "content": "b"}]
    cell = json.dumps(own).replace('"', '""')
    cases = read("a.csv", f'prompt,messages,system\na,,\n,"{cell}",\nc,,mine\n', system="shared").cases
    assert [case.turns for case in cases] == [
        [("system", system), ("user", user)] for system, user in (("shared", "a"), ("own", "b"), ("mine", "c"))
    ]


def test_a_misspelt_key_is_kept_and_pointed_out(read):
    found = read("a.jsonl", '{"prompt": "a", "expected": "b", "id": 7}')
    assert found.cases[0].fields == {"expected": "b", "id": 7}
    assert found.notes == ('These keys of the prompt set have no effect: "expected". Did you mean "expect"?',)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.jsonl",
            '{"prompt": "a"}\n\n{"prompt": "b",}\n{"question": "c"}',
            r'Line 3: It is not JSON.*\nLine 4: It has no "prompt"',
        ),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "a", "prompt": "b"}', 'Line 2: .*"prompt" is given twice'),
        ("a.jsonl", '{"prompt": "a", "expect": 4}', 'Line 1: "expect" must be a regular expression in quotes'),
        ("a.jsonl", r'{"prompt": "a", "expect": "\byes"}', "Line 1: .*backspace"),
        ("a.jsonl", '{"messages": [{"role": "user"}]}', "Line 1: Message 1 needs text"),
        ("a.jsonl", "7\n" * 9, "Line 1, line 2, .*\nThe check stopped after 5 bad lines"),
        ("a.csv", 'Title\nid,prompt\n1,"two\nlines"\n2,One, two\n', "Line 5: It has 3 cells"),
        ("a.yaml", "- prompt: a\n  expect: b\n", "YAML is not read"),
        ("a.csv", 'prompt\nfine\n"open\nmore\n', "Line 3: It is not CSV"),
        ("a.csv", "prompt,expect\n,yes\n", 'Line 2: It has no "prompt"'),
        ("a.csv", "question,answer\na,b\n", "first line must name the columns"),
        ("a.csv", "prompt,Prompt\na,b\n", "Two columns"),
        ("a", '```\n{"prompt": "a"}\n```', "Line 1, line 3: .*Markdown fence"),
        ("a.csv", "prompt\n", "no prompts"),
        ("a.txt", " \n", "no prompts"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\x00\x00\x08\x00", "not text"),
    ],
)
def test_a_bad_line_is_named_by_its_number(read, name, content, message):
    with pytest.raises(PlaygroundError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(", "not a regular"), ("[[:digit:]]", "nested set"), ("a" * 2001, "may have 2,000")],
    ids=["open", "posix", "long"],
)
def test_a_bad_expect_is_refused_before_anything_runs(pattern, message):
    with pytest.raises(PlaygroundError, match=f"Line 2: .*{message}"):
        Expectations(PromptSetReader().read(["a", {"prompt": "b", "expect": pattern}]))


@pytest.mark.process
def test_expect_is_searched_for_and_one_that_would_run_for_hours_is_stopped():
    prompt_set = PromptSetReader().read(["a", {"prompt": "b", "expect": "(a+)+$"}])
    (plain, case), expectations = prompt_set.cases, Expectations(prompt_set)
    assert [expectations.met(*each) for each in ((plain, "a"), (case, "ba"), (case, "ab"))] == [None, True, False]
    with pytest.raises(PlaygroundError, match=r"Line 2: .*takes too long"):
        expectations.met(case, "a" * 60 + "b")
