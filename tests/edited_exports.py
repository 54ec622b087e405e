"""Copies of a good export with one output spoiled."""

import shutil

import onnx

from tests.support import EXPORTS

GOOD = EXPORTS / "optimum-past"


def edited_export(folder, output, operator):
    """Write a copy into `folder`, with `operator` applied to `output`."""
    shutil.copytree(GOOD, folder, copy_function=shutil.copyfile)
    model = onnx.load(GOOD / "model.onnx")
    for node in model.graph.node:
        for values in (node.input, node.output):
            values[:] = ["unedited" if value == output else value for value in values]
    model.graph.node.append(onnx.helper.make_node(operator, ["unedited"], [output]))
    onnx.save(model, folder / "model.onnx")
    return folder
