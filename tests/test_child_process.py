import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from playground.child_process import ChildError, ChildLimits, ChildProcess, call_in_child
from playground.errors import PlaygroundError
from tests.child_actions import act

GENEROUS = ChildLimits(60, 30, 2**28)


def test_threads_share_one_process_and_each_gets_its_own_result():
    child, values = ChildProcess(act, GENEROUS), [bytes([n]) * 10**5 for n in range(20)]
    with ThreadPoolExecutor(4) as pool:
        pids, results = zip(*pool.map(child, ["echo"] * len(values), values), strict=True)
    assert list(results) == values
    (pid,) = set(pids)
    assert pid != os.getpid()
    del child
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("action", "limits", "failure"),
    [
        ("loop", ChildLimits(60, cpu_seconds=0.15), "cpu_time"),
        ("sleep", ChildLimits(0.15), "wall_time"),
        ("allocate", GENEROUS, "memory"),
        ("exit", GENEROUS, "crash"),
    ],
)
def test_a_failure_is_named_and_leaves_no_process(action, limits, failure):
    before = set(psutil.Process().children())
    with pytest.raises(ChildError) as caught:
        call_in_child(act, action, limits=limits)
    assert caught.value.failure == failure
    assert set(psutil.Process().children()) <= before


def test_an_exception_is_logged_and_the_next_call_gets_a_new_process(caplog):
    child = ChildProcess(act, GENEROUS)
    first, _ = child()
    with pytest.raises(ChildError) as caught:
        child("raise")
    assert caught.value.failure == "exception"
    assert "KeyError: 'a mistake'" in caplog.text
    assert child()[0] != first


def test_a_refusal_is_raised_in_the_parent_and_the_process_is_kept():
    child = ChildProcess(act, GENEROUS)
    first, _ = child()
    with pytest.raises(PlaygroundError, match="The file is empty"):
        child("refuse")
    assert child()[0] == first


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    (script := tmp_path / "script.py").write_text(
        f"import sys; sys.path[:] = {sys.path!r}\n"
        "from playground.models.tokenization.template_process import TemplateProcess\n"
        "open('runs', 'a').write('x')\n"
        "print(TemplateProcess('{{ a + 1 }}').render({'a': 2}))\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True, cwd=tmp_path) == "3\n"
    assert (tmp_path / "runs").read_text() == "x"
