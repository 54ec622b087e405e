"""A sampler behind the doctor's protocol. Put your own code in `probabilities`, and list what it has in SETTINGS.

logit-playground doctor --command "python examples/adapter.py"
"""

import json
import math
import sys

SETTINGS = {"repetition_penalty", "temperature", "top_k", "top_p"}


def probabilities(logits: list[float], history: list[int], settings: dict[str, float]) -> list[float]:
    penalty = settings.get("repetition_penalty", 1)
    for token in set(history):
        logits[token] = logits[token] / penalty if logits[token] > 0 else logits[token] * penalty

    temperature = settings.get("temperature", 1)
    top_k = 1 if temperature == 0 else settings.get("top_k") or len(logits)
    best_first = sorted(range(len(logits)), key=lambda token: -logits[token])[:top_k]
    weights = [math.exp((logits[token] - logits[best_first[0]]) / (temperature or 1)) for token in best_first]

    wanted, mass, kept = settings.get("top_p", 1) * sum(weights), 0.0, {}
    for token, weight in zip(best_first, weights, strict=True):
        kept[token] = weight
        mass += weight
        if mass >= wanted:
            break
    return [kept.get(token, 0) / mass for token in range(len(logits))]


for line in sys.stdin:
    request = json.loads(line)
    if request["settings"].keys() <= SETTINGS:
        answer = {"probs": probabilities(request["logits"], request["history"], request["settings"])}
    else:
        answer = {"unsupported": True}
    print(json.dumps(answer), flush=True)
