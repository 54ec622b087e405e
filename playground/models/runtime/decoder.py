"""A model's graphs and what they can do, behind the one interface that a context uses."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from playground.convert.names import LOGITS, RESIDUAL
from playground.models.runtime.fifo_lock import Turns
from playground.models.runtime.graph import Graph
from playground.models.runtime.in_place_kv_cache import Buffer
from playground.models.runtime.kv_cache import RowByRow, State, Tensors
from playground.models.runtime.onnx_session import OnnxSession
from playground.models.runtime.session import Array, Session

TOKENS_PER_TURN = 64


@dataclass(frozen=True)
class Traits:
    """Known for a graph converted here, and found by probing for any other."""

    vocab_size: int
    remembers: bool = True
    """It has a cache that works."""
    continues: bool = True
    """It can add several tokens at once to a cache."""
    batches: bool = True
    in_place: bool = False
    """Its past and present can be one buffer."""
    last_only: frozenset[str] = frozenset()
    """The outputs that it gives for the last position alone."""
    gives_probs: bool = False
    """It ends in a softmax."""

    def as_logits(self, scores: Array) -> Array:
        return np.log(np.maximum(scores, np.finfo(np.float32).tiny)) if self.gives_probs else scores


class Lens:
    """The final norm and the LM head, in a session that is opened on first use."""

    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open_session = open_session
        self._session: Session | None = None
        self._opening = threading.Lock()

    def __call__(self, residuals: Array) -> Array:
        with self._opening:
            self._session = self._session or self._open_session()
        flat = residuals.reshape(-1, residuals.shape[-1])
        return self._session.run({RESIDUAL: flat}, [LOGITS])[0].reshape(*residuals.shape[:-1], -1)


@dataclass(frozen=True)
class Decoder:
    first: Graph
    """Starts a text."""
    later: Graph
    """Continues one. It is the same graph except in Optimum's pairs."""
    traits: Traits
    context_length: int
    lens: Lens | None = None
    turns: Turns = field(default_factory=Turns)

    @property
    def residuals(self) -> tuple[str, ...]:
        return tuple(output for output in self.first.outputs if output.startswith(RESIDUAL))

    def new_state(self) -> State:
        if self.traits.in_place and isinstance(self.first.session, OnnxSession):
            return Buffer(self.first, self.first.session, self.context_length)
        state = Tensors(self.first, self.later, self.traits.remembers)
        return state if self.traits.batches else RowByRow([state])

    def reach(self, start: int, positions: Array) -> int:
        """How far one run may go, from `start` towards the end of `positions`."""
        rows, total = positions.shape
        if not self.traits.remembers:
            return total
        if self.first.fixed_length == 1:
            return start + 1
        if start:
            # GroupQueryAttention takes several tokens after a past only for one row.
            return min(total, start + (TOKENS_PER_TURN if self.traits.continues and rows == 1 else 1))
        end = min(total, max(1, TOKENS_PER_TURN // rows)) if self.traits.continues else total
        # It also numbers a text's first run by itself, from the first position on.
        return end if np.all(positions[:, :end] == np.arange(end)) else 1
