"""Writes config-v5.json beside a sample's config.json: the same model, as transformers 5 saves its config.

Run it with transformers 5, after make_samples.py: `python tests/models/make_v5_configs.py NAME...`.
It also checks that transformers 5 gives the logits that version 4 recorded.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM

for name in sys.argv[1:]:
    folder = Path(__file__).parent / "samples" / name
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with np.load(folder / "expected.npz") as arrays, torch.no_grad():
        for prefix in ("", "long_") if "long_ids" in arrays else ("",):
            logits = model(torch.tensor(arrays[f"{prefix}ids"])[None]).logits[0]
            np.testing.assert_allclose(logits, arrays[f"{prefix}logits"], atol=1e-4, err_msg=name)
    model.config.to_json_file(folder / "config-v5.json")
