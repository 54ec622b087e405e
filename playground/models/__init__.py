"""Finding, fetching and running decoder models."""

from playground.convert.names import PRECISIONS, Progress
from playground.models.catalogue import CatalogueEntry, Example, find_entry, read_catalogue
from playground.models.info import ModelInfo
from playground.models.model import Model, ModelContext, ModelOutput, NoCandidatesError
from playground.models.runtime.context import Context
from playground.models.sources.artifacts import is_cached
from playground.models.tokenization.conversation import Conversation, Messages, TemplateOptions, conversation_of
from playground.models.tokenization.tokenizer import Tokenizer
from playground.models.tokenization.tokenizer_files import load_tokenizer

__all__ = [
    "PRECISIONS",
    "CatalogueEntry",
    "Context",
    "Conversation",
    "Example",
    "Messages",
    "Model",
    "ModelContext",
    "ModelInfo",
    "ModelOutput",
    "NoCandidatesError",
    "Progress",
    "TemplateOptions",
    "Tokenizer",
    "conversation_of",
    "find_entry",
    "is_cached",
    "load_tokenizer",
    "read_catalogue",
]
