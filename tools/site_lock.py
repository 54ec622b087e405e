"""Writes assets/site/runtime-lock.json, which pins what a static site runs on: `python -m tools.site_lock`.

pip and npm say where each file is. To upgrade, change a version here, run this, and then tests/static_site.
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
from typing import Any

from playground.static_site.runtime import LOCK_FILE

NPM = ("pyodide@314.0.8", "onnxruntime-web@1.31.1", "@huggingface/tokenizers@0.2.0")
#: The Python and the platform of that Pyodide.
PYTHON, PLATFORM = "3.14", "pyemscripten_2026_0_wasm32"
#: With all that they depend on. MarkupSafe and PyYAML have no wheel for the platform, and run without their C parts.
WHEELS = ("numpy", "pydantic", "cachetools", "charset-normalizer", "markdown-it-py", "platformdirs")
NATIVE_WHEELS = ("jinja2", "PyYAML")


def _output(*command: str) -> Any:
    """Without pip's settings, which may add folders of wheels that only this machine has."""
    environment = os.environ | {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": ""}
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout)


def npm_package(spec: str) -> dict[str, str]:
    found = _output("npm", "view", "--json", spec, "name", "version", "license", "dist")
    algorithm, digest = found["dist"]["integrity"].split("-", 1)
    return {
        "name": found["name"],
        "version": found["version"],
        "licence": found["license"],
        "url": found["dist"]["tarball"],
        "hash": f"{algorithm}:{base64.b64decode(digest).hex()}",
    }


def wheels(names: tuple[str, ...], platform: str) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as target:
        options = f"--dry-run --quiet --report - --only-binary :all: --python-version {PYTHON} --platform {platform}"
        report = _output(
            sys.executable,
            "-m",
            "pip",
            "install",
            *options.split(),
            "--ignore-requires-python",
            "--target",
            target,
            *names,
        )
    return [
        {
            "name": wheel["metadata"]["name"],
            "version": wheel["metadata"]["version"],
            "url": wheel["download_info"]["url"],
            "hash": "sha256:" + wheel["download_info"]["archive_info"]["hashes"]["sha256"],
        }
        for wheel in report["install"]
    ]


if __name__ == "__main__":
    lock = {
        "npm": [npm_package(spec) for spec in NPM],
        "wheels": wheels(WHEELS, PLATFORM) + wheels(NATIVE_WHEELS, "manylinux_2_28_x86_64"),
    }
    LOCK_FILE.write_text(json.dumps(lock, indent=2) + "\n", encoding="utf-8")
