"""Each token that a loop feeds back, with its chances under the right logits and under each rival source."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from playground.diagnosis.loops.fit import LAPSE, WAYS, Fit, Logits, certain
from playground.diagnosis.loops.loop_spec import LoopSpec
from playground.diagnosis.loops.replay import Replay
from playground.diagnosis.loops.sketches import SAME, gaps
from playground.diagnosis.loops.texts import Row, Text, text_key
from playground.lessons.pitfalls.bugs.kv_cache import CACHE_NOT_UPDATED, MASK_NOT_EXTENDED
from playground.lessons.pitfalls.bugs.model_call import FIRST_ROW_READ, PADDED_POSITION
from playground.models.runtime.session import Array

#: The chance that is allowed for any token in a loop that may force it.
FORCED = 1e-3
#: How many of a prompt's rows are tried as the source of the first token.
_MAX_ROWS = 64
#: A sampler that sorts the logits seldom draws from further down.
_MAX_RANK = 1_000
#: Even where beams lose their caches, this share of the tokens stay in their own row.
_OWN_ROW = 0.7


@dataclass(frozen=True)
class Rival:
    #: Follows "The tokens fed back".
    source: str
    pitfall: str | None = None
    fix: str = "Feed the id that was chosen from the last row of the latest logits, unchanged."
    #: The role of the input at fault, or "past".
    role: str = "input_ids"
    #: The odds for it before any token is seen. They are low for one that a right sampler often resembles.
    prior: float = 1.0
    #: A right loop that forces its tokens may look like this at every step, so it is a bug only in one that does not.
    is_like_forcing: bool = False


_FIRST_ROW = Rival("come from the first row of the logits, and not the last real token's", FIRST_ROW_READ.id)
_PADDING_ROW = Rival("come from the padding's row of the logits, and not the last real token's", PADDED_POSITION.id)
_LATE = Rival("come from the row before the right one, a step late")
_LAST_BUT_ONE = Rival("begin with one from the prompt's last row but one", prior=0.3)
_EARLIER_ROW = Rival("begin with one from an earlier row of the prompt than its last", prior=0.1)
_STALE = Rival("all come from the prompt's logits, and not from those of each step")
_RANKS = Rival("are places in the sorted logits, and not ids", fix="Look each place's id up.", is_like_forcing=True)
_ONE_BYTE = Rival("are cut to 8 bits", fix="Keep token ids in 32 or 64 bits.")
DROPPED = Rival("come from a call whose cache is then dropped", CACHE_NOT_UPDATED.id, role="past")
HIDDEN = Rival("follow a token that the next call's mask hides", MASK_NOT_EXTENDED.id, role="attention_mask")
_CROSSED = "come from the logits of other sequences in the batch than those whose cache they join"
_OTHER_BEAM = Rival(
    _CROSSED, fix="After choosing beams, reorder the cache's rows as the beams were.", role="past", prior=0.15
)
_OTHER_TEXT = Rival(_CROSSED, fix="Keep each token in the row of the batch whose logits chose it.")
#: Classifier-free guidance does this on purpose.
_ONE_FOR_ALL = Rival("are one sequence's, given to the whole batch", fix=_OTHER_TEXT.fix, is_like_forcing=True)
WRONG_ROWS = _FIRST_ROW, _PADDING_ROW, _EARLIER_ROW, _LAST_BUT_ONE, _LATE, _STALE, _OTHER_BEAM, _OTHER_TEXT
_STUCK = Rival("repeat the token before, whatever the logits say")
_TWICE = Rival("begin with the prompt's last token, which the cache already holds")
_INVERTED = Rival("are the least likely ones")
_SECOND = Rival("are always the second likeliest", prior=1e-3)
_OFF_BY = {by: Rival(f"have ids one too {'high' if by > 0 else 'low'}") for by in (1, -1)}
_KEEP_IDS = "Append the chosen id to the ids. Decoding tokens and joining the pieces changes the text."
_RESPELT = {" ": Rival("each gain a space in front", fix=_KEEP_IDS), "": Rival("lose their spaces", fix=_KEEP_IDS)}


@dataclass(frozen=True, eq=False)
class Step:
    row: Row
    before: Text | None
    token: int
    right: Fit
    #: The token's `chances` under each rival that differs from the right account here.
    rivals: dict[Rival, Array] = field(default_factory=dict)
    #: Its chances in a loop that ignores the logits: under the mean of the steps before, or a draw at random.
    unrelated: Array = field(default_factory=lambda: np.zeros(WAYS))


class Steps:
    """Gathered during the replay, since logits are not kept for long."""

    def __init__(self, replay: Replay, spec: LoopSpec) -> None:
        self._replay, self._spec = replay, spec
        self.seen: list[Step] = []
        #: For each text of a batch, its last steps, if those were taken for padding and are not the top tokens.
        self.padding: dict[Row, list[Step]] = {}
        self.vocab_size = 1
        self._texts: set[int] = set()
        self._forced: set[int] = set()
        #: The sum of the steps' probabilities, and for each row of the batch, the logits of its text's first step.
        self._total: Array | None = None
        self._first: dict[int, tuple[Row, Logits]] = {}

    @property
    def is_greedy(self) -> bool:
        return all(step.right.is_top for step in self.seen)

    def add(self, row: Row) -> None:
        """`row` adds one token to a text, or is one token alone."""
        before, token = row.before, row.added[0]
        rivals = dict(self._dropped(row, row.previous)) if row.previous else {}
        if before and (logits := self._replay.logits_after(before)):
            if not self._may_be_padding(row, before):
                self._add_step(row, before, logits, rivals)
            elif token != logits.top:
                self.padding.setdefault(row.root, []).append(Step(row, before, token, Fit(top=logits.top)))
        elif rivals and not row.is_continued:
            self.seen.append(Step(row, before, token, Fit(), rivals))

    def add_guesses(self, row: Row) -> None:
        """Each guess that the loop keeps must be one that the logits before it would choose."""
        first = row.before.length + 1 if row.before else row.kept
        for before in (Text(row, length) for length in range(first, row.kept)):
            if logits := self._replay.logits_after(before):
                self._add_step(row, before, logits, {})

    def _add_step(self, row: Row, before: Text, logits: Logits, rivals: dict[Rival, Array]) -> None:
        self.padding.pop(row.root, None)
        key = text_key(row, row.ids[: before.length + 1])
        if key in self._texts and not rivals:  # A text that is written again is no new evidence.
            return
        self._texts.add(key)
        self.vocab_size, probs, token = logits.size, logits.probs(), int(row.ids[before.length])
        if self._total is None:
            self._total = np.full_like(probs, 1 / logits.size)
        mean = self._total[:, token] / self._total.sum(axis=1) if token < logits.size else np.zeros(len(probs))
        self._total += probs
        step = Step(row, before, token, logits.fit(token), rivals, np.array([0, *mean]))
        step.rivals.update(self._misread(step, before, logits))
        self.seen.append(step)

    def _may_be_padding(self, row: Row, before: Text) -> bool:
        """A batch goes on feeding something to the sequences that have ended."""
        token, last = row.added[0], int(before.ids[-1])
        is_repeat = token == last and not np.array_equal(row.call.ids, before.row.call.ids)
        has_ended = before.row.has_stepped and (self._spec.is_special(last) or is_repeat)
        return len(row.batch) > 1 and (has_ended or not token or self._spec.is_special(token))

    def _dropped(self, row: Row, latest: Row) -> Iterator[tuple[Rival, Array]]:
        """The text of the call before, if this row does not go on from its end, and no other does."""
        source = row.before.row if row.before else None
        is_cut = source is latest and row.parent is not None and row.before != latest.end
        is_repeat = row.repeats is latest.repeats and row.parent is None and row.before is not None
        is_other_text = source and (source.call is latest.call or source.root is not latest.root)
        is_left = not (latest.is_continued or latest.is_retried or is_repeat or is_other_text)
        if (is_cut or is_left) and (logits := self._replay.logits_after(latest.end)):
            self.vocab_size, past = logits.size, row.call.past
            unread = past.slots[:, row.start :] if past else np.zeros(0)
            is_held = unread.size > 0 and gaps(unread, latest.sketches[-1]).min() < SAME
            yield HIDDEN if is_held else DROPPED, logits.chances(row.added[0])

    def _misread(self, step: Step, before: Text, logits: Logits) -> Iterator[tuple[Rival, Array]]:
        row, token, right = step.row, step.token, step.right
        source, replay, tokenizer = before.row, self._replay, self._spec.tokenizer
        root, first = self._first.get(row.index, (None, logits))
        if root is not row.root:
            self._first[row.index] = row.root, Logits(logits.values.copy())  # A view would keep the whole prompt's.
        elif token not in self._forced:
            yield _STALE, first.chances(token)
        earlier = Text(source, before.length - 1) if before.length - 1 > source.start else source.parent
        last = len(source.is_real) - 1
        wrong_rows = {
            _FIRST_ROW: replay.logits_at(source, 0) if before.column else None,
            _PADDING_ROW: replay.logits_at(source, last) if before.column < last else None,
            _LATE: replay.logits_after(earlier),
            _LAST_BUT_ONE: None if source.has_stepped else replay.logits_after(earlier),
            _INVERTED: Logits(-logits.values),
        }
        yield from ((rival, wrong.chances(token)) for rival, wrong in wrong_rows.items() if wrong)
        if not source.has_stepped:
            rows = (replay.logits_at(source, column) for column in range(before.column)[:_MAX_ROWS])
            if fits := [each.chances(token) for each in rows if each]:
                yield _EARLIER_ROW, np.mean(fits, axis=0)
        for by, rival in _OFF_BY.items():
            yield rival, logits.chances((token - by) % logits.size)
        yield _SECOND, certain(right.rank == 1)
        # A constraint may force one token again and again. Id 0 is more likely from a buffer that was never filled.
        if token and token != before.ids[-1] and right.prob < FORCED and self._spec.may_force:
            self._forced.add(token)
        repeats = certain(token == before.ids[-1] and token not in self._forced)
        yield _STUCK, repeats
        if not source.has_stepped:
            yield _TWICE, np.full(WAYS, repeats[0])
        if row.previous in source.batch:
            ends = (replay.logits_after(other.end) for other in source.batch if other is not source)
            if others := [each.chances(token) for each in ends if each]:
                are_beams = all(np.array_equal(other.root.ids, source.root.ids) for other in source.batch)
                crossed = _OTHER_TEXT if np.ptp(row.call.ids) or len(row.call.ids) == 1 else _ONE_FOR_ALL
                rival, own = (_OTHER_BEAM, _OWN_ROW) if are_beams else (crossed, LAPSE)
                yield rival, own * right.chances + (1 - own) * np.mean(others, axis=0)
        at_rank = int(np.argpartition(-logits.values, token)[token]) if token < min(_MAX_RANK, logits.size) else -1
        yield _RANKS, np.array([0, *logits.chances(at_rank)[1:]])
        yield _ONE_BYTE, certain(token == right.top % 256)
        if tokenizer and max(token, right.top) < tokenizer.size:
            word = tokenizer.text(right.top).strip()
            for space, rival in _RESPELT.items() if word else ():
                yield rival, certain(tokenizer.text(token) == space + word)
