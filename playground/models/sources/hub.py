"""Hugging Face repos. Files go to huggingface_hub's own cache, which other tools share.

The library retries a connection that drops. A download that was killed starts again from the file's first byte.
"""

import errno
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from playground.convert.names import Progress
from playground.errors import PlaygroundError
from playground.files import WriteError, remove_if_abandoned, writing_into
from playground.models.sources.disk_cache import CachedFolder, cache_folder
from playground.models.sources.folders import Folder, digest_of

_LISTING_SECONDS = 10
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
# Xet, the default transport, is written in Rust, and its errors give their cause only as text.
_XET_DISK_ERROR = re.compile(r"no space left on device|not enough space on the disk|dis[kc] quota exceeded", re.I)


class Repo(Folder):
    """One commit of a repo."""

    is_local = False

    def __init__(self, repo: str, commit: str, sizes: Mapping[str, int], progress: Progress) -> None:
        self.label, self.commit, self.sizes, self._progress = repo, commit, sizes, progress
        self.names = frozenset(sizes)

    def get(self, name: str, verify: bool = False) -> Path:
        if name not in self.names:
            raise PlaygroundError(f"{self.label} has no file {name}. Check the name against the repo's page.")
        _remove_killed_downloads(self.label)
        try:
            path = self._download(name)
        except Exception as error:  # The library passes on the errors of whichever HTTP client it uses.
            raise _refusal(self.label, error) or _unreachable(self.label, error) from None
        if _is_truncated(path, self.size(name)):
            problem = f"{path} is truncated: it has {path.stat().st_size:,} of its {self.size(name):,} bytes"
        elif verify and _fails_its_checksum(path):
            problem = f"{path} is damaged: its SHA-256 is not the one that the repo gave"
        else:
            return path
        try:
            return self._download(name, again=True)
        except Exception as error:
            offline = f"{problem}, and Hugging Face cannot be reached. Connect to the network and try again."
            raise _refusal(self.label, error) or PlaygroundError(offline) from None

    def _download(self, name: str, again: bool = False) -> Path:
        from huggingface_hub import hf_hub_download

        bar = progress_bar(f"Downloading {name} from {self.label}", self._progress)
        return Path(hf_hub_download(self.label, name, revision=self.commit, tqdm_class=bar, force_download=again))

    def size(self, name: str) -> int:
        return self.sizes.get(name, 0)

    def stamp(self, names: Iterable[str]) -> Any:
        return self.commit

    def digest(self, names: Iterable[str]) -> str:
        return " ".join([self.commit, *names])


@contextmanager
def open_repo(repo: str, revision: str | None, progress: Progress) -> Iterator[Folder]:
    """The repo as it is now, or as it was when it last loaded if Hugging Face cannot be reached."""
    if seen := pinned_listing(repo, revision, progress):
        yield seen
        return
    progress(f"Looking up {repo}", None)
    try:
        folder: Folder = _list(repo, revision, progress)
    except Exception as error:
        earlier = _last_listing(repo, revision, progress) or _snapshot(repo, revision)
        if earlier is None:
            raise _refusal(repo, error) or _unreachable(repo, error) from None
        folder = earlier
    yield folder
    if isinstance(folder, Repo):
        listing = json.dumps({"commit": folder.commit, "sizes": folder.sizes})
        file = _listing_file(repo, revision)
        # A read-only cache costs only a look-up next time.
        with suppress(WriteError), writing_into(file.parent, Path.is_file) as staging:
            (staging / file.name).write_text(listing, encoding="utf-8")


def pinned_listing(repo: str, revision: str | None, progress: Progress) -> Repo | None:
    """A commit never changes, so one that was listed before needs no network."""
    return _last_listing(repo, revision, progress) if re.fullmatch(r"[0-9a-f]{40}", revision or "") else None


def _list(repo: str, revision: str | None, progress: Progress) -> Repo:
    from huggingface_hub import HfApi

    info = HfApi().model_info(repo, revision=revision, files_metadata=True, timeout=_LISTING_SECONDS)
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    return Repo(repo, info.sha or revision or "main", sizes, progress)


def _listing_file(repo: str, revision: str | None) -> Path:
    return cache_folder() / "repos" / f"{CachedFolder(repo, [repo, revision], None).folder.parent.name}.json"


def _last_listing(repo: str, revision: str | None, progress: Progress) -> Repo | None:
    try:
        listing = json.loads(_listing_file(repo, revision).read_bytes())
        return Repo(repo, listing["commit"], listing["sizes"], progress)
    except (OSError, ValueError, KeyError):
        return None


