"""Finding the tokens that a decode loop drew, from its logits alone.

A step's logits depend on the token that was fed, so the token is the one after which the model gives the file's row.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat

import numpy as np

from playground.diagnosis.compare.saved_logits.experiment import CLOSE, EXACT, row_distance, standardised
from playground.diagnosis.compare.sides import FileSide, ModelSide
from playground.logits.kinds import as_logits
from playground.sampling.maths import Floats, top_ids

#: Candidates tried for one token, and the model steps spent on wrong candidates in a whole file.
MAX_CANDIDATES, MAX_STEPS = 512, 4096
_FIRST_ROUND, _LATER_ROUNDS = 8, 32
#: Rows nearer than this differ by rounding, so the first candidate that matches is the token.
_ROUNDING_NOISE = 0.005
_LISTED_TOKENS = 12


class TokenSearch:
    """Finds the tokens after `ids` one by one. After the first that it cannot find, it only guesses."""

    def __init__(self, model: ModelSide, file: FileSide, ids: Sequence[int]) -> None:
        self._file, self._width = file, min(model.width, file.width)
        self._context = model.model.start()
        last = self._context.feed(list(ids)).logits[0, -1]
        # How far the file is from the model where the text is known: a quantised model's rows never match exactly.
        self._noise = row_distance(last, self._row(len(ids) - 1))
        self._tolerance = min(max(EXACT, 4 * self._noise), CLOSE) if self._noise < CLOSE else EXACT
        self._has_cache = "cache" not in model.model.info.missing
        self._steps_left = MAX_STEPS if self._noise < CLOSE else 0
        #: The position of the first token that was not found, and how many candidates were tried for it.
        self.guessed_from: int | None = None
        self._tried = 0
        #: The tokens found, and whether each was the top token of the file's row before it.
        self._found: list[tuple[int, bool]] = []

    def next_token(self, position: int) -> int:
        """The token at this position, or else a guess: the top token of the row before."""
        scores = as_logits(self._row(position - 1), "logits")
        top = int(scores.argmax())
        if self.guessed_from is not None:
            return top
        token = self._search(scores, self._row(position))
        if token is None:
            self.guessed_from = position
            return top
        self._context.feed([token])
        self._found.append((token, token == top))
        return token

    def notes(self, label: Callable[[int], str]) -> Iterator[str]:
        if self._found:
            listed = " ".join(label(token) for token, _ in self._found[:_LISTED_TOKENS])
            more = " …" if len(self._found) > _LISTED_TOKENS else ""
            others = sum(not is_top for _, is_top in self._found)
            how = f"For {others:,} of them, that was not the top token." if others else "Each was the top token."
            yield f"The tokens that the loop fed were found from the rows of {self._file.name}: {listed}{more}. {how}"

    def doubts(self) -> Iterator[str]:
        if self.guessed_from is not None:
            yield (
                f"None of the {self._tried:,} tokens tried at position {self.guessed_from} gives the row of "
                f"{self._file.name}. Either the loop drew a rarer token, or that step is wrong. To tell which, give "
                "all the token ids in place of the prompt. The rows marked ? are left out of the totals."
            )

    def _row(self, position: int) -> Floats:
        return self._file.row(position - (self._file.first or 0))[: self._width]

    def _search(self, scores: Floats, wanted: Floats) -> int | None:
        distances: dict[int, float] = {}
        untried, usual_row = np.maximum(scores, -1e4), np.zeros(len(scores))
        most = min(MAX_CANDIDATES, len(scores))
        first_rounds = (1, _FIRST_ROUND - 1) if self._noise < _ROUNDING_NOISE else (_FIRST_ROUND,)
        for round_number, size in enumerate(chain(first_rounds, repeat(_LATER_ROUNDS))):
            ranking = untried
            # A rare token tends to raise its own logit in the next row, so every other round also looks for that.
            if round_number % 2 and len(distances) >= _FIRST_ROUND:
                ranking = untried + 2 * standardised(standardised(wanted) - usual_row / len(distances))
            tokens = top_ids(ranking, min(size, most - len(distances))).tolist()
            for token, row in zip(tokens, self._rows_after(tokens), strict=True):
                distances[token], untried[token] = row_distance(row, wanted), -np.inf
                usual_row += standardised(row[: self._width])
            best, *others = sorted(distances, key=distances.__getitem__)
            is_clear = distances[best] < EXACT or not others or distances[best] < 0.6 * distances[others[0]]
            if distances[best] < self._tolerance and is_clear:
                return best
            self._tried = len(distances)
            self._steps_left -= len(tokens) * (1 if self._has_cache else self._context.length)
            if self._tried >= most or (self._steps_left <= 0 and self._tried >= _FIRST_ROUND):
                break
        return None

    def _rows_after(self, tokens: list[int]) -> Iterator[Floats]:
        """The model's logits after each candidate."""
        size = self._context.batch_size(self._context.length + 1)
        for start in range(0, len(tokens), size):
            batch, trial = tokens[start : start + size], self._context.copy()
            trial.select([0] * len(batch))
            yield from trial.feed([[token] for token in batch]).logits[:, -1]
