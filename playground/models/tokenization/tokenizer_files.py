"""Reading a tokenizer from tokenizer.json, from vocab.json with merges.txt, or from a SentencePiece model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playground.convert.files import DOWNLOAD_AGAIN, check_real_file, read_json
from playground.convert.tokenizer_json import QWEN2_WORDS, post_processor, split_by
from playground.errors import PlaygroundError
from playground.models.sources.detection import beside
from playground.models.sources.folders import Folder
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.codecs import Codec, JsonCodec, SentencePieceCodec
from playground.models.tokenization.prefix_space import sentencepiece_rule, with_llama_rule
from playground.models.tokenization.tokenizer import Tokenizer

_VOCABULARIES = (("tokenizer.json",), ("vocab.json", "merges.txt"), ("tokenizer.model",), ("spiece.model",))
_SETTINGS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
)

Added = dict[int, tuple[str, bool]]
"""Added tokens, which are never split, by id: their text, and whether they are special."""


def tokenizer_names(folder: Folder, near: str = "", named: str | None = None) -> dict[str, str]:
    """The tokenizer's files, under their usual names. Empty if there is no tokenizer."""
    found = {
        name: place for group in (*_VOCABULARIES, _SETTINGS) for name in group if (place := beside(folder, near, name))
    }
    base = (named or "").rpartition("/")[2]
    wanted = next((name for group in _VOCABULARIES for name in group if name == base), None)
    if named and not wanted and base.endswith((".json", ".model")) and base not in _SETTINGS and "config" not in base:
        wanted = "tokenizer.json" if base.endswith(".json") else "tokenizer.model"
        found[wanted] = named
    for group in _VOCABULARIES:
        if set(group) <= set(found) and (wanted is None or wanted in group):
            return {name: found[name] for name in (*group, *_SETTINGS) if name in found}
    return {}


def read_tokenizer(paths: Mapping[str, Path]) -> Tokenizer:
    def optional(name: str) -> dict[str, Any]:
        return read_json(paths[name]) if name in paths else {}

    config = optional("special_tokens_map.json") | optional("tokenizer_config.json")
    vocabulary = next(iter(paths.values()))
    try:
        named = _named_tokens(config)
        added = {token: (text, text in named.values()) for text, token in optional("added_tokens.json").items()}
        for token, details in config.get("added_tokens_decoder", {}).items():
            added[int(token)] = (details["content"], bool(details.get("special")))
        codec = _codec(paths, config, named, added)
        source = _template_source(paths, optional("chat_template.json") | config)
        template = ChatTemplate(source, named) if source else None
        return Tokenizer(codec, template, *(codec.ids.get(named.get(role, "")) for role in ("bos_token", "eos_token")))
    except PlaygroundError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception for a file that it cannot parse.
        raise PlaygroundError(
            f"{vocabulary} or the settings beside it are not a tokenizer that can be read ({error!r:.200}). "
            f"{DOWNLOAD_AGAIN} Or name another with --tokenizer."
        ) from None


def _codec(paths: Mapping[str, Path], config: Mapping[str, Any], named: Mapping[str, str], added: Added) -> Codec:
    for path in paths.values():
        if path.suffix == ".model":
            check_real_file(path)
    if "tokenizer.json" in paths:
        spec = with_llama_rule(read_json(paths["tokenizer.json"]), config, _model_type(paths))
        return JsonCodec(_with_added(spec, added))
    if "vocab.json" in paths:
        vocab = read_json(paths["vocab.json"])
        special = {vocab[text]: (text, True) for text in (*named.values(), "<|endoftext|>") if text in vocab}
        return JsonCodec(_with_added(_byte_level_bpe(vocab, paths["merges.txt"], config, named), special | added))
    space = sentencepiece_rule(config, _model_type(paths))
    return SentencePieceCodec(paths.get("tokenizer.model") or paths["spiece.model"], added, config, space)


def _model_type(paths: Mapping[str, Path]) -> object:
    """From the config.json beside the tokenizer, which transformers also consults."""
    config = next(iter(paths.values())).with_name("config.json")
    return read_json(config).get("model_type") if config.is_file() else None


def _named_tokens(config: Mapping[str, Any]) -> dict[str, str]:
    """bos_token, eos_token and the like, which are saved as text or as an object."""
    tokens = {role: value.get("content") if isinstance(value, dict) else value for role, value in config.items()}
    return {role: text for role, text in tokens.items() if role.endswith("_token") and isinstance(text, str)}


def _template_source(paths: Mapping[str, Path], config: Mapping[str, Any]) -> str | None:
    if "chat_template.jinja" in paths:
        return paths["chat_template.jinja"].read_text(encoding="utf-8")
    source = config.get("chat_template")
    if isinstance(source, list):
        return next((named["template"] for named in source if named["name"] == "default"), None)
    return source


def _with_added(spec: dict[str, Any], added: Added) -> dict[str, Any]:
    tokens = list(spec.get("added_tokens") or ())
    known = {token["id"] for token in tokens}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    for token, (text, special) in added.items():
        if token not in known:
            tokens.append({"id": token, "content": text, "special": special, **flags})
    return {**spec, "added_tokens": sorted(tokens, key=lambda token: token["id"])}


def _byte_level_bpe(
    vocab: Mapping[str, int], merges: Path, config: Mapping[str, Any], named: Mapping[str, str]
) -> dict[str, Any]:
    """What tokenizer.json would hold for GPT-2's two files."""
    check_real_file(merges)
    lines = merges.read_text(encoding="utf-8").split("\n")
    pairs = [line.split(" ") for line in lines if line and not line.startswith("#version")]
    spaced = bool(config.get("add_prefix_space"))
    byte_level = {"type": "ByteLevel", "add_prefix_space": spaced, "trim_offsets": False, "use_regex": True}
    spec: dict[str, Any] = {"version": "1.0", "normalizer": None, "pre_tokenizer": byte_level, "decoder": byte_level}
    spec |= {"model": {"type": "BPE", "vocab": vocab, "merges": pairs}, "post_processor": None}
    if str(config.get("tokenizer_class")).startswith("Qwen2"):
        words = split_by(QWEN2_WORDS)
        spec["normalizer"] = {"type": "NFC"}
        spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [words, byte_level | {"use_regex": False}]}
    if config.get("add_bos_token") and (bos := named.get("bos_token", "")) in vocab:
        spec["post_processor"] = post_processor({bos: vocab[bos]}, {})
    return spec
