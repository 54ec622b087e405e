"""`doctor --url`, on stand-in servers whose faults are planted and so are known."""

import json
from random import Random

import pytest

from playground import PlaygroundError
from playground.cli import main
from playground.diagnosis.doctor.server.examination import doctor_url
from tests.diagnosis.doctor.sampling_server import OFF, SamplingOllama, SamplingServer, SamplingSGLang
from tests.stand_in import refusal

SETTINGS = [*OFF, "seed"]
PENALTIES = ["repetition_penalty", "frequency_penalty", "presence_penalty"]
LLAMA_DEFAULTS = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "repetition_penalty": 1.1}
FAULTS = ("ignored", "applied wrongly")


def run(url, seed=0, budget=120):
    return doctor_url(url, budget, None, None, lambda message, fraction: None, Random(seed))


def examine(seed=0, budget=120, serve=SamplingServer, **planted):
    with serve(seed=seed, **planted) as server:
        report = run(server.url, seed, budget)
    assert report.requests == len(server.received) <= budget
    return report


def statuses(results):
    return {name: result.status for name, result in results.items()}


def changed(name, change):
    return {"twist": lambda settings: settings | {name: change(settings[name])}}


@pytest.mark.draws
@pytest.mark.parametrize(
    ("seed", "planted", "place"),
    [
        (0, {}, "before"),
        (1, {"defaults": LLAMA_DEFAULTS, "quirks": ["temperature last", "counts the prompt"]}, "after"),
        (2, {"kind": "chat", "offset": -90}, "before"),
        (3, {"quirks": ["caches requests"]}, "before"),
        (4, {"serve": SamplingSGLang, "defaults": {"top_k": 3}}, "before"),
        (5, {"serve": SamplingOllama}, "before"),
    ],
)
def test_a_correct_server_is_cleared(seed, planted, place):
    report = examine(seed, **planted)
    assert statuses(report.settings) == dict.fromkeys(SETTINGS, "honoured"), report
    assert statuses(report.temperature_order) == {"top_p": place, "min_p": place}
    assert report.verdict == "correct"


@pytest.mark.draws
@pytest.mark.parametrize(("seed", "setting"), list(enumerate(SETTINGS)))
def test_an_ignored_setting_is_the_only_one_accused(seed, setting):
    defaults = LLAMA_DEFAULTS | {"repetition_penalty": 1}
    report = examine(seed, ignored=[setting], defaults=defaults)
    assert report.having(*FAULTS) == report.having("ignored") == [setting], report
    assert report.verdict == "bug"


def test_a_cache_of_requests_does_not_pass_for_a_seed():
    assert examine(budget=10, ignored=["seed"], quirks=["caches requests"]).having("ignored") == ["seed"]


WRONG = [
    ("temperature", changed("temperature", lambda value: value**2)),
    ("temperature", changed("temperature", lambda value: value and 1 / value)),
    ("temperature", changed("temperature", lambda value: value or 1)),
    ("top_k", changed("top_k", lambda value: value + (value > 0))),
    ("top_k", changed("top_k", lambda value: value - 1)),
    ("top_p", {"quirks": ["drops the crossing token"]}),
    ("min_p", changed("min_p", lambda value: value**2)),
    ("repetition_penalty", {"quirks": ["divides negative logits"], "offset": -90}),
    ("frequency_penalty", changed("frequency_penalty", lambda value: -value)),
    ("presence_penalty", changed("presence_penalty", lambda value: 2 * value)),
]


@pytest.mark.draws
@pytest.mark.parametrize(("setting", "planted"), WRONG)
def test_a_setting_that_is_applied_wrongly(setting, planted):
    report = examine(**planted)
    assert report.having(*FAULTS) == report.having("applied wrongly") == [setting], report


@pytest.mark.draws
@pytest.mark.parametrize(("setting", "planted"), WRONG)
def test_a_server_that_lists_after_temperature_hides_no_fault(setting, planted):
    report = examine(serve=SamplingSGLang, **planted)
    # Halving logits near -90 fills the list with repeats, which leaves no new token to measure them against.
    status = "not testable" if setting == "repetition_penalty" else "applied wrongly"
    assert report.settings[setting].status == status, report
    assert set(report.having(*FAULTS)) <= {setting}


@pytest.mark.draws
@pytest.mark.parametrize("setting", OFF)
def test_a_server_that_lists_after_temperature_hides_no_ignored_setting(setting):
    assert examine(serve=SamplingSGLang, ignored=[setting]).having(*FAULTS) == [setting]


@pytest.mark.draws
@pytest.mark.parametrize(("setting", "fixed"), [("top_k", 2), ("top_p", 0.5), ("min_p", 0.4)])
def test_a_cut_that_is_always_on_is_not_honoured(setting, fixed):
    report = examine(ignored=[setting], defaults={setting: fixed})
    assert report.settings[setting].status != "honoured", report


def test_a_seed_is_not_honoured_by_an_empty_second_text():
    class CutShort(SamplingServer):
        def _write(self, ids, request, choice):
            return super()._write(ids, request | {"max_tokens": 0} if request["max_tokens"] == 33 else request, choice)

    assert examine(budget=15, serve=CutShort, ignored=["seed"]).settings["seed"].status == "not testable"


