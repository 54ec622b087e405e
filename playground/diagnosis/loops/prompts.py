"""The prompts of a watched loop, gathered from its calls and checked when a report is asked for."""

from dataclasses import dataclass, replace
from typing import Any

from playground.diagnosis.loops.history import FedToken
from playground.diagnosis.loops.ledger import Ledger
from playground.diagnosis.loops.prompt_ids import PLAIN_ON_A_CHAT_MODEL, PromptReport, check_prompt_ids
from playground.diagnosis.loops.report import LoopFinding
from playground.errors import PlaygroundError
from playground.models import Tokenizer

#: Later prompts on the same session go unchecked.
MAX_PROMPTS = 256


@dataclass(eq=False)
class _Prompt:
    call: int
    #: What was fed before the first step of a single token.
    ids: list[int]
    #: The tokens of the first steps, which may be the end of the prompt or the start of the output.
    later: list[int]
    is_chunked: bool = False


class WatchedPrompts:
    def __init__(self, tokenizer: Tokenizer, prompt: Any, chat: bool | None) -> None:
        self._tokenizer, self._prompt, self._chat = tokenizer, prompt, chat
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
        if before is None:
            if len(self._prompts) >= MAX_PROMPTS:
                self._is_full = True
                return
            self._prompts.append(_Prompt(call, tokens, []))
            self._by_end[end] = self._prompts[-1]
        elif prompt := self._by_end.pop(before, None):
            if len(tokens) > 1 and prompt.later:
                return
            if len(tokens) > 1 or not prompt.ids:
                prompt.ids, prompt.is_chunked = prompt.ids + tokens, True
            else:
                prompt.later += tokens
            if len(prompt.later) < max(64, len(self.expected or ())):
                self._by_end[end] = prompt

    def conclude(self, ledger: Ledger, notes: list[str]) -> list[LoopFinding]:
        findings: dict[str, LoopFinding] = {}
        # With these bugs, every step looks like a new prompt.
        is_confused = bool(ledger.findings.keys() & {"cache-not-updated", "wrong-axis", "mask-not-extended"})
        # A single token that nothing follows is a warm-up, or a step that lost its past.
        prompts = [prompt for prompt in self._prompts if prompt.ids and len(prompt.ids + prompt.later) > 1]
        written = [prompt for prompt in prompts if prompt.later]
        for prompt in prompts[:1] if is_confused else written or prompts:
            try:
                report = self._check(prompt)
            except PlaygroundError as error:
                ledger.doubt("prompt", f"The prompt of call {prompt.call} could not be checked. {error}")
                continue
            ledger.checked.add("the prompt")
            for finding in report.findings:
                findings.setdefault(finding.cause, replace(finding, call=prompt.call))
            if not report.findings and report.ids != report.expected:
                advice = "playground.check_prompt shows them token by token."
                ledger.doubt("prompt", f"The prompt of call {prompt.call}: {report.summary} {advice}")
            if report.may_lack_template and not notes:
                notes.append(f"{PLAIN_ON_A_CHAT_MODEL} Pass chat=True or chat=False to say which is meant.")
        if self._is_full:
            notes.append(f"Only the first {MAX_PROMPTS} prompts were checked.")
        return list(findings.values())

    def _check(self, prompt: _Prompt) -> PromptReport:
        everything = prompt.ids + prompt.later
        if (
            self.expected
            and everything[: len(self.expected)] == self.expected
            and len(prompt.ids) <= len(self.expected)
        ):
            return check_prompt_ids(self._tokenizer, self.expected, self._prompt, self._chat)
        if len(prompt.ids) == 1:  # Fed a token at a time, so nothing shows where it ends.
            return check_prompt_ids(self._tokenizer, everything[:1], None, False, is_whole=False)
        report = check_prompt_ids(self._tokenizer, prompt.ids, self._prompt, self._chat)
        if report.ids == report.expected or not prompt.later:
            return report
        # Many loops feed the prompt's last token as their first step.
        longer = check_prompt_ids(self._tokenizer, everything[: len(prompt.ids) + 1], self._prompt, self._chat)
        if "trailing-space" in report.pitfalls and not prompt.is_chunked:
            return report
        return longer if len(longer.findings) < len(report.findings) or longer.ids == longer.expected else report
