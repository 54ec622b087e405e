"""What a constraint adds to a decode step, with the default model's vocabulary.

The model writes a text under each constraint. Its steps are then sampled again with and without the mask, by a
parser that has seen none of them, so that no mask comes from a cache.
"""

import copy
import statistics
import time

import playground
from benchmarks.common import print_table
from playground.models import read_catalogue
from playground.sampling import Sampler

TARGET_MS = 2
PROMPT = [{"role": "user", "content": "Describe Ada Lovelace and three of her interests, as JSON."}]
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "born": {"type": "integer"},
        "interests": {"type": "array", "items": {"type": "string", "maxLength": 40}, "minItems": 3},
        "summary": {"type": "string"},
    },
    "required": ["name", "born", "interests", "summary"],
    "additionalProperties": False,
}
CONSTRAINTS = {
    "JSON schema": {"json_schema": PERSON},
    "any JSON object": {"json_schema": {"type": "object"}},
    "regex": {"regex": r"([A-Z][a-z]+( [a-z]+){3,12}\. ){4}"},
    "1,000 choices": {"choices": [f"Ada Lovelace, entry number {number}" for number in range(1000)]},
    "grammar": {"grammar": 'start: item+\nitem: "- " /[A-Za-z ,]{10,60}/ "\\n"'},
}


def step_times(sampler: Sampler, run: playground.Run) -> list[float]:
    times = []
    for step, logits in enumerate(run.logits):
        history = run.prompt_ids + run.token_ids[:step]
        start = time.perf_counter()
        sampler(logits, history, len(run.prompt_ids))
        times.append(1000 * (time.perf_counter() - start))
    return times


def main() -> None:
    model, rows = playground.load(read_catalogue()[0].name), []
    for name, constraint in CONSTRAINTS.items():
        settings = playground.Settings(seed=0, **constraint)
        run = playground.generate(model, PROMPT, settings, 80)
        start = time.perf_counter()
        masked = Sampler(settings, eos_ids=model.eos_ids, vocabulary=copy.copy(model.tokenizer))
        setup = 1000 * (time.perf_counter() - start)
        plain = step_times(Sampler(), run)
        added = [time - without for time, without in zip(step_times(masked, run), plain, strict=True)]
        mean = statistics.mean(added)
        verdict = f"{mean / TARGET_MS:.2f}×, {'met' if mean < TARGET_MS else 'MISSED'}"
        rows.append([name, str(len(added)), f"{setup:.0f}", f"{mean:.2f}", f"{max(added):.2f}", verdict])
    print_table(["Constraint", "Steps", "First use, ms", "Mean added, ms", "Most, ms", f"Of {TARGET_MS} ms"], rows)


if __name__ == "__main__":
    main()
