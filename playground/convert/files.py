"""Reading a model's files, and telling what a file is when it is not what it should be."""

import json
from pathlib import Path
from typing import Any

from playground.errors import PlaygroundError

PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle")
GGUF_MAGIC = b"GGUF"
DOWNLOAD_AGAIN = "Download or copy it again."


def first_bytes(path: Path, count: int = 64) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except FileNotFoundError:
        raise PlaygroundError(f"{path} is missing. {DOWNLOAD_AGAIN}") from None
    except OSError as error:
        raise PlaygroundError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from None


def check_real_file(path: Path, *, is_gguf: bool = False) -> None:
    """Refuse what often stands in for a model's file: nothing, a Git LFS pointer, a web page or GGUF."""
    start = first_bytes(path)
    if not start:
        raise PlaygroundError(f"{path} is empty, so its download was probably cut short. {DOWNLOAD_AGAIN}")
    if start.startswith(b"version https://git-lfs"):
        raise PlaygroundError(
            f"{path} is a Git LFS pointer, not the file itself. "
            "Run `git lfs pull` in that folder, or load the model by its Hugging Face repo id."
        )
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise PlaygroundError(f"{path} is a web page. Download the raw file rather than the page that shows it.")
    if start.startswith(GGUF_MAGIC) and not is_gguf:
        raise PlaygroundError(f"{path} is a GGUF file under another format's name. Rename it to end in .gguf.")


def pickle_error(name: object) -> PlaygroundError:
    return PlaygroundError(
        f"{name} holds pickled PyTorch weights, which are never opened because unpickling can run code. "
        "Use a safetensors copy: if you trust the file, load it in transformers and call `save_pretrained`."
    )


def read_json(path: Path) -> dict[str, Any]:
    check_real_file(path)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise PlaygroundError(f"{path} is not valid JSON ({error}). Correct it, or download it again.") from None
    if not isinstance(content, dict):
        raise PlaygroundError(f"{path} should hold a JSON object. Correct it, or download it again.")
    return content


def gigabytes(nbytes: float) -> str:
    return f"{nbytes / 1e9:,.1f} GB" if nbytes >= 1e9 else f"{nbytes / 1e6:,.{0 if nbytes >= 1e7 else 1}f} MB"
