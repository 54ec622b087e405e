"""The tokens that end a text, known by their names.

A GGUF file or a server states one end-of-text id where generation_config.json has a list. llama.cpp finds the others by
name, in llama-vocab.cpp.
"""

from collections.abc import Container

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


def end_tokens(names: Container[str]) -> list[str]:
    """Those that end a text, in a vocabulary with these tokens."""
    return [
        name
        for name in END_TOKENS
        if name in names and not any(all(each in names for each in group) for group in _NOT_AN_END.get(name, ()))
    ]
