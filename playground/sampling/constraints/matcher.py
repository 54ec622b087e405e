"""Which tokens a constraint allows after any text. The answer depends on the text alone; the parser is only a cache."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.sampling.constraints import compilation
from playground.sampling.constraints.constraint import Constraint
from playground.sampling.stage import Vocabulary

_KEPT_MATCHERS = 16
_KEPT_STATES = 256


@dataclass(frozen=True, eq=False)
class ParserState:
    """Where a constraint stands after some tokens."""

    #: How many of the tokens fit. If that is not all of them, nothing can follow.
    fitting: int
    is_broken: bool = False
    #: The text satisfies the constraint as it is, so it may end.
    is_complete: bool = False
    #: A bit for each token that may come next, end of text aside.
    bits: bytes = b""
    #: The bytes that may come next.
    next_bytes: bytes = b""


class TokenTable:
    """A vocabulary as llguidance reads it.

    After the model's tokens come one for each byte, so that a token can be followed part of the way, and then one for
    end of text, so that it does not matter how many the model has.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        from llguidance import LLTokenizer, TokenizerWrapper

        self.size = vocabulary.size
        self.special_token_ids = [token for token in range(self.size) if vocabulary.is_special(token)]
        # llguidance marks special tokens with the byte 0xFF, which no valid text holds.
        pieces = [b"" if b"\xff" in (piece := vocabulary.piece(token)) else piece for token in range(self.size)]
        self.has_text = np.array([bool(piece) for piece in pieces])
        self.tokens = [*pieces, *(bytes([byte]) for byte in range(255)), b"<end of text>"]
        self.eos_token_id, self.bos_token_id = len(self.tokens) - 1, None
        self.special_token_ids.append(self.eos_token_id)
        self.tokenizer = LLTokenizer(TokenizerWrapper(self))

    def __call__(self, text: bytes) -> list[int]:
        """The text as one token for each byte."""
        return [self.size + byte for byte in text]


class Matcher:
    """One constraint on one vocabulary. Safe to share between threads."""

    def __init__(self, table: TokenTable, constraint: Constraint) -> None:
        self.table, self.constraint = table, constraint
        self._lock = threading.Lock()
        self._cached_state = lru_cache(maxsize=_KEPT_STATES)(self._compute_state)
        self._restart()
        if self._parser.is_error():
            raise self._failure()
        start = self.state(())
        if not (start.is_complete or any(start.bits) or start.next_bytes):
            raise PlaygroundError(f"No text satisfies {constraint.noun}.")

    def state(self, written: Sequence[int], then: bytes = b"") -> ParserState:
        """The parser's state after the `written` tokens and the bytes in `then`, which count as one token each."""
        usable = next((place for place, token in enumerate(written) if not self._has_text(token)), len(written))
        if usable < len(written):
            return ParserState(self._cached_state(tuple(written[:usable])).fitting, is_broken=True)
        text, marker, _ = then.partition(b"\xff")
        state = self._cached_state((*written, *self.table(text)))
        return ParserState(state.fitting, is_broken=True) if marker else state

    def allowed(self, state: ParserState, width: int, eos_ids: Collection[int]) -> NDArray[np.bool_]:
        """[width]: the tokens that may come next. Padding beyond the vocabulary never may."""
        mask = np.zeros(width, dtype=np.bool_)
        if state.bits:
            bits = np.unpackbits(np.frombuffer(state.bits, dtype=np.uint8), count=self.table.size)
            mask[: self.table.size] = bits[:width]
        mask[list(eos_ids)] = state.is_complete
        return mask

    def _has_text(self, token: int) -> bool:
        return token < self.table.size and bool(self.table.tokens[token])

    def _restart(self) -> None:
        from llguidance import LLMatcher

        grammar = LLMatcher.grammar_from_lark(self.constraint.lark)
        self._parser: LLMatcher = LLMatcher(self.table.tokenizer, grammar, log_level=0, limits=compilation.limits())
        self._consumed: tuple[int, ...] = ()

    def _compute_state(self, tokens: tuple[int, ...]) -> ParserState:
        with self._lock:
            # A parser that has served many texts may reach a limit that this text alone would not.
            state = self._parse(tokens) or self._parse(tokens)
            if state is None:
                raise self._failure()
            return state

    def _parse(self, tokens: tuple[int, ...]) -> ParserState | None:
        """None if the parser failed."""
        shared = len(self._consumed)
        if tokens[:shared] != self._consumed:
            pairs = zip(tokens, self._consumed, strict=False)
            shared = next((place for place, (new, old) in enumerate(pairs) if new != old), len(tokens))
            self._parser.rollback(len(self._consumed) - shared)
        if self._parser.is_error():  # It failed earlier, or the grammar is of a kind that cannot be rolled back.
            self._restart()
            shared = 0
        parser = self._parser
        fitting = shared + (parser.try_consume_tokens(list(tokens[shared:])) if tokens[shared:] else 0)
        self._consumed = tokens[:fitting]
        if parser.is_error():
            return None
        if fitting < len(tokens):
            return ParserState(fitting, is_broken=True)
        is_complete = parser.is_accepting()
        if parser.is_stopped():
            return ParserState(fitting, is_complete=is_complete)
        mask = np.frombuffer(parser.compute_logit_bias(), dtype=np.uint8) > 0
        if parser.is_error():
            is_dead_end = parser.get_error().startswith("NoExtension")
            return ParserState(fitting, is_complete=is_complete) if is_dead_end else None
        size = self.table.size
        bits = np.packbits(mask[:size] & self.table.has_text).tobytes()
        return ParserState(fitting, False, is_complete, bits, bytes(np.flatnonzero(mask[size : size + 255]).tolist()))

    def _failure(self) -> PlaygroundError:
        error, noun = self._parser.get_error(), self.constraint.noun.capitalize()
        cause = compilation.cause(error)
        if compilation.is_over_limit(error):
            return PlaygroundError(f"{noun} is too complex to follow quickly ({cause}). Simplify it.")
        return PlaygroundError(f"{noun} cannot be used with this model: {cause}.")


class _Matchers:
    """The matchers of one vocabulary that were used last."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.table = table = TokenTable(vocabulary)
        self.get = lru_cache(maxsize=_KEPT_MATCHERS)(lambda constraint: Matcher(table, constraint))


_BY_VOCABULARY: "WeakKeyDictionary[Vocabulary, _Matchers]" = WeakKeyDictionary()


def matcher_for(vocabulary: Vocabulary | None, constraint: Constraint) -> Matcher:
    if vocabulary is None or getattr(vocabulary, "is_ids_only", False):
        raise PlaygroundError(
            f"{constraint.name} cannot be applied here: a constraint goes by the text of each token, and there is no "
            f"tokenizer. Use generate with a model that has one, or leave {constraint.name} out."
        )
    matchers = _BY_VOCABULARY.get(vocabulary)
    if matchers is None or matchers.table.size != vocabulary.size:
        matchers = _BY_VOCABULARY[vocabulary] = _Matchers(vocabulary)
    return matchers.get(constraint)
