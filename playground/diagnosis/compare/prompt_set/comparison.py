"""Running a prompt set on two models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from playground.decoding.batch import BatchLimit, BatchRun, Workload
from playground.decoding.prompt import Prepare, prepare_prompt
from playground.decoding.prompt_sets.cases import PromptSet
from playground.decoding.prompt_sets.expect import Expectations
from playground.decoding.prompt_sets.records import lines_from
from playground.decoding.prompt_sets.running import NEW_TOKENS, naming_the_line, workload_for
from playground.decoding.samples import SampleWriter
from playground.decoding.step import sampler_for
from playground.diagnosis.compare.copies import compare_copies
from playground.diagnosis.compare.prompt import encoding_differences
from playground.diagnosis.compare.prompt_set.case import CaseJob
from playground.diagnosis.compare.prompt_set.report import PromptSetReport
from playground.diagnosis.compare.prompt_set.results import CaseResult
from playground.diagnosis.compare.sides import SAME_MODEL, ModelSide, model_faults, model_warnings
from playground.diagnosis.compare.vocabulary import shared_width, with_real_tokens
from playground.diagnosis.report import Finding
from playground.errors import PlaygroundError
from playground.models import Conversation, Model, Tokenizer
from playground.sampling import Settings
from playground.sampling.formatting import plural

_GREEDY = Settings(strategy="greedy")


class PromptSetComparison:
    """A request that has been checked. The models run as it is iterated over.

    Each side encodes the prompts itself, as it would in use. `tokenizer` serves a server that gives no token ids.
    """

    def __init__(
        self,
        a: ModelSide,
        b: ModelSide,
        prompt_set: PromptSet,
        new_tokens: int,
        tokenizer: Tokenizer | None = None,
        prepare: Prepare = prepare_prompt,
        limit: BatchLimit | None = None,
    ) -> None:
        self.title = f"Comparing on {plural(len(prompt_set.cases), 'prompt')}"
        self._new_tokens = int(NEW_TOKENS.check("max_new_tokens", new_tokens))
        self._prompt_set, self._limit = prompt_set, limit
        self._sides = a, b = _with_tokens(a, b, tokenizer), _with_tokens(b, a, tokenizer)
        self._why_no_kl = _why_no_kl(a, b)
        self._notes = [] if self._why_no_kl else shared_width(a, b, None)[1]
        self._expectations = Expectations(prompt_set)
        self._workloads = [self._workload(a, prepare, 1), self._workload(b, prepare, 2)]
        self._findings = list(self._other_prompts())
        #: Whether and how the weights differ, if the sides are two copies of one model.
        self._copies: tuple[bool, list[str]] = False, []
        self._results: dict[int, CaseResult] = {}
        self._not_finite: dict[str, list[int]] = {}

    @property
    def finished(self) -> int:
        return len(self._results)

    def _workload(self, side: ModelSide, prepare: Prepare, texts: int) -> Workload:
        try:
            return workload_for(side.model, self._prompt_set, [_GREEDY], prepare, texts)
        except PlaygroundError as error:
            raise PlaygroundError(f"{side.name} cannot read every prompt. {error}") from None

    def _other_prompts(self) -> Iterator[str]:
        """It is no fault here if B makes other ids of a prompt, since the replies show what comes of it."""
        if self._why_no_kl:
            return
        encoded = zip(self._prompt_set.cases, *(workload.prompts for workload in self._workloads), strict=True)
        if others := [case for case, mine, theirs in encoded if mine.ids != theirs.ids]:
            prompt, models = others[0].prompt, [side.model for side in self._sides]
            how = encoding_differences(models, prompt) if isinstance(prompt, str | Conversation) else ()
            yield " ".join(
                [
                    f"{lines_from(others[0].line, len(others))}: B makes other ids of the prompt than A does.",
                    *(each.symptom for each in how),
                    "Each side reads its own, so the figures include that difference.",
                ]
            )

    def __iter__(self) -> Iterator[float]:
        run = BatchRun(self._workloads, self._jobs, 1, self._new_tokens, self._limit)
        for jobs in naming_the_line(run, self._prompt_set):
            for job in jobs:
                if job.is_done:
                    case = self._prompt_set.cases[job.index]
                    self._results[job.index] = job.result(case, self._expectations)
                    for letter in job.not_finite:
                        self._not_finite.setdefault(letter, []).append(case.line)
            yield run.fraction
        differ = any(each.differs for each in self._results.values())
        self._copies = compare_copies(self._sides[0].model, self._sides[1].model, differ)

    def _jobs(self, case: int, models: Sequence[Model]) -> list[CaseJob]:
        a, b = (
            SampleWriter(model, workload.prompts[case].ids, sampler_for(model, _GREEDY), self._new_tokens)
            for model, workload in zip(models, self._workloads, strict=True)
        )
        return [CaseJob(case, a, b, share_ids=not self._why_no_kl)]

    def _logit_faults(self) -> Iterator[Finding]:
        for letter, lines in sorted(self._not_finite.items()):
            where = f"{plural(len(lines), 'case')}, first at line {min(lines)}"
            yield Finding(f"{letter} has NaN or +inf, or allows no token, in {where}.")

    def result(self, stopped: str | None = None) -> PromptSetReport | None:
        if not self._results:
            return None
        a, b = self._sides
        notes = [*self._prompt_set.notes, *self._prompt_set.notes_on(self._workloads[0].prompts), *self._notes]
        if a.model is b.model:
            notes.append(SAME_MODEL)
        return PromptSetReport(
            a=a.name,
            b=b.name,
            results=[result for _, result in sorted(self._results.items())],
            total=len(self._prompt_set.cases),
            max_new_tokens=self._new_tokens,
            stopped=stopped if self.finished < len(self._prompt_set.cases) else None,
            why_no_kl=self._why_no_kl,
            bugs=[*model_faults(a, b), *self._logit_faults()],
            observations=[*self._findings, *self._copies[1], *model_warnings(a, b)],
            copies_differ=self._copies[0],
            untested=["other prompts", "sampled replies", f"any token after a reply's first {self._new_tokens:,}"],
            notes=notes,
        )


def _with_tokens(side: ModelSide, other: ModelSide, given: Tokenizer | None) -> ModelSide:
    """A graph with no tokenizer borrows the other side's. A server does not, since it may run any model."""
    if given and not side.model.can("token_ids"):
        return with_real_tokens(side, other, given)
    own, theirs = side.model.tokenizer, other.model.tokenizer
    if not own.is_ids_only or theirs.is_ids_only or own.mismatch(theirs) or not other.model.can("token_ids"):
        return side
    model = side.model.with_tokenizer(theirs)
    model.eos_ids = model.eos_ids or other.model.eos_ids
    return replace(side, model=model)


def _why_no_kl(a: ModelSide, b: ModelSide) -> str | None:
    """Why the sides' distributions cannot be compared, if they cannot."""
    for side in (a, b):
        if not side.model.can("token_ids"):
            return f"{side.name} gives no token ids, and no tokenizer was named for it."
    if reason := a.model.tokenizer.mismatch(b.model.tokenizer, max(a.width, b.width)):
        return f"The two have different tokenizers: {reason}."
    return None
