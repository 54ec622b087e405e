"""What a graph's inputs and outputs are for, going by what it declares. Probing then confirms it."""

import re
from collections.abc import Mapping

from playground.convert.names import HEAD_INPUT, HIDDEN, LOGITS, RESIDUAL, TOP_PROBS, GraphSurvey
from playground.errors import PlaygroundError
from playground.models.catalogue import CatalogueEntry, UnreadableModelError, needs_field
from playground.models.config import ModelConfig
from playground.models.runtime.graph import CacheSlot, Graph
from playground.models.runtime.session import Session, TensorSpec
from playground.sampling.formatting import first_few

_ROLES = {
    "use_cache_branch": r"use_cache(_branch)?",
    "num_logits_to_keep": r"(num_)?logits_to_keep",
    "use_long_rope": r"use_long_rope",
    "beam_idx": r"beam_idx",
    "cache_position": r"cache_positions?",
    "token_type_ids": r"(token_type|segment)_ids",
    "past_length": r"past_seq(uence)?_len(gth)?",
    "total_length": r"total_seq(uence)?_len(gth)?",
    "last_index": r"seqlens_k",
    "attention_mask": r".*mask.*",
    "position_ids": r"(.*_)?pos(itions?)?(_.*)?",
    "input_ids": r"(input_?)?(ids|tokens?(_ids)?)",
}
_PAST = re.compile(r"past_key_values|past|(?<![a-z])in(put)?(?![a-z])")
_PRESENT = re.compile(r"present(_key_values)?|(?<![a-z])(out(put)?|new|next)(?![a-z])")
_TIME = re.compile(r"past|seq|time|len|token|cache_size")


def read_signature(session: Session, entry: CatalogueEntry, config: ModelConfig, survey: GraphSurvey) -> Graph:
    check_decoder(session.inputs)
    check_named(entry.inputs, session.inputs, "The catalogue field `inputs`")
    check_named(entry.outputs, session.outputs, "The catalogue field `outputs`")
    named = {name: role for role, name in entry.inputs.items()}
    state = [port for port in session.inputs.values() if _is_state(port) and port.name not in named]
    roles = _roles([port for port in session.inputs.values() if port not in state], named, survey.roles)
    logits = find_logits(session.outputs, entry, survey)
    outputs = {LOGITS: logits} | {name: name for name in session.outputs if re.fullmatch(rf"{RESIDUAL}\.\d+", name)}
    if hidden := entry.outputs.get(HIDDEN) or survey.heads.get(logits):
        outputs[HIDDEN] = hidden
    taken = {*outputs.values(), *survey.heads.values()}
    spare = [port for port in session.outputs.values() if port.is_float and port.name not in taken]
    slots = tuple(_slot(past, present, config) for past, present in _pairs(state, spare))
    ids = session.inputs[next(name for name, role in roles.items() if role == "input_ids")].shape
    token_axis, rows, length = _token_layout(ids, has_cache=bool(slots))
    return Graph(
        session,
        roles,
        outputs,
        slots,
        fixed_rows=rows,
        fixed_length=length,
        token_axis=token_axis,
        long_rope_after=survey.long_rope_after,
    )


def _token_layout(shape: tuple[int | str, ...], has_cache: bool) -> tuple[int, int | None, int | None]:
    """The axis of the ids that holds the tokens, and the number of rows and of tokens where the graph fixes them."""
    if not shape:
        return -1, None, None
    sizes = [size if isinstance(size, int) else None for size in shape]
    # A last axis of size 1 means a token at a time, which only a graph with a KV cache can use.
    is_spare = sizes[-1] == 1 and len(sizes) > 1 and (len(sizes) > 2 or not has_cache) and sizes[-2] != 1
    length = sizes.pop(-2 if is_spare else -1)
    return -2 if is_spare else -1, sizes[0] if sizes else 1, length


def check_decoder(inputs: Mapping[str, TensorSpec]) -> None:
    names = " ".join(inputs).lower()
    export = "Export a decoder-only model with Optimum's task text-generation-with-past."
    if re.search(r"encoder_|decoder_input_ids|\.encoder\.|cross", names):
        raise UnreadableModelError(
            f"The graph is part of an encoder-decoder: it takes {_listed(inputs)}.",
            "Load the folder that Optimum wrote, with encoder_model.onnx beside it.",
        )
    if re.search(r"block_(table|indices)|slot_mapping|cumulative_seq|subsequence_begins", names):
        raise UnreadableModelError("The graph uses paged attention, which needs a server's block scheduler.", export)
    if "inputs_embeds" in inputs:
        raise UnreadableModelError(
            "The graph takes inputs_embeds, so its token embeddings are in another file.",
            "Put the export's embed_tokens.onnx beside it.",
        )
    if all(port.dtype.kind not in "iu" for port in inputs.values()):
        raise UnreadableModelError(
            f"The graph is not a language model: it takes {_listed(inputs)}, and no token ids.", export
        )


def find_logits(outputs: Mapping[str, TensorSpec], entry: CatalogueEntry, survey: GraphSurvey) -> str:
    if LOGITS in entry.outputs:
        return entry.outputs[LOGITS]
    possible = [
        name
        for name, port in outputs.items()
        if port.is_float and not re.search(f"present|past|hidden|pooler|embed|{HEAD_INPUT}|{TOP_PROBS}", name)
    ]
    for likely in (
        [name for name in possible if name == LOGITS],
        [name for name in possible if "logit" in name.lower()],
        possible,
        # Logits have a value for each row of the token embedding, and hidden states one for each column.
        [name for name in possible if survey.embedding and outputs[name].shape[-1:] == (survey.embedding[0],)],
        [name for name in possible if name in survey.heads],
        [name for name in possible if len(outputs[name].shape) in (2, 3)],
    ):
        if len(likely) == 1:
            return likely[0]
    if not possible:
        raise no_head_error(f"it gives only {_listed(outputs)}")
    raise needs_field(
        f"Any of the outputs {', '.join(possible[:8])} could be the logits.", "outputs", f"{{logits: {possible[0]}}}"
    )


