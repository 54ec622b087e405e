"""One engine at work, in a process and an environment of its own. `benchmarks.engines` starts these.

Each line of input names a job and its arguments; the answer is the seconds that it took and what it computed.
"""

import ctypes
import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

PEERS = Path(__file__).resolve().parents[2] / ".venv-peers"
LLAMA_BENCH = PEERS / "llama.cpp/build/bin/llama-bench"
THREADS = int(os.environ["LOGIT_PLAYGROUND_THREADS"])
WARM_UP, STEPS, SAMPLER_CALLS = 2, 12, 100

Timing = tuple[float, Any]


def timed(work: Callable[[], Any]) -> Timing:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def time_steps(step: Callable[[int], Any], token: int) -> Timing:
    """The median of greedy steps, each ending with the logits in hand, and the tokens chosen."""
    seconds, tokens = [], [token]
    for _ in range(WARM_UP + STEPS):
        taken, logits = timed(lambda: step(tokens[-1]))
        seconds.append(taken)
        tokens.append(int(logits.argmax()))
    return statistics.median(seconds[WARM_UP:]), tokens[1:]


def time_sampler(sample: Callable[[], Any]) -> Timing:
    """Each result is let go at once, as in a decoding loop."""
    return statistics.median(timed(sample)[0] for _ in range(SAMPLER_CALLS)), int(sample().argmax())


@functools.cache
def our_model(precision: str) -> Any:
    import playground
    from playground.models import read_catalogue

    return playground.load(read_catalogue()[0].name, precision)


@functools.cache
def our_context(precision: str, ids: tuple[int, ...]) -> Any:
    context = our_model(precision).start()
    context.feed(ids)
    return context


def our_step(ids: list[int], precision: str = "fp32") -> Timing:
    context = our_context(precision, tuple(ids[:-1]))
    context.truncate(len(ids) - 1)
    return time_steps(lambda token: context.feed([token]).logits, ids[-1])


def our_prompt(ids: list[int], precision: str = "fp32") -> Timing:
    context = our_model(precision).start()
    return timed(lambda: int(context.feed(ids).logits.argmax()))


def our_scores(ids: list[int], continuations: list[list[int]]) -> Timing:
    import playground

    model = our_model("fp32")
    return timed(lambda: playground.score(model, ids, continuations).best.token_ids)


def our_pass(ids: list[int]) -> Timing:
    model = our_model("fp32")
    return timed(lambda: int(model.logits(ids)[-1].argmax()))


def our_sampler(ids: list[int], logits: list[float], settings: dict[str, Any]) -> Timing:
    import playground

    row, chosen = np.array(logits, np.float32), playground.Settings(**settings)
    return time_sampler(lambda: playground.apply(row, chosen, ids).probs)


def our_search(ids: list[int], tokens: int, settings: dict[str, Any]) -> Timing:
    import playground

    model = our_model("fp32")
    chosen = playground.Settings(strategy="beam" if "num_beams" in settings else "contrastive", **settings)
    return timed(lambda: list(playground.generate(model, ids, chosen, max_new_tokens=tokens).token_ids))


def our_replies(prompts: list[list[int]], tokens: int) -> Timing:
    import playground

    model, greedy = our_model("fp32"), playground.Settings(strategy="greedy")
    seconds, result = timed(lambda: playground.sweep(model, prompts, greedy, 1, tokens))
    return seconds, [sample["text"] for sample in result.results[0]["samples"]]


def our_loop(prompts: list[list[int]], tokens: int) -> Timing:
    import playground

    model, greedy = our_model("fp32"), playground.Settings(strategy="greedy")
    return timed(lambda: [playground.generate(model, ids, greedy, tokens).text for ids in prompts])


def our_comparison(prompts: list[list[int]], tokens: int) -> Timing:
    import playground

    a, b = our_model("fp32"), our_model("int8")
    seconds, report = timed(lambda: playground.compare(a, b, prompts=prompts, max_new_tokens=tokens))
    return seconds, [case["text_a"] for case in report.to_dict()["cases"]]


