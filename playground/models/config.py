"""Sizes and special token ids from a model's config files. Each family has its own names for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from playground.convert.names import SAMPLING_KEY
from playground.convert.parts.config import Config
from playground.models.catalogue import CatalogueEntry
from playground.sampling.recommended import Recommended, from_generation_config, from_gguf

CONTEXT_NAMES = (
    "max_position_embeddings",
    "n_positions",
    "context_length",
    "max_seq_len",
    "max_sequence_length",
    "n_ctx",
    "seq_length",
)


@dataclass(frozen=True)
class ModelConfig:
    """A field is None if no file gives it. A catalogue entry's value wins over the files'."""

    architecture: str | None = None
    context_length: int | None = None
    kv_heads: int | None = None
    head_size: int | None = None
    eos_ids: tuple[int, ...] | None = None
    bos_id: int | None = None
    is_genai: bool = False
    recommended: Recommended | None = None
    #: The files themselves, by name.
    files: Mapping[str, dict[str, Any]] = field(default_factory=dict)

    def file(self, name: str = "config.json") -> Config:
        return Config(self.files.get(name, {}))


def read_config(entry: CatalogueEntry, files: Mapping[str, dict[str, Any]]) -> ModelConfig:
    config, generation, genai = (files.get(f"{kind}config.json", {}) for kind in ("", "generation_", "genai_"))
    genai_model = _section(genai, "model")
    options = _section(genai_model, "decoder") | genai_model | config | _section(config, "text_config")

    def size(*names: str) -> int | None:
        return next((options[name] for name in names if type(options.get(name)) is int and options[name] > 0), None)

    hidden, heads = (
        size("hidden_size", "n_embd", "d_model"),
        size("num_attention_heads", "n_head", "num_heads", "n_heads"),
    )
    eos_ids = _ids(generation.get("eos_token_id")) or _ids(options.get("eos_token_id")) or None
    # onnxruntime-genai invents a bos_token_id for a model that has none.
    bos_ids = _ids(generation.get("bos_token_id")) or _ids(config.get("bos_token_id"))
    return ModelConfig(
        architecture=options.get("model_type") or options.get("type"),
        context_length=entry.context_length or size(*CONTEXT_NAMES),
        kv_heads=entry.kv_heads or size("num_key_value_heads", "num_kv_heads") or heads,
        head_size=entry.head_size or size("head_dim", "head_size") or (hidden // heads if hidden and heads else None),
        eos_ids=eos_ids if entry.eos_ids is None else entry.eos_ids,
        bos_id=bos_ids[0] if bos_ids else None,
        is_genai=bool(genai),
        recommended=from_generation_config(generation) or from_gguf(_section(config, SAMPLING_KEY)),
        files=files,
    )


def _section(options: Mapping[str, Any], name: str) -> dict[str, Any]:
    section = options.get(name)
    return section if isinstance(section, dict) else {}


def _ids(value: Any) -> tuple[int, ...]:
    return tuple(token for token in (value if isinstance(value, list) else [value]) if type(token) is int)
