"""How many wrong decode loops does `watch` call correct, and how many right ones does it accuse?

python -m benchmarks.loop_mutation [--mutants N] [--seed N]
"""

import argparse
import ast
import difflib
import inspect
import json
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.quantization import quantize_dynamic
from safetensors.numpy import load_file, save_file

import playground
from benchmarks.common import print_table
from benchmarks.loop_mutation.judge import first_wrong_inputs, is_wrong, traced
from benchmarks.loop_mutation.styles import STYLES
from benchmarks.mutation.edits import GENERAL_OPERATORS, changed, mutants
from playground.models import export
from playground.models.sources.resolving import entry_for

EXPORTS = Path(__file__).parents[2] / "tests/reference/exports"
PROMPTS = "the quick fox and the cat read the next word", "a small model is from the token"
COLUMNS = (
    *("Wrong", "Called correct", "Unknown", "Bug", "Input named"),
    *("Right", "Accused", "Right but unknown", "Left out"),
)


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    tokenizer: Path
    session: onnxruntime.InferenceSession
    #: Decides what is wrong. Dynamic quantisation gives two right loops different logits, so it cannot decide.
    unquantised: onnxruntime.InferenceSession


def untied_gpt2(folder: Path) -> Path:
    """With random weights, a head that is tied to the embedding only repeats the last token."""
    copy = Path(shutil.copytree(EXPORTS / "safetensors-gpt2", folder / "untied"))
    weights, config = load_file(copy / "model.safetensors"), json.loads((copy / "config.json").read_text())
    weights["lm_head.weight"] = np.random.default_rng(0).permutation(weights["transformer.wte.weight"])
    save_file(weights, copy / "model.safetensors")
    (copy / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    return copy


def subjects(folder: Path) -> list[Subject]:
    def opened(path: Path) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(path, options)

    llama, gpt2 = EXPORTS / "optimum-past", folder / "gpt2"
    export.convert(entry_for(untied_gpt2(folder), "fp32", None, None), "fp32", gpt2, lambda *_: None)
    quantize_dynamic(shutil.copy(llama / "model.onnx", folder), folder / "quantised.onnx")
    rotary, learned = opened(llama / "model.onnx"), opened(gpt2 / "model.onnx")
    return [
        Subject("Rotary", llama, rotary, rotary),
        Subject("Learned positions", gpt2, learned, learned),
        Subject("Dynamically quantised", llama, opened(folder / "quantised.onnx"), rotary),
    ]


def other_variable(node: ast.AST) -> Iterator[ast.AST]:
    others = {"start": "end", "end": "start", "past": "empty", "length": "steps", "mask": "positions"}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in others:
        yield changed(node, id=others[node.id])


def spoiled_sequence(node: ast.AST) -> Iterator[ast.AST]:
    names = "ids", "mask", "positions", "present", "logits", "tensor"
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names:
        for template in ("{}[::-1]", "{}[-8:]", "{}[:1]", "np.roll({}, 1, -1)", "np.zeros_like({})"):
            yield ast.parse(template.format(node.id), mode="eval").body


@cache
def encoded_prompts(subject: Subject) -> list[list[int]]:
    return [list(playground.load(subject.tokenizer).encode(text)) for text in PROMPTS]


def outcomes(subject: Subject, original: str, source: str, samples: bool) -> list[str]:
    """The columns that one loop counts in. It is printed if `watch` and the judge disagree."""
    prompts = encoded_prompts(subject)
    right = traced(original, subject.unquantised, prompts, samples)
    assert right
    trace = traced(source, subject.unquantised, prompts, samples)
    if not trace or len(trace.rows) != len(right.rows):
        return ["Left out"]
    watched = playground.watch(subject.session, tokenizer=subject.tokenizer)
    if not traced(source, watched, prompts, samples):
        return ["Left out"]
    report = watched.report()
    inputs, named = first_wrong_inputs(trace, right), {str(each.input_name) for each in report.findings}
    if not is_wrong(trace, right):
        columns = ["Right", *{"correct": [], "bug": ["Accused"], "unknown": ["Right but unknown"]}[report.verdict]]
    elif report.verdict == "bug" and inputs & {name.partition(".")[0] for name in named}:
        columns = ["Wrong", "Bug", "Input named"]
    else:
        columns = ["Wrong", {"correct": "Called correct", "bug": "Bug", "unknown": "Unknown"}[report.verdict]]
    if columns[-1] not in ("Right", "Input named"):
        lines = difflib.ndiff(*(ast.unparse(ast.parse(text)).splitlines() for text in (original, source)))
        print(
            f"{columns[-1]}: {original[4 : original.index('(')]}, {subject.name}, {'sampled' if samples else 'greedy'}"
        )
        print(*(line for line in lines if line[0] in "+-"), sep="\n")
        print(f"First to differ: {sorted(inputs)}. Named: {sorted(named)}. {report.summary}\n", flush=True)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutants", type=int, help="judge only this many, chosen at random")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    operators = [*GENERAL_OPERATORS, other_variable, spoiled_sequence]
    sources = [(text, edited) for text in map(inspect.getsource, STYLES) for edited in mutants(text, operators)]
    with tempfile.TemporaryDirectory() as folder:
        counts: dict[Subject, Counter[str]] = {subject: Counter() for subject in subjects(Path(folder))}
        cases = list(product(counts, sources, (False, True)))
        random.Random(options.seed).shuffle(cases)
        for subject, (original, source), samples in cases[: options.mutants]:
            counts[subject].update(outcomes(subject, original, source, samples))
    rows = {subject.name: each for subject, each in counts.items()} | {"All": sum(counts.values(), Counter())}
    print_table(("Model", *COLUMNS), [[name, *(f"{each[key]:,}" for key in COLUMNS)] for name, each in rows.items()])


if __name__ == "__main__":
    main()
