"""How many wrong samplers does the doctor call "Correct", and how many right ones does it accuse?

python -m benchmarks.mutation [--held-out] [--answers probabilities|draws] [--every N]
"""

import argparse
import ast
import difflib
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import playground
from benchmarks.common import print_table
from benchmarks.mutation import held_out
from benchmarks.mutation.brute_force import compile_sampler, first_wrong_input
from benchmarks.mutation.edits import OPERATORS, Operator, mutants
from benchmarks.mutation.styles import OFF, STYLES, Style

SUBSETS = [subset for size in range(len(OFF) + 1) for subset in combinations(OFF, size)]
#: For each style and kind of answer, the samplers that are edited: the one with every setting, and this many others.
EDITED_SUBSETS = 2
COLUMNS = (
    *("Unedited", "Edits", "Still right", "Right ones accused"),
    *("Wrong", "Called correct", "Bug named", "Setting only", "Symptom only"),
)


def samplers(
    style: Style, draws: bool, operators: Sequence[Operator], unedited: bool
) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """The settings, the unedited source, and the source to judge."""
    for subset in SUBSETS if unedited else ():
        yield subset, style.source(subset, draws), style.source(subset, draws)
    rng = random.Random(f"{style.name} {draws}")
    for subset in (SUBSETS[-1], *rng.sample([each for each in SUBSETS if 2 <= len(each) <= 3], EDITED_SUBSETS)):
        original = style.source(subset, draws)
        # An edit that names a setting which the sampler lacks would only raise NameError.
        edited = (text for text in mutants(original, operators) if not any(n in text for n in OFF.keys() - set(subset)))
        yield from ((subset, original, text) for text in edited)


def count(style: Style, draws: bool, fresh: bool, every: int) -> Counter[str]:
    """Prints each sampler on which the doctor and brute force disagree."""
    counts: Counter[str] = Counter()
    is_tuned = style in STYLES
    operators = [*OPERATORS * (not fresh or not is_tuned), *held_out.OPERATORS * fresh]
    for settings, original, source in list(samplers(style, draws, operators, not (fresh and is_tuned)))[::every]:
        is_edited = source != original
        # Brute force checks the unedited code too, which for a sampler that draws differs only in its last lines.
        wrong = (
            first_wrong_input(source, settings, draws) if is_edited or not draws or settings == SUBSETS[-1] else None
        )
        assert is_edited or not wrong, f"{style.name} is not a correct sampler: {wrong}"
        report = playground.doctor(compile_sampler(source, random.Random(0).random))
        counts["Edits" if is_edited else "Unedited"] += 1
        if wrong:
            has_setting = any(bug.setting for bug in report.bugs)
            outcome = "Bug named" if report.pitfalls else "Setting only" if has_setting else "Symptom only"
            counts.update(["Wrong", "Called correct" if report else outcome])
        else:
            counts.update(["Still right"] * is_edited + ["Right ones accused"] * (not report))
        if bool(wrong) == bool(report):
            verdict = f"wrong on {len(wrong[0])} logits with {wrong[2]}" if wrong else "right"
            print(f"{style.name}, {settings}: {report.summary}", _edit(original, source), sep="\n")
            print(f"Brute force finds it {verdict}.\n", flush=True)
    return counts


def _edit(original: str, source: str) -> str:
    lines = difflib.ndiff(*(ast.unparse(ast.parse(text)).splitlines() for text in (original, source)))
    return "\n".join(line for line in lines if line[0] in "+-")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="judge only every Nth sampler")
    parser.add_argument("--held-out", action="store_true", help="use the held-out style and edits")
    parser.add_argument("--answers", choices=["probabilities", "draws"], help="judge only these samplers")
    options = parser.parse_args()
    rows = []
    for answers in [options.answers] if options.answers else ["probabilities", "draws"]:
        for style in (*STYLES, *held_out.STYLES * options.held_out):
            counts = count(style, answers == "draws", options.held_out, options.every)
            rows.append([style.name, answers, *(f"{counts[column]:,}" for column in COLUMNS)])
    print_table(("Style", "Answers", *COLUMNS), rows)


if __name__ == "__main__":
    main()
