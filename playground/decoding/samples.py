"""Many samples of one prompt, each under its own sampler. They share the prompt's KV state and the model's calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from playground.decoding.record import FinishReason
from playground.decoding.step import decode_step
from playground.decoding.stopping import finish_at
from playground.models import Model
from playground.models.model import ModelContext
from playground.sampling import Sampler
from playground.sampling.distribution import Distribution
from playground.sampling.sampler import NoTokenLeftError


@dataclass(frozen=True)
class Sample:
    token_ids: tuple[int, ...] = ()
    #: The random number that drew each token.
    numbers: tuple[float, ...] = ()
    #: The raw model's log-probability of each token that it gives one for.
    logprobs: tuple[float, ...] = ()
    finish: FinishReason | None = None
    #: Why it could not go on, if its sampler left no token. The other samples carry on.
    problem: str | None = None
    #: At some step, the model's whole logits might have given another token than a server's answer did.
    is_estimate: bool = False

    @property
    def is_done(self) -> bool:
        return bool(self.finish or self.problem)


def sample_many(
    model: Model, prompt_ids: Sequence[int], samplers: Sequence[Sampler], max_new_tokens: int, width: int
) -> Iterator[tuple[Sample, ...]]:
    """Yield all the samples after each step. `width` of them are written at a time, as one batch."""
    samples = [Sample()] * len(samplers)
    prompt: ModelContext | None = None
    if model.is_remote:
        first = model.distribution(list(prompt_ids))
    else:
        prompt = model.start()
        first = Distribution(prompt.feed(list(prompt_ids)).logits[0, -1])

    for start in range(0, len(samplers), width):
        live = list(range(start, min(start + width, len(samplers))))
        context = prompt.copy() if prompt else None
        # Samples with the same text so far share a row of the batch.
        rows: dict[tuple[int, ...], int] = {(): 0}
        raws = [first]
        while True:
            for place in live:
                raw = raws[rows[samples[place].token_ids]]
                samples[place] = _extended(model, prompt_ids, samplers[place], samples[place], raw, max_new_tokens)
            yield tuple(samples)
            if not (live := [place for place in live if not samples[place].is_done]):
                break
            texts = list(dict.fromkeys(samples[place].token_ids for place in live))
            if context:
                context.select([rows[text[:-1]] for text in texts])
                raws = [Distribution(row[-1]) for row in context.feed([text[-1:] for text in texts]).logits]
            else:
                raws = [model.distribution([*prompt_ids, *text]) for text in texts]
            rows = {text: row for row, text in enumerate(texts)}


def _extended(
    model: Model, prompt_ids: Sequence[int], sampler: Sampler, sample: Sample, raw: Distribution, limit: int
) -> Sample:
    history = [*prompt_ids, *sample.token_ids]
    try:
        step = decode_step(sampler, raw, history, len(prompt_ids))
    except NoTokenLeftError as error:
        return replace(sample, problem=str(error))
    token_ids = (*sample.token_ids, step.token)
    finish: FinishReason | None = finish_at(model, sampler.settings, [*history, step.token], len(prompt_ids))
    finish = finish or ("max_new_tokens" if len(token_ids) == limit else None)
    is_estimate = sample.is_estimate or not step.outcome.is_exact or step.outcome.falls_in_unlisted(step.number)
    logprobs = sample.logprobs
    if raw.unlisted is not None:
        logprobs += (raw.logprob(step.token),)
    return Sample(token_ids, (*sample.numbers, step.number), logprobs, finish, None, is_estimate)
