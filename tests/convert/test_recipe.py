"""Users' caches keep what an earlier release converted, so the cache's key must change whenever the output does.

After a change on purpose, raise `RECIPE` in disk_cache.py and run `python -m tests.convert.test_recipe`.
"""

import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from playground.convert.architectures.base import architecture_for
from playground.convert.names import quiet
from playground.models.sources.artifacts import fetch
from playground.models.sources.disk_cache import RECIPE
from playground.models.sources.resolving import entry_for
from tests.models.support import SAMPLES, sample
from tests.support import EXPORTS

RECORD = Path(__file__).with_name("recipe.json")
GGUF = Path(__file__).parent / "gguf" / "samples"
SOURCES = {
    **{path.parent.name: path.parent for home in (SAMPLES, EXPORTS) for path in home.glob("*/model.safetensors")},
    **{path.name: path for path in GGUF.glob("*.gguf") if not path.name.startswith(("vocab", "split-00002"))},
    **{name: sample(name) for name in ("optimum-merged", "genai", "static-32", "converted-v1", "genai-gemma2-window")},
}
CASES = [f"{name} fp32" for name in sorted(SOURCES)] + ["safetensors-qwen3 int8", "neox-parallel int8", "rotary tables"]


def fingerprint(case):
    """A digest of every file but the weights, and a random projection of those, whose last bit varies by processor."""
    if case == "rotary tables":
        return real_rotary_tables()
    name, precision = case.split()
    adapter = SOURCES[name] / "adapter" if "lora" in name else None
    graph = fetch(entry_for(SOURCES[name], precision, adapter, None), precision, quiet).graphs[0]
    home, digest, projection = (graph.copy or graph.path).parent, hashlib.sha256(), 0.0
    for file in sorted(home.rglob("[!.]*")):
        if file.suffix == ".onnx":
            digest.update(onnx.load(file, load_external_data=False).SerializeToString(deterministic=True))
        elif file.suffix == ".json":
            digest.update(json.dumps(json.loads(file.read_bytes()), sort_keys=True).encode())
        elif file.is_file() and file.suffix != ".data":
            digest.update(file.read_bytes())
    if (home / "model.onnx.data").exists():
        for tensor in onnx.load(home / "model.onnx").graph.initializer:
            projection += projected(onnx.numpy_helper.to_array(tensor))
    return [digest.hexdigest()[:16], round(projection, 8)]


def real_rotary_tables():
    """The samples are too short and narrow to show a change in a frequency's last bit, as a long text does."""
    sizes = {"hidden_size": 512, "num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 128}
    config = json.loads((sample("safetensors-qwen2") / "config.json").read_text()) | sizes
    ropes = [architecture_for(config | {"rope_theta": theta}).ropes[0] for theta in (1e4, 1e5, 5e5, 1e6)]
    return ["", round(sum(projected(table) for rope in ropes for _, table in rope.tables(8192, 64)), 8)]


def projected(array):
    values = array.ravel().astype(np.float64)
    return np.sin(np.arange(values.size) ** 2.0) @ values / (np.linalg.norm(values) or 1)


def is_same(case, found, recorded):
    return found[0] == recorded[0] and abs(found[1] - recorded[1]) < (2e-3 if "int8" in case else 2e-6)


@pytest.mark.parametrize("case", CASES)
def test_the_cache_key_changes_when_the_converters_output_does(case):
    record = json.loads(RECORD.read_text())
    assert record["recipe"] == RECIPE, __doc__
    assert is_same(case, fingerprint(case), record["outputs"][case]), __doc__


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["LOGIT_PLAYGROUND_CACHE"]:
        outputs = {case: fingerprint(case) for case in CASES}
    earlier = json.loads(RECORD.read_text()) if RECORD.exists() else {"recipe": 0, "outputs": {}}
    both = outputs.keys() & earlier["outputs"].keys()
    changed = sorted(case for case in both if not is_same(case, outputs[case], earlier["outputs"][case]))
    if changed and earlier["recipe"] >= RECIPE:
        sys.exit(f"The output for {', '.join(changed)} has changed. Raise RECIPE first.")
    lines = ",\n".join(f"  {json.dumps(case)}: {json.dumps(found)}" for case, found in outputs.items())
    RECORD.write_text(f'{{"recipe": {RECIPE}, "outputs": {{\n{lines}\n}}}}\n')