def our_memory(prompts: list[list[int]], tokens: int) -> Timing:
    """The most resident memory at any step, in GB."""
    import psutil

    import playground

    model, sizes = our_model("fp32"), []

    def note_size(*_: Any) -> None:
        sizes.append(psutil.Process().memory_info().rss / 1e9)

    seconds, _ = timed(lambda: playground.sweep(model, prompts, playground.Settings(), 1, tokens, progress=note_size))
    return seconds, max(sizes)


@functools.cache
def torch_model() -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    return AutoModelForCausalLM.from_pretrained(PEERS / "checkpoint", torch_dtype=torch.float32).eval()


def transformers_replies(prompts: list[list[int]], tokens: int, batch_size: int = 50) -> Timing:
    """Prompts of like length go together, which saves it most of the padding."""
    import torch
    from transformers import AutoTokenizer

    model, tokenizer = torch_model(), AutoTokenizer.from_pretrained(PEERS / "checkpoint", padding_side="left")
    order = sorted(range(len(prompts)), key=lambda place: len(prompts[place]))

    def write() -> list[str]:
        texts = {}
        for start in range(0, len(order), batch_size):
            places = order[start : start + batch_size]
            batch = tokenizer.pad({"input_ids": [prompts[place] for place in places]}, return_tensors="pt")
            ids = model.generate(**batch, max_new_tokens=tokens, do_sample=False)[:, batch["input_ids"].shape[1] :]
            texts.update(zip(places, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
        return [texts[place] for place in range(len(prompts))]

    with torch.inference_mode():
        return timed(write)


def transformers_step(ids: list[int]) -> Timing:
    import torch

    model = torch_model()
    with torch.inference_mode():
        cache = model(torch.tensor([ids[:-1]]), use_cache=True).past_key_values
        return time_steps(lambda token: model(torch.tensor([[token]]), past_key_values=cache).logits.numpy(), ids[-1])


@functools.cache
def our_bound_model(repo: str, source: str) -> Any:
    import playground

    return playground.load(repo).with_source(np.load(source))


def our_decoder_step(repo: str, source: str, ids: list[int]) -> Timing:
    """`source` is a .npy file of ids or features."""
    context = our_bound_model(repo, source).start()
    context.feed(ids[:-1])
    return time_steps(lambda token: context.feed([token]).logits, ids[-1])


@functools.cache
def torch_encoder_decoder(repo: str, source: str) -> tuple[Any, Any]:
    """The model, and its encoder's output."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoModelForSpeechSeq2Seq

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    given = torch.tensor(np.load(source)[None])
    kind = AutoModelForSpeechSeq2Seq if given.is_floating_point() else AutoModelForSeq2SeqLM
    model = kind.from_pretrained(repo, dtype=torch.float32).eval()
    return model, model.get_encoder()(given)


def transformers_decoder_step(repo: str, source: str, ids: list[int]) -> Timing:
    import torch

    model, encoded = torch_encoder_decoder(repo, source)

    def run(tokens: list[int], **cache: Any) -> Any:
        return model(encoder_outputs=encoded, decoder_input_ids=torch.tensor([tokens]), use_cache=True, **cache)

    with torch.inference_mode():
        cache = run(ids[:-1]).past_key_values
        return time_steps(lambda token: run([token], past_key_values=cache).logits.numpy(), ids[-1])


def transformers_sampler(ids: list[int], logits: list[float], settings: dict[str, Any]) -> Timing:
    import torch
    import transformers

    torch.set_num_threads(THREADS)
    chain = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(settings["repetition_penalty"]),
            transformers.TemperatureLogitsWarper(settings["temperature"]),
            transformers.TopPLogitsWarper(settings["top_p"]),
        ]
    )
    history, row = torch.tensor([ids]), torch.tensor([logits])
    return time_sampler(lambda: chain(history, row).softmax(dim=-1))


def transformers_search(ids: list[int], tokens: int, settings: dict[str, Any]) -> Timing:
    import torch

    model, prompt = torch_model(), torch.tensor([ids])
    options = {"attention_mask": torch.ones_like(prompt), "max_new_tokens": tokens, "do_sample": False, **settings}
    return timed(lambda: model.generate(prompt, **options)[0, len(ids) :].tolist())


@functools.cache
def optimum_session() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(PEERS / "optimum" / "model.onnx", options)


def optimum_step(ids: list[int]) -> Timing:
    """Optimum's graph in a bare loop, without the cost of Optimum's own wrapper."""
    session = optimum_session()
    ports = [port for port in session.get_inputs() if port.name.startswith("past")]
    past = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in ports}

    def feed(*tokens: int) -> Any:
        start = past[ports[0].name].shape[2]
        end = start + len(tokens)
        feeds = {"input_ids": np.array([tokens]), "position_ids": np.arange(start, end)[None]}
        logits, *present = session.run(None, feeds | {"attention_mask": np.ones((1, end), np.int64)} | past)
        past.update(zip(list(past), present, strict=True))
        return logits

    feed(*ids[:-1])
    return time_steps(feed, ids[-1])


@functools.cache
def genai_model() -> Any:
    import onnxruntime_genai as genai

    config = genai.Config(str(PEERS / "genai"))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": THREADS}}}}))
    return genai.Model(config)


def genai_step(ids: list[int]) -> Timing:
    import onnxruntime_genai as genai

    options = genai.GeneratorParams(genai_model())
    options.set_search_options(max_length=len(ids) + WARM_UP + STEPS + 1)
    generator = genai.Generator(genai_model(), options)

    def feed(*tokens: int) -> Any:
        generator.append_tokens(np.array(tokens, np.int32))
        return generator.get_logits()

    feed(*ids[:-1])
    return time_steps(feed, ids[-1])


def genai_prompt(ids: list[int]) -> Timing:
    import onnxruntime_genai as genai

    options = genai.GeneratorParams(genai_model())
    options.set_search_options(max_length=len(ids) + 1)
    generator = genai.Generator(genai_model(), options)

    def read() -> int:
        generator.append_tokens(np.array(ids, np.int32))
        return int(generator.get_logits().argmax())

    return timed(read)


def llama_bench(weights: str, *arguments: object) -> float:
    """The median seconds of a repetition. llama-bench picks its own tokens."""
    command = [LLAMA_BENCH, "-m", PEERS / f"{weights}.gguf", "-o", "json", "-t", THREADS]
    output = subprocess.run(list(map(str, [*command, *arguments])), capture_output=True, check=True).stdout
    (report,) = json.loads(output)
    return statistics.median(report["samples_ns"]) / 1e9


def llama_cpp_prompt(ids: list[int], weights: str) -> Timing:
    return llama_bench(weights, "-r", 1, "-p", len(ids), "-n", 0), None


def llama_cpp_step(ids: list[int], weights: str) -> Timing:
    return llama_bench(weights, "-r", 3, "-p", 0, "-n", STEPS, "-d", len(ids)) / STEPS, None


@functools.cache
def weights() -> Any:
    from playground.convert.weights.safetensors_file import list_tensors
    from playground.convert.weights.source import count_parameters

    return np.ones(count_parameters(list_tensors([PEERS / "checkpoint/model.safetensors"]).values()), np.uint32)


def read_weights(ids: list[int]) -> Timing:
    read = ctypes.CDLL(str(PEERS / "read_weights.so")).read_weights
    arguments = ctypes.c_void_p(weights().ctypes.data), ctypes.c_size_t(weights().size), THREADS
    return statistics.median(timed(lambda: read(*arguments))[0] for _ in range(STEPS)), None


def main() -> None:
    # Libraries print too, so the answers keep the real stdout to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        job, arguments = json.loads(line)
        print(json.dumps(globals()[job](**arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
