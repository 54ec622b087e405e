"""Token ids against transformers 4.53.3."""

import json

import pytest

from playground import Settings, generate
from tests.support import EXPORTS, MODELS, REFERENCE

SEARCHES = json.loads((REFERENCE / "searches.json").read_text(encoding="utf-8"))


def strategy_of(settings):
    return "beam" if "num_beams" in settings else "contrastive" if "penalty_alpha" in settings else "greedy"


@pytest.mark.parametrize(
    ("name", "case"),
    [pytest.param(name, case, id=f"{name}-{i}") for name, cases in MODELS.items() for i, case in enumerate(cases)],
)
def test_the_seven_searches_give_transformers_tokens(loaded, name, case):
    found, expected = {}, {}
    for search, reference in case["searches"].items():
        settings = Settings(strategy=strategy_of(reference["settings"]), **reference["settings"])
        run = generate(loaded(name), case["prompt"], settings, case["max_new_tokens"], chat=case["chat"])
        found[search], expected[search] = run.token_ids, reference["token_ids"]
    assert len(found) == 7
    assert found == expected


@pytest.mark.parametrize("case", SEARCHES, ids=lambda case: f"{case['model']}-{case['settings']['strategy']}")
def test_every_beam_and_score_is_transformers_under_mixed_settings(loaded, case):
    model = loaded(case["model"] if "/" in case["model"] else str(EXPORTS / case["model"]))
    settings = Settings(**case["settings"])
    run = generate(model, case["ids"], settings, case["max_new_tokens"])
    assert run.token_ids == case["beams"][0]
    # Sorted, since groups can end with equal scores.
    assert sorted(list(beam.token_ids) for beam in run.beams) == sorted(case["beams"])
    if "scores" in case:
        scores = [beam.score(settings.length_penalty) for beam in run.beams]
        assert scores == pytest.approx(case["scores"], rel=1e-3, abs=1e-3)


def test_the_mixed_settings_reach_end_of_text_in_each_kind_of_beam_search():
    ended_early = [case for case in SEARCHES if len(case["beams"][0]) < case["max_new_tokens"] and "scores" in case]
    assert sum("num_beam_groups" in case["settings"] for case in ended_early) >= 10
    assert sum("num_beam_groups" not in case["settings"] for case in ended_early) >= 10
