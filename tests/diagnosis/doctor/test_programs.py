"""`doctor --command`, against real processes."""

import json
import shlex
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from playground.cli import main
from tests.support import ROOT
from tests.threads import until

pytestmark = pytest.mark.process

ADAPTER = (ROOT / "examples" / "adapter.py").read_text()
ANSWER = "    print(json.dumps(answer), flush=True)"


@pytest.fixture
def run(capsys):
    def run_doctor(command, *flags):
        with pytest.raises(SystemExit) as ending:
            main(["doctor", "--command", command, *flags])
        return ending.value.code, *capsys.readouterr()

    return run_doctor


@pytest.fixture
def python(tmp_path):
    def command(source):
        (path := tmp_path / "my adapter.py").write_text(source)
        return shlex.join([sys.executable, "-S", str(path)])

    return command


@pytest.fixture
def examine(run):
    def verdict(command, *flags):
        code, out, _ = run(command, "--json", *flags)
        document = json.loads(out)
        assert code == (document["verdict"] != "correct")
        return document

    return verdict


def changed(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


def test_the_python_example_is_correct(run, python):
    code, out, _ = run(python(ADAPTER))
    assert code == 0
    assert out.startswith("Correct. It agrees with onnxruntime-genai.")
    assert "Not supported, so not tested: min_p, frequency_penalty" in out


@pytest.mark.parametrize(
    ("old", "new", "pitfalls"),
    [
        ("int main", "int main", []),
        ("        Settings settings = OFF;", "generator.seed(7); Settings settings = OFF;", ["reseed-each-step"]),
        ("ids.resize(top_k)", "ids.resize(top_k + 1)", ["top-k-off-by-one"]),
    ],
)
def test_the_compiled_example_which_only_draws(examine, compiler, tmp_path, old, new, pitfalls):
    (tmp_path / "adapter.cpp").write_text(changed((ROOT / "examples" / "adapter.cpp").read_text(), old, new))
    subprocess.run([compiler, "-std=c++17", "adapter.cpp", "-o", "adapter"], cwd=tmp_path, check=True)
    document = examine(shlex.quote(str(tmp_path / "adapter")))
    assert (document["verdict"], document["pitfalls"]) == ("bug" if pitfalls else "correct", pitfalls)
    assert document["error_rate"] == 1e-6


def test_a_crash_that_a_pitfall_explains_is_named_and_the_examination_goes_on(run, python):
    source = changed(changed(ADAPTER, "(temperature or 1)", "temperature"), "set(history)", "history")
    code, out, _ = run(python(source))
    assert code == 1
    assert out.startswith("2 bugs found: temperature-zero, penalty-per-occurrence.")
    assert "ZeroDivisionError" in out


@pytest.mark.parametrize("nan", ["NaN", "-nan", "-nan(ind)", '"NaN"', "null", "inf"])
def test_nan_as_any_language_prints_it(examine, python, nan):
    spoil = f"""    if request["settings"].get("temperature") == 0:
        print('{{"probs": [%s]}}' % ",".join([{nan!r}] * len(request["logits"])), flush=True)
        continue\n"""
    assert examine(python(changed(ADAPTER, ANSWER, spoil + ANSWER)))["pitfalls"] == ["temperature-zero"]


def test_a_bom_crlf_blank_lines_and_a_flood_on_stderr_do_no_harm(examine, python):
    noisy = """    sys.stderr.write("log " * 5000)
    sys.stdout.buffer.write(("\\ufeff" + json.dumps(answer) + "\\r\\n\\r\\n").encode()); sys.stdout.flush()"""
    assert examine(python(changed(ADAPTER, ANSWER, noisy)))["verdict"] == "correct"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "exited with code 0"),
        ("raise ValueError('no model')", "ValueError: no model"),
        ("import os; os.abort()", "SIGABRT"),
        ("print('Loading…', flush=True); input()", "'Loading…', which is not JSON"),
        ("while True: print('y')", "'y', which is not JSON"),
        ("while True: print('x' * 9999, end='')", "which is not JSON"),
        ("print('[' * 100000)", "which is not JSON"),
        ("import sys; sys.stdout.buffer.write(bytes(range(128, 256)))", "which is not JSON"),
        ("print('[0.25, 0.25, 0.25, 0.25]')", "but an answer is"),
        ("print('{\"prob\": 1}')", "but an answer is"),
        ("print('{\"probs\": [1]}')", "1 probabilities for 4 logits"),
        ('print(\'{"probs": ["a", 1, 1, 1]}\')', "not a list of numbers"),
        ("print('{\"token\": 4}')", "ids run from 0 to 3"),
        ("print('{\"token\": true}')", "ids run from 0 to 3"),
        ("print('{\"unsupported\": true}')", "though no setting was on"),
        (ADAPTER + "    break", "must go on reading"),
        (changed(ADAPTER, ANSWER, "    if request['history']: print('penalising')\n" + ANSWER), "'penalising'"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_program_that_crashes_or_prints_rubbish(examine, python, source, cause):
    document = examine(python(source))
    assert (document["verdict"], document["pitfalls"], document["presets"]) == ("unknown", [], [])
    assert cause in document["problem"]


def test_a_program_that_hangs_is_reported_and_ended_with_its_children(examine, tmp_path):
    command = f"sleep 120 & echo $! > {shlex.quote(str(tmp_path / 'pid'))}; wait"
    assert "no answer in 1 s" in examine(command, "--timeout", "1")["problem"]
    pid = int((tmp_path / "pid").read_text())
    with suppress(psutil.NoSuchProcess):  # A killed process takes a moment to end, and may then be gone altogether.
        until(lambda: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


def test_a_program_that_does_not_flush_is_told_to(examine, python, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert "flush its output" in examine(python(changed(ADAPTER, ", flush=True", "")), "--timeout", "0.2")["problem"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["./no-such-adapter"], "Cannot run"), ([" "], "is empty"), (["true", "--draws", "3"], "draws must be")],
)
def test_a_mistake_in_the_command_is_exit_code_2(run, arguments, cause):
    code, out, err = run(*arguments)
    assert (code, out) == (2, "")
    assert cause in err
