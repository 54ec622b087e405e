"""A comparison agrees, or passes a limit, only on a test that could have failed."""

import json
import re
import shutil

import numpy as np
import pytest

from playground import Settings, compare, generate, load
from playground.cli import main
from playground.diagnosis.compare.difference import difference
from playground.sampling.distribution import Distribution
from playground.servers.server_model import ServerModel
from playground.views.compare import MEASURES, measure_figure, paired_figure, paired_table, positions_table, worst_table
from tests.convert.gguf.support import edited
from tests.stand_in import StandIn
from tests.support import EXPORTS, ROOT
from tests.ui.support import serving

TINY, OTHER = EXPORTS / "safetensors-llama3", EXPORTS / "safetensors-qwen2"
EXPECTED = np.load(TINY / "expected.npz")
IDS, LOGITS = EXPECTED["ids"].tolist(), EXPECTED["logits"]
TEXT = "the cat sat on the mat and the dog ran to the park"
TEMPLATE = (
    TEXT + "\n{% for m in messages %}{{ m.role }}:{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def copy_of(source, folder, template=None, **tokenizer):
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    spec = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    (folder / "tokenizer.json").write_text(json.dumps(spec | tokenizer), encoding="utf-8")
    if template:
        (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {
        "chat": copy_of(TINY, root / "chat", TEMPLATE),
        "other-weights": copy_of(OTHER, root / "other-weights", TEMPLATE),
        "other-template": copy_of(TINY, root / "other-template", TEMPLATE.replace("assistant:", "bot:")),
        "no-template": copy_of(TINY, root / "no-template"),
        "lowercase": copy_of(TINY, root / "lowercase", TEMPLATE, normalizer={"type": "Lowercase"}),
    }


@pytest.fixture(scope="module")
def running(folders):
    with serving(*map(str, folders.values())) as server:
        yield server


@pytest.fixture
def models(folders, loaded):
    return lambda *names: [loaded(str(folders[name])) for name in names]


def command(capsys, *arguments):
    try:
        main(["compare", *map(str, arguments), "--json"])
        code = 0
    except SystemExit as ended:
        code = ended.code
    return code, json.loads(capsys.readouterr().out)


def kl(a, b):
    p, q = (np.exp(each.astype("f8")) / np.exp(each.astype("f8")).sum(axis=1, keepdims=True) for each in (a, b))
    return (p * np.log(p / q)).sum(axis=1)


def test_a_result_is_true_only_if_the_two_agree_and_no_bug_was_found(tiny):
    assert compare(tiny, LOGITS, TEXT)
    assert not compare(tiny, OTHER, TEXT)
    assert not compare(tiny, np.vstack([LOGITS[4:6], np.random.default_rng(0).normal(size=(3, 300))]), IDS[:5])
    spaced = compare(tiny, tiny.logits(tiny.encode("the cat ")), "the cat ")
    assert (spaced.verdict, spaced.pitfalls, bool(spaced)) == ("agree", ["trailing-space"], False)


def test_every_field_in_the_manual_is_an_attribute_and_in_the_json(tiny):
    table = (ROOT / "docs/compare.md").read_text(encoding="utf-8").partition("| Field |")[2].partition("\n\n")[0]
    names = [name for line in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", line.split("|")[1])]
    result = compare(tiny, OTHER, TEXT)
    assert len(names) > 15 and [getattr(result, name) for name in names] == [result.to_dict()[name] for name in names]
    tops = [np.load(each / "expected.npz")["logits"].argmax(axis=1) for each in (TINY, OTHER)]
    assert result.first_top_difference == np.flatnonzero(tops[0] != tops[1])[0]


@pytest.mark.parametrize(("new_tokens", "begun"), [(0, ""), (5, ""), (2, " the dog ran")])
def test_a_chats_totals_and_limit_cover_the_reply(models, new_tokens, begun):
    a, b = models("chat", "other-weights")
    question = [{"role": "user", "content": "the cat"}]
    messages = [*question, {"role": "assistant", "content": begun}] if begun else question
    result = compare(a, b, messages, max_new_tokens=new_tokens)
    first, everywhere = len(a.encode(question)) - 1, kl(a.logits(result.ids), b.logits(result.ids))
    reply = everywhere[first:]
    assert (result.max_kl, result.mean_kl) == pytest.approx((reply.max(), reply.mean()), rel=1e-3)
    assert result.worst_positions == (first + np.argsort(-reply))[:10].tolist()
    assert everywhere.max() > reply.max() * 1.01
    assert (result.passes(reply.max() * 1.01), result.passes(reply.max() * 0.99)) == (True, False)
    assert (result.reply_from, len(result.positions)) == (first, len(everywhere))


def test_a_chats_prompt_still_decides_the_verdict_and_may_not_hold_nan(models):
    (model,) = models("chat")
    run = generate(model, "the cat", Settings(strategy="greedy"), 3, chat=True)
    rows = model.logits([*run.prompt_ids, *run.token_ids[:-1]]).copy()
    rows[5] *= 2
    result = compare(model, rows, "the cat", chat=True, start=0)
    assert (result.verdict, result.passes(1e-6)) == ("differ", True)
    assert "the prompt's first differ at position 5" in str(result)
    # Without a reply, the rows that were saved are the ones to judge.
    assert not compare(model, rows[:-2], "the cat", chat=True, start=0).passes(1e-6)
    rows[5] = np.nan
    assert not compare(model, rows, "the cat", chat=True, start=0).passes(1000)


@pytest.mark.parametrize(
    ("name", "chat", "fault"),
    [
        ("other-template", True, "The chat templates differ"),
        ("no-template", True, "B cannot apply a chat template"),
        ("lowercase", True, "The tokenisation differs"),
        ("lowercase", False, "The tokenisation differs from token 1 on"),
    ],
)
def test_right_weights_that_would_read_another_prompt_fail_alike_everywhere(
    folders, running, capsys, name, chat, fault
):
    a, b = folders["chat"], folders[name]
    result = compare(a, b, "the Cat", chat=chat)
    assert (result.verdict, result.max_kl, result.passes(1000)) == ("differ", 0, False)
    assert result.headline.startswith(fault)
    code, document = command(capsys, a, b, "--prompt", "the Cat", "--max-kl", 1000, *(["--chat"] if chat else []))
    view = running.call("compare/models", model="chat", other=name, prompt="the Cat", chat=chat)
    for field in ("verdict", "headline", "findings", "notes"):
        assert document[field] == view[field] == getattr(result, field)
    assert code == 1 and compare(a, b, result.ids)


def test_a_gguf_file_with_right_weights_and_a_wrong_template_fails(tmp_path):
    files = []
    for name, template in (("right", TEMPLATE), ("wrong", TEMPLATE.replace("{{ m.role }}", "user "))):
        (tmp_path / name).mkdir()
        files.append(edited("llama", tmp_path / name, {"tokenizer.chat_template": template}))
    assert compare(*files, "the cat")
    assert not compare(*files, "the cat", chat=True, max_new_tokens=2).passes(1000)


def test_another_tokenisation_of_a_long_text_fails_too(models, tmp_path):
    (tmp_path / "text.txt").write_text(f"{TEXT} the Cat")
    assert not compare(*models("chat", "lowercase"), text_file=tmp_path / "text.txt").passes(1000)


def shown_figures(report):
    at = report.compared[-1]
    hovers = [measure_figure(report, measure)["data"][0]["hovertext"][-1].rpartition(": ")[2] for measure in MEASURES]
    cells = positions_table(report)[1][-1][2:6] + worst_table(report)[1][0][2:4]
    return [*hovers, *cells, *(value for _, value in report.totals())], at


@pytest.mark.parametrize("is_a", [False, True])
def test_a_lower_bound_can_fail_a_limit_and_never_pass_it(tiny, capsys, is_a):
    with StandIn(tiny) as vllm:
        sides = (TINY, vllm.url)[:: -1 if is_a else 1]
        result = compare(*sides, IDS[:4], tokenizer=TINY)
        assert (result.verdict, bool(result), result.passes(1000), result.lower_bound) == (
            "unknown",
            False,
            False,
            True,
        )
        assert result.headline.startswith("Too little to tell") and "lists every token" in result.headline
        assert {figure[0] for figure in shown_figures(result)[0]} == {"≥"}
        code, document = command(capsys, *sides, "--ids", "5,6,7", "--max-kl", 1000)
        assert (code, document["passed"], document["positions"][0]["lower_bound"]) == (1, False, True)
        assert compare(OTHER, vllm.url, IDS[:4]).verdict == "differ"


def test_a_list_with_a_guessed_token_is_an_estimate_and_no_bound():
    whole, listed = Distribution.from_logprobs(np.log([0.5, 0.3, 0.2])), Distribution.from_logprobs([-0.7], [0], 3)
    assert difference(whole, listed).mark == "≥"
    listed.guessed = {0: "The server does not name it."}
    assert difference(whole, listed).mark == "≈"


def test_a_sampler_that_a_server_can_only_estimate_is_marked_and_passes_no_limit(tiny, monkeypatch):
    with StandIn(tiny) as vllm:
        server = load(vllm.url, tokenizer=TINY)
        # As llama-server: every token, as log-probabilities.
        monkeypatch.setattr(
            ServerModel, "distribution", lambda _, ids: Distribution.from_logprobs(vllm.logprobs(list(ids)))
        )
        monkeypatch.setattr(server, "require", lambda _: None)
        exact, estimated = (
            compare(server, None, IDS[:4], settings_a=each, settings_b=each, max_new_tokens=2)
            for each in (Settings(top_k=5), Settings(repetition_penalty=1.3))
        )
    assert exact and not exact.estimate
    assert (estimated.verdict, estimated.estimate, estimated.passes(1000)) == ("unknown", True, False)
    figures, at = shown_figures(estimated)
    figures += paired_table(estimated, at)[1][0][1:]
    figures += paired_figure(estimated, at)["data"][0]["customdata"]
    assert {figure[0] for figure in figures} == {"≈"}


def test_files_that_hold_only_the_top_tokens_do_not_agree():
    logprobs = LOGITS - np.logaddexp.reduce(LOGITS, axis=1, keepdims=True)
    top = np.where(logprobs >= np.sort(logprobs)[:, [-20]], np.exp(logprobs), 0)
    result = compare(top, top)
    assert (result.verdict, result.estimate, result.passes(1000)) == ("unknown", True, False)
    assert compare(np.exp(logprobs), logprobs)


def test_files_of_two_different_prompts_do_not_agree_on_their_first_token(tiny, tmp_path):
    for name, ids in (("a", IDS), ("b", [IDS[0], *IDS[:0:-1]])):
        np.savez(tmp_path / name, input_ids=ids, logits=tiny.logits(ids))
    result = compare(tmp_path / "a.npz", tmp_path / "b.npz")
    assert (result.verdict, result.passes(1000)) == ("unknown", False)


def test_two_rows_of_nan_have_no_top_token_in_common():
    result = compare(np.full((3, 300), np.nan), np.full((3, 300), np.nan))
    assert (result.verdict, result.top_agreement, result.headline[:9]) == ("differ", 0, "A has NaN")


def test_the_headline_of_a_difference_does_not_read_as_agreement(tiny):
    assert compare(tiny, LOGITS * 1.5, TEXT).headline.startswith("The two differ, though the top token is the same")


def test_a_cache_passes_only_if_it_was_read_and_gave_the_same_logits(tiny, capsys, monkeypatch):
    assert [command(capsys, TINY, "--cache", "--ids", ids)[0] for ids in ("5", "5,6")] == [1, 0]
    context = type(tiny.start())
    feed = context.feed

    def wrong_past_the_loaders_check(self, ids, **how):
        return feed(self, ids, **(how | {"positions": [0]} if self.length > 8 else how))

    monkeypatch.setattr(context, "feed", wrong_past_the_loaders_check)
    assert command(capsys, TINY, "--cache", "--prompt", TEXT)[0] == 1


def test_without_a_limit_passed_is_the_verdict(capsys):
    found = [command(capsys, TINY, other, "--prompt", TEXT) for other in (TINY / "expected.npz", OTHER)]
    assert [(code, document["passed"]) for code, document in found] == [(0, True), (0, False)]


def test_logits_as_far_below_zero_as_gpt2s_agree_with_their_float16():
    # In float16 these are sixteenths, which have only four decimals.
    logits = np.random.default_rng(0).uniform(-120, -70, (3, 300))
    assert compare(logits, logits.astype(np.float16))
    assert compare(logits * 1.002, logits.astype(np.float16)).verdict == "differ"


def test_logits_stored_in_bfloat16_agree_while_their_rounding_is_within_the_limit():
    logits = np.random.default_rng(0).uniform(-31, 31, (3, 200)).astype(np.float32)
    stored = (logits.view(np.uint32) + 0x8000 & 0xFFFF0000).view(np.float32)
    assert 0.06 < np.abs(stored - logits).max() <= 0.0625
    assert compare(logits, stored)
    assert compare(logits * 1.005, stored).verdict == "differ"
