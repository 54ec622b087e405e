"""Parts of a tokenizer.json, for tokenizers that come in another form."""

from collections.abc import Mapping
from typing import Any

SPACE = "▁"
QWEN2_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def split_by(pattern: str) -> dict[str, Any]:
    """The pre-tokenizer that makes a word of each match, and of each stretch between matches."""
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def sentencepiece_decoder(*, strips_space: bool) -> dict[str, Any]:
    """For tokens that spell a space as ▁ and a byte as <0x0A>. `strips_space` drops the one put before a text."""
    steps: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if strips_space:
        steps.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {"type": "Sequence", "decoders": steps}


def post_processor(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, Any] | None:
    """The rule that puts special tokens, given by text and id, around a text."""
    if not before and not after:
        return None
    first, last = ([{"SpecialToken": {"id": text, "type_id": 0}} for text in side] for side in (before, after))
    single = [*first, {"Sequence": {"id": "A", "type_id": 0}}, *last]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {
            text: {"id": text, "ids": [token], "tokens": [text]} for text, token in {**before, **after}.items()
        },
    }
