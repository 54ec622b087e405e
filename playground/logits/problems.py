"""What is wrong with some logits: broken values, a misplaced softmax, padding, or a size that fits no tokenizer."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from playground.logits.files.contents import Contents, RowIndex
from playground.logits.kinds import LARGE_VOCABULARY, MOST_PADDING, ScoreKind, as_logits, missing_mass
from playground.logits.number_types import misreading
from playground.medium import choose
from playground.sampling.distribution import MAX_TOTAL
from playground.sampling.formatting import percent, plural
from playground.sampling.maths import Floats, softmax

#: Positions that are checked one by one. All are checked for NaN and +inf.
_CHECKED = 2000
#: With no tokenizer to compare them with, fewer values than this are taken for a toy vocabulary.
_NARROWEST_LAYER = 384
_WIDEST_LAYER = 16_384
#: Padding that holds this much probability is drawn often enough to matter.
_PADDING_MASS = 0.01


def value_warnings(contents: Contents, kind: ScoreKind, places: Sequence[RowIndex], size: int | None) -> Iterator[str]:
    """Each kind of problem once, at the position where it first shows. `size` is the tokenizer's."""
    if not contents.lists and places and (misread := misreading(contents.values[places[0]])):
        yield misread
    if contents.lists and kind == "logits":
        yield (
            "Logits of some tokens do not tell how much the others hold, so the percentages are shares of the list. "
            "For true probabilities, list log-probabilities or save every logit."
        )
    checked = places
    if len(places) > _CHECKED and not contents.lists:
        is_broken = np.asarray(~(contents.values < np.inf).all(axis=-1))
        broken = [place for place in places if is_broken[place]][:_CHECKED]
        checked = sorted({*places[:: -(-len(places) // _CHECKED)], *broken})
    first: dict[str, tuple[RowIndex, str]] = {}
    counts: Counter[str] = Counter()
    for place in checked:
        row, lists = contents.values[place], contents.lists
        if lists:  # In a response, NaN marks a written token whose probability the server left out.
            row = row[~np.isnan(row) if contents.source else lists.ids[place] >= 0]
        for name, sentence in _list_problems(row, kind) if lists else _row_problems(row, kind, size):
            first.setdefault(name, (place, sentence))
            counts[name] += 1
    for name, ((batch, position), sentence) in first.items():
        where = f"Batch {batch}, position {position}" if len(contents.values) > 1 else f"Position {position}"
        at_least = "" if checked is places else "at least "
        more = f" and {at_least}{counts[name] - 1:,} more" if counts[name] > 1 else ""
        yield f"{where}{more}: {sentence}" if len(places) > 1 else sentence


def size_remarks(contents: Contents, size: int | None) -> tuple[list[str], list[str]]:
    """Warnings and notes on how the number of values fits a tokenizer of `size` tokens."""
    _, positions, vocab = contents.values.shape
    if contents.lists:
        highest = int(contents.lists.ids.max()) if contents.lists.has_ids else 0
        if size is None or highest < size:
            return [], []
        return [f"These do not fit the tokenizer: it has {size:,} tokens, but the id {highest} is listed."], []
    if size == vocab:
        return [], []
    if positions == size or (positions >= 1000 and vocab <= 64):
        advice = f"If the axes are swapped, {choose(transpose=True)}."
        return [f"There are {positions:,} positions of only {vocab:,} tokens. {advice}"], []
    if (size is None or size > vocab) and _looks_like_hidden_state(contents.values[0, -1]):
        cure = "Multiply them by the model's output layer (lm_head), or save the output named logits."
        if size is not None:
            sizes = f"{vocab:,} values around 0 at each position, where the tokenizer has {size:,} tokens"
            return [f"These are probably hidden states or embeddings, not logits: {sizes}. {cure}"], []
        if vocab >= _NARROWEST_LAYER:
            return [], [f"{vocab:,} values around 0 may be hidden states or embeddings, not logits. {cure}"]
    if size is None:
        return [], []
    if 0 < vocab - size <= min(MOST_PADDING, size // 16) and vocab % 8 == 0:
        return [], [f"The tokenizer has {size:,} tokens; the {vocab - size:,} ids after them are taken as padding."]
    hint = (
        f"That is {vocab // size} times as many: for several positions in a row, {choose(shape=(-1, size))}."
        if vocab % size == 0
        else "The tokens shown are probably wrong: use the model's own tokenizer."
    )
    return [f"These do not fit the tokenizer: {vocab:,} values at each position, but {size:,} tokens. {hint}"], []


def _looks_softmaxed_twice(logits: Floats) -> bool:
    """Whether the logits, give or take a constant, are themselves probabilities."""
    if len(logits) < 3 or logits.min() == -np.inf or not 0 < logits.max() - logits.min() <= 1.02:
        return False
    return len(logits) >= LARGE_VOCABULARY or 0.85 <= (logits - logits.min()).sum() <= 1.02


def _looks_like_hidden_state(row: Floats) -> bool:
    """Whether these could be a layer's output: a round, modest number of values, spread evenly around 0."""
    if len(row) % 32 or not 64 <= len(row) <= _WIDEST_LAYER or not np.isfinite(row).all():
        return False
    return bool(0.3 < np.mean(row > 0) < 0.7)


def _list_problems(row: Floats, kind: ScoreKind) -> Iterator[tuple[str, str]]:
    """What is wrong with the values of some tokens: the kind of problem, and a sentence."""
    if broken := int(np.count_nonzero(~(row < np.inf))):
        yield "NaN", f"NaN or +inf in {plural(broken, 'value')}. Those tokens are left out here; a sampler would fail."
    if kind != "logits" and (total := _total(row, kind)) > MAX_TOTAL:
        yield "sum", f"The probabilities sum to {total:.3g}, which is over 1. They are shown as shares of the list."


def _total(row: Floats, kind: ScoreKind) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(as_logits(row, kind)).sum())


def _row_problems(row: Floats, kind: ScoreKind, tokens: int | None) -> Iterator[tuple[str, str]]:
    """What is wrong with one position: the kind of problem, and a sentence. `tokens` is the tokenizer's size."""
    for name, broken in (("NaN", np.isnan(row)), ("+inf", row == np.inf)):
        if broken.any():
            count, first = plural(int(broken.sum()), "value"), int(broken.argmax())
            cause = "Look for float16 overflow, a temperature of 0, or a row that is masked entirely."
            effect = "Those tokens are left out here; a sampler would fail."
            yield name, f"{name} in {count}, first at id {first}. {effect} {cause}"
    finite = row[np.isfinite(row)].astype(np.float64)
    logits = as_logits(row, kind)
    if logits.max() == -np.inf:
        yield "empty", "No token is possible, so there are no candidates."
    elif len(finite) == len(row) and finite.min() == finite.max():
        yield "flat", "Every value is the same: padding, an unfilled buffer, or softmax applied three times or more."
    elif kind != "logits" and _looks_softmaxed_twice(logits) and not missing_mass(row, kind):
        sentence = "No token is even e = 2.72 times as likely as any other, so these look softmaxed twice."
        yield "twice", f"{sentence} Apply softmax once, to the logits (double-softmax)."
    elif kind != "logits" and (total := _total(row, kind)) > 1.01:
        yield "sum", f"The probabilities sum to {total:.3g}, not 1. They are rescaled here."
    elif logits.min() == -np.inf and (gap := missing_mass(row, kind)) > 0.01:
        cause = "rounded, or cut and not renormalised"
        yield "short", f"The probabilities sum to {1 - gap:.3g}, not 1: {cause}. The rest is shown as unlisted."
    elif kind == "logits" and len(finite) >= LARGE_VOCABULARY and np.ptp(finite) <= 1:
        yield "narrow", "All values lie within a span of 1. Real logits span tens: are these scaled, or from a sigmoid?"
    if finite.size and finite.max() > 1e6:
        yield "huge", f"A value is {finite.max():.3g}, which no model gives. Check the dtype and the byte order."
    if kind != "probs" and len(row) >= LARGE_VOCABULARY and 0 < len(finite) <= np.count_nonzero(row == -np.inf) / 4:
        seen = f"All but {len(finite):,} of the {len(row):,} values are -inf: a sampler has already cut them"
        advice = "For the model's own, pass it output_logits=True."
        yield "cut", f"{seen}, as in the scores that transformers' generate returns. {advice}"
    if logits.max() > -np.inf and (start := _start_of_padding(row, tokens)) < len(row):
        mass = float(softmax(logits)[start:].sum())
        if mass >= _PADDING_MASS:
            what = "are past the tokenizer's end" if start == tokens else "all have one value, as padding does,"
            advice = f"If they are no tokens, keep only logits[..., :{start}] before sampling."
            yield "padding", f"The ids from {start} up {what} and hold {percent(mass)} of the probability. {advice}"


def _start_of_padding(row: Floats, tokens: int | None) -> int:
    """Where the tokenizer ends, or else where a run of equal values starts that ends the row. The length if neither."""
    if tokens is not None and 0 <= len(row) - tokens <= min(MOST_PADDING, tokens // 2):
        return tokens
    others = np.flatnonzero(row != row[-1])
    start = int(others[-1]) + 1 if len(others) else 0
    is_padding = start >= LARGE_VOCABULARY and 2 <= len(row) - start <= min(MOST_PADDING, start // 4)
    return start if is_padding and np.count_nonzero(row[:start] == row[-1]) < start / 100 else len(row)
