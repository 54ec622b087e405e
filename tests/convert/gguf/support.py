"""The samples that make_samples.py wrote with llama.cpp's tools, and edited copies of them."""

from pathlib import Path

import gguf
import numpy as np

SAMPLES = Path(__file__).parent / "samples"
with np.load(SAMPLES / "expected.npz") as arrays:
    EXPECTED = dict(arrays)
IDS = EXPECTED["ids"]


def assert_like_transformers(model, name, tolerance=1e-3):
    np.testing.assert_allclose(model.logits(IDS)[-len(EXPECTED[name]) :], EXPECTED[name], atol=tolerance, rtol=0)


def edited(name, folder, keys=(), tensors=()):
    """A copy of a sample with some metadata and tensors set. None removes one."""
    reader, path = gguf.GGUFReader(SAMPLES / f"{name}.gguf"), folder / "edited.gguf"
    values = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")} | dict(keys)
    writer = gguf.GGUFWriter(path, values.pop("general.architecture"))
    for key, value in values.items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for key, array in ({tensor.name: tensor.data for tensor in reader.tensors} | dict(tensors)).items():
        if array is not None:
            writer.add_tensor(key, array)
    finish(writer)
    return path


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
