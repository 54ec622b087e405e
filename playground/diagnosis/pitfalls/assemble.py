"""Putting pieces together into a sampler that `apply` and `generate` can run."""

from collections.abc import Collection

from playground.diagnosis.pitfalls.textbook import SAMPLER_PIECES, Piece, passing_nan
from playground.sampling import CORRECT, Parts


def assemble(pieces: Collection[type[Piece]]) -> Parts:
    """The correct sampler with these pieces in it. Those of one kind are merged by inheritance."""
    parts = CORRECT
    for kind in SAMPLER_PIECES:
        alike = [piece for piece in dict.fromkeys(pieces) if issubclass(piece, kind)]
        if alike:
            parts = type(kind.__name__, tuple(alike), {})().install(parts)
    return parts if parts is CORRECT else passing_nan(parts)
