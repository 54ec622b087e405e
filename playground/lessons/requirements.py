"""What every lesson needs of a model."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playground.models import Model


def why_unsuited(model: "Model") -> str | None:
    """None if lessons can run on it."""
    if model.is_remote:
        return "It runs on a server, and the lessons need every logit. Choose a local model."
    if model.needs_source:
        return "It is an encoder-decoder, and the lessons continue a text. Choose another model."
    if model.tokenizer.is_ids_only:
        return "It has no tokenizer, and the lessons start from text. Choose another model."
    return None
