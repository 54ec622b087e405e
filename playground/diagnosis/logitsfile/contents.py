"""What a reader is told, and what it finds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from playground.errors import PlaygroundError
from playground.sampling.maths import Floats, Ids

#: Names that people give to a column or an array of scores, the most informative first.
SCORE_NAMES = (
    *("logits", "logit", "rawlogits", "rawlogit", "logprobs", "logprob", "logprobabilities", "logprobability"),
    *("probs", "prob", "probabilities", "probability", "scores", "score", "values", "value", "data"),
)


@dataclass(frozen=True)
class ReadLimits:
    values: int = 2**28
    text_bytes: int = 2**26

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


@dataclass(frozen=True, eq=False)
class Contents:
    """A file's numbers. Once read, `values` is [batch, positions, vocab]."""

    values: Floats
    #: Every choice that the reader made, so that none is silent.
    notes: tuple[str, ...] = ()
    #: The text that the numbers belong to, where the file holds it.
    prompt_ids: Ids | None = None
    #: [batch, positions]: the token chosen at each position, negative once a text has ended.
    token_ids: Ids | None = None
    #: [positions]: the model's input, where row i scores the token after ids[i].
    input_ids: Ids | None = None
    #: The ids of one text, whether or not there is a row for each.
    text_ids: Ids | None = None

    def history(self, batch: int, position: int) -> tuple[list[int], int] | None:
        """The tokens before this position and how many of them are prompt, if the file says."""
        if self.prompt_ids is not None and self.token_ids is not None:
            written = [token for token in self.token_ids[batch, :position].tolist() if token >= 0]
            return [*self.prompt_ids.tolist(), *written], len(self.prompt_ids)
        if self.input_ids is not None:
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


def parse_ids(text: str) -> list[int]:
    """From "5,17,5", "5 17 5" or "[5, 17, 5]"."""
    words = [word for word in re.split(r"[\s,;\[\]()]+", text) if word]
    for word in words:
        if not word.isdecimal() or len(word) > 12:
            raise PlaygroundError(f"Token ids are whole numbers, such as 5,17,5, and {quoted(word)} is not one.")
    return list(map(int, words))


def plain_name(name: str) -> str:
    """ "Token ID" and "token_id" are one name, and a remark in brackets is no part of it."""
    return re.sub(r"\(.*\)|[\W_]", "", name[:200].lower())


def pick_name(names: Sequence[str], key: str | None) -> str | None:
    """The name that was asked for, or else the one that sounds most like logits."""
    if key is not None:
        if key not in names:
            raise PlaygroundError(f"There is nothing named {quoted(key)}. The names are {listed(names)}.")
        return key
    by_plain_name = {plain_name(name): name for name in reversed(names)}
    return next((by_plain_name[name] for name in SCORE_NAMES if name in by_plain_name), None)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:39] + "…")


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:12])) + (" and more" if len(names) > 12 else "") or "none"
