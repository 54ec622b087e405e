"""From what the user named to a side of a comparison: a model, a server, a logits file, an array or a run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playground.decoding.run import Run
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side
from playground.errors import PlaygroundError
from playground.files import user_path
from playground.loading import provider_for
from playground.logits.files import Hints, read_array, read_file
from playground.models import Model
from playground.models.urls import is_server_url

_MODEL_FILES = (".onnx", ".ort", ".xml", ".safetensors", ".gguf")
_LOGITS_FILES = (".npy", ".npz", ".json", ".csv", ".tsv", ".txt", ".bin", ".raw", ".f32", ".f16")


@dataclass(frozen=True)
class SideOpener:
    """Holds the options that both sides share. Each applies only to the kind of side that can use it."""

    #: `playground.load`, or the command line's version of it.
    load: Callable[..., Model]
    tokenizer: Any = None
    provider: str | None = None
    api_key_env: str | None = None
    hints: Hints = field(default_factory=Hints)
    batch: int | None = None
    kind: str | None = None

    def open(self, source: Any, letter: str, precision: str = "fp32", adapter: str | None = None) -> Side:
        if isinstance(source, ModelSide | FileSide):
            return source
        if isinstance(source, str | os.PathLike):
            return self._named(os.fspath(source), precision, adapter)
        if isinstance(source, Model):
            return ModelSide(f"{source.name}, int8" if source.info.precision == "int8" else source.name, source)
        if isinstance(source, Run):
            ids, length = (*source.prompt_ids, *source.token_ids), len(source.prompt_ids)
            name = f"a run of {source.model.name}"
            return FileSide(name, source.logits, ids=ids, first=length - 1, prompt_length=length)
        if callable(source):
            return self.open(self.load(source, tokenizer=self.tokenizer), letter)
        return _array_side(source, f"array {letter}")

    def _named(self, source: str, precision: str, adapter: str | None) -> Side:
        if is_server_url(source):
            model = self.load(source, precision, adapter, api_key_env=self.api_key_env)
            return ModelSide(model.name, model)
        if not _is_logits_file(source):
            ways = [None if precision == "fp32" else precision, adapter and f"with {adapter}"]
            model = self.load(source, precision, adapter, self.tokenizer, provider=provider_for(source, self.provider))
            return ModelSide(", ".join([source, *filter(None, ways)]), model)
        if adapter or precision != "fp32":
            raise PlaygroundError(f"{source} is a logits file. A precision or an adapter needs a model.")
        try:
            return FileSide.of(source, read_file(source, self.hints), self.batch, self.kind)
        except PlaygroundError as error:
            raise PlaygroundError(f"{source}: {error}") from None


def _is_logits_file(source: str) -> bool:
    path = user_path(source)
    try:
        if path.is_dir() or path.suffix.lower() in _MODEL_FILES or path.name.endswith("config.json"):
            return False
        return source == "-" or path.exists() or path.suffix.lower() in _LOGITS_FILES
    except OSError:
        return False


def _array_side(source: Any, name: str) -> FileSide:
    try:
        values = np.asarray(source, dtype=None if hasattr(source, "dtype") else np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise PlaygroundError(
            f"A side is a model, its name or path, a logits file, an array or a Run. This is none of them: {error}"
        ) from None
    if values.dtype.kind not in "fiu":
        raise PlaygroundError(f"{name} holds {values.dtype}, but logits are real numbers.")
    return FileSide.of(name, read_array(values))
