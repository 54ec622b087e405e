"""A penalty on a server that lists probabilities after its penalties, as SGLang does.

Its greedy draws always fit such lists. So one prompt is sent with and without the penalty, and the lists are compared
for as long as the two texts agree.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from playground.diagnosis.doctor.server.endpoint import Completion
from playground.diagnosis.doctor.server.observations import Observations, is_plain, list_difference, same_tokens
from playground.diagnosis.doctor.server.probes import SettingProbe
from playground.diagnosis.doctor.server.report import NOT_TESTABLE, SettingResult
from playground.sampling.formatting import plural

#: A log-probability may move by this much between equal requests. It is half the distance to the nearest near miss.
_NOISE = 0.25
#: How many listed repeats must contradict a hypothesis to rule it out.
_ENOUGH = 3


def check_listed_penalty(
    probe: SettingProbe, pairs: Iterable[tuple[Completion, Completion]], listed: int
) -> SettingResult | None:
    """Each pair is one prompt's greedy text without the penalty, and with it. No more are taken than it needs.

    None if the penalty does not move the lists, so that the draws can be held to them as usual.
    """
    repeats: list[tuple[int, float]] = []
    for plain, penalised in pairs:
        repeats += _falls(plain, penalised, with_dropped=not probe.rivals)
        counts, falls = np.array(repeats).reshape(-1, 2).T
        if len(repeats) >= _ENOUGH and np.abs(falls).max() < _NOISE and list_difference(plain, penalised) < 2 * _NOISE:
            return None
        if (np.abs(falls) > _NOISE).any() and Observations.of(penalised, listed).passed_over.any():
            return SettingResult(NOT_TESTABLE, "It moves the listed probabilities, and the draws do not follow them.")
        misfits = []
        for _, (guess,) in probe.hypotheses:
            expected = guess.frequency_penalty * counts + guess.presence_penalty
            is_off = falls < _NOISE if guess.repetition_penalty != 1 else np.abs(falls - expected) > _NOISE
            misfits.append(int(is_off.sum()))
        own, *rivals = misfits
        seen = f"The server lists probabilities after its penalties. Those of {plural(len(repeats), 'repeated token')}"
        if own <= len(repeats) // 10 and min(rivals) >= own + _ENOUGH:
            how = f"by the right amount, and not as for {probe.rivals}" if probe.rivals else "behind the others"
            return SettingResult("honoured", f"{seen} fell {how}.", len(repeats))
        if own >= 3 * _ENOUGH and own > len(repeats) // 5:
            return SettingResult("applied wrongly", f"{seen} moved, {own} of them not as they should.", len(repeats))
    return SettingResult(NOT_TESTABLE, f"{plural(len(repeats), 'listed repeat')} did not settle it.", len(repeats))


def _falls(plain: Completion, penalised: Completion, with_dropped: bool) -> Iterator[tuple[int, float]]:
    """For each repeat in both lists: how often it was written, and how far it fell behind the tokens that are new.

    `with_dropped` adds those that fell far, off the list, with the least that they can have fallen.
    """
    written: Counter[bytes | None] = Counter()
    for before, after in zip(plain.positions[: same_tokens(plain, penalised) + 1], penalised.positions, strict=False):
        now = {each.piece: each.logprob for each in reversed(after.top)}
        if with_dropped and after.top:
            last = after.top[-1].logprob
            now = {each.piece: last for each in before.top[:5] if written[each.piece]} | now
        falls = {
            each.piece: each.logprob - now[each.piece]
            for each in reversed(before.top)
            if each.piece in now and each.piece and is_plain(each.piece) and each.piece not in plain.context
        }
        if new := [fall for piece, fall in falls.items() if not written[piece]]:
            shift = float(np.median(new))
            yield from ((written[piece], fall - shift) for piece, fall in falls.items() if written[piece])
        written[before.token.piece] += 1
