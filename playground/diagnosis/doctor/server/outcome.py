"""When a probe's draws settle what the server does with a setting, and how to say it."""

from collections.abc import Callable

import numpy as np

from playground.diagnosis.doctor.server.likelihood import LikelihoodTest
from playground.diagnosis.doctor.server.probes import SettingProbe
from playground.diagnosis.doctor.server.report import (
    NOT_TESTABLE,
    ODDS_AGAINST_NEAR_MISS,
    ODDS_TO_ACCUSE,
    ODDS_TO_CLEAR,
)
from playground.sampling.formatting import plural
from playground.sampling.maths import Mask


def _members(probe: SettingProbe, outcome: str) -> Mask:
    return np.array([account.outcome == outcome for account in probe.accounts])


def settled_outcome(probe: SettingProbe, test: LikelihoodTest) -> str | None:
    """An outcome stands when the draws fit it and have ruled out every other. None asks for more draws."""
    refuted, near_miss = test.refuted(ODDS_TO_ACCUSE), _members(probe, "applied wrongly")
    honoured = _members(probe, "honoured")
    if refuted[~near_miss].all():
        return "applied wrongly" if honoured.any() else NOT_TESTABLE
    for outcome in ("honoured", "ignored", "before", "after"):
        own = _members(probe, outcome)
        if not (own & ~refuted & (test.impossible == 0)).any():
            continue
        beaten = np.where(near_miss, test.beaten_by(own, ODDS_AGAINST_NEAR_MISS), test.beaten_by(own, ODDS_TO_CLEAR))
        if (own | np.where(honoured, refuted, beaten)).all():
            return outcome
    return None


def describe(outcome: str | None, probe: SettingProbe, test: LikelihoodTest, field: Callable[[str], str]) -> str:
    """`field` gives a setting's name in the server's requests."""
    texts = (" and ".join(f"{field(name)} {value:g}" for name, value in each.items()) for each in probe.requests)
    sent = ", then ".join(dict.fromkeys(texts))
    draws, honoured = plural(test.draws, "draw"), _members(probe, "honoured")
    count = int(test.impossible[honoured].min()) if honoured.any() else 0
    impossible = f" {count} of them cannot happen if it is honoured." if count else ""
    match outcome:
        case "honoured" if probe.rivals:
            return f"{draws} fit {sent}, and not {probe.rivals}."
        case "honoured":
            return f"In {draws} with {sent}, repeats lost their lead. Its strength cannot be read from probabilities."
        case "ignored":
            return f"{draws} with {sent} fit a sampler that does not read it.{impossible}"
        case "applied wrongly":
            return f"{draws} with {sent} fit neither that nor ignoring it.{impossible}"
        case "before" | "after":
            return f"Temperature comes {outcome} the cut, in {draws} with {sent}."
        case None if honoured.any() and test.refuted(ODDS_TO_ACCUSE)[honoured].all():
            return f"They do not fit {sent}, but it may be ignored or applied wrongly."
        case None:
            return "A larger --budget may."
    return f"{draws} with {sent} fit neither order."
