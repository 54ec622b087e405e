"""Prints which vector instructions each engine uses here. Run in the peers' environment."""

import ctypes
import re
import sys
from pathlib import Path

import numpy as np
import torch

_VECTOR = re.compile(r"SS+E\d|AVX|FMA|F16C|AMX|NEON|ASIMD|SVE|DOTPROD|MATMUL")


def llama_cpp() -> list[str]:
    """What it was compiled for, by its own account."""
    built = next(Path(sys.prefix, "llama.cpp/build/bin").glob("libllama.*"), None)
    if built is None:
        return ["not built"]
    library = ctypes.CDLL(str(built))
    library.llama_print_system_info.restype = ctypes.c_char_p
    return list(filter(_VECTOR.match, re.findall(r"(\w+) = 1", library.llama_print_system_info().decode())))


def processor() -> list[str]:
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return [name for name, has in features.items() if has and _VECTOR.match(name)]


if __name__ == "__main__":
    print(f"- llama.cpp is compiled for {', '.join(llama_cpp())}.")
    print(f"- PyTorch, under transformers, uses {torch.backends.cpu.get_cpu_capability()}.")
    print(f"- onnxruntime, under ours, Optimum's graph and genai, chooses as it runs among {', '.join(processor())}.")
