"""`playground.score`: the log-probability of each continuation, with the prompt read once."""

import math
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from playground.decoding.prefix_cache import finite_max
from playground.decoding.prompt import PromptInput, checked_ids, prepare_prompt
from playground.decoding.scoring.continuation import PromptEncoder
from playground.displayed import Displayed
from playground.errors import PlaygroundError
from playground.models import Model, ModelContext, TemplateOptions
from playground.models.model import checked_model
from playground.models.readers import CHUNK, PromptReader, common_length
from playground.sampling.formatting import aligned, and_more, number, percent
from playground.sampling.maths import Floats

if TYPE_CHECKING:
    import pandas as pd


HEADERS = ("rank", "continuation", "logprob", "per token", "probability", "tokens")
TEXT_COLUMNS = ("continuation", "tokens")
#: Each one is text, or token ids.
Continuations = Iterable[str | Sequence[int]]


@dataclass(frozen=True, repr=False)
class ContinuationScore(Displayed):
    text: str
    #: 1 for the highest `logprob`. Equal scores share a rank.
    rank: int
    #: The tokens that were scored, their labels, and the natural logarithm of each one's probability.
    token_ids: list[int]
    tokens: list[str]
    logprobs: list[float]
    #: Its first characters share a token with the prompt's last ones.
    merged: bool

    @property
    def logprob(self) -> float:
        return math.fsum(self.logprobs)

    @property
    def mean_logprob(self) -> float:
        return self.logprob / len(self.logprobs)

    @property
    def prob(self) -> float:
        return math.exp(self.logprob)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"logprob": self.logprob, "mean_logprob": self.mean_logprob, "prob": self.prob}

    def cells(self) -> list[str]:
        """A row of text under `HEADERS`."""
        tokens = " ".join(f"{token} ({number(value)})" for token, value in zip(self.tokens, self.logprobs, strict=True))
        prob = percent(math.exp(max(self.logprob, -700)) if self.logprob > -math.inf else 0)  # Never 0% by underflow.
        return [str(self.rank), repr(self.text), number(self.logprob), number(self.mean_logprob), prob, tokens]

    def __repr__(self) -> str:
        merged = ", merged=True" if self.merged else ""
        return f"ContinuationScore({self.text!r}, logprob={self.logprob:.4f}, tokens={self.tokens}{merged})"