def _snapshot(repo: str, revision: str | None) -> Folder | None:
    """What another tool has downloaded."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        if isinstance(config := try_to_load_from_cache(repo, "config.json", revision=revision), str):
            folder = Folder(Path(config).parent)
            return folder if any(name.endswith((".safetensors", ".onnx", ".xml")) for name in folder.names) else None
    return None


def _is_truncated(path: Path, size: int) -> bool:
    if path.stat().st_size >= size:
        return False
    if path.suffix == ".json":
        with suppress(ValueError):
            json.loads(path.read_bytes())
            return False  # It is whole, so somebody has edited it. Downloading it again would lose the edit.
    return True


def _fails_its_checksum(path: Path) -> bool:
    """The library's cache names a large file by its SHA-256. Without links, as on Windows, there is none to check."""
    expected = path.resolve().name
    if not re.fullmatch(r"[0-9a-f]{64}", expected):
        return False
    return digest_of([path]) != expected


def _remove_killed_downloads(repo: str) -> None:
    """The library writes to blobs/ETAG.RANDOM.incomplete under the lock ETAG.lock, and never looks for it again."""
    from huggingface_hub import constants

    cache, folder = Path(constants.HF_HUB_CACHE), f"models--{repo.replace('/', '--')}"
    for partial in (cache / folder / "blobs").glob("*.*.incomplete"):
        remove_if_abandoned(partial, cache / ".locks" / folder / f"{partial.name.partition('.')[0]}.lock")


def _refusal(repo: str, error: BaseException) -> PlaygroundError | None:
    from huggingface_hub import constants, errors

    log_in = "log in with `hf auth login` or set HF_TOKEN"
    response: Any = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return PlaygroundError(f"{repo} is gated. Accept its terms at https://huggingface.co/{repo}, then {log_in}.")
    if isinstance(error, errors.RevisionNotFoundError):
        return PlaygroundError(f"{repo} has no such revision. Give a branch, tag or commit that its page lists.")
    if isinstance(error, errors.HFValidationError) or status in (401, 403, 404):
        return PlaygroundError(
            f"{repo} is not a folder here, and Hugging Face has no such repo that is open to you. "
            f"Check the spelling; if it is private or gated, {log_in}."
        )
    if status == 429:
        headers = response.headers
        # RateLimit: "api";r=0;t=55
        seconds = re.search(r"(?:^|;\s*t=)([0-9]+)\b", headers.get("RateLimit") or headers.get("Retry-After") or "")
        return PlaygroundError(
            f"Hugging Face is refusing more requests from this address for now (HTTP 429, its rate limit), so {repo} "
            f"cannot be downloaded. Try again in {f'{seconds[1]} seconds' if seconds else 'a few minutes'}, or "
            f"{log_in} for a limit of your own. To ready many machines, run `logit-playground convert {repo} DIR` on "
            "one and copy DIR."
        )
    if status and status >= 500:
        return PlaygroundError(f"Hugging Face failed (HTTP {status}), so {repo} cannot be downloaded. Try again later.")
    if reason := _disk_problem(error):
        return PlaygroundError(
            f"{repo} cannot be saved in {constants.HF_HUB_CACHE}: {reason}. "
            "Make room there, or set HF_HOME to another folder."
        )
    return _refusal(repo, error.__cause__) if error.__cause__ else None


def _disk_problem(error: BaseException) -> str | None:
    if isinstance(error, OSError) and (error.filename or error.errno in _DISK_ERRORS):
        return error.strerror or str(error)
    found = _XET_DISK_ERROR.search(str(error))
    return found[0] if found else None


def _unreachable(repo: str, error: Exception) -> PlaygroundError:
    return PlaygroundError(
        f"{repo} is not in the cache, and Hugging Face cannot be reached ({type(error).__name__}). Connect to the "
        f"network (with HF_HUB_OFFLINE unset) and try again, or run `logit-playground convert {repo} DIR` on a "
        "machine that is online, copy DIR here and load that."
    )


def progress_bar(text: str, progress: Progress) -> Any:
    """A tqdm class for one file's download, which reports to `progress` and prints nothing.

    Xet makes two bars of it, for bytes received and bytes written. Whichever is further on is reported.
    """
    from tqdm import tqdm

    furthest = 0.0

    class Reporting(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), disable=True)
            self._file_size = self.total  # Xet changes `total` as it goes.
            self.update(0)

        def update(self, n: float | None = 1) -> None:
            nonlocal furthest
            self.n += n or 0
            furthest = max(furthest, self.n)
            progress(text, min(furthest / self._file_size, 1.0) if self._file_size else None)

    return Reporting
