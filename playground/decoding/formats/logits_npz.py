"""A run's logits as an .npz file."""

import os
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from playground.decoding.run import Run
from playground.errors import PlaygroundError
from playground.files import check_target, writing_into

VERSION = 1
MAX_BYTES = 2**30
#: In the places of ids after a text has ended. Numbers there are NaN.
NO_TOKEN = -1
_ABOUT = {"version", "model", "prompt_ids", "token_ids", "lengths"}
_LAYOUTS = (_ABOUT | {"logits"}, _ABOUT | {"top_ids", "top_logits", "top_logprobs"})


def check_path(path: Path) -> None:
    """Refuse a path that cannot be written, before any time is spent on generating."""
    if path.is_dir():
        raise PlaygroundError(f"{path} is a folder. Name a file to save the logits in, such as {path / 'logits.npz'}.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise PlaygroundError(f"{path} cannot be written: {path.parent} is not a folder that you may write in.")
    check_target(path, _is_saved_logits)


def check_size(beams: int, steps: int, vocab_size: int, top: int | None) -> None:
    # A candidate has an int32 id, a logit and a log-probability.
    size = beams * steps * (4 * vocab_size if top is None else 12 * min(top, vocab_size))
    if size > MAX_BYTES:
        way_out = "Add --save-top 50 to keep only the best candidates" if top is None else "Lower --save-top"
        raise PlaygroundError(
            f"Logits shaped [{beams}, {steps}, {top or vocab_size}] could take {size / 2**30:.2f} GiB, and the limit "
            f"is {MAX_BYTES / 2**30:g} GiB. {way_out}, or ask for fewer tokens or beams."
        )


def save_logits(run: Run, path: Path, top: int | None = None) -> None:
    """Write the whole vocabulary, or the `top` best of the candidates that the run recorded, for every beam."""
    lengths = [len(beam.token_ids) for beam in run.beams]
    token_ids = np.full((len(lengths), max(lengths)), NO_TOKEN, dtype=np.int64)
    for row, beam in enumerate(run.beams):
        token_ids[row, : lengths[row]] = beam.token_ids
    arrays: dict[str, Any] = {
        "version": VERSION,
        "model": run.model.name,
        "prompt_ids": run.prompt_ids,
        "token_ids": token_ids,
        "lengths": lengths,
        **(_whole(run, token_ids.shape) if top is None else _best(run, token_ids.shape, top)),
    }
    with writing_into(path.parent, _is_saved_logits) as staging, (staging / path.name).open("wb") as file:
        np.savez(file, **arrays)


def _is_saved_logits(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()} in _LAYOUTS
    except (OSError, BadZipFile):
        return False


def _whole(run: Run, shape: tuple[int, ...]) -> dict[str, Any]:
    logits = np.full((*shape, run.model.vocab_size), np.nan, dtype=np.float32)
    for row, beam in enumerate(run.beams):
        logits[row, : len(beam.token_ids)] = run.logits_of(beam)
    return {"logits": logits}


def _best(run: Run, shape: tuple[int, ...], top: int) -> dict[str, Any]:
    top = min(top, run.model.vocab_size)
    ids = np.full((*shape, top), NO_TOKEN, dtype=np.int32)
    logits, logprobs = np.full((2, *shape, top), np.nan, dtype=np.float32)
    for row, beam in enumerate(run.beams):
        for step, (_, candidates) in enumerate(run.choices_of(beam)):
            ids[row, step] = candidates.ids[:top]
            logits[row, step] = candidates.logits[:top]
            logprobs[row, step] = candidates.logprobs[:top]
    return {"top_ids": ids, "top_logits": logits, "top_logprobs": logprobs}
