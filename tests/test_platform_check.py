import subprocess
import sys

import pytest

from playground import platform_check


@pytest.mark.parametrize(
    ("system", "words"),
    [
        (((3, 10), "Linux", "x86_64", "2.36"), "This is Python 3.10, and 3.11 to 3.14 is needed"),
        (((3, 15), "Linux", "x86_64", "2.36"), "This is Python 3.15"),
        (((3, 12), "Darwin", "x86_64", "15.1"), "Intel Mac"),
        (((3, 12), "Darwin", "arm64", "13.6.1"), "macOS 13.6.1"),
        (((3, 12), "Linux", "x86_64", "2.17"), "glibc 2.17"),
        (((3, 12), "Linux", "armv7l", "2.36"), "armv7l"),
    ],
)
def test_a_system_without_a_wheel_is_named(system, words):
    assert words in platform_check.problem(*system)


@pytest.mark.parametrize(
    "system",
    [((3, 11), "Linux", "aarch64", "2.28"), ((3, 14), "Darwin", "arm64", "14.0"), ((3, 12), "Windows", "AMD64", "")],
)
def test_a_supported_system_passes(system):
    assert platform_check.problem(*system) == ""


def test_it_runs_with_nothing_installed():
    assert subprocess.run([sys.executable, "-I", "-S", platform_check.__file__], check=False).returncode == 0
