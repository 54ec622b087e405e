"""Finding the right ids for a prompt, and the known mistakes that explain how the given ones differ."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from playground.diagnosis.prompts.decoder_start import check_start, is_for_decoder, is_within_start
from playground.diagnosis.prompts.difference import difference, side_by_side, token_pairs
from playground.diagnosis.prompts.formats import TemplateText, is_rendered, may_follow, whisper_opening
from playground.diagnosis.prompts.padding import is_end_token, padding_of
from playground.diagnosis.prompts.report import PromptReport
from playground.diagnosis.prompts.tokenizer_objects import as_tokenizer
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs.encoder_decoder import WRONG_START_TOKEN
from playground.lessons.pitfalls.bugs.prompt import BOS_OR_TEMPLATE, TRAILING_SPACE
from playground.models import Tokenizer
from playground.sampling.formatting import plural

MAX_TOKENS = 200_000
_OTHER_TEMPLATES = re.compile(
    r"\[/?INST\]|<\|(im_start|im_end|user|assistant|system|start_header_id|eot_id)\|>|<start_of_turn>"
    r"|^### (Instruction|Response|Human|Assistant):|^(User|USER|Human):(?=(?s:.*)(Assistant|ASSISTANT):)",
    re.MULTILINE,
)


def check_prompt(tokenizer: Any, ids: Sequence[int], prompt: Any = None, chat: bool | None = None) -> PromptReport:
    """Hold a prompt's ids against the tokenizer's and the chat template's, and name what is wrong with them.

    `prompt` is the text or messages that they should spell. `chat` says whether they should be in the chat template.
    """
    tokens = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(tokens, list) and len(tokens) == 1 and isinstance(tokens[0], list):
        tokens = tokens[0]
    return check_prompt_ids(as_tokenizer(tokenizer, chat), tokens, prompt, chat)


def check_prompt_ids(
    tokenizer: Tokenizer, ids: Sequence[int], prompt: Any = None, chat: bool | None = None, *, is_whole: bool = True
) -> PromptReport:
    """`prompt` is the text or the messages that the ids should spell; without it, the ids' own text is used.

    `chat` says whether the chat template belongs round it, and None leaves that to the ids. Without `is_whole`, the
    prompt may go on after these ids, so its end is not judged.
    """
    padded = _checked(tokenizer, ids)
    if chat and not tokenizer.has_chat_template:
        raise PlaygroundError("This tokenizer has no chat template to check the ids against. Check them as plain text.")
    if is_for_decoder(tokenizer, padded):
        start = check_start(tokenizer, padded)
        if not start or (prompt is None and is_within_start(tokenizer, padded)):
            return start
    template = TemplateText.of(tokenizer)
    is_prerendered = isinstance(prompt, str) and template is not None and template.is_in(prompt)
    if is_prerendered or not isinstance(prompt, str | None):
        chat = True
    spelt = tokenizer.encode_text(prompt, add_special=not is_prerendered) if isinstance(prompt, str) else None
    left, right = (0, 0) if spelt and any(padding_of(tokenizer, spelt)) else padding_of(tokenizer, padded)
    fed = padded[left : len(padded) - right]

    repair = _Repair(tokenizer, fed, template, is_whole)
    is_chat = repair.is_templated or bool(chat) or (chat is None and repair.other_template is not None)
    is_speech = bool(repair.opening) and not is_chat
    expected = mended = repair.with_opening(prompt) if is_speech else repair.repaired(is_chat)
    if spelt is not None and not is_speech and (is_prerendered or not is_chat):
        # The given text may hold the very mistake, so it is mended in the same way.
        given = _Repair(tokenizer, spelt, template, is_whole)
        expected = given.repaired(is_chat) if is_chat else repair.with_own_start(given.mended_ends())
    elif prompt is not None and is_chat:
        expected = tokenizer.encode(prompt, chat=True)
    if not is_whole and expected[: len(fed)] == fed:
        expected = fed
    # Without the prompt, only the template itself can show that the mended ids are right.
    is_known = prompt is not None and not is_prerendered
    is_confirmed = mended == expected and (
        is_known or not (is_chat and is_whole) or is_rendered(tokenizer, tokenizer.decode(mended))
    )
    findings = [] if expected == fed else repair.findings(expected, is_confirmed)
    lacks_ends = bool(tokenizer.decoder_start) and not (left or is_speech) and fed in (expected[:-1], expected[1:-1])
    if expected != fed and (mended != expected or ((is_known or lacks_ends) and not findings)):
        findings.append(difference(tokenizer, mended if findings else fed, expected))
    doubt = None
    if not findings and chat is False and is_chat:
        doubt = (
            "The ids are in the chat template, though you said that the prompt is plain text. Change one of the two."
        )
    elif not findings and (prompt is None or is_prerendered):
        doubt = repair.why_unconfirmed(expected, is_chat)

    notes = [] if prompt is not None else ["No prompt was given, so the ids were checked against their own text."]
    if left or right:
        notes.append(f"{plural(left + right, 'id')} of padding went unchecked. The attention mask must hide padding.")
    expected = padded[:left] + expected + padded[len(padded) - right :]
    return PromptReport(
        bugs=findings,
        ids=padded,
        expected=expected,
        rows=list(token_pairs(tokenizer, padded, expected)),
        source="the chat template" if is_chat else "Whisper's format" if is_speech else "the tokenizer",
        may_lack_template=chat is None and not is_chat and tokenizer.has_chat_template,
        is_given=prompt is not None,
        is_contradicted=chat is False and is_chat,
        notes=notes,
        padding=(left, right),
        doubts=[doubt] if doubt else [],
    )


def is_templated(tokenizer: Tokenizer, ids: Sequence[int]) -> bool:
    template = TemplateText.of(tokenizer)
    return template is not None and template.is_in(tokenizer.decode(ids))


def ends_a_turn(tokenizer: Tokenizer, ids: Sequence[int]) -> bool:
    """Whether the ids end just as the chat template closes a turn, before any generation prompt."""
    template = TemplateText.of(tokenizer)
    end = template.turn_end.strip() if template else ""
    return bool(end) and is_templated(tokenizer, ids) and tokenizer.decode(ids).rstrip().endswith(end)


def ends_in_lone_space(tokenizer: Tokenizer, ids: Sequence[int]) -> bool:
    """Whether the last id is a space that should have been left for the next word's token to begin with.

    Spaces after a line break are indentation, and a vocabulary of characters has no token that begins a word so.
    """
    if len(ids) < 2 or tokenizer.piece(ids[-1]) != b" " or not tokenizer.piece(ids[-2])[-1:].strip():
        return False
    return any(piece[:1] == b" " and piece.strip() for piece in map(tokenizer.piece, range(tokenizer.size)))


def faulty_prompts(tokenizer: Tokenizer, ids: list[int]) -> Iterator[tuple[str, str, list[int]]]:
    """What each known mistake makes of a right prompt: the pitfall, a description and the ids."""
    name, bos, text = BOS_OR_TEMPLATE.id, tokenizer.bos_id, tokenizer.decode(ids)
    if bos is not None and ids[0] == bos:
        yield name, "the start token comes twice", [bos, *ids]
        yield name, "the start token is left out", ids[1:]
    elif bos is not None:
        yield name, "the prompt has a start token that this tokenizer does not add", [bos, *ids]
    if ends_in_lone_space(tokenizer, spaced := ids + tokenizer.encode_text(text + " ", add_special=False)[-1:]):
        yield TRAILING_SPACE.id, "the prompt ends in a lone space token", spaced
    template = TemplateText.of(tokenizer)
    if template and template.is_in(text):
        bare = text.rpartition(template.user_opening or template.preamble or text)[2]
        bare = bare.removesuffix(template.turn_end + template.generation_prompt)
        yield name, "the prompt lacks the chat template", tokenizer.encode(bare)
        cut = text.removesuffix(template.generation_prompt)
        yield name, "the generation prompt is missing", tokenizer.encode_text(cut, add_special=False)
        if template.has_system_turn:
            needs_start = ids[0] == bos and not template.user_opening.startswith(tokenizer.text(ids[0]))
            start = ids[:1] if needs_start else []
            yield (
                name,
                "the system turn is missing",
                start + tokenizer.encode_text(text.removeprefix(template.preamble), False),
            )


class _Repair:
    """Mends the ids' text one mistake at a time, and keeps a finding for each."""

    def __init__(self, tokenizer: Tokenizer, ids: list[int], template: TemplateText | None, is_whole: bool) -> None:
        self._tokenizer, self._ids, self._template, self._is_whole = tokenizer, ids, template, is_whole
        self._starts = self._count_starts(ids)
        self._text = tokenizer.decode(ids)
        self.is_templated = template is not None and template.is_in(self._text)
        other = _OTHER_TEMPLATES.search(self._text) if template and not self.is_templated else None
        self.other_template = other[0] if other else None
        self.opening = whisper_opening(tokenizer, ids)
        self._bugs: list[Finding] = []

    def repaired(self, is_chat: bool) -> list[int]:
        tokenizer = self._tokenizer
        if is_chat and not self.is_templated:
            found = f"has {self.other_template}, but not" if self.other_template else "lacks"
            self._add_bug(f"The prompt {found} this model's chat template.", "Render the model's own chat template.")
            return tokenizer.encode(tokenizer.decode(self._ids[self._starts :]).strip(), chat=True)
        respaced = self._template.respaced(self._text) if is_chat and self._template else self._text
        if respaced != self._text and is_rendered(tokenizer, respaced) and not is_rendered(tokenizer, self._text):
            more = "extra" if len(respaced) < len(self._text) else "too little"
            fix = "Render the template with trim_blocks and lstrip_blocks on, and keep its own line breaks."
            self._add_bug(f"The prompt has {more} white space between the template's turns.", fix)
            return tokenizer.encode_text(respaced, add_special=False)
        if is_chat:
            wanted = self._count_starts(tokenizer.encode("a", chat=True))
            ids = self._with_starts(wanted)
            return self._repaired_chat(self._template, ids, wanted) if self._template else ids
        ids = self.mended_ends()
        if not self._is_whole:
            return ids
        # Spelt out, a special token would encode as itself wherever it stood, and the check could not fail.
        return self.with_own_start(tokenizer.encode(tokenizer.decode(ids, skip_special=True)))

    def with_opening(self, prompt: str | None) -> list[int]:
        """Whisper's control tokens in their order, and then the text, which may be empty or closed by the end token."""
        tokenizer, rest = self._tokenizer, self._ids[len(self.opening) :]
        if self._ids[: len(self.opening)] != self.opening:
            order = " ".join(map(tokenizer.label, self.opening))
            cause = "The control tokens are out of order: the start comes first, then the language, and then the task."
            self._bugs.append(Finding.of(WRONG_START_TOKEN.id, cause, fix=f"Begin the ids with {order}."))
        text = tokenizer.decode(rest, skip_special=True) if prompt is None else prompt
        words = tokenizer.encode_text(text, add_special=False)
        spelt = whisper_opening(tokenizer, words)
        words = [token for token in words[len(spelt) :] if may_follow(tokenizer, self.opening, token)]
        end = [token for token in rest[-1:] if words and token == tokenizer.eos_id and token not in words]
        return self._without_last_space((spelt or self.opening) + words + end)

    def with_own_start(self, expected: list[int]) -> list[int]:
        """One start token where the tokenizer adds none is left alone: many people give GPT-2 one."""
        tokenizer, first = self._tokenizer, self._ids[0]
        is_start = self._starts == 1 or (not self._starts and is_end_token(tokenizer, first))
        return [first, *expected] if is_start and expected[:1] != [first] and not tokenizer.encode("") else expected

    def mended_ends(self) -> list[int]:
        """Plain text's ids with the right start, and no trailing space."""
        return self._without_last_space(self._with_starts(self._count_starts(self._tokenizer.encode(""))))

    def _without_last_space(self, ids: list[int]) -> list[int]:
        if not (self._is_whole and ends_in_lone_space(self._tokenizer, ids)):
            return ids
        self._bugs.append(Finding.of(TRAILING_SPACE.id, "The prompt ends in a lone space token."))
        return ids[:-1]

    def why_unconfirmed(self, expected: list[int], is_chat: bool) -> str | None:
        """Why the ids' own text cannot show that they are right, if it cannot."""
        tokenizer, ids = self._tokenizer, self._ids
        if not self._is_whole:
            return "Nothing shows where the prompt ends, so only its start was checked. Give the prompt."
        if is_chat:
            if expected != ids or is_rendered(tokenizer, self._text):
                return None
            return (
                "The ids are not what the chat template makes of a system's, a user's and an assistant's turns. "
                "If they have tools, other roles or template options, give the messages."
            )
        if extra := [token for token in ids if tokenizer.is_special(token) and token not in expected]:
            return (
                f"The ids hold {tokenizer.label(extra[0])}, which the tokenizer does not add, so it may be misplaced. "
                "If it is part of the text, give the prompt."
            )
        if all(map(tokenizer.is_special, ids)) and ids not in (tokenizer.encode(""), self.opening):
            return "The ids hold no text to check. Give those of a whole prompt."
        return None

    def findings(self, expected: list[int], is_confirmed: bool) -> list[Finding]:
        """`is_confirmed`: the fixes together were seen to give the right ids. Otherwise none is suggested."""
        fed, wanted = side_by_side(self._tokenizer, self._ids, expected)
        return [replace(bug, actual=fed, expected=wanted, fix=bug.fix if is_confirmed else "") for bug in self._bugs]

    def _with_starts(self, wanted: int) -> list[int]:
        bos = self._tokenizer.bos_id
        if bos is None or wanted <= self._starts <= max(wanted, 1):
            return self._ids
        label = self._tokenizer.label(bos)
        if (
            not self._starts
            and bos in self._ids
            and self._tokenizer.decode(self._ids[: self._ids.index(bos)]).isspace()
        ):
            self._add_bug(f"Extra white space comes before the start token {label}.", "Remove it.")
            return self._ids[self._ids.index(bos) :]
        if self._starts < wanted:
            self._add_bug(f"The start token {label} is missing.", f"Begin the ids with {bos}.")
        elif self._starts == len(self._ids) and bos == self._tokenizer.eos_id:
            return self._ids  # They may all be padding.
        else:
            fix = "Encode a rendered template without special tokens, and add no start token by hand."
            self._add_bug(f"The start token {label} is doubled: the ids begin with {self._starts} of them.", fix)
        return [bos] * wanted + self._ids[self._starts :]

    def _repaired_chat(self, template: TemplateText, ids: list[int], starts: int) -> list[int]:
        tokenizer = self._tokenizer
        text = tokenizer.decode(ids)
        before, opening, after = text.partition(template.user_opening)
        if template.has_system_turn and opening and before in ("", tokenizer.decode(ids[:starts])):
            fix = "Render the chat template, which adds a default system turn, or write a system turn of your own."
            self._add_bug("The system turn that the chat template adds is missing.", fix)
            text = template.preamble + opening + after
        last_turn = text.rpartition(template.user_opening)[2] if template.user_opening else text
        ending = template.turn_end + template.generation_prompt
        if self._is_whole and ending not in last_turn:
            text = self._with_ending(template, text, last_turn)
        elif self._is_whole and text.endswith(ending + " "):
            self._bugs.append(Finding.of(TRAILING_SPACE.id, "A space follows the generation prompt."))
            text = text[:-1]
        mended = tokenizer.encode_text(text, add_special=False)
        spelt = [token for token in mended if tokenizer.is_special(token) and token not in ids]
        if spelt := [token for token in spelt if tokenizer.text(token) in self._text]:
            cause = f"The template's {tokenizer.label(spelt[0])} is spelt out in ordinary tokens."
            self._add_bug(cause, "Let the tokenizer match special tokens in the rendered template.")
        return mended

    def _with_ending(self, template: TemplateText, text: str, last_turn: str) -> str:
        end = template.turn_end.strip()
        message, _, rest = last_turn.partition(end) if end else (last_turn, "", "")
        if not rest.strip():
            cause = "The generation prompt, which opens the assistant's turn, is missing."
        elif template.generation_prompt.startswith(rest.strip()):
            cause = "The generation prompt is cut short, or its white space differs from the template's."
        elif end not in rest:
            cause = "The user's turn is not followed by the template's generation prompt."
        else:
            return text  # Turns of other roles follow, such as a tool's.
        self._add_bug(cause, "Render the chat template with add_generation_prompt=True, and do not trim the result.")
        return text.removesuffix(last_turn) + message + template.turn_end + template.generation_prompt

    def _add_bug(self, cause: str, fix: str) -> None:
        self._bugs.append(Finding.of(BOS_OR_TEMPLATE.id, cause, fix=fix))

    def _count_starts(self, ids: Sequence[int]) -> int:
        return len(list(takewhile(lambda token: token == self._tokenizer.bos_id, ids)))


def _checked(tokenizer: Tokenizer, ids: Sequence[int]) -> list[int]:
    if tokenizer.is_ids_only:
        raise PlaygroundError("This model has no tokenizer to check the ids against. Give it one.")
    try:
        tokens = [operator.index(token) for token in ids]
    except TypeError:
        raise PlaygroundError("The prompt's ids must be one flat list of whole numbers.") from None
    if not 0 < len(tokens) <= MAX_TOKENS:
        raise PlaygroundError(f"Give from 1 to {MAX_TOKENS:,} ids, not {len(tokens):,}.")
    if wrong := [token for token in tokens if not 0 <= token < tokenizer.size]:
        raise PlaygroundError(
            f"This tokenizer's ids run from 0 to {tokenizer.size - 1:,}, so {wrong[0]} comes from another tokenizer."
        )
    return tokens
