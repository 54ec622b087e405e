"""The samples that make_samples.py wrote with llama.cpp's tools, and edited copies of them."""

import functools
from pathlib import Path

import gguf
import numpy as np

SAMPLES = Path(__file__).parent / "samples"
with np.load(SAMPLES / "expected.npz") as arrays:
    EXPECTED = dict(arrays)
IDS = EXPECTED["ids"]


def assert_like_transformers(model, name, tolerance=1e-3):
    np.testing.assert_allclose(model.logits(IDS)[-len(EXPECTED[name]) :], EXPECTED[name], atol=tolerance, rtol=0)


@functools.cache
def contents(name):
    """A sample's metadata and its tensors, which cannot be written to."""
    reader = gguf.GGUFReader(SAMPLES / f"{name}.gguf")
    values = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    return values, {tensor.name: np.asarray(tensor.data) for tensor in reader.tensors}


def edited(name, folder, keys=(), tensors=()):
    """A copy of a sample with some metadata and tensors set. None removes one."""
    (values, stored), path = contents(name), folder / "edited.gguf"
    values = values | dict(keys)
    writer = gguf.GGUFWriter(path, values.pop("general.architecture"))
    for key, value in values.items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for key, array in (stored | dict(tensors)).items():
        if array is not None:
            writer.add_tensor(key, array)
    finish(writer)
    return path


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
