import json

import psutil
import pytest

from playground import PlaygroundError
from playground.models import conversation_of
from playground.models.tokenization import template_process
from playground.models.tokenization.chat_template import ChatTemplate
from tests.support import REFERENCE

CHAT = json.loads((REFERENCE / "chat.json").read_text(encoding="utf-8"))
HELLO = {"role": "user", "content": "Hello"}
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
    ],
)
def test_a_wrong_conversation_is_told_why(prompt, options, message):
    with pytest.raises(PlaygroundError, match=message):
        conversation_of(prompt, options=options)
