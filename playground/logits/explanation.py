"""What a logits file says: its kind, what is wrong with it, and its candidates under some settings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from playground.errors import PlaygroundError
from playground.logits.files import Contents
from playground.logits.files.contents import RowIndex
from playground.logits.files.lists import MAX_ID, is_descending
from playground.logits.kinds import KINDS, ScoreKind, as_logits, is_informative, kind_of_list, kind_of_row, missing_mass
from playground.logits.problems import size_remarks, value_warnings
from playground.medium import choose
from playground.models.tokenization.tokenizer import piece_label
from playground.sampling import SPECS, Outcome, Sampler, Settings
from playground.sampling.distribution import MAX_TOTAL, Distribution
from playground.sampling.formatting import percent, plural
from playground.sampling.maths import Floats, Ids, softmax
from playground.sampling.settings import STEPWISE, active_stages

if TYPE_CHECKING:
    from playground.models import Tokenizer

#: Positions that are looked at to tell the kind.
_SAMPLE = 32
#: A list that names this many tokens, with no id missing, is taken for the whole vocabulary.
_WHOLE_VOCABULARY = 1000


@dataclass(frozen=True)
class WrittenToken:
    """The token that the file's text has at one position."""

    #: None in a report on tokens that have only names.
    id: int | None
    text: str
    label: str
    #: NaN if the file does not tell.
    prob: float


