"""Comparing two models on a long text, in windows, by the method of llama.cpp's llama-perplexity.

The text is cut into windows that are each read from an empty KV cache. Only a window's second half is scored, so that
every scored token has at least half a window of context.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from playground.diagnosis.compare.comparison import Comparison
from playground.diagnosis.compare.measurements import WORST, ComparedPosition, severity
from playground.diagnosis.compare.prompt import encoding_differences, tokenizing_model
from playground.diagnosis.compare.report import ComparisonReport
from playground.diagnosis.compare.servers import with_real_tokens
from playground.diagnosis.compare.sides import ModelSide
from playground.errors import PlaygroundError
from playground.models import Tokenizer
from playground.sampling.formatting import plural
from playground.sampling.values import Number

DEFAULT_WINDOW = 512
_SMALLEST_WINDOW = 4


class WindowedComparison:
    """Used like a `Comparison`. Candidates are kept only for the worst positions, so the text may be of any length."""

    def __init__(
        self,
        a: ModelSide,
        b: ModelSide,
        text: str,
        window: int | None = None,
        max_windows: int | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        a, b = with_real_tokens(a, b, tokenizer), with_real_tokens(b, a, tokenizer)
        context = min(a.model.context_length, b.model.context_length)
        if window is not None:
            Number(_SMALLEST_WINDOW, context, whole=True).check("window", window)
        if max_windows is not None:
            Number(1, 10**9, whole=True).check("max_windows", max_windows)
        reader = tokenizing_model([a.model, b.model])
        self._sides, self._ids = (a, b), tuple(reader.encode(text))
        if len(self._ids) < _SMALLEST_WINDOW:
            raise PlaygroundError(f"The text has only {plural(len(self._ids), 'token')}. Give a longer one.")
        # If the tokenizer begins every text with a start token, that token replaces the first of each window.
        self._start = self._ids[:1] if self._ids[0] == reader.bos_id else ()
        self._window = min(window or DEFAULT_WINDOW, context, len(self._ids))
        self._scored = range(self._window // 2, self._window - 1)
        self._offsets = range(0, len(self._ids) - self._window + 1, self._window)[:max_windows]
        self._first = self._comparison(0)
        self._faults = encoding_differences([a.model, b.model], text)
        self._worst: list[ComparedPosition] = []
        self.positions = [offset + index for offset in self._offsets for index in self._scored]

    def _comparison(self, offset: int) -> Comparison:
        ids = self._start + self._ids[offset + len(self._start) : offset + self._window]
        return Comparison(*self._sides, ids, only=self._scored)

    def __iter__(self) -> Iterator[ComparedPosition]:
        self._worst = []
        for offset in self._offsets:
            comparison = self._comparison(offset)
            for in_window in comparison:
                at = replace(in_window, index=offset + in_window.index)
                self._worst = sorted([*self._worst, at], key=severity, reverse=True)[:WORST]
                yield replace(at, difference=replace(at.difference, pairs=()))
            self._first.take_caveats(comparison)

    def report(self, positions: Sequence[ComparedPosition]) -> ComparisonReport:
        detailed = {at.index: at for at in self._worst}
        report = self._first.report([detailed.get(at.index, at) for at in positions])
        unread = len(self._ids) - len(self._offsets) * self._window
        note = (
            f"The text has {len(self._ids):,} tokens. It is read in {plural(len(self._offsets), 'window')} of "
            f"{self._window:,}, and the second half of each is scored."
        ) + (f" The last {plural(unread, 'token')} went unread." if unread else "")
        measurements = replace(report.measurements, ids=self._ids, prompt_length=len(self._ids), window=self._window)
        return replace(
            report, measurements=measurements, bugs=[*self._faults, *report.bugs], notes=[note, *report.notes]
        )
