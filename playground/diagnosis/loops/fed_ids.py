"""Mistakes in a call's ids. A replay feeds the same ids, so these show only against the calls around them."""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from playground.convert.names import LOGITS
from playground.diagnosis.loops.fit import Fit, Logits
from playground.diagnosis.loops.loop_spec import LoopSpec
from playground.diagnosis.loops.replay import Replay
from playground.diagnosis.loops.report import Outcome
from playground.diagnosis.loops.steps import Steps
from playground.diagnosis.loops.texts import Row, Text
from playground.diagnosis.prompts.check import is_templated
from playground.diagnosis.prompts.formats import is_rendered
from playground.diagnosis.report import Finding, listed
from playground.diagnosis.token_text import labelled, quoted
from playground.lessons.pitfalls.bugs.kv_cache import CACHE_NOT_UPDATED, TEXT_FED_AGAIN
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION, WRONG_AXIS
from playground.models.readers import common_length
from playground.sampling.formatting import plural

#: Fewer distinct ids than this in a column are taken for a batch.
_MIN_COLUMN = 3
#: Fewer calls than this that grow a text in one odd way may be a prompt's chunks, or prompts that differ by a word.
_MIN_HABIT = 4
#: Fewer repeats of a call than this may be retries.
_STUCK = 3
#: A text that is cut to this length or more, or to a multiple of the second, is taken to fill the model's context.
_FULL_CONTEXT, _ROUND_CONTEXT = 512, 32
#: Encoding a text again may change this many of its last tokens.
_RETOKENISED = 3
#: A token is unlikely if it and all the less likely ones have this little probability.
_UNLIKELY = 0.01


