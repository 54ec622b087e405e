"""The experiments on a watched loop: replay each call rightly, and where the outcome differs, try each input."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from playground.diagnosis.loops.calls import Call
from playground.diagnosis.loops.choices import ChoiceChecks
from playground.diagnosis.loops.encoder_calls import EncoderCall, check_encoder
from playground.diagnosis.loops.faulty_call import FaultyCall
from playground.diagnosis.loops.fed_ids import IdChecks
from playground.diagnosis.loops.loop_spec import LoopSpec
from playground.diagnosis.loops.replay import Replay, effect
from playground.diagnosis.loops.report import Outcome
from playground.diagnosis.loops.sketches import CacheLayout
from playground.diagnosis.loops.sources import Sources
from playground.diagnosis.loops.steps import Steps
from playground.diagnosis.loops.texts import Row, Texts
from playground.diagnosis.loops.watched_prompts import check_prompts, check_starts, missing_prompt
from playground.diagnosis.report import Finding, listed
from playground.diagnosis.token_text import own_repetition
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION
from playground.models.encoder_decoder.sessions import CROSS_CACHE, MASK
from playground.models.runtime.session import Array

_CHECKED_ROLES = {"attention_mask": "the attention mask", "position_ids": "position ids"}


class Examination:
    def __init__(
        self,
        calls: Sequence[Call],
        encoded: Sequence[EncoderCall],
        layout: CacheLayout | None,
        spec: LoopSpec,
        outcome: Outcome,
    ) -> None:
        outcome.has_source = bool(encoded) or any(call.source_names for call in calls)
        self._encoded, self._source_spec = encoded, spec
        spec = replace(spec, given=[]) if outcome.has_source else spec  # The prompts are then the encoder's.
        self._spec, self._outcome, self._sources = spec, outcome, Sources(encoded, spec.tokenizer)
        self._texts = Texts(_after_warm_up(calls), spec.tokenizer, [ids for _, ids in spec.prompts])
        self._replay = Replay(layout, self._texts.rows, self._sources)
        self._steps = Steps(self._replay, spec)
        self._id_checks = IdChecks(spec, self._replay, self._steps, outcome)
        #: The right call has the loop's padding, so whether the graph honours it is tried apart, once for each kind.
        rows = [row for rows in self._texts.rows for row in rows if row.is_real[-1] and not row.call.error]
        self._left_padded = next((row for row in rows if not (row.parent or row.is_real[0])), None)
        self._with_gap = next((row for row in rows if row.root.is_real[0] and not row.past_mask.all()), None)

    def run(self) -> None:
        outcome, is_after_fault = self._outcome, False
        replayed: list[Row] = []
        for at, rows in enumerate(self._texts.rows):
            # What follows a faulty call is wrong because of it, and proves nothing more until a new text starts.
            is_after_fault &= any(row.before for row in rows) or rows[0].call.ids.shape[1] == 1
            is_known = all(self._replay.has(call) for row in rows for call in row.earlier_calls)
            if is_after_fault or not is_known:
                continue
            try:
                findings = self._examine(at, rows)
            except PlaygroundError as error:
                outcome.add_doubt("replay", f"Call {rows[0].call.number} could not be checked. {error}")
                continue
            is_after_fault = bool(findings)
            for finding in findings:
                outcome.add_bug(finding)
            if self._replay.has(rows[0].call):
                replayed += [row for row in rows if not row.is_retried]
        ChoiceChecks(self._steps, self._spec, self._replay.layout, outcome).run()
        if not outcome.bugs and (stuck := self._id_checks.repeated_call(self._texts.rows)):
            outcome.add_bug(stuck)
        if outcome.has_source:
            check_encoder(self._encoded, self._source_spec, outcome)
            check_starts(self._spec.tokenizer, replayed, outcome)
            self._sources.conclude(self._texts.rows, outcome)
        else:
            check_prompts(self._spec, replayed, outcome)
        if not self._steps.padding:  # Otherwise what repeats may be the padding after a text.
            repetitions = (own_repetition(self._spec.tokenizer, ids, self._steps.is_greedy) for ids in outcome.written)
            outcome.repetition = next(filter(None, repetitions), None)
        if not any(row.before for row in replayed):
            outcome.checked.clear()
            if not outcome.bugs and not outcome.doubts:
                outcome.add_doubt("idle", f"No call went on from an earlier one. {self._idle_advice(replayed)}")

    def _idle_advice(self, replayed: Sequence[Row]) -> str:
        logits, tokenizer = self._replay.logits_after(replayed[-1].end if replayed else None), self._spec.tokenizer
        if tokenizer and logits and logits.top == tokenizer.eos_id:
            return "The model's likeliest first token is the end token, so check what it read: pass prompt= to watch."
        return "Write a few tokens before asking for a report, and add each to the text."

    def _examine(self, at: int, rows: list[Row]) -> list[Finding]:
        call, replay, calls = rows[0].call, self._replay, self._texts.rows
        if any(row.is_foreign for row in rows):
            raise PlaygroundError(
                "Its past was returned by no watched call. If another session made it, watch that one too: "
                "watch(later, shared_with=first)."
            )
        mistake = self._sources.mistake(rows[0]) or self._id_checks.mistake(rows, calls[at + 1 : at + 4])
        if mistake and (mistake.id or not call.error or not mistake.read):  # Otherwise the refusal says more.
            return [mistake]
        right = replay.right_feeds(rows)
        if call.logits is None and not (call.present or call.error) and (call.cached or _odd_inputs(call, right)):
            raise PlaygroundError("It asks for neither the logits nor the cache, so its inputs' effect cannot be seen.")
        result = replay.run(call, right)
        if effect(rows, call, result.call):
            if effect(rows, result.call, replay.attempt(call, right)):
                raise PlaygroundError("The graph gives other logits each time. Export the model with dropout off.")
            faulty = FaultyCall(rows, right, result.call, replay, self._texts, self._spec.tokenizer)
            return missing_prompt(self._spec, rows) or _find_causes(faulty)
        if not np.isfinite(result.logits[[row.is_real[-1] for row in rows], -1].max(axis=-1)).all():
            raise PlaygroundError("Its logits hold NaN or +inf even with the right inputs, so look at the model.")
        steps = [row for row in rows if len(row.added) == 1 and not row.is_retried]
        steps = [row for row in steps if not self._spec.is_within(row.ids.tolist())]
        for row in steps:
            self._steps.add(row)
        replay.keep(at, call, result)
        for row in (row for row in steps if row.is_draft):
            self._steps.add_guesses(row)
        self._record_pass(rows, right)
        if self._with_gap in rows:
            self._try_gap(self._with_gap)
        return self._try_left_padding(self._left_padded) if self._left_padded in rows else []

    def _record_pass(self, rows: list[Row], right: Mapping[str, Array]) -> None:
        call, outcome = rows[0].call, self._outcome
        outcome.checked |= {_CHECKED_ROLES[role] for role in call.graph.roles.values() if role in _CHECKED_ROLES}
        if any(row.parent for row in rows):
            outcome.checked.add("the cache")
        if first := max(self._replay.first_positions[row] for row in rows):
            outcome.add_note(
                "shift",
                f"In call {call.number} a text starts at position {first}. This model reads only the distances between "
                "positions, so that is harmless here. One with learned positions, such as GPT-2, needs 0.",
            )
        if call.past and call.past.is_rounded and not (call.present and call.present.is_rounded):
            outcome.add_note("rounded", "The loop rounds its cache to float16, which changes the logits slightly.")
        if MASK in call.source_names and self._encoded:
            outcome.checked.add("the source's mask")
        for name in (name for name in _odd_inputs(call, right) if name in call.graph.roles):
            fed, usual = (listed(values[name].ravel().tolist()) for values in (call.inputs, right))
            outcome.add_note(name, f"Call {call.number} has {name} {fed}, not {usual}. That has no effect here.")

    def _try_gap(self, row: Row) -> None:
        """Only a doubt, since a quantised graph gives other logits for any other batch."""
        if row.call.positions is None and row.call.mask is not None and self._replay.differs_alone(row):
            self._outcome.add_doubt(
                "gap",
                f"Sequence {row.index} of call {row.call.number} gives other logits when it is fed alone. Unless this "
                "graph is quantised, it counts the hidden slots of the past, as it takes no position ids.",
            )

    def _try_left_padding(self, row: Row) -> list[Finding]:
        if not (distance := self._replay.padding_effect(row)):
            return []
        cause = "This graph cannot take padding on the left: the text gives other logits when it is fed alone."
        fix = "Run texts of different lengths one at a time, or export a graph that honours the mask and position ids."
        found = Finding.of(PADDED_POSITION.id, cause, listed(row.call.ids[row.index].tolist()), "no padding", fix=fix)
        symptom = f"the padding moves the logits by {distance:.3g} (root mean square)"
        return [replace(found, call=row.call.number, input_name=row.call.name_of("attention_mask"), symptom=symptom)]


def _odd_inputs(call: Call, right: Mapping[str, Array]) -> list[str]:
    """The inputs, the cache apart, whose values are not a right loop's."""
    fed = call.inputs
    return [
        name
        for name in (*call.graph.roles, *(name for name in call.source_names if name in right))
        if name not in fed or fed[name].dtype != right[name].dtype or not np.array_equal(fed[name], right[name])
    ]