@dataclass(frozen=True, repr=False)
class ContinuationScores(Displayed, Sequence[ContinuationScore]):
    """One score for each continuation, in the order given."""

    scores: tuple[ContinuationScore, ...]
    #: The tokens that every score is conditioned on.
    prompt_ids: list[int]
    #: The end of the prompt, if a continuation merges with it. It is then part of every score, and not of `prompt_ids`.
    prompt_tail: str
    notes: tuple[str, ...]

    @overload
    def __getitem__(self, index: int) -> ContinuationScore: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[ContinuationScore]: ...
    def __getitem__(self, index: int | slice) -> ContinuationScore | Sequence[ContinuationScore]:
        return self.scores[index]

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def ranked(self) -> list[ContinuationScore]:
        return sorted(self.scores, key=lambda score: score.rank)

    @property
    def best(self) -> ContinuationScore:
        return self.ranked[0]

    def to_dict(self) -> dict[str, Any]:
        """What `score --json` prints."""
        about = {"prompt_ids": self.prompt_ids, "prompt_tail": self.prompt_tail, "notes": list(self.notes)}
        return about | {"scores": [score.to_dict() for score in self.scores]}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each continuation."""
        import pandas as pd

        columns = ["text", "rank", "logprob", "mean_logprob", "prob", "merged", "token_ids", "tokens", "logprobs"]
        return pd.DataFrame([score.to_dict() for score in self.scores], columns=columns)

    def __repr__(self) -> str:
        rows = [HEADERS, *(score.cells() for score in self.ranked)]
        return "\n".join([*aligned(rows, TEXT_COLUMNS), *self.notes])


class _Scored(NamedTuple):
    ids: list[int]
    #: Filled in as the model reads the ids.
    logprobs: list[float]


def score(
    model: Model,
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

    def __init__(self, model: Model) -> None:
        self._model = checked_model(model)
        self._prompts = PromptReader(self._model)
        if not self._model.needs_source:
            self._model.require("whole_vocabulary")

    @property
    def _context(self) -> ModelContext:
        return self._prompts.context

    def score(
        self,
        prompt: PromptInput,
        continuations: Continuations,
        chat: bool = False,
        template_options: TemplateOptions | None = None,
    ) -> ContinuationScores:
        given = _listed(continuations)
        encoder = PromptEncoder(self._model, prompt, chat, template_options)
        if (model := encoder.model) is not self._prompts.model:  # An encoder-decoder's, for another source.
            self._prompts = PromptReader(model)
        sequences = [self._encode(encoder, each, place) for place, each in enumerate(given, 1)]
        prompt_ids, notes = encoder.ids, [*model.warnings_at(max(map(len, sequences))), *encoder.notes]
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
        context, scored = self._context, [_Scored(ending, []) for ending in endings]
        _record(self._prompts.read(tuple(prompt_ids)), scored, 0)
        # The last token is never fed, so continuations that differ only there are one sequence to the model.
        sequences = defaultdict(list)
        for each in sorted(scored, key=lambda each: (-len(each.ids), each.ids)):
            if len(each.ids) > 1:
                sequences[tuple(each.ids[:-1])].append(each)
        waiting = deque(sequences.values())
        while waiting:
            steps = len(waiting[0][0].ids) - 1
            size = min(len(waiting), context.batch_size(len(prompt_ids) + steps))
            try:
                if size > steps:
                    # The prompt is copied to every row once, and not each time that rows branch.
                    context.select([0] * size)
                    self._score_batch([each for _ in range(size) for each in waiting.popleft()])
                else:
                    self._score_alone(waiting.popleft())
            finally:
                context.truncate(len(prompt_ids))
                context.select([0])
        return [each.logprobs for each in scored]

    def _score_alone(self, sequence: list[_Scored]) -> None:
        fed = sequence[0].ids[:-1]
        for first in range(0, len(fed), CHUNK):
            rows = self._context.feed(fed[first : first + CHUNK], all_logits=True).logits[0]
            for place, row in enumerate(rows, first + 1):
                _record(row, sequence, place)

    def _score_batch(self, batch: list[_Scored]) -> None:
        """A token at a time, as in beam search. Continuations share a row for as long as they start alike."""
        rows = [batch]
        for place in range(1, len(batch[0].ids)):
            branches = defaultdict(list)
            for row, sharing in enumerate(rows):
                for each in sharing:
                    if place < len(each.ids):
                        branches[row, each.ids[place - 1]].append(each)
            self._context.select([row for row, _ in branches])
            logits = self._context.feed([[token] for _, token in branches]).logits[:, -1]
            rows = list(branches.values())
            for row_logits, sharing in zip(logits, rows, strict=True):
                _record(row_logits, sharing, place)


def _record(logits: Floats, continuations: list[_Scored], place: int) -> None:
    """Append to each continuation the log-probability of its token at `place`."""
    best = finite_max(logits)
    log_total = np.log(np.exp(logits - best).sum(dtype=np.float64))
    chosen = logits[[each.ids[place] for each in continuations]].astype(np.float64)
    for each, logprob in zip(continuations, np.minimum(chosen - best - log_total, 0).tolist(), strict=True):
        each.logprobs.append(logprob)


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
    which = ", ".join(names[:3]) + and_more(len(names) - 3)
    note = f"The prompt's end, “{''.join(labels)}”, merges with {which} into other tokens, so it is part of the score."
    return note if all(merged) else f"{note} It is counted for the others too, which keeps the scores comparable."
