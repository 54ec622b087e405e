"""The probes that name bugs, in the order sent. A group's cases are explained together, by one set of bugs.

The cases are chosen so that a bug moves a lot of probability, which draws can show, and so that a bug in a penalty
changes the best token, which even a sampler that takes the argmax shows.
"""

from dataclasses import dataclass
from typing import Literal

from playground.diagnosis.doctor.case import PENALTIES, Case, case
from playground.lazy import lazy
from playground.lessons.pitfalls import SAMPLER_BUGS
from playground.sampling import STAGES


@dataclass(frozen=True, eq=False)
class ProbeGroup:
    name: str
    #: common: the first test of one setting, which later groups rely on. rare: the same, but a sampler may ignore it.
    #: edge: an extreme value or a combination. sweep: the same, from `sweep.py`, with fewer draws.
    #: convention: correct samplers differ here, so it only tells engines apart.
    role: Literal["common", "rare", "edge", "sweep", "convention"]
    cases: tuple[Case, ...]
    #: A name that it shares with similar groups, which a pitfall's `revealed_by` then has in place of `name`.
    kind: str | None = None

    @lazy
    def reveals(self) -> list[str]:
        """The pitfalls that it may be the first to show, in the order in which to try them."""
        revealed = (bug for bug in SAMPLER_BUGS.values() if (self.kind or self.name) in bug.revealed_by)
        return [bug.id for bug in sorted(revealed, key=lambda bug: bug.search_rank)]

    @lazy
    def new_settings(self) -> set[str]:
        """The setting that it is the first to test: one that tunes a stage, or else the stage itself."""
        names = {name for each in self.cases for name in each.sent_settings if self.role in ("common", "rare")}
        return names.difference(STAGES) or names


# Probabilities 0.09, 0.32, 0.03, 0.19, 0.15, 0.05, 0.12, 0.04. Neither end is the best, the worst or a last survivor.
_GENTLE = (0.25, 1.5, -0.75, 1, 0.75, -0.25, 0.5, -0.5)
# Probabilities 0.08, 0.60, 0.01, 0.22, 0.05, 0.03.
_STEEP = (1, 3, -1, 2, 0.5, 0)
# Probabilities 0.33, 0.42, 0.25. So few tokens that a cut still shows after a second softmax.
_CLOSE = (0, 0.25, -0.25)

_REPEAT = (0, 2, 4, 1, 5, 0, 2, 4)


def _counted(name: str) -> tuple[Case, ...]:
    cases = [((1.5, 2, 0.25), [1]), ((-1.5, -1, -3), [1]), ((2, 3, 1.25, -1), [1, 1, 3]), ((5, 3, 2.5), [0, 0, 0, 2])]
    return tuple(case(logits, history, 0, **{name: 1.25}) for logits, history in cases)


PLAIN = ProbeGroup("softmax", "common", (case((4, 2, 0)), case(_STEEP), case((-10, -1))))

