import json
import re

import psutil
import pytest

from playground import PlaygroundError
from playground.models import conversation_of, load_tokenizer
from playground.models.tokenization import template_process
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.conversation import prompt_of
from tests.convert.gguf.support import edited
from tests.models.support import command, copied, edit_json
from tests.support import REFERENCE

CHAT = json.loads((REFERENCE / "chat.json").read_text(encoding="utf-8"))
HELLO = {"role": "user", "content": "Hello"}
TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}|{% endfor %}"
DOUBLE = "{% set ns = namespace(s='ab') %}{% for _ in range(60) %}{% set ns.s = STEP %}{% endfor %}{{ ns.s }}"


def render(template, messages=(HELLO,), **options):
    return template.render(conversation_of(messages, options=options))


@pytest.mark.parametrize("name", CHAT["templates"])
def test_ids_equal_those_of_transformers(name, smol, monkeypatch):
    if source := CHAT["templates"][name]:
        monkeypatch.setattr(smol.tokenizer, "_template", ChatTemplate(source, {}))
    cases = [case for case in CHAT["cases"] if case["template"] == name]
    for case in cases:
        assert smol.encode(case["messages"], template_options=case["options"]) == case["ids"]
    assert smol.encode(cases[0]["messages"][0]["content"], chat=True) == cases[0]["ids"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{% for a in range(100000) %}{% for b in range(100000) %}{% endfor %}{% endfor %}", "still running"),
        ("{{ 9 ** (9 ** 9) }}", "still running"),
        (DOUBLE.replace("STEP", "ns.s ~ ns.s"), "memory"),
        ("{{ 'a' * 10 ** 10 }}", "memory"),
        ("{{ 'a' | center(10 ** 10) }}{{ 'a\nb' | indent(10 ** 10) }}{{ '%9999999999s' | format(1) }}", "memory"),
        ("{{ range(100000) | join('a' * 100000) }}", "memory"),
        ("{% for a in range(100000) %}{{ 'a' * 1000 }}{% endfor %}", "wrote more than 100,... characters"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "calls itself"),
    ],
    ids=lambda value: value[:24],
)
@pytest.mark.process
def test_a_template_that_runs_away_is_stopped_and_the_next_prompt_works(source, reason, monkeypatch):
    monkeypatch.setattr(template_process, "MAX_CPU_SECONDS", 0.4 if reason == "still running" else 10)
    template, before = ChatTemplate(f"{{% if bad %}}{source}{{% endif %}}fine", {}), set(psutil.Process().children())
    with pytest.raises(PlaygroundError, match=reason):
        template.render(conversation_of([HELLO], options={"bad": True}))
    assert set(psutil.Process().children()) <= before
    if reason == "calls itself":
        assert render(template) == "fine"


def test_what_a_template_refuses_or_ignores_is_said():
    template = ChatTemplate(
        "{% if messages[0].role == 'tool' %}{{ raise_exception('No tools') }}{% endif %}{{ enable_thinking }}"
        "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}",
        {},
    )
    with pytest.raises(PlaygroundError, match="does not accept these messages: No tools"):
        render(template, [{"role": "tool", "content": "2"}])
    with pytest.raises(PlaygroundError, match="cannot be continued"):
        render(template, [HELLO, {"role": "assistant", "content": "Hi"}])
    assert render(template, [{"role": "user", "content": [{"type": "text", "text": "in parts"}]}]) == "in parts"
    ignored = conversation_of([{"role": "system", "content": "Be brief."}, HELLO], options={"enable_thinkng": False})
    option, message = template.notes(ignored)
    assert "Did you mean enable_thinking?" in option
    assert "message 1 (system)" in message


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        (HELLO, None, "list of messages"),
        ([HELLO, "Hi"], None, "Message 2 must be a dictionary"),
        ([{"content": "Hi"}], None, 'needs a "role"'),
        ([{"role": "user", "text": "Hi"}], None, 'needs text as its "content"'),
        ([{"role": "user", "content": [{"type": "image"}]}], None, "Images"),
        ([{"role": "user", "content": "\ud800"}], None, "not valid Unicode"),
        ([HELLO], {"messages": []}, "not a template option"),
        ([HELLO], {"tools": object()}, "only what JSON can"),
        ("Hello", {"enable_thinking": False}, "need a conversation"),
        ([HELLO | {"images": ["aGk="]}], None, "Images"),
        ([{"from": "human", "value": "Hi"}], None, 'It has "from", "value"'),
        ({"messages": [HELLO], "instructions": "Be brief."}, None, '"instructions" is not known'),
        ({"messages": [HELLO], "prompt": "Hi"}, None, 'both "prompt" and "messages"'),
        ({"messages": [1, 2]}, None, "list of messages"),
        ({"messages": [HELLO], "system": 3}, None, '"system" needs text'),
        ({"messages": [HELLO | {"role": "System"}], "system": "A"}, None, "already has a system message"),
        ({"messages": [HELLO], "add_generation_prompt": False}, None, "cannot be false here"),
    ],
)
def test_a_wrong_conversation_is_told_why(prompt, options, message):
    with pytest.raises(PlaygroundError, match=message):
        conversation_of(prompt, options=options)


