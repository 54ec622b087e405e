"""A pitfall is declared in one place, and the rest of the source refers to its record."""

import ast
from collections import defaultdict

from playground.diagnosis.doctor.probing.probes import FIRST_PROBES, PLAIN, sweep
from playground.lessons.pitfalls import PITFALLS, SAMPLER_BUGS
from playground.sampling import SPECS
from tests.support import ROOT


def ids_spelt_in(source):
    """As a whole string, or with a variant after a colon. Comments and sentences may mention an id."""
    if not any(name in source for name in PITFALLS):
        return set()
    strings = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    return {text.partition(":")[0] for text in strings if isinstance(text, str)} & set(PITFALLS)


def test_an_id_is_found_alone_with_a_variant_and_inside_an_f_string():
    source = """f("wrong-axis", "history-lost:none", f"{a['sorted-index']}")  # missed-eos"""
    assert ids_spelt_in(source) == {"wrong-axis", "history-lost", "sorted-index"}


def test_each_id_is_spelt_in_one_source_file():
    files = defaultdict(list)
    for path in (ROOT / "playground").rglob("*.py"):
        for name in ids_spelt_in(path.read_text(encoding="utf-8")):
            files[name].append(path.relative_to(ROOT).as_posix())
    assert set(files) == set(PITFALLS)
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def test_a_sampler_bug_that_one_step_can_show_names_probes_that_exist():
    names = {group.name for group in (PLAIN, *FIRST_PROBES, *sweep(frozenset(SPECS)))}
    for bug in SAMPLER_BUGS.values():
        assert bug.revealed_by or bug.probe.over_steps, bug.id
        assert set(bug.revealed_by) <= names, bug.id
