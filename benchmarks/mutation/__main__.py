"""How many wrong samplers does the doctor call "Correct", how many right ones does it accuse, and what does it blame?

python -m benchmarks.mutation [--styles NAME ...] [--answers probabilities|draws] [--edits N] [--seed N]
"""

import argparse
import ast
import difflib
import random
from collections import Counter
from itertools import combinations
from textwrap import dedent
from typing import cast

import playground
from benchmarks.common import print_table
from benchmarks.mutation.brute_force import compile_sampler, first_wrong_input, right_orders
from benchmarks.mutation.edits import mutants
from benchmarks.mutation.styles import OFF, STYLES, Style

FEW_SETTINGS = [*combinations(OFF, 2), *combinations(OFF, 3)]
COLUMNS = "Right", "Accused", "Wrong", "Called correct", "In a setting's code", "Named alone", "Named with others"

#: The settings, the unedited source, and the source to judge.
Sampler = tuple[tuple[str, ...], str, str]


def samplers(style: Style, draws: bool, edits: int, seed: int) -> list[Sampler]:
    """Right samplers, one for every ten edits, and a sample of the edits of one with every setting and two with few."""
    rng = random.Random(f"{style.name} {draws} {seed}")
    subsets = [tuple(OFF), *rng.sample(FEW_SETTINGS, 2)]
    edited = []
    for settings in subsets:
        original = style.source(settings, draws)
        # An edit that names a setting which the sampler lacks would only raise NameError.
        lacking = OFF.keys() - set(settings)
        edited += [(settings, original, text) for text in mutants(original) if not any(n in text for n in lacking)]
    unedited = []
    for number in range(max(1, edits // 10)):
        settings = subsets[number % len(subsets)]
        ordered = style.reordered(rng.choice(list(right_orders(tuple(OFF))))) if style.any_order else style
        unedited.append((settings, *[ordered.source(settings, draws)] * 2))
    return unedited + rng.sample(edited, min(edits, len(edited)))


def edited_settings(style: Style, settings: tuple[str, ...], original: str, source: str) -> set[str]:
    """The settings whose code an edit changed: none in shared code, and two if it swapped their statements."""
    blocks = [(name, code) for name, code in style.blocks if name is None or name in settings]
    owners = [name for name, code in blocks for _ in ast.parse(dedent(code)).body]
    functions = [cast(ast.FunctionDef, ast.parse(text).body[0]) for text in (original, source)]
    before, after = ([ast.unparse(each) for each in function.body] for function in functions)
    changed = [i for i, (old, new) in enumerate(zip(before, after, strict=False)) if old != new]
    if len(after) > len(before):  # The statement before the first difference was doubled.
        changed = [i - 1 for i in changed[:1]]
    return {owners[i] for i in changed if i < len(owners)} - {None}


def count(style: Style, draws: bool, edits: int, seed: int) -> Counter[str]:
    """Prints each sampler that the doctor misjudges, or whose setting it does not name alone."""
    counts: Counter[str] = Counter()
    for settings, original, source in samplers(style, draws, edits, seed):
        wrong = first_wrong_input(source, settings, draws)
        assert source != original or not wrong, f"{style.name} is not a correct sampler: {wrong}"
        report = playground.doctor(compile_sampler(source, random.Random(0).random))
        at_fault = edited_settings(style, settings, original, source) if wrong else set()
        blamed = {name for bug in report.bugs if bug.setting for name in bug.setting.split(" and ")}
        alone = bool(blamed) and blamed <= at_fault
        outcomes = {
            "Right": not wrong,
            "Accused": not wrong and not report,
            "Wrong": wrong,
            "Called correct": wrong and report,
            "In a setting's code": at_fault,
            "Named alone": alone,
            "Named with others": not alone and any(name in text for name in at_fault for text in blamed),
        }
        counts.update(column for column, holds in outcomes.items() if holds)
        if bool(wrong) == bool(report) or (at_fault and not alone):
            truth = f"wrong on {len(wrong[0])} logits with {wrong[2]}" if wrong else "right"
            print(f"{style.name}, {settings}: {report.summary}", _edit(original, source), sep="\n")
            print(f"It blames {sorted(blamed)}, the edit is in {sorted(at_fault)}, and brute force finds it {truth}.\n")
    return counts


def _edit(original: str, source: str) -> str:
    lines = difflib.ndiff(*(ast.unparse(ast.parse(text)).splitlines() for text in (original, source)))
    return "\n".join(line for line in lines if line[0] in "+-")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--styles", nargs="+", choices=STYLES, default=list(STYLES))
    parser.add_argument("--answers", choices=["probabilities", "draws"], default="probabilities")
    parser.add_argument("--edits", type=int, default=75, help="how many edits of each style to judge")
    parser.add_argument("--seed", type=int, default=0, help="picks the samplers and their edits")
    options = parser.parse_args()
    rows = []
    for name in options.styles:
        counts = count(STYLES[name], options.answers == "draws", options.edits, options.seed)
        rows.append([name, *(f"{counts[column]:,}" for column in COLUMNS)])
    print_table(("Style", *COLUMNS), rows)


if __name__ == "__main__":
    main()
