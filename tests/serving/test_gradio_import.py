"""A failure here means that a new Gradio writes its type stubs in another way: update gradio_import.py."""

import subprocess
import sys

PROGRAM = """
import sys
from playground.serving.gradio_import import import_gradio

stubs = []
sys.addaudithook(lambda event, arguments: event == "open" and str(arguments[0]).endswith(".pyi") and stubs.append(1))
import_gradio()
import gradio
print(len(stubs), hasattr(gradio.HTML, "change"))
"""


def test_gradio_is_imported_whole_without_opening_a_stub():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split() == ["0", "True"]
