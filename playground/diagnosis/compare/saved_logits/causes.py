"""Naming the bug in the loop that wrote a logits file: in its prompt's ids, or in how it called the model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnosis.compare.prompt import SharedPrompt
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.saved_logits.contexts import ContextSearch
from playground.diagnosis.compare.saved_logits.known_bugs import Replay
from playground.diagnosis.compare.saved_logits.matching import CLOSE, MAX_STEPS, Cause, nearest, rms_distance
from playground.diagnosis.compare.saved_logits.placement import position_of_first_row
from playground.diagnosis.compare.saved_logits.sources import SourceSearch
from playground.diagnosis.compare.sides import FileSide, ModelSide
from playground.diagnosis.loops.fit import Fit
from playground.diagnosis.prompts.check import check_prompt_ids, ends_in_lone_space, is_templated
from playground.diagnosis.prompts.decoder_start import start_fault
from playground.diagnosis.prompts.padding import padding_of, unmasked_left_padding
from playground.diagnosis.prompts.report import PLAIN_ON_A_CHAT_MODEL, PromptReport
from playground.diagnosis.prompts.source import check_source
from playground.diagnosis.report import Finding
from playground.diagnosis.token_text import own_repetition
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs.model_call import WRONG_AXIS
from playground.logits.number_types import other_readings
from playground.medium import worded
from playground.models.readers import common_length
from playground.sampling.formatting import percent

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
    checks = (_prompt_report(model, file.ids[:length], given) for length in lengths if length > 0)
    return any(check is not None and check.bugs and check.expected == list(given) for check in checks)


@dataclass(frozen=True)
class LoopDiagnosis:
    """Adds what it finds to the lists of `measured`, a report on a model and a file."""

    measured: ComparisonReport
    side: ModelSide
    file: FileSide
    #: Every id that was given.
    text: tuple[int, ...]

    def report(self, given: SharedPrompt) -> ComparisonReport:
        """`given` is the prompt that came with the request."""
        report, model = self.measured, self.side.model
        self._look_for_the_first_row()
        causes, prompt_length = self._causes()
        named = nearest(causes, self.file.name)
        if (alternatives := len(named)) > 1:
            report.observations.append(
                "These bugs give the same rows, so the file cannot show which of them the loop has."
            )
        if not named and report.differing and model.can("logits"):
            named += filter(None, [self._other_context()])
        if model.source and model.source.waveform is not None and report.differing and not named:
            report.doubts.append(_SAVE_FEATURES)
        report.bugs.extend(named)
        if model.source:
            self._check_source(given)
        else:
            self._check_prompt(self.text[:prompt_length] if prompt_length else self._likely_prompt(given), given)
        if report.matches_everywhere and not report.bugs:
            repetition = own_repetition(report.tokenizer, report.ids[report.prompt_length :])
            report.observations.extend(filter(None, [repetition]))
        return replace(report, alternatives=alternatives)

    @property
    def _first(self) -> int:
        return self.measured.compared[0].index

    def _look_for_the_first_row(self) -> None:
        if self.measured.compared[0].difference.total_variation > CLOSE / 100:
            position = position_of_first_row(self.side, self.file, self.text)
            if position not in (None, self._first):
                self.measured.observations.append(
                    f"The first row of {self.file.name} matches the model at position {position}, not {self._first}. "
                    f"If it is meant to be that position, give a start of {position}."
                )

    def _causes(self) -> tuple[list[Cause], int | None]:
        """The mistakes that give the rows, and the length of the prompt if they show it."""
        report, model = self.measured, self.side.model
        # A wrong row fits no position, so the first is tried at each where it may belong.
        spare = len(self.text) - len(self.file.values)
        places = [place for place in sorted({self._first, spare, spare - 1}) if 0 <= place < len(self.text)]
        found = [] if report.matches_everywhere else list(self._misread_bytes(places))
        if not found and model.source and report.differing:
            found = list(SourceSearch(model, model.source, self.file, self.text, places).causes())
        return (found, None) if found or not model.can("graph") else self._known_bugs()

    def _misread_bytes(self, places: Sequence[int]) -> Iterator[Cause]:
        row, declared = self.file.values[0], "the type that the model's output declares"
        readings = [(sentence, meant) for sentence, meant in other_readings(row) if len(meant) >= self.side.width // 2]
        for place in places:
            right = next(self.side.rows(list(self.text[: place + 1]), place))
            for sentence, meant in readings:
                distance, error = rms_distance(right, meant), rms_distance(right, row)
                if distance < min(_ROUNDED_TO_16_BITS, error / 5):
                    fix = f"Read the buffer as {declared}, and then convert it."
                    yield Cause(Finding(sentence, expected=declared, fix=fix), distance, error)

    def _known_bugs(self) -> tuple[list[Cause], int | None]:
        report, model, file = self.measured, self.side.model, self.file
        # Saved ids may include the padding. A row read there is right for those ids, and wrong for the prompt.
        prompt = self.text[: report.prompt_length]
        count = padding_of(model.tokenizer, prompt)[1] if self._first + 1 == len(prompt) <= MAX_PROMPT_TOKENS else 0
        if count and (found := Replay(model, prompt[:-count], (), [file.row(0)]).padding(prompt[-1:])):
            return found, len(prompt) - count
        if report.matches_everywhere:
            return [], None
        replays = list(self._replays())
        for replay in replays:
            if found := replay.known_bugs(may_be_another_prompt=not file.ids):
                if (
                    len(replay.prompt) == 1 < report.prompt_length
                ):  # The rows are the prompt's, so no step lost a cache.
                    found = [cause for cause in found if cause.finding.id == WRONG_AXIS.id] or found
                return found, len(replay.prompt)
        for replay in replays:
            if found := replay.padding():
                return found, len(replay.prompt)
        if replays:
            report.notes.append(f"No known loop bug reproduces the rows of {file.name}.")
        else:
            report.notes.append(f"Loop bugs are not tried after a prompt of over {MAX_PROMPT_TOKENS:,} tokens.")
        return [], None

    def _replays(self) -> Iterator[Replay]:
        """The file's rows as a loop's steps, for each place where the prompt may end. A bug can mislead placement."""
        report, model, text = self.measured, self.side.model, self.text
        first, count = self._first, len(self.file.values)
        first_bad = next((at.index for at in report.compared if at.difference.total_variation > 1e-3), first)
        # Each is the position of the file's first row, and the length of the prompt.
        layouts = [(first, length) for length in (report.prompt_length, first + 1, first_bad, first_bad - 1)]
        # The rows before the prompt's last are not replayed, so they have to be right already.
        layouts = [(start, length) for start, length in layouts if length - 1 <= first_bad]
        layouts += [(length - 1, length) for length in (len(text) - count, len(text) - count + 1, len(text))]
        for start, length in dict.fromkeys(layouts):
            if not 0 <= start < length <= min(len(text), start + count, MAX_PROMPT_TOKENS):
                continue
            steps = min(MAX_STEPS, start + count - length + 1, model.context_length - length + 1)
            rows = [self.file.row(length - 1 - start + step) for step in range(steps)]
            ids = report.ids if start == first and len(report.ids) > len(text) else text
            known = ids[length : length + steps - 1]
            # Where the tokens are not known, a bug that gives the next row after the top token confirms that guess.
            tops = [np.nan_to_num(row[: model.vocab_size], nan=-np.inf).argmax() for row in rows[len(known) : -1]]
            yield Replay(model, text[:length], [*known, *map(int, tops)], rows)

    def _other_context(self) -> Finding | None:
        position = self.measured.differing[0].index
        if position >= MAX_PROMPT_TOKENS:
            return None
        rows = list(map(self.file.row, range(position - self._first, len(self.file.values))[:MAX_STEPS]))
        search = ContextSearch(self.side.model, self.file.rounding)
        return search.finding(self.measured.ids, position, rows, has_right_rows=position > self._first)

    def _check_source(self, given: SharedPrompt) -> None:
        report, model = self.measured, self.side.model
        checked: list[Finding | str | None] = [start_fault(model.tokenizer, report.ids)]
        if model.source and self.file.source is not None:
            checked += check_source(model.source.values, model.tokenizer, given.source)
        report.bugs.extend(each for each in checked if isinstance(each, Finding))
        report.doubts.extend(each for each in checked if isinstance(each, str))

    def _check_prompt(self, prompt: tuple[int, ...], given: SharedPrompt) -> None:
        report = self.measured
        if (check := _prompt_report(self.side, prompt, given.ids, given.is_chat)) is None:
            return
        report.bugs.extend(check.bugs)
        if check.padding[0] and report.matches_everywhere:
            report.bugs.append(unmasked_left_padding(prompt, check.padding[0]))
        if check.may_lack_template and self.file.ids and not given.ids:
            advice = worded("Pass --chat", "Choose “chat”")
            report.observations.append(f"{PLAIN_ON_A_CHAT_MODEL} {advice} if the template belongs.")
        elif not check and not check.bugs and not given.is_text and not check.may_lack_template:
            why = next(iter(check.doubts), check.summary)
            report.observations.append(f"The prompt's ids could not be confirmed. {why}")

    def _likely_prompt(self, given: SharedPrompt) -> tuple[int, ...]:
        """Where nothing says how many of the ids the loop wrote, the prompt may end at the first row or with the text.

        A space there is the prompt's only if the model would not have written it.
        """
        text, tokenizer = self.text, self.side.model.tokenizer
        prompt = text[: self.measured.prompt_length]
        begins_loop = self._first == len(prompt) - 1 and (len(self.file.values) > 1 or len(text) > len(prompt))
        if self.file.prompt_length or begins_loop or (given.is_text and prompt == given.ids):
            return prompt
        for prompt in dict.fromkeys([text[: self._first + 1], text]):
            if ends_in_lone_space(tokenizer, prompt):
                fit = Fit.of(next(self.side.rows(list(prompt[:-1]), len(prompt) - 2)), prompt[-1])
                if not fit.is_top and fit.prob < _LIKELY:
                    return prompt
                self.measured.observations.append(
                    f"The space at position {len(prompt) - 1} is taken to be the model's own, as it gives a space "
                    f"{percent(fit.prob)} there. If your prompt ends in that space, give the prompt to have it checked."
                )
        return text[:-1] if ends_in_lone_space(tokenizer, text) else text


def _prompt_report(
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
