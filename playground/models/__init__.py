"""Finding, fetching and running decoder models."""

from playground.convert.names import PRECISIONS, Progress
from playground.models.catalogue import Entry, Example, find_entry, read_catalogue
from playground.models.info import ModelInfo
from playground.models.loader import is_cached, load, load_tokenizer
from playground.models.model import Model
from playground.models.runtime.context import Context, Output
from playground.models.tokenization.tokenizer import Tokenizer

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
    "find_entry",
    "is_cached",
    "load",
    "load_tokenizer",
    "read_catalogue",
]
