"""From what the user typed to a catalogue entry, and from that to its folder."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from playground.convert.names import PRECISIONS, Progress
from playground.errors import PlaygroundError
from playground.keywords import closest
from playground.models.catalogue import CatalogueEntry, find_entry, read_catalogue, shipped_entries
from playground.models.python_file import names_an_object
from playground.models.sources.folders import Folder
from playground.models.sources.hub import open_repo
from playground.models.urls import REPO_ID, ServerAddress, is_hub_link, is_server_url, short_form

_REPO = re.compile(rf"(?P<repo>{REPO_ID.pattern})(@(?P<revision>[\w./-]+))?([:/](?P<file>.+))?", re.ASCII)
_FILE_SUFFIXES = (".onnx", ".xml", ".safetensors", ".gguf", ".json", ".model")
#: What to give in place of a name that was not found. For a model, the catalogue's names follow.
_ADVICE = {
    "model": "Give a folder, a model file, a Hugging Face repo id (owner/name), or one of",
    "adapter": "Give the folder that PEFT wrote, or its Hugging Face repo id (owner/name).",
    "tokenizer": "Give a folder, a file, a Hugging Face repo id (owner/name) or a catalogue name. Give a model's own "
    "characters as a list: tokenizer=list(characters) in Python, or else a JSON file that lists them.",
}


Source = str | os.PathLike[str]


def entry_for(source: Source, precision: str, adapter: Source | None, tokenizer: Source | None) -> CatalogueEntry:
    if precision not in PRECISIONS:
        raise PlaygroundError(f"The precision {precision!r} is not known. Choose {' or '.join(PRECISIONS)}.")
    entry = resolve(source)
    return replace(
        entry,
        adapter=os.fspath(adapter) if adapter else entry.adapter,
        tokenizer=os.fspath(tokenizer) if tokenizer else entry.tokenizer,
    )


def resolve(source: Source, wanted: str = "model") -> CatalogueEntry:
    """What the user typed, as an entry. Text is a catalogue name first, then a path, then a repo id."""
    if not isinstance(source, str | os.PathLike) or not str(source).strip():
        raise PlaygroundError(f"{source!r} names no {wanted}. Give a catalogue name, a repo id, a folder or a file.")
    text = os.fspath(source)
    if isinstance(source, str) and is_hub_link(text):
        short = short_form(text)
        ownerless = (entry for entry in shipped_entries() if str(entry.repo).partition("/")[2] == short)
        if entry := _repo_entry(short) or next(ownerless, None):
            return entry
        raise PlaygroundError(
            "That link to Hugging Face is not to a model. Give the link to a model's page or to one of its files, "
            "such as https://huggingface.co/owner/name."
        )
    if is_server_url(source):
        return CatalogueEntry(ServerAddress.parse(text).name, url=text)
    if names_an_object(text) or text.endswith(".py"):
        raise PlaygroundError(
            "A Python file is run only when a command names it, as in --model FILE.py:name or --tokenizer "
            "FILE.py:name, where name is a variable of that file. It cannot be opened here."
        )
    path = os.path.abspath(os.path.expanduser(text))  # noqa: PTH100, PTH111  These never raise, unlike Path's.
    exists = os.path.exists(path)  # noqa: PTH110
    try:
        entry = find_entry(text) if isinstance(source, str) else None
    except PlaygroundError:
        if not exists:
            raise
        entry = None
    if entry:
        return entry
    if exists:
        return CatalogueEntry(name="/".join(Path(path).parts[-1 if Path(path).is_dir() else -2 :]), path=path)
    if isinstance(source, str) and (entry := _repo_entry(short_form(text))):
        return entry
    raise _not_found(text, wanted)


def _not_found(text: str, wanted: str) -> PlaygroundError:
    if re.search(r"://|:\d+($|[/#?])|:[^/]*@", text):  # The text is not repeated, since it may hold a key.
        advice = (
            "If that is a server, start its URL with http:// or https://." if wanted == "model" else _ADVICE[wanted]
        )
        return PlaygroundError(f"There is no such file. {advice}")
    names = [entry.name for entry in read_catalogue()]
    hint = f"Did you mean {meant}? " if wanted != "adapter" and (meant := closest(text, names)) else ""
    advice = f"{_ADVICE[wanted]} {', '.join(names)}." if wanted == "model" else _ADVICE[wanted]
    return PlaygroundError(f"There is no {wanted}, folder or file called {text[:300]!r}. {hint}{advice}")


def _repo_entry(text: str) -> CatalogueEntry | None:
    """For a repo id. A repo that is in the catalogue opens as its entry there, unless a revision or file is named."""
    match = _REPO.fullmatch(text)
    if match is None or match["repo"].endswith(_FILE_SUFFIXES):
        return None
    known = find_entry(match["repo"])
    if known and text == match["repo"]:
        return known
    examples = known.examples if known else ()
    return CatalogueEntry(text, match["repo"], match["revision"], file=match["file"], examples=examples)


@contextmanager
def open_folder(entry: CatalogueEntry, progress: Progress) -> Iterator[tuple[Folder, str | None]]:
    """The entry's folder, and the file in it if one was named."""
    if entry.url:
        raise PlaygroundError(f"{entry.name} is a server, and this needs files. Give a folder, a file or a repo id.")
    if entry.repo:
        with open_repo(entry.repo, entry.revision, progress) as folder:
            yield folder, entry.file
        return
    path = Path(entry.path or "")
    if path.is_dir():
        yield Folder(path), entry.file
    elif not path.exists():
        raise PlaygroundError(f"{path}, the path of {entry.name}, does not exist. Correct it in the catalogue.")
    elif path.parent.name in ("onnx", "openvino"):
        # The tokenizer and config of such a file are one folder up.
        yield Folder(path.parent.parent), f"{path.parent.name}/{path.name}"
    else:
        yield Folder(path.parent), path.name
