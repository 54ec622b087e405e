"""Qwen3: Qwen2 without its biases, and with each head's queries and keys normalised."""

from typing import ClassVar

from playground.convert.architectures.llama import Llama
from playground.convert.architectures.qwen2 import Qwen2


class Qwen3(Qwen2):
    defaults: ClassVar = {**Qwen2.defaults, "head_dim": 128}
    has_qk_norm = True
    has_bias = Llama.has_bias


ARCHITECTURE = Qwen3
