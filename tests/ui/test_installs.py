"""Each way of installing, in a fresh environment outside the checkout, serves a working page.

The dependencies are installed once, for the wheel. The other ways reuse them, and must ask for exactly the same ones.
"""

import os
import shutil
import subprocess
import sys
import venv

import pytest
from playwright.sync_api import expect

from playground.serving.space import write_space
from tests.processes import free_port, started
from tests.support import ROOT, on_path
from tests.ui.explore_page import Explore
from tests.ui.proxy import behind_prefix

# One worker runs them all, so that they share the environment.
pytestmark = [pytest.mark.xdist_group("installs"), pytest.mark.model]

READ_REQUIREMENTS = "from importlib import metadata; print(*metadata.requires('logit-playground'), sep='\\n')"


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_source(folder):
    """A copy of what the package is built from."""
    for name in ("playground", "assets"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "models.yaml"):
        shutil.copy(ROOT / name, folder)
    return folder


def without_extras(requirements):
    return {line for line in requirements.splitlines() if "extra ==" not in line}


class Environment:
    """A new virtual environment, with the wheel and all that it requires."""

    def __init__(self, folder, wheel):
        venv.create(folder)
        self.folder, self.wheel, self.programs = folder, wheel, folder / ("Scripts" if os.name == "nt" else "bin")
        self.install(wheel)
        self.wheel_requirements = self.requirements()

    def pip(self, *arguments):
        return run(sys.executable, "-m", "pip", "--python", self.folder, *arguments)

    def install(self, *arguments):
        self.pip("install", "--no-compile", *arguments)
        installed = self.pip("freeze").lower()
        assert "onnxruntime==" in installed
        assert "torch==" not in installed
        assert "transformers==" not in installed

    def requirements(self):
        """What the installed package says that it requires."""
        return without_extras(run(self.programs / "python", "-I", "-c", READ_REQUIREMENTS))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", copy_source(folder / "source"))
    shutil.rmtree(folder / "source")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield Environment(folder / "environment", *(folder / "dist").glob("*.whl"))
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def install(environment):
    """Takes the package out of the environment. Gives a function that installs, and returns the folder of programs."""
    environment.pip("uninstall", "--yes", "logit-playground")

    def install(*arguments):
        environment.install(*arguments)
        return environment.programs

    return install


def expect_a_working_page(page, url):
    explore = Explore(page, url)
    explore.step()
    expect(page.get_by_label("Model", exact=True)).to_contain_text("distilgpt2")
    assert b"<h1>A run of SmolLM2-135M-Instruct</h1>" in explore.download("HTML")
    link = explore.share()
    page.get_by_role("tab", name="Learn").click()
    expect(page.get_by_role("heading", name="Tokens", exact=True)).to_be_visible()
    assert link.startswith(f"{url}#run=")


def expect_the_command_to_serve(programs, page, cwd):
    port = free_port()
    with started([programs / "logit-playground", "--no-browser", "--port", str(port)], port, cwd):
        expect_a_working_page(page, f"http://127.0.0.1:{port}/")


def test_the_wheel(environment, install, page, tmp_path):
    expect_the_command_to_serve(install(environment.wheel), page, tmp_path)


def test_pip_install_from_git(environment, install, page, tmp_path):
    source = copy_source(tmp_path / "source")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(on_path("git"), *identity, *command, cwd=source)
    programs = install(f"git+{source.as_uri()}")
    assert environment.requirements() == environment.wheel_requirements
    expect_the_command_to_serve(programs, page, tmp_path)


def test_a_space_runs_hosted_and_behind_a_path_prefix(environment, install, new_page, tmp_path):
    space, port = tmp_path / "space", free_port()
    write_space(space)
    assert without_extras((space / "requirements.txt").read_text(encoding="utf-8")) == environment.wheel_requirements
    command = [install("-r", space / "requirements.txt") / "python", "app.py"]
    address = {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port)}
    with started(command, port, space, **address):
        page = new_page()
        expect_a_working_page(page, f"http://127.0.0.1:{port}/")
        expect(page.get_by_text("Open another model")).to_have_count(0)
    with (
        started(command, port, space, **address, GRADIO_ROOT_PATH="/a/b"),
        behind_prefix(port, "/a/b") as (url, strays),
    ):
        expect_a_working_page(new_page(), url)
    assert set(strays) <= {"/favicon.ico"}  # The browser asks for that before the page can name its own.
