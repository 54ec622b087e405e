"""Servers that differ from the plain APIs. A scripted model gives every expected text."""

import json
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from playground.models import load_tokenizer
from playground.models.tokenization.tokenizer import Tokenizer
from playground.servers.discovery import connect
from playground.servers.plans import end_ids
from tests.convert.gguf.support import SAMPLES, contents
from tests.servers.variants import LlamaSwap, NewOllama, Reasoning, Scripted, SGLang
from tests.stand_in import StandIn, refusal
from tests.support import SMOL

GREEDY = Settings(strategy="greedy")
PIECES = ["</s>", "<|tool|>", " and", " Paris", "Paris", " Lyon", " is", " é", b" \xf0\x9f", b"\xf0\x9f", b" \xe7"]


def write(model, prompt="It is", settings=GREEDY, chat=False):
    return playground.generate(model, prompt, settings, 8, chat=chat)


def candidates(model, prompt):
    raw = model.distribution(model.encode(prompt))
    return [model.tokenizer.text(token) for token in raw.listed if raw.probs[token] > 0.01]


@pytest.mark.parametrize("chat", [True, False])
def test_vllm_reads_one_start_token(chat):
    scripted = Scripted(PIECES, {})
    with StandIn(scripted) as server:
        write(playground.load(server.url), "Hi", chat=chat)
    assert scripted.decode(scripted.asked[-1]).startswith("<s>[Hi] and" if chat else "<s>Hi and")


HARMONY = {" is": {" Paris": 1}, "Paris": {"<|end|>": 1}, "<|end|>": {" Lyon": 1}}


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
@pytest.mark.parametrize("end", ["<turn|>", "<|call|>", "<|return|>", "<|never_heard_of|>"])
def test_a_text_ends_where_the_server_ends_it(kind, end):
    scripted = Scripted([*PIECES, "<|end|>", end], HARMONY | {"Lyon": {end: 1}}, ends=[end])
    with StandIn(scripted) if kind == "vllm" else SGLang(scripted, is_sentencepiece=False) as server:
        model = playground.load(server.url)
        run = write(model)
    assert ([model.tokenizer.text(token) for token in run.token_ids], run.finish) == (
        [" Paris", "<|end|>", " Lyon", end],
        "eos",
    )


@pytest.mark.parametrize(
    ("special", "ends"),
    [
        (["<|end|>", "<|user|>"], ["<|end|>"]),
        (["<|end|>", "<|return|>", "<|call|>"], ["<|return|>", "<|call|>"]),
        (["<turn|>", "<|turn>"], ["<turn|>"]),
    ],
)
def test_a_tokenizers_ends_are_known_before_the_server_writes_one(special, ends):
    ids = {name: token for token, name in enumerate(special)}
    codec = SimpleNamespace(ids=ids, pieces=[name.encode() for name in special], special=set(ids.values()))
    assert [special[token] for token in end_ids(Tokenizer(codec))] == ends


def test_names_without_their_space_are_corrected_and_marked():
    script = {" is": {" Paris": 0.6, " Lyon": 0.2, ",": 0.1, "Paris": 0.05}, " Paris": {"ian": 0.9}, "ian": {"</s>": 1}}
    with SGLang(Scripted([*PIECES, "ian"], script), is_sentencepiece=True) as server:
        model = playground.load(server.url)
        run = write(model)
        assert candidates(model, "It is")[:3] == [" Paris", " Lyon", ","]
    assert (run.text, run.finish) == (" Parisian", "eos")
    assert all("leading space" in step.estimate_reason for step in run.steps)


EMOJI = {" is": {b" \xf0\x9f": 0.7, " Paris": 0.3}, "is \ufffd": {b"\x98\x80": 1}, "😀": {"</s>": 1}}


@pytest.mark.parametrize("fragment", [b" \xf0\x9f", b" \xe7"])
def test_a_fragment_spelt_as_latin1_is_not_a_candidate(fragment):
    script = {" is": {" Paris": 0.6, fragment: 0.3}, "so": {" é": 1}}
    with SGLang(Scripted(PIECES, script), is_sentencepiece=False) as server:
        model = playground.load(server.url)
        assert (candidates(model, "It is"), candidates(model, "so")) == ([" Paris"], [" é"])


