"""The HTML export: its sliders against the Python sampler, its size, and what it says that it cannot do."""

import base64
import warnings

import numpy as np
import pytest

from playground import Settings, load
from playground.decoding.step import sampler_for
from playground.sampling import ENGINES, SPECS, Sampler, Stage
from playground.sampling.distribution import Distribution
from playground.views.candidates import candidates_view
from playground.views.export.bundle import report_script
from playground.views.export.sliders import why_fixed
from tests.logits.test_snippets import VALUES
from tests.node import run_node
from tests.views.reports import export, saved_run

MOVES = {
    "temperature": [0, 0.005, 0.7, 1, 2.5],
    "top_k": [0, 0, 1, 3, 40],
    "top_p": [0, 0.5, 0.93, 1, 1],
    "min_p": [0, 0, 0.05, 0.8],
    "repetition_penalty": [0.5, 1, 1.6],
}
SCRIPT = """
const { livePosition } = modules["report/live_view.js"];
return input.map(({data, moves}) => moves.map(([position, values]) => livePosition(data, position)(values)));
"""


def check_sliders(model, runs, rng):
    """At each live position, with the sliders at random, the file shows what Python would."""
    jobs = []
    for run in runs:
        data = export(run, model)[1]
        live = [position for position, at in enumerate(data["positions"]) if "live" in at]
        moves = [(at, {name: values[rng.integers(len(values))] for name, values in MOVES.items()}) for at in live]
        jobs.append({"data": data, "moves": moves})
    answers = run_node(report_script("report/live_view.js") + SCRIPT, jobs)
    count = draws = 0
    for run, job, shown in zip(runs, jobs, answers, strict=True):
        ids, label = [node.id for node in run.nodes], model.tokenizer.label
        for (position, values), answer in zip(job["moves"], shown, strict=True):
            live, view = job["data"]["positions"][position]["live"], answer["view"]
            logits = np.frombuffer(base64.b64decode(live["logits"]), "<f4")
            np.testing.assert_allclose(logits, model.start().feed(ids[:position]).logits[0, -1], atol=2e-3)
            sampler = sampler_for(model, Settings.from_dict(run.sampler.settings | values))
            written = sum(node.how == "prompt" for node in run.nodes[:position])
            outcome = sampler(logits, ids[:position], written)
            expected = candidates_view(outcome, label, run.top, run.scale, view["chosen"])
            assert view["summary"] == expected["summary"], sampler.settings
            picked = None if live["number"] is None else outcome.draw(live["number"])
            if picked is not None:
                draws += 1
                assert f"picks “{label(picked)}”" in answer["lines"][0]
                assert picked in [row["id"] for row in view["rows"]]
            if picked is None or picked in [row["id"] for row in expected["rows"]][:3] or picked == view["chosen"]:
                count += 1
                assert [(row["label"], row["cut_by"], row.get("rank")) for row in view["rows"]] == [
                    (row["label"], row["cut_by"], row.get("rank")) for row in expected["rows"]
                ], sampler.settings
                for column, other in zip(view["columns"], expected["columns"], strict=True):
                    assert column["note"] == other["note"]
                    for cell, wanted in zip(column["cells"], other["cells"], strict=True):
                        assert cell["text"].replace("-0.00", "0.00") == wanted["text"].replace("-0.00", "0.00")
                        assert cell["size"] == pytest.approx(wanted["size"], abs=1e-4)
    assert draws > 0
    return count


@pytest.mark.process
def test_the_sliders_give_the_chains_chart_under_every_preset_and_stage(tiny):
    rng, runs = np.random.default_rng(5), []
    for place in range(36):
        chosen = {name: values[rng.integers(len(values))] for name, values in VALUES.items() if rng.random() < 0.2}
        chosen |= {"order": ("top_p", "temperature", "min_p")} if place % 5 == 0 else {}
        chosen |= {"strategy": "greedy"} if place == 7 else {}
        settings = Settings(preset=list(ENGINES)[place % len(ENGINES)], seed=place, **chosen).to_dict()
        with warnings.catch_warnings(action="ignore"):
            scale = ("prob", "logit", "logprob", "prob", "prob")[place % 5]
            runs.append(saved_run(tiny, "the cat the cat", settings, 4, scale=scale))
    assert check_sliders(tiny, runs, rng) > 200


