"""Differences that look like bugs and are not. Neither side is wrong."""

from dataclasses import replace

from playground.lessons.pitfalls.bugs.penalties import REPETITIVE_PROMPT, SHIFT, Shifted
from playground.lessons.pitfalls.loop import Loop
from playground.lessons.pitfalls.record import Lesson, Pitfall, Variant
from playground.sampling import Outcome, Settings
from playground.sampling.maths import Floats, log, log_softmax, softmax


class TemperatureFirst(Loop):
    def order(self) -> tuple[str, ...]:
        return ("temperature", "top_p")  # transformers, vLLM


class TemperatureLast(TemperatureFirst):
    def order(self) -> tuple[str, ...]:
        return ("top_p", "temperature")  # llama.cpp


TEMPERATURE_ORDER = Pitfall(
    id="temperature-order",
    is_surprise=True,
    title="Temperature: before or after the cut?",
    fix="When you move settings between engines, carry the order of the stages over too.",
    report="https://github.com/ggml-org/llama.cpp/issues/4091",
    variants=(Variant("last", "temperature runs after top-p", TemperatureLast),),
    lesson=Lesson(
        course=6,
        prompt="It was a dark and",
        seed=2,
        settings=Settings(temperature=1.8, top_p=0.7),
        sliders=("temperature", "top_p"),
        sides=("Temperature, then top-p", "Top-p, then temperature"),
    ),
)


PENALTY_SHIFT = Pitfall(
    id="penalty-shift",
    is_surprise=True,
    title="The same penalty, a different strength",
    fix="Tune the repetition penalty for each model, or use a presence penalty, which ignores a constant.",
    report="https://github.com/oobabooga/textgen/pull/3627",
    variants=(Variant("shifted", "a constant is added to every logit", Shifted),),
    lesson=Lesson(
        prompt=REPETITIVE_PROMPT,
        settings=Settings(repetition_penalty=1.1, temperature=0.7),
        sliders=("repetition_penalty", "temperature"),
        dial=replace(SHIFT, start=60, both_sides=False),
        sides=("The model's logits", "The logits {amount:+}"),
    ),
)


class ReportsRaw(Loop):
    def reported(self, outcome: Outcome) -> Floats:
        return outcome.raw_probs  # the model's own


RAW_OR_PROCESSED = Pitfall(
    id="raw-or-processed",
    is_surprise=True,
    title="Which probabilities are reported?",
    fix="Find out whether an API reports probabilities from before or after the sampler, and compare like with like.",
    report="https://github.com/vllm-project/vllm/issues/9453",
    variants=(Variant("raw", "the model's own probabilities are reported", ReportsRaw),),
    lesson=Lesson(
        settings=Settings(temperature=0.5, top_k=5),
        sliders=("temperature", "top_k"),
        sides=("Processed", "Raw"),
        axis="reported probability",
        shows_logprob=True,
    ),
)


class LogSoftmaxFirst(Loop):
    def scores(self, logits: Floats) -> Floats:
        return log_softmax(logits)


class SoftmaxThenLog(Loop):
    def scores(self, logits: Floats) -> Floats:
        return log(softmax(logits))


LOG_SOFTMAX = Pitfall(
    id="log-softmax",
    is_surprise=True,
    title="A second softmax that does no harm",
    fix="Leave it: log-probabilities are the logits minus a constant, which temperature, cuts and softmax ignore.",
    report="https://github.com/keras-team/keras/issues/6897",
    variants=(
        Variant("log-softmax", "log_softmax runs before temperature", LogSoftmaxFirst),
        Variant("softmax-log", "softmax, then log, then the sampler's own softmax", SoftmaxThenLog),
    ),
    lesson=Lesson(
        settings=Settings(temperature=0.7, top_p=0.9),
        sliders=("temperature", "top_p"),
        sides=("From logits", "From log-probabilities"),
        harmless=True,
    ),
)

PITFALLS = TEMPERATURE_ORDER, PENALTY_SHIFT, RAW_OR_PROCESSED, LOG_SOFTMAX
