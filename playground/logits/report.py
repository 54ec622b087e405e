"""`playground.explain`, and the report that it shares with the `explain` command."""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from playground.decoding.inspection import checked_top
from playground.displayed import Displayed
from playground.errors import PlaygroundError
from playground.files import user_path
from playground.lazy import lazy
from playground.logits import explanation as explaining
from playground.logits.explanation import Explanation, WrittenToken
from playground.logits.files import Contents, Hints, read_array, read_bytes, read_file, read_text
from playground.logits.files.contents import RowIndex
from playground.logits.kinds import ScoreKind
from playground.logits.snippets import LANGUAGES, missing_stages_note, snippet
from playground.sampling import Settings
from playground.sampling.candidate import Candidate
from playground.sampling.formatting import aligned, marked, number, percent
from playground.sampling.maths import bits
from playground.sampling.sampler import NoTokenLeftError, checked_settings

if TYPE_CHECKING:
    from playground.models import Model, Tokenizer

#: The most positions in one report.
MAX_POSITIONS = 20_000
#: The positions that `repr` shows.
_SHOWN = 8


@dataclass(frozen=True)
class ExplainedPosition:
    batch: int
    position: int
    #: Best first. `id` is None where the input only names its tokens.
    candidates: Sequence[Candidate] = ()
    #: None unless the input has every token.
    entropy_bits: float | None = None
    #: The probability of all the tokens that the input leaves out. None if the input cannot tell.
    unlisted: float | None = 0.0
    #: What the sampler leaves to those tokens.
    sampler_unlisted: float | None = 0.0
    #: Why the sampler's probabilities are an estimate. None if they are exact.
    estimate: str | None = None
    written: WrittenToken | None = None


