"""Two copies of one model, such as a checkpoint and its GGUF file: does rounding explain how they differ?"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from playground.convert.parts.config import NO_WINDOW
from playground.convert.weights.checkpoint import BUFFERS
from playground.convert.weights.source import StoredTensor, Weights, WeightsSource, rms, short_name
from playground.diagnosis.compare.prompt import encoding_differences
from playground.diagnosis.token_text import labelled
from playground.errors import PlaygroundError
from playground.models import Model, conversation_of
from playground.models.info import UNLIMITED
from playground.sampling.maths import Ids

#: Options that leave the logits of a text alone.
_HARMLESS = re.compile(r"token_id|use_cache|tie_word|vocab_size|position|n_ctx|drop|initializer")
_HEAD, _EMBEDDINGS = "lm_head.weight", ("embed_tokens.weight", "wte.weight", "embed_in.weight")
_TOKEN_TABLES = (_HEAD, *_EMBEDDINGS)
#: Digits, runs of white space and other scripts are where one pre-tokenizer differs from another.
_TEXT = "Hello, it's 12345 o'clock.\n\n    Café  日本語!"
_CHAT = [{"role": role, "content": text} for role, text in (("user", "Hi"), ("assistant", "Hello"), ("user", "Go on"))]
#: What B has instead, where nothing shows that its tensor came from A's.
_OTHER_VALUES, _OTHER_SHAPE = _UNRELATED = "other values", "the shape"
#: An error of this share of a tensor is no more than float32's own arithmetic makes.
_NEGLIGIBLE = 1e-6
#: This many values tell one tensor from another.
_START = 1024


def compare_copies(a: Model, b: Model, logits_differ: bool) -> tuple[bool, list[str]]:
    """For one model in different files: whether they differ by more than rounding, and sentences on how."""
    if not (a.info.weights and b.info.weights) or a.info.source == b.info.source:
        return False, []
    try:
        found = _compare_weights(a.info.weights, b.info.weights, logits_differ=logits_differ)
    except PlaygroundError as error:
        return False, [f"The weights were not compared. {error}"] if logits_differ else []
    return (False, []) if found is None else (found[0], [*found[1], *_compare_use(a, b)])


@lru_cache(maxsize=8)
def _compare_weights(*readers: Callable[[], WeightsSource], logits_differ: bool) -> tuple[bool, list[str]] | None:
    """None if they are different models."""
    sources = [read() for read in readers]
    is_export = any(source.is_export for source in sources)
    if is_export and not logits_differ:
        return False, []  # Its graph may undo whatever was done to its tensors.
    a, b = ({short_name(name): tensor for name, tensor in source.tensors.items()} for source in sources)
    shared = [name for name in a if name in b and a[name].shape[1:] == b[name].shape[1:]]
    if len(shared) <= min(len(a), len(b)) / 2:
        return None
    for tensors, other in ((a, b), (b, a)):
        if _HEAD in other and (table := next(filter(tensors.get, _EMBEDDINGS), None)):
            tensors.setdefault(_HEAD, tensors[table])  # A head that is not stored is tied.
    results = {name: _compare_tensor(name, a[name], b[name]) for name in a if name in b}
    for name in _misplaced([name for name, (_, how) in results.items() if how == _OTHER_VALUES], a, b):
        results[name] = results[name][0], "the values of another of A's tensors"
    if sum(not how.startswith(_UNRELATED) for _, how in results.values()) <= min(len(a), len(b)) / 2:
        return None
    faults = _config_differences(sources[0].config, sources[1].config, logits_differ)
    for how in dict.fromkeys(how for _, how in results.values() if how):
        names = [name for name in results if results[name][1] == how]
        faults.append(f"In {_grouped(names)}, B has {how}: off by up to {max(results[n][0] for n in names):.2%}.")
    unfound = []
    for letter, own, other, source in (("A", a, b, sources[0]), ("B", b, a, sources[1])):
        extra = [name for name in own if name not in other and not BUFFERS.search(name)]
        # An export may hold a tensor under another name, but would not rename whole layers and nothing else.
        if extra and _layers(extra).isdisjoint({"", *_layers(other)}):
            faults.append(f"Only {letter} has layer {' and '.join(sorted(_layers(extra), key=int))}.")
        elif extra and not is_export:
            faults.append(f"Only {letter} has {_grouped(extra)}.")
        elif not source.is_export:
            unfound += extra
    if faults or not logits_differ:
        return bool(faults), faults
    worst = max(error for error, _ in results.values())
    seen = f"are within their rounding, {100 * worst:.2g}% at most"
    if worst < _NEGLIGIBLE:
        how = "the export's graph, or its arithmetic" if is_export else "how they are run, such as the precision"
        seen, cause = "are equal", f"So the difference comes from {how}."
    elif is_export:
        cause = "So rounding may explain the difference, but a fault in an export's graph would not show here."
    else:
        cause = "So rounding explains the difference."
    if unfound:
        cause = f"The export may have renamed, folded or lost {_grouped(unfound)}. If none is lost, {cause[3:]}"
    return False, [f"The {len(results):,} tensors that both have {seen}, and the configs build the same model. {cause}"]


def _compare_tensor(name: str, a: StoredTensor, b: StoredTensor) -> tuple[float, str]:
    """The error as a share of A's size and, if rounding does not explain it, what B has instead."""
    if a.shape != b.shape and not (name in _TOKEN_TABLES and a.shape[1:] == b.shape[1:]):
        return 1.0, f"{_OTHER_SHAPE} {list(b.shape)} for {list(a.shape)}"
    rows = min(a.shape[0], b.shape[0])  # A vocabulary may be padded.
    x, y = a.read()[:rows], b.read()[:rows]
    size, error = rms(x) or 1.0, rms(x - y)
    if not error:
        return 0.0, ""
    quantised = a.rounding(x) + b.rounding(y)
    allowed = quantised + abs(_float_rounding(x) - _float_rounding(y)) * size + 2e-7
    if x.ndim == 2 and name in _TOKEN_TABLES and 0 < len(ids := _wrong_lines(x, y, 1, allowed / size)) < rows / 2:
        return error / size, f"other rows for {len(ids):,} of the ids, first {ids[0]}"
    scale, shift = float(np.vdot(x, y)) / (x.size * size**2), float(np.mean(y - x))
    if error <= allowed:
        # Quantising errs in both directions, so little of its error lies along the weights themselves.
        if abs(scale - 1) * size > allowed - 0.75 * quantised + error**2 / size:
            return error / size, f"each value times {scale:.3g}"
        for axis, lines in ((1, "rows"), (0, "columns")) if x.ndim == 2 else ():
            if 0 < len(_wrong_lines(x, y, axis, allowed / size)) < x.shape[1 - axis] / 2:
                return error / size, f"other values in a few {lines}"
        return error / size, ""
    if rms(y - x - shift) <= allowed:
        how = f"{shift:.2g} added to each value"
    elif rms(y - scale * x) <= allowed * min(abs(scale), 1) + 2e-7:
        how = f"each value times {scale:.2g}"
    elif x.shape == y.T.shape and rms(x - y.T) <= allowed:
        how = "the matrix transposed"
    elif _has_same_rows(x.reshape(rows, -1), y.reshape(rows, -1), allowed):
        is_rotated = re.search(r"\b[qk]_proj", name)
        how = "the same rows in another order" + (", as if permuted wrongly for rotary positions" if is_rotated else "")
    else:
        how = _OTHER_VALUES
    return error / size, how