def _find_causes(faulty: FaultyCall) -> list[Finding]:
    call, distance = faulty.call, effect(faulty.rows, faulty.call, faulty.result)
    found = [unfed] if (unfed := faulty.unfed_tokens()) else list(_by_input(faulty))
    if call.error:
        symptom = f"onnxruntime refused the call, and runs it with the right inputs: {call.error}"
    elif call.logits is not None and not np.isfinite(call.logits.max()):
        symptom = "the logits are NaN or infinite, and finite with the right inputs"
    else:
        symptom = f"the outputs differ from those of the right inputs by {distance:.3g} (root mean square)"
    found = found or [Finding("The call fails, though its inputs are right. Check the names that it passes.")]
    return [replace(finding, call=call.number, symptom=symptom) for finding in found]


def _by_input(faulty: FaultyCall) -> Iterator[Finding]:
    """Each odd input goes into the right call alone. If all of them together do not give the loop's outcome, the
    past is at fault too. That needs no copy of the loop's cache."""
    call, replay, odd = faulty.call, faulty.replay, _odd_inputs(faulty.call, faulty.right)

    def with_own(names: Sequence[str]) -> Call:
        right = {name: value for name, value in faulty.right.items() if name not in names}
        return replay.attempt(call, right | {name: call.inputs[name] for name in names if name in call.inputs})

    is_unexplained = bool(effect(faulty.rows, call, with_own(odd)))
    if is_unexplained and not (call.error or call.cached or faulty.has_other_width):
        raise PlaygroundError("The same inputs give other logits when they are run again, without its run options.")
    if replay.layout and call.past and (is_unexplained or (call.error and faulty.has_other_width)):
        yield from filter(None, [faulty.on_past(replay.layout, call.past)])
        if faulty.has_other_width and faulty.mask_excess == 0:  # Such a mask only follows from the past that was fed.
            odd = [name for name in odd if name != call.name_of("attention_mask")]
    cross = [name for name in odd if CROSS_CACHE.fullmatch(name)]  # These are tried together.
    for names in (cross, *([name] for name in odd if name not in cross)):
        if names and effect(faulty.rows, faulty.result, with_own(names)):
            yield faulty.on_input(next((name for name in names if name not in call.inputs), names[0]))


def _after_warm_up(calls: Sequence[Call]) -> Sequence[Call]:
    """Calls on dummy ids may have any other inputs, if the first real text then starts afresh."""
    dummies = len(list(takewhile(lambda call: (call.ids == calls[0].ids.flat[0]).all() and not call.error, calls)))
    rest = calls[dummies:]
    is_fresh = bool(rest) and rest[0].ids.shape[1] > 1 and not (rest[0].past and rest[0].past.slots.any())
    return rest if is_fresh and rest[0].ids.flat[0] != calls[0].ids.flat[0] else calls