@dataclass(frozen=True)
class IdChecks:
    spec: LoopSpec
    replay: Replay
    steps: Steps
    outcome: Outcome

    def mistake(self, rows: Sequence[Row], later: Sequence[Sequence[Row]]) -> Finding | None:
        """What may be meant goes to the outcome as a doubt."""
        found = self._wrong_axis(rows, later)
        for row in rows:
            found = found or self._out_of_range(row)
            if self.spec.is_within(row.ids.tolist()):
                continue  # A prompt may hold anything, in any chunks.
            if (latest := row.previous) and not row.index:
                found = found or self._misbuilt([latest, row, *(each[0] for each in later)])
            if row.before:
                found = found or self._after_padding(row.before) or self._added_text(row, row.before)
            elif latest:
                found = found or self._changed_text(row, latest)
                self._doubt_lost_chunk(row, latest)
        call = rows[0].call
        return found and replace(found, call=call.number, input_name=found.input_name or call.name_of("input_ids"))

    def _out_of_range(self, row: Row) -> Finding | None:
        """onnxruntime refuses an id that is too high, but counts a negative one from the vocabulary's end."""
        graph = row.call.graph
        size = graph.session.outputs[graph.outputs[LOGITS]].shape[-1:]
        limit = size[0] if row.call.error and size and isinstance(size[0], int) else np.inf
        wrong = [token for token in row.added if not 0 <= token < limit]
        if not wrong:
            return None
        cause = f"The ids {listed(wrong)} are not in the vocabulary."
        fix = "Feed only ids that the tokenizer gives or the logits score."
        if all(-(2**15) <= token < -(2**7) for token in wrong):
            cause += f" They are what {listed([token + 2**16 for token in wrong])} overflow to in 16 bits."
            fix = "Keep token ids in 32 or 64 bits."
        return Finding(cause, actual=listed(row.added), expected="ids from 0 up, one for each logit", fix=fix)

    def _wrong_axis(self, rows: Sequence[Row], later: Sequence[Sequence[Row]]) -> Finding | None:
        """Ids fed as [n, 1] with no past are a prompt on the wrong axis, or a batch of texts of one token."""
        call, count = rows[0].call, len(rows)
        column = call.ids[:, 0].tolist()
        if count == 1 or call.ids.shape[1] > 1 or call.cached:
            return None
        following = [each[0].call.ids for each in later]
        is_varied = len(set(column)) >= _MIN_COLUMN
        signs = {
            "they spell the prompt": self.spec.is_prompt(column),
            f"another input has the shape [1, {count}]": any(
                values is not None and values.shape == (1, count) for values in (call.mask, call.positions)
            ),
            "their position ids count down the batch": call.positions is not None
            and call.positions.ravel().tolist() == list(range(count)),
            "the next call adds its token as one more sequence": any(
                ids.ravel().tolist()[:-1] == column and len(set(column)) > 1 for ids in following[:1]
            ),
            "the calls after it feed one token for all of them": is_varied
            and bool(following)
            and (len(following[0]) == 1 or (len(following) == _MIN_COLUMN and not any(map(np.ptp, following)))),
        }
        if sign := next((sign for sign, holds in signs.items() if holds), None):
            fed = f"input_ids {listed(column)} with the shape [{count}, 1]"
            cause = f"Each id is a sequence of its own, though {sign}."
            return Finding.of(WRONG_AXIS.id, cause, fed, f"the shape [1, {count}]")
        if is_varied:
            self.outcome.add_doubt(
                "column",
                f"Call {call.number} starts {count} sequences of one token each. If those ids are one prompt, it is "
                "wrong-axis. Give `watch` the prompt to settle it.",
            )
        return None

    def _after_padding(self, before: Text) -> Finding | None:
        logits = before.row.call.logits
        if logits is None or logits.shape[1] > 1 or before.length < len(before.row.ids) or before.row.is_real[-1]:
            return None
        cause = "The call before was padded on the right, and the graph returns only the last row, which is padding."
        return Finding.of(PADDED_POSITION.id, cause, "padding on the right", "padding on the left")

    def _misbuilt(self, rows: Sequence[Row]) -> Finding | None:
        """Call after call, the text gains one new token, and is not the text before with that token at its end."""
        texts, tokenizer = [row.ids.tolist() for row in rows], self.spec.tokenizer
        if len(rows) <= _MIN_HABIT or any(row.is_step for row in rows[1:]):
            return None
        gains = [Counter(new) - Counter(old) for old, new in pairwise(texts)]
        constant = reduce(operator.and_, gains)
        tokens = [list(gain - constant) for gain in gains]
        loses = any(Counter(old) - Counter(new) for old, new in pairwise(texts))
        if loses or any(len(each) != 1 for each in tokens):
            return None
        ((token,), *_), extra = tokens, list(constant.elements())
        if extra:  # A list that is scored item by item grows so too, but its items are not the model's choice.
            logits = self.replay.logits_after(rows[0].end)
            if logits is None or not ((fit := logits.fit(token)).is_top or _is_likely(fit, logits)):
                return None
            cause = f"Each new token is added to the text together with {quoted(tokenizer, extra)}."
        elif gains[0][token] > 1:
            cause = "Each new token is added to the text twice or more."
        else:
            cause = "Each call holds the ids of the call before and one more, but does not begin with them."
        return Finding(
            cause,
            actual=listed(texts[1]),
            expected=listed([*texts[0], token]),
            read=f"{quoted(tokenizer, texts[-1])} by call {rows[-1].call.number}",
            fix="Append each chosen id once, at the end of the ids, and do not encode any text again.",
        )

    def _added_text(self, row: Row, before: Text) -> Finding | None:
        """Several tokens at once may be more of a prompt, a draft or a turn. Or they may not belong to this text."""
        text, added, tokenizer = before.ids.tolist(), list(row.added), self.spec.tokenizer
        if len(added) < 2:
            return None
        logits = self.replay.logits_after(before)
        first, last = (Fit() if logits is None else logits.fit(token) for token in (added[0], added[-1]))
        is_overlap = text[1 - len(added) :] == added[:-1] and not first.is_top and (len(added) > 2 or last.tail > 0.1)
        if len(set(added)) > 1 and ((len(text) > 1 and added[: len(text)] == text) or is_overlap):
            count = min(len(text), len(added) - is_overlap)
            cause = f"The text already ends in the first {count} of the {len(added)} tokens added."
            found = Finding.of(TEXT_FED_AGAIN.id, cause, f"input_ids {listed(added)}", listed(added[count:]))
            return replace(found, read=quoted(tokenizer, row.ids.tolist()))
        if logits is None:
            return None
        read = quoted(tokenizer, row.ids.tolist())
        if not before.row.has_stepped:
            if not first.is_top and any(text[-count:] == added[:count] for count in range(1, _RETOKENISED + 1)):
                cause = f"Call {row.call.number} begins with what the call before ended in, to make {read}."
                causes = "its chunks overlap, or guesses that were rejected stay in the cache"
                self.outcome.add_doubt("overlap", f"{cause} If that is not the text, {causes}.")
            return None
        is_chosen = first.is_top or (_is_likely(first, logits) and not self.steps.is_greedy)
        has_turn = tokenizer is not None and any(map(tokenizer.is_special, added)) and is_templated(tokenizer, text)
        if tokenizer and has_turn and is_rendered(tokenizer, tokenizer.decode(row.ids.tolist())):
            unfed = "" if is_chosen else f" The likeliest token, {labelled(tokenizer, first.top)}, was not fed first."
            self.outcome.add_note("turn", f"Call {row.call.number} adds a turn, to make {read}.{unfed}")
            return None
        is_request = self.spec.opens_a_prompt(added)
        if is_chosen and not (is_request or has_turn):
            self.outcome.add_note("added", f"Call {row.call.number} adds several tokens to a text, to make {read}.")
            return None
        cause = f"Call {row.call.number} adds {plural(len(added), 'token')} to the text that was being written"
        start = "Start each request with an empty cache" if row.parent else "Keep the ids, and never encode them again"
        fix = f"{start}. To go on with one text, first feed the token chosen last."
        if is_request:
            cause += ", and they open a prompt of their own."
        elif is_chosen:
            cause += ", and the result is not what the chat template makes."
            fix = "Render the whole conversation with the template, and feed the part that the cache lacks."
        else:
            cause += f". That text's next token, most likely {labelled(tokenizer, first.top)}, was never fed."
        is_forced = not is_chosen and (self.steps.is_greedy or first.tail < _UNLIKELY)
        if not is_request and (self.spec.may_force or not is_forced):
            self.outcome.add_doubt("added", f"{cause} So the model read {read}. If that is not meant: {fix}")
            return None
        name = self.replay.layout.name if row.parent and self.replay.layout else None
        actual = f"{listed(added)} after {plural(len(text), 'token')}"
        return Finding(cause, input_name=name, actual=actual, expected="a text of its own", read=read, fix=fix)

    def _changed_text(self, row: Row, previous: Row) -> Finding | None:
        """A loop with no cache feeds its whole text at each step, so each should begin with the one before."""
        old, new, tokenizer = previous.ids.tolist(), row.ids.tolist(), self.spec.tokenizer
        if previous.parent or previous.is_continued or len(set(new)) < 2 or len(new) < 3:
            return None
        if new in (old, previous.root.ids.tolist()):  # A retry, or the same prompt once more
            return None
        shared, read = common_length(old, new), quoted(tokenizer, new)
        if len(new) <= len(old) and old[1 - len(new) :] == new[:-1]:
            cause = f"Call {row.call.number} leaves out {plural(len(old) + 1 - len(new), 'token')} at the text's start."
            if len(new) < _FULL_CONTEXT and len(new) % _ROUND_CONTEXT and not row.call.graph.fixed_length:
                expected = f"all {len(old) + 1:,} tokens"
                fix = "Feed the whole text, or cut it to a window as long as the model's context."
                return Finding(cause, actual=listed(new), expected=expected, read=read, fix=fix)
            self.outcome.add_note("cut", f"{cause} That is right if the model's context is full.")
        elif previous.has_stepped and max(2, max(len(old), len(new) - 2) - _RETOKENISED) <= shared < len(new):
            if not (tokenizer and tokenizer.decode(new).startswith(tokenizer.decode(old))):
                cause = f"Call {row.call.number} changes the end of the text from {quoted(tokenizer, old)} to {read}."
                self.outcome.add_doubt("changed", f"{cause} Append each chosen id, and do not encode the text again.")
        else:
            return None
        row.has_stepped = True  # It is no prompt.
        return None

    def _doubt_lost_chunk(self, row: Row, previous: Row) -> None:
        """A text that nothing continues is a warm-up, unless the next text reads like the rest of it."""
        if previous.is_continued or previous.has_stepped or len(row.added) < 2 or row.has_stepped:
            return
        logits = self.replay.logits_after(previous.end)
        if logits is not None and row.added[0] != previous.ids[0] and _is_likely(logits.fit(row.added[0]), logits):
            texts = (quoted(self.spec.tokenizer, each.ids.tolist()) for each in (row, previous))
            self.outcome.add_doubt(
                "chunk",
                f"Call {row.call.number} starts {' on an empty cache, and nothing goes on from '.join(texts)}. "
                "If those are chunks of one prompt, it is cache-not-updated.",
            )

    def repeated_call(self, calls: Sequence[Sequence[Row]]) -> Finding | None:
        """Call after call has the same texts. If another text does get written, those are a warm-up or a timing run."""
        rows = [each[0] for each in calls]
        row = next((row.repeats[0] for row in rows if all(len(each.repeats) >= _STUCK for each in row.batch)), None)
        if row is None or row.repeats[-1].is_continued:
            return None
        if any(each.is_step and each.is_continued and each.root is not row.root for each in rows):
            return None
        found = Finding(
            "Call after call reads the same text, so the model writes one token again and again.",
            call=row.call.number,
            input_name=row.call.name_of("input_ids"),
            actual=listed(row.call.ids[0].tolist()),
            expected="the token that was chosen, with the text before it or its cache",
            read=quoted(self.spec.tokenizer, row.ids.tolist()),
            fix="Append each chosen token to the ids, or feed it with the cache that the call before returned.",
        )
        if not (row.parent and self.replay.layout):
            return found
        name, actual = self.replay.layout.name, f"{found.actual} with the past of the call before"
        return replace(found, id=CACHE_NOT_UPDATED.id, input_name=name, actual=actual, fix=CACHE_NOT_UPDATED.fix)


def _is_likely(fit: Fit, logits: Logits) -> bool:
    """Whether a sampler might well draw the token, and not because it might draw any."""
    return fit.tail > 0.1 and fit.prob * logits.size > 10