def test_the_sliders_obey_a_constraint_which_outweighs_a_minimum_length(tiny):
    runs = [saved_run(tiny, "the", {"regex": "[a-t]{3}", "seed": seed, "min_new_tokens": 9}, 9) for seed in range(4)]
    assert check_sliders(tiny, runs, np.random.default_rng(0)) > 8


def test_the_sliders_are_exact_over_a_real_vocabulary(smol):
    run = saved_run(smol, "Once upon a time", {"temperature": 0.8, "top_p": 0.9, "seed": 7}, 8)
    assert check_sliders(smol, [run], np.random.default_rng(1)) > 5


@pytest.mark.xdist_group("engines")
def test_a_server_that_gives_every_token_gets_sliders_where_it_was_asked(llama_cpp, smol):
    model = load(llama_cpp)
    run = saved_run(model, "The capital of France is", {"temperature": 0.5, "seed": 1}, 1, selected=5)
    data = export(run, model)[1]
    assert [position for position, at in enumerate(data["positions"]) if "live" in at] == [5, 6]
    values = {name: SPECS[name].off for name in MOVES} | {"top_k": 2}
    [[answer]] = run_node(report_script("report/live_view.js") + SCRIPT, [{"data": data, "moves": [(5, values)]}])
    best = np.exp(np.sort(smol.logits(smol.encode("The capital of France is"))[-1])[:-3:-1])
    shown = [cell["value"] for cell in answer["view"]["columns"][-1]["cells"][:2]]
    assert shown == pytest.approx(best / best.sum(), abs=0.03)


def test_the_positions_nearest_the_selected_one_are_live_while_the_file_fits(tiny):
    run = saved_run(tiny, "the cat", {"seed": 1, "min_new_tokens": 40}, 40, selected=20)
    whole, data = export(run, tiny)
    assert all("live" in at for at in data["positions"][1:])
    assert f"positions 1 to {len(run.nodes)}," in whole
    assert "would take this file past" not in whole

    limit = len(whole.encode()) - 25 * len(data["positions"][1]["live"]["logits"])
    html, data = export(run, tiny, max_bytes=limit)
    live = [position for position, at in enumerate(data["positions"]) if "live" in at]
    assert limit - 6000 < len(html.encode()) <= limit
    assert live == list(range(live[0], live[-1] + 1))
    assert abs(live[0] + live[-1] - 2 * 20) <= 1
    assert f"positions {live[0]} to {live[-1]}," in html
    assert "at position 20," in export(run, tiny, max_bytes=1)[0]


def test_a_bug_a_processor_or_a_short_list_switches_the_sliders_off_with_the_reason(tiny):
    html, data = export(saved_run(tiny, "the cat", {"seed": 1}, 2, bugs=["double-softmax"]), tiny)
    assert "work at no position" in html
    assert "cannot apply the bug double-softmax" in data["positions"][-1]["fixed"]
    own = Sampler(extra=[Stage("halve", "halve", lambda logits, value, context: logits / 2)])
    assert "processor halve" in why_fixed(own([0.0, 1.0]), own, [])
    plain = Sampler()
    assert "whole vocabulary" in why_fixed(plain(Distribution.from_logprobs([-1.0, -2.0], [0, 1], 9)), plain, [])


def test_a_bias_is_written_with_its_token(tiny):
    label = tiny.tokenizer.label
    data = export(saved_run(tiny, "the", {"logit_bias": {"70": 2.5, "71": "-inf"}, "seed": 1}, 1), tiny)[1]
    assert data["samplers"][0]["description"] == f"seed 1, logit bias “{label(70)}” +2.5 and “{label(71)}” banned"
