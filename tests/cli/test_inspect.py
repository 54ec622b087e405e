import json

import numpy as np
import pytest

from tests.support import DISTILGPT2, MODELS

CASE = MODELS[DISTILGPT2][0]
INSPECT = ("inspect", "--model", DISTILGPT2, "--prompt")

pytestmark = pytest.mark.model


def test_json_has_transformers_numbers_at_every_position(cli):
    code, out, _ = cli(*INSPECT, CASE["prompt"], "--top", 3, "--json")
    found = [position["candidates"] for position in json.loads(out)["positions"]]
    logits = np.array(CASE["top_logits"])[:, :3]
    assert code == 0
    assert [[each["id"] for each in row] for row in found] == [ids[:3] for ids in CASE["top_ids"]]
    np.testing.assert_allclose([[each["logit"] for each in row] for row in found], logits, atol=2e-3)
    probs = np.exp(logits - np.array(CASE["logsumexp"])[:, None])
    np.testing.assert_allclose([[each["prob"] for each in row] for row in found], probs, rtol=3e-3)


def test_the_table_shows_raw_and_processed_values(cli):
    _, out, _ = cli(*INSPECT, CASE["prompt"], "--top", 2, "--top-k", 1)
    best, second = (line.split() for line in out.strip().splitlines()[-2:])
    assert best == ["286", "·of", "-51.12", "23.7%", "100%"]
    assert second[-3:] == ["cut", "by", "top_k"]


def test_an_empty_prompt_is_the_start_token_and_says_so(cli):
    _, out, err = cli(*INSPECT, "", "--json")
    assert json.loads(out)["prompt_ids"] == [50256]
    assert "start token" in err


def test_token_text_is_neither_markup_nor_a_terminal_code(cli):
    _, out, _ = cli(*INSPECT, "[/b]\x1b[2J", "--top", 1)
    assert "after [/" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*INSPECT, "a " * 1100), "1,101 tokens, but distilgpt2 reads at most 1,024"),
        ((*INSPECT, "a", "--top", 0), "top must be"),
        ((*INSPECT, "a", "--top-p", 2), "top_p must be a number from 0 to 1"),
        ((*INSPECT, "a", "--logit-bias", "seven"), "ID=BIAS"),
        ((*INSPECT, "a", "--logit-bias", '{"7": 1, "7": 2}'), "once for each token"),
        ((*INSPECT, "a", "--logit-bias", "7=1,8=1", "--logit-bias", "7=2"), "7 has two values"),
        ((*INSPECT, "a", "--chat"), "chat template"),
        (("inspect", "--model", "distilgtp2", "--prompt", "a"), "distilgpt2"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_one_message_and_exit_code_2(cli, arguments, message):
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert message in err.splitlines()[-1]
