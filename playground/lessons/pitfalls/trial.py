"""The right and the wrong code, run at one position of one prompt, and the measurements that lessons share."""

from dataclasses import dataclass

import numpy as np

from playground.lazy import lazy
from playground.lessons.pitfalls.loop import Loop, PromptLogits
from playground.models import Model
from playground.sampling import Outcome, Settings
from playground.sampling.formatting import number
from playground.sampling.maths import Floats, top_ids, total_variation

TABLE_ROWS = 6
#: Damage below this would go unseen on a chart.
NOTICEABLE = 0.02
#: Two ways to the same answer differ by less than this.
ROUNDING = 1e-9
#: Of a long prompt, this many tokens are shown at each end.
_TOKENS_AT_EACH_END = 6


@dataclass(frozen=True, eq=False)
class TrialSide:
    loop: Loop
    reading: PromptLogits
    outcome: Outcome

    @lazy
    def probs(self) -> Floats:
        return self.loop.charted(self.outcome)

    @lazy
    def is_distribution(self) -> bool:
        """The margin allows for float16."""
        return bool(self.probs.min() >= 0 and abs(self.probs.sum() - 1) < 0.01)

    @property
    def survivors(self) -> int:
        return int(np.count_nonzero(self.probs > 0))

    def token_label(self, token: int) -> str:
        return self.loop.model.tokenizer.label(token)


@dataclass(frozen=True, eq=False)
class Trial:
    model: Model
    settings: Settings
    right: TrialSide
    wrong: TrialSide

    @lazy
    def moved(self) -> float:
        """The share of the probability that goes to other tokens. All of it, if the wrong code gives none."""
        return total_variation(self.right.probs, self.wrong.probs) if self.wrong.is_distribution else 1.0


@dataclass(frozen=True)
class Damage:
    #: From 0, for no difference, to 1.
    share: float
    #: The words that follow the share.
    meaning: str
    #: A figure to show in place of the share, where another one says more.
    figure: str | None = None


@dataclass(frozen=True)
class EvidenceTable:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    marked_column: int | None = None


def probability_moved(trial: Trial) -> Damage:
    if not trial.wrong.is_distribution:
        return Damage(1.0, "of the probability is lost: these numbers are not a distribution")
    return Damage(trial.moved, "of the probability goes to other tokens")


def penalised_logits(trial: Trial) -> EvidenceTable:
    """The prompt's likeliest tokens, after each side's penalty."""
    raw, seen = trial.right.outcome.raw_logits, np.array(trial.right.reading.ids)
    distinct = np.unique(seen)
    columns = raw, _after_penalty(trial.right), _after_penalty(trial.wrong)
    rows = (
        (trial.right.token_label(token), str(np.count_nonzero(seen == token)), *(number(c[token]) for c in columns))
        for token in distinct[top_ids(raw[distinct], TABLE_ROWS)].tolist()
    )
    return EvidenceTable("Logits of tokens in the prompt", ("token", "uses", "model", "no bug", "bug"), tuple(rows))


def _after_penalty(side: TrialSide) -> np.ndarray:
    penalties = [result for result in side.outcome.stages if result.name.endswith("_penalty")]
    return penalties[-1].logits if penalties else side.outcome.raw_logits


def tokens_read(trial: Trial) -> EvidenceTable:
    rows = tuple(
        (name, str(len(side.reading.ids)), _token_list(side))
        for name, side in (("no bug", trial.right), ("bug", trial.wrong))
    )
    return EvidenceTable("What the model reads", ("", "count", "tokens"), rows)


def _token_list(side: TrialSide) -> str:
    labels = [side.token_label(token) for token in side.reading.ids]
    return " | ".join(
        [*labels[:_TOKENS_AT_EACH_END], "…", *labels[-_TOKENS_AT_EACH_END:]]
        if len(labels) > 2 * _TOKENS_AT_EACH_END + 1
        else labels
    )


def logits_are_positive(trial: Trial) -> str | None:
    best = trial.right.outcome.raw_logits[list(trial.right.reading.ids)].max()
    if best < 0:
        return None
    return f"The bug needs negative logits, and the prompt's likeliest token has {number(best)}."