@pytest.mark.parametrize("serve", [partial(SGLang, is_sentencepiece=False), NewOllama, StandIn])
def test_a_likeliest_fragment_is_written_as_its_character(serve):
    with serve(Scripted([*PIECES, b"\x98\x80"], EMOJI)) as server:
        run = write(playground.load(server.url))
    assert (run.text, run.finish) == (" 😀", "eos")
    assert "part of a character" in run.steps[0].estimate_reason


def test_ollamas_nameless_end_of_text_ends_a_text():
    script = {" is": {" Paris": 0.6, "</s>": 0.4}, "Paris": {"</s>": 0.9, " and": 0.1}}
    with NewOllama(Scripted(PIECES, script)) as server:
        model = playground.load(server.url)
        run = write(model)
        assert (run.text, run.finish, [step.estimate_reason for step in run.steps]) == (" Paris", "eos", [None, None])
        sampled = [write(model, settings=Settings(top_k=2, seed=seed)) for seed in range(12)]
    ended = [run for run in sampled if not run.text]
    assert 0 < len(ended) < 12
    assert all(run.finish == "eos" and "taken for the end" in run.steps[0].estimate_reason for run in ended)


@pytest.mark.parametrize("piece", ["<|tool|>", b"\xf0\x9f", b" \xf0\x9f"])
def test_ollamas_other_nameless_tokens_are_neither_an_end_nor_a_space(piece):
    with NewOllama(Scripted(PIECES, {" is": {piece: 0.7, " Paris": 0.3}, "no": {" ": 1}})) as server:
        model = playground.load(server.url)
        assert (candidates(model, "It is"), candidates(model, "no")) == ([" Paris"], [" "])


@pytest.mark.parametrize("control", ["<|im_start|>", "<filename>"])
def test_ollamas_nameless_control_token_is_found_by_what_follows_it(smol, control):
    class Controlled(NewOllama):
        def logprobs(self, ids):
            row = super().logprobs(ids)
            if smol.decode(ids) == "It is":
                row[smol.encode(control)[0]] = 0
            return row - np.logaddexp.reduce(row)

    with Controlled(smol) as server:
        model = playground.load(server.url, tokenizer=SMOL)
        assert candidates(model, "It is")[0] == control


def metadata_of(name, **changes):
    fields, _ = contents(name)
    values = {key: value for key, value in fields.items() if key.startswith("tokenizer.ggml")}
    return values | {f"tokenizer.ggml.{key}": value for key, value in changes.items()}


@pytest.mark.parametrize("engine", ["vocab-llama", "vocab-gemma"])
def test_ollamas_ids_have_a_space_in_front_if_its_count_shows_one(engine):
    """The two files differ in `add_space_prefix`. Ollama's has no such key, and each of its engines acts like one."""
    served = Scripted(PIECES, {})
    served.tokenizer = load_tokenizer(SAMPLES / f"{engine}.gguf")
    served.logits, served.decode = lambda ids: [-np.arange(served.tokenizer.size)], served.tokenizer.decode
    with NewOllama(served, metadata_of(engine, add_space_prefix=None)) as server:
        model = playground.load(server.url)
    assert model.encode("the cat") == served.tokenizer.encode("the cat")
    assert model.tokenizer.piece(model.encode("the cat")[1]).startswith(b" ") == (engine == "vocab-llama")


def test_ollama_splits_the_text_itself_if_its_pre_tokenizer_is_unknown():
    with NewOllama(Scripted(PIECES, {" is": {" Paris": 1}}), metadata_of("vocab-bpe", pre="novel")) as server:
        model = playground.load(server.url)
        assert write(model).text.startswith(" Paris and")
    with pytest.raises(PlaygroundError, match=r"made up.*'novel'"):
        model.require("token_ids")


@pytest.mark.parametrize("most", [3, 5, 20])
def test_a_reasoning_model_is_asked_as_its_errors_say(most):
    with Reasoning(Scripted(PIECES, {"]": {" Paris": 1}, "Paris": {"</s>": 1}}), most) as server:
        model = playground.load(server.url)
        before = len(server.received)
        run = write(model, "Hi", chat=True)
        assert (run.text, len(server.received) - before) == (" Paris", 1)
    assert len(model.distribution(run.prompt_ids).listed) == most
    assert ("Candidates", f"The top {most}, as log-probabilities") in model.info.rows()


