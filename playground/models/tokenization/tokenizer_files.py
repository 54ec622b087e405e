"""Reading a tokenizer from tokenizer.json, from vocab.json with merges.txt, or from a SentencePiece model."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playground.convert.files import DOWNLOAD_AGAIN, check_real_file, read_json
from playground.convert.gguf.pre_tokenizers import PRE_TOKENIZERS
from playground.convert.parts.config import Config
from playground.convert.tokens import post_processor, split_by
from playground.errors import PlaygroundError
from playground.medium import worded
from playground.models.encoder_decoder.audio import LogMel
from playground.models.encoder_decoder.token_rules import TokenRules, generation_options
from playground.models.sources.artifacts import fetch_tokenizer
from playground.models.sources.detection import SETTINGS_FILES, TEMPLATE_FILES
from playground.models.sources.resolving import Source
from playground.models.tokenization.chat_template import ChatTemplate
from playground.models.tokenization.codecs import MARIAN_FILES, Codec, JsonCodec, MarianCodec, SentencePieceCodec
from playground.models.tokenization.prefix_space import sentencepiece_rule, with_llama_rule
from playground.models.tokenization.token_list import TokenListCodec, with_named_ends
from playground.models.tokenization.tokenizer import Tokenizer
from playground.strict_json import parse_json
from playground.text_files import decode_text

_EXTRA_KEYS = ("additional_special_tokens", "model_specific_special_tokens", "extra_special_tokens")

Added = dict[int, tuple[str, bool]]
"""Added tokens, which are never split, by id: their text, and whether they are special."""


def load_tokenizer(source: Source) -> Tokenizer:
    """From a catalogue name, a repo id, a folder or a file. No weights are downloaded, unless it is in a GGUF file."""
    paths = fetch_tokenizer(source)
    tokenizer, folder = read_tokenizer(paths), next(iter(paths.values())).parent
    files = {name: read_json(folder / name) for name in SETTINGS_FILES if (folder / name).is_file()}
    if not files.get("config.json", {}).get("is_encoder_decoder"):
        return tokenizer
    rules = TokenRules.read(generation_options(files), sys.maxsize)
    return tokenizer.for_encoder_decoder(rules.places, LogMel.read(Config(files.get("preprocessor_config.json", {}))))


def read_tokenizer(paths: Mapping[str, Path]) -> Tokenizer:
    def optional(name: str) -> dict[str, Any]:
        return read_json(paths[name]) if name in paths else {}

    config = optional("special_tokens_map.json") | optional("tokenizer_config.json")
    vocabulary = next(iter(paths.values()))
    try:
        named = _named_tokens(config)
        if "tokenizer.json" in paths and (listed := _token_list(paths["tokenizer.json"])):
            return with_named_ends(
                listed, *(listed.ids.get(named.get(role, "")) for role in ("bos_token", "eos_token"))
            )
        special = {*named.values(), *_extra_tokens(config)}
        added = {token: (text, text in special) for text, token in optional("added_tokens.json").items()}
        for token, details in config.get("added_tokens_decoder", {}).items():
            added[int(token)] = (details["content"], bool(details.get("special")))
        codec = _codec(paths, config, named, added)
        # transformers matches an extra special token whole, even if the files list it only as an ordinary one.
        extra = {codec.ids[text]: (text, True) for text in _extra_tokens(config) if text in codec.ids}
        if not extra.keys() <= codec.special | added.keys():
            codec = _codec(paths, config, named, extra | added)
        sources = _template_sources(paths, optional("chat_template.json") | config)
        template = ChatTemplate(sources, named) if sources else None
        return Tokenizer(codec, template, *(codec.ids.get(named.get(role, "")) for role in ("bos_token", "eos_token")))
    except PlaygroundError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception for a file that it cannot parse.
        raise PlaygroundError(
            f"{vocabulary} or the settings beside it are not a tokenizer that can be read ({error!r:.200}). "
            f"{DOWNLOAD_AGAIN} Or {worded('name another with --tokenizer', 'choose another tokenizer')}."
        ) from None


def _token_list(path: Path) -> TokenListCodec | None:
    """None for the format of the tokenizers library, which has an object under "model"."""
    check_real_file(path)
    data = path.read_bytes()
    if re.search(rb'"model"\s*:\s*\{', data):
        return None
    try:
        return TokenListCodec(parse_json(decode_text(data)))
    except PlaygroundError as error:
        raise PlaygroundError(f"{path} is not a tokenizer that can be read. {error}") from None


def _codec(paths: Mapping[str, Path], config: Mapping[str, Any], named: Mapping[str, str], added: Added) -> Codec:
    for path in paths.values():
        if path.suffix == ".model":
            check_real_file(path)
    if MARIAN_FILES[0] in paths:
        return MarianCodec(paths, config)
    if "tokenizer.json" in paths:
        spec = with_llama_rule(read_json(paths["tokenizer.json"]), config, _model_type(paths))
        return JsonCodec(_with_added(spec, added))
    if "vocab.json" in paths:
        vocab = read_json(paths["vocab.json"])
        special = {vocab[text]: (text, True) for text in (*named.values(), "<|endoftext|>") if text in vocab}
        spec = _byte_level_bpe(vocab, paths["merges.txt"], config, named)
        if _model_type(paths) == "bart" and {"<s>", "</s>"} <= vocab.keys():
            spec["post_processor"] = post_processor({"<s>": vocab["<s>"]}, {"</s>": vocab["</s>"]})
            special |= {vocab[text]: (text, True) for text in ("<s>", "</s>")}
        return JsonCodec(_with_added(spec, special | added))
    if _model_type(paths) in ("t5", "mt5", "umt5"):
        config = {**config, "add_bos_token": False, "add_eos_token": True}
    space = sentencepiece_rule(config, _model_type(paths))
    return SentencePieceCodec(paths.get("tokenizer.model") or paths["spiece.model"], added, config, space)


def _model_type(paths: Mapping[str, Path]) -> object:
    """From the config.json beside the tokenizer, which transformers also consults."""
    config = next(iter(paths.values())).with_name("config.json")
    return read_json(config).get("model_type") if config.is_file() else None


def _named_tokens(config: Mapping[str, Any]) -> dict[str, str]:
    """bos_token, eos_token and the like, which a chat template can use by name."""
    tokens = {role: value for role, value in config.items() if role.endswith("_token")}
    for key in _EXTRA_KEYS:
        tokens |= config[key] if isinstance(config.get(key), dict) else {}
    return {role: text for role, value in tokens.items() if isinstance(text := _content(value), str)}


def _extra_tokens(config: Mapping[str, Any]) -> list[str]:
    """The special tokens beyond the usual ones, which are saved by name or in a list."""
    groups = (config.get(key) or () for key in _EXTRA_KEYS)
    return [_content(token) for group in groups for token in (group.values() if isinstance(group, dict) else group)]


def _content(token: Any) -> Any:
    """A token is saved as text, or as an object."""
    return token.get("content") if isinstance(token, dict) else token


def _template_sources(paths: Mapping[str, Path], config: Mapping[str, Any]) -> dict[str, str]:
    """By name. As in transformers, any template in a file of its own replaces all those in the config."""
    if files := {name: paths[file] for name, file in TEMPLATE_FILES.items() if file in paths}:
        sources = {name: _read_lines(path) for name, path in files.items()}
    elif isinstance(given := config.get("chat_template"), list):
        sources = {named["name"]: named["template"] for named in given}
    else:
        sources = given if isinstance(given, dict) else {"default": given or ""}
    return {name: source for name, source in sources.items() if source}


def _read_lines(path: Path) -> str:
    return re.sub(r"\r\n?", "\n", decode_text(path.read_bytes()))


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
    lines = _read_lines(merges).split("\n")
    pairs = [line.split() for line in lines if line.strip() and not line.startswith("#version")]
    spaced = bool(config.get("add_prefix_space"))
    byte_level = {"type": "ByteLevel", "add_prefix_space": spaced, "trim_offsets": False, "use_regex": True}
    spec: dict[str, Any] = {"version": "1.0", "normalizer": None, "pre_tokenizer": byte_level, "decoder": byte_level}
    spec |= {"model": {"type": "BPE", "vocab": vocab, "merges": pairs}, "post_processor": None}
    if str(config.get("tokenizer_class")).startswith("Qwen2"):
        words = split_by(*PRE_TOKENIZERS["qwen2"].patterns)
        spec["normalizer"] = {"type": "NFC"}
        spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [words, byte_level | {"use_regex": False}]}
    if config.get("add_bos_token") and (bos := named.get("bos_token", "")) in vocab:
        spec["post_processor"] = post_processor({bos: vocab[bos]}, {})
    return spec
