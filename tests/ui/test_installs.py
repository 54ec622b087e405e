"""Each way of installing, in a fresh environment outside the checkout, serves a working page."""

import os
import shutil
import subprocess
import sys
import venv

import pytest
from playwright.sync_api import expect

from playground.ui.space import write_space
from tests.processes import free_port, started
from tests.support import ROOT
from tests.ui.explore_page import Explore
from tests.ui.proxy import behind_prefix


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def install(tmp_path):
    """Installs into a new environment, and returns its folder of programs."""
    folder = tmp_path / "environment"
    programs = folder / ("Scripts" if os.name == "nt" else "bin")

    def install(*arguments):
        venv.create(folder)
        run(sys.executable, "-m", "pip", "--python", folder, "install", "--no-compile", *arguments)
        installed = run(sys.executable, "-m", "pip", "--python", folder, "freeze").lower()
        assert "onnxruntime==" in installed
        assert "torch==" not in installed
        assert "transformers==" not in installed
        return programs

    yield install
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def source(tmp_path):
    """A copy of what the package is built from."""
    folder = tmp_path / "source"
    for name in ("playground", "assets"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "models.yaml"):
        shutil.copy(ROOT / name, folder)
    return folder


def expect_a_working_page(page, url):
    explore = Explore(page, url)
    explore.step()
    expect(page.get_by_label("Model", exact=True)).to_contain_text("distilgpt2")
    assert b"Token by token" in explore.download("HTML")
    link = explore.share()
    page.get_by_role("tab", name="Pitfalls").click()
    expect(page.get_by_role("slider", name="softmax")).to_be_visible()
    assert link.startswith(f"{url}#run=")


def expect_the_command_to_serve(programs, page, cwd):
    port = free_port()
    with started([programs / "logit-playground", "--no-browser", "--port", str(port)], port, cwd):
        expect_a_working_page(page, f"http://127.0.0.1:{port}/")


def test_the_wheel(install, source, page, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
    programs = install(*(tmp_path / "dist").glob("*.whl"))
    shutil.rmtree(source)
    expect_the_command_to_serve(programs, page, tmp_path)


def test_pip_install_from_git(install, source, page, tmp_path):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run("git", *identity, *command, cwd=source)
    expect_the_command_to_serve(install(f"git+{source.as_uri()}"), page, tmp_path)


def test_a_space_runs_hosted_and_behind_a_path_prefix(install, new_page, tmp_path):
    space, port = tmp_path / "space", free_port()
    write_space(space)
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
