"""Finding, fetching and running decoder models."""

from playground.convert.names import PRECISIONS, Progress
from playground.models.context import Context, Output
from playground.models.entries import Entry, Example, catalogue, find_entry
from playground.models.info import ModelInfo
from playground.models.loading import is_cached, load, load_tokenizer
from playground.models.model import Model
from playground.models.tokenizer import Tokenizer

__all__ = [
    "PRECISIONS",
    "Context",
    "Entry",
    "Example",
    "Model",
    "ModelInfo",
    "Output",
    "Progress",
    "Tokenizer",
    "catalogue",
    "find_entry",
    "is_cached",
    "load",
    "load_tokenizer",
]
