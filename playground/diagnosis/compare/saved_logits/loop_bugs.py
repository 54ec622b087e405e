"""Naming the bug in the loop that wrote a logits file: in its prompt's ids, or in how it called the model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from playground.diagnosis.compare.measurements import Measurements
from playground.diagnosis.compare.prompt import SharedPrompt
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.saved_logits.contexts import ContextSearch
from playground.diagnosis.compare.saved_logits.known_bugs import MAX_STEPS, Replay, Reproduction, rms_distance
from playground.diagnosis.compare.saved_logits.sources import SourceSearch
from playground.diagnosis.compare.sides import FileSide, ModelSide
from playground.diagnosis.compare.wording import amount
from playground.diagnosis.loops.choices import Fit
from playground.diagnosis.loops.wording import own_repetition
from playground.diagnosis.prompts.check import check_prompt_ids, ends_in_lone_space, is_templated
from playground.diagnosis.prompts.decoder_start import start_fault
from playground.diagnosis.prompts.padding import padding_of, unmasked_left_padding
from playground.diagnosis.prompts.report import PLAIN_ON_A_CHAT_MODEL, PromptReport
from playground.diagnosis.prompts.source import check_source
from playground.diagnosis.report import Finding, capitalised
from playground.errors import PlaygroundError
from playground.lessons.pitfalls import PITFALLS
from playground.lessons.pitfalls.bugs.model_call import WRONG_AXIS
from playground.logits.number_types import other_readings
from playground.medium import worded
from playground.models import Model
from playground.models.readers import common_length
from playground.sampling.formatting import percent, plural

#: Most bugs need the prompt read again, so they are not run after a longer one.
MAX_PROMPT_TOKENS = 1024
#: A sampling loop may well have drawn a token with this probability.
_LIKELY = 0.05
#: How far a model that runs in bfloat16 may be from ours, as the root mean square of the logits' difference.
_ROUNDED_TO_16_BITS = 0.5
_SAVE_FEATURES = (
    "The model read our features of the audio, and another resampler alone changes its logits a little. Save your "
    'loop\'s features in the file as "source", to have them and the rows checked apart.'
)


def has_faulty_prompt(model: ModelSide, file: FileSide, given: Sequence[int]) -> bool:
    """Whether the file's ids part from the `given` prompt because of a known mistake, and are not another text."""
    if common_length(file.ids, given) == min(len(file.ids), len(given)):
        return False
    lengths = {file.prompt_length, len(file.ids), *(len(file.ids) - len(file.values) + extra for extra in (0, 1))}
    checks = (_check_prompt(model, file.ids[:length], given) for length in lengths if length > 0)
    return any(check is not None and check.bugs and check.expected == list(given) for check in checks)


def with_loop_bugs(
    report: ComparisonReport, model: ModelSide, file: FileSide, text: tuple[int, ...], given: SharedPrompt
) -> ComparisonReport:
    """`text` is every id that is known, and `given` is the prompt that came with the request."""
    measured, observations, notes = report.measurements, list(report.observations), list(report.notes)
    misread = None if measured.matches_everywhere else _misread_bytes(measured, model, file, text)
    named, source = [misread] if misread else [], model.model.source
    if source and measured.differing and not named:
        named = SourceSearch(model.model, source, file, text, measured.positions[0].index).findings()
    can_replay = model.model.can("graph") and not named
    found = _reproductions(measured, model.model, file, text, notes) if can_replay else []
    named += _named(found, file, measured.prompt_length)
    report = replace(report, alternatives=len(named))
    if len(named) > 1:
        observations.append("These bugs give the same rows, so the file cannot show which of them the loop has.")
    if not named and measured.differing and not model.model.is_remote:
        named += filter(None, [_other_context(measured, model, file)])

    prompt = text[: found[0].prompt_length if found else measured.prompt_length]
    first = measured.positions[0].index
    begins_loop = first == len(prompt) - 1 and (len(file.values) > 1 or len(text) > len(prompt))
    if not (found or file.prompt_length or begins_loop or (given.is_text and prompt == given.ids)):
        prompt = _prompt_in(model, text, first, observations)
    doubts = list(report.doubts)
    if source:
        checked: list[Finding | str | None] = [start_fault(model.model.tokenizer, measured.ids)]
        if source.waveform is not None and measured.differing and not named:
            checked.append(_SAVE_FEATURES)
        if file.source is not None:
            checked += check_source(source.values, model.model.tokenizer, given.source)
        named += [each for each in checked if isinstance(each, Finding)]
        doubts += [each for each in checked if isinstance(each, str)]
    elif (check := _check_prompt(model, prompt, given.ids, given.is_chat)) is not None:
        named += check.bugs
        if check.padding[0] and measured.matches_everywhere:
            named.append(unmasked_left_padding(prompt, check.padding[0]))
        if check.may_lack_template and file.ids and not given.ids:
            advice = worded("Pass --chat", "Choose “chat”")
            observations.append(f"{PLAIN_ON_A_CHAT_MODEL} {advice} if the template belongs.")
        elif not check and not check.bugs and not given.is_text and not check.may_lack_template:
            observations.append(f"The prompt's ids could not be confirmed. {next(iter(check.doubts), check.summary)}")
    is_right = measured.matches_everywhere and not (named or report.bugs)
    if is_right and (repetition := own_repetition(measured.tokenizer, measured.ids[measured.prompt_length :])):
        observations.append(repetition)
    return replace(report, bugs=[*report.bugs, *named], doubts=doubts, observations=observations, notes=notes)