def test_a_model_that_may_not_give_logprobs_does_not_blame_the_key(monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-Good")
    with Reasoning(Scripted(PIECES, {}), takes_none=False, key="sk-Good") as server:
        with pytest.raises(PlaygroundError, match="not allowed to request logprobs") as caught:
            playground.load(server.url, api_key_env="MY_KEY")
        assert "key" not in str(caught.value).lower()
        server.faults.append(refusal(403, "Forbidden"))
        with pytest.raises(PlaygroundError, match="refused the key in MY_KEY"):
            playground.load(server.url, api_key_env="MY_KEY")


@pytest.mark.parametrize(("has_upstream", "kind"), [(True, "vllm"), (False, "openai")])
def test_llama_swap_is_the_server_behind_it(has_upstream, kind):
    with StandIn(Scripted(PIECES, {" is": {" Paris": 1}})) as behind, LlamaSwap(behind.url, has_upstream) as server:
        assert connect(server.url).kind == kind
        assert write(playground.load(server.url)).text.startswith(" Paris and")


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("http://{host}/accounts/Acme42/v1", "No route /accounts/Acme42/v1/models"),
        ("http://{host}/v1/Acme 42/gateway", "No route /v1/Acme%2042/gateway for acme 42"),
        ("http://{host}/v1?account=Acme/42", "Unknown: Acme%2F42, Acme\\/42"),
        ("http://{host}/v1?Acme42", "Unknown: Acme42"),
        ("http://Acme42:pass@{host}", "No user Acme42"),
    ],
)
@pytest.mark.parametrize("status", [400, 401, 500])
def test_no_message_or_name_holds_an_account(url, said, status):
    class Gateway(StandIn):
        def answer(self, request):
            request.path = "/v1/" + request.path.partition("?")[0].rpartition("/")[2]
            return super().answer(request)

    with Gateway(Scripted(PIECES, {}), "completions") as server:
        url = url.format(host=server.url.removeprefix("http://"))
        model = playground.load(url)
        shown = [model.name, model.info.rows(), repr(model.server.client.address)]
        for call in (lambda: write(model), lambda: playground.load(url)):
            server.faults.append(refusal(status, said))
            with pytest.raises(PlaygroundError) as caught:
                call()
            shown.append(str(caught.value))
        with pytest.raises(PlaygroundError, match="no model with the name") as caught:
            playground.load(f"{url}#other")
    assert "acme" not in json.dumps([*shown, str(caught.value)]).lower()
    assert server.url in shown[3]


@pytest.mark.parametrize("kind", ["completions", "chat"])
def test_no_id_or_search_shows_one_visitor_anothers_text(kind):
    with StandIn(
        Scripted([*PIECES, " zebra"], {"Zanzibar": {" zebra": 1}, "Zanzibar]": {" zebra": 1}}), kind
    ) as server:
        shared = playground.load(server.url)
        first, second = shared.for_visitor("first"), shared.for_visitor("second")
        assert write(first, "Zanzibar", chat=kind == "chat").text.startswith(" zebra")
        assert write(second, "Hello", chat=kind == "chat").text.startswith(" and")
    for model in (first, second, shared, shared.for_visitor(None)):
        everything = b"".join(map(model.tokenizer.piece, range(model.vocab_size)))
        shown = b"Zanzibar" in everything, b"zebra" in everything, bool(model.tokenizer.search("zeb"))
        assert shown == (model is first,) * 3
    assert shared.for_visitor("first") is first


def test_visitors_share_a_servers_answers_but_not_which_were_asked_for(tiny):
    with StandIn(tiny) as server:
        shared = playground.load(server.url, tokenizer=tiny.info.source)
        first, second = shared.for_visitor("first"), shared.for_visitor("second")
        first.distribution([40, 41])
        assert (first.knows([40, 41]), second.knows([40, 41])) == (True, False)
        before = len(server.received)
        second.distribution([40, 41])
        assert (second.knows([40, 41]), len(server.received)) == (True, before)


def test_a_servers_own_words_go_to_the_log_and_not_to_a_visitor(caplog):
    with StandIn(Scripted(PIECES, {})) as server:
        model = playground.load(server.url).for_visitor("first")
        server.faults.append(refusal(500, "Cannot read /home/teacher/model"))
        with pytest.raises(PlaygroundError, match=r"failed \(HTTP 500\)\.$"):
            write(model)
    assert "/home/teacher" in caplog.text