@dataclass(frozen=True, eq=False)
class Explanation:
    contents: Contents
    kind: ScoreKind
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    tokenizer: "Tokenizer | None"

    @property
    def summary(self) -> str:
        contents, kind = self.contents, KINDS[self.kind]
        batch, positions, width = contents.values.shape
        where = plural(positions, "position") + (f" in each of {batch:,} texts" if batch > 1 else "")
        if contents.source:
            most = int(np.count_nonzero(~np.isnan(contents.values), axis=-1).max())
            return f"This is {contents.source}, with up to {plural(most, 'candidate')} at {where}."
        if contents.lists and self.kind == "logits":
            return f"These are logits for {plural(width, 'listed token')} at {where}."
        if contents.lists or missing_mass(contents.values[0, 0], self.kind):
            first = self.distribution((0, 0))
            which = " at the first" if batch * positions > 1 else ""
            rest = f": {percent(first.unlisted or 0)} is unlisted{which}" if first else ""
            return f"These are {kind} for {plural(width, 'token')} at {where}{rest}."
        row = contents.values[0, 0]
        if self.kind == "logits" or not is_informative(row) or kind_of_row(row) != self.kind:
            return f"These are {kind} for {width:,} tokens at {where}."
        why = "their exponentials sum to 1" if self.kind == "logprobs" else "softmax has been applied"
        return f"These are {kind} for {width:,} tokens at {where}: {why}."

    @property
    def has_ids(self) -> bool:
        """False if the file only names its tokens, so that the ids in use are the reader's own."""
        return self.contents.lists is None or self.contents.lists.has_ids

    def label(self, token: int) -> str:
        if self.tokenizer and self._uses_tokenizer(token):
            return self.tokenizer.label(token)
        piece = self.contents.pieces.get(token)
        return f"#{token}" if piece is None else _label(piece)

    def text(self, token: int) -> str:
        if self.tokenizer and self._uses_tokenizer(token):
            return self.tokenizer.text(token)
        piece = self.contents.pieces.get(token)
        return str(token) if piece is None else _text(piece)

    def _uses_tokenizer(self, token: int) -> bool:
        """A table's own names may have lost their spaces, so they come second, unless its ids are only row numbers."""
        contents, size = self.contents, self.tokenizer.size if self.tokenizer else 0
        are_row_numbers = not contents.lists and not contents.is_keyed_by_id and contents.values.shape[-1] < size
        has_own_name = (contents.source is not None or are_row_numbers) and token in contents.pieces
        return self.has_ids and token < size and not has_own_name

    def written(self, place: RowIndex) -> WrittenToken | None:
        """None if the file holds no text."""
        contents = self.contents
        if contents.token_ids is None:
            return None
        token = int(contents.token_ids[place])
        ids, logits = _listed(contents, place, self.kind)
        probs = softmax(logits) if self.kind == "logits" and len(ids) else np.exp(np.minimum(logits, 0))
        is_known = token in ids and not (contents.lists and self._are_logits(logits))
        prob = float(probs[ids == token][0]) if is_known else np.nan
        piece = contents.written[place[0]][place[1]] if contents.written else None
        if piece:
            return WrittenToken(token, _text(piece), _label(piece), prob)
        return WrittenToken(token, self.text(token), self.label(token), prob)

    def _are_logits(self, listed: Floats) -> bool:
        """Whether a list's values give no probabilities. vLLM can be set to send logits in its `logprob` fields."""
        return self.kind == "logits" or bool(np.logaddexp.reduce(listed) > np.log(MAX_TOTAL))

    def logits(self, place: RowIndex) -> Floats:
        """Every token's logit. A list of some tokens is refused."""
        return as_logits(self.contents.whole().values[place], self.kind)

    def distribution(self, place: RowIndex, size: int = 0) -> Distribution | None:
        """None where no token is possible. A list's arrays are made at least `size` long."""
        row, lists = self.contents.values[place], self.contents.lists
        ids, logits = _listed(self.contents, place, self.kind)
        if not len(ids):
            return None
        if lists is None and not missing_mass(row, self.kind):
            whole = self.logits(place)
            return Distribution(whole) if self.kind == "logits" else Distribution.from_logprobs(whole)
        if lists is None:
            top = None if len(ids) < len(row) or is_descending(row) else 0
            return Distribution.from_logprobs(logits, ids, max(size, len(row) + 1), top=top)
        size = max(size, int(ids.max()) + 1)
        size += len(ids) == size and (size < _WHOLE_VOCABULARY or not lists.has_ids)
        top = min(int(lists.ranked[place]), len(ids))
        if self._are_logits(logits):
            return Distribution.from_listed_logits(logits, ids, size, top=top)
        return Distribution.from_logprobs(logits, ids, size, top=top)

    def outcome(
        self, place: RowIndex, settings: Settings, history: Sequence[int] | None = None, prompt_length: int = 0
    ) -> Outcome | None:
        """None where no token is possible. Without a `history`, the file's own is used if it has one."""
        if not self.has_ids and (history or settings.logit_bias):
            raise PlaygroundError(
                "These tokens have names and no ids, so a history or a logit bias cannot refer to them."
            )
        if settings.constraint:
            raise PlaygroundError(
                f"{settings.constraint.name} cannot be applied to saved logits: a constraint needs the model's "
                "tokenizer, its end-of-text tokens and all the text so far. Use generate, or leave it out."
            )
        ids, prompt_length = (
            (history, prompt_length) if history is not None else self.contents.history(*place) or ((), 0)
        )
        vocabulary = self.tokenizer if self.has_ids else None
        highest = max([*ids, *settings.logit_bias, vocabulary.size - 1 if vocabulary else 0])
        raw = self.distribution(place, min(highest + 1, MAX_ID))
        if raw is None:
            return None
        return Sampler(settings, vocabulary=vocabulary)(raw, ids, prompt_length)

    def idle_penalties(self, settings: Settings, history: Sequence[int] | None) -> str | None:
        """A note if a penalty is on but does not have the whole history to act on."""
        if history or not any(SPECS[name].group == "penalties" for name in active_stages(settings)):
            return None
        if self.contents.source:
            return "The penalties see only the tokens in this response: it does not hold those that came before."
        if self.contents.history(0, 0) is None:
            return "The penalties do nothing without a history: give the ids of the tokens so far."
        return None


def _label(piece: bytes) -> str:
    """In a file, U+FFFD stands for a byte that was lost, so its own three bytes would only mislead."""
    return "\ufffd".join(map(piece_label, piece.split("\ufffd".encode()))) or "<no text>"


def _text(piece: bytes) -> str:
    text = piece.decode(errors="replace")
    return _label(piece) if "\ufffd" in text else text


def _listed(contents: Contents, place: RowIndex, kind: ScoreKind) -> tuple[Ids, Floats]:
    """The ids that are possible at a position, and their logits or log-probabilities."""
    logits = as_logits(contents.values[place], kind)
    ids = np.arange(len(logits)) if contents.lists is None else contents.lists.ids[place]
    return ids[logits > -np.inf], logits[logits > -np.inf]


