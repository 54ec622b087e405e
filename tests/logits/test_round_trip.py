"""Tables written by `csv` and pandas give back their ids, tokens and values, or a refusal that names the ambiguity."""

import csv
import io
import math
import random
from dataclasses import dataclass

import pandas as pd
import pytest

from playground import PlaygroundError
from playground.logits.files import Hints, read_bytes

WORDS = [" Paris", "Paris", " the", "the ", "café", "€", "Total", "logit", "id", "None", "n/a", "...", "1.5", "1,5"]
DIGITS = ["4", "5", "3", "0", "1", "12", "007", " 8", "100", "2024"]
SIGNS = [" ", "  ", "", '"', '""', "'", "'s", '"a"', ",", ";", "|", ":", "=", "[", "]", "(", "{", "\\", "#", "-", "%"]
CONTROLS = ["\n", "\r", "\r\n", "\t", "\x00", "\x01", "\x1a", "\x1b", "\x0c", "\n\n"]
NAMES = {
    "step": ["step", "position"],
    "rank": ["rank"],
    "id": ["id", "token_id", "Token ID"],
    "token": ["token", "text"],
    "score": ["logit", "logprob"],
    "other": ["entropy"],
}


@dataclass
class Case:
    data: bytes
    #: For each position, (id, token, value) of each row. None for what the table leaves out.
    expected: list[list[tuple]]


def written(rng, has_header):
    columns = ["score", *rng.choice([["id"], ["token"], ["id", "token"], ["id", "token"]])]
    columns += [name for name in (("step", "rank", "other") if has_header else ("step",)) if rng.random() < 0.3]
    # With no header the columns come in their usual order, and digits alone are ids.
    columns = rng.sample(columns, len(columns)) if has_header else [name for name in NAMES if name in columns]
    pools = [WORDS, SIGNS, CONTROLS, WORDS + DIGITS + SIGNS + CONTROLS]
    pool = rng.choice([*pools, DIGITS] if has_header or "id" in columns else pools)
    size, records = rng.choice([3, 4, 5, 10]), []
    for step in range(rng.choice([1, 2, 3]) if "step" in columns else 1):
        ids, first = rng.sample(range(rng.choice([60, 50_000])), size), rng.choice([0, 1])
        if has_header and rng.random() < 0.3:
            ids = range(first, first + size)
        scores = [-(2.50005 + each / 1e4) for each in rng.sample(range(95_000), size)]
        scores = sorted(scores, reverse=True) if rng.random() < 0.5 or "rank" in columns else scores
        for rank, (token_id, token, score) in enumerate(zip(ids, rng.sample(pool, size), scores, strict=True), 1):
            records.append(
                {"step": step, "rank": rank, "id": token_id, "token": token, "score": score, "other": rng.random()}
            )
    header = [rng.choice(NAMES[name]) for name in columns]
    rows = [[record[name] for name in columns] for record in records]
    separator, ending = rng.choice(",;\t| "), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    if rng.random() < 0.5:
        file = io.StringIO()
        writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=ending)
        writer.writerows([header, *rows] if has_header else rows)
        text = file.getvalue()
    else:
        layout = {"header": has_header, "index": has_header and rng.random() < 0.5, "decimal": rng.choice("..,")}
        text = pd.DataFrame(rows, columns=header).to_csv(
            sep=separator, quoting=quoting, lineterminator=ending, **layout
        )
    title = rng.choice(["", "", f"Top tokens of run 7{ending}"])
    # Without a byte order mark, the first two characters tell UTF-16 from the rest.
    encodings = (
        ["utf-8-sig"]
        if "\x00" in text[:2] or "€" in text[:2]
        else ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
    )
    expected = [
        [
            tuple(each[name] if name in columns else None for name in ("id", "token", "score"))
            for each in records[at : at + size]
        ]
        for at in range(0, len(records), size)
    ]
    return Case((title + text).encode(rng.choice(encodings)), expected)


def assert_same(contents, expected):
    assert contents.values.shape[:2] == (1, len(expected))
    for position, rows in enumerate(expected):
        values = contents.values[0, position].tolist()
        ids = contents.lists.ids[0, position].tolist() if contents.lists else range(len(values))
        found = {value: token for token, value in zip(ids, values, strict=True) if not math.isnan(value)}
        assert sorted(found) == sorted(value for *_, value in rows)
        for token_id, text, value in rows:
            if token_id is None:
                assert not (contents.lists and contents.lists.has_ids)
            else:
                assert found[value] == token_id
                assert contents.lists is None or contents.lists.has_ids
            # One id has one name, though these positions give it several.
            names = {name for other in expected for each, name, _ in other if each == token_id is not None}
            assert text is None or contents.pieces[found[value]].decode() in {text, *names}


@pytest.mark.parametrize(("has_header", "most_refused"), [(True, 0.01), (False, 0.17)])
def test_a_table_gives_back_what_was_written_or_names_the_ambiguity(has_header, most_refused):
    refusals = []
    for seed in range(1000):
        case = written(random.Random(seed), has_header)
        try:
            assert_same(read_bytes(case.data, "a.csv", Hints(allows_lists=True)), case.expected)
        except PlaygroundError as refusal:
            refusals.append((str(refusal), case.data))
    assert [each for each in refusals if "ambiguous" not in each[0]] == []
    assert len(refusals) <= 1000 * most_refused
