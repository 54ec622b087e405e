"""Decode-loop bugs in showing the text and in ending it."""

from collections import Counter
from collections.abc import Sequence

from playground.lazy import lazy
from playground.lessons.pitfalls.loop import Loop, PromptLogits
from playground.lessons.pitfalls.record import Lesson, Pitfall, Variant
from playground.lessons.pitfalls.trial import NOTICEABLE, Damage, EvidenceTable, Trial, TrialSide
from playground.sampling import Settings
from playground.sampling.formatting import plural

# A character has at most four bytes, so a few tokens of context decide how the next one is shown.
_CONTEXT = 8
_LONGEST_ANSWER = 40
# Each takes many decodes, at every move of a slider.
_TOKENS_TABULATED = 48


class DecodesEachToken(Loop):
    def on_screen(self, ids: Sequence[int]) -> str:
        return "".join(self.model.decode([token]) for token in ids)


def _printed(side: TrialSide, before: Sequence[int], token: int) -> str:
    recent = before[-_CONTEXT:]
    return side.loop.on_screen([*recent, token]).removeprefix(side.loop.on_screen(recent))


def printed_next(side: TrialSide, token: int) -> str:
    printed = _printed(side, side.reading.ids, token)
    is_incomplete = side.loop.model.decode([*side.reading.ids[-_CONTEXT:], token]).endswith("\ufffd")
    return f"(waits) {side.token_label(token)}" if is_incomplete and "\ufffd" not in printed else _visible(printed)


def _visible(text: str) -> str:
    return text.translate({ord(" "): "·", ord("\n"): "↵", ord("\t"): "⇥"})


def printed_by_token(trial: Trial) -> EvidenceTable:
    ids = trial.right.reading.ids
    rows = []
    for place, token in list(enumerate(ids))[-_TOKENS_TABULATED:]:
        right, wrong = (_visible(_printed(side, ids[:place], token)) for side in (trial.right, trial.wrong))
        if right != wrong:
            rows.append((str(token), trial.right.token_label(token), right or "(waits)", wrong or "(nothing)"))
    scope = f", of its last {_TOKENS_TABULATED}" if len(ids) > _TOKENS_TABULATED else ""
    return EvidenceTable(
        f"The prompt's tokens that print differently{scope}", ("id", "bytes", "no bug", "bug"), tuple(rows)
    )


def characters_lost(trial: Trial) -> Damage:
    right, wrong = (side.loop.on_screen(side.reading.ids) for side in (trial.right, trial.wrong))
    lost = (Counter(right) - Counter(wrong)).total()
    in_prompt = Damage(lost / max(len(right), 1), f"of the prompt's {plural(len(right), 'character')} are lost")
    likeliest = trial.right.outcome.raw.best(_TOKENS_TABULATED).tolist()
    garbled = [token for token in likeliest if printed_next(trial.right, token) != printed_next(trial.wrong, token)]
    share = float(trial.right.probs[garbled].sum())
    if lost and in_prompt.share >= min(share, NOTICEABLE):
        return in_prompt
    return Damage(share, "of the probability is on likely tokens that print wrongly")


PER_TOKEN_DECODE = Pitfall(
    id="per-token-decode",
    title="Decoding one token at a time",
    fix="Decode the ids together and print what is new, holding back an incomplete character.",
    report="https://github.com/huggingface/transformers/issues/22710",
    variants=(Variant("alone", "each token is decoded without its neighbours", DecodesEachToken),),
    lesson=Lesson(
        prompt="apple 🍎, lemon 🍋, grapes 🍇, banana",
        axis="probability, by what would be printed",
        label=printed_next,
        table=printed_by_token,
        damage=characters_lost,
    ),
)


class Answering(Loop):
    """Reads on to the end of the model's greedy answer, which is where stopping matters."""

    def read(self, prompt: str, chat: bool) -> PromptLogits:
        ids, context = self.encode(prompt, chat), self.model.start()
        start, rows = len(ids), self.forward(context, ids)
        while len(ids) < min(start + _LONGEST_ANSWER, self.model.context_length):
            token = int(rows[0].argmax())
            if token in self.model.eos_ids:
                break
            ids.append(token)
            rows = self.forward(context, [token])
        return PromptLogits(tuple(ids), start, rows)

    @lazy
    def end_of_document(self) -> int | None:
        """The end token of the base model that a chat model was tuned from."""
        tokenizer = self.model.tokenizer
        for name in ("<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>"):
            for token in tokenizer.search(name, 1):
                if tokenizer.is_special(token) and tokenizer.piece(token) == name.encode():
                    return token
        return next(iter(self.model.eos_ids), None)


class KnowsOneEnd(Answering):
    def stops(self, token: int) -> bool:
        return token == self.end_of_document


def stops_or_not(side: TrialSide, token: int) -> str:
    if side.loop.stops(token):
        return f"{side.token_label(token)} stops"
    return f"{side.token_label(token)} goes on" if token in side.loop.model.eos_ids else side.token_label(token)


def _missed(trial: Trial) -> list[int]:
    return [token for token in trial.model.eos_ids if not trial.wrong.loop.stops(token)]


def runs_past_the_end(trial: Trial) -> Damage:
    return Damage(
        float(trial.right.probs[_missed(trial)].sum()),
        "of the time, the model ends its answer here and the loop goes on",
    )


def answer_goes_on(trial: Trial) -> str | None:
    reading = trial.right.reading
    if int(reading.rows[0].argmax()) in trial.model.eos_ids:
        return None
    length = plural(len(reading.ids) - reading.prompt_length, "token")
    return f"The likeliest answer has not ended after {length}, where this lesson stops, so there is no end to chart."


def has_one_end(trial: Trial) -> str | None:
    return None if _missed(trial) else "It has no end-of-turn token apart from the one that ends a document."


MISSED_EOS = Pitfall(
    id="missed-eos",
    title="An end token that does not stop the loop",
    fix="Stop at every id in the generation config's eos_token_id, which may be a list.",
    report="https://github.com/vllm-project/vllm/issues/4180",
    variants=(Variant("one-id", "only the end of a document stops the loop, not the end of a turn", KnowsOneEnd),),
    lesson=Lesson(
        prompt="Hi!",
        chat=True,
        # So that the texts are the answer whose end is charted, and go on past it.
        settings=Settings(temperature=0),
        new_tokens=_LONGEST_ANSWER + 8,
        axis="probability at the end of the likeliest answer",
        label=stops_or_not,
        damage=runs_past_the_end,
        unfit=answer_goes_on,
        why_hidden=has_one_end,
    ),
)

PITFALLS = PER_TOKEN_DECODE, MISSED_EOS
