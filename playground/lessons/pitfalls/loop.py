"""A correct decode loop, in small methods so that a bug or a surprise can override one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from playground.decoding.detokenize import detokenize
from playground.decoding.prompt import prepare_prompt
from playground.decoding.step import DecodeStep, decode_step, finish_at, sampler_for
from playground.errors import PlaygroundError
from playground.lessons.any_token import outcome_allows_any_token
from playground.lessons.pitfalls.pieces import Piece, assemble
from playground.models import Model, ModelContext
from playground.sampling import Outcome, Sampler, Settings
from playground.sampling.maths import Floats, log

MAX_PROMPT_TOKENS = 512


@dataclass(frozen=True, eq=False)
class PromptLogits:
    """The model's output for a prompt, kept so that a slider can redraw the chart without running the model."""

    ids: tuple[int, ...]
    prompt_length: int
    #: What `Loop.forward` returned after `ids`.
    rows: Floats
    #: [positions, softmaxes]: the largest value after softmax is applied 0, 1, 2... times.
    peaks: Floats | None = None


@dataclass(frozen=True)
class GeneratedText:
    prompt: str
    written: str
    token_ids: tuple[int, ...]
    #: The loop saw the end of the text, and did not just run out of tokens.
    stopped: bool
    #: Of the new tokens, by the probabilities that the loop reports.
    logprob: float
    #: Some step could have drawn a token that the model finds unlikely, which may be any word.
    may_hold_any_token: bool

    @property
    def whole(self) -> str:
        return self.prompt + self.written


class Loop(Piece):
    """`amount` is the value of the lesson's own slider, and `piece` goes into the sampler."""

    #: How many positions of the context the loop needs besides the text's, as for padding.
    extra_positions: ClassVar[int] = 0
    max_prompt_tokens: ClassVar[int] = MAX_PROMPT_TOKENS

    def __init__(self, model: Model, amount: int = 0, piece: type[Piece] = Piece) -> None:
        self.model = model
        self.amount = amount
        self.hooks = assemble([piece])

    def encode(self, prompt: str, chat: bool) -> list[int]:
        return self.tokenize(prompt, chat=chat)

    def tokenize(self, prompt: str, chat: bool) -> list[int]:
        ids = prepare_prompt(self.model, prompt, chat and self.model.tokenizer.has_chat_template).ids
        self.check_length(len(ids))
        return list(ids)

    def check_length(self, tokens: int) -> None:
        limit = min(self.max_prompt_tokens, self.model.context_length - self.extra_positions - 2)
        if tokens > limit:
            raise PlaygroundError(f"The prompt has {tokens:,} tokens, but this lesson reads {limit:,}. Shorten it.")

    def start(self) -> ModelContext:
        return self.model.start()

    def forward(self, context: ModelContext, tokens: Sequence[int]) -> Floats:
        """[rows, vocab], starting with the last token's logits."""
        return context.feed(tokens).logits[0]

    def next_logits(self, rows: Floats) -> Floats:
        return rows[0]

    def scores(self, logits: Floats) -> Floats:
        return logits

    def order(self) -> tuple[str, ...]:
        return ()

    def reported(self, outcome: Outcome) -> Floats:
        return outcome.probs  # after penalties, temperature and cuts

    def charted(self, outcome: Outcome) -> Floats:
        return self.reported(outcome)

    def stops(self, token: int) -> bool:
        return token in self.model.eos_ids

    def on_screen(self, ids: Sequence[int]) -> str:
        text = self.model.decode(ids)
        return text.rstrip("\ufffd")  # hold back a character that is still incomplete

    def read(self, prompt: str, chat: bool) -> PromptLogits:
        ids = self.encode(prompt, chat)
        return PromptLogits(tuple(ids), len(ids), self.forward(self.start(), ids))

    def sampler(self, settings: Settings) -> Sampler:
        return sampler_for(self.model, replace(settings, order=self.order()), self.hooks)

    def step(self, reading: PromptLogits, sampler: Sampler) -> DecodeStep:
        logits = self.scores(self.next_logits(reading.rows).astype(np.float64))
        return decode_step(sampler, logits, reading.ids, reading.prompt_length)

    def sample(self, reading: PromptLogits, settings: Settings) -> Outcome:
        return self.step(reading, self.sampler(settings)).outcome

    def stream(self, prompt: str, chat: bool, settings: Settings, new_tokens: int) -> Iterator[GeneratedText]:
        """The prompt alone, and then the text after each new token."""
        ids = self.encode(prompt, chat)
        start, unread = len(ids), list(ids)
        end = min(start + new_tokens, self.model.context_length - self.extra_positions)
        context, sampler = self.start(), self.sampler(settings)
        before, _ = detokenize(self.on_screen, ids, start)
        # A template would crowd out the text, and a source is not in the decoder's ids.
        is_answer = self.model.source is not None or (chat and not before.endswith(prompt))
        text = GeneratedText(f"{prompt}\n" if is_answer else before, "", (), False, 0.0, False)
        yield text
        while len(ids) < end and not text.stopped:
            step = self.step(PromptLogits(tuple(ids), start, self.forward(context, unread)), sampler)
            with np.errstate(invalid="ignore"):
                logprob = text.logprob + float(log(self.reported(step.outcome)[step.token]))
            ids.append(step.token)
            unread, (before, written) = [step.token], detokenize(self.on_screen, ids, start)
            text = GeneratedText(
                text.prompt if is_answer else before,
                written,
                tuple(ids[start:]),
                # A model with no end-of-text token has no other way to end a text that satisfies its constraint.
                self.stops(step.token) or finish_at(self.model, settings, ids, start) == "constraint",
                logprob,
                text.may_hold_any_token or outcome_allows_any_token(step.outcome),
            )
            yield text
