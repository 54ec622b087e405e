"""Writing a folder that runs as a Hugging Face Space."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Sequence
from importlib import metadata
from itertools import count
from pathlib import Path

import jinja2

from playground.errors import PlaygroundError
from playground.files import writing_into
from playground.models import find_entry
from playground.models.catalogue import shipped_entries
from playground.models.urls import REPO_ID, is_server_url
from playground.resources import ASSETS, CATALOGUE, PACKAGE

_WRITTEN = ("README.md", "app.py", "requirements.txt", "playground")
_CHECKSUMS = "playground/space-checksums.json"


def write_space(folder: Path, sources: Sequence[str] = (), force: bool = False) -> Path | None:
    """With no `sources`, it offers the models that ship in the catalogue.

    `force` replaces files. If any is not as this command left it, a folder with its copy is written and returned.
    """
    models = dict(map(_name_and_repo, sources or [entry.name for entry in shipped_entries()]))
    _check_target(folder, force)
    values = {
        "models": list(models),
        "repos": list(models.values()),
        "gradio_version": metadata.version("gradio"),
        "python_version": f"{sys.version_info.major}.{sys.version_info.minor}",
    }
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS / "space"), keep_trailing_newline=True)
    texts = {name: templates.get_template(f"{name}.jinja").render(values) for name in ("README.md", "app.py")}
    texts["requirements.txt"] = _requirements()
    backup = next(folder / name for number in count(1) if not os.path.lexists(folder / (name := f"replaced-{number}")))
    with writing_into(folder, lambda path: force and path.name in _WRITTEN) as staging:
        for name, text in texts.items():
            (staging / name).write_text(text, encoding="utf-8")
        _copy_package(staging / "playground")
        (staging / _CHECKSUMS).write_text(json.dumps({name: _checksum(staging / name) for name in _WRITTEN}))
        if others := _changed_by_others(folder):
            (staging / backup.name).mkdir()
            (staging / backup.name / ".gitignore").write_text("*\n")
            for path in others:
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, staging / backup.name / path.name)
    return backup if others else None


def _name_and_repo(source: str) -> tuple[str, str]:
    if is_server_url(source):  # The URL is not repeated, since it may hold a key.
        raise PlaygroundError("A Space is written for models on Hugging Face. Give a repo id, not a server's URL.")
    entry = find_entry(source)
    if entry in shipped_entries() and entry and entry.repo:
        return entry.name, entry.repo
    if not REPO_ID.fullmatch(source) or Path(source).exists():
        raise PlaygroundError(
            f"A Space cannot open {source!r}: it sees neither this machine's files nor your own catalogue. Name one of "
            f"{', '.join(entry.name for entry in shipped_entries())}, or upload the model and give its repo id."
        )
    return source, source


def _check_target(folder: Path, force: bool) -> None:
    target = folder.resolve()
    if any(target.is_relative_to(own) or own.is_relative_to(target / "playground") for own in (PACKAGE, ASSETS)):
        raise PlaygroundError(f"{folder} is where Logit Playground itself is. Choose another folder.")
    if (folder / "playground").exists() and not (folder / "playground/assets/space/app.py.jinja").exists():
        raise PlaygroundError(
            f"{folder / 'playground'} was not written by this command, and the package must go there. "
            "It was left as it is. Rename it, or use a new folder."
        )
    if (taken := [name for name in _WRITTEN if (folder / name).exists()]) and not force:
        raise PlaygroundError(f"{folder} already has {', '.join(taken)}. Add --force to replace, or use a new folder.")


def _changed_by_others(folder: Path) -> list[Path]:
    """Such as a new Space's own README, or an app.py that its owner has edited."""
    try:
        written = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    except (OSError, ValueError, TypeError):
        written = {}
    return [path for name in _WRITTEN if (path := folder / name).exists() and _checksum(path) != written.get(name)]


def _checksum(path: Path) -> str:
    """Of a file, or of a folder's files and their names."""
    digest = hashlib.sha256()
    for file in sorted([path, *path.rglob("*")]):
        name = file.relative_to(path.parent)
        if file.is_file() and name.as_posix() != _CHECKSUMS and "__pycache__" not in name.parts:
            digest.update(f"{name.as_posix()}\0{file.stat().st_size}\0".encode() + file.read_bytes())
    return digest.hexdigest()


def _requirements() -> str:
    """A Space installs these before it has the folder's other files, so the package itself cannot be among them."""
    try:
        needed = metadata.requires("logit-playground") or []
    except metadata.PackageNotFoundError:
        raise PlaygroundError("Writing a Space needs the package installed. Run `pip install .` first.") from None
    return "".join(f"{line}\n" for line in needed if "extra ==" not in line)


def _copy_package(target: Path) -> None:
    """Laid out as in the wheel."""
    shutil.copytree(PACKAGE, target, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ASSETS, target / "assets", dirs_exist_ok=True)
    shutil.copyfile(CATALOGUE, target / "models.yaml")
