"""Every pitfall, by id."""

import difflib
from collections.abc import Collection, Iterable, Mapping

from playground.diagnosis.pitfalls import cut_bugs, draw_bugs, penalty_bugs, softmax_bugs
from playground.diagnosis.pitfalls.assemble import assemble
from playground.diagnosis.pitfalls.record import Pitfall, Variant
from playground.errors import PlaygroundError
from playground.sampling import Parts

_MODULES = softmax_bugs, penalty_bugs, cut_bugs, draw_bugs

PITFALLS: Mapping[str, Pitfall] = {pitfall.id: pitfall for module in _MODULES for pitfall in module.PITFALLS}
SAMPLER_BUGS: Mapping[str, Pitfall] = {name: bug for name, bug in PITFALLS.items() if bug.kind == "sampler"}

_VARIANTS: Mapping[str, Variant] = {
    **{bug.id: bug.variants[0] for bug in SAMPLER_BUGS.values()},
    **{name: variant for bug in SAMPLER_BUGS.values() for name, variant in bug.variant_ids.items()},
}


def faulty_parts(ids: Iterable[str]) -> Parts:
    """A sampler with all of these bugs. An id may name a variant, as in "top-k-off-by-one:fewer"."""
    names = [ids] if isinstance(ids, str) else list(ids)
    for name in names:
        if name not in _VARIANTS:
            raise PlaygroundError(f"{str(name)[:80]!r} is not a sampler bug. {_hint(str(name), SAMPLER_BUGS)}")
    return assemble([_VARIANTS[name].code for name in names])


def _hint(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name[:80], known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