@dataclass(frozen=True)
class PositionTable:
    """One position as text."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    remark: str | None

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.title, *aligned([self.headers, *self.rows], left=["token"]), self.remark]))


@dataclass(frozen=True, repr=False)
class LogitsReport(Displayed):
    summary: str
    kind: ScoreKind
    shape: tuple[int, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    positions: tuple[ExplainedPosition, ...]
    settings: Settings

    @property
    def code(self) -> dict[str, str]:
        """The settings as code, by language."""
        return {language: snippet(self.settings, language) for language in LANGUAGES}

    def to_dict(self) -> dict[str, Any]:
        """What `explain --json` prints, except that -inf and NaN are kept."""
        about = {name: getattr(self, name) for name in ("summary", "kind", "shape", "warnings", "notes")}
        positions = [
            vars(each)
            | {
                "candidates": [vars(row).copy() for row in each.candidates],
                "written": each.written and asdict(each.written),
            }
            for each in self.positions
        ]
        return about | {"positions": positions, "code": self.code}

    def strips(self) -> Iterator[str]:
        """Each text that the input holds, with a bar between its tokens."""
        for batch in dict.fromkeys(each.batch for each in self.positions):
            labels = [each.written.label for each in self.positions if each.batch == batch and each.written]
            if len(labels) > 1:
                yield f"{f'text {batch}' if self.shape[0] > 1 else 'text'}: {'|'.join(labels)}"

    @lazy
    def _is_sampled(self) -> bool:
        return bool(self.settings.to_dict())

    def table(self, each: ExplainedPosition) -> PositionTable:
        if not each.candidates:
            return PositionTable(self._title(each), (), (), each.estimate)
        headers, *rows = self._rows(each)
        is_estimate = each.estimate and self._is_sampled
        remark = f"The sampler's column is an estimate. {each.estimate}" if is_estimate else None
        return PositionTable(self._title(each), headers, rows, remark)

    def _title(self, each: ExplainedPosition) -> str:
        title = f"batch {each.batch}, position {each.position}" if self.shape[0] > 1 else f"position {each.position}"
        if each.written:
            title += f": wrote {each.written.label}"
            title += "" if math.isnan(each.written.prob) else f" at {percent(each.written.prob)}"
        if not each.candidates:
            return f"{title}: no candidates"
        return title if each.entropy_bits is None else f"{title}  (entropy {each.entropy_bits:.2f} bits)"

    def _rows(self, each: ExplainedPosition) -> list[list[str]]:
        """With the header first."""
        value = "logit" if self.kind == "logits" else "logprob"
        rows = [["id", "token", value, "share of list" if each.unlisted is None else "probability"]]
        rows += [[str(row.id), row.label, number(row.logit), percent(row.prob)] for row in each.candidates]
        if each.unlisted != 0:
            rows.append(["", "(unlisted)", "", "unknown" if each.unlisted is None else percent(each.unlisted)])
        if self._is_sampled:
            shares = [f"cut by {row.cut_by}" if row.cut_by else percent(row.sampler_prob) for row in each.candidates]
            shares.append("unknown" if each.sampler_unlisted is None else percent(each.sampler_unlisted))
            column = ["sampler", *(marked(share, bool(each.estimate) and share != "unknown") for share in shares)]
            rows = [[*row, cell] for row, cell in zip(rows, column, strict=False)]
        return [row[1:] for row in rows] if each.candidates[0].id is None else rows

    def __repr__(self) -> str:
        lines = [self.summary, *(f"Warning: {warning}" for warning in self.warnings), *self.notes, *self.strips()]
        parts = ["\n".join(lines), *(str(self.table(each)) for each in self.positions[:_SHOWN])]
        if len(self.positions) > _SHOWN:
            parts.append(f"{len(self.positions) - _SHOWN:,} more are in .positions.")
        return "\n\n".join(parts)


def explain(
    logits: Any,
    settings: Settings | None = None,
    *,
    tokenizer: "str | os.PathLike[str] | Model | Tokenizer | None" = None,
    kind: str | None = None,
    history: Sequence[int] | None = None,
    top: int = 10,
    position: int | None = None,
    batch: int | None = None,
    shape: Sequence[int] | None = None,
    dtype: str = "float32",
    key: str | None = None,
    header: bool | None = None,
    index: bool | None = None,
    decimal_comma: bool | None = None,
    transpose: bool = False,
) -> LogitsReport:
    """Say what some logits are and what is wrong with them, and list their candidates under the `settings`.

    `logits` is an array or tensor, a file's path, a file's text or bytes, or a server's response as a dict or as an
    API client's object. `tokenizer` is a model, or whatever `load` takes. The rest are the command's flags.
    """
    settings = explaining.checked_strategy(checked_settings(settings))
    checked_top(top)
    opened = None
    if tokenizer is not None:  # Only then are the models' packages imported.
        from playground.loading import open_tokenizer

        opened = open_tokenizer(tokenizer)
    layout = tuple(shape) if shape else None, dtype, key, header, index, decimal_comma, transpose
    hints = Hints(*layout, allows_lists=True, vocabulary=opened.size if opened else None)
    explanation = explaining.explain(_read(logits, hints), opened, kind)
    ids = None if history is None else np.asarray(history).reshape(-1).tolist()
    contents = explanation.contents
    places = explaining.places(contents, batch, position)
    notes = [
        *explanation.notes,
        *filter(None, [explanation.idle_penalties(settings, ids), missing_stages_note(settings)]),
    ]
    if len(places) > MAX_POSITIONS:
        notes.append(f"Only the first {MAX_POSITIONS:,} positions are listed. For a later one, pass --position.")
    positions = tuple(_position(explanation, place, settings, ids, top) for place in places[:MAX_POSITIONS])
    about = explanation.summary, explanation.kind, contents.values.shape
    return LogitsReport(*about, explanation.warnings, tuple(notes), positions, settings)


def _position(
    explanation: Explanation, place: RowIndex, settings: Settings, history: Sequence[int] | None, top: int
) -> ExplainedPosition:
    written = explanation.written(place)
    if written and not explanation.has_ids:
        written = replace(written, id=None)
    try:
        outcome, problem = explanation.outcome(place, settings, history), None
    except NoTokenLeftError as error:
        if explanation.contents.lists is None:
            raise
        outcome = None
        problem = f"No listed token is left after {error.stage.label}. To see more, list more candidates."
    if outcome is None:
        return ExplainedPosition(*place, unlisted=None, sampler_unlisted=None, estimate=problem, written=written)
    raw = outcome.raw
    candidates = Candidate.of_each(outcome, raw.best(top).tolist(), explanation.label, explanation.text)
    if not explanation.has_ids:
        candidates = [replace(candidate, id=None) for candidate in candidates]
    entropy = bits(raw.entropy) if raw.is_whole else None
    left = None if raw.unlisted is None and not outcome.is_exact else outcome.unlisted
    return ExplainedPosition(*place, candidates, entropy, raw.unlisted, left, outcome.estimate_reason, written)


def _read(logits: Any, hints: Hints) -> Contents:
    if isinstance(logits, os.PathLike) or (isinstance(logits, str) and _is_path(logits)):
        return read_file(Path(logits), hints)
    if isinstance(logits, str):
        return read_text(logits, hints)
    if isinstance(logits, bytes):
        return read_bytes(logits, "", hints)
    if hasattr(logits, "detach"):  # A PyTorch tensor may be on a GPU, need gradients or be bfloat16.
        logits = logits.detach().cpu().double().numpy()
    if hasattr(logits, "__array__") and np.asarray(logits).dtype.kind in "fiu":
        return read_array(np.asarray(logits), hints)
    if hasattr(logits, "indices") and hasattr(logits, "values"):  # torch.topk's result
        logits = {"values": logits.values, "indices": logits.indices}
    if isinstance(logits, Mapping):
        logits = {str(name): item for name, item in logits.items()}
    try:
        return read_text(json.dumps(logits, default=_plain), hints)
    except (TypeError, ValueError, RecursionError):
        kinds = "an array, a path, text or a server's response"
        raise PlaygroundError(f"logits must be {kinds}, not this {type(logits).__name__}.") from None


def _plain(value: Any) -> Any:
    """What JSON can hold, for an array or for the pydantic objects that API clients return."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "model_dump"):
        return value.model_dump()
    raise TypeError(type(value).__name__)


def _is_path(text: str) -> bool:
    """An existing file, or one word that ends like a file's name, so that a wrong path is reported as one."""
    try:
        path = user_path(text)
        return path.is_file() or (len(text.split()) == 1 and path.suffix[1:2].isalpha() and path.suffix[1:].isalnum())
    except (OSError, ValueError):
        return False
