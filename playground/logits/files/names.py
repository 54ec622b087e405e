"""What the name of a column, an array or a field says that it holds."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError
from playground.logits.files.contents import Contents, choose_name, listed, quoted
from playground.logits.kinds import ScoreKind

#: A "token" is an id or text, as its values show. An "index" is an id or a row number.
Role = Literal["score", "step", "id", "token", "text", "index", "rank"]

#: The most informative first. All names here are in the singular, without case or punctuation.
_SCORES: dict[str, ScoreKind | None] = {
    "logit": "logits",
    **dict.fromkeys(("logprob", "logprobability", "logp", "logsoftmax"), "logprobs"),
    **dict.fromkeys(("prob", "probability"), "probs"),
    **dict.fromkeys(("score", "value", "data")),
}
_NAMES: dict[Role, Sequence[str]] = {
    "score": tuple(_SCORES),
    "step": ("step", "position", "pos", "timestep", "t", "iteration", "batch"),
    "id": ("id", "tokenid", "tokid", "tokenindex", "tokenidx", "vocabid", "vocabindex", "indice"),
    "token": ("token", "tok"),
    "text": ("text", "tokenstr", "tokstr", "tokenstring", "tokentext", "decodedtoken", "piece", "word", "str"),
    "index": ("index", "idx", "i", "row", "unnamed0", "no", "n"),
    "rank": ("rank",),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
#: Words that say which of them are meant, as in "top_ids" and "next token logits".
_QUALIFIERS = re.compile(r"^(?:topk?\d*|raw|next(?:token)?|last|chosen|sampled|generated|candidate|output)+")


def _known_name(name: str | None) -> str | None:
    """So that "Token IDs", "token_id" and "top token id (int)" are one name."""
    if not name:
        return None
    plain = re.sub(r"\(.*\)|[\W_]", "", name[:200].lower())
    plain = _QUALIFIERS.sub("", plain) or plain
    spellings = plain, plain.removesuffix("s"), plain.replace("ies", "y")
    return next((spelling for spelling in spellings if spelling in _ROLES), None)


def role_of(name: str | None) -> Role | None:
    return _ROLES.get(_known_name(name) or "")


def kind_of_name(name: str | None) -> ScoreKind | None:
    return _SCORES.get(_known_name(name) or "")


def pick_name(names: Sequence[str], key: str | None) -> str | None:
    """The name that was asked for, or else the one that sounds most like logits."""
    if key is not None:
        if key not in names:
            cause = f"There is nothing named {quoted(key)}."
            raise (choose_name(cause, names) if names else PlaygroundError(f"{cause} No list in it has a name."))
        return key
    by_known_name = {_known_name(name): name for name in sorted(names, key=len, reverse=True)}
    if by_known_name.get("logit", "").startswith("top") and "logprob" in by_known_name:
        return by_known_name["logprob"]  # Of the top few, these tell more: they show what is left for the others.
    return next((by_known_name[name] for name in _SCORES if name in by_known_name), None)


def name_of_scores(names: Sequence[str], key: str | None, further_in: Iterable[str] = ()) -> str:
    """Among the arrays of an .npz file or of an object."""
    name = pick_name(names, key) or (names[0] if len(names) == 1 else None)
    if name is None:
        raise choose_name("There is no list named logits.", [*names, *further_in])
    return name


def with_its_text(contents: Contents, name: str, names: Sequence[str], read: Callable[[str], Any]) -> Contents:
    """The array `name` with the token ids and an encoder's input, if those are among the other `names`.

    Beside `decoder_input_ids`, `input_ids` is the encoder's.
    """
    ids_name = next((each for each in ("decoder_input_ids", "input_ids", "ids") if each in names), name)
    sources = ("input_features", "encoder_input_ids", "source_ids", "source", "input_ids")
    source_name = next((each for each in sources if each in names and each != ids_name), name)
    ids = None if ids_name == name or contents.lists else _numbers(read(ids_name))
    if ids is not None and ids.dtype.kind in "iu" and ids.size and ids.squeeze().ndim <= 1:
        contents = replace(contents, input_ids=ids.ravel()) if 0 <= ids.min() <= ids.max() < 2**31 else contents
    if source_name != name:
        source = read(source_name)
        contents = replace(contents, encoder_input=source if isinstance(source, str) else _numbers(source))
    notes = [f"Read {quoted(name)}, of {listed(names)}."] if len(names) > 1 else []
    return replace(contents, notes=(*notes, *contents.notes))


def _numbers(value: Any) -> NDArray[Any] | None:
    with suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "iuf" and array.ndim:
            return array
    return None
