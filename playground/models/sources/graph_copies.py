"""An exported ONNX graph is run from a cached copy that also gives hidden states. Its own files are only read."""

import json
import os
import posixpath
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from playground.convert.files import DOWNLOAD_AGAIN, check_real_file, gigabytes
from playground.convert.names import MODEL_FILE, WEIGHTS_FILE, GraphSurvey, Progress
from playground.errors import PlaygroundError
from playground.models.machine import check_memory
from playground.models.sources.disk_cache import CachedFolder
from playground.models.sources.folders import Folder

SMALLER = "Use a quantised variant, or a smaller model."
_SURVEY_FILE = "survey.json"


@dataclass(frozen=True)
class GraphFile:
    path: Path
    data: Mapping[str, Path]
    """The files that hold its weights, by the names that it gives them."""
    copy: Path | None = None
    """The cached copy that is opened in place of `path`, if there is one."""
    survey: GraphSurvey | None = None

    @property
    def weights_folder(self) -> Path | None:
        """Where the copy's weights are, if it reads the original's."""
        return _real_folder(self.data) if self.copy and self.data else None


def copy_of(folder: Folder, name: str, progress: Progress, verify: bool) -> GraphFile:
    check_memory(folder.label, folder.size(name), SMALLER)
    path = folder.get(name)
    links = sorted(str(file.resolve()) for file in path.parent.iterdir() if file.is_symlink())
    # Links count only in a local folder: a repo gains one with each download, and its commit fixes their targets.
    stamp = [folder.stamp([name]), links if folder.is_local else None]
    cached = CachedFolder(f"{folder.label} {name}", [folder.label, name], stamp)
    home = cached.ensure(lambda target: _write(folder, name, target, progress), progress, verify)
    survey = GraphSurvey(**json.loads((home / _SURVEY_FILE).read_bytes()))
    return GraphFile(path, _data(folder, name, survey, verify), home / MODEL_FILE, survey)


def _write(folder: Folder, name: str, target: Path, progress: Progress) -> None:
    from playground.convert.graph import onnx_file
    from playground.convert.graph.builder import WeightsFile
    from playground.convert.graph.portable import hidden_state_names, set_hidden_state_outputs
    from playground.convert.graph.survey import survey_and_expose, unbound_windowed_caches

    progress("Reading the graph", None)
    model = onnx_file.read_graph(folder.get(name, verify=True))
    if onnx_file.description(model):
        set_hidden_state_outputs(model, False)
        for output in hidden_state_names(model):
            model.graph.output.add(name=output)  # With no type, since its owner may have changed its precision.
    survey = replace(survey_and_expose(model), had_windowed_cache=unbound_windowed_caches(model))
    if data := _data(folder, name, survey, verify=True):
        # Runtimes refuse weights behind a link that leaves the folder, as every file in Hugging Face's cache is.
        real = {location: path.resolve().relative_to(_real_folder(data)).as_posix() for location, path in data.items()}
        onnx_file.rename_data(model, real)
    else:
        # Weights in a file of their own are mapped rather than parsed, and so open far sooner.
        with (target / WEIGHTS_FILE).open("wb") as file:
            onnx_file.move_weights(model, {}, WeightsFile(file, WEIGHTS_FILE))
    (target / MODEL_FILE).write_bytes(model.SerializeToString())
    (target / _SURVEY_FILE).write_text(json.dumps(asdict(survey)), encoding="utf-8")


def _data(folder: Folder, graph: str, survey: GraphSurvey, verify: bool) -> dict[str, Path]:
    check_memory(folder.label, survey.nbytes, SMALLER)
    paths = {}
    for location, length in survey.data.items():
        name = posixpath.join(posixpath.dirname(graph), location)
        if name not in folder.names and not Path(folder.label, name).is_file():
            raise PlaygroundError(
                f"{folder.label}/{graph} keeps its weights in the external data file {location}, which is missing. "
                "Put that file beside it, under that name."
            )
        paths[location] = path = folder.get(name, verify)
        if (size := path.stat().st_size) < length:
            check_real_file(path)
            raise PlaygroundError(
                f"{path} is truncated: it has {size:,} bytes, and the graph reads {gigabytes(length)}. {DOWNLOAD_AGAIN}"
            )
    return paths


def _real_folder(files: Mapping[str, Path]) -> Path:
    return Path(os.path.commonpath([path.resolve().parent for path in files.values()]))
