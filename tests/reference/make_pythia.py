"""Writes pythia.json. Run it with transformers 5: `python tests/reference/make_pythia.py`."""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

REPO, REVISION = "EleutherAI/pythia-70m", "a39f36b100fe8a5377810d56c3f4789b9c53ac42"
PROMPTS = [
    "The lighthouse keeper climbed the stairs and looked out over the grey water, where the boats were turning for",
    "def mean(xs):\n    return sum(xs) /",
    "Crème brûlée 🍮 and 寿司 are",
]

torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(REPO, revision=REVISION)
model = AutoModelForCausalLM.from_pretrained(REPO, revision=REVISION, dtype=torch.float64)
cases = []
for prompt in PROMPTS:
    ids = tokenizer(prompt).input_ids
    output = model(torch.tensor([ids]), output_hidden_states=True)
    top = output.logits[0].topk(5)
    residuals = torch.stack([states[0, -1] for states in output.hidden_states[1:-1]])
    lens = model.get_output_embeddings()(model.gpt_neox.final_layer_norm(residuals))
    cases.append(
        {
            "prompt": prompt,
            "ids": ids,
            "top_ids": top.indices.tolist(),
            "top_logits": top.values.round(decimals=4).tolist(),
            "logsumexp": output.logits[0].logsumexp(-1).round(decimals=4).tolist(),
            "lens_top_ids": lens.argmax(-1).tolist(),
        }
    )
Path(__file__).with_name("pythia.json").write_text(json.dumps(cases) + "\n", encoding="utf-8")
