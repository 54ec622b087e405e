"""Write searches.json: what transformers 4.53.3 generates under settings that reach the corners of each search.

Run it in an environment of its own: `pip install torch transformers==4.53.3`, then
`python tests/reference/make_searches.py [cases per small model] [cases per real model] [output]`.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
SMALL = ("safetensors-gpt2", "safetensors-llama3")
PROMPTS = {
    "distilbert/distilgpt2": ["Thanks for reading.", "All rights", "The cat sat on the", "1, 2, 3,"],
    "HuggingFaceTB/SmolLM2-135M-Instruct": ["Say hello.", "What is 2 + 2?", "Name one fruit.", "Is ice cold?"],
}
OPTIONAL = {
    "repetition_penalty": [0.8, 1.2, 1.7],
    "no_repeat_ngram_size": [1, 2, 3],
    "min_new_tokens": [3, 9],
}


def random_settings(rng: random.Random, prompt_length: int, eos: int, eos_biases: list[float]) -> dict[str, Any]:
    kind = rng.choice(["greedy", "contrastive", *["beam", "groups"] * 3])
    settings: dict[str, Any] = {"strategy": "beam" if kind == "groups" else kind}
    if kind == "contrastive":
        settings |= {"top_k": rng.randint(2, 6), "penalty_alpha": rng.choice([0.2, 0.6, 0.9])}
    if kind == "beam":
        settings["num_beams"] = rng.randint(2, 6)
    if kind == "groups":
        groups = rng.randint(2, 3)
        settings |= {"num_beams": groups * rng.randint(1, 3), "num_beam_groups": groups}
        settings["diversity_penalty"] = rng.choice([0.3, 1.0, 4.0])
    if "num_beams" in settings:
        settings["length_penalty"] = rng.choice([-1.0, 0.0, 0.6, 1.0, 1.0, 2.0])
    settings |= {name: rng.choice(values) for name, values in OPTIONAL.items() if rng.random() < 0.3}
    if "min_new_tokens" not in settings and rng.random() < 0.2:
        settings["min_length"] = prompt_length + rng.randint(1, 8)
    if bias := rng.choice(eos_biases):
        settings["logit_bias"] = {str(eos): bias}
    return settings


def search(model: Any, ids: list[int], settings: dict[str, Any], max_new_tokens: int) -> dict[str, Any]:
    """Every beam that the search ends with, best first, and for beam search their scores."""
    arguments = {name: value for name, value in settings.items() if name not in ("strategy", "logit_bias")}
    if "logit_bias" in settings:
        arguments["sequence_bias"] = {(int(token),): bias for token, bias in settings["logit_bias"].items()}
    output = model.generate(
        torch.tensor([ids]),
        attention_mask=torch.ones(1, len(ids), dtype=torch.long),
        max_new_tokens=max_new_tokens,
        do_sample=False,
        num_return_sequences=settings.get("num_beams", 1),
        return_dict_in_generate=True,
        output_scores=True,
        **arguments,
    )
    eos = model.generation_config.eos_token_id
    padded = output.sequences[:, len(ids) :].tolist()
    found = {"beams": [beam[: beam.index(eos) + 1] if eos in beam else beam for beam in padded]}
    if "num_beams" in settings:
        found["scores"] = [round(score, 5) for score in output.sequences_scores.tolist()]
    return found


def cases(name: str, count: int) -> list[dict[str, Any]]:
    rng = random.Random(name)
    model = AutoModelForCausalLM.from_pretrained(HERE / "exports" / name if name in SMALL else name).float()
    tokenizer = None if name in SMALL else AutoTokenizer.from_pretrained(name)
    made = []
    for _ in range(count):
        if tokenizer is None:
            ids = [rng.randrange(1, 300) for _ in range(rng.randint(1, 6))]
        elif tokenizer.chat_template:
            turn = {"role": "user", "content": rng.choice(PROMPTS[name])}
            ids = tokenizer.apply_chat_template([turn], add_generation_prompt=True)
        else:
            ids = tokenizer.encode(rng.choice(PROMPTS[name]))
        eos_biases = [0.0, 2.0, 3.0, 4.0, 5.0] if tokenizer is None else [0.0, 0.0, 3.0]
        settings = random_settings(rng, len(ids), model.generation_config.eos_token_id, eos_biases)
        case = {"model": name, "ids": ids, "settings": settings, "max_new_tokens": rng.choice([1, 5, 12, 16, 16])}
        made.append(case | search(model, ids, settings, case["max_new_tokens"]))
    return made


def main(small: str = "80", real: str = "16", output: str = str(HERE / "searches.json")) -> None:
    counts = dict.fromkeys(SMALL, int(small)) | dict.fromkeys(PROMPTS, int(real))
    lines = [json.dumps(case, separators=(",", ":")) for name, count in counts.items() for case in cases(name, count)]
    Path(output).write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