def checked_strategy(settings: Settings) -> Settings:
    if settings.strategy not in STEPWISE:
        raise PlaygroundError(f"The {settings.strategy} strategy needs a model. Use sample or greedy here.")
    return settings


def places(contents: Contents, batch: int | None = None, position: int | None = None) -> list[RowIndex]:
    """All real positions, or those asked for. A negative number counts from the end."""
    return [
        (row, column)
        for row in _chosen("batch", batch, len(contents.values))
        for column in _chosen("position", position, contents.length(row))
    ]


def _chosen(name: str, choice: int | None, count: int) -> Sequence[int]:
    if choice is not None and not -count <= choice < count:
        raise PlaygroundError(f"There is no {name} {choice}: they run from 0 to {count - 1}.")
    return range(count) if choice is None else [choice % count]


def explain(contents: Contents, tokenizer: "Tokenizer | None" = None, kind: str | None = None) -> Explanation:
    """`kind` overrides what the numbers look like."""
    everywhere = places(contents)
    guess = _guess_kind(contents, everywhere) if kind is None else _Guess(_checked_kind(kind, contents))
    size = tokenizer.size if tokenizer else None
    size_warnings, size_notes = size_remarks(contents, size)
    warnings = *contents.warnings, *guess.warnings, *value_warnings(contents, guess.kind, everywhere, size)
    notes = *contents.notes, *guess.notes, *_list_notes(contents, tokenizer)
    return Explanation(contents, guess.kind, (*warnings, *size_warnings), (*notes, *size_notes), tokenizer)


@dataclass(frozen=True)
class _Guess:
    kind: ScoreKind
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def _guess_kind(contents: Contents, everywhere: Sequence[RowIndex]) -> _Guess:
    """A whole vocabulary shows its kind by its sum, whatever the file calls it. A list cannot, so its name counts."""
    sample = (contents.values[place] for place in everywhere[:: max(len(everywhere) // _SAMPLE, 1)])
    rows = [row for row in sample if is_informative(row)]
    as_lists = {kind_of_list(row) for row in rows}
    as_list: ScoreKind = next(iter(as_lists)) if len(as_lists) == 1 else "logits"
    said = contents.kind if contents.kind != "probs" or not np.any(contents.values < 0) else None
    if contents.lists and said:
        return _Guess(said)
    if contents.lists:
        return _Guess(as_list, notes=_read_as(as_list))
    kinds = Counter(map(kind_of_row, rows))
    if len(kinds) > 1 and as_list == "logits":
        return _Guess(
            "logits", (f"The positions differ: {' and '.join(KINDS[k] for k in kinds)}. All are read as logits.",)
        )
    if len(kinds) == 1 and "logits" not in kinds:
        return _Guess(next(iter(kinds)))
    if as_list == "logits" or said == "logits":
        return _Guess("logits")
    # Numbers of one or two decimals were typed, and people type logits. Long ones in order are a program's top few.
    are_top_few = all(is_descending(row) and not np.allclose(row, row.round(2), rtol=1e-6, atol=0) for row in rows)
    if said == as_list or are_top_few or as_list in kinds:
        return _Guess(as_list, notes=() if said else _read_as(as_list))
    note = f"They could also be the {KINDS[as_list]} of some of the tokens. If so, {choose(kind=as_list)}."
    return _Guess("logits", notes=(note,))


def _read_as(kind: ScoreKind) -> tuple[str, ...]:
    note = f"They are read as the {KINDS[kind]} of some of the tokens. If they are logits, {choose(kind='logits')}."
    return () if kind == "logits" else (note,)


def _list_notes(contents: Contents, tokenizer: "Tokenizer | None") -> Iterator[str]:
    if contents.lists is None or contents.source:
        return
    if contents.lists.ranked.any():
        yield "The list is sorted, so it is taken to hold the likeliest tokens."
    if tokenizer and not contents.lists.has_ids:
        yield "The tokens have names and no ids, so the tokenizer is not used."


def _checked_kind(kind: str, contents: Contents) -> ScoreKind:
    known = next((name for name in KINDS if name == kind), None)
    if known is None:
        raise PlaygroundError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}.")
    if known == "probs" and np.any(contents.values < 0):
        raise PlaygroundError("Some values are negative, so they are not probabilities. Leave the kind out.")
    return known
