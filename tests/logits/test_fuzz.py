"""The reader gives the right numbers or a message, and never anything else.

The cases come from seeded generators: for inputs this small, Hypothesis would take longer than the reader does.
"""

import contextlib
import io
import json
import random

import numpy as np
import pytest

from playground import PlaygroundError, Settings, explain
from playground.logits.files import read_file, read_text

TITLES = ["", "Logits\n", "Step 12 of run 7\n\n", "# dumped 2026-01-05\n", "Ausgabe des Modells; Schritt 3\n"]


def cases(count):
    return map(random.Random, range(count))


def some_grid(rng, least=2):
    """Logits as a model gives them: four decimals, and now and then a ban. The smallest are the hardest to read."""
    numbers = np.random.default_rng(rng.getrandbits(32))
    shape = rng.choice([1, 1, 2, 3, 4, 5]), rng.choice([least, least + 1, rng.randint(least, 40)])
    grid = numbers.normal(rng.choice([0, -90]), 5, shape)
    grid[numbers.random(shape) < rng.choice([0, 0.1])] = -np.inf
    return grid.round(4)


def table(rng, grid):
    separator, mark = rng.choice([(",", "."), (", ", "."), ("\t", "."), (" ", "."), (";", ","), ("\t", ",")])
    ban, style = rng.choice(["-inf", "-Infinity", "-∞"]), rng.choice(["{:.4f}", "{:.8E}", "{}"])
    is_column = len(grid) == 1 and rng.random() < 0.5
    rows = [[ban if x == -np.inf else style.format(x).replace(".", mark) for x in row] for row in grid.tolist()]
    rows = [[cell] for cell in rows[0]] if is_column else rows
    has_header = rng.random() < 0.5
    header = ["logit"] if is_column else [rng.choice(["", "v"]) + "{}"] * len(rows[0])
    header = [name.format(place) for place, name in enumerate(header)]
    if (has_header or len(rows) > 1) and rng.random() < 0.5:
        rows, header = [[str(place), *row] for place, row in enumerate(rows)], ["index", *header]
    end = rng.choice(["\n", "\r\n", "\n\n", separator + "\n"])
    return rng.choice(TITLES) + "".join(separator.join(row) + end for row in [header] * has_header + rows)


PRINTERS = [
    lambda grid: json.dumps(grid.tolist()),
    lambda grid: json.dumps({"logits": grid.tolist()}, indent=1),
    lambda grid: str(grid.tolist()),
    str,
    repr,
    lambda grid: f"tensor({np.array2string(grid, threshold=10**6, separator=', ')}, device='cuda:0')",
]


def printed(rng, grid):
    return rng.choice(PRINTERS)(grid)


def test_every_way_of_writing_a_grid_reads_back_the_same():
    for rng in cases(600):
        grid = some_grid(rng, least=8)
        text = rng.choice([table, printed])(rng, grid)
        assert read_text(text).values.tolist() == [grid.tolist()], text


def test_even_a_tiny_grid_is_never_misread():
    for rng in cases(600):
        grid = some_grid(rng)
        text = table(rng, grid)
        with contextlib.suppress(PlaygroundError):
            assert read_text(text).values.tolist() == [grid.tolist()], text


def test_a_damaged_cell_is_never_skipped():
    for rng in cases(300):
        grid, damage = some_grid(rng, least=4), rng.choice(["n/a", "...", "1.2.3", "#REF!", "12abc", "null"])
        grid.flat[rng.randrange(grid.size)] = 777.7777
        text = table(rng, grid)
        for spelling in ("777.7777", "777,7777", "7.77777700E+02", "7,77777700E+02"):
            text = text.replace(spelling, damage)
        with pytest.raises(PlaygroundError):
            pytest.fail(f"{text!r} gave {read_text(text).values}")


def test_an_array_that_is_cut_short_is_never_read():
    for rng in cases(100):
        text = printed(rng, some_grid(rng, least=4))
        text = text[: rng.randrange(text.rindex("]"))]
        with pytest.raises(PlaygroundError):
            pytest.fail(f"{text!r} gave {read_text(text).values}")


PIECES = [*"[](){},;:\t\n \"'-.e=|#", "0", "1", "2.5", "1,5", "inf", "nan", "...", "logit", "id", "tensor(", '"logits"']


def some_character(rng):
    """As likely to be ASCII or Latin-1 as to be anything else. Never half of a surrogate pair."""
    return chr(rng.choice(rng.choice([range(0x80), range(0x100), range(0xD800), range(0xE000, 0x110000)])))


def test_any_text_gives_numbers_or_a_message():
    for rng in cases(1000):
        pieces, characters = rng.choices(PIECES, k=rng.randint(0, 16)), range(rng.randint(0, 30))
        for text in ("".join(pieces), "".join(some_character(rng) for _ in characters)):
            with contextlib.suppress(PlaygroundError):
                assert read_text(text).values.ndim == 3, text


WORDS = ["7", "300", "-0.5", "0.25", "token", "prob", '"ids"', "values=", "indices=", "), (", '"choices"', "null", "%"]


def test_any_list_gives_a_report_or_a_message():
    for rng in cases(500):
        text = "".join(rng.choices([*PIECES, *WORDS], k=rng.randint(0, 18)))
        with contextlib.suppress(PlaygroundError):
            assert repr(explain(text.encode(), Settings(top_p=0.9))).startswith("These are"), text


def test_a_damaged_binary_file_gives_numbers_or_a_message(tmp_path):
    for number, rng in enumerate(cases(400)):
        file = io.BytesIO()
        rng.choice([np.save, np.savez, np.savez_compressed])(file, np.arange(6, dtype="<f4").reshape(2, 3))
        content = bytearray(file.getvalue())
        for _ in range(rng.randint(0, 3)):
            content[rng.randrange(len(content))] = rng.randrange(256)
        (path := tmp_path / str(number)).write_bytes(content[: rng.choice([None, rng.randint(0, len(content))])])
        with contextlib.suppress(PlaygroundError):
            assert read_file(path).values.ndim == 3
