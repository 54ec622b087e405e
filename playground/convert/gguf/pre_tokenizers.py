"""How a BPE tokenizer splits text into words. A GGUF file has only a name for that, in `tokenizer.ggml.pre`."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class PreTokenizer:
    patterns: tuple[str, ...]
    """Regular expressions. Each splits the pieces that the one before it left."""
    ignore_merges: bool = False
    """A word that is in the vocabulary is one token, whatever the merges would make of it."""
    adds_bos: bool = False
    """For a file that does not say."""


_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
_DEEPSEEK3 = r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*"
_DIGIT, _THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}"


def _gpt4(digits: str, marks: str = "") -> str:
    """`marks` count as letters."""
    return rf"{_ENDINGS}|{_LEAD}[\p{{L}}{marks}]+|{digits}| ?[^\s\p{{L}}{marks}\p{{N}}]+[\r\n]*|{_BLANKS}"


def _by_case(ending: str, digits: str) -> str:
    """The models' own rule. llama.cpp approximates it, and differs on combining marks and on case outside ASCII."""
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_BLANKS}"


DEFAULT = PreTokenizer((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}"))
"""What llama.cpp falls back on. It is no model's own."""

_KNOWN = {
    "gpt-2 phi-2 mpt olmo jais trillion granite-docling gigachat a.x-4.0 mellum exaone4": PreTokenizer((_GPT2,)),
    "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2": PreTokenizer((_DIGIT, _GPT2)),
    "falcon": PreTokenizer((r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9]{3}")),
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2": PreTokenizer((_gpt4(_THREE_DIGITS),), True, True),
    "glm4 glm5": PreTokenizer((_gpt4(_THREE_DIGITS),), ignore_merges=True),
    "smaug-bpe dbrx chatglm-bpe": PreTokenizer((_gpt4(_THREE_DIGITS),)),
    "qwen2 deepseek-r1-qwen stablelm2 megrez kormo hunyuan solar-open grok-2": PreTokenizer((_gpt4(_DIGIT),)),
    "qwen35": PreTokenizer((_gpt4(_DIGIT, r"\p{M}"),)),
    "gpt-4o llama4 kanana2 minimax-m2": PreTokenizer((_by_case(f"{_ENDINGS}?", _THREE_DIGITS),)),
    "deepseek-v3 hunyuan-dense": PreTokenizer(
        (_THREE_DIGITS, "[\u4e00-\u9fa5\u3040-\u30ff]+", f"{_DEEPSEEK3}|{_BLANKS}")
    ),
    "tekken pixtral": PreTokenizer((_by_case("", _DIGIT),), True, True),
    "deepseek-coder": PreTokenizer(
        (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+", _DIGIT)
    ),
}
PRE_TOKENIZERS: Mapping[str, PreTokenizer] = {name: rules for names, rules in _KNOWN.items() for name in names.split()}

# The first 64 bits of the SHA-256 of a published tokenizer's merges, one to a line.
_BY_MERGES = {
    "04e3597d7996f292": "gpt-2",
    "0a1f07b1d32153dc": "olmo",  # GPT-NeoX and Pythia
    "0cd100e0ab7dbd83": "llama-bpe",
    "bbeef245f0b03a96": "qwen2",
    "aea6ed50becdb3be": "smollm",
}
# Ollama's names for architectures whose files it published with no pre-tokenizer, and corrects as it loads them.
_BY_ARCHITECTURE = {"gptoss": "gpt-4o", "mistral3": "tekken", "lfm2": "lfm2", "glm4moelite": "glm4"}


def missing_name(architecture: str, merges: Sequence[str], *, as_served: bool) -> str | None:
    """The pre-tokenizer of a file that names none, if its tokenizer is a known one.

    A server makes only Ollama's corrections, and otherwise splits by `DEFAULT`.
    """
    digest = hashlib.sha256("\n".join(merges).encode(errors="replace")).hexdigest()[:16]
    name = _BY_MERGES.get(digest)
    return _BY_ARCHITECTURE.get(architecture) or (None if as_served and name != "llama-bpe" else name)
