"""Every pitfall, by id."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from playground.errors import PlaygroundError
from playground.keywords import no_such
from playground.lessons.pitfalls.bugs import (
    constraint,
    cuts,
    draw,
    encoder_decoder,
    kv_cache,
    model_call,
    output,
    penalties,
    prompt,
    repeated_softmax,
    softmax,
    surprises,
)
from playground.lessons.pitfalls.pieces import assemble
from playground.lessons.pitfalls.record import Pitfall, Variant
from playground.sampling import SamplerHooks

GROUPS: Mapping[str, tuple[Pitfall, ...]] = {
    "Softmax and temperature": (*repeated_softmax.PITFALLS, *softmax.PITFALLS),
    "Penalties": penalties.PITFALLS,
    "Top-k and top-p": cuts.PITFALLS,
    "The draw": draw.PITFALLS,
    "The decode loop": (*model_call.PITFALLS, *kv_cache.PITFALLS, *prompt.PITFALLS, *output.PITFALLS),
    "Translation and speech": encoder_decoder.PITFALLS,
    "Surprises that are not bugs": (*surprises.PITFALLS, *constraint.PITFALLS),
}

PITFALLS: Mapping[str, Pitfall] = {pitfall.id: pitfall for group in GROUPS.values() for pitfall in group}
COURSE = tuple(sorted((p for p in PITFALLS.values() if p.lesson.course), key=lambda p: p.lesson.course or 0))
SAMPLER_BUGS: Mapping[str, Pitfall] = {name: bug for name, bug in PITFALLS.items() if bug.kind == "sampler"}

_SHIFTED = re.compile(r"([^:]+:[^:]+):(-?[0-9]{1,3})")
_VARIANTS: Mapping[str, Variant] = {
    **{bug.id: bug.variants[0] for bug in SAMPLER_BUGS.values()},
    **{name: variant for bug in SAMPLER_BUGS.values() for name, variant in bug.variant_ids.items()},
}


def faulty_hooks(ids: Iterable[str]) -> SamplerHooks:
    """A sampler with all of these bugs. An id may name a variant, as in "pitfall:variant".

    A number after the variant is added to every logit, as a lesson's slider does: "pitfall:variant:-100".
    """
    names, shift = [], 0
    for name in [ids] if isinstance(ids, str) else ids:
        shifted = _SHIFTED.fullmatch(str(name))
        names.append(shifted[1] if shifted else name)
        shift += int(shifted[2]) if shifted else 0
    for name in names:
        if name not in _VARIANTS:
            raise PlaygroundError(no_such("sampler bug", name, SAMPLER_BUGS))
    hooks = assemble([_VARIANTS[name].code for name in names])
    return replace(hooks, receive=lambda logits, context: hooks.receive(logits + shift, context)) if shift else hooks


def find_pitfall(name: object) -> Pitfall:
    if not isinstance(name, str) or name not in PITFALLS:
        raise PlaygroundError(no_such("lesson", name, PITFALLS))
    return PITFALLS[name]
