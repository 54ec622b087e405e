"""examples/tour.ipynb, run on a real kernel."""

import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

from playground.decoding.formats.run_file import read_link

ROOT = Path(__file__).parents[1]


@pytest.mark.model
def test_every_cell_runs_and_shows_one_rich_result():
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    fetch = "import httpx\nhttpx.get(page.url, trust_env=False, timeout=120).status_code"
    notebook.cells.append(nbformat.v4.new_code_cell(fetch))
    # With no folders to search, the kernel is this Python and not one that the machine has installed.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    NotebookClient(notebook, km=manager, timeout=600).execute(cwd=str(ROOT), cleanup_kc=True)

    shown = [[output.data["text/html"] for output in cell.outputs if "data" in output] for cell in cells]
    assert not any(output.get("name") == "stderr" for output in cells[-1].outputs)
    assert [len(outputs) for outputs in shown] == [1] * len(cells)
    assert all("<table" in outputs[0] for outputs in shown[:-1])
    assert "cut by top_a" in shown[1][0]
    run = read_link(re.search(r'<iframe src="http://127.0.0.1:\d+/#run=([^"]+)"', shown[-1][0])[1])
    assert (run.sampler.processors, len(run.nodes)) == ({"top_a": {"a": 0.2}}, 5 + 8)
    assert notebook.cells[-1].outputs[0].data["text/plain"] == "200"
