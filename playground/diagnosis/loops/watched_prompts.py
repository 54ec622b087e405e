"""The prompts of a watched loop, gathered from its calls and checked when a report is asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from playground.diagnosis.loops.history import MAX_TOKENS, FedToken
from playground.diagnosis.loops.report import IF_NOT_FORCED, CheckResults
from playground.diagnosis.prompts.check import check_prompt_ids, ends_a_turn
from playground.diagnosis.prompts.padding import unmasked_left_padding
from playground.diagnosis.prompts.report import PLAIN_ON_A_CHAT_MODEL, PromptReport
from playground.diagnosis.report import Finding, listed
from playground.errors import PlaygroundError
from playground.lessons.pitfalls.bugs.kv_cache import CACHE_NOT_UPDATED, MASK_NOT_EXTENDED
from playground.lessons.pitfalls.bugs.model_call import PADDED_POSITION, WRONG_AXIS
from playground.lessons.pitfalls.bugs.prompt import TRAILING_SPACE
from playground.models import Tokenizer
from playground.sampling.formatting import plural

#: Later prompts on the same session go unchecked.
MAX_PROMPTS = 256
#: The prompt may end after any of this many first steps. Later, only where a generation prompt does.
_NEAR_STEPS = 64
_MAX_FAR_ENDS = 8


@dataclass(eq=False)
class _Prompt:
    call: int
    #: What was fed before the first step of a single token.
    ids: list[int]
    #: The tokens of the steps. The first ones may be the end of the prompt or the start of the output.
    later: list[int]
    #: It came in several calls of one size, so the rest may follow a token at a time.
    is_evenly_chunked: bool = False
    #: The steps go on from a cache of `ids`, and do not feed the text again.
    is_cached: bool = False


class WatchedPrompts:
    def __init__(self, tokenizer: Tokenizer, prompt: Any, chat: bool | None, may_force: bool) -> None:
        self._tokenizer, self._prompt, self._chat, self._may_force = tokenizer, prompt, chat, may_force
        if chat:
            tokenizer.encode("a", chat=True)  # Refuses a tokenizer with no template now, and not in the report.
        #: The ids of the prompt that the user named.
        self.expected = None if prompt is None else tokenizer.encode(prompt, bool(chat) or not isinstance(prompt, str))
        self._prompts: list[_Prompt] = []
        self._by_end: dict[FedToken, _Prompt] = {}
        self._is_full = False

    def is_forced(self, before: FedToken) -> bool:
        """Whether the token after this one still belongs to the named prompt."""
        count = before.real_count
        return self.expected is not None and count < len(self.expected) and before.text() == self.expected[:count]

    def see(self, call: int, before: FedToken | None, end: FedToken, tokens: list[int]) -> None:
        if before is None or (before.id is None and not before.real_count):
            if len(self._prompts) >= MAX_PROMPTS:
                self._is_full = True
                return
            self._prompts.append(_Prompt(call, tokens, []))
            self._by_end[end] = self._prompts[-1]
        elif prompt := self._by_end.pop(before, None):
            if len(tokens) > 1 and prompt.later:
                return
            if len(tokens) > 1 or not prompt.ids:
                prompt.is_evenly_chunked = len(prompt.ids) % len(tokens or [0]) == 0
                prompt.ids = prompt.ids + tokens
            else:
                prompt.later += tokens
                prompt.is_cached = end.parent is before
            if len(prompt.ids) + len(prompt.later) < MAX_TOKENS:
                self._by_end[end] = prompt

    def conclude(self, results: CheckResults, notes: list[str]) -> list[Finding]:
        findings: dict[str, Finding] = {}
        # With these bugs, every step looks like a new prompt.
        is_confused = bool(results.bugs.keys() & {CACHE_NOT_UPDATED.id, WRONG_AXIS.id, MASK_NOT_EXTENDED.id})
        # A single token that nothing follows is a warm-up, or a step that lost its past.
        prompts = [prompt for prompt in self._prompts if prompt.ids and len(prompt.ids + prompt.later) > 1]
        written = [prompt for prompt in prompts if prompt.later]
        outputs: list[list[int]] = []
        for prompt in prompts[:1] if is_confused else written or prompts:
            try:
                report = self._check(prompt)
            except PlaygroundError as error:
                results.add_doubt("prompt", f"The prompt of call {prompt.call} could not be checked. {error}")
                continue
            if not report.doubts:
                results.checked.add("the prompt")
            elif self._chat is not None and report.source == "the chat template" and len(prompt.ids) > 1:
                results.add_doubt("prompt", f"The prompt of call {prompt.call}: {report.summary}")
            else:
                results.skip("the prompt", f"see the note on call {prompt.call}")
                notes.append(f"The prompt of call {prompt.call}: {report.summary}")
            outputs.append((prompt.ids + prompt.later)[len(report.ids) :])
            is_completed = len(report.ids) > len(prompt.ids) and not report.bugs
            if is_completed and (mistake := self._mistake_at_pause(prompt, report)):
                results.add_doubt(
                    "pause",
                    f"The prompt of call {prompt.call} is right only with the tokens that were then fed one at a time. "
                    f"If the model wrote those, it is {mistake.id}: {mistake.cause} {IF_NOT_FORCED}",
                )
            elif is_completed and not self.expected:
                notes.append(
                    "Tokens that were fed one at a time were taken to be the end of the prompt. If the model wrote "
                    "them, the prompt is cut short: give its ids to playground.check_prompt."
                )
            for finding in (*_unmasked_padding(prompt, report), *report.bugs):
                findings.setdefault(finding.cause, replace(finding, call=prompt.call))
            if not report.bugs and not report.doubts and report.ids != report.expected:
                advice = "playground.check_prompt shows them token by token."
                results.add_doubt("prompt", f"The prompt of call {prompt.call}: {report.summary} {advice}")
            if report.may_lack_template:
                notes.append(f"{PLAIN_ON_A_CHAT_MODEL} Pass chat=True or chat=False to say which is meant.")
        if (end := self._tokenizer.eos_id) is not None and any(end in output[:-1] for output in outputs):
            label = self._tokenizer.label(end)
            notes.append(f"A sequence went on after the end token {label}. If it should stop there, see missed-eos.")
        if self._is_full:
            notes.append(f"Only the first {MAX_PROMPTS} prompts were checked.")
        return list(findings.values())

    def _check(self, prompt: _Prompt) -> PromptReport:
        """Many loops feed the prompt's last tokens one at a time, so those of the first steps may complete it."""
        everything = prompt.ids + prompt.later
        report = self._check_ids(prompt.ids)
        if report.ids == report.expected and len(prompt.ids) > 1:
            return report
        if not (self._may_force or prompt.is_evenly_chunked or len(prompt.ids) == 1):
            return report
        if (
            self.expected
            and everything[: len(self.expected)] == self.expected
            and len(prompt.ids) <= len(self.expected)
        ):
            return self._check_ids(self.expected)
        for end in self._possible_ends(prompt) if len(prompt.ids) > 1 else ():
            longer = self._check_ids(everything[:end])
            if longer.ids == longer.expected:
                return longer
        if len(prompt.ids) == 1:  # Fed a token at a time, so nothing shows where it ends.
            return check_prompt_ids(self._tokenizer, everything, self._prompt, self._chat, is_whole=False)
        # A mistake at its start must not bring a charge against an end that the first step completes.
        longer = self._check_ids(everything[: len(prompt.ids) + 1])
        return longer if 0 < len(longer.bugs) < len(report.bugs) else report

    def _possible_ends(self, prompt: _Prompt) -> Iterator[int]:
        everything = prompt.ids + prompt.later
        ends = range(len(prompt.ids) + 1, len(everything) + 1)
        yield from ends[:_NEAR_STEPS]
        if self._tokenizer.has_chat_template:
            last = self._tokenizer.encode("a", chat=True)[-2:]
            yield from islice((end for end in ends[_NEAR_STEPS:] if everything[end - 2 : end] == last), _MAX_FAR_ENDS)

    def _mistake_at_pause(self, prompt: _Prompt, completed: PromptReport) -> Finding | None:
        """The mistake that the prompt has if the model wrote the steps that complete it, where that is plausible."""
        if len(prompt.ids) == 1 or prompt.is_evenly_chunked:
            return None
        report = self._check_ids(prompt.ids)
        is_far = len(completed.ids) - len(prompt.ids) > _NEAR_STEPS
        # A model writes the generation prompt itself, so naming the prompt's text does not settle that one.
        is_plausible = ends_a_turn(self._tokenizer, prompt.ids) or (
            not self.expected and (is_far or TRAILING_SPACE.id in report.pitfalls)
        )
        return report.bugs[0] if is_plausible and report.bugs else None

    def _check_ids(self, ids: list[int]) -> PromptReport:
        return check_prompt_ids(self._tokenizer, ids, self._prompt, self._chat)


def _unmasked_padding(prompt: _Prompt, report: PromptReport) -> Iterator[Finding]:
    """Padding that a mask hides is not among a prompt's ids here."""
    left, right = report.padding
    if left:
        yield unmasked_left_padding(report.ids, left)
    if right and prompt.is_cached:
        cause = f"The prompt ends in {plural(right, 'padding token')} that no mask hides, so the model continues those."
        yield Finding.of(PADDED_POSITION.id, cause, listed(report.ids), listed(report.ids[:-right]))
