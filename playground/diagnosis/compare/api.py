"""`playground.compare`: from models, sources, files or arrays to a result. The command calls it too."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from playground.convert.names import Progress
from playground.decoding.generate import DEFAULT_NEW_TOKENS
from playground.decoding.run import Run
from playground.diagnosis.compare.comparison import Comparison
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side, with_cache, without_cache
from playground.diagnosis.compare.windows import WindowedComparison
from playground.errors import PlaygroundError
from playground.loading import load
from playground.logits.files import Hints, read_array, read_file
from playground.models import Model, TemplateOptions, conversation_of, load_tokenizer
from playground.models.server_address import is_server_url
from playground.sampling import Settings
from playground.text_files import decode_text

MAX_TEXT_BYTES = 2**24
_MODEL_FILES = (".onnx", ".ort", ".xml", ".safetensors", ".gguf")
_LOGITS_FILES = (".npy", ".npz", ".json", ".csv", ".tsv", ".txt", ".bin", ".raw", ".f32", ".f16")


def compare(
    a: Any,
    b: Any = None,
    prompt: Any = None,
    *,
    chat: bool = False,
    template_options: TemplateOptions | None = None,
    max_new_tokens: int | None = None,
    cache: bool = False,
    settings_a: Settings | None = None,
    settings_b: Settings | None = None,
    seed: int | None = None,
    start: int | None = None,
    text_file: str | os.PathLike[str] | None = None,
    window: int | None = None,
    max_windows: int | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> ComparisonReport:
    """Run two sources of logits on the same tokens, and say how they differ. A is the reference.

    Each of `a` and `b` is a `Model`, anything that `load` opens, the path of a logits file, an array of logits or a
    `Run`. Leave `b` out to compare a model with itself, under `cache=True` or two samplers' settings. `prompt` is text,
    messages or token ids. The other arguments are the flags of the `compare` command.
    """
    samplers = settings_a, settings_b
    prompt = conversation_of(prompt, chat, template_options) or prompt
    if b is None and not cache and not any(samplers):
        raise PlaygroundError("Give a second model or file, or say how B differs: cache=True or settings_b.")
    first = _open_side(a, "array A", tokenizer, progress)
    is_same = b is None or (isinstance(a, str | os.PathLike) and isinstance(b, str | os.PathLike) and a == b)
    second = first if is_same else _open_side(b, "array B", tokenizer, progress)
    sides = _configured(first, cache, settings_a, is_a=True), _configured(second, cache, settings_b, is_a=False)
    given = load_tokenizer(tokenizer) if tokenizer else None

    comparison: Comparison | WindowedComparison
    if text_file is not None:
        if prompt is not None or chat or max_new_tokens or cache or any(samplers) or start is not None:
            raise PlaygroundError(
                "A text file is read as it is. Leave out the prompt, chat, new tokens, cache, samplers and start."
            )
        if not (isinstance(sides[0], ModelSide) and isinstance(sides[1], ModelSide)):
            raise PlaygroundError("A text file needs a model on both sides. For a logits file, give its prompt.")
        comparison = WindowedComparison(sides[0], sides[1], _read_text(Path(text_file)), window, max_windows, given)
    elif window is not None or max_windows is not None:
        raise PlaygroundError("Windows are for a long text. Give it as a text file.")
    else:
        new_tokens = max_new_tokens
        if new_tokens is None:
            new_tokens = DEFAULT_NEW_TOKENS if any(samplers) else 0
        if seed is None:
            seed = next((each.seed for each in samplers if each and each.seed is not None), 0)
        comparison = Comparison(
            *sides, prompt, chat=chat, new_tokens=new_tokens, seed=seed, start=start, tokenizer=given
        )

    positions = []
    for at in comparison:
        positions.append(at)
        if progress:
            progress("Comparing", len(positions) / len(comparison.positions))
    return comparison.report(positions)


def is_logits_file(source: str) -> bool:
    """Whether a name on the command line means a file of logits, and not a model."""
    if is_server_url(source):
        return False
    path = Path(source).expanduser()
    try:
        if path.is_dir() or path.suffix.lower() in _MODEL_FILES or path.name.endswith("config.json"):
            return False
        return source == "-" or path.exists() or path.suffix.lower() in _LOGITS_FILES
    except OSError:
        return False


def open_file(path: str, hints: Hints, batch: int | None = None, kind: str | None = None) -> FileSide:
    try:
        return FileSide.of(path, read_file(path, hints), batch, kind)
    except PlaygroundError as error:
        raise PlaygroundError(f"{path}: {error}") from None


def _open_side(source: Any, name: str, tokenizer: str | os.PathLike[str] | None, progress: Progress | None) -> Side:
    """`name` is for an array, which has none of its own."""
    if isinstance(source, ModelSide | FileSide):
        return source
    if isinstance(source, Model):
        return ModelSide(f"{source.name}, int8" if source.info.precision == "int8" else source.name, source)
    if isinstance(source, Run):
        ids, length = (*source.prompt_ids, *source.token_ids), len(source.prompt_ids)
        return FileSide(f"a run of {source.model.name}", source.logits, ids=ids, first=length - 1, prompt_length=length)
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        if is_server_url(path):
            model = load(path, progress=progress)
            return ModelSide(model.name, model)
        if is_logits_file(path):
            return open_file(path, Hints())
        return ModelSide(path, load(path, tokenizer=tokenizer, progress=progress))
    try:
        values = np.asarray(source, dtype=None if hasattr(source, "dtype") else np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise PlaygroundError(
            f"A side is a model, its name or path, a logits file, an array or a Run. This is none of them: {error}"
        ) from None
    if values.dtype.kind not in "fiu":
        raise PlaygroundError(f"{name} holds {values.dtype}, but logits are real numbers.")
    return FileSide.of(name, read_array(values))


def _configured(side: Side, cache: bool, settings: Settings | None, is_a: bool) -> Side:
    if not isinstance(settings, Settings | None):
        raise PlaygroundError(f"A sampler is given as Settings(...), not as {type(settings).__name__}.")
    if isinstance(side, FileSide):
        if cache or settings:
            raise PlaygroundError(f"{side.name} is a logits file. A sampler or cache needs a model.")
        return side
    if cache:
        reader, how = (with_cache, "with") if is_a else (without_cache, "without")
        side = replace(side, name=f"{side.name}, {how} its cache", reader=reader)
    return replace(side, settings=settings)


def _read_text(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise PlaygroundError(f"Cannot read {path}: {error.strerror}. Give the path of a text file.") from None
    if len(data) > MAX_TEXT_BYTES:
        raise PlaygroundError(f"{path} is over {MAX_TEXT_BYTES // 2**20} MB. A few thousand tokens are enough.")
    try:
        text = decode_text(data)
    except PlaygroundError as error:
        raise PlaygroundError(f"{path}: {error}") from None
    if "\0" in text:
        raise PlaygroundError(f"{path} is not a text file: it holds zero bytes.")
    return io.StringIO(text, newline=None).read()
