"""A stand-in server over a local model, so that the local model gives every expected value."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from playground.decoding.formats.run_json import run_document
from playground.decoding.step import sampler_for
from playground.diagnosis.compare.difference import difference
from playground.sampling.distribution import Distribution
from playground.servers import readers
from playground.servers.client import BudgetError
from playground.servers.readers import Listing
from playground.servers.responses import ResponsePosition, TokenLogprob
from tests.stand_in import Reply, StandIn, refusal

GREEDY = Settings(strategy="greedy")
IDS = [40, 41, 42]


@pytest.fixture
def vllm(tiny):
    with StandIn(tiny) as stand_in:
        stand_in.open = lambda **options: playground.load(stand_in.url, tokenizer=tiny.info.source, **options)
        yield stand_in


def test_a_cut_within_the_list_writes_what_the_local_model_does(vllm, tiny):
    settings = Settings(top_k=8, temperature=0.7, seed=3)
    remote, local = (playground.generate(model, IDS, settings, 8) for model in (vllm.open(), tiny))
    assert remote.token_ids == local.token_ids
    assert remote.logprob == pytest.approx(local.logprob, abs=1e-4)
    assert "The sampler's figures are exact at every step." in remote.notes
    first = run_document(remote, 5).beams[0].steps[0]
    assert first.unlisted == pytest.approx(np.sort(np.exp(vllm.logprobs(IDS)))[:-20].sum())
    assert first.estimate_reason is None


def test_a_result_that_the_list_does_not_settle_is_marked(vllm):
    run = playground.generate(vllm.open(), IDS, Settings(top_k=40, seed=3), 3)
    assert "beyond the 20 listed tokens" in run_document(run, 5).beams[0].steps[0].estimate_reason
    assert any("an estimate at 3 of 3 steps" in note for note in run.notes)


def test_nothing_takes_a_top_list_for_the_whole_vocabulary(vllm):
    model = vllm.open()
    for needs_all in (
        lambda: model.logits(IDS),
        lambda: playground.generate(model, IDS, GREEDY, 2).logits,
        lambda: playground.generate(model, IDS, Settings(strategy="beam", num_beams=2), 2),
    ):
        with pytest.raises(PlaygroundError, match="lists only its top 20"):
            needs_all()


def test_a_candidate_without_a_name_is_unlisted_and_may_be_the_best():
    top = (TokenLogprob(b"?", np.log(0.6)), TokenLogprob(b"a", np.log(0.3)))
    listing = Listing.of(ResponsePosition(top[0], top, 2), lambda token: {b"a": 7}.get(token.piece))
    assert (listing.ids.tolist(), listing.ranked) == ([7], 0)


def test_numbers_that_are_not_probabilities_are_refused_and_not_kept(vllm):
    model = vllm.open()
    listed = {"tokens": ["token_id:1"], "token_logprobs": [3], "top_logprobs": [{"token_id:1": 3, "token_id:2": 2}]}
    vllm.faults.append(Reply(body={"choices": [{"text": "a", "logprobs": listed}]}))
    with pytest.raises(PlaygroundError, match="gave numbers that cannot be used"):
        model.distribution(IDS)
    assert model.distribution(IDS).best(1)[0] == vllm.logprobs(IDS).argmax()


def test_compare_bounds_the_distance_from_below(vllm, tiny):
    model = vllm.open()
    assert playground.compare(tiny, model, IDS).verdict == "unknown"
    with pytest.raises(PlaygroundError, match="keeps its KV cache to itself"):
        playground.compare(model, prompt=IDS, cache=True)
    true = vllm.logprobs
    vllm.logprobs = lambda ids: (row := true(ids) * 1.5) - np.logaddexp.reduce(row)
    result = playground.compare(tiny, vllm.open(), IDS)
    mine, theirs = true(IDS), vllm.logprobs(IDS)
    listed = np.argsort(-theirs)[:20]
    p, q = (np.append(np.exp(row[listed]), 1 - np.exp(row[listed]).sum()) for row in (mine, theirs))
    assert result.positions[-1]["kl"] == pytest.approx(p @ np.log(p / q), rel=1e-3)
    assert 0 < result.positions[-1]["kl"] < np.exp(mine) @ (mine - theirs)
    assert any("lower bound" in note for note in result.notes)


def test_an_unnamed_top_token_differs_only_from_one_that_is_listed():
    server = Distribution.from_logprobs(np.log([0.3]), [1], 4, top=0)
    for probs, tops in (([0.6, 0.3, 0.05, 0.05], (0, 0)), ([0.3, 0.6, 0.05, 0.05], (1, None))):
        assert difference(Distribution.from_logprobs(np.log(probs)), server).tops == tops


def test_a_catalogue_entry_names_its_key(vllm, tmp_path, monkeypatch):
    entry = {"name": "mine", "url": f"{vllm.url}/v1#tiny", "api_key_env": "MY_KEY"}
    (tmp_path / "models.yaml").write_text(json.dumps({"version": 1, "models": [entry]}))
    monkeypatch.setenv("LOGIT_PLAYGROUND_MODELS", str(tmp_path / "models.yaml"))
    monkeypatch.setenv("MY_KEY", "sk-Secret")
    vllm.key = "sk-Secret"
    model = playground.load("mine")
    assert (model.name, model.context_length) == ("mine", vllm.context)
    assert "Secret" not in repr(model.info.rows()) + repr(model.server.client.address)


def test_a_url_is_no_tokenizer_or_adapter(vllm, tiny):
    for argument in ("tokenizer", "adapter"):
        with pytest.raises(PlaygroundError, match="is a server, and this needs files"):
            playground.load(tiny.info.source, **{argument: vllm.url})
    assert not vllm.received


def test_a_completions_api_without_ids_writes_the_same_text(smol):
    with StandIn(smol, "completions") as stand_in:
        model = playground.load(stand_in.url)
        run = playground.generate(model, "The capital of France is", GREEDY, 4)
        assert run.text == playground.generate(smol, "The capital of France is", GREEDY, 4).text
        raw = model.distribution(run.prompt_ids)
        assert len(raw.listed) == 5
        penalised = sampler_for(model, Settings(strategy="greedy", no_repeat_ngram_size=2))(raw, run.prompt_ids)
        assert "how it splits the prompt" in penalised.estimate_reason
        assert playground.compare(smol, model, "The capital of").max_kl < 1e-6


def test_a_chat_api_is_followed_along_its_own_reply(smol, monkeypatch):
    chat = [{"role": "user", "content": "Say hi"}]
    monkeypatch.setattr(readers, "REPLY_TOKENS", 6)
    with StandIn(smol, "chat") as stand_in:
        model = playground.load(stand_in.url)
        before = len(stand_in.received)
        run, local = (playground.generate(each, chat, GREEDY, 30) for each in (model, smol))
        assert (run.text, run.finish, len(stand_in.received) - before) == (local.text, "eos", 2)
        longer = [*chat, {"role": "assistant", "content": run.text}, {"role": "user", "content": "More"}]
        model.distribution(model.encode(longer))
        assert stand_in.received[-1].body["messages"] == longer
        second = int(model.distribution(run.prompt_ids).best(2)[1])
        for prompt, message in (
            ([*run.prompt_ids, second], "cannot continue a reply"),
            ([*chat, {"role": "assistant", "content": "Well"}], "cannot continue a reply"),
            ("Plain text", "Send the prompt as a chat"),
        ):
            with pytest.raises(PlaygroundError, match=message):
                playground.generate(model, prompt, GREEDY)
        stand_in.faults += [Reply(body={"data": [{"id": "tiny"}]}), *[refusal(404, "No")] * 2]
        stand_in.faults.append(Reply(body={"choices": [{"message": {"content": "Hi"}}]}))
        with pytest.raises(PlaygroundError, match="without log-probabilities"):
            playground.load(stand_in.url)


def test_a_budget_counts_every_request_from_every_thread(vllm):
    model = vllm.open()
    model.limit_requests(5)
    before = len(vllm.received)
    with pytest.raises(BudgetError, match=r"takes 6 requests.* has 5 left"):
        model.require_budget(range(40, 46))
    with ThreadPoolExecutor(8) as pool:
        asked = {token: pool.submit(model.distribution, [token]) for token in range(40, 60)}
    answered = [token for token, future in asked.items() if not future.exception()]
    assert (len(answered), len(vllm.received) - before, model.requests_left) == (5, 5, 0)
    with pytest.raises(BudgetError, match=r"budget of 5 requests to 127.0.0.1:\d+ is spent"):
        model.encode("Hi", chat=True)
    model.require_budget(answered[:1])
    assert model.distribution(answered[:1]).best(1)[0] == vllm.logprobs(answered[:1]).argmax()
