"""Whether onnxruntime has a wheel for this Python and system. The Makefile runs this file before it installs anything.

Without a wheel, pip prints only a resolver error. This file uses the standard library alone, and runs on old Pythons.
"""

import platform
import sys

_OLDEST_PYTHON, _NEWEST_PYTHON = (3, 11), (3, 14)
_SYSTEMS = "Linux with glibc 2.28 or newer, macOS 14 or newer on Apple silicon, and 64-bit Windows"


def problem(python: "tuple[int, ...]", system: str, machine: str, release: str) -> str:
    """Why it cannot be installed, or "". `release` is the version of macOS or of glibc, if that is known."""
    if not _OLDEST_PYTHON <= python[:2] <= _NEWEST_PYTHON:
        found, oldest, newest = (".".join(map(str, each[:2])) for each in (python, _OLDEST_PYTHON, _NEWEST_PYTHON))
        return f"This is Python {found}, and {oldest} to {newest} is needed. Name one: make PYTHON=python3.12"
    version = tuple(int(part) for part in release.split(".")[:2] if part.isdigit())
    if system == "Darwin" and machine != "arm64":
        found = "an Intel Mac, or an Intel build of Python under Rosetta"
    elif system == "Darwin" and version and version < (14,):
        found = f"macOS {release}"
    elif system == "Linux" and version and version < (2, 28):
        found = f"Linux with glibc {release}"
    elif machine.lower() not in ("x86_64", "amd64", "arm64", "aarch64"):
        found = f"a {machine} processor"
    else:
        return ""
    return f"onnxruntime has no build for {found}. Logit Playground runs on {_SYSTEMS}."


if __name__ == "__main__":
    release = platform.mac_ver()[0] or platform.libc_ver()[1]
    found = problem(sys.version_info[:2], platform.system(), platform.machine(), release)
    if found:
        sys.exit(f"{found}\nTo try the install anyway: make ANY_PLATFORM=1")
