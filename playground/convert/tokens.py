"""What tokenizers in other forms leave unsaid: which tokens end a text, and the parts of a tokenizer.json."""

from collections.abc import Container, Mapping
from typing import Any

#: A GGUF file or a server states one end-of-text id where generation_config.json has a list. llama.cpp finds the others
#: by these names, in llama-vocab.cpp.
END_TOKENS = (
    "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>",
    "<end_of_turn>", "<turn|>", "<|tool_response>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<|eot|>",
    "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<end_of_utterance>", "<｜end▁of▁sentence｜>", "[e~[", "<|ifm|im_end|>",
)  # fmt: skip
# Each of these has another meaning in a vocabulary that holds all the tokens of one of its groups.
_NOT_AN_END = {
    # In gpt-oss and Solar Open it closes one message of a reply, such as the reasoning.
    "<|end|>": (("<|return|>", "<|call|>"), ("<|flush|>", "<|calls|>")),
    # In Gemma 4 and PLaMo it is an HTML tag.
    "</s>": (("<|tool_response>",), ("<|plamo:eos|>",)),
}
SPACE = "▁"


def end_tokens(names: Container[str]) -> list[str]:
    """Those that end a text, in a vocabulary with these tokens."""
    return [
        name
        for name in END_TOKENS
        if name in names and not any(all(each in names for each in group) for group in _NOT_AN_END.get(name, ()))
    ]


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
