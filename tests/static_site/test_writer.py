"""What `site` refuses, and what it does to a folder."""

import shutil
import zipfile

import pytest

from playground import PlaygroundError
from playground.cli import app
from playground.resources import ASSETS
from tests.support import EXPORTS, ROOT

TINY = EXPORTS / "safetensors-llama3"


def site(folder, *models):
    app(["site", str(folder), *(f"--model={model}" for model in models)], standalone_mode=False)


@pytest.mark.parametrize(
    ("models", "reason"),
    [
        ([TINY, TINY], "holds one model"),
        (["http://127.0.0.1:1/v1"], "cannot use a server"),
        ([f"{__file__}:site"], "from a Python file"),
        ([EXPORTS / "optimum-pair"], "a site runs one graph"),
        ([EXPORTS / "static-32"], "a site runs one graph"),
    ],
)
def test_a_model_that_a_browser_cannot_run_is_refused(models, reason, tmp_path):
    with pytest.raises(PlaygroundError, match=reason):
        site(tmp_path / "site", *models)
    assert not (tmp_path / "site").exists()


def test_a_model_without_a_tokenizer_is_refused(tmp_path):
    bare = shutil.copytree(TINY, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(PlaygroundError, match=r"a browser reads tokenizer\.json"):
        site(tmp_path / "site", bare)


@pytest.mark.parametrize("name", ["index.html", "logit-playground/mine.txt"])
def test_someone_elses_files_are_left_alone(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(PlaygroundError, match="is not an earlier output"):
        site(tmp_path, TINY)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(("folder", "reason"), [(ASSETS / "site", "inside Logit"), (ROOT / "Makefile", "is a file")])
def test_a_place_that_cannot_hold_a_site_is_refused(folder, reason):
    with pytest.raises(PlaygroundError, match=reason):
        site(folder, TINY)


@pytest.mark.model  # It downloads the runtime.
def test_a_site_replaces_an_earlier_one_and_holds_no_path_of_this_machine(tmp_path):
    (tmp_path / "README.md").write_text("A Space's own.")
    site(tmp_path, TINY)
    assert (tmp_path / ".nojekyll").read_text() == ""
    (tmp_path / ".nojekyll").write_text("\n")  # As `echo > .nojekyll` writes it.
    earlier = set(tmp_path.glob("logit-playground/*"))
    site(tmp_path, EXPORTS / "optimum-past")
    assert set(tmp_path.glob("logit-playground/*")) & earlier == {
        tmp_path / "logit-playground" / name for name in ("model", "NOTICE.txt")
    }
    assert (tmp_path / "README.md").read_text() == "A Space's own."
    assert (tmp_path / ".nojekyll").read_text() == "\n"
    contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    with zipfile.ZipFile(next(tmp_path.rglob("python.zip"))) as archive:
        contents += map(archive.read, archive.namelist())
    assert not any(str(EXPORTS).encode() in content for content in contents)