def test_a_request_is_honoured():
    request = {"system": [{"type": "text", "text": "Be brief."}], "messages": [HELLO, HELLO | {"role": "Assistant"}]}
    request |= {"reasoning_effort": "low", "chat_template_kwargs": {"a": 1, "b": 1}, "temperature": 0, "stream": True}
    template = ChatTemplate(f"{{{{ reasoning_effort }}}} {{{{ a }}}} {{{{ b }}}} {TURNS}", {})
    conversation = conversation_of(request, options={"b": 2})
    assert template.render(conversation) == "low 1 2 system: Be brief.|user: Hello|assistant: Hello"
    assert template.notes(conversation) == ["Only the request's prompt is used, and not its temperature."]


def test_text_in_a_request_is_a_conversation_only_if_it_says_so():
    assert prompt_of({"prompt": "Hello"}) == prompt_of({"prompt": "Hello", "chat": False}, chat=True) == "Hello"
    assert prompt_of({"prompt": "Hello", "chat": True}).messages == (HELLO,)
    assert prompt_of({"prompt": "Hello", "system": "A"}).messages == ({"role": "system", "content": "A"}, HELLO)
    with pytest.raises(PlaygroundError, match="true or false"):
        prompt_of({"prompt": "Hello", "chat": "no"})


def test_a_role_must_be_a_usual_one_or_the_templates_own(tmp_path):
    folder = copied("genai", tmp_path)
    (folder / "chat_template.jinja").write_text("{% if messages[0].role == 'ipython' %}!{% endif %}" + TURNS)
    tokenizer = load_tokenizer(folder)
    assert tokenizer.decode(tokenizer.encode([HELLO | {"role": "ipython"}])) == "!ipython: Hello|"
    with pytest.raises(PlaygroundError, match="Message 2 has the role 'human'"):
        tokenizer.encode([HELLO, HELLO | {"role": "human"}])
    (note,) = tokenizer.template.notes(conversation_of([HELLO | {"nmae": "Ada", "annotations": []}]))
    assert note.endswith("a message's nmae.")


@pytest.mark.parametrize("place", ["config", "files", "converted", "gguf"])
def test_the_template_named_tool_use_renders_a_conversation_with_tools(place, tmp_path, capsys):
    source, default, with_tools = copied("safetensors-qwen2", tmp_path), "plain", "{{ tools | length }} tools"
    if place == "config":
        named = [{"name": "tool_use", "template": with_tools}, {"name": "default", "template": default}]
        edit_json(source / "tokenizer_config.json", chat_template=named)
    elif place == "gguf":
        keys = {"tokenizer.chat_template": default, "tokenizer.chat_template.tool_use": with_tools}
        source = edited("qwen2", tmp_path, keys)
    else:
        (source / "chat_template.jinja").write_text(default, encoding="utf-8-sig")
        (source / "additional_chat_templates").mkdir()
        (source / "additional_chat_templates" / "tool_use.jinja").write_text(with_tools)
    if place == "converted":
        assert command(capsys, "convert", source, tmp_path / "out")[0] == 0
        source = tmp_path / "out"
    template = load_tokenizer(source).template
    assert [render(template, tools=tools) for tools in (None, [], [{"name": "f"}])] == ["plain", "0 tools", "1 tools"]


def test_templates_with_no_default_are_named():
    with pytest.raises(PlaygroundError, match=re.escape("only tool_use, rag.")):
        render(ChatTemplate({"tool_use": "a", "rag": "b"}, {}))


@pytest.mark.parametrize("key", ["extra_special_tokens", "model_specific_special_tokens"])
def test_a_template_can_use_an_extra_special_token_which_is_matched_whole(key, tmp_path):
    folder = copied("genai", tmp_path)
    (token,) = load_tokenizer(folder).encode_text("at", add_special=False)
    assert token not in load_tokenizer(folder).encode(" cat")
    edit_json(folder / "tokenizer_config.json", **{key: {"boi_token": "at"}}, chat_template=" c{{ boi_token }}")
    tokenizer = load_tokenizer(folder)
    ids = tokenizer.encode([HELLO])
    assert (tokenizer.decode(ids), ids[-1], tokenizer.is_special(token)) == (" cat", token, True)
