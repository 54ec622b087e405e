"""How many wrong decode loops does `watch` call correct, and how many right ones does it accuse?

python -m benchmarks.loop_mutation [--mutants N] [--seed N]
"""

import argparse
import ast
import difflib
import inspect
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import playground
from benchmarks.common import print_table
from benchmarks.loop_mutation.edits import OPERATORS
from benchmarks.loop_mutation.judge import STEPS, first_wrong_inputs, is_wrong, traced
from benchmarks.loop_mutation.styles import STYLES
from benchmarks.loop_mutation.subjects import Subject, subjects
from benchmarks.mutation.edits import GENERAL_OPERATORS, mutants

PROMPTS = (
    ("Before the bridge was built, the only way across the river was", "Our tests fail on Windows because"),
    ("To make a simple tomato soup, first chop an onion and then", "The committee voted on Tuesday to"),
    ("Dear Ms. Okafor, thank you for your letter of last week about", "Bees find their way home by"),
)
COLUMNS = (
    *("Wrong", "Called correct", "Unknown", "Bug", "Input named"),
    *("Right", "Accused", "Right but unknown", "Left out"),
)
ALONE, TOLD = "the tokenizer", "and the prompts"


def outcomes(
    subject: Subject, original: str, source: str, texts: list[str], samples: bool
) -> Iterator[tuple[str, list[str]]]:
    """For each way of calling `watch`, the columns that one loop counts in. Disagreements are printed."""
    prompts = [subject.tokenizer.encode(text) for text in texts]
    right = traced(original, subject.unquantised, prompts, samples)
    # An edit may give one text more of the steps, and that is no fault.
    longer = traced(original, subject.unquantised, prompts, samples, 2 * STEPS)
    assert right and longer
    trace = traced(source, subject.unquantised, prompts, samples)
    for given, options in ((ALONE, {}), (TOLD, {"prompt": texts})):
        watched = playground.watch(subject.session, subject.tokenizer, **options)
        if not trace or len(trace.rows) != len(right.rows) or not traced(source, watched, prompts, samples):
            yield given, ["Left out"]
            continue
        report = watched.report()
        inputs, named = first_wrong_inputs(trace, right), {str(each.input_name) for each in report.bugs}
        if not is_wrong(trace, longer):
            column = {"correct": [], "bug": ["Accused"], "unknown": ["Right but unknown"]}[report.verdict]
            columns = ["Right", *column]
        elif report.verdict == "bug" and inputs & {name.partition(".")[0] for name in named}:
            columns = ["Wrong", "Bug", "Input named"]
        else:
            columns = ["Wrong", {"correct": "Called correct", "bug": "Bug", "unknown": "Unknown"}[report.verdict]]
        if columns[-1] not in ("Right", "Input named"):
            style, way = original[4 : original.index("(")], "sampled" if samples else "greedy"
            lines = difflib.ndiff(*(ast.unparse(ast.parse(text)).splitlines() for text in (original, source)))
            print(f"{columns[-1]}: {style}, {subject.name}, {way}, {given}")
            print(*(line for line in lines if line[0] in "+-"), sep="\n")
            print(f"First to differ: {sorted(inputs)}. Named: {sorted(named)}. {report.summary}\n", flush=True)
        yield given, columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutants", type=int, default=600, help="how many to judge on each model, chosen at random")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sources = {inspect.getsource(style): count for style, count in STYLES.items()}
    edits = [(text, edited) for text in sources for edited in mutants(text, [*GENERAL_OPERATORS, *OPERATORS])]
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    draws = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        for subject in subjects(Path(folder)):
            # In order, so that loops which make the same calls follow each other.
            for place in sorted(draws.sample(range(len(edits)), min(options.mutants, len(edits)))):
                original, source = edits[place]
                texts = list(draws.choice(PROMPTS)[: sources[original]])
                for given, columns in outcomes(subject, original, source, texts, samples=draws.random() < 0.5):
                    for model in (subject.name, "All"):
                        counts[given, model].update(columns)
    names = sorted(counts, key=lambda name: (name[0] == TOLD, name[1] == "All"))
    rows = [[*name, *(f"{counts[name][column]:,}" for column in COLUMNS)] for name in names]
    print_table(("Given", "Model", *COLUMNS), rows)


if __name__ == "__main__":
    main()
