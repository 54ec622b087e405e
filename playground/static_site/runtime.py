"""What a site runs on: Pyodide, onnxruntime-web, a tokenizer library and Python's wheels, each pinned by its hash."""

import ast
import hashlib
import json
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import httpx

from playground.convert.names import Progress
from playground.errors import PlaygroundError
from playground.files import writing_into
from playground.models.sources.disk_cache import cache_folder
from playground.resources import ASSETS, CATALOGUE, PACKAGE

LOCK_FILE = ASSETS / "site" / "runtime-lock.json"
#: The files that are taken from each npm package.
_TAKEN = {
    "pyodide": ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json", "python_stdlib.zip"),
    "onnxruntime-web": ("dist/ort-wasm-simd-threaded.mjs", "dist/ort-wasm-simd-threaded.wasm"),
    "@huggingface/tokenizers": ("dist/tokenizers.min.mjs",),
}
_TIMEOUT_SECONDS = 180


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    url: str
    #: Such as "sha256:1f0c…".
    hash: str
    #: A wheel carries its own.
    licence: str = "see its dist-info folder in python.zip"

    def fetch(self, progress: Progress) -> Path:
        """Its archive in the cache, downloaded if it is missing or damaged."""
        path = cache_folder() / "site-runtime" / self.url.rpartition("/")[2]
        if path.is_file() and self._matches(path.read_bytes()):
            return path
        progress(f"Downloading {self.name} {self.version}", None)
        way_out = f"Try again, or download it yourself and put it in {path.parent}."
        try:
            content = httpx.get(self.url, follow_redirects=True, timeout=_TIMEOUT_SECONDS).raise_for_status().content
        except httpx.HTTPError as error:
            cause = f"status {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
            raise PlaygroundError(f"{self.url} could not be downloaded ({cause}). {way_out}") from None
        if not self._matches(content):
            raise PlaygroundError(f"{self.url} gave a file without the pinned hash, so it was not used. {way_out}")
        with writing_into(path.parent, Path.is_file) as staging:
            (staging / path.name).write_bytes(content)
        return path

    def _matches(self, content: bytes) -> bool:
        algorithm, _, digest = self.hash.partition(":")
        return hashlib.new(algorithm, content).hexdigest() == digest


def locked(kind: str) -> list[Package]:
    """`kind` is "npm" or "wheels"."""
    return [Package(**entry) for entry in json.loads(LOCK_FILE.read_bytes())[kind]]


def browser_libraries(progress: Progress) -> dict[str, bytes]:
    """The scripts and WebAssembly, by file name. A module ends in .js, since some hosts give .mjs no script's type."""
    files = {}
    for package in locked("npm"):
        with tarfile.open(package.fetch(progress), "r|gz") as archive:
            for member in archive:
                if member.name.removeprefix("package/") in _TAKEN[package.name] and (
                    file := archive.extractfile(member)
                ):
                    files[PurePosixPath(member.name).name.replace(".mjs", ".js")] = file.read()
    return files


def python_files(progress: Progress) -> dict[str, bytes]:
    """The wheels and this package, by their paths in site-packages."""
    files = dict(own_files())
    for package in locked("wheels"):
        with zipfile.ZipFile(package.fetch(progress)) as wheel:
            files |= {name: wheel.read(name) for name in wheel.namelist() if _is_needed(PurePosixPath(name))}
    return files


def _is_needed(path: PurePosixPath) -> bool:
    if path.suffix == ".so":
        return "wasm32" in path.name
    return "tests" not in path.parts and (path.suffix == ".py" or ".dist-info" in path.parts[0])


def own_files() -> Iterator[tuple[str, bytes]]:
    """Laid out as in the wheel."""
    yield "playground/models.yaml", CATALOGUE.read_bytes()
    for path in sorted(PACKAGE.rglob("*.py")):
        yield f"playground/{path.relative_to(PACKAGE).as_posix()}", path.read_bytes()
    for path in sorted(filter(Path.is_file, ASSETS.rglob("*"))):
        yield f"playground/assets/{path.relative_to(ASSETS).as_posix()}", path.read_bytes()


def absent_libraries(files: dict[str, bytes]) -> list[str]:
    """The modules that this package imports somewhere, and whose libraries are not among these files."""
    imported: set[str] = set()
    for name, source in files.items():
        if name.startswith("playground/") and name.endswith(".py") and not name.startswith("playground/assets/"):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Import):
                    imported |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and node.module:
                    imported.add(node.module)
    present = {name.partition("/")[0].removesuffix(".py") for name in files} | sys.stdlib_module_names
    imported |= {name.partition(".")[0] for name in imported}
    return sorted(name for name in imported if name.partition(".")[0] not in present)


def notice() -> str:
    packages = [*locked("npm"), *locked("wheels")]
    lines = "".join(f"{package.name} {package.version} ({package.licence}): {package.url}\n" for package in packages)
    return f"Written by `logit-playground site`. It holds files from these packages, under their licences:\n\n{lines}"