def no_head_error(evidence: str) -> PlaygroundError:
    return UnreadableModelError(
        f"The graph has no LM head: {evidence}.",
        "These are hidden states, from an encoder or a bare base model. Export a decoder with its head (Optimum's task "
        "text-generation-with-past).",
    )


def check_named(given: Mapping[str, str], ports: Mapping[str, TensorSpec], owner: str) -> None:
    if wrong := [name for name in given.values() if name not in ports]:
        raise PlaygroundError(f"{owner} names {wrong[0]}, but the graph has {_listed(ports)}. Correct it.")


def _is_state(port: TensorSpec) -> bool:
    return (
        port.is_float
        and len(port.shape) != 1
        and _role_by_name(port.name) not in ("attention_mask", "position_ids")
        and (len(port.shape) != 2 or bool(re.search("past|state|cache", port.name)))
    )


def _role_by_name(name: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, name.lower())), None)


def _roles(ports: list[TensorSpec], named: Mapping[str, str], traced: Mapping[str, str]) -> dict[str, str]:
    """By the catalogue, then by name, then by where each input leads in the graph."""
    roles = dict(named)
    for guess in (_role_by_name, traced.get):
        guesses = {port.name: guess(port.name) for port in ports if port.name not in roles}
        for name, role in guesses.items():
            if role and role not in roles.values() and list(guesses.values()).count(role) == 1:
                roles[name] = role
    unknown = [port for port in ports if port.name not in roles]
    if len(unknown) == 1 and "input_ids" not in roles.values():
        roles[unknown.pop().name] = "input_ids"
    if unknown or "input_ids" not in roles.values():
        role = "attention_mask" if "input_ids" in roles.values() else "input_ids"
        found = f"It is not clear what the graph's inputs {'; '.join(map(str, unknown or ports))} are for."
        raise needs_field(found, "inputs", f"{{{role}: {(unknown or ports)[0].name}}}")
    if wide := next((port for port in ports if roles[port.name] == "attention_mask" and len(port.shape) > 2), None):
        raise UnreadableModelError(
            f"The graph takes a ready-made mask, {wide}.", "Export it with a mask of [batch, tokens]."
        )
    return roles


def _pairs(state: list[TensorSpec], spare: list[TensorSpec]) -> list[tuple[TensorSpec, TensorSpec]]:
    """Each cache input with the output that continues it: by name, or else in the order declared."""

    def stem(pattern: re.Pattern[str], port: TensorSpec) -> str:
        return re.sub(r"[\W_]+", ".", pattern.sub("", port.name.lower())).strip(".")

    by_stem = {stem(_PRESENT, port): port for port in spare}
    if all(stem(_PAST, port) in by_stem for port in state):
        return [(port, by_stem[stem(_PAST, port)]) for port in state]
    alike = [port for port in spare if len(port.shape) in {0, *(len(past.shape) for past in state)}]
    if len(alike) != len(state):
        raise UnreadableModelError(
            f"The graph takes {len(state)} tensors that look like a cache, such as {state[0]}, but gives back "
            f"{len(alike)}.",
            "Export it with a `present` output for each `past` input, or with no cache.",
        )
    return list(zip(state, alike, strict=True))


def _slot(past: TensorSpec, present: TensorSpec, config: ModelConfig) -> CacheSlot:
    sizes = list(past.shape)
    if not sizes:
        raise UnreadableModelError(
            f"The graph declares no shape for {past.name}.", "Export it again with input shapes."
        )
    free = [axis for axis, size in enumerate(sizes) if isinstance(size, str)]
    # onnxruntime's GPT-2 converter stacks keys on values, in front of the batch.
    row_axis = 1 if len(sizes) == 5 and sizes[0] == 2 else 0
    row_axis = next((axis for axis in free if "batch" in str(sizes[axis]).lower()), row_axis)
    others = [axis for axis in free if axis != row_axis]
    timed = [axis for axis in others if _TIME.search(str(sizes[axis]).lower())]
    usual = [axis for axis in others if axis == len(sizes) - 2]
    time_axis = next(iter(timed or usual or others), None)
    shape = []
    for axis, size in enumerate(sizes):
        declared = present.shape[axis] if len(present.shape) == len(sizes) else ""
        if isinstance(size, int) or axis == time_axis:
            shape.append(size if isinstance(size, int) else 0)
        elif axis == row_axis and "head" not in size:
            shape.append(1)
        else:
            shape.append(declared if isinstance(declared, int) else _configured(past, axis, config))
    is_batched = row_axis in free and shape[row_axis] == 1
    return CacheSlot(past, present.name, tuple(shape), row_axis if is_batched else None, time_axis)


def _configured(past: TensorSpec, axis: int, config: ModelConfig) -> int:
    name, size = ("head_size", config.head_size) if axis == len(past.shape) - 1 else ("kv_heads", config.kv_heads)
    if size is None:
        raise needs_field(
            f"Neither the graph nor a config gives the size of axis {axis} of {past}.",
            name,
            "64" if name == "head_size" else "8",
        )
    return size


def _listed(ports: Mapping[str, TensorSpec]) -> str:
    return first_few(list(ports), 6)
