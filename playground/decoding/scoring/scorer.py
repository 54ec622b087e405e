"""`playground.score`: the log-probability of each continuation, with the prompt read once."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from playground.decoding.caches.scores import finite_max
from playground.decoding.prefill import CHUNK, common_length
from playground.decoding.prompt import PromptInput, checked_ids, prepare_prompt
from playground.decoding.scoring.continuation import PromptEncoder
from playground.decoding.scoring.result import ContinuationScore, ContinuationScores
from playground.errors import PlaygroundError
from playground.models import LanguageModel, TemplateOptions
from playground.sampling.maths import Floats

#: Each one is text, or token ids.
Continuations = Iterable[str | Sequence[int]]


def score(
    model: LanguageModel,
    prompt: PromptInput,
    continuations: Continuations,
    *,
    chat: bool = False,
    template_options: TemplateOptions | None = None,
) -> ContinuationScores:
    """The model's own log-probability of each continuation of a prompt, which is text, messages or ids.

    Each is encoded together with the prompt. If one merges with the prompt's last token, as a word does with a
    trailing space, all the scores start before that token, so that they can be compared. `notes` then says so.
    """
    return Scorer(model).score(prompt, continuations, chat, template_options)


class Scorer:
    """It keeps the KV cache between prompts, so a start that they share, such as a few examples, is read once."""

    def __init__(self, model: LanguageModel) -> None:
        if not hasattr(model, "start"):
            raise PlaygroundError(f"model must be what playground.load returns, not a {type(model).__name__}.")
        self._model, self._context = model, model.start()

    def score(
        self,
        prompt: PromptInput,
        continuations: Continuations,
        chat: bool = False,
        template_options: TemplateOptions | None = None,
    ) -> ContinuationScores:
        model, given = self._model, _listed(continuations)
        encoder = PromptEncoder(model, prompt, chat, template_options)
        prompt_ids, notes = encoder.ids, [*model.warnings, *encoder.notes]
        sequences = [self._encode(encoder, each, place) for place, each in enumerate(given, 1)]
        texts = [each if isinstance(each, str) else model.decode(each) for each in given]
        kept = [common_length(prompt_ids, ids) for ids in sequences]
        merged = [count < len(prompt_ids) for count in kept]
        shared, tail = prompt_ids[: min(kept)], prompt_ids[min(kept) :]
        endings = [ids[len(shared) :] for ids in sequences]
        if tail:
            notes.append(_merge_note([model.tokenizer.label(token) for token in tail], texts, merged))
        if not shared:
            shared = list(prepare_prompt(model, "").ids)
            notes.append(f"No token of the prompt is left, so the scores follow {model.tokenizer.label(shared[0])}.")
        for place, ending in enumerate(endings, 1):
            if (length := len(shared) + len(ending)) > model.context_length:
                raise PlaygroundError(
                    f"The prompt and continuation {place} have {length:,} tokens, but {model.name} reads at most "
                    f"{model.context_length:,}. Shorten one of them."
                )

        logprobs = self._logprobs(shared, endings)
        totals = [sum(values) for values in logprobs]
        ascending = sorted(totals)
        scores = tuple(
            ContinuationScore(
                texts[place],
                1 + len(totals) - bisect_right(ascending, totals[place]),
                ending,
                [model.tokenizer.label(token) for token in ending],
                logprobs[place],
                merged[place],
            )
            for place, ending in enumerate(endings)
        )
        tail_text = b"".join(map(model.tokenizer.piece, tail)).decode(errors="replace")
        return ContinuationScores(scores, shared, tail_text, tuple(notes))

    def _encode(self, encoder: PromptEncoder, continuation: str | Sequence[int], place: int) -> list[int]:
        try:
            if isinstance(continuation, str):
                ids = encoder.followed_by(continuation)
            else:
                ids = encoder.ids + list(checked_ids(self._model, continuation))
        except PlaygroundError as error:
            raise PlaygroundError(f"Continuation {place} cannot be scored. {error}") from None
        if common_length(ids, encoder.ids) == len(ids):
            raise PlaygroundError(f"Continuation {place} is empty, so it has no token to score.")
        return ids

    def _logprobs(self, prompt_ids: list[int], endings: Sequence[list[int]]) -> list[list[float]]:
        """Alone, a continuation takes a forward pass. A batch takes one for each token of its longest continuation."""
        context = self._context
        if context.length:
            self._back_to(common_length(context.ids[0], prompt_ids[:-1]))
        after_prompt = context.feed(prompt_ids[context.length :]).logits[0, -1]
        found = [[logprob] for logprob in logprobs_of(after_prompt, [ending[0] for ending in endings])]
        longest_first = sorted(zip(endings, found, strict=True), key=lambda pair: -len(pair[0]))
        waiting = deque(pair for pair in longest_first if len(pair[0]) > 1)
        while waiting:
            steps = len(waiting[0][0]) - 1
            size = min(len(waiting), context.batch_size(len(prompt_ids) + steps))
            if size > steps:
                self._score_batch([waiting.popleft() for _ in range(size)])
            else:
                self._score_alone(*waiting.popleft())
            self._back_to(len(prompt_ids))
        return found

    def _score_alone(self, ending: list[int], logprobs: list[float]) -> None:
        for first in range(1, len(ending), CHUNK):
            targets = ending[first : first + CHUNK]
            rows = self._context.feed(ending[first - 1 : first - 1 + len(targets)], all_logits=True).logits[0]
            logprobs += [logprobs_of(row, [token])[0] for row, token in zip(rows, targets, strict=True)]

    def _score_batch(self, batch: list[tuple[list[int], list[float]]]) -> None:
        """The continuations come longest first, so those that have ended are the last rows."""
        self._context.select([0] * len(batch))
        for place in range(1, len(batch[0][0])):
            batch = [(ending, logprobs) for ending, logprobs in batch if place < len(ending)]
            self._context.select(range(len(batch)))
            rows = self._context.feed([[ending[place - 1]] for ending, _ in batch]).logits[:, -1]
            for row, (ending, logprobs) in zip(rows, batch, strict=True):
                logprobs += logprobs_of(row, [ending[place]])

    def _back_to(self, length: int) -> None:
        self._context.truncate(length)
        self._context.select([0])


def logprobs_of(logits: Floats, tokens: list[int]) -> list[float]:
    best = finite_max(logits)
    log_total = np.log(np.exp(logits - best).sum(dtype=np.float64))
    return np.minimum(logits[tokens].astype(np.float64) - best - log_total, 0).tolist()


def _listed(continuations: Continuations) -> list[str | Sequence[int]]:
    if isinstance(continuations, str):
        return [continuations]
    is_list = isinstance(continuations, Iterable) and not isinstance(continuations, bytes | Mapping)
    given = list(continuations) if is_list else []
    if not given:
        raise PlaygroundError('continuations must be a list of one or more texts, such as [" yes", " no"].')
    for place, each in enumerate(given, 1):
        if not isinstance(each, Iterable) or isinstance(each, bytes | Mapping):
            raise PlaygroundError(f"Continuation {place} must be text or a list of token ids, not {each!r:.60}.")
    return given


def _merge_note(labels: Sequence[str], texts: Sequence[str], merged: Sequence[bool]) -> str:
    names = [f"{text[:30]!r}" for text, is_merged in zip(texts, merged, strict=True) if is_merged]
    which = ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
    note = f"The prompt's end, “{''.join(labels)}”, merges with {which} into other tokens, so it is part of the score."
    return note if all(merged) else f"{note} It is counted for the others too, which keeps the scores comparable."