def _wrong_lines(x: Weights, y: Weights, axis: int, share: float) -> Ids:
    """A few wrong rows or columns hardly move the error of a matrix, which rounding may make this `share` of it."""
    sizes = np.linalg.norm(x, axis=axis)
    limits = min(4 * share, share + 0.5) * np.maximum(sizes, rms(sizes))
    # Lines that share a block with a far larger one are rounded as coarsely as that is.
    return np.flatnonzero(np.linalg.norm(x - y, axis=axis) > np.maximum(limits, share * sizes.max() / 2))


def _misplaced(names: list[str], a: Mapping[str, StoredTensor], b: Mapping[str, StoredTensor]) -> Iterator[str]:
    """Those of B's tensors that begin as another of A's does, to within rounding."""
    starts = {name: a[name].read().ravel()[:_START].copy() for name in names}
    for name in names:
        start = b[name].read().ravel()[:_START]
        allowed = min(b[name].rounding(start) + 2**-8 * rms(start), rms(start) / 2)
        fitting = [other for other in names if a[other].shape == b[name].shape and rms(starts[other] - start) < allowed]
        if fitting and name not in fitting:
            yield name


def _has_same_rows(x: Weights, y: Weights, allowed: float) -> bool:
    """Whether each of B's first rows is one of A's, and many are in another place."""
    nearest = (np.square(x).sum(axis=1) - 2 * y[:64] @ x.T).argmin(axis=1)
    return rms(x[nearest] - y[:64]) <= min(allowed, rms(x) / 2) and bool(np.any(nearest != np.arange(len(nearest))))


