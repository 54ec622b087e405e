"""The probes that name bugs, in the order sent. A topic's cases are explained together, by one set of bugs.

The cases are chosen so that a bug moves a lot of probability, which draws can show, and so that a bug in a penalty
changes the best token, which even a sampler that takes the argmax shows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from playground.diagnosis.doctor.case import Case
from playground.sampling import STAGES, Settings


@dataclass(frozen=True, eq=False)
class Topic:
    name: str
    #: basic: one setting, which later topics rely on. rare: the same, but a sampler may ignore it.
    #: further: an edge or a combination. sweep: the same, from `sweep.py`, with fewer draws.
    #: hairline: correct samplers differ here, so it only tells engines apart.
    role: Literal["basic", "rare", "further", "sweep", "hairline"]
    cases: tuple[Case, ...]
    #: The pitfalls that it may be the first to show.
    reveals: tuple[str, ...] = ()

    @property
    def settings(self) -> frozenset[str]:
        return frozenset(name for case in self.cases for name in case.settings.to_dict())

    @property
    def own_settings(self) -> frozenset[str]:
        """The setting that it is the first to test: one that tunes a stage, or else the stage itself."""
        if self.role not in ("basic", "rare"):
            return frozenset()
        return self.settings.difference(STAGES) or self.settings


def case(logits: Sequence[float], history: Sequence[int] = (), prompt_length: int = 0, **settings: Any) -> Case:
    return Case(np.array(logits, dtype=np.float64), Settings(**settings), tuple(history), prompt_length)


# Probabilities 0.09, 0.32, 0.03, 0.19, 0.15, 0.05, 0.12, 0.04. Neither end is the best, the worst or a last survivor.
_GENTLE = (0.25, 1.5, -0.75, 1, 0.75, -0.25, 0.5, -0.5)
# Probabilities 0.08, 0.60, 0.01, 0.22, 0.05, 0.03.
_STEEP = (1, 3, -1, 2, 0.5, 0)
# Probabilities 0.33, 0.42, 0.25. So few tokens that a cut still shows after a second softmax.
_CLOSE = (0, 0.25, -0.25)
# A long tail under the same head, as a real model has.
WIDE = [round(3 - 1.1 * float(np.log(1 + (token * 7 + 150) % 299)), 4) for token in range(299)]

_REPEAT = (0, 2, 4, 1, 5, 0, 2, 4)
_PENALTIES = ("repetition_penalty", "frequency_penalty", "presence_penalty")

_SORTED = "sorted-index"
_ARGMAX, _FALLS, _LOST = "argmax-after-top-k", "draw-falls-through", "history-lost"
# Behind an argmax it shows only in what the penalties do.
_TWICE = "double-softmax"


def _counted(name: str) -> tuple[Case, ...]:
    cases = [((1.5, 2, 0.25), [1]), ((-1.5, -1, -3), [1]), ((2, 3, 1.25, -1), [1, 1, 3]), ((5, 3, 2.5), [0, 0, 0, 2])]
    return tuple(case(logits, history, 0, **{name: 1.25}) for logits, history in cases)


PLAIN = Topic("softmax", "basic", (case((4, 2, 0)), case(_STEEP), case((-10, -1))), (_TWICE, _ARGMAX, _SORTED))
#: For a sampler that is greedy with nothing on, to see whether switching a cut on makes it draw.
WITH_CUTS_ON = case(_GENTLE, top_k=4), case(_GENTLE, top_p=0.6), case(_GENTLE, top_k=6, top_p=0.6)

TOPICS = (
    Topic(
        "large and small logits",
        "further",
        tuple(case((best - 2, best, best - 3)) for best in (16, -110, 112, 802, -800)),
        ("softmax-overflow",),
    ),
    Topic(
        "temperature",
        "basic",
        (
            case((1, 0), temperature=0.5),
            case((0, 10), temperature=4),
            case((4, 0), temperature=0.5),
            case(_GENTLE, temperature=0.375),
        ),
        ("temperature-twice", "temperature-multiplied", "temperature-on-probs", _ARGMAX),
    ),
    Topic(
        "temperature 0",
        "further",
        (case((1, 2, 0.5), temperature=0), case((-2, -1, -3), temperature=0)),
        ("temperature-zero",),
    ),
    Topic(
        "temperature near 0",
        "further",
        (case((98, 100, 97), temperature=0.001), case(_CLOSE, temperature=0.001)),
        ("softmax-overflow",),
    ),
    Topic(
        "top-k",
        "basic",
        (case(_GENTLE, top_k=2), case(_GENTLE, top_k=3), case(_STEEP, top_k=4), case(_CLOSE, top_k=2)),
        ("top-k-off-by-one", _FALLS, _ARGMAX, _SORTED),
    ),
    Topic(
        "top-p",
        "basic",
        (
            case((4, 2, 0), top_p=0.95),
            case(_GENTLE, top_p=0.6),
            case(_GENTLE, top_p=0.4),
            case(_STEEP, top_p=0.93),
            case((0, 0.25), top_p=0.9),
            case((0, 2), top_p=0.95),
        ),
        ("top-p-drops-crossing", "top-p-softmax", "top-p-inverted", _FALLS, _SORTED),
    ),
    Topic("min-p", "basic", (case(_GENTLE, min_p=0.42), case(_STEEP, min_p=0.2)), (_FALLS, _SORTED)),
    Topic(
        "repetition penalty",
        "basic",
        (
            case((3, 2, 0), [0, 2], repetition_penalty=2),
            case((3, 2), [0], repetition_penalty=2),
            case((3, 2.75), [0], repetition_penalty=2),
            case((-2, -1.5), [1], repetition_penalty=2),
            case((4, 2), [0, 0, 0], repetition_penalty=1.5),
            case((-1, -2.5, -2), [2, 0, 0, 0], repetition_penalty=1.5),
        ),
        ("penalty-sign", "penalty-per-occurrence", _LOST, _TWICE),
    ),
    Topic("frequency penalty", "basic", _counted("frequency_penalty"), ("frequency-sign", _LOST, _TWICE)),
    Topic("presence penalty", "basic", _counted("presence_penalty"), ("frequency-sign", _LOST, _TWICE)),
    Topic("typical-p", "rare", (case(_GENTLE, typical_p=0.4), case(_STEEP, typical_p=0.7))),
    Topic("epsilon cutoff", "rare", (case(_GENTLE, epsilon_cutoff=0.1),)),
    Topic("eta cutoff", "rare", (case(_GENTLE, eta_cutoff=0.4),)),
    Topic("top-n-sigma", "rare", (case(_GENTLE, top_n_sigma=1.1),)),
    Topic("XTC", "rare", (case(_GENTLE, xtc_probability=1),)),
    Topic("XTC threshold", "rare", (case(_GENTLE, xtc_probability=1, xtc_threshold=0.17),)),
    Topic("DRY", "rare", (case(_STEEP, _REPEAT, dry_multiplier=1.5),)),
    Topic("DRY base", "rare", (case(_STEEP, _REPEAT, dry_multiplier=0.5, dry_base=4),)),
    Topic("DRY allowed length", "rare", (case(_STEEP, _REPEAT, dry_multiplier=0.8, dry_allowed_length=1),)),
    Topic("DRY window", "rare", (case(_STEEP, _REPEAT, dry_multiplier=1.5, dry_penalty_last_n=7),)),
    Topic("no-repeat n-gram", "rare", (case(_STEEP, [0, 1, 2, 3, 0], no_repeat_ngram_size=2),)),
    Topic("logit bias", "rare", (case(_STEEP, logit_bias={1: -2.5, 4: 2}),)),
    Topic("one survivor", "further", (case(_STEEP, top_k=1), case(_STEEP, top_p=0.3))),
    Topic(
        "top-k with top-p",
        "further",
        (
            case(_GENTLE, top_k=2, top_p=0.55),
            case(_GENTLE, top_k=4, top_p=0.6),
            case(_GENTLE, top_k=5, top_p=0.7),
            case(_CLOSE, top_k=2, top_p=0.5),
        ),
        ("no-renormalise",),
    ),
    Topic("temperature with top-k", "further", (case(_GENTLE, temperature=0.5, top_k=3),), ("temperature-twice",)),
    Topic(
        "order of temperature and top-p",
        "further",
        (case((3, 2, 1), temperature=0.5, top_p=0.8), case(_STEEP, temperature=2, top_p=0.76)),
        ("temperature-twice",),
    ),
    Topic("order of temperature and min-p", "further", (case(_STEEP, temperature=2, min_p=0.32),)),
    Topic("order of min-p and top-p", "further", (case(_GENTLE, min_p=0.42, top_p=0.72),)),
    Topic("order of typical-p and top-p", "further", (case(_GENTLE, typical_p=0.4, top_p=0.6),)),
    Topic("ties at top-k", "further", (case((1, 2, 1, -1, 1), top_k=2), case((2, 0, 2, 1), top_k=2))),
    Topic("top-p met exactly", "hairline", (case((0, 0), top_p=0.5),)),
    Topic("a temperature below 0.01", "hairline", (case((0, 0.01), temperature=0.0025),)),
    Topic(
        "how far back the penalties look",
        "further",
        tuple(case((3, 2.5, 2, -4), [0, *[3] * 9, 1, *[3] * 59], **{name: 2}) for name in _PENALTIES),
    ),
    Topic(
        "penalty window",
        "rare",
        tuple(case((3, 2.5, 2), [0, 1, 2], penalty_window=2, **{name: 2}) for name in _PENALTIES),
    ),
    Topic("repetition in the prompt", "further", (case((3, 2.5, 2), [0, 1], 1, repetition_penalty=2),), (_LOST,)),
    Topic("frequency in the prompt", "further", (case((4, 3.5, 2.5), [0, 1], 1, frequency_penalty=2),)),
    Topic("presence in the prompt", "further", (case((4, 3.5, 2.5), [0, 1], 1, presence_penalty=2),)),
    Topic("a longer vocabulary", "further", (case(WIDE),)),
)
