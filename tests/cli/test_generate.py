import json

import numpy as np
import pytest

from playground.cli.generate import _print_as_written
from playground.decoding.generate import Generation
from playground.sampling import SamplerHooks, Settings
from tests.support import DISTILGPT2, EXPORTS, MODELS

TINY = ("--model", str(EXPORTS / "safetensors-llama3"), "--prompt", "the cat")
CASE = MODELS[DISTILGPT2][0]
REAL = ("--model", DISTILGPT2, "--prompt", CASE["prompt"])


@pytest.fixture
def command(cli):
    return lambda *arguments: cli("generate", *arguments)


def test_it_prints_the_text_the_count_and_the_time(command, distilgpt2):
    code, out, _ = command(*REAL, "--strategy", "greedy")
    assert code == 0
    assert out.startswith(distilgpt2.decode(CASE["searches"]["greedy"]["token_ids"]) + "\n\n20 tokens in ")


@pytest.mark.model
def test_json_holds_the_beams_and_their_candidates(command):
    _, out, _ = command(*REAL, "--strategy", "beam", "--num-beams", 4, "--json")
    document = json.loads(out)
    assert document["token_ids"] == CASE["searches"]["beam"]["token_ids"]
    assert [len(beam["steps"]) for beam in document["beams"]] == [20] * 4
    candidates = document["beams"][3]["steps"][0]["candidates"]
    logits = np.array(CASE["top_logits"][-1])
    assert [each["id"] for each in candidates] == CASE["top_ids"][-1]
    assert [each["logit"] for each in candidates] == pytest.approx(logits, abs=2e-3)
    assert [each["logprob"] for each in candidates] == pytest.approx(logits - CASE["logsumexp"][-1], abs=2e-3)


@pytest.mark.model
def test_all_beams_lists_one_row_for_each(command):
    _, out, _ = command(*REAL, "--strategy", "beam", "--num-beams", 3, "--max-new-tokens", 2, "--all-beams")
    assert len(out.split("log-probability")[1].strip().splitlines()[1:]) == 3


def test_a_setting_without_effect_is_reported_once_on_stderr_and_in_the_json(command, recwarn):
    code, out, err = command(*TINY, "--strategy", "greedy", "--top-p", 0.5, "--json")
    assert (code, err.count("top_p has no effect"), len(recwarn)) == (0, 1, 0)
    assert json.loads(out)["notes"][0].startswith("top_p has no effect")


def test_the_printed_seed_repeats_the_text(command):
    text, summary = command(*TINY)[1].rsplit("\n\n", 1)
    assert command(*TINY, "--seed", summary.split("seed ")[1].split(".")[0])[1].startswith(text + "\n\n")


def test_max_length_alone_lifts_the_default_limit(command):
    document = json.loads(command(*TINY, "--max-length", 40, "--min-length", 40, "--json")[1])
    assert (len(document["prompt_ids"]) + document["token_count"], document["finish"]) == (40, "max_length")


def test_a_character_spread_over_tokens_is_printed_whole_and_an_escape_is_spelt_out(distilgpt2, capsys):
    # GPT-2 writes a closing quote mark as 447, 251; 215 is the escape character.
    forced = iter([447, 251, 215])
    parts = SamplerHooks(normalise=lambda logits, step: np.eye(1, len(logits), next(forced))[0])
    _print_as_written(Generation(distilgpt2, "Hi", Settings(), 3, hooks=parts))
    assert capsys.readouterr().out == "”\\x1b\n"


def test_saved_logits_line_up_with_each_beams_tokens(command, tiny, tmp_path):
    search = ("--strategy", "beam", "--num-beams", 3, "--logit-bias", "0=5", "--length-penalty", 0)
    assert command(*TINY, *search, "--save-logits", tmp_path / "all.npz")[0] == 0
    assert command(*TINY, *search, "--save-logits", tmp_path / "top.npz", "--save-top", 7)[0] == 0
    saved, best = dict(np.load(tmp_path / "all.npz")), dict(np.load(tmp_path / "top.npz"))
    prompt, lengths = tiny.encode("the cat"), saved["lengths"]
    assert (saved["version"], saved["prompt_ids"].tolist()) == (1, prompt)
    assert len(set(lengths)) > 1
    assert saved["logits"].shape == (3, max(lengths), 300)
    assert "logits" not in best
    for beam, length in enumerate(lengths):
        expected = tiny.logits(prompt + saved["token_ids"][beam, :length].tolist())[len(prompt) - 1 : -1]
        np.testing.assert_allclose(saved["logits"][beam, :length], expected, atol=1e-4)
        assert (saved["token_ids"][beam, length:] == -1).all()
        assert np.isnan(saved["logits"][beam, length:]).all()
        assert best["top_ids"][beam, :length].tolist() == np.argsort(-expected)[:, :7].tolist()
        np.testing.assert_allclose(best["top_logits"][beam, :length], -np.sort(-expected)[:, :7], atol=1e-4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.npz", "top.npz"]


@pytest.mark.model
def test_too_large_a_file_is_refused_with_the_way_out(command, tmp_path):
    search = ("--strategy", "beam", "--num-beams", 8, "--max-new-tokens", 1000)
    code, out, err = command(*REAL, *search, "--save-logits", tmp_path / "big.npz")
    assert (code, out, list(tmp_path.iterdir())) == (2, "", [])
    assert "[8, 1000, 50257] could take 1.50 GiB, and the limit is 1 GiB. Add --save-top" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--save-top", 5], "Add --save-logits"),
        (["--save-logits", "no/such/folder/logits.npz"], "cannot be written"),
        (["--save-logits", "."], "is a folder"),
        (["--max-new-tokens", -3], "max_new_tokens must be"),
        (["--top", 0], "--top must be"),
        (["--strategy", "beam", "--num-beams", 3, "--num-beam-groups", 2], "must be a multiple"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(command, arguments, message):
    code, out, err = command(*TINY, *arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_the_text_so_far_is_not_lost_when_a_run_for_json_fails(command):
    # Every token but two is banned, and neither may come twice, so the third step has no token left.
    bans = ",".join(f"{token}=-inf" for token in range(300) if token not in (40, 41))
    code, out, err = command(*TINY, "--json", "--logit-bias", bans, "--no-repeat-ngram-size", 1)
    assert (code, out) == (2, "")
    assert "The text so far: " in err and "No token is left" in err
