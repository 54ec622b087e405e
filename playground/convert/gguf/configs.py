"""For each of llama.cpp's architectures, the config.json that a file's metadata stands for.

What a file does not record, such as the activation function, is what the family's published models use.
"""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from playground.convert.files import DOWNLOAD_AGAIN
from playground.convert.gguf.header import GGUFTensor
from playground.errors import PlaygroundError

USE_A_SERVER = "Run it as it is with --provider llama.cpp."

# Keys that change the maths in ways that are not built here, each with the value at which it does nothing.
_NEUTRAL: Mapping[str, Any] = {
    "expert_count": 0, "attention.causal": True, "attention.max_alibi_bias": 0, "attention.clamp_kqv": 0,
    "attention.scale": 0, "attention.temperature_scale": 0, "embedding_scale": 0, "logit_scale": 0,
    "residual_scale": 0, "rope.dimension_sections": [], "rope.scaling.yarn_log_multiplier": 0,
}  # fmt: skip
_NO_EFFECT = ("vocab_size", "rope.scaling.finetuned", "tensor_data_layout", "vision.", "mm.", "expert_used_count")
Options = dict[str, Any]
ROPE_TENSORS = ("rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight")
_GEMMA2_27B_LAYERS, _GEMMA3_1B_LAYERS, _GEMMA3_27B_LAYERS = 46, 26, 62
_GEMMA3_LARGER_LAYERS, _GEMMA3_LARGER_CONTEXT = (34, 48, _GEMMA3_27B_LAYERS), 131_072


class Metadata:
    """Records which keys were read, so that the others can be reported."""

    def __init__(self, label: str, everything: Mapping[str, Any], tensors: Mapping[str, GGUFTensor]) -> None:
        self.label, self.tensors = label, tensors
        self.architecture = str(everything.get("general.architecture"))
        prefix = f"{self.architecture}."
        self._values = {key.removeprefix(prefix): value for key, value in everything.items() if key.startswith(prefix)}
        self._read: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return self._values.get(key, default)

    def size(self, key: str, default: int | None = None) -> int:
        """A positive whole number. Some writers put 0 for a key that does not apply, and that takes the default."""
        value = self.get(key) or default
        if value is None:
            raise PlaygroundError(f"{self.label} has no {self.architecture}.{key} in its metadata. {DOWNLOAD_AGAIN}")
        if type(value) is not int or value < 1:
            self.refuse(key)
        return value

    def number(self, key: str, default: float) -> float:
        """A positive number. As with `size`, 0 takes the default."""
        value = self.get(key) or default
        if type(value) not in (int, float) or not value >= 0:
            self.refuse(key)
        return float(value)

    def flags(self, key: str, count: int) -> list[bool] | None:
        """A true or false for each layer, if the file has the key."""
        value = self.get(key)
        if value is not None and (not isinstance(value, list) or len(value) != count):
            self.refuse(key)
        return None if value is None else [bool(flag) for flag in value]

    def refuse(self, key: str, reason: str = "conversion does not support") -> NoReturn:
        raise PlaygroundError(
            f"{self.label} sets {self.architecture}.{key} = {self._values.get(key)!r:.200}, which {reason}. "
            f"{USE_A_SERVER}"
        )

    def refuse_foreign_keys(self) -> None:
        for key, neutral in _NEUTRAL.items():
            if self.get(key, neutral) != neutral:
                self.refuse(key)

    def ignored_keys(self) -> list[str]:
        """The keys that have a value, were never read, and are not known to be harmless."""
        unread = (key for key, value in self._values.items() if value and key not in self._read)
        return [f"{self.architecture}.{key}" for key in unread if not key.startswith(_NO_EFFECT)]


def _sizes(file: Metadata) -> Options:
    return {
        "vocab_size": file.tensors["token_embd.weight"].shape[0],
        "hidden_size": file.size("embedding_length"),
        "num_hidden_layers": file.size("block_count"),
        "num_attention_heads": file.size("attention.head_count"),
        "max_position_embeddings": file.size("context_length"),
        "tie_word_embeddings": "output.weight" not in file.tensors,
    }


