"""Finding a Chromium for the tests and benchmarks. Run as a module, it installs one if there is none."""

import os
import shutil
import subprocess
import sys

from playwright.sync_api import Error, expect, sync_playwright

# The headless shell is Chromium without its windows, and opens a page with less work.
NAMES = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
NO_CHROMIUM = "No working Chromium was found. Install one, or name it in $CHROMIUM."
# In milliseconds. Any wait may include downloading and converting a model, on a busy machine.
PATIENCE = 180_000
expect.set_options(timeout=PATIENCE)


def launch_chromium(playwright):
    """The one that $CHROMIUM names, or one on PATH, or else Playwright's own."""
    path = next(filter(None, map(shutil.which, [os.environ.get("CHROMIUM", NAMES[0]), *NAMES])), None)
    return playwright.chromium.launch(executable_path=path, args=QUIET)


def _works():
    try:
        with sync_playwright() as playwright:
            launch_chromium(playwright).close()
    except Error:
        return False
    return True


def _run(*command, timeout):
    print("+", *command, flush=True)
    try:
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        return subprocess.run(command, env=environment, timeout=timeout, check=False).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def _from_playwright():
    return _run(sys.executable, "-m", "playwright", "install", "--only-shell", "chromium", timeout=300)


def _from_debian():
    if not shutil.which("apt-get") or os.geteuid() != 0:
        return False
    _run("apt-get", "update", "-qq", timeout=300)
    return _run("apt-get", "install", "-y", "-qq", "chromium-headless-shell", "fonts-dejavu-core", timeout=900)


if __name__ == "__main__" and not _works() and not any(get() and _works() for get in (_from_playwright, _from_debian)):
    if os.environ.get("CI"):
        sys.exit(NO_CHROMIUM)
    print(NO_CHROMIUM, "Until then, the browser tests are skipped.")