def _float_rounding(weights: Weights) -> float:
    """Of the narrowest float that holds them all, as a share of each."""
    bits = np.ascontiguousarray(weights).view(np.uint32)
    return 2.0**-8 if not np.any(bits & 0xFFFF) else 2.0**-11 if not np.any(bits & 0x1FFF) else 0.0


def _layers(names: Iterable[str]) -> set[str]:
    """The number in each name, which is empty outside the layers."""
    return {"".join(re.findall(r"\.(\d+)\.", name)[:1]) for name in names}


def _grouped(names: list[str]) -> str:
    """Such as "layers.{0,1}.mlp.up_proj.weight"."""
    layers: dict[str, list[str]] = {}
    for name in names:
        layers.setdefault(re.sub(r"\.\d+\.", ".{}.", name, count=1), []).extend(re.findall(r"\.(\d+)\.", name)[:1])
    spelt = {key: ",".join(sorted(found, key=int)) for key, found in layers.items()}
    return ", ".join(key.replace("{}", f"{{{text}}}" if "," in text else text) for key, text in spelt.items())


def _config_differences(a: Mapping[str, Any], b: Mapping[str, Any], logits_differ: bool) -> list[str]:
    """The numbers that both configs state, if they may matter. Or else the first thing that the two build otherwise."""
    stated, derived = (list(_unequal(read(a), read(b))) for read in (_stated, _derived))
    return (stated or derived[:1]) if logits_differ or derived else []


def _unequal(a: Mapping[str, Any], b: Mapping[str, Any]) -> Iterator[str]:
    for name in (name for name in a if name in b and not _HARMLESS.search(name)):
        first, second = a[name], b[name]
        if not isinstance(first, Real):  # An activation function.
            if first != second:
                yield f"In the config, {name} is {first.name} in A and {second.name} in B."
        elif not math.isclose(first, second, rel_tol=1e-4):
            yield f"In the config, {name} is {first:g} in A and {second:g} in B."


def _stated(config: Mapping[str, Any]) -> dict[str, Any]:
    options = {**config, **(config.get("rope_parameters") or {}), **(config.get("rope_scaling") or {})}
    return {name: value for name, value in options.items() if isinstance(value, int | float)}


def _derived(config: Mapping[str, Any]) -> dict[str, Any]:
    from playground.convert.architectures.base import architecture_for
    from playground.convert.parts.layers import Activation

    try:
        built = architecture_for(config)
    except PlaygroundError:
        return {}
    parts = {name.lstrip("_"): value for name, value in vars(built).items()}
    values = {f"the number of {name}": getattr(built.sizes, name) for name in ("layers", "heads", "kv_heads")}
    values |= _stated(parts) | {f"the {name}": part for name, part in parts.items() if isinstance(part, Activation)}
    for layer, window in enumerate(parts.get("windows", ())):
        values[f"the attention window of layer {layer}"] = math.inf if window == NO_WINDOW else window
    for layer, rope in enumerate(parts.get("ropes", [parts.get("rope")])):
        values[f"the rotary gain of layer {layer} (0 if it has no rotary embedding)"] = rope.gain if rope else 0
        for pair, frequency in enumerate(rope.frequencies if rope else ()):
            values[f"rotary frequency {pair} of layer {layer} (rope_theta and rope_scaling)"] = frequency
    return values


def _compare_use(a: Model, b: Model) -> Iterator[str]:
    """What the logits do not show: where each side stops, and what ids it makes of a text and of a conversation."""
    for letter, own, other in (("A", a, b), ("B", b, a)):
        if ends := [labelled(own.tokenizer, token) for token in own.eos_ids if token not in other.eos_ids]:
            yield f"Only {letter} stops at {' and '.join(ends)}."
    if a.context_length != b.context_length and UNLIMITED not in (a.context_length, b.context_length):
        yield f"The context holds {a.context_length:,} tokens in A and {b.context_length:,} in B."
    if a.can("chat") != b.can("chat"):
        yield f"Only {'A' if a.can('chat') else 'B'} has a chat template."
    for what, prompt in (("a short text", _TEXT), ("a short conversation", conversation_of(_CHAT))):
        with suppress(PlaygroundError):
            for found in encoding_differences([a, b], prompt) if prompt else ():
                if found.symptom:
                    yield f"Tried on {what}: {found.symptom}"
