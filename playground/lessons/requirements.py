"""What every lesson needs of a model."""

from playground.models import Model


def why_unsuited(model: Model, has_source: bool = False) -> str | None:
    """None if a lesson can run on it. With `has_source`, the lesson's prompt is for an encoder."""
    if not model.can("logits"):
        return "It runs on a server, and the lessons need every logit. Choose a local model."
    if has_source and model.source_kind != "text":
        return "It has no encoder for text, and this lesson needs a translation model."
    if model.needs_source and not has_source:
        return "It is an encoder-decoder, and this lesson continues a text. Choose another model."
    if model.tokenizer.is_ids_only:
        return "It has no tokenizer, and the lessons start from text. Choose another model."
    return None