@pytest.mark.draws
def test_a_refusal_that_names_no_field_is_narrowed_down():
    class Terse(SamplingServer):
        def _completions(self, request):
            return refusal(400, "Bad request") if "min_p" in request else super()._completions(request)

    report = examine(serve=Terse, defaults={"top_k": 3})
    assert (report.verdict, report.having("refused")) == ("correct", ["min_p"]), report


@pytest.mark.draws
@pytest.mark.parametrize(
    "refused",
    [
        ["top_k", "min_p", "repetition_penalty"],
        ["top_p", "frequency_penalty", "presence_penalty", "seed"],
        ["temperature"],
    ],
)
def test_refused_settings_do_not_stop_the_others(refused):
    report = examine(kind="chat", refused=refused)
    assert report.having("refused") == refused, report
    assert "Unrecognized" in report.settings[refused[0]].detail
    assert report.having("honoured")
    assert not report.having(*FAULTS)


@pytest.mark.draws
@pytest.mark.parametrize(
    ("planted", "accused", "untestable"),
    [
        ({"quirks": ["lists after sampling"]}, [], list(OFF)),
        ({"quirks": ["noisy"], "ignored": ["seed"]}, [], ["seed"]),
        ({"quirks": ["caches prompts"]}, ["seed"], ["temperature", "top_k", "top_p", "min_p"]),
        ({"ignored": ["seed"], "defaults": {"seed": 7}}, ["seed"], ["temperature", "top_k", "top_p", "min_p"]),
        ({"ignored": ["repetition_penalty"], "defaults": {"repetition_penalty": 1.1}}, [], PENALTIES),
        ({"ignored": ["temperature"], "defaults": {"temperature": 0}}, ["temperature"], ["top_k", "min_p", "seed"]),
        ({"kind": "completions"}, [], []),
    ],
)
def test_what_hides_the_evidence_is_not_taken_for_a_fault(planted, accused, untestable):
    report = examine(**planted)
    assert report.having(*FAULTS) == accused, report
    assert set(untestable) <= set(report.having("not testable")), report


@pytest.mark.draws
def test_lists_of_five_accuse_nobody():
    with SamplingServer("completions") as server:
        report = run(f"{server.url}/v1/completions")
    assert report.endpoint == "/completions"
    assert "top_k" in report.having("honoured")
    assert not report.having(*FAULTS)


@pytest.mark.draws
@pytest.mark.parametrize("budget", [5, 12, 25])
def test_a_small_budget_leaves_the_rest_untested(budget):
    report = examine(budget=budget)
    assert (report.verdict, report.requests) == ("unknown", budget)
    assert "presence_penalty" in report.having("not testable")
    assert "budget" in report.problem


def test_retries_are_paid_from_the_budget(monkeypatch):
    monkeypatch.setattr("playground.servers.client.RETRY_WAITS", (0, 0, 0))
    with SamplingServer() as server:
        server.faults.extend([refusal(429, "Slow down.")] * 3)
        report = run(server.url, budget=6)
    assert len(server.received) == report.requests == 6


@pytest.mark.parametrize("fault", [refusal(500, "Out of memory."), refusal(400, "Your credit is used up.")])
def test_a_server_that_fails_midway_keeps_its_results_and_refuses_nothing(fault):
    def fail_later(settings):
        if len(server.received) == 8:
            server.faults.extend([fault] * 9)
        return settings

    with SamplingServer(twist=fail_later) as server:
        report = run(server.url)
    assert (report.verdict, report.having("honoured", "refused")) == ("unknown", ["seed"])
    assert fault.body["error"]["message"] in report.problem


def test_a_server_without_logprobs_is_an_error():
    class Silent(SamplingServer):
        def answer(self, request):
            if request.body:
                request.body.pop("logprobs")
            return super().answer(request)

    with Silent() as server, pytest.raises(PlaygroundError, match="does not list its likeliest tokens"):
        run(server.url)


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["doctor", *arguments])
    return stopped.value.code, *capsys.readouterr()


def test_the_command_announces_its_requests_and_hides_the_key(capsys, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")

    class Indiscreet(SamplingServer):
        def answer(self, request):
            if "top_k" in (request.body or {}):
                return refusal(400, f"No top_k for {request.headers['authorization']}")
            return super().answer(request)

    with Indiscreet(key="sk-very-secret", ignored=["seed"]) as server:
        code, out, err = command(capsys, "--url", server.url, "--api-key-env", "MY_KEY", "--budget", "60", "--json")
        assert command(capsys, "--url", server.url)[0] == 2
    report = json.loads(out)
    assert (code, report["verdict"], report["unsupported"]) == (1, "bug", ["top_k"])
    assert [(each["setting"], each["status"]) for each in report["findings"]] == [("seed", "ignored")]
    assert err.startswith("Sending at most 60 requests")
    assert "secret" not in out + err


def test_the_command_exits_with_0_for_a_correct_server(capsys, monkeypatch):
    monkeypatch.setattr("playground.diagnosis.doctor.server.examination.Random", lambda: Random(0))
    with SamplingServer() as server:
        code, out, _ = command(capsys, "--url", server.url)
    assert code == 0
    assert out.startswith("Correct. Honoured: temperature, top_k")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --command"),
        (["--url", "nowhere", "--command", "true"], "either --command"),
        (["--url", "nowhere"], "not a server's URL"),
        (["--url", "nowhere", "--budget", "0"], "budget"),
    ],
)
def test_bad_arguments(capsys, arguments, message):
    code, _, err = command(capsys, *arguments)
    assert code == 2
    assert message in err
