"""Token ids in words: what a model read, and whether its repeats are its own."""

from collections.abc import Sequence

from playground.models import Tokenizer

#: A text repeats if it ends in this many tokens or more that are one phrase, written at least twice.
_FEWEST_TOKENS = 8
_LONGEST_PHRASE = 64
_SHOWN_CHARACTERS = 120


def labelled(tokenizer: Tokenizer | None, token: int) -> str:
    return f"“{tokenizer.label(token)}” (id {token})" if tokenizer and 0 <= token < tokenizer.size else f"id {token}"


def quoted(tokenizer: Tokenizer | None, ids: Sequence[int | None]) -> str:
    """The text on one line, without the middle of a long one. None is a token that is not known."""
    known = [token for token in ids if token is not None and tokenizer and 0 <= token < tokenizer.size]
    if tokenizer is None or tokenizer.is_ids_only:
        text = " ".join("?" if token is None else str(token) for token in ids)
    elif len(known) == len(ids):
        text = tokenizer.decode(known)
    else:
        text = "".join(tokenizer.text(token) if token is not None and token in known else "<?>" for token in ids)
    return quoted_text(text)


def quoted_text(text: str) -> str:
    """Characters that would not show, such as a carriage return, are written as Python escapes them."""
    if len(text) > 2 * _SHOWN_CHARACTERS:
        text = f"{text[:_SHOWN_CHARACTERS]} … {text[-_SHOWN_CHARACTERS:]}"
    return "“" + "".join(each if each.isprintable() else repr(each)[1:-1] for each in text.replace("\n", "↵")) + "”"


def own_repetition(tokenizer: Tokenizer | None, written: Sequence[int], is_greedy: bool = True) -> str | None:
    """A sentence on the phrase that these tokens end by repeating, if they do. A faulty sampler can cause that too."""
    tokens = list(written)
    for period in range(1, min(len(tokens) // 2, _LONGEST_PHRASE) + 1):
        phrase, times = tokens[-period:], 1
        while tokens[-(times + 1) * period : -times * period] == phrase:
            times += 1
        if times > 1 and times * period >= _FEWEST_TOKENS:
            opening = "The loop is right, and" if is_greedy else "If its sampler is right, which the doctor tests,"
            return (
                f"{opening} the model itself repeats: it wrote {quoted(tokenizer, phrase)} {times} times in a row. "
                "Sample with a higher temperature, or add a repetition penalty."
            )
    return None
