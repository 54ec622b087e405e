"""Whether the tokens that a loop feeds back come from the logits that it should have read.

A loop may sample, search or force its tokens, so no one token is wrong. Each rival account of where the tokens come
from is weighed against the right one, over all the steps and for the way of choosing that suits it best.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnosis.loops.fit import LAPSE, Fit, certain, tempered
from playground.diagnosis.loops.repair import cache_name
from playground.diagnosis.loops.replay import Replay
from playground.diagnosis.loops.report import TOKENS, Outcome
from playground.diagnosis.loops.sketches import SAME, gaps
from playground.diagnosis.loops.texts import Row, Text
from playground.diagnosis.loops.watched_prompts import PromptSpec
from playground.diagnosis.report import Finding
from playground.diagnosis.token_text import labelled, quoted
from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.bugs.kv_cache import CACHE_NOT_UPDATED, MASK_NOT_EXTENDED
from playground.lessons.pitfalls.bugs.model_call import FIRST_ROW_READ, PADDED_POSITION
from playground.models.runtime.session import Array
from playground.sampling.formatting import percent, plural

#: A right loop's tokens favour a rival by these odds at most once in as many runs.
_CONVINCING, _SUSPICIOUS = math.log(1_000), math.log(50)
#: The odds by which the right row must beat the wrong ones, for sampled tokens to count as checked.
_CLEARED = math.log(20)
#: Within these odds, a wrong row would have given a greedy loop the same tokens.
_ALIKE = math.log(2)
#: How many of a prompt's rows are tried as the source of the first token.
_MAX_ROWS = 64
#: The chance that is allowed for any token in a loop that may force it. It is less where the prompts are known, since
#: most forced tokens are the end of one.
_FORCED = 1e-3
#: Even where beams lose their caches, this share of the tokens stay in their own row.
_OWN_ROW = 0.7
#: The chance, at most, that a loop which samples at temperature 1 is told of a token that was ruled out.
_FALSE_DOUBT = 1e-3
#: A loop that is otherwise greedy takes no token of a lower rank.
_GREEDY_RANK = 20


@dataclass(frozen=True)
class _Rival:
    #: Follows "The tokens fed back".
    source: str
    pitfall: str | None = None
    fix: str = "Feed the id that was chosen from the last row of the latest logits, unchanged."
    #: The role of the input at fault, or "past".
    role: str = "input_ids"
    #: The odds for it before any token is seen. They are low for one that a right sampler often resembles.
    prior: float = 1.0


_FIRST_ROW = _Rival("come from the first row of the logits, and not the last real token's", FIRST_ROW_READ.id)
_PADDING_ROW = _Rival("come from the padding's row of the logits, and not the last real token's", PADDED_POSITION.id)
_LATE = _Rival("come from the row before the right one, a step late")
_LAST_BUT_ONE = _Rival("begin with one from the prompt's last row but one", prior=0.3)
_EARLIER_ROW = _Rival("begin with one from an earlier row of the prompt than its last", prior=0.1)
_STALE = _Rival("all come from the prompt's logits, and not from those of each step")
_ONE_BYTE = _Rival("are cut to 8 bits", fix="Keep token ids in 32 or 64 bits.")
_DROPPED = _Rival("come from a call whose cache is then dropped", CACHE_NOT_UPDATED.id, role="past")
_HIDDEN = _Rival("come from a call whose token the mask then leaves out", MASK_NOT_EXTENDED.id, role="attention_mask")
_CROSSED = "come from the logits of other sequences in the batch than those whose cache they join"
_OTHER_BEAM = _Rival(_CROSSED, fix="After choosing beams, reorder the cache's rows as the beams were.", role="past")
_OTHER_TEXT = _Rival(_CROSSED, fix="Keep each token in the row of the batch whose logits chose it.")
_WRONG_ROWS = _FIRST_ROW, _PADDING_ROW, _EARLIER_ROW, _LAST_BUT_ONE, _LATE, _STALE, _OTHER_BEAM, _OTHER_TEXT
_STUCK = _Rival("repeat the token before, whatever the logits say")
_TWICE = _Rival("begin with the prompt's last token, which the cache already holds")
_INVERTED = _Rival("are the least likely ones")
_SECOND = _Rival("are always the second likeliest", prior=1e-3)
_OFF_BY = {by: _Rival(f"have ids one too {'high' if by > 0 else 'low'}") for by in (1, -1)}
_KEEP_IDS = "Append the chosen id to the ids. Decoding tokens and joining the pieces changes the text."
_RESPELT = {" ": _Rival("each gain a space in front", fix=_KEEP_IDS), "": _Rival("lose their spaces", fix=_KEEP_IDS)}


@dataclass(frozen=True, eq=False)
class _Step:
    row: Row
    before: Text | None
    token: int
    right: Fit
    #: The token's `chances` under each rival that differs from the right account here.
    rivals: dict[_Rival, Array]
    #: Its chances in a loop that ignores the logits: under the mean of the steps before, or a draw at random.
    unrelated: Array


class Choices:
    def __init__(self, replay: Replay, spec: PromptSpec) -> None:
        self._replay, self._spec, self._tokenizer = replay, spec, spec.tokenizer
        self._steps: list[_Step] = []
        self._vocab_size = 1
        self._forced: set[int] = set()
        #: The sum of the steps' probabilities, and for each row of the batch, those of its text's first step.
        self._total: Array | None = None
        self._first: dict[int, tuple[Row, Array]] = {}

    @property
    def is_greedy(self) -> bool:
        return all(step.right.is_top for step in self._steps)

    def see(self, row: Row, previous: list[Row]) -> None:
        """`row` adds one token to a text, or is one token alone. `previous` are the rows of the call before."""
        before = row.before
        rivals = dict(self._dropped(row, previous[min(row.index, len(previous) - 1)])) if previous else {}
        if before and (logits := self._replay.logits_after(before)) is not None:
            if not self._may_be_padding(row, before):
                self._add_step(row, before, logits, rivals, previous)
        elif rivals and not row.is_continued:
            self._steps.append(_Step(row, before, row.added[0], Fit(), rivals, np.zeros(3)))

    def see_draft(self, row: Row) -> None:
        """Each guess that the loop keeps must be one that the logits before it would choose."""
        first = row.before.length + 1 if row.before else row.kept
        for before in (Text(row, length) for length in range(first, row.kept)):
            if (logits := self._replay.logits_after(before)) is not None:
                self._add_step(row, before, logits, {}, [])

    def _add_step(
        self, row: Row, before: Text, logits: Array, rivals: dict[_Rival, Array], previous: list[Row]
    ) -> None:
        self._vocab_size, probs, token = len(logits), tempered(logits), int(row.ids[before.length])
        if self._total is None:
            self._total = np.full_like(probs, 1 / len(logits))
        mean = self._total[:, token] / self._total.sum(axis=1) if token < len(logits) else np.zeros(2)
        self._total += probs
        step = _Step(row, before, token, Fit.under(probs, token), rivals, np.array([0, *mean]))
        step.rivals.update(self._misread(step, before, logits, probs, previous))
        self._steps.append(step)

    def _may_be_padding(self, row: Row, before: Text) -> bool:
        """A batch goes on feeding something to the sequences that have ended."""
        tokens = row.added[0], int(before.ids[-1])
        is_special = self._tokenizer is not None and any(map(self._tokenizer.is_special, tokens))
        others_go_on = before.row.has_stepped and not np.array_equal(row.call.ids, before.row.call.ids)
        return len(row.call.ids) > 1 and (is_special or not tokens[0] or (tokens[0] == tokens[1] and others_go_on))

    def _dropped(self, row: Row, latest: Row) -> Iterator[tuple[_Rival, Array]]:
        """The text of the call before, if this row does not go on from its end, and no other does."""
        source = row.before.row if row.before else None
        is_cut = source is latest and row.parent is not None and row.before != latest.end
        is_left = not (latest.is_continued or latest.is_retried or (source and source.call is latest.call))
        if (is_cut or is_left) and latest.end and (logits := self._replay.logits_after(latest.end)) is not None:
            self._vocab_size, past = len(logits), row.call.past
            unread = past.slots[:, row.start :] if past else np.zeros(0)
            is_held = unread.size > 0 and gaps(unread, latest.sketches[-1]).min() < SAME
            yield _HIDDEN if is_held else _DROPPED, Fit.of(logits, row.added[0]).chances

    def _misread(
        self, step: _Step, before: Text, logits: Array, probs: Array, previous: list[Row]
    ) -> Iterator[tuple[_Rival, Array]]:
        row, token, right = step.row, step.token, step.right
        source, replay, tokenizer = before.row, self._replay, self._tokenizer
        root, first = self._first.get(row.index, (None, probs))
        if root is row.root:
            yield _STALE, Fit.under(first, token).chances
        else:
            self._first[row.index] = row.root, probs
        earlier = Text(source, before.length - 1) if before.length - 1 > source.start else source.parent
        last = len(source.is_real) - 1
        wrong_rows = {
            _FIRST_ROW: replay.logits_at(source, 0) if before.column else None,
            _PADDING_ROW: replay.logits_at(source, last) if before.column < last else None,
            _LATE: replay.logits_after(earlier) if earlier else None,
            _LAST_BUT_ONE: replay.logits_after(earlier) if earlier and not source.has_stepped else None,
            _INVERTED: -logits,
        }
        for rival, values in wrong_rows.items():
            if values is not None:
                yield rival, Fit.of(values, token).chances
        if not source.has_stepped:
            rows = (replay.logits_at(source, column) for column in range(before.column)[:_MAX_ROWS])
            if fits := [Fit.of(values, token).chances for values in rows if values is not None]:
                yield _EARLIER_ROW, np.mean(fits, axis=0)
        for by, rival in _OFF_BY.items():
            yield rival, Fit.under(probs, (token - by) % len(logits)).chances
        yield _SECOND, certain(right.rank == 1)
        # A constraint may force one token again and again. Id 0 is more likely from a buffer that was never filled.
        if token and token != before.ids[-1] and right.prob < _FORCED and self._spec.may_force:
            self._forced.add(token)
        repeats = certain(token == before.ids[-1] and token not in self._forced)
        yield _STUCK, repeats
        if not source.has_stepped:
            yield _TWICE, np.full(3, repeats[0])
        if len(previous) > 1 and source.call is previous[0].call:
            ends = (replay.logits_after(other.end) for other in previous if other.end and other is not source)
            if others := [Fit.of(values, token).chances for values in ends if values is not None]:
                are_beams = all(np.array_equal(other.root.ids, source.root.ids) for other in previous)
                rival, own = (_OTHER_BEAM, _OWN_ROW) if are_beams else (_OTHER_TEXT, LAPSE)
                yield rival, own * right.chances + (1 - own) * np.mean(others, axis=0)
        yield _ONE_BYTE, certain(token == right.top % 256)
        if tokenizer and max(token, right.top) < tokenizer.size:
            word = tokenizer.text(right.top).strip()
            for space, rival in _RESPELT.items() if word else ():
                yield rival, certain(tokenizer.text(token) == space + word)

    def conclude(self, outcome: Outcome) -> None:
        steps = self._steps
        if not steps:
            return
        forced = _FORCED * (LAPSE if self._spec.prompts else 1) if self._spec.may_force else 0
        floor = max(forced, LAPSE / self._vocab_size) * np.array([LAPSE, 1, 1])
        right = np.log([step.right.chances + floor for step in steps])
        rivals = dict.fromkeys(rival for step in steps for rival in step.rivals)
        weighed = [(*self._weigh(rival, right, floor), rival) for rival in rivals]
        # Of rivals that fit equally, one with a lesson is named.
        odds, first, best = max(weighed, key=lambda each: (round(each[0], 3), each[2].pitfall is not None))
        finding = self._finding(best, first)
        if odds > _CONVINCING:
            outcome.add_bug(finding)
            return
        if odds > _SUSPICIOUS:
            outcome.add_doubt("rival", f"Call {finding.call} may be wrong. {finding.cause} Try a second prompt.")
        chosen = [step for step in steps if step.right.top >= 0]
        if chosen:
            greedy, sampling, _ = right.sum(axis=0)
            self._doubt_unlikely(outcome, chosen, is_mostly_greedy=greedy - sampling > _CONVINCING)
            self._clear(outcome, right, floor)
        dropped = [step.row for step in steps if step.rivals.keys() & {_DROPPED, _HIDDEN} and not step.row.is_continued]
        if len(dropped) > 1:
            outcome.add_doubt(
                "dropped",
                f"From call {dropped[0].call.number}, calls drop the token that the call before added to the cache. "
                "That is right if they try other tokens after one text. If they write a text, it is cache-not-updated.",
            )

    def _clear(self, outcome: Outcome, right: Array, floor: Array) -> None:
        """Tokens that a wrong loop would as soon have fed clear nothing."""
        steps, totals = self._steps, right.sum(axis=0)
        least = LAPSE / self._vocab_size
        own, unrelated = np.log([(step.right.chances + least, step.unrelated + least) for step in steps]).sum(axis=0)
        at_random = len(steps) * math.log(floor[1] + 1 / self._vocab_size)
        if max(at_random - totals[:2].max(), unrelated.max() - own.max()) > _CONVINCING:
            outcome.add_doubt(
                "unlikely",
                "Taken together, the logits all but ruled out the tokens fed back: draws that ignore them fit far "
                "better. Unless your loop forces them or samples at a high temperature, check how it chooses them.",
            )
        fits = {"are drawn without regard to the logits": at_random} | {
            rival.source: self._log_chances(rival, floor).sum(axis=0).max()
            for rival in _WRONG_ROWS
            if any(rival in step.rivals for step in steps)
        }
        source = max(fits, key=fits.__getitem__)
        margin = totals.max() - fits[source]
        # If every token is the right row's top one, such a fault has had no effect on this run.
        if not self.is_greedy and margin <= _CLEARED:
            outcome.caveat = f"It cannot be ruled out that {TOKENS} {source}, which a greedy run would settle."
            return
        outcome.checked.add(TOKENS)
        if margin <= _ALIKE and not outcome.doubts.keys() & {"rival", "unlikely"}:
            outcome.add_note("untested", f"This run cannot rule out that {TOKENS} {source}. Try a second prompt.")

    def _log_chances(self, rival: _Rival, floor: Array) -> Array:
        """[steps, ways of choosing]"""
        return np.log([step.rivals.get(rival, step.right.chances) + floor for step in self._steps])

    def _weigh(self, rival: _Rival, right: Array, floor: Array) -> tuple[float, _Step]:
        """The log odds for a rival that holds from some step on, and the first step that shows it."""
        steps, wrong = self._steps, self._log_chances(rival, floor)
        # Each is [first step, way of choosing], summed over the steps from that one on.
        for_it, against = (chances[::-1].cumsum(axis=0)[::-1] for chances in (wrong, right))
        # Tokens that follow no logits at all are no evidence for a rival either.
        at_random = np.arange(len(steps), 0, -1) * math.log(floor[1] + 1 / self._vocab_size)
        odds = for_it.max(axis=1) - np.maximum(against.max(axis=1), at_random) + math.log(rival.prior)
        odds[1:] -= math.log(len(steps) / LAPSE)  # Some late start fits by chance, so it has more to prove.
        start = int(odds.argmax())
        gains = (wrong - right)[:, for_it[start].argmax()]
        # A dropped cache is wrong from the first time, even if that token happens to fit both accounts.
        least = -np.inf if rival in (_DROPPED, _HIDDEN) else min(gains[start:].max() / 2, 1)
        shows = (at for at in range(start, len(steps)) if rival in steps[at].rivals and gains[at] > least)
        return float(odds[start]), steps[next(shows, start)]

    def _finding(self, rival: _Rival, step: _Step) -> Finding:
        row, layout, tokenizer = step.row, self._replay.layout, self._tokenizer
        name = cache_name(layout) if rival.role == "past" and layout else row.call.name_of(rival.role)
        last = next(each.row for each in reversed(self._steps) if each.row.index == row.index or each is step)
        length = plural(step.before.length if step.before else 0, "token")
        finding = Finding(
            f"The tokens fed back {rival.source}.",
            id=rival.pitfall,
            fix=PITFALLS[rival.pitfall].fix if rival.pitfall else rival.fix,
            call=row.call.number,
            input_name=name or row.call.name_of("input_ids"),
            actual=f"{labelled(tokenizer, step.token)} after {length}",
            expected="a past that holds the text so far, with the token of the call before",
            read=f"{quoted(tokenizer, last.ids.tolist())} by call {last.call.number}",
        )
        if rival is _DROPPED and (row.call.ignores_past or not row.call.graph.slots):
            cause = "Each new token is fed alone, in a call that reads no past, so the model sees no text before it."
            other = "with use_cache_branch true" if row.call.ignores_past else "to a graph that takes a past"
            fix = f"Feed the whole text at each step, or feed each call's present outputs back {other}."
            return replace(finding, cause=cause, fix=fix)
        if rival in (_DROPPED, _HIDDEN):
            return finding
        return replace(
            finding,
            actual=f"{finding.actual}, whose logits give it {percent(step.right.prob)}",
            expected=f"a token from those logits, whose top token is {labelled(tokenizer, step.right.top)}",
        )

    def _doubt_unlikely(self, outcome: Outcome, steps: list[_Step], is_mostly_greedy: bool) -> None:
        # Many loops feed the prompt's last token as their first step.
        may_force = self._spec.may_force and not self._spec.prompts
        later = [step for step in steps if not may_force or (step.before and step.before.row.has_stepped)]
        odd = [step for step in later if is_mostly_greedy and step.right.rank > _GREEDY_RANK]
        odd += [step for step in steps if step.right.tail * len(steps) < _FALSE_DOUBT]
        if odd:
            step = min(odd, key=lambda each: each.row.call.number)
            advice = "" if self._spec.prompts else " If the token is part of the prompt, pass prompt= to watch."
            outcome.add_doubt(
                "unlikely",
                f"Call {step.row.call.number} was fed {labelled(self._tokenizer, step.token)}, which the last "
                f"logits all but ruled out: they gave it {percent(step.right.prob)}, and their top token was "
                f"{labelled(self._tokenizer, step.right.top)}. The model read "
                f"{quoted(self._tokenizer, step.row.ids.tolist())}. Unless your loop forces that token or samples at a "
                f"high temperature, check its sampler with playground.doctor.{advice}",
            )
