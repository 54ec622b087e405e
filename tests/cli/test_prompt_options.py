import json

import pytest

from playground.cli.prompt_options import PromptFlags
from tests.support import REFERENCE, SMOL

CASE = json.loads((REFERENCE / "chat.json").read_text(encoding="utf-8"))["cases"][2]
USER = '{"role": "user", "content": "Café?"}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        f'[{{"role": "system", "content": "Be brief."}}, {USER}]',
        f'{{"role": "System", "content": "Be brief."}}\r\n\r\n{USER.replace("user", "USER")}\r\n',
        f'{{"model": "any", "system": "Be brief.", "messages": [{USER}]}}',
        f'{{"samplers": ["dry"], "dry_base": 2, "best_of": 1, "system": "Be brief.", "messages": [{USER}]}}',
    ],
)
def test_each_form_of_a_file_gives_the_same_conversation(text, encoding, tmp_path):
    (file := tmp_path / "chat.json").write_bytes(text.encode(encoding))
    wanted = ({"role": "system", "content": "Be brief."}, {"role": "user", "content": "Café?"})
    assert PromptFlags(messages=file).read().messages == wanted


@pytest.mark.model
def test_the_flags_build_the_conversation_that_transformers_encodes(cli, tmp_path):
    system, *turns, last = CASE["messages"]
    (file := tmp_path / "chat.json").write_text(json.dumps({"messages": turns, "model": "any"}))
    flags = ("--system", system["content"], "--messages", file, "--prompt", last["content"])
    options = ("--template-option", "enable_thinking=False", "--max-new-tokens", 0, "--json")
    code, out, err = cli("generate", "--model", SMOL, *flags, *options)
    assert (code, json.loads(out)["prompt_ids"]) == (0, CASE["ids"])
    assert "does not read enable_thinking" in err


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("[", (), "is not JSON"),
        ('["Hello"]', (), "must hold a list of messages"),
        ('[{"role": "system", "content": ""}]', ("--system", "Hi"), "already has a system message"),
        ('[{"role": "user", "content": ""}]', ("--template-option", "thinking"), "NAME=VALUE"),
        (f'{{"system": "A", "messages": [{USER}]}}', ("--system", "Hi"), "already has a system message"),
        (f'{{"sytem": "A", "messages": [{USER}]}}', (), '"sytem" is not known in a request. Did you mean "system"?'),
        (f'{{"messages": [{USER}], "messages": [{USER}]}}', (), '"messages" is given twice'),
        (f'{{"messages": [{USER}]}}\n' * 3, (), "JSON Lines with 3 entries"),
        (f"{USER}\n{USER[:-1]}\n{USER}", (), "line 3"),
        ('{"conversations": []}', (), 'It has "conversations"'),
        ("", (), "must hold a list of messages"),
    ],
)
def test_a_mistake_is_named_before_a_model_is_loaded(cli, tmp_path, content, flags, message):
    (file := tmp_path / "chat.json").write_text(content)
    code, _, err = cli("inspect", "--messages", file, *flags)
    assert code == 2
    assert message in " ".join(err.split())


@pytest.mark.model
def test_compare_reads_a_conversation(cli, tmp_path):
    (file := tmp_path / "chat.json").write_text(json.dumps(CASE["messages"]))
    _, out, _ = cli("compare", SMOL, "--settings-b", "top_k=1", "--max-new-tokens", 1, "--messages", file, "--json")
    assert json.loads(out)["ids"][: len(CASE["ids"])] == CASE["ids"]


@pytest.mark.model
def test_check_prompt_holds_ids_against_a_conversation(cli, tmp_path):
    (file := tmp_path / "chat.json").write_text(json.dumps(CASE["messages"][1:]))
    command = ("check-prompt", ",".join(map(str, CASE["ids"])), "--model", SMOL, "--messages", file, "--system")
    assert [cli(*command, system)[0] for system in (CASE["messages"][0]["content"], "Be long.")] == [0, 1]
