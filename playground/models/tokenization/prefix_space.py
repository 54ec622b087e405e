"""Where a SentencePiece-style tokenizer puts a space before text, so that a first word is spelt like later ones.

transformers 5 builds this rule afresh for the class LlamaTokenizer, whatever tokenizer.json says.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from playground.convert.tokens import SPACE, sentencepiece_decoder

# For these, AutoTokenizer disregards the class and takes the tokenizer's files as they are.
_KEEP_THEIR_FILES = ("mistral", "mixtral", "ministral", "phi3")


@dataclass(frozen=True)
class PrefixSpace:
    at_start: bool
    after_special: bool
    is_metaspace: bool
    """As in the Metaspace pre-tokenizer: text is not normalised, and gets no space if it starts with one."""

    def applies_to(self, part: str, *, is_first: bool) -> bool:
        """`part` is the text between two special tokens."""
        wanted = self.at_start if is_first else self.after_special
        return wanted and not (self.is_metaspace and part.startswith((" ", SPACE)))


def sentencepiece_rule(config: Mapping[str, Any], model_type: object) -> PrefixSpace:
    """For a tokenizer.model. `config` is tokenizer_config.json."""
    at_start, legacy = config.get("add_prefix_space") is not False, config.get("legacy")
    if _is_rebuilt(config, model_type):
        return PrefixSpace(at_start, after_special=at_start and bool(legacy), is_metaspace=True)
    is_metaspace = legacy is False and _is_llama_class(config)
    return PrefixSpace(at_start, after_special=legacy is not False, is_metaspace=is_metaspace)


def with_llama_rule(spec: dict[str, Any], config: Mapping[str, Any], model_type: object) -> dict[str, Any]:
    """tokenizer.json as transformers 5 uses it. Byte-level tokenizers that name the class are left alone."""
    if not _is_rebuilt(config, model_type) or not spec["model"].get("byte_fallback"):
        return spec
    if "ByteLevel" in str([spec.get("pre_tokenizer"), spec.get("decoder")]):
        return spec
    rule = sentencepiece_rule(config, model_type)
    scheme = "always" if rule.after_special else "first" if rule.at_start else "never"
    return spec | {
        "normalizer": None,
        "pre_tokenizer": {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": scheme, "split": False},
        "decoder": sentencepiece_decoder(strips_space=rule.at_start),
    }


def _is_llama_class(config: Mapping[str, Any]) -> bool:
    return config.get("tokenizer_class") in ("LlamaTokenizer", "LlamaTokenizerFast")


def _is_rebuilt(config: Mapping[str, Any], model_type: object) -> bool:
    return _is_llama_class(config) and model_type not in _KEEP_THEIR_FILES
