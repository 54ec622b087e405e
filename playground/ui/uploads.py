"""Reading what a visitor uploads or pastes. It is kept in memory under its hash, so that a slider need not send it."""

import hashlib
import weakref
from collections.abc import Hashable

from pydantic import Field
from typing_extensions import TypedDict

from playground.files import user_path
from playground.logits.files import Contents, Hints, ReadLimits, ids_from_bytes, parse_shape
from playground.logits.files.upload import read_upload
from playground.models import Tokenizer, load_tokenizer
from playground.models.sources.disk_cache import file_stamp
from playground.ui.errors import RequestError
from playground.ui.json_types import Request
from playground.ui.services import TOKEN_BYTES, Services


class UploadRequest(Request):
    name: str = Field("", max_length=1024)
    shape: str = Field("", max_length=100)
    dtype: str = Field("float32", max_length=20)
    key: str = Field("", max_length=1024)
    header: bool | None = None
    index: bool | None = None
    decimal_comma: bool | None = None
    transpose: bool = False
    #: Its size tells the shape of raw bytes.
    tokenizer: str = Field("", max_length=4096)


class Upload(TypedDict):
    #: The name under which the server keeps the numbers.
    key: str


def read(request: UploadRequest, services: Services, data: bytes) -> Upload:
    # A compressed file may unpack to no more than the largest upload, and two files must fit in the cache.
    room = min(services.limits.upload_bytes, services.memo.budget // 2)
    limits = ReadLimits(room // 4, min(room, ReadLimits().text_bytes))
    shape = parse_shape(request.shape) if request.shape.strip() else None
    layout = request.header, request.index, request.decimal_comma, request.transpose
    tokenizer = tokenizer_of(request.tokenizer, services)
    vocabulary = tokenizer.size if tokenizer else None
    hints = Hints(shape, request.dtype, request.key or None, *layout, limits, allows_lists=True, vocabulary=vocabulary)
    options = request.model_dump_json(exclude={"tokenizer"}).encode()
    key = hashlib.sha256(hashlib.sha256(data).digest() + options).hexdigest()
    services.remember(("doctor file", key), lambda: read_upload(data, request.name, hints), lambda it: it.nbytes)
    return {"key": key}


def ids(request: Request, services: Services, data: bytes) -> str:
    """The token ids in a .npy or text file, as they would be typed."""
    return ", ".join(map(str, ids_from_bytes(data)))


def contents_of(key: str, services: Services) -> Contents:
    """An upload that has every token's value."""
    return uploaded(key, services).whole()


def uploaded(key: str, services: Services) -> Contents:
    """An upload, which may list only some tokens."""
    contents = services.memo.get(("doctor file", key))
    if contents is None:
        raise RequestError("That file is no longer in memory. Choose it again.", "forgotten")
    return contents


def tokenizer_of(name: str, services: Services) -> Tokenizer | None:
    """A listed model's tokenizer, without loading its weights. A local server also takes a path or a repo id."""
    if not name:
        return None
    if name in services.models.names or services.hosted:
        return services.tokenizer(name)
    key = "doctor tokenizer", tokenizer_key(name, services)
    return services.remember(key, lambda: load_tokenizer(name), lambda tokenizer: tokenizer.size * TOKEN_BYTES)


def tokenizer_key(name: str, services: Services) -> Hashable:
    """A cache key that changes when the tokenizer does: a model opened again, or files written over."""
    if not name:
        return name
    if name in services.models.names or services.hosted:
        model = services.models.loaded(name)
        return name, model and weakref.ref(model)
    try:
        path = user_path(name)
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return name, *(file_stamp(file) for file in files if file.is_file())
    except (OSError, ValueError):  # Loading it will say what is wrong.
        return name
