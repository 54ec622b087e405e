"""Sliding windows: how many tokens each layer's attention sees."""

from collections.abc import Callable

from playground.convert.parts.config import Config
from playground.convert.parts.sizes import Sizes

NO_WINDOW = -1
FULL, SLIDING = "full_attention", "sliding_attention"


def layer_types(config: Config, sizes: Sizes, window: int | None, slides: Callable[[int], bool]) -> list[str]:
    """FULL or SLIDING for each layer. `slides` is the family's rule, for a config that does not list them."""
    kinds = config.get("layer_types", [SLIDING if window and slides(layer) else FULL for layer in range(sizes.layers)])
    allowed = [FULL, SLIDING] if window else [FULL]
    if not isinstance(kinds, list) or len(kinds) != sizes.layers or any(kind not in allowed for kind in kinds):
        config.refuse("layer_types")
    return kinds


def layer_windows(config: Config, sizes: Sizes, window: int | None, slides: Callable[[int], bool]) -> list[int]:
    """Each layer's window in tokens, or NO_WINDOW if it sees the whole context."""
    kinds = layer_types(config, sizes, window, slides)
    if SLIDING not in kinds or (tokens := config.size("sliding_window", window)) >= sizes.context:
        return [NO_WINDOW] * sizes.layers
    return [tokens if kind == SLIDING else NO_WINDOW for kind in kinds]
