"""A slider on the vocabularies of Qwen3 and Gemma 3, beside the default model's.

A slider never runs the model, so only the number of logits matters. Each model here is a one-layer Llama with random
weights, and the default model's tokenizer with made-up words added.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright
from safetensors.numpy import save_file

from benchmarks.common import print_table, server
from benchmarks.conversion import downloaded
from benchmarks.page import TIMER, new_page
from tests.browser import launch_chromium
from tests.ui.explore_page import Explore

SIZES = (49_152, 151_936, 262_144)
WIDTH = 64
#: The standard deviation of the logits. Real models' are about this spread.
SPREAD = 3.0


def write_model(folder: Path, vocab_size: int) -> None:
    random = np.random.default_rng(0)
    layer = [f"self_attn.{name}_proj" for name in "qkvo"] + [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
    norms = ("layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm")
    shapes = {f"model.layers.0.{name}": (WIDTH, WIDTH) for name in layer}
    shapes |= dict.fromkeys(("model.embed_tokens", "lm_head"), (vocab_size, WIDTH))
    weights = {name: random.normal(0, SPREAD / WIDTH**0.5, shape) for name, shape in shapes.items()}
    weights |= {f"model.{name}": np.ones(WIDTH) for name in norms}
    save_file(
        {f"{name}.weight": each.astype(np.float32) for name, each in weights.items()}, folder / "model.safetensors"
    )
    config = {"model_type": "llama", "vocab_size": vocab_size, "hidden_size": WIDTH, "intermediate_size": WIDTH}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 512}
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = json.loads((downloaded("SmolLM2-135M-Instruct", "tokenizer.json") / "tokenizer.json").read_bytes())
    vocab = tokenizer["model"]["vocab"]
    vocab |= {f"word{token}": token for token in range(len(vocab), vocab_size)}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def slider_times(browser: Browser, vocab_size: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), vocab_size)
        with server("--model", folder) as running:
            page = new_page(browser)
            Explore(page, running.url)
            times = np.array(page.evaluate(TIMER, {"kind": "slider", "times": 200}))[:, 0]
            page.close()
    return times


def main() -> None:
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        times = {size: np.percentile(slider_times(browser, size), [50, 95]) for size in SIZES}
    rows = [
        [f"{size:,}", f"{p50:.0f} ms", f"{p95:.0f} ms", f"{p50 / times[SIZES[0]][0]:.2f}×"]
        for size, (p50, p95) in times.items()
    ]
    print_table(("Vocabulary", "Slider, p50", "Slider, p95", f"p50 against {SIZES[0]:,}"), rows)


if __name__ == "__main__":
    main()
