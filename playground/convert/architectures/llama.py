"""Llama, and the architectures that differ from it in a detail: Mistral, Qwen2 and Qwen3."""

import numpy as np

from playground.convert.architectures.config import Config
from playground.convert.architectures.layers import Layers, Norm, Projection, Sizes, head_size
from playground.convert.architectures.rope import rotary_tables
from playground.convert.weights.checkpoint import Checkpoint
from playground.convert.weights.safetensors_file import Weights

_CONTEXT_BY_DEFAULT = {"llama": 2048, "mistral": 131_072, "qwen2": 32_768, "qwen3": 32_768}
_NO_WINDOW = -1


def sizes(config: Config) -> Sizes:
    family, hidden, heads = config.get("model_type"), config.size("hidden_size"), config.size("num_attention_heads")
    kv_heads = config.size("num_key_value_heads", heads)
    if heads % kv_heads:
        config.refuse("num_key_value_heads", f"It must divide num_attention_heads, {heads}.")
    head = config.get("head_dim") or (128 if family == "qwen3" else head_size(config, hidden, "num_attention_heads"))
    if config.size("head_dim", head) % 2:
        config.refuse("head_dim", "Rotary embeddings need an even head size.")
    return Sizes(
        layers=config.size("num_hidden_layers"),
        hidden=hidden,
        heads=heads,
        kv_heads=kv_heads,
        head=head,
        vocab=config.size("vocab_size"),
        context=config.size("max_position_embeddings", _CONTEXT_BY_DEFAULT[family]),
    )


def build(net: Layers, config: Config, weights: Checkpoint) -> tuple[Norm, Projection]:
    """Returns the final norm and the LM head, which the logit lens applies to every layer."""
    graph, size = net.graph, net.sizes
    windows = _windows(config, size)

    def norm(module: str) -> Norm:
        scale = graph.weight(f"{module}.weight", weights.vector(f"{module}.weight", size.hidden))
        return Norm(config.number("rms_norm_eps", 1e-6), scale)

    padding = ((0, 0), (0, (size.padded_head - size.head) // 2))
    tables = zip(("cos", "sin"), rotary_tables(config, size.head, size.context), strict=True)
    rotary = tuple(graph.weight(f"rotary.{name}", np.pad(table, padding)) for name, table in tables)
    tied = config.get("tie_word_embeddings", False)
    x, head = net.embed("embed_tokens", *weights.embedding_and_head("embed_tokens", size.vocab, size.hidden, tied=tied))
    next_norm = norm("layers.0.input_layernorm")
    normed = next_norm(graph, x)
    for layer, window in enumerate(windows):
        update = _attention(net, config, weights, layer, normed, rotary, window)
        normed, x = norm(f"layers.{layer}.post_attention_layernorm").after_adding(graph, x, update, None, None)
        update = _mlp(net, config, weights, f"layers.{layer}.mlp", normed)
        next_norm = norm(f"layers.{layer + 1}.input_layernorm" if layer + 1 < size.layers else "norm")
        normed, x = net.end_layer(layer, x, update, next_norm)
    return next_norm, head


def _attention(
    net: Layers, config: Config, weights: Checkpoint, layer: int, x: str, rotary: tuple[str, ...], window: int
) -> str:
    size, module, family = net.sizes, f"layers.{layer}.self_attn", config.get("model_type")
    biased = bool(config.get("attention_bias")) and family != "qwen2"
    heads = {"q": size.heads, "k": size.kv_heads, "v": size.kv_heads}
    parts = [
        _read(weights, f"{module}.{kind}_proj", count * size.head, size.hidden, biased or family == "qwen2")
        for kind, count in heads.items()
    ]
    qkv = [net.linear(f"{module}.qkv_proj", x, *(size.pad_heads(packed) for packed in _pack(parts)))]
    if family == "qwen3":
        widths = net.graph.constant([count * size.padded_head for count in heads.values()])
        q, k, v = net.graph.ops("Split", [qkv[0], widths], [None] * 3, axis=-1)
        q, k = (_norm_heads(net, config, weights, f"{module}.{kind}_norm", y) for kind, y in (("q", q), ("k", k)))
        qkv = [q, k, v]
    attended = net.attention(layer, qkv, size.head**-0.5, rotary, window)
    matrix, *bias = _read(weights, f"{module}.o_proj", size.hidden, size.heads * size.head, biased)
    return net.linear(f"{module}.o_proj", attended, size.pad_heads(matrix.T).T, *bias)


def _norm_heads(net: Layers, config: Config, weights: Checkpoint, module: str, x: str) -> str:
    graph, size = net.graph, net.sizes
    # Padding lowers the mean square by this share, which the scale and epsilon make up for.
    share = size.head / size.padded_head
    scale = size.pad_heads(weights.vector(f"{module}.weight", size.head)) * np.float32(share**0.5)
    norm = Norm(config.number("rms_norm_eps", 1e-6) * share, graph.weight(f"{module}.weight", scale))
    heads = graph.op("Reshape", x, graph.constant([0, 0, -1, size.padded_head]))
    return graph.op("Reshape", norm(graph, heads), graph.constant([0, 0, -1]))


def _mlp(net: Layers, config: Config, weights: Checkpoint, module: str, x: str) -> str:
    hidden, inner, biased = net.sizes.hidden, config.size("intermediate_size"), bool(config.get("mlp_bias"))
    parts = [_read(weights, f"{module}.{kind}_proj", inner, hidden, biased) for kind in ("gate", "up")]
    both = net.linear(f"{module}.gate_up_proj", x, *_pack(parts))
    gate, up = net.graph.ops("Split", [both], [None, None], axis=-1, num_outputs=2)
    x = net.graph.op("Mul", net.activation(config, "hidden_act", "silu", gate), up)
    return net.linear(f"{module}.down_proj", x, *_read(weights, f"{module}.down_proj", hidden, inner, biased))


def _read(weights: Checkpoint, module: str, outputs: int, inputs: int, biased: bool) -> list[Weights]:
    """A linear layer's matrix, then its bias if it has one."""
    matrix = weights.matrix(module, outputs, inputs)
    return [matrix, weights.vector(f"{module}.bias", outputs)] if biased else [matrix]


def _pack(parts: list[list[Weights]]) -> list[Weights]:
    """Linear layers that read the same input, as one."""
    return [np.concatenate(kind) for kind in zip(*parts, strict=True)]


def _windows(config: Config, size: Sizes) -> list[int]:
    """How many tokens each layer's attention sees, the present one included."""
    family = config.get("model_type")
    window = config.options.get("sliding_window", None if family == "llama" else 4096)
    if family.startswith("qwen") and not config.get("use_sliding_window"):
        window = None
    first = config.get("max_window_layers", 28) if family.startswith("qwen") else 0
    usual = ["sliding_attention" if window and layer >= first else "full_attention" for layer in range(size.layers)]
    kinds = config.get("layer_types", usual)
    allowed = ["full_attention", "sliding_attention"] if window else ["full_attention"]
    if not isinstance(kinds, list) or len(kinds) != size.layers or any(kind not in allowed for kind in kinds):
        config.refuse("layer_types")
    if "sliding_attention" not in kinds or config.size("sliding_window", 4096) >= size.context:
        return [_NO_WINDOW] * size.layers
    if family == "llama":
        config.refuse("sliding_window", 'Llama has no window: remove the option, or set model_type to "mistral".')
    return [window if kind == "sliding_attention" else _NO_WINDOW for kind in kinds]