def _head_size(file: Metadata) -> int:
    divided = file.size("embedding_length") // file.size("attention.head_count")
    head = file.size("attention.key_length", file.size("attention.head_dim", divided))
    if file.size("attention.value_length", head) != head:
        file.refuse("attention.value_length")
    return head


def _rotated_share(file: Metadata) -> float:
    """transformers rounds head size × share down, so a share that is not exact in binary is nudged up."""
    head = _head_size(file)
    rotated = file.size("rope.dimension_count", head)
    return rotated / head if int(head * (rotated / head)) == rotated else (rotated + 0.5) / head


def _rope(file: Metadata, theta: float = 10_000) -> Options:
    """transformers' `rope_parameters`."""
    context = file.size("context_length")
    trained = file.size("rope.scaling.original_context_length", context)
    rope: Options = {"rope_type": "default", "rope_theta": file.number("rope.freq_base", theta)}
    kind, gain = file.get("rope.scaling.type") or "linear", file.number("rope.scaling.attn_factor", 1)
    factor = 1.0 if kind == "none" else file.number("rope.scaling.factor", file.number("rope.scale_linear", 1))
    always, short, long = (_numbers(file, name) for name in ROPE_TENSORS)
    if always or short or long:
        if factor != 1:
            file.refuse("rope.scaling.factor")
        if (rotated := 2 * len(always or short or long)) != file.size("rope.dimension_count", _head_size(file)):
            file.refuse("rope.dimension_count", f"contradicts its rotary factors, which are for {rotated} features")
        # Llama 3's scaling is stored as a divisor for each frequency. That is LongRoPE with one list for all lengths.
        factors = {"short_factor": always or short, "long_factor": always or long, "attention_factor": gain}
        trained = context if always else trained
        return rope | factors | {"rope_type": "longrope", "original_max_position_embeddings": trained}
    if gain != 1:
        file.refuse("rope.scaling.attn_factor")
    if kind == "yarn":
        return rope | _yarn(file) | {"factor": factor, "original_max_position_embeddings": trained}
    if kind not in ("none", "linear"):
        file.refuse("rope.scaling.type")
    return rope if factor == 1 else rope | {"rope_type": "linear", "factor": factor}


def _numbers(file: Metadata, tensor: str) -> list[float]:
    return file.tensors[tensor].read().tolist() if tensor in file.tensors else []


def _yarn(file: Metadata) -> Options:
    if file.get("rope.scaling.yarn_ext_factor", 1) not in (1, -1):
        file.refuse("rope.scaling.yarn_ext_factor")
    keys = {"attention_factor": "attn_factor", "beta_fast": "beta_fast", "beta_slow": "beta_slow"}
    given = {option: value for option, key in keys.items() if (value := file.number(f"rope.scaling.yarn_{key}", 0))}
    return {"rope_type": "yarn", "truncate": bool(file.get("rope.scaling.yarn_truncate", True)), **given}


def _llama(file: Metadata) -> Options:
    """Also Mistral, which llama.cpp stores as Llama."""
    if file.architecture != "phi3" and _rotated_share(file) != 1:
        file.refuse("rope.dimension_count")
    return _sizes(file) | {
        "model_type": file.architecture,
        "intermediate_size": file.size("feed_forward_length"),
        "num_key_value_heads": file.size("attention.head_count_kv", file.size("attention.head_count")),
        "head_dim": _head_size(file),
        "rms_norm_eps": file.number("attention.layer_norm_rms_epsilon", 1e-6),
        "rope_parameters": _rope(file),
        "attention_bias": "blk.0.attn_output.bias" in file.tensors,
        "mlp_bias": "blk.0.ffn_up.bias" in file.tensors,
    }


def _smollm3(file: Metadata) -> Options:
    has_rope = file.flags("attention.rope_pattern", file.size("block_count"))
    return _llama(file) | {"no_rope_layers": [int(flag) for flag in has_rope] if has_rope else None}


def _phi3(file: Metadata) -> Options:
    options = _llama(file)
    trained = options["rope_parameters"].get("original_max_position_embeddings", options["max_position_embeddings"])
    return options | {
        "original_max_position_embeddings": trained,
        "partial_rotary_factor": _rotated_share(file),
        "sliding_window": file.get("attention.sliding_window") or None,
    }


