"""The reader gives the right numbers or a message, and never anything else."""

import contextlib
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import PlaygroundError, Settings, explain
from playground.logits.files import read_file, read_text

TITLES = ["", "Logits\n", "Step 12 of run 7\n\n", "# dumped 2026-01-05\n", "Ausgabe des Modells; Schritt 3\n"]


@st.composite
def grids(draw, least=2):
    """Logits as a model gives them: four decimals, and now and then a ban."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    grid = rng.normal(draw(st.sampled_from([0, -90])), 5, (draw(st.integers(1, 5)), draw(st.integers(least, 40))))
    grid[rng.random(grid.shape) < draw(st.sampled_from([0, 0.1]))] = -np.inf
    return grid.round(4)


@st.composite
def tables(draw, grid):
    separator, mark = draw(st.sampled_from([(",", "."), (", ", "."), ("\t", "."), (" ", "."), (";", ","), ("\t", ",")]))
    ban, style = draw(st.sampled_from(["-inf", "-Infinity", "-∞"])), draw(st.sampled_from(["{:.4f}", "{:.8E}", "{}"]))
    is_column = len(grid) == 1 and draw(st.booleans())
    rows = [[ban if x == -np.inf else style.format(x).replace(".", mark) for x in row] for row in grid.tolist()]
    rows = [[cell] for cell in rows[0]] if is_column else rows
    has_header = draw(st.booleans())
    header = ["logit"] if is_column else [draw(st.sampled_from(["", "v"])) + "{}"] * len(rows[0])
    header = [name.format(place) for place, name in enumerate(header)]
    if (has_header or len(rows) > 1) and draw(st.booleans()):
        rows, header = [[str(place), *row] for place, row in enumerate(rows)], ["index", *header]
    end = draw(st.sampled_from(["\n", "\r\n", "\n\n", separator + "\n"]))
    return draw(st.sampled_from(TITLES)) + "".join(separator.join(row) + end for row in [header] * has_header + rows)


def printed(grid):
    full = np.array2string(grid, threshold=10**6, separator=", ")
    forms = [json.dumps(grid.tolist()), json.dumps({"logits": grid.tolist()}, indent=1), str(grid.tolist())]
    return st.sampled_from([*forms, str(grid), repr(grid), f"tensor({full}, device='cuda:0')"])


@settings(max_examples=600)
@given(st.data(), grids(least=8))
def test_every_way_of_writing_a_grid_reads_back_the_same(data, grid):
    assert read_text(data.draw(tables(grid) | printed(grid))).values.tolist() == [grid.tolist()]


@settings(max_examples=600)
@given(st.data(), grids())
def test_even_a_tiny_grid_is_never_misread(data, grid):
    with contextlib.suppress(PlaygroundError):
        assert read_text(data.draw(tables(grid))).values.tolist() == [grid.tolist()]


@settings(max_examples=300)
@given(st.data(), grids(least=4), st.sampled_from(["n/a", "...", "1.2.3", "#REF!", "12abc", "null"]))
def test_a_damaged_cell_is_never_skipped(data, grid, damage):
    grid.flat[data.draw(st.integers(0, grid.size - 1))] = 777.7777
    text = data.draw(tables(grid))
    for spelling in ("777.7777", "777,7777", "7.77777700E+02", "7,77777700E+02"):
        text = text.replace(spelling, damage)
    with pytest.raises(PlaygroundError):
        read_text(text)


@given(st.data(), grids(least=4))
def test_an_array_that_is_cut_short_is_never_read(data, grid):
    text = data.draw(printed(grid))
    with pytest.raises(PlaygroundError):
        read_text(text[: data.draw(st.integers(0, text.rindex("]") - 1))])


PIECES = [*"[](){},;:\t\n \"'-.e=|#", "0", "1", "2.5", "1,5", "inf", "nan", "...", "logit", "id", "tensor(", '"logits"']


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(PIECES), max_size=16).map("".join) | st.text(max_size=30))
def test_any_text_gives_numbers_or_a_message(text):
    with contextlib.suppress(PlaygroundError):
        assert read_text(text).values.ndim == 3


WORDS = ["7", "300", "-0.5", "0.25", "token", "prob", '"ids"', "values=", "indices=", "), (", '"choices"', "null", "%"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*PIECES, *WORDS]), max_size=18).map("".join))
def test_any_list_gives_a_report_or_a_message(text):
    with contextlib.suppress(PlaygroundError):
        assert repr(explain(text.encode(), Settings(top_p=0.9))).startswith("These are")


@settings(max_examples=400)
@given(st.data(), st.sampled_from([np.save, np.savez, np.savez_compressed]))
def test_a_damaged_binary_file_gives_numbers_or_a_message(tmp_path_factory, data, save):
    file = io.BytesIO()
    save(file, np.arange(6, dtype="<f4").reshape(2, 3))
    content = bytearray(file.getvalue())
    for place, byte in data.draw(
        st.lists(st.tuples(st.integers(0, len(content) - 1), st.integers(0, 255)), max_size=3)
    ):
        content[place] = byte
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    with contextlib.suppress(PlaygroundError):
        assert read_file(path).values.ndim == 3
