"""Naming the bug in the loop that wrote a logits file: in its prompt's ids, or in how it called the model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from playground.diagnosis.compare.prompt import SharedPrompt
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.saved_logits.choices import rule_behind
from playground.diagnosis.compare.saved_logits.contexts import ContextSearch, misreadings
from playground.diagnosis.compare.saved_logits.experiment import MATCH, MAX_STEPS, Cause, Steps, nearest
from playground.diagnosis.compare.saved_logits.known_bugs import known_bugs, paddings
from playground.diagnosis.compare.saved_logits.placement import DRAWN, other_start, surprise
from playground.diagnosis.compare.saved_logits.sources import source_causes
from playground.diagnosis.compare.sides import FileSide, ModelSide
from playground.diagnosis.prompts.check import check_prompt_ids, ends_in_lone_space
from playground.diagnosis.prompts.decoder_start import start_fault
from playground.diagnosis.prompts.padding import padding_of, unmasked_left_padding
from playground.diagnosis.prompts.report import PLAIN_ON_A_CHAT_MODEL, PromptReport
from playground.diagnosis.prompts.source import check_source
from playground.diagnosis.report import Finding
from playground.diagnosis.token_text import own_repetition
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs.model_call import WRONG_AXIS
from playground.logits.kinds import as_logits
from playground.medium import worded
from playground.sampling.formatting import percent

#: Most bugs need the prompt read again, so they are not run after a longer one.
MAX_PROMPT_TOKENS = 1024
#: A row is plainly wrong if this much of its probability has moved.
_MOVED = 1e-3
#: A sampling loop may well have drawn a token with this probability.
_LIKELY = 0.05
_TOO_LONG = f"Loop bugs are not tried after a prompt of over {MAX_PROMPT_TOKENS:,} tokens."
_UNEXPLAINED = "No known loop bug gives the saved rows, nor does any other text or position that was tried."
_SAVE_FEATURES = (
    "The model read our features of the audio, and another resampler alone changes its logits a little. Save your "
    'loop\'s features in the file as "source", to have them and the rows checked apart.'
)
_ON_CHOICES = "The logits match, but the tokens {}. Unless the loop {}, look at how it chooses a token from a row."


@dataclass(frozen=True)
class LoopDiagnosis:
    """Adds what it finds to the lists of `measured`, a report on a model and a file."""

    measured: ComparisonReport
    side: ModelSide
    file: FileSide
    #: Every id that was given.
    text: tuple[int, ...]
    #: The prompt that came with the request.
    given: SharedPrompt

    def report(self) -> ComparisonReport:
        report, source = self.measured, self.side.model.source
        other = other_start(self.side, self.file, self.text) if report.compared[0].total_variation > _MOVED else None
        if other:
            report.observations.append(
                f"The first row of {self.file.name} matches the model at position {other.first}, not {self._first}. "
                f"If it is meant to be that position, give a start of {other.first}."
            )
        experiments = self._experiments(is_shifted=other is not None and other.fits)
        named = next(filter(None, (nearest(list(causes)) for causes in experiments)), [])
        if len(named) > 1:
            report.observations.append("These bugs give the same rows, so the file cannot show which the loop has.")
        if not (named or report.matches_everywhere):
            report.notes.append(_TOO_LONG if self._first >= MAX_PROMPT_TOKENS else _UNEXPLAINED)
        if not named and report.differing and source and source.waveform is not None:
            report.doubts.append(_SAVE_FEATURES)
        report.bugs.extend(named)
        check = None
        if not any(bug.read and bug.position == self._first for bug in named):  # Else the model read other ids.
            if source:
                self._check_source()
            else:
                check = self._check_prompt()
        if report.matches_everywhere and not report.bugs:
            report = self._with_written_text(report, len(check.ids) if check else report.prompt_length)
        return replace(report, alternatives=len(named), prompt_check=check)

    @property
    def _first(self) -> int:
        return self.measured.compared[0].index

    def _experiments(self, is_shifted: bool) -> Iterator[Iterable[Cause]]:
        """The causes that each kind of mistake gives. Later kinds are tried only if the earlier give none.

        Rows that are only shifted are right for the text, so no other is looked for.
        """
        report, model, file, first = self.measured, self.side.model, self.file, self._first
        has_graph, tolerance = model.can("graph"), MATCH + file.rounding
        # Saved ids may include the padding. A row read there is right for those ids, and wrong for the prompt.
        count = padding_of(model.tokenizer, self.text[: first + 1])[1]
        if count and has_graph and first + 1 == report.prompt_length <= MAX_PROMPT_TOKENS:
            unpadded = Steps(model, self.text[: first + 1 - count], [file.row(0)])
            yield unpadded.causes(paddings(unpadded, [self.text[first]]))
        if report.matches_everywhere:
            return
        position = (report.differing or report.compared)[0].index
        wrong = Steps(model, report.ids[: position + 1], [file.row(position - first)])
        if report.differing:
            yield misreadings(wrong)
            if model.source and position == first:
                yield source_causes(wrong, model.source, tolerance)
        replays = list(self._replays()) if has_graph else []
        for steps in replays:
            found = list(steps.causes(known_bugs(steps)))
            is_prompts_rows = len(steps.prompt) == 1 < report.prompt_length  # Then no step has lost a cache.
            yield [cause for cause in found if is_prompts_rows and cause[0].id == WRONG_AXIS.id] or found
        padded: list[Cause] = []
        for steps in replays if not model.source else ():  # An encoder-decoder pads its source.
            step = Steps(model, steps.prompt, steps.rows[:1])
            padded = padded or list(step.causes(paddings(step)))
        yield [cause for cause in padded if cause[1] < tolerance]
        if len(file.values) > 1 and (file.values == file.values[0]).all():
            fix = "Run the model at each step, and copy the row out of its buffer before the next."
            yield [(Finding("All the saved rows are the same.", expected="a row for each step", fix=fix), 0)]
        may_search = report.differing and not is_shifted and position < MAX_PROMPT_TOKENS and model.can("logits")
        if may_search and wrong.error > 5 * tolerance:
            later = [*map(file.row, range(position + 1 - first, len(file.values))[:MAX_STEPS])]
            yield ContextSearch(wrong, tolerance, position == first).causes(report.ids[position + 1 :], later)
        yield padded  # Near misses come last, since the rows after any padded text are much alike.

    def _replays(self) -> Iterator[Steps]:
        """The file's rows as a loop's steps, for each place where the prompt may end."""
        report, model, text = self.measured, self.side.model, self.text
        first, count = self._first, len(self.file.values)
        first_bad = next((at.index for at in report.compared if at.total_variation > _MOVED), first)
        # Each is the position of the file's first row, and the length of the prompt. The rows before the prompt's last
        # are not replayed, so they have to be right already.
        lengths = report.prompt_length, first + 1, first_bad, first_bad - 1
        layouts = [(first, length) for length in lengths if length - 1 <= first_bad]
        if first_bad == first:  # A wrong first row may have been placed wrongly, with the ids all the prompt's.
            layouts.append((len(text) - 1, len(text)))
        for start, length in dict.fromkeys(layouts):
            if not 0 <= start < length <= min(len(text), start + count, MAX_PROMPT_TOKENS):
                continue
            steps = min(MAX_STEPS, start + count - length + 1, model.context_length - length + 1)
            rows = [self.file.row(length - 1 - start + step) for step in range(steps)]
            known = (report.ids if start == first else text)[length : length + steps - 1]
            # Where the tokens are not known, a bug that gives the next row after the top token confirms that guess.
            tops = [np.nan_to_num(row[: model.vocab_size], nan=-np.inf).argmax() for row in rows[len(known) : -1]]
            yield Steps(model, text[:length], rows, [*known, *map(int, tops)])

    def _with_written_text(self, report: ComparisonReport, prompt_length: int) -> ComparisonReport:
        start, ends = max(prompt_length, self._first + 1), self.side.model.eos_ids
        written = list(takewhile(lambda token: token not in ends, report.ids[start:]))  # Padding may follow the end.
        places = range(start - 1 - self._first, len(self.file.values))[: min(len(written), MAX_STEPS)]
        if rule := rule_behind([as_logits(self.file.row(place), "logits") for place in places], written):
            seen = _ON_CHOICES.format(f"were not their choice: each that is not the top one is {rule}", "forces them")
            return replace(report, on_choices=seen, doubts=[seen, *report.doubts])
        tops = [at.tops[0] for at in report.compared if at.index >= start - 1]
        is_greedy = all(token == top for token, top in zip(report.ids[start:], tops, strict=False))
        remark = own_repetition(report.tokenizer, report.ids[prompt_length:], is_greedy)
        if len(places) > 1 and surprise(self.file, written, places.start) > 2 * DRAWN:
            excuse = "forces them or samples at a high temperature"
            remark = _ON_CHOICES.format("are far less likely than draws from them", excuse)
            if surprise(self.file, written, places.start, temperature=2) > DRAWN:  # Hotter than people sample.
                return replace(report, on_choices=remark)
        return replace(report, on_written_text=remark, observations=[*report.observations, *filter(None, [remark])])

    def _check_source(self) -> None:
        report, model = self.measured, self.side.model
        checked: list[Finding | str | None] = [start_fault(model.tokenizer, report.ids)]
        if model.source and self.file.source is not None:
            checked += check_source(model.source.values, model.tokenizer, self.given.source)
        report.bugs.extend(each for each in checked if isinstance(each, Finding))
        report.doubts.extend(each for each in checked if isinstance(each, str))

    def _check_prompt(self) -> PromptReport | None:
        report, given, tokenizer = self.measured, self.given, self.side.model.tokenizer
        if given.chat and not tokenizer.has_chat_template:
            raise PlaygroundError(f"{self.side.name} has no chat template. Check the file's ids as plain text.")
        prompt, meant = self._prompt(), given.text if self.file.ids else None
        try:
            check = check_prompt_ids(tokenizer, prompt, meant, given.chat)
            # What follows a right prompt is the reply, unless it is one space or one special token.
            right, extra = self.text[: len(check.expected)], prompt[len(check.expected) :]
            is_mistake = len(extra) == 1 and (tokenizer.is_special(extra[0]) or tokenizer.piece(extra[0]) == b" ")
            if meant is not None and not check and list(right) == check.expected and not is_mistake:
                check = check_prompt_ids(tokenizer, right, meant, given.chat)
        except PlaygroundError:  # There is no tokenizer, or an id is the model's padding.
            return None
        report.bugs.extend(check.bugs)
        if check.padding[0] and report.matches_everywhere:
            report.bugs.append(unmasked_left_padding(prompt, check.padding[0]))
        if check.may_lack_template and self.file.ids and not given.ids:
            advice = worded("Pass --chat", "Choose “chat”")
            report.observations.append(f"{PLAIN_ON_A_CHAT_MODEL} {advice} if the template belongs.")
        elif not check and not check.bugs and given.text is None and not check.may_lack_template:
            why = next(iter(check.doubts), check.summary)
            report.observations.append(f"The prompt's ids could not be confirmed. {why}")
        return check

    def _prompt(self) -> tuple[int, ...]:
        """Those of the ids that the loop did not write."""
        text, model = self.text, self.side.model
        prompt = text[: self.measured.prompt_length]
        begins_loop = self._first == len(prompt) - 1 and (len(self.file.values) > 1 or len(text) > len(prompt))
        if self.file.prompt_length or begins_loop or (self.given.text is not None and prompt == self.given.ids):
            return prompt
        # It ends at the first row or with the text. A space there is the prompt's unless the model would write it.
        ends = text[: self._first + 1], text
        for prompt in dict.fromkeys(each for each in ends if ends_in_lone_space(model.tokenizer, each)):
            before = model.distribution(prompt[:-1])
            if before.likeliest != prompt[-1] and before.probs[prompt[-1]] < _LIKELY:
                return prompt
            self.measured.observations.append(
                f"The space at position {len(prompt) - 1} is taken to be the model's own, as it gives a space "
                f"{percent(before.probs[prompt[-1]])} there. If it is your prompt's, give the prompt."
            )
        is_written = 0 < self._first < len(text) - 1 and surprise(self.file, text[self._first + 1 :]) < 0
        prompt = ends[0] if is_written and not self.given.chat else text
        return prompt[:-1] if ends_in_lone_space(model.tokenizer, prompt) else prompt
