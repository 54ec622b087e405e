"""The chain against real runs of transformers and llama.cpp."""

import json

import numpy as np
import pytest

from playground import Settings, apply
from tests.support import REFERENCE

CASES = [json.loads(line) for line in (REFERENCE / "samplers.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=[f"{case['preset']}-{line}" for line, case in enumerate(CASES, 1)])
def test_the_same_tokens_survive_with_the_same_probabilities(case):
    probs = apply(case["logits"], Settings(preset=case["preset"], **case["settings"]), case["history"]).probs
    assert (probs > 0).tolist() == [prob > 0 for prob in case["probs"]]
    np.testing.assert_allclose(probs, case["probs"], atol=1e-4)
