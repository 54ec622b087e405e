"""What differs between inference engines: the order of their stages, and a few conventions.

Saved runs and links name a preset, so what a preset does to given settings never changes. When an engine changes, its
new behaviour gets a new preset. `defaults` may change: the page copies them into the settings, which are what is saved.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

#: The penalties that count a token's uses, and with the repetition penalty, those that look back over a window.
COUNTED_PENALTIES = ("frequency_penalty", "presence_penalty")
WINDOWED_PENALTIES = ("repetition_penalty", *COUNTED_PENALTIES)


@dataclass(frozen=True)
class Engine:
    name: str
    #: The stages that the engine has, in its order.
    stages: tuple[str, ...]
    #: The values that it uses when the caller sets none.
    defaults: Mapping[str, float] = field(default_factory=dict)
    #: Tokens that tie with the k-th all stay; otherwise exactly k do.
    top_k_keeps_ties: bool = False
    #: Top-p stops at mass > p; otherwise at mass >= p.
    top_p_must_exceed: bool = False
    #: Top-p measures mass as it was before min-p.
    top_p_ignores_min_p: bool = False
    #: How many recent tokens the penalties see; None for all.
    penalty_window: int | None = None
    #: Frequency and presence count the prompt as well as the output.
    counts_prompt: bool = False
    #: Frequency and presence are added to negative logits, which rewards repeats: the `frequency-sign` bug.
    adds_below_zero: bool = False
    #: A temperature between 0 and this is raised to it.
    min_temperature: float = 0.0

    def floored(self, temperature: float) -> float:
        """The temperature that the engine really divides by. 0 still means greedy."""
        return max(temperature, self.min_temperature) if temperature else 0.0


_VLLM_STAGES = (
    *("min_new_tokens", "logit_bias", "repetition_penalty", "frequency_penalty", "presence_penalty"),
    *("temperature", "min_p", "top_k", "top_p"),
)


_ENGINES = (
    Engine(
        "transformers",
        stages=(
            *("logit_bias", "repetition_penalty", "no_repeat_ngram_size", "min_length", "min_new_tokens"),
            *("temperature", "top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"),
        ),
        defaults={"top_k": 50},
        top_k_keeps_ties=True,
    ),
    Engine(
        "llama.cpp",
        stages=(
            *("logit_bias", "repetition_penalty", "frequency_penalty", "presence_penalty", "dry_multiplier"),
            *("top_n_sigma", "top_k", "typical_p", "top_p", "min_p", "xtc_probability", "temperature"),
        ),
        defaults={"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "dry_penalty_last_n": 64},
        penalty_window=64,
        counts_prompt=True,
    ),
    Engine("vllm", stages=_VLLM_STAGES, top_k_keeps_ties=True),
    Engine("vllm-0.35", stages=_VLLM_STAGES, min_temperature=0.01),
    Engine(
        "onnxruntime-genai",
        stages=("min_length", "repetition_penalty", "no_repeat_ngram_size", "top_k", "temperature", "top_p"),
        defaults={"top_k": 50},
    ),
    Engine(
        "openvino-genai",
        stages=(
            *("min_new_tokens", "repetition_penalty", "presence_penalty", "frequency_penalty"),
            *("top_k", "temperature", "min_p", "top_p"),
        ),
        top_p_must_exceed=True,
        top_p_ignores_min_p=True,
        adds_below_zero=True,
    ),
)

ENGINES: Mapping[str, Engine] = {engine.name: engine for engine in _ENGINES}
