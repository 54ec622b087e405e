import json

import pytest

from tests.support import REFERENCE, SMOL

CASE = json.loads((REFERENCE / "chat.json").read_text(encoding="utf-8"))["cases"][2]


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
