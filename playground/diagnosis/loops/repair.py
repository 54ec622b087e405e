"""The experiment that finds which inputs of a faulty call change its logits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from playground.diagnosis.loops.calls import Call
from playground.diagnosis.loops.faulty_call import FaultyCall
from playground.diagnosis.loops.replay import effect
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.models.encoder_decoder.sessions import CROSS_CACHE
from playground.models.runtime.session import Array


def odd_inputs(call: Call, right: Mapping[str, Array]) -> list[str]:
    """The inputs, the cache apart, whose values are not a right loop's."""
    fed = call.inputs
    return [
        name
        for name in (*call.graph.roles, *(name for name in call.source_names if name in right))
        if name not in fed or fed[name].dtype != right[name].dtype or not np.array_equal(fed[name], right[name])
    ]


def find_causes(faulty: FaultyCall) -> list[Finding]:
    call, distance = faulty.call, effect(faulty.rows, faulty.call, faulty.result.call)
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
    call, replay, odd = faulty.call, faulty.replay, odd_inputs(faulty.call, faulty.right)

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
        if names and effect(faulty.rows, faulty.result.call, with_own(names)):
            yield faulty.on_input(next((name for name in names if name not in call.inputs), names[0]))
