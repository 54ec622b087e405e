"""Follows each sequence from call to call, and puts every call to the checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from playground.diagnosis.loops import inputs
from playground.diagnosis.loops.calls import Call
from playground.diagnosis.loops.choices import ChoiceChecker
from playground.diagnosis.loops.digests import CacheLayout, Digests
from playground.diagnosis.loops.history import CallHistory, FedToken, LogitRows
from playground.diagnosis.loops.lost_tokens import DroppedCalls, WrongAxisChecker, add_stale_past
from playground.diagnosis.loops.report import CheckResults, LoopReport
from playground.diagnosis.loops.watched_prompts import WatchedPrompts
from playground.diagnosis.report import listed
from playground.lessons.pitfalls.bugs.kv_cache import (
    CACHE_MISORDERED,
    CACHE_NOT_UPDATED,
    MASK_NOT_EXTENDED,
    TEXT_FED_AGAIN,
    WRONG_POSITION_IDS,
)
from playground.lessons.pitfalls.bugs.model_call import FIRST_ROW_READ, PADDED_POSITION, WRONG_AXIS
from playground.models import Tokenizer
from playground.models.runtime.session import Array
from playground.sampling.formatting import plural

_NO_TOKENIZER = "that needs tokenizer="
_CHECKS: Mapping[str, str] = {
    "the cache": "no call fed one back",
    "the attention mask": "no call had one",
    "position ids": "no call had any",
    "the row of logits read": "no token fed back told two rows apart",
    "the tokens fed back": _NO_TOKENIZER,
    "the prompt": _NO_TOKENIZER,
}


@dataclass(frozen=True, eq=False)
class _LastCall:
    number: int
    parents: list[FedToken | None]
    ends: list[FedToken]
    ids: Array
    is_real: Array
    mask_length: int | None


class Tracker:
    def __init__(self, tokenizer: Tokenizer | None, prompt: Any, chat: bool | None, may_force: bool) -> None:
        self.layout: CacheLayout | None = None
        self.results = CheckResults()
        self.calls = 0
        self._tokenizer = tokenizer
        self._history = CallHistory()
        self._choices = ChoiceChecker(self._label, may_force)
        self._dropped = DroppedCalls(may_force)
        self._prompts = WatchedPrompts(tokenizer, prompt, chat, may_force) if tokenizer else None
        self._axis = WrongAxisChecker(self._prompts.expected if self._prompts else None)
        self._last: _LastCall | None = None
        self._has_continued = False
        self._present_lengths: set[int] = set()

    def see(self, call: Call) -> None:
        cached = self._count_cached(call)
        if cached is None:
            return
        rows, new = call.ids.shape
        if self._axis.see(self.results, call, cached):
            self._last = None
            return
        parents: list[FedToken | None] = [None] * rows
        if cached:
            parents = self._find_parents(call, cached)
        mask = call.mask
        if mask is not None:
            mask = np.broadcast_to(mask, (rows, mask.shape[1])) if mask.shape[1] >= cached + new else None
        is_real = np.ones((rows, new), bool) if mask is None else mask[:, cached : cached + new] != 0
        digests = None
        if self.layout and call.present:
            self._present_lengths = set(self.layout.lengths(call.present))
            if min(self._present_lengths) >= cached + new:
                digests = self.layout.digests(call.present, range(cached, cached + new))
        # When the wrong tokens or the wrong past are fed, the mask and positions that go with them prove nothing more.
        if not (self._is_stale(call, parents, cached) or self._is_fed_again(call, parents, is_real)):
            self._check_inputs(call, parents, mask, is_real, cached, digests)
        if not call.has_failed:
            self._follow(call, parents, is_real, digests)

    def report(self) -> LoopReport:
        results = self.results.copy()
        self._dropped.conclude(results)
        self._axis.conclude(results)
        if not results.bugs.keys() & {CACHE_NOT_UPDATED.id, WRONG_AXIS.id}:
            self._choices.conclude(results, has_tokenizer=self._tokenizer is not None)
        findings = list(results.bugs.values())
        notes: list[str] = []
        if self._prompts:
            findings += self._prompts.conclude(results, notes)
        checked = [name for name in _CHECKS if name in results.checked and name not in results.skipped]
        if not findings and not results.doubts:
            if not self._has_continued:
                results.add_doubt(
                    "idle", "No call went on from an earlier one. Write a few tokens before asking for a report."
                )
            elif not checked:
                advice = "Pass tokenizer= to check the prompt and the tokens fed back."
                results.add_doubt("idle", f"The calls have no cache, mask or position ids. {advice}")
        untested = [self._with_reason(name, results) for name in _CHECKS if name not in checked]
        untested += ["the sampler (see playground.doctor)", "when the loop stops", "how it turns ids into text"]
        if checked and not findings:
            notes.append(f"Not checked: {'; '.join(untested)}.")
        return LoopReport(
            calls=self.calls,
            bugs=sorted(findings, key=lambda finding: finding.call or 0),
            doubts=list(results.doubts.values()),
            checked=checked,
            untested=untested,
            notes=list(dict.fromkeys(notes)),
        )

    def _with_reason(self, check: str, results: CheckResults) -> str:
        # The usual reasons speak of every call, so they hold only if no call is in doubt.
        is_usual = self._tokenizer is None if _CHECKS[check] == _NO_TOKENIZER else not results.doubts
        reason = results.skipped.get(check, _CHECKS[check] if is_usual else None)
        return f"{check} ({reason})" if reason else check

    def _label(self, token: int) -> str:
        return f"“{self._tokenizer.label(token)}” (id {token})" if self._tokenizer else f"id {token}"

    def _count_cached(self, call: Call) -> int | None:
        """How many columns of the past come before the new tokens, or None if the call cannot be followed."""
        if not (self.layout and call.past):
            return 0
        lengths, new = self.layout.lengths(call.past), call.ids.shape[1]
        if len(set(lengths)) > 1:
            if len(self._present_lengths) == 1:
                name = self.layout.pasts[int(np.argmin(lengths))]
                cause = "Only some of the past inputs are updated."
                fed, expected = f"{name} with {plural(min(lengths), 'token')}", f"{max(lengths)}, like the longest"
                self.results.add_bug(CACHE_NOT_UPDATED.id, call.number, cause, fed, expected)
            else:
                self.results.add_doubt("uneven", "The cache's tensors differ in length, so they could not be followed.")
            return None
        if call.mask is None or not call.present:
            return lengths[0]
        returned, used = self.layout.lengths(call.present)[0], int(np.count_nonzero(call.mask, axis=1).max())
        if returned == lengths[0] + new or used < new:
            return lengths[0]
        # GroupQueryAttention counts the mask's ones to find the end of the cache, which may be a longer buffer.
        if used - new <= lengths[0] and returned == max(lengths[0], call.mask.shape[1]):
            return used - new
        return lengths[0]

    def _find_parents(self, call: Call, cached: int) -> list[FedToken | None]:
        """The last column says which token a past ends in. One more, another each time, confirms it."""
        assert self.layout
        other = call.number * 7919 % max(cached - 1, 1)
        columns = range(other, cached, max(cached - 1 - other, 1))  # A range, since a slice is read without a copy.
        digests = self.layout.digests(call.past, columns)
        parents: list[FedToken | None] = []
        for row in range(len(call.ids)):
            fed = digests[min(row, len(digests) - 1)]
            parent = self._history.find(cached, fed[-1])
            if parent and parent.id is not None:
                self.results.checked.add("the cache")
                earlier = [parent.ancestor(column + 1) for column in columns]
                if any(at and at.digest != digest.tobytes() for at, digest in zip(earlier, fed, strict=True)):
                    self._doubt_past(call.number, "differs in its earlier tokens from the one that was returned")
            parents.append(
                parent or self._find_misordered(call, cached, fed[-1]) or self._adopt(call, row, cached, fed)
            )
        return parents

    def _find_misordered(self, call: Call, cached: int, fed: Digests) -> FedToken | None:
        assert self.layout
        for token in self._history.recent(cached):
            returned = np.frombuffer(token.digest, np.uint32).tolist()
            if token.id is None or not fed.all() or not set(fed.tolist()) <= set(returned):
                continue
            wrong = [place for place, digest in enumerate(fed.tolist()) if digest != returned[place]]
            past, presents = self.layout.past_labels[wrong[0]], self.layout.present_labels
            self.results.add_bug(
                CACHE_MISORDERED.id,
                call.number,
                f"{len(wrong)} of the {len(fed)} cache tensors go back to the wrong input.",
                f"{presents[returned.index(fed[wrong[0]])]} as {past}",
                f"{presents[wrong[0]]} as {past}",
            )
            return token
        return None

    def _adopt(self, call: Call, row: int, cached: int, fed: Digests) -> FedToken:
        """Stand in for a past that no call returned, so that the calls after it can still be checked."""
        token = FedToken(None, None, call.number - 1, cached)
        if call.mask is not None:
            token.padding = inputs.zero_bits(call.mask[min(row, len(call.mask) - 1), :cached])
        if token.real_count and not call.has_failed and CACHE_MISORDERED.id not in self.results.bugs:
            what = "holds zeros that the mask does not hide" if not fed.any() else "was returned by no watched call"
            self._doubt_past(call.number, what)
        self._history.add(token, fed[-1])
        return token

    def _doubt_past(self, call: int, what: str) -> None:
        self.results.add_doubt(
            "past",
            f"The past of call {call} {what}. If another session made it, watch that one too: "
            "watch(later, shared_with=first). If your loop trims, joins or converts the cache, that goes unchecked.",
        )

    def _is_stale(self, call: Call, parents: list[FedToken | None], cached: int) -> bool:
        """Whether the past is the last call's again, while the mask or the positions have moved on."""
        last, (rows, new) = self._last, call.ids.shape
        if last is None or last.number != call.number - 1 or new != 1 or rows != len(last.ends):
            return False
        parent, dropped = parents[0], last.ends[0]
        is_same = parents == last.parents and (cached == 0 or last.ids.shape[1] == 1)
        is_masked = bool(self.layout and call.past and call.mask is not None) and self._is_cut_off(call, dropped)
        if not (is_same or is_masked):
            return False
        mask_moved = (
            call.mask is not None and last.mask_length is not None and call.mask.shape[1] == last.mask_length + 1
        )
        position_moved = (
            call.positions is not None and dropped.position is not None and call.positions[0, 0] == dropped.position + 1
        )
        if is_masked and position_moved:
            assert call.mask is not None
            inputs.check_mask_length(self.results, call.number, call.mask.shape[1], dropped.length, new)
        elif not is_masked and (mask_moved or position_moved):
            add_stale_past(self.results, call.number, cached, dropped.length)
        else:
            self._dropped.see(call.number, int(call.ids[0, 0]), parent, dropped, is_masked)
            return False
        return True

    def _is_cut_off(self, call: Call, token: FedToken) -> bool:
        """Whether the past holds this token, but the graph was told by the mask to write at or before it."""
        assert self.layout and call.mask is not None
        if call.has_failed or np.count_nonzero(call.mask[0]) > token.real_count or token.padding:
            return False
        held = self.layout.lengths(call.past)[0]
        if held < token.length or not call.present or self.layout.lengths(call.present)[0] != held:
            return False
        return self.layout.digests(call.past, range(token.length - 1, token.length))[0, 0].tobytes() == token.digest

    def _is_fed_again(self, call: Call, parents: list[FedToken | None], is_real: Array) -> bool:
        if call.ids.shape[1] == 1:
            return False
        for ids, real, parent in zip(call.ids, is_real, parents, strict=True):
            tokens = ids[real].tolist()
            if parent and (count := inputs.repeated_tokens(tokens, parent)):
                cause = f"The cache already holds the first {count} of the {len(tokens)} tokens fed."
                self.results.add_bug(
                    TEXT_FED_AGAIN.id, call.number, cause, f"input_ids {listed(tokens)}", listed(tokens[count:])
                )
                return True
        return TEXT_FED_AGAIN.id in self.results.bugs

    def _check_inputs(
        self,
        call: Call,
        parents: list[FedToken | None],
        mask: Array | None,
        is_real: Array,
        cached: int,
        digests: Digests | None,
    ) -> None:
        results, new = self.results, call.ids.shape[1]
        if call.mask is not None:
            results.checked.add("the attention mask")
            if mask is None or mask[:, cached + new :].any():
                inputs.check_mask_length(results, call.number, call.mask.shape[1], cached, new)
                mask = None
            elif new == 1 and not is_real.any() and all(map(_ends_a_prompt, parents)):
                fed = f"attention_mask {listed(mask[0].astype(int).tolist())}"
                results.add_bug(
                    MASK_NOT_EXTENDED.id, call.number, "The attention mask has 0 for the new token.", fed, "1 there"
                )
        if MASK_NOT_EXTENDED.id in results.bugs and not is_real.any():
            return
        if cached and digests is not None and not digests.any(axis=2).all():
            results.add_doubt(
                "packed",
                f"In call {call.number} the graph placed a new token by counting the mask's ones, as "
                "GroupQueryAttention does. Such a graph cannot take padding on the left, and "
                "padded sequences could not be followed.",
            )
        if "packed" in results.doubts and mask is not None and not mask.all():
            return
        for row, parent in enumerate(parents):
            if mask is not None and parent and not inputs.check_cached_mask(results, call.number, mask[row], parent):
                continue
            # A mask that is too short moves the end of the cache, and so makes right positions look wrong.
            if call.positions is not None and call.positions.shape[1] == new and not self._is_mask_short(call):
                positions = call.positions[min(row, len(call.positions) - 1)]
                inputs.check_positions(results, call.number, positions, is_real[row], parent)
        if call.positions is not None and call.positions.shape[1] != new:
            cause, fed = "There is not one position id for each token fed.", f"{call.positions.shape[1]} position ids"
            results.add_bug(WRONG_POSITION_IDS.id, call.number, cause, fed, f"{new}, one for each of the new tokens")

    def _is_mask_short(self, call: Call) -> bool:
        if not (self.layout and call.past and call.mask is not None and MASK_NOT_EXTENDED.id in self.results.bugs):
            return False
        return bool(call.mask.shape[1] < self.layout.lengths(call.past)[0] + call.ids.shape[1])

    def _follow(self, call: Call, parents: list[FedToken | None], is_real: Array, digests: Digests | None) -> None:
        ends = []
        if call.mask is None or call.mask.all():
            is_real = self._without_unmasked_padding(call, parents, is_real)
        for row, parent in enumerate(parents):
            tokens = call.ids[row, is_real[row]].tolist()
            before = parent or self._find_shorter_text(tokens, row)
            if before:
                before.is_continued = self._has_continued = True
            is_step = len(tokens) == 1 if parent else before is not None
            if before and before.logits and is_step:
                may_be_padding = len(parents) > 1 and self._may_be_padding(tokens[-1], before)
                if not (self._prompts and self._prompts.is_forced(before)):
                    self._choices.see(call.number, row, tokens[-1], before.logits, may_be_padding)
            elif self._skips_a_choice(before, tokens, is_step):
                self.results.skip(
                    "the tokens fed back", f"call {call.number} does not add just one to the text before it"
                )
            ends.append(self._record(call, row, parent, is_real[row], digests))
            if self._prompts:
                self._prompts.see(call.number, before, ends[-1], tokens[-1:] if is_step else tokens)
        mask_length = None if call.mask is None else call.mask.shape[1]
        self._last = _LastCall(call.number, parents, ends, call.ids, is_real, mask_length)

    def _skips_a_choice(self, before: FedToken | None, tokens: list[int], is_step: bool) -> bool:
        """Whether a text that is being written goes on by tokens that no one row of logits accounts for."""
        if before:
            is_after_a_step = before.parent is not None and before.parent.call != before.call
            return len(tokens) > 1 and not is_step and is_after_a_step
        last = self._last
        if last is None or any(last.parents) or len(last.ends) > 1:
            return False
        # With no cache, a loop that encodes its text again may add several tokens, or change the last.
        kept = last.ids[0, last.is_real[0]].tolist()
        return len(kept) > 1 and tokens != kept and tokens[: len(kept) - 1] == kept[:-1]

    def _without_unmasked_padding(self, call: Call, parents: list[FedToken | None], is_real: Array) -> Array:
        """A loop with no cache and a fixed length may write each token over padding that no mask marks."""
        last = self._last
        if last is None or any(parents) or last.ids.shape != call.ids.shape or len(call.ids) > 1:
            return is_real
        changed = np.flatnonzero(last.ids[0] != call.ids[0])
        if len(changed) != 1 or len(set(last.ids[0, changed[0] :].tolist())) > 1 or changed[0] + 2 > call.ids.shape[1]:
            return is_real
        return np.arange(call.ids.shape[1])[None] <= changed[0]

    def _find_shorter_text(self, tokens: list[int], row: int) -> FedToken | None:
        """In a loop with no cache, the sequence of the last call that these tokens add one to."""
        last = self._last
        if last is None or len(tokens) < 2:
            return None
        for other in sorted(range(len(last.ends)), key=lambda other: other != row):
            if last.parents[other] is None and last.ids[other, last.is_real[other]].tolist() == tokens[:-1]:
                return last.ends[other]
        return None

    def _may_be_padding(self, token: int, before: FedToken) -> bool:
        """A batch goes on feeding something to the sequences that have ended."""
        tokens = (token, before.id or 0)
        return token in (0, before.id) or bool(self._tokenizer and any(map(self._tokenizer.is_special, tokens)))

    def _record(
        self, call: Call, row: int, parent: FedToken | None, is_real: Array, digests: Digests | None
    ) -> FedToken:
        positions = None
        if call.positions is not None and call.positions.shape[1] == len(is_real):
            positions = call.positions[min(row, len(call.positions) - 1)].tolist()
        token = parent
        for column, (token_id, real) in enumerate(zip(call.ids[row].tolist(), is_real.tolist(), strict=True)):
            token = FedToken(token, token_id, call.number)
            if not real:
                token.padding |= 1 << (token.length - 1)
            elif positions:
                token.position = int(positions[column])
            if digests is not None and row < len(digests):
                self._history.add(token, digests[row, column])
        assert token
        if call.logits is not None and is_real.any():
            logits = _logit_rows(call.number, call.logits[row], is_real)
            self._history.keep_logits(token, logits)
            if logits.right is not None and not np.isfinite(logits.right.max()):
                self.results.add_doubt(
                    "broken", f"The logits of call {call.number} hold NaN or +inf, or allow no token."
                )
        return token


def _ends_a_prompt(token: FedToken | None) -> bool:
    """Whether this is the last of several tokens fed at once, or a sequence's first."""
    return token is not None and token.real_count > 0 and (token.parent is None or token.parent.call == token.call)


def _logit_rows(call: int, logits: Array, is_real: Array) -> LogitRows:
    """Copies, since a loop may change its logits in place."""
    last = len(is_real) - 1 - int(is_real[::-1].argmax())
    if len(logits) != len(is_real):
        return LogitRows(call, logits[-1].copy() if is_real[-1] else None, {})
    wrong = {FIRST_ROW_READ.id: 0, PADDED_POSITION.id: len(logits) - 1}
    return LogitRows(call, logits[last].copy(), {name: logits[at].copy() for name, at in wrong.items() if at != last})
