"""Putting pieces together into a sampler that `apply` and `generate` can run."""

from collections.abc import Collection

from playground.lessons.pitfalls.textbook import SAMPLER_PIECES, Piece, skip_stages_on_nan
from playground.sampling import CORRECT, SamplerHooks


def assemble(pieces: Collection[type[Piece]]) -> SamplerHooks:
    """The correct sampler with these pieces in it. Those of one kind are merged by inheritance."""
    hooks = CORRECT
    for kind in SAMPLER_PIECES:
        alike = [piece for piece in dict.fromkeys(pieces) if issubclass(piece, kind)]
        if alike:
            hooks = type(kind.__name__, tuple(alike), {})().install(hooks)
    return hooks if hooks is CORRECT else skip_stages_on_nan(hooks)
