"""What the name of a column, an array or a field says that it holds."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

from playground.errors import PlaygroundError
from playground.logits.files.contents import choose_name, quoted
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


def text_names(names: Collection[str]) -> tuple[str | None, str | None]:
    """The names of the text's ids and of an encoder's input. Beside `decoder_input_ids`, `input_ids` is the latter."""
    ids = next((name for name in ("decoder_input_ids", "input_ids", "ids") if name in names), None)
    sources = ("input_features", "encoder_input_ids", "source_ids", "source", "input_ids")
    return ids, next((name for name in sources if name in names and name != ids), None)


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
