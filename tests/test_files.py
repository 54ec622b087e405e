"""No command destroys what it did not write, and none leaves half a file."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from playground import PlaygroundError
from playground.files import user_path, writing_into
from playground.models import export
from tests.models.support import command, copied, own_cache, sample  # noqa: F401  The fixture applies by itself.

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


@pytest.mark.process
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


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def save_logits(capsys, model, path, *more):
    return command(capsys, "generate", "--model", model, "--prompt", "the", "--save-logits", path, *more)


def test_no_file_of_a_model_is_written_over(tmp_path, capsys):
    checkpoint, converted = copied("safetensors-qwen2", tmp_path), copied("converted-v1", tmp_path)
    (tmp_path / "link.npz").symlink_to(checkpoint / "model.safetensors")
    np.savez(tmp_path / "mine.npz", logits=np.zeros(3), version=1)
    (tmp_path / "notes.onnx").write_text("mine")
    before = contents(tmp_path)
    for path in before:
        code, _, message = save_logits(capsys, checkpoint, path)
        assert (code, "already exists" in message) == (2, True), message
        for model in (checkpoint, converted):
            assert command(capsys, "bake", model, path)[0] == 2
            assert command(capsys, "convert", model, path)[0] == 2
        assert command(capsys, "score", "--model", checkpoint, "--prompt", "a", "b", "--output", path)[0] == 2
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("model", "theirs"), [("optimum-pair", "out_with_past.onnx"), ("genai", "out.onnx.data")])
def test_bake_writes_nothing_if_a_second_file_would_replace_another(tmp_path, capsys, monkeypatch, model, theirs):
    monkeypatch.setattr(export, "LARGEST_SINGLE_FILE", 1000)
    (tmp_path / theirs).write_text("mine")
    code, _, message = command(capsys, "bake", sample(model), tmp_path / "out.onnx")
    assert (code, f"{theirs} already exists" in message) == (2, True)
    assert contents(tmp_path) == {tmp_path / theirs: b"mine"}


def test_a_command_runs_again_over_its_own_output(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(export, "LARGEST_SINGLE_FILE", 1000)
    model, saved = sample("optimum-pair"), tmp_path / "logits"
    saved.touch()  # As mktemp leaves it.
    for top in (3, 4):
        assert save_logits(capsys, model, saved, "--save-top", top)[0] == 0
        assert np.load(saved)["top_ids"].shape[-1] == top
        before = contents(tmp_path)
        assert command(capsys, "bake", model, tmp_path / "out.onnx", "--top", top)[0] == 0
        assert contents(tmp_path) != before
    assert len(list(tmp_path.iterdir())) == 5


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no named pipes among its files.")
def test_a_pipe_is_refused_without_being_opened(tmp_path, capsys):
    os.mkfifo(tmp_path / "pipe")
    assert "already exists" in save_logits(capsys, sample("static-32"), tmp_path / "pipe")[2]


def test_a_move_that_fails_halfway_puts_everything_back(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).write_text("earlier")
    before, rename = contents(tmp_path), Path.rename

    def fail_on_the_last(source, target):
        if source.name == "c":
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_on_the_last)
    with pytest.raises(PlaygroundError, match="No space left"), writing_into(tmp_path, Path.is_file) as staging:
        for name in "abc":
            (staging / name).write_text("later")
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size.")
@pytest.mark.process
def test_a_full_disk_is_named_once_when_a_folder_is_copied(tmp_path):
    limited = "import resource as r, playground.cli as c; r.setrlimit(r.RLIMIT_FSIZE, (9000, 9000)); c.main()"
    arguments = [sys.executable, "-B", "-c", limited, "space", tmp_path]
    ended = subprocess.run(arguments, capture_output=True, text=True, timeout=120, check=False)
    assert ended.stderr == f"Error: Writing to {tmp_path} failed: File too large. Choose another place.\n"
    assert (ended.returncode, list(tmp_path.iterdir())) == (2, [])


def test_a_file_in_the_place_of_a_folder_is_named(tmp_path):
    (file := tmp_path / "notes").write_text("mine")
    with pytest.raises(PlaygroundError, match="notes failed") as raised, writing_into(file):
        pass
    assert ("exists" in str(raised.value), file.read_text()) == (False, "mine")


def test_a_path_under_an_unknown_users_home_is_left_as_it_is(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert user_path("~/logits.npy") == tmp_path / "logits.npy"
    assert user_path("~no-such-user/logits.npy").parts == ("~no-such-user", "logits.npy")
