"""Contrastive search (Su et al. 2022): of the k likeliest tokens, prefer one unlike everything written so far."""

from collections.abc import Iterator, Sequence

import numpy as np

from playground.decoding.run import Beam, Contrast, SearchUpdate, StepRecord
from playground.decoding.strategies.task import DecodeTask
from playground.errors import PlaygroundError
from playground.models.model import Model
from playground.sampling.maths import Floats, top_ids
from playground.sampling.settings import Settings

MAX_CANDIDATES = 256
# With a likeness above this, most candidates get much the same penalty.
TOO_ALIKE = 0.85
_LIKENESS_TOKENS = 128


def contrastive_search(task: DecodeTask) -> Iterator[SearchUpdate]:
    context = task.model.start()
    output = context.feed(list(task.prompt_ids), hidden=True)
    assert output.hidden is not None
    length, width = output.hidden[0].shape
    # Pages of memory are taken only as they are written, so room for the longest possible text costs nothing.
    directions = np.empty((length + task.max_steps, width), dtype=np.float32)
    directions[:length] = unit(output.hidden[0])
    beam, best = Beam(), 0
    while not beam.finish:
        branch = task.branch(beam, 0, output.logits[best, -1])
        outcome = branch.outcome = task.outcome(beam, branch.logits)
        tokens = top_ids(outcome.logits, min(task.settings.top_k, outcome.survivors))

        # One batch gives every candidate's hidden state, and with it the winner's next logits.
        context.select([best] * len(tokens))
        output = context.feed(tokens[:, None], hidden=True)
        assert output.hidden is not None
        candidate_directions = unit(output.hidden[:, -1])
        cosines = cosine_matrix(candidate_directions, directions[:length])
        contrast = Contrast(outcome.probs[tokens], cosines.max(axis=1), cosines.argmax(axis=1))
        best = int(contrast.scores(task.settings.penalty_alpha).argmax())

        finish = task.ending(beam, int(tokens[best]))
        expansions = [branch.expand(token, "pruned") for token in tokens.tolist()]
        expansions[best] = branch.expand(expansions[best].token, "finished" if finish else "kept")
        beam = task.extend(branch, expansions[best], best, finish)
        directions[length] = candidate_directions[best]
        length += 1
        record = StepRecord((branch.candidates,), tuple(expansions), contrast)
        yield SearchUpdate(record, (beam,), bool(finish), directions[:length])


def check_contrastive(model: Model, settings: Settings) -> None:
    try:
        model.require("hidden_states")
    except PlaygroundError as error:
        raise PlaygroundError(f"Contrastive search compares hidden states, so it cannot run. {error}") from None
    if not 1 <= settings.top_k <= MAX_CANDIDATES:
        raise PlaygroundError(
            f"Contrastive search runs the model on each of top_k candidates, so top_k must be from 1 to "
            f"{MAX_CANDIDATES}, not {settings.top_k}. Try top_k 4 with penalty_alpha 0.6."
        )


def unit(hidden: Floats) -> Floats:
    lengths = np.linalg.norm(hidden, axis=-1, keepdims=True)
    return hidden / np.where(lengths > 0, lengths, 1)


def cosine_matrix(directions: Floats, others: Floats) -> Floats:
    # Not `@`: that wakes BLAS's threads, which then spin on the cores that the model's next step needs.
    return np.einsum("ih,jh->ij", directions, others)


def likeness(ids: Sequence[int], directions: Floats) -> float | None:
    """The median cosine between the hidden states of a text's distinct tokens. None if it has only one distinct token.

    Each token is taken at its first position. A mean over all positions would mislead: GPT-2 has a few states, as at a
    newline, that point away from the rest, and a text with many of those would hide how alike the rest are.
    """
    firsts = np.sort(np.unique(ids, return_index=True)[1])[-_LIKENESS_TOKENS:]
    cosines = cosine_matrix(directions[firsts], directions[firsts])[np.triu_indices(len(firsts), 1)]
    return float(np.median(cosines)) if cosines.size else None


def likeness_notes(model_name: str, ids: Sequence[int], directions: Floats) -> tuple[str, ...]:
    cosine = likeness(ids, directions)
    if cosine is None or cosine < TOO_ALIKE:
        return ()
    return (
        f"The hidden states of {model_name} are too alike for contrastive search to work: the median cosine between "
        f"different tokens is {cosine:.2f}. A new word is then penalised about as much as a repeat.",
    )
