"""What a comparison's figures leave out: faults in a side, what was inferred, and what was not tested."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from playground.diagnosis.compare.difference import CLOSE
from playground.diagnosis.compare.measurements import ComparedPosition, Measurements
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.saved_logits.placement import position_of_first_row
from playground.diagnosis.compare.saved_logits.token_search import TokenSearch
from playground.diagnosis.compare.servers import UNLISTED
from playground.diagnosis.compare.sides import FileSide, ModelSide, Side, with_cache
from playground.diagnosis.compare.vocabulary import MAX_PADDING_PROB
from playground.diagnosis.report import Finding
from playground.models.info import UNLIMITED
from playground.sampling.formatting import percent, plural

SAME_MODEL = "A and B are the same model, so they cannot differ."
_LISTED_TOKENS = 12
_CACHE_FAULTS = {"differs": "KV cache is wrong", "fails": "KV cache does not run"}


def _models(a: Side, b: Side) -> list[tuple[str, ModelSide]]:
    """Each model among the sides once, with what the report calls it."""
    if isinstance(a, ModelSide) and isinstance(b, ModelSide) and a.model is b.model:
        return [("The model", a)]
    return [(letter, side) for letter, side in (("A", a), ("B", b)) if isinstance(side, ModelSide)]


def model_faults(a: Side, b: Side) -> Iterator[Finding]:
    """What the loader found wrong."""
    for owner, side in _models(a, b):
        if side.settings is None and side.capabilities.cache_fault:
            yield Finding(f"{owner}'s {_CACHE_FAULTS[side.capabilities.cache_fault]}.")
        if side.settings is None and side.capabilities.ignores_context and side.model.can("graph"):
            yield Finding(f"{owner}'s logits ignore the earlier tokens.")
        if side.settings is None and side.capabilities.sees_later_tokens:
            yield Finding(f"{owner}'s logits depend on later tokens.")
        if side.capabilities.is_random:
            yield Finding(f"{owner}'s logits differ from one run to the next.")


def faults(a: Side, b: Side, positions: Sequence[ComparedPosition]) -> Iterator[Finding]:
    yield from model_faults(a, b)
    for place, letter in enumerate("AB"):
        if broken := [at for at in positions if at.difference.broken[place]]:
            yield Finding(
                f"{letter} has NaN or +inf, or allows no token, at {plural(len(broken), 'position')}, first at "
                f"position {broken[0].index}. KL counts as infinite there.",
                position=broken[0].index,
            )
    if padded := [at for at in positions if at.difference.padding > MAX_PADDING_PROB]:
        most = max(at.difference.padding for at in padded)
        yield Finding(
            f"{'A' if a.width > b.width else 'B'}'s padding holds up to {percent(most)} of the probability, at "
            f"{plural(len(padded), 'position')}. A sampler would draw ids that are no token: cut the logits to the "
            f"first {min(a.width, b.width):,}.",
            position=padded[0].index,
        )


def doubts(a: Side, b: Side, positions: Sequence[ComparedPosition]) -> Iterator[str]:
    if any(at.difference.is_lower_bound for at in positions):
        yield UNLISTED
    if isinstance(a, ModelSide) and a.reader is with_cache and positions[-1].index == 0:
        yield "A text of one token never reads the KV cache. Give a longer prompt, or ask for new tokens."


def model_warnings(a: Side, b: Side, length: int = UNLIMITED) -> Iterator[str]:
    for owner, side in _models(a, b):
        yield from (warning if owner == "The model" else f"{owner}: {warning}" for warning in side.warnings_at(length))
        if side.reader is with_cache and side.capabilities.quantises_dynamically:
            yield "So a difference is to be expected here, and this comparison cannot tell whether the cache is right."


def untested(a: Side, b: Side, length: int, has_new_tokens: bool) -> Iterator[str]:
    """`length` is that of the longest text that the sides read."""
    files = [side for side in (a, b) if isinstance(side, FileSide)]
    if files:
        if all(len(file.values) == 1 for file in files):
            yield "any other position, and so a decode loop's later steps"
        elif not has_new_tokens and all(file.first == 0 for file in files):
            yield "steps through a KV cache, unless they made these rows"
        yield "how a token is chosen from the logits"
    elif not has_new_tokens and not any(isinstance(side, ModelSide) and side.reader is with_cache for side in (a, b)):
        yield "decoding one token at a time through the KV caches (ask for new tokens)"
    if any(side.capabilities.had_windowed_cache for _, side in _models(a, b)):
        yield "eviction from the export's sliding-window KV cache, which keeps every token here"
    yield f"other texts, and any longer than {plural(length, 'token')}"


def with_file_evidence(
    report: ComparisonReport, model: ModelSide, file: FileSide, text: tuple[int, ...], search: TokenSearch | None
) -> ComparisonReport:
    """The report, with what became of the search for a loop's tokens and where a misplaced first row comes from."""
    notes, observations, unsettled = list(report.notes), list(report.observations), list(report.doubts)
    first = report.measurements.positions[0]
    if first.difference.total_variation > CLOSE / 100:
        position = position_of_first_row(model, file, text)
        if position not in (None, first.index):
            observations.append(
                f"The first row of {file.name} matches the model at position {position}, not {first.index}. "
                f"If it is meant to be that position, give a start of {position}."
            )
    if search and search.found:
        notes.append(_found_note(report.measurements, file, search.found))
    if search and search.guessed_from is not None:
        unsettled.append(
            f"{file.name} does not say which token the loop fed at position {search.guessed_from}, and none of the "
            f"{search.tried:,} candidates tried gives its row. Give the new tokens' ids too."
        )
    return replace(report, notes=notes, observations=observations, doubts=unsettled)


def _found_note(measured: Measurements, file: FileSide, found: Sequence[tuple[int, bool]]) -> str:
    listed = " ".join(measured.label(token) for token, _ in found[:_LISTED_TOKENS])
    if len(found) > _LISTED_TOKENS:
        listed += " …"
    others = sum(not is_top for _, is_top in found)
    how = f"For {others:,} of them, that was not the top token." if others else "Each was the top token."
    return f"The tokens that the loop fed were found from the rows of {file.name}: {listed}. {how}"
