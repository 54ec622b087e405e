"""Finding the right ids for a prompt, to hold the given ones against."""

import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from playground.diagnosis.prompts.decoder_start import check_decoder_ids, is_for_decoder
from playground.diagnosis.prompts.difference import RENDER, difference, differences
from playground.diagnosis.prompts.formats import TemplateText, is_rendered
from playground.diagnosis.prompts.padding import is_end_token, padding_of
from playground.diagnosis.prompts.report import PromptReport
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs.prompt import BOS_OR_TEMPLATE
from playground.loading import open_tokenizer
from playground.models import Tokenizer
from playground.models.tokenization.objects import is_from_tokenizers
from playground.sampling.formatting import plural

MAX_TOKENS = 200_000
_OTHER_TEMPLATES = re.compile(
    r"\[/?INST\]|<\|(im_start|im_end|user|assistant|system|start_header_id|eot_id)\|>|<start_of_turn>"
    r"|^### (Instruction|Response|Human|Assistant):|^(User|USER|Human):(?=(?s:.*)(Assistant|ASSISTANT):)",
    re.MULTILINE,
)
_CONTRADICTED = (
    "The ids are in the chat template, though you said that the prompt is plain text. Change one of the two."
)
_NO_END = "Nothing shows where the prompt ends, so only its start was checked. Give the prompt."
_NOT_RENDERED = (
    "The ids are not what the chat template makes of a system's, a user's and an assistant's turns. If they have "
    "tools, other roles or template options, give the messages."
)


def check_prompt(tokenizer: Any, ids: Sequence[int], prompt: Any = None, chat: bool | None = None) -> PromptReport:
    """Hold a prompt's ids against the tokenizer's and the chat template's, and name what is wrong with them.

    `prompt` is the text or messages that they should spell. `chat` says whether they should be in the chat template.
    """
    tokens = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(tokens, list) and len(tokens) == 1 and isinstance(tokens[0], list):
        tokens = tokens[0]
    return check_prompt_ids(as_tokenizer(tokenizer, chat), tokens, prompt, chat)


def as_tokenizer(source: Any, chat: bool | None) -> Tokenizer:
    if chat and is_from_tokenizers(source):
        raise PlaygroundError(
            "A tokenizer from the tokenizers library does not know the chat template. Pass the model's folder instead."
        )
    return open_tokenizer(source)


def check_prompt_ids(
    tokenizer: Tokenizer, ids: Sequence[int], prompt: Any = None, chat: bool | None = None, *, is_whole: bool = True
) -> PromptReport:
    """`prompt` is the text or the messages that the ids should spell; without it, the ids' own text is used.

    `chat` says whether the chat template belongs round it, and None leaves that to the ids. Without `is_whole`, the
    prompt may go on after these ids, so its end is not judged.
    """
    padded = _checked(tokenizer, ids)
    chat = chat if isinstance(prompt, str | None) else True
    if chat and not tokenizer.has_chat_template:
        raise PlaygroundError("This tokenizer has no chat template to check the ids against. Check them as plain text.")
    if is_for_decoder(tokenizer, padded):
        return check_decoder_ids(tokenizer, padded, prompt)
    template = TemplateText.of(tokenizer)
    # A prompt that is in the template already may hold the very mistake, so it is mended as the ids' own text is.
    is_prerendered = isinstance(prompt, str) and template is not None and template.is_in(prompt)
    is_known = prompt is not None and not is_prerendered
    chat = is_prerendered or chat
    spelt = tokenizer.encode_text(prompt, add_special=not is_prerendered) if isinstance(prompt, str) else None
    left, right = (0, 0) if spelt and any(padding_of(tokenizer, spelt)) else padding_of(tokenizer, padded)
    fed = padded[left : len(padded) - right]
    text = tokenizer.decode(fed)

    turn_end = template.turn_end.strip() if template and is_known else ""
    has_template = template is not None and (template.is_in(text) or (turn_end != "" and turn_end in text))
    other_template = _OTHER_TEMPLATES.search(text) if template and not has_template else None
    is_chat = has_template or bool(chat) or (chat is None and other_template is not None)
    if not is_chat:
        expected = _as_plain_text(tokenizer, fed, spelt, is_whole)
    elif is_known:
        expected = tokenizer.encode(prompt, chat=True)
    else:
        expected = _as_chat(tokenizer, template, spelt or fed, is_whole)
    if not is_whole and expected[: len(fed)] == fed:
        expected = fed

    if expected == fed:
        bugs = []
    elif is_chat and not has_template:
        bugs = _without_template(tokenizer, fed, expected, other_template and other_template[0])
    else:
        bugs = differences(tokenizer, template if is_chat else None, fed, expected)
    # Without the prompt, only the template itself can show that the expected ids are right.
    is_right_known = is_known or not (is_chat and is_whole) or is_rendered(tokenizer, tokenizer.decode(expected))
    if not is_right_known or not all(bug.id for bug in bugs):
        bugs = [replace(bug, fix="") for bug in bugs]  # The fixes would not be seen to give the right ids.
    lacks_ends = bool(tokenizer.decoder_start) and not left and fed in (expected[:-1], expected[1:-1])
    if prompt is None and not lacks_ends:
        bugs = [bug for bug in bugs if bug.id]  # Unusual ids may be meant.

    doubt = None
    if chat is False and is_chat:
        doubt = _CONTRADICTED
    elif not is_known:
        doubt = _NO_END if not is_whole else _NOT_RENDERED if not is_right_known else _stray(tokenizer, fed, expected)
    notes = [] if prompt is not None else ["No prompt was given, so the ids were checked against their own text."]
    if left or right:
        notes.append(f"{plural(left + right, 'id')} of padding went unchecked. The attention mask must hide padding.")
    return PromptReport(
        bugs=bugs,
        tokenizer=tokenizer,
        ids=padded,
        expected=padded[:left] + expected + padded[len(padded) - right :],
        source="the chat template" if is_chat else "the tokenizer",
        may_lack_template=chat is None and not is_chat and tokenizer.has_chat_template,
        is_given=prompt is not None or (chat is False and is_chat),
        notes=notes,
        padding=(left, right),
        doubts=[doubt] if doubt and not bugs else [],
    )


