import os
import platform
import subprocess
import sys

import pytest

# The first block teaches glibc to keep blocks of that size in its heap. It prints whether the second lies there.
PROGRAM = """
import ctypes
from playground.serving.startup import keep_the_heap_compact

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free(ctypes.c_void_p(libc.malloc(20 * 2**20)))
keep_the_heap_compact()
for size in (2 * 2**20, 16 * 2**20):
    address = libc.malloc(size)
    heaps = [line.split()[0].split("-") for line in open("/proc/self/maps") if "[heap]" in line]
    print(any(int(start, 16) <= address < int(end, 16) for start, end in heaps))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc has these settings.")
@pytest.mark.parametrize(("own", "in_heap"), [({}, ["True", "False"]), ({"MALLOC_ARENA_MAX": "4"}, ["True", "True"])])
@pytest.mark.process
def test_large_blocks_stay_out_of_the_heap_unless_the_user_has_settings_of_their_own(own, in_heap):
    environment = {name: value for name, value in os.environ.items() if "MALLOC" not in name} | own
    output = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True
    )
    assert output.stdout.split() == in_heap
