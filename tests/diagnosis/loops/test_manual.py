"""The example loop, and the manual's lines that save a loop's steps, run as a reader would run them."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import playground
from playground.cli import main
from tests.diagnosis.loops.hand_loop import FAMILIES, HandLoop, opened
from tests.support import EXPORTS, ROOT, on_path

FOLDER = EXPORTS / "optimum-past"
MANUAL = (ROOT / "docs" / "debugging.md").read_text(encoding="utf-8")


def test_the_example_loop_gives_the_exporters_logits_and_is_called_correct(capsys):
    example, expected = runpy.run_path(str(ROOT / "examples" / "decode_loop.py")), np.load(FOLDER / "expected.npz")
    prompt = expected["ids"].ravel().tolist()
    new_ids, rows = example["generate"](opened(FOLDER / "model.onnx"), prompt, max_new_tokens=5)
    assert rows[0] == pytest.approx(expected["logits"].reshape(len(prompt), -1)[-1], abs=1e-3)
    whole, _ = HandLoop(opened(FOLDER / "model.onnx")).call(prompt + new_ids[:-1])
    assert np.array(rows) == pytest.approx(whole[0, -5:], abs=1e-3)
    example["main"](FOLDER, "the cat sat")
    assert "Correct in 20 calls" in capsys.readouterr().out


@pytest.mark.parametrize("language", ["python", pytest.param("cpp", marks=pytest.mark.process), "javascript"])
def test_the_lines_that_save_steps_write_a_file_whose_bug_is_named(language, tmp_path, loaded):
    ids, rows = HandLoop(opened(FAMILIES["optimum-past"][0])).write(bug="swapped", steps=3)
    (code,) = (block for block in re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL) if "input_ids" in block)
    arguments = f'"steps.json", {ids}, {rows.tolist()}'
    if language == "cpp":
        braced = arguments.replace("[", "{").replace("]", "}")
        (tmp_path / "save.cpp").write_text(f"{code}int main() {{ save_steps({braced}); }}")
        subprocess.run([on_path("c++"), "-std=c++17", "save.cpp", "-o", "save"], cwd=tmp_path, check=True)
        command = [tmp_path / "save"]
    elif language == "javascript":
        typed = f"BigInt64Array.from({ids}, BigInt), {rows.tolist()}.map((row) => Float32Array.from(row))"
        (tmp_path / "save.mjs").write_text(f'{code}saveSteps("steps.json", {typed});')
        command = [Path(sys.executable).with_name("node"), "save.mjs"]
    else:
        command = [sys.executable, "-c", f"{code}save_steps({arguments})"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert playground.compare(loaded(str(FOLDER)), tmp_path / "steps.json").pitfalls == ["cache-misordered"]


def test_the_command_names_a_prompts_mistake_and_exits_with_1(capsys, loaded):
    for text, pitfalls in (("the cat", []), ("the cat ", ["trailing-space"])):
        ids = ",".join(map(str, loaded(str(FOLDER)).encode(text)))
        with pytest.raises(SystemExit) as ended:
            main(["check-prompt", ids, "--model", str(FOLDER), "--no-chat", "--json"])
        assert (json.loads(capsys.readouterr().out)["pitfalls"], ended.value.code) == (pitfalls, len(pitfalls))