def _as_chat(tokenizer: Tokenizer, template: TemplateText | None, ids: list[int], is_whole: bool) -> list[int]:
    """What the chat template would have made of the messages in these ids."""
    text = tokenizer.decode(ids)
    if template is None or not template.is_in(text):
        return tokenizer.encode(tokenizer.decode(ids[_count_starts(tokenizer, ids) :]).strip(), chat=True)
    if not is_rendered(tokenizer, text):
        started = _with_starts(tokenizer, ids, tokenizer.encode("a", chat=True))
        text = template.completed(tokenizer.decode(started), is_whole)
        if (respaced := template.respaced(text)) != text and is_rendered(tokenizer, respaced):
            text = respaced
    return tokenizer.encode_text(text, add_special=False)


def _as_plain_text(tokenizer: Tokenizer, fed: list[int], spelt: list[int] | None, is_whole: bool) -> list[int]:
    """`spelt` is the given prompt's ids."""
    ids = _with_starts(tokenizer, fed if spelt is None else spelt, tokenizer.encode(""))
    if is_whole and ends_in_lone_space(tokenizer, ids):
        ids = ids[:-1]
    if is_whole and spelt is None:
        # Spelt out, a special token would encode as itself wherever it stood, and the check could not fail.
        ids = tokenizer.encode(tokenizer.decode(ids, skip_special=True))
    # One start token where the tokenizer adds none is left alone: many people give GPT-2 one.
    is_start = fed[0] == tokenizer.bos_id or is_end_token(tokenizer, fed[0])
    return [fed[0], *ids] if is_start and ids[:1] != fed[:1] and not tokenizer.encode("") else ids


def _with_starts(tokenizer: Tokenizer, ids: list[int], sample: list[int]) -> list[int]:
    """With as many start tokens as `sample` has. One more than none is left, and no mere blank comes before them."""
    bos, wanted = tokenizer.bos_id, _count_starts(tokenizer, sample)
    if bos is None:
        return ids
    if wanted and bos in ids and not any(map(str.isalnum, tokenizer.decode(ids[: ids.index(bos)]))):
        ids = ids[ids.index(bos) :]
    found = _count_starts(tokenizer, ids)
    return [bos] * (wanted or min(found, 1)) + ids[found:]


def _count_starts(tokenizer: Tokenizer, ids: Sequence[int]) -> int:
    return len(list(takewhile(lambda token: token == tokenizer.bos_id, ids)))


def _without_template(tokenizer: Tokenizer, fed: list[int], expected: list[int], other: str | None) -> list[Finding]:
    """`other` is a mark of another model's template."""
    cause = f"The prompt {f'has {other}, but not' if other else 'lacks'} this model's chat template."
    seen = difference(tokenizer, fed, expected)
    fix = RENDER if _as_chat(tokenizer, None, fed, True) == expected else ""
    return [Finding(cause, id=BOS_OR_TEMPLATE.id, fix=fix, actual=seen.actual, expected=seen.expected)]


def _stray(tokenizer: Tokenizer, fed: list[int], expected: list[int]) -> str | None:
    """A doubt about special tokens that the ids' own text cannot settle."""
    if extra := [token for token in fed if tokenizer.is_special(token) and token not in expected]:
        return (
            f"The ids hold {tokenizer.label(extra[0])}, which the tokenizer does not add, so it may be misplaced. "
            "If it is part of the text, give the prompt."
        )
    if all(map(tokenizer.is_special, fed)) and fed != tokenizer.encode(""):
        return "The ids hold no text to check. Give those of a whole prompt."
    return None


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
