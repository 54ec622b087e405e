import subprocess
import sys

from tests.models.support import command, sample

STALLED_CONVERT = """
import shutil, sys
from playground.cli import main

def copy_and_stall(source, target, copy=shutil.copyfile):
    copy(source, target)
    print("stalled", flush=True)
    sys.stdin.readline()

shutil.copyfile = copy_and_stall
main(sys.argv[1:])
"""


def test_a_killed_convert_is_cleared_up_and_a_live_one_is_left_alone(tmp_path, capsys):
    def names():
        return sorted(path.name.replace(partial.name, "PARTIAL") for path in tmp_path.iterdir())

    model = sample("static-32")
    arguments = [sys.executable, "-c", STALLED_CONVERT, "convert", model, tmp_path / "killed"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            (partial,) = tmp_path.iterdir()
            (tmp_path / ".partial-mine").mkdir()
            assert command(capsys, "convert", model, tmp_path / "second")[0] == 0
            assert names() == [".partial-mine", "PARTIAL", "second"]
        finally:
            process.kill()
    assert command(capsys, "bake", model, tmp_path / "baked.onnx")[0] == 0
    assert names() == [".partial-mine", "baked.onnx", "second"]
