"""Measurements that several lessons share."""

import numpy as np

from playground.lessons.pitfalls.trial import Damage, EvidenceTable, Trial, TrialSide
from playground.sampling.formatting import number
from playground.sampling.maths import top_ids

TABLE_ROWS = 6
#: Of a long prompt, this many tokens are shown at each end.
ENDS = 6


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
    return EvidenceTable("Logits of tokens in the prompt", ("token", "uses", "model", "right", "wrong"), tuple(rows))


def _after_penalty(side: TrialSide) -> np.ndarray:
    penalties = [result for result in side.outcome.stages if result.name.endswith("_penalty")]
    return penalties[-1].logits if penalties else side.outcome.raw_logits


def tokens_read(trial: Trial) -> EvidenceTable:
    rows = tuple(
        (name, str(len(side.reading.ids)), _token_list(side))
        for name, side in (("right", trial.right), ("wrong", trial.wrong))
    )
    return EvidenceTable("What the model reads", ("", "count", "tokens"), rows)


def _token_list(side: TrialSide) -> str:
    labels = [side.token_label(token) for token in side.reading.ids]
    return " | ".join([*labels[:ENDS], "…", *labels[-ENDS:]] if len(labels) > 2 * ENDS + 1 else labels)


def logits_are_positive(trial: Trial) -> str | None:
    best = trial.right.outcome.raw_logits[list(trial.right.reading.ids)].max()
    if best < 0:
        return None
    return (
        f"The bug needs negative logits, and the prompt's likeliest token has {number(best)}. "
        "The last slider can take it below zero."
    )


def lacks_chat_template(trial: Trial) -> str | None:
    return None if trial.model.tokenizer.has_chat_template else "It is not a chat model: it has no chat template."
