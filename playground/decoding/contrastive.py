"""Contrastive search (Su et al. 2022): of the k likeliest tokens, prefer one unlike everything written so far."""

from collections.abc import Iterator

import numpy as np

from playground.decoding.record import Advance, Beam, Contrast, StepRecord
from playground.decoding.task import Task
from playground.sampling.maths import Floats, top_ids

MAX_CANDIDATES = 256
# With a mean cosine above this, every candidate gets much the same penalty and the likeliest wins.
TOO_ALIKE = 0.9


def contrastive_search(task: Task) -> Iterator[Advance]:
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
        outcome = task.outcome(beam, branch.logits)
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
        moves = [branch.move(token, "pruned") for token in tokens.tolist()]
        moves[best] = branch.move(moves[best].token, "finished" if finish else "kept")
        beam = task.extend(branch, moves[best], best, finish)
        directions[length] = candidate_directions[best]
        length += 1
        record = StepRecord((branch.candidates,), tuple(moves), contrast)
        yield Advance(record, (beam,), bool(finish), directions[:length])


def unit(hidden: Floats) -> Floats:
    lengths = np.linalg.norm(hidden, axis=-1, keepdims=True)
    return hidden / np.where(lengths > 0, lengths, 1)


def cosine_matrix(directions: Floats, others: Floats) -> Floats:
    # Not `@`: that wakes BLAS's threads, which then spin on the cores that the model's next step needs.
    return np.einsum("ih,jh->ij", directions, others)


def mean_cosine(directions: Floats) -> float:
    """Over all pairs of different positions. The square of a sum holds every pair, so no matrix is needed."""
    count = len(directions)
    all_pairs = np.square(directions.sum(axis=0, dtype=np.float64)).sum()
    return float((all_pairs - np.square(directions, dtype=np.float64).sum()) / (count * (count - 1)))


def likeness_notes(model_name: str, directions: Floats) -> tuple[str, ...]:
    likeness = mean_cosine(directions)
    if likeness < TOO_ALIKE:
        return ()
    return (
        f"The hidden states of {model_name} are too alike for contrastive search: the mean cosine between positions "
        f"is {likeness:.2f}. Every candidate gets much the same penalty, so the text stays close to greedy.",
    )
