"""The hints and limits that a reader is given, and the contents that it returns."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.logits.kinds import ScoreKind
from playground.medium import Options, spelt, worded
from playground.sampling.formatting import shortened
from playground.sampling.maths import Floats, Ids

#: (batch, position)
RowIndex = tuple[int, int]


class NeedsHintError(PlaygroundError):
    """A refusal that a hint may settle. Each of the `choices` has the fields of `Hints` that may do so."""

    def __init__(self, cause: str, advice: str, choices: Sequence[Options], otherwise: str = "") -> None:
        """`advice` is a sentence with {} for the choices and {verb} for "pass". Without any, `otherwise` is said."""
        way_out = advice.format(spelt(*choices), verb=worded("pass", "choose")) if choices else otherwise
        super().__init__(f"{cause} {way_out}".strip())
        self.cause, self.advice, self.choices, self.otherwise = cause, advice, choices, otherwise


def either(cause: str, name: str) -> NeedsHintError:
    """A refusal that the true-or-false hint `name` settles."""
    return NeedsHintError(cause, "Say which with {}.", [{name: True}, {name: False}], "Save it as .npy.")


def choose_name(cause: str, names: Sequence[str]) -> NeedsHintError:
    usable = [name for name in dict.fromkeys(names) if 0 < len(name) < 60 and name.isprintable()][:12]
    choices = [{"key": name} for name in usable]
    return NeedsHintError(cause, "Choose with {}.", choices, "Give a list with one number for each token.")


@dataclass(frozen=True)
class ReadLimits:
    values: int = 2**28
    text_bytes: int = 2**26
    #: Lines, records or bracketed rows that are read one by one. A table of plain numbers may have more.
    rows: int = 300_000

    def check_rows(self, count: int) -> None:
        if count > self.rows:
            raise PlaygroundError(
                f"There are over {self.rows:,} rows, which is the limit for this form. Save fewer positions, or .npy."
            )

    def check_values(self, shape: Sequence[int]) -> None:
        if math.prod(shape) > self.values:
            raise PlaygroundError(
                f"The shape {list(shape)} is too large: the limit is {self.values:,} numbers. Save fewer positions."
            )

    def check_text(self, size: int) -> None:
        if size > self.text_bytes:
            raise PlaygroundError(
                f"The text is too large: the limit is {self.text_bytes / 2**20:g} MB. Save fewer positions, or .npy."
            )


@dataclass(frozen=True)
class Hints:
    """Answers to what a file may leave open. None means "work it out, or refuse"."""

    #: One axis may be -1.
    shape: tuple[int, ...] | None = None
    #: Of raw bytes.
    dtype: str = "float32"
    #: The array in an .npz or a JSON object, or the column of a table.
    key: str | None = None
    header: bool | None = None
    index: bool | None = None
    decimal_comma: bool | None = None
    #: The vocabulary runs down the rows.
    transpose: bool = False
    limits: ReadLimits = ReadLimits()
    #: Whether a file may list only some tokens. If not, such a file is refused.
    allows_lists: bool = False
    #: The size of the chosen tokenizer, for advice on the shape of raw bytes.
    vocabulary: int | None = None


@dataclass(frozen=True, eq=False)
class TokenLists:
    """Which tokens the values belong to, in a file that lists only some of them."""

    #: Shaped as the values. Shorter lists are padded with -1.
    ids: Ids
    #: [batch, positions]: how many of a list's tokens are known to be the likeliest of all.
    ranked: Ids
    #: False if the file only names its tokens. The ids are then the reader's own numbering.
    has_ids: bool


@dataclass(frozen=True, eq=False)
class Contents:
    """A file's numbers. Once read, `values` is [batch, positions, vocab]; with `lists`, the last axis is the list."""

    values: Floats
    #: Every choice that the reader made, so that none is silent.
    notes: tuple[str, ...] = ()
    #: What the reader found wrong with the numbers.
    warnings: tuple[str, ...] = field(default=(), kw_only=True)
    #: The text that the numbers belong to, where the file holds it.
    prompt_ids: Ids | None = None
    #: [batch, positions]: the token chosen at each position, negative once a text has ended.
    token_ids: Ids | None = None
    #: The ids of one text. If there is a row for each, row i scores the token after ids[i].
    input_ids: Ids | None = None
    #: What an encoder-decoder's encoder read: text, ids or features.
    encoder_input: str | NDArray[Any] | None = field(default=None, kw_only=True)
    #: What the file calls its numbers.
    kind: ScoreKind | None = None
    lists: TokenLists | None = None
    #: The file gives ids, and they run from 0 without a gap: the whole vocabulary, or the start of a larger one.
    is_keyed_by_id: bool = False
    #: The tokens' bytes by id, where the file holds them.
    pieces: Mapping[int, bytes] = field(default_factory=dict)
    #: For a server's response: the API that it is from, and each text's bytes at each position.
    source: str | None = None
    written: tuple[tuple[bytes | None, ...], ...] = ()

    @property
    def nbytes(self) -> int:
        """About how much memory it holds."""
        source = 0 if self.encoder_input is None else np.asarray(self.encoder_input).nbytes
        return self.values.nbytes + (self.lists.ids.nbytes if self.lists else 0) + 150 * len(self.pieces) + source

    def whole(self) -> Self:
        """Itself, for a use that needs every token's value."""
        if self.lists:
            raise PlaygroundError(
                f"It lists at most {self.values.shape[-1]:,} tokens at a position, and this needs every token's "
                "logit. Save the whole array with numpy.save."
            )
        return self

    def as_steps(self) -> Self:
        """[n, 1, vocab] as n steps of one text, which is what a loop gets by stacking its outputs."""
        texts, positions, _ = self.values.shape
        if texts == 1 or positions > 1 or self.token_ids is not None:
            return self
        lists = self.lists and replace(self.lists, ids=self.lists.ids.swapaxes(0, 1), ranked=self.lists.ranked.T)
        notes = (*self.notes, f"The shape is [{texts}, 1, …]: its rows are read as steps of one text.")
        return replace(self, values=self.values.swapaxes(0, 1), lists=lists, notes=notes)

    def leaves_out(self, size: int) -> bool:
        """Whether it lists only some tokens of a vocabulary of `size`."""
        return self.lists is not None or (self.is_keyed_by_id and self.values.shape[-1] < size)

    def spread(self, place: RowIndex, size: int, missing: float) -> Floats:
        """One position's values in the order of ids, with `missing` for the tokens that a list leaves out."""
        values = np.asarray(self.values[place])
        if not self.leaves_out(size):
            return values
        ids = self.lists.ids[place] if self.lists else np.arange(len(values))
        if (self.lists and not self.lists.has_ids) or ids.max() >= size:
            raise PlaygroundError(f"Each listed token needs an id from 0 to {size - 1}.")
        row = np.full(size, missing, dtype=np.float64)
        row[ids[ids >= 0]] = values[ids >= 0]
        return row

    def history(self, batch: int, position: int) -> tuple[list[int], int] | None:
        """The tokens before this position and how many of them are prompt, if the file says."""
        if self.token_ids is not None:
            prompt = [] if self.prompt_ids is None else self.prompt_ids.tolist()
            written = [token for token in self.token_ids[batch, :position].tolist() if token >= 0]
            return [*prompt, *written], len(prompt)
        if self.input_ids is not None and self.values.shape[:2] == (1, len(self.input_ids)):
            return self.input_ids[: position + 1].tolist(), position + 1
        return None

    def length(self, batch: int) -> int:
        """How many positions of this text are real; a beam that ended early is padded."""
        return self.values.shape[1] if self.token_ids is None else int((self.token_ids[batch] >= 0).sum())


def parse_shape(text: str) -> tuple[int, ...]:
    """From "1,1,32000", "1x32000" or "[-1, 32000]"."""
    words = [word for word in re.split(r"[\s,x×*\[\]()]+", text.lower()) if word]
    if (
        not 1 <= len(words) <= 3
        or words.count("-1") > 1
        or not all(re.fullmatch(r"-1|[1-9]\d{0,17}", w) for w in words)
    ):
        raise PlaygroundError(f"A shape is one to three sizes, such as 1,1,32000 or -1,32000, not {quoted(text)}.")
    return tuple(map(int, words))


def quoted(text: str) -> str:
    return repr(shortened(text, 40))


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:12])) + (" and more" if len(names) > 12 else "")