def _misread_bytes(measured: Measurements, model: ModelSide, file: FileSide, text: tuple[int, ...]) -> Finding | None:
    """Misread rows fit no position, so the first is tried at each where it may belong."""
    row, first = file.values[0], measured.positions[0].index
    readings = [(sentence, meant) for sentence, meant in other_readings(row) if len(meant) >= model.width // 2]
    places = {first, len(text) - len(file.values), len(text) - len(file.values) - 1}
    for place in sorted(places & set(range(len(text)))):
        right = next(model.rows(list(text[: place + 1]), place))
        for sentence, meant in readings:
            if (distance := rms_distance(right, meant)) < min(_ROUNDED_TO_16_BITS, rms_distance(right, row) / 5):
                return Finding(
                    f"{sentence} Read rightly, the first row of {file.name} is the model's to within "
                    f"{amount(distance)} (root mean square).",
                    expected="the type that the model's output declares",
                    fix="Read the buffer as the type that the model's output declares, and then convert it.",
                )
    return None


def _other_context(measured: Measurements, model: ModelSide, file: FileSide) -> Finding | None:
    start, first = measured.positions[0].index, measured.differing[0].index
    if first >= MAX_PROMPT_TOKENS:
        return None
    rows = [file.row(index) for index in range(first - start, min(first - start + MAX_STEPS, len(file.values)))]
    return ContextSearch(model.model, file.rounding).finding(measured.ids, first, rows, has_right_rows=first > start)


def _reproductions(
    measured: Measurements, model: Model, file: FileSide, text: tuple[int, ...], notes: list[str]
) -> list[Reproduction]:
    """The known bugs that give the file's rows. If the rows are wrong and none does, a note says so."""
    found = _padding_in_the_ids(measured, model, file, text)
    if found or measured.matches_everywhere:
        return found
    replays = list(_replays(measured, model, file, text))
    for replay in replays:
        if found := list(replay.reproductions(not file.ids)):
            return found
    # A loop may pad only its prompt. What its later steps then read depends on much else.
    for replay in replays:
        if found := list(replace(replay, tokens=(), rows=replay.rows[:1]).padding_reproductions()):
            return found
    if replays:
        notes.append(f"No known loop bug reproduces the rows of {file.name}.")
    else:
        notes.append(f"Loop bugs are not tried after a prompt of over {MAX_PROMPT_TOKENS:,} tokens.")
    return []


def _prompt_in(model: ModelSide, text: tuple[int, ...], first: int, observations: list[str]) -> tuple[int, ...]:
    """The ids to check where nothing says how many of them the loop wrote.

    The prompt may end at the first row, or with the text. A space there is the prompt's only if the model would not
    have written it.
    """
    tokenizer = model.model.tokenizer
    for prompt in dict.fromkeys([text[: first + 1], text]):
        if ends_in_lone_space(tokenizer, prompt):
            fit = Fit.of(next(model.rows(list(prompt[:-1]), len(prompt) - 2)), prompt[-1])
            if not fit.is_top and fit.prob < _LIKELY:
                return prompt
            observations.append(
                f"The space at position {len(prompt) - 1} is taken to be the model's own, as it gives a space "
                f"{percent(fit.prob)} there. If your prompt ends in that space, give the prompt to have it checked."
            )
    return text[:-1] if ends_in_lone_space(tokenizer, text) else text


def _check_prompt(
    model: ModelSide, ids: Sequence[int], given: Sequence[int], chat: bool = False
) -> PromptReport | None:
    tokenizer = model.model.tokenizer
    if chat and not tokenizer.has_chat_template:
        raise PlaygroundError(f"{model.name} has no chat template. Check the file's ids as plain text.")
    try:
        is_chat = chat or (given and is_templated(tokenizer, given))
        return check_prompt_ids(tokenizer, ids, chat=True if is_chat else None)
    except PlaygroundError:  # There is no tokenizer, or an id is the model's padding.
        return None


def _padding_in_the_ids(
    measured: Measurements, model: Model, file: FileSide, text: tuple[int, ...]
) -> list[Reproduction]:
    """Saved ids may include the padding. A row read there is right for those ids, and wrong for the prompt."""
    prompt = text[: measured.prompt_length]
    count = padding_of(model.tokenizer, prompt)[1]
    if not count or measured.positions[0].index != len(prompt) - 1 or len(prompt) > MAX_PROMPT_TOKENS:
        return []
    return list(Replay(model, prompt[:-count], (), [file.row(0)], pads=prompt[-1:]).padding_reproductions())


def _replays(measured: Measurements, model: Model, file: FileSide, text: tuple[int, ...]) -> Iterator[Replay]:
    """The file's rows as a loop's steps, for each place at which the prompt may end. A bug can mislead placement."""
    first, count = measured.positions[0].index, len(file.values)
    first_bad = next((at.index for at in measured.positions if at.difference.total_variation > 1e-3), first)
    # Each is the position of the file's first row, and the length of the prompt.
    layouts = [(first, length) for length in (measured.prompt_length, first + 1, first_bad, first_bad - 1)]
    # The rows before the prompt's last are not replayed, so they have to be right already.
    layouts = [(start, length) for start, length in layouts if length - 1 <= first_bad]
    layouts += [(length - 1, length) for length in (len(text) - count, len(text) - count + 1, len(text))]
    for start, length in dict.fromkeys(layouts):
        if not 0 <= start < length <= min(len(text), start + count, MAX_PROMPT_TOKENS):
            continue
        steps = min(MAX_STEPS, start + count - length + 1, model.context_length - length + 1)
        rows = [file.row(length - 1 - start + step) for step in range(steps)]
        ids = measured.ids if start == first and len(measured.ids) > len(text) else text
        known = ids[length : length + steps - 1]
        # Where the tokens are not known, a bug that gives the next row after the top token confirms that guess.
        tops = [int(np.nan_to_num(row[: model.vocab_size], nan=-np.inf).argmax()) for row in rows[len(known) : -1]]
        yield Replay(model, text[:length], [*known, *tops], rows)


def _named(found: list[Reproduction], file: FileSide, prompt_length: int) -> Iterator[Finding]:
    if not found:
        return
    nearest = min(each.distance for each in found)
    best: dict[str | None, Reproduction] = {}
    for each in found:
        if each.distance <= max(2 * nearest, 1e-3):
            best.setdefault(each.pitfall, each)
    if WRONG_AXIS.id in best and found[0].prompt_length == 1 < prompt_length:
        best = {WRONG_AXIS.id: best[WRONG_AXIS.id]}  # The rows are the prompt's own, so no step lost a cache.
    for each in best.values():
        yield Finding(
            f"{capitalised(each.description)}. With that bug, the model gives the rows of "
            f"{file.name} for {plural(each.steps, 'step')} after a prompt of {plural(each.prompt_length, 'token')}: "
            f"logits differ by {amount(each.distance)}, against {amount(each.distance_from_correct)} without it "
            "(root mean square).",
            id=each.pitfall,
            expected="the model's logits for the loop's text",
            fix=PITFALLS[each.pitfall].fix if each.pitfall else "",
        )