PROBE_GROUPS = (
    ProbeGroup(
        "large and small logits", "edge", tuple(case((best - 2, best, best - 3)) for best in (16, -110, 112, 802, -800))
    ),
    ProbeGroup(
        "temperature",
        "common",
        (
            case((1, 0), temperature=0.5),
            case((0, 10), temperature=4),
            case((4, 0), temperature=0.5),
            case(_GENTLE, temperature=0.375),
        ),
    ),
    ProbeGroup("temperature 0", "edge", (case((1, 2, 0.5), temperature=0), case((-2, -1, -3), temperature=0))),
    ProbeGroup("temperature near 0", "edge", (case((98, 100, 97), temperature=0.001), case(_CLOSE, temperature=0.001))),
    ProbeGroup(
        "top-k",
        "common",
        (case(_GENTLE, top_k=2), case(_GENTLE, top_k=3), case(_STEEP, top_k=4), case(_CLOSE, top_k=2)),
    ),
    ProbeGroup(
        "top-p",
        "common",
        (
            case((4, 2, 0), top_p=0.95),
            case(_GENTLE, top_p=0.6),
            case(_GENTLE, top_p=0.4),
            case(_STEEP, top_p=0.93),
            case((0, 0.25), top_p=0.9),
            case((0, 2), top_p=0.95),
        ),
    ),
    ProbeGroup("min-p", "common", (case(_GENTLE, min_p=0.42), case(_STEEP, min_p=0.2))),
    ProbeGroup(
        "repetition penalty",
        "common",
        (
            case((3, 2, 0), [0, 2], repetition_penalty=2),
            case((3, 2), [0], repetition_penalty=2),
            case((3, 2.75), [0], repetition_penalty=2),
            case((-2, -1.5), [1], repetition_penalty=2),
            case((4, 2), [0, 0, 0], repetition_penalty=1.5),
            case((-1, -2.5, -2), [2, 0, 0, 0], repetition_penalty=1.5),
        ),
    ),
    ProbeGroup("frequency penalty", "common", _counted("frequency_penalty")),
    ProbeGroup("presence penalty", "common", _counted("presence_penalty")),
    ProbeGroup("typical-p", "rare", (case(_GENTLE, typical_p=0.4), case(_STEEP, typical_p=0.7))),
    ProbeGroup("epsilon cutoff", "rare", (case(_GENTLE, epsilon_cutoff=0.1),)),
    ProbeGroup("eta cutoff", "rare", (case(_GENTLE, eta_cutoff=0.4),)),
    ProbeGroup("top-n-sigma", "rare", (case(_GENTLE, top_n_sigma=1.1),)),
    ProbeGroup("XTC", "rare", (case(_GENTLE, xtc_probability=1),)),
    ProbeGroup("XTC threshold", "rare", (case(_GENTLE, xtc_probability=1, xtc_threshold=0.17),)),
    ProbeGroup("DRY", "rare", (case(_STEEP, _REPEAT, dry_multiplier=1.5),)),
    ProbeGroup("DRY base", "rare", (case(_STEEP, _REPEAT, dry_multiplier=0.5, dry_base=4),)),
    ProbeGroup("DRY allowed length", "rare", (case(_STEEP, _REPEAT, dry_multiplier=0.8, dry_allowed_length=1),)),
    ProbeGroup("DRY window", "rare", (case(_STEEP, _REPEAT, dry_multiplier=1.5, dry_penalty_last_n=7),)),
    ProbeGroup("no-repeat n-gram", "rare", (case(_STEEP, [0, 1, 2, 3, 0], no_repeat_ngram_size=2),)),
    ProbeGroup("logit bias", "rare", (case(_STEEP, logit_bias={1: -2.5, 4: 2}),)),
    ProbeGroup(
        "top-k with top-p",
        "edge",
        (
            case(_GENTLE, top_k=2, top_p=0.55),
            case(_GENTLE, top_k=4, top_p=0.6),
            case(_GENTLE, top_k=5, top_p=0.7),
            case(_CLOSE, top_k=2, top_p=0.5),
        ),
    ),
    ProbeGroup("temperature with top-k", "edge", (case(_GENTLE, temperature=0.5, top_k=3),)),
    ProbeGroup(
        "order of temperature and top-p",
        "edge",
        (case((3, 2, 1), temperature=0.5, top_p=0.8), case(_STEEP, temperature=2, top_p=0.76)),
    ),
    ProbeGroup("order of temperature and min-p", "edge", (case(_STEEP, temperature=2, min_p=0.32),)),
    ProbeGroup("order of min-p and top-p", "edge", (case(_GENTLE, min_p=0.42, top_p=0.72),)),
    ProbeGroup("order of typical-p and top-p", "edge", (case(_GENTLE, typical_p=0.4, top_p=0.6),)),
    ProbeGroup("ties at top-k", "edge", (case((1, 2, 1, -1, 1), top_k=2), case((2, 0, 2, 1), top_k=2))),
    ProbeGroup("top-p met exactly", "convention", (case((0, 0), top_p=0.5),)),
    ProbeGroup("a temperature below 0.01", "convention", (case((0, 0.01), temperature=0.0025),)),
    ProbeGroup(
        "how far back the penalties look",
        "edge",
        tuple(case((3, 2.5, 2, -4), [0, *[3] * 9, 1, *[3] * 59], **{name: 2}) for name in PENALTIES),
    ),
    ProbeGroup(
        "penalty window",
        "rare",
        tuple(case((3, 2.5, 2), [0, 1, 2], penalty_window=2, **{name: 2}) for name in PENALTIES),
    ),
    ProbeGroup("repetition in the prompt", "edge", (case((3, 2.5, 2), [0, 1], 1, repetition_penalty=2),)),
    ProbeGroup("frequency in the prompt", "edge", (case((4, 3.5, 2.5), [0, 1], 1, frequency_penalty=2),)),
    ProbeGroup("presence in the prompt", "edge", (case((4, 3.5, 2.5), [0, 1], 1, presence_penalty=2),)),
)
