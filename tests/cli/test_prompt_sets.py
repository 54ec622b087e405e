"""`compare --prompts`, `--report` and `sweep`."""

import json

import pytest

from playground import Settings, generate
from playground.diagnosis.compare.prompt_set.case import CaseJob
from tests.support import EXPORTS

TINY, OTHER = EXPORTS / "safetensors-llama3", EXPORTS / "safetensors-qwen2"
PROMPTS = ["the cat sat on the mat", "a dog"]
SHORT = "--max-new-tokens", 4


@pytest.fixture
def file(tmp_path):
    (tmp_path / "prompts.txt").write_text("\n".join(PROMPTS))
    return tmp_path / "prompts.txt"


def test_a_gate_sets_the_exit_code_and_heads_the_report(cli, file, tmp_path):
    report = tmp_path / "out" / "report.html"
    for limit, code, word in ((0.5, 1, "failed"), (1, 0, "passed")):
        found, out, _ = cli(
            "compare", TINY, OTHER, "--prompts", file, *SHORT, "--max-changed", limit, "--report", report
        )
        assert (found, out.splitlines()[0]) == (code, "2 of 2 replies changed.")
        assert f"The check {word}." in report.read_text("utf-8")


def test_one_prompt_leads_with_the_verdict_and_has_a_report_too(cli, tmp_path):
    arguments = "compare", TINY, OTHER, "--prompt", "the cat sat on the mat and the dog ran to the park"
    code, out, _ = cli(*arguments, "--max-mean-kl", 1e-3, "--report", tmp_path / "one.html")
    assert (code, out.startswith("The top token first differs")) == (1, True)
    assert len(out.split("with the highest KL\n")[1].splitlines()) == 1 + 10
    assert len(cli(*arguments, "--all-positions")[1].split("Every position\n")[1].splitlines()) == 1 + 19
    assert "above --max-mean-kl 0.001" in (tmp_path / "one.html").read_text("utf-8")


def test_ctrl_c_prints_and_saves_the_finished_cases(cli, file, tmp_path, monkeypatch):
    def advance(job, rows, advance=CaseJob.advance):
        if job.index:
            raise KeyboardInterrupt
        advance(job, rows)

    monkeypatch.setattr(CaseJob, "advance", advance)
    flags = "--max-changed", 1, "--report", tmp_path / "r.html", "--json"
    code, out, _ = cli("compare", TINY, EXPORTS / "optimum-no-cache", "--prompts", file, *SHORT, *flags)
    document = json.loads(out)
    assert (code, len(document["cases"]), document["complete"], document["passed"]) == (130, 1, False, False)
    assert "Unfinished, after 1 of 2 cases" in (tmp_path / "r.html").read_text("utf-8")


def test_sweep_gives_generates_texts_in_order(cli, tiny, file, tmp_path):
    flags = "--settings", "temperature=0.3,top_p=0.9", "--settings", '{"top_k": 3}', "--seeds", 2, *SHORT
    code, out, _ = cli("sweep", "--model", TINY, "--prompts", file, *flags, "--json")
    assert code == 0
    for result, values in zip(
        json.loads(out)["results"], [{"temperature": 0.3, "top_p": 0.9}, {"top_k": 3}], strict=True
    ):
        expected = [generate(tiny, each, Settings(**values, seed=seed), 4).text for each in PROMPTS for seed in (0, 1)]
        assert [sample["text"] for sample in result["samples"]] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([OTHER, "--prompts", "FILE", "--max-broken", 0], "no case in"),
        ([OTHER, "--prompts", "FILE", "--max-changed", 10], "--max-changed must be"),
        ([OTHER, "--prompts", "FILE", "--prompt", "a"], "Leave out any other text"),
        ([OTHER, "--prompts", "FILE", "--settings-b", "top_k=2"], "use sweep"),
        ([OTHER, "--prompts", "FILE", "--report", "FILE"], "already exists"),
        ([TINY / "expected.npz", "--prompts", "FILE"], "writes no replies"),
        ([OTHER, "--prompt", "a", "--max-changed", 0], "Give one with --prompts"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(cli, file, arguments, message):
    code, out, err = cli("compare", TINY, *(file if each == "FILE" else each for each in arguments))
    assert (code, out, message in err, file.read_text()) == (2, "", True, "\n".join(PROMPTS))
