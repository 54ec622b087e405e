"""Whether an id means the same token on both sides."""

from dataclasses import replace

from playground.diagnosis.compare.difference import MAX_PADDING_PROB
from playground.diagnosis.compare.sides import AnySide, FileSide, ModelSide, Side
from playground.errors import PlaygroundError
from playground.logits.kinds import MOST_PADDING
from playground.medium import worded
from playground.models import Tokenizer

_WHY = "An id would mean a different token on each side. Compare two that share a tokenizer."


def with_real_tokens(side: AnySide, other: Side, given: Tokenizer | None) -> AnySide:
    """A server that gives no token ids gets the `given` tokenizer, or else the other side's."""
    if not isinstance(side, ModelSide) or side.model.can("token_ids"):
        return side
    if given is None and isinstance(other, ModelSide) and other.model.can("token_ids"):
        given = other.model.tokenizer
    if given is None or given.is_ids_only:
        advice = worded("name the model's repo with --tokenizer", "choose “Many prompts”, which needs only its text")
        raise PlaygroundError(f"{side.name} gives no token ids. To compare it, {advice}.")
    return replace(side, model=side.model.with_tokenizer(given))


def shared_width(a: Side, b: Side, tokenizer: Tokenizer | None) -> tuple[int, list[str]]:
    """How many ids are compared, with a note if that is not all of them."""
    named = [side.model.tokenizer for side in (a, b) if isinstance(side, ModelSide)]
    named = [each for each in named if not each.is_ids_only]
    if len(named) == 2 and (reason := named[0].mismatch(named[1], max(a.width, b.width))):
        raise PlaygroundError(f"{a.name} and {b.name} have different tokenizers: {reason}. {_WHY}")
    narrow, wide = sorted((a, b), key=lambda side: side.width)
    if narrow.width == wide.width:
        if tokenizer and isinstance(a, FileSide) and isinstance(b, FileSide) and not _padded(tokenizer.size, a.width):
            raise PlaygroundError(
                f"The files have {a.width:,} values at each position, but the tokenizer has {tokenizer.size:,} tokens. "
                "Give the tokenizer of the model that wrote them, or none."
            )
        return a.width, []
    # Where the tokenizer is known, the narrower side must hold all of it: only padding may be left out.
    lacks_tokens = tokenizer is not None and not tokenizer.is_ids_only and tokenizer.overflow(narrow.width) > 0
    if len(named) < 2 and (lacks_tokens or not _padded(narrow.width, wide.width)):
        is_flat = isinstance(wide, FileSide) and wide.width % narrow.width == 0
        hint = f"If it holds several positions in a row, give it the shape -1,{narrow.width}." if is_flat else _WHY
        raise PlaygroundError(
            f"{wide.name} has {wide.width:,} values at each position and {narrow.name} has {narrow.width:,}, "
            f"so they come from different tokenizers. {hint}"
        )
    extra = wide.width - narrow.width
    return narrow.width, [
        f"The last {extra:,} ids of {wide.name} are taken as padding. They are left out wherever they hold less than "
        f"{MAX_PADDING_PROB:.1%} of the probability."
    ]


def _padded(size: int, width: int) -> bool:
    return size == width or (width % 8 == 0 and 0 < width - size <= min(MOST_PADDING, size // 10))
