"""Writes scores.json with transformers: python make_scores.py PATH_OR_REPO_OF_SMOLLM2_135M_INSTRUCT.

Each case names the end of the prompt that merges with a continuation. Each text is scored from there on.
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

QUESTION = [{"role": "user", "content": "Is Paris in France? Answer yes or no."}]
CASES = [
    ("The capital of France is", "", [" Paris", " a city on the Seine", " London"]),
    ("The capital of France is ", " ", ["Paris", "1", " Paris"]),
    ("It was unbeliev", "v", ["able", "ably good"]),
    (QUESTION, "", ["Yes", "No", "Oui, à Paris 🗼"]),
    ([*QUESTION, {"role": "assistant", "content": "The answer is"}], "", [" yes", " no"]),
]

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
cases = []
for prompt, tail, continuations in CASES:
    text = prompt
    if not isinstance(prompt, str):
        is_open = prompt[-1]["role"] == "assistant"
        text = tokenizer.apply_chat_template(
            prompt, tokenize=False, add_generation_prompt=not is_open, continue_final_message=is_open
        )
    start = len(tokenizer(text.removesuffix(tail)).input_ids)
    scores = []
    for continuation in continuations:
        ids = tokenizer(text + continuation).input_ids
        with torch.no_grad():
            logprobs = model(torch.tensor([ids])).logits[0].double().log_softmax(-1)
        values = [round(logprobs[place - 1, ids[place]].item(), 5) for place in range(start, len(ids))]
        scores.append({"text": continuation, "token_ids": ids[start:], "logprobs": values})
    cases.append({"prompt": prompt, "prompt_tail": tail, "scores": scores})
Path(__file__).with_name("scores.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