def _gemma(file: Metadata, *, is_27b: bool, window: int | None, period: int) -> Options:
    """Of each `period` layers, the last sees the whole context, unless the file lists the windowed layers."""
    options = _llama(file)
    layers, key = options["num_hidden_layers"], "attention.sliding_window_pattern"
    period = file.size(key, period) if type(file.get(key)) is int else period
    listed = None if type(file.get(key)) is int else file.flags(key, layers)
    slides = listed or [(layer + 1) % period != 0 for layer in range(layers)]
    # The file does not record this. The 27B models, known by their depth, are the only ones that differ.
    scalar = options["hidden_size"] // options["num_attention_heads"] if is_27b else options["head_dim"]
    return options | {
        "query_pre_attn_scalar": scalar,
        "sliding_window": window,
        "layer_types": ["sliding_attention" if window and flag else "full_attention" for flag in slides],
    }


def _gemma2(file: Metadata) -> Options:
    is_27b = file.size("block_count") == _GEMMA2_27B_LAYERS
    return _gemma(file, is_27b=is_27b, window=file.size("attention.sliding_window", 4096), period=2) | {
        "attn_logit_softcapping": file.number("attn_logit_softcapping", 50),
        "final_logit_softcapping": file.number("final_logit_softcapping", 30),
    }


def _gemma3(file: Metadata) -> Options:
    layers, window = file.size("block_count"), file.get("attention.sliding_window") or None
    options = _gemma(file, is_27b=layers == _GEMMA3_27B_LAYERS, window=window, period=6)
    full = _rope(file, file.number("rope.global.freq_base", 1e6))
    local_theta = file.number("rope.freq_base_swa", file.number("rope.local.freq_base", 1e4))
    softcap = file.number("final_logit_softcapping", 0)
    # llama.cpp's converter always writes rope.freq_base, and never rope.local.freq_base. Ollama's files lack the larger
    # models' rotary scaling, and give the 1B a soft cap. Ollama corrects both as it loads them.
    if window and (file.get("rope.local.freq_base") or not file.get("rope.freq_base")):
        softcap = 0 if layers == _GEMMA3_1B_LAYERS else softcap
        is_larger = layers in _GEMMA3_LARGER_LAYERS or file.size("context_length") >= _GEMMA3_LARGER_CONTEXT
        if is_larger and full["rope_type"] == "default" and not file.get("rope.scaling.type"):
            full |= {"rope_type": "linear", "factor": file.number("rope.scaling.factor", 8)}
    return options | {
        "model_type": "gemma3_text",
        "rope_parameters": {
            "full_attention": full,
            "sliding_attention": {"rope_type": "default", "rope_theta": local_theta},
        },
        "final_logit_softcapping": softcap or None,
    }


def _gpt2(file: Metadata) -> Options:
    # llama.cpp's converter writes 4 × the hidden size whatever the MLP's width, so the tensor is asked.
    stated, up = file.size("feed_forward_length"), file.tensors.get("blk.0.ffn_up.weight")
    return _sizes(file) | {
        "model_type": "gpt2",
        "n_inner": up.shape[0] if up else stated,
        "layer_norm_epsilon": file.number("attention.layer_norm_epsilon", 1e-5),
    }


def _gpt_neox(file: Metadata) -> Options:
    return _sizes(file) | {
        "model_type": "gpt_neox",
        "intermediate_size": file.size("feed_forward_length"),
        "layer_norm_eps": file.number("attention.layer_norm_epsilon", 1e-5),
        "use_parallel_residual": bool(file.get("use_parallel_residual", True)),
        "attention_bias": "blk.0.attn_qkv.bias" in file.tensors,
        "rope_parameters": _rope(file) | {"partial_rotary_factor": _rotated_share(file)},
    }


CONFIG_READERS: Mapping[str, Callable[[Metadata], Options]] = {
    "gemma2": _gemma2,
    "gemma3": _gemma3,
    "gpt2": _gpt2,
    "gptneox": _gpt_neox,
    "llama": _llama,
    "phi3": _phi3,
    "qwen2": _llama,
    "qwen3": _llama,
    "smollm3": _smollm3,
}
"""By `general.architecture`."""
