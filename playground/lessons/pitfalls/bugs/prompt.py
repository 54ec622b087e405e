"""Decode-loop bugs in turning a prompt into tokens."""

from playground.lessons.pitfalls.loop import Loop
from playground.lessons.pitfalls.record import Lesson, Pitfall, Variant
from playground.lessons.pitfalls.trial import Trial, tokens_read


class Trimming(Loop):
    """Every prompt arrives with a space at its end, since nobody can see whether they typed one."""

    def encode(self, prompt: str, chat: bool) -> list[int]:
        return self.prompt_ids(prompt if prompt.endswith(" ") else prompt + " ")

    def prompt_ids(self, prompt: str) -> list[int]:
        return self.tokenize(prompt.rstrip(" "), chat=False)


class KeepsTheSpace(Trimming):
    def prompt_ids(self, prompt: str) -> list[int]:
        return self.tokenize(prompt, chat=False)


def drops_the_space(trial: Trial) -> str | None:
    return "Its tokenizer drops the space itself." if trial.right.reading.ids == trial.wrong.reading.ids else None


TRAILING_SPACE = Pitfall(
    id="trailing-space",
    title="A space at the end of the prompt",
    fix="Strip trailing spaces from the prompt, and let the model write the space as part of its next token.",
    report="https://github.com/allenai/allennlp/issues/4484",
    variants=(Variant("kept", "the prompt ends in a lone space token", KeepsTheSpace),),
    lesson=Lesson(
        course=8,
        prompt="The capital of France is",
        table=tokens_read,
        why_hidden=drops_the_space,
    ),
)


class Templating(Loop):
    def encode(self, prompt: str, chat: bool) -> list[int]:
        return self.tokenize(prompt, chat=True)


class NoTemplate(Templating):
    def encode(self, prompt: str, chat: bool) -> list[int]:
        return self.tokenize(prompt, chat=False)


class StartDoubled(Templating):
    def encode(self, prompt: str, chat: bool) -> list[int]:
        ids = self.tokenize(prompt, chat=True)
        return [ids[0], *ids] if ids[0] == self.model.bos_id else ids


class StartMissing(Templating):
    def encode(self, prompt: str, chat: bool) -> list[int]:
        ids = self.tokenize(prompt, chat=True)
        return ids[1:] if ids[0] == self.model.bos_id and len(ids) > 1 else ids


def takes_the_prompt_either_way(trial: Trial) -> str | None:
    if trial.right.reading.ids != trial.wrong.reading.ids:
        return None
    is_chat_model = trial.model.tokenizer.has_chat_template
    return "Its prompts have no start token." if is_chat_model else "It is not a chat model: it has no chat template."


BOS_OR_TEMPLATE = Pitfall(
    id="bos-or-template",
    title="No chat template, or two start tokens",
    fix="Render the model's chat template, and check that the ids begin with as many start tokens as in training.",
    report="https://github.com/huggingface/open-r1/pull/462",
    variants=(
        Variant("no-template", "a chat model is given the bare question", NoTemplate),
        Variant("doubled", "the start token comes twice", StartDoubled),
        Variant("missing", "the start token is left out", StartMissing),
    ),
    lesson=Lesson(
        prompt="Name three animals that live in the sea",
        chat=True,
        table=tokens_read,
        why_hidden=takes_the_prompt_either_way,
    ),
)

PITFALLS = TRAILING_SPACE, BOS_OR_TEMPLATE
