"""Reading texts that are already known through a model: one in chunks, or many in as few passes as it allows.

A `BatchReader` is asked again and again as the texts grow. It knows a text by its ids alone: one that is a token longer
than a text of the last call takes a decode step, and any other is a new prompt. So equal texts share a row, texts may
branch or end at any call, and a caller keeps no account of rows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Protocol, cast

import numpy as np

from playground.convert.names import LOGITS
from playground.lazy import lazy
from playground.models.model import Model, ModelContext, NoCandidatesError
from playground.models.runtime.context import Context
from playground.models.runtime.kv_cache import InPlaceKVCache, in_whole_blocks
from playground.models.runtime.session import Array
from playground.sampling.distribution import Distribution
from playground.sampling.maths import Floats, Ids

#: Positions in one model call while scoring, and so the most whose full logits are held at once.
CHUNK = 64
Text = tuple[int, ...]
#: What a model says after a text: its logits, a server's answer, or why a server cannot show that position.
Row = Floats | Distribution | NoCandidatesError
Rows = Mapping[Text, Row]


def common_length(first: Sequence[int] | Ids, second: Sequence[int] | Ids) -> int:
    """How many tokens two sequences share at their start."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(differences[0]) if len(differences) else length


def common_characters(first: str, second: str) -> int:
    return common_length(list(map(ord, first)), list(map(ord, second)))


def logits_by_position(model: Model, ids: list[int], first: int, size: int = CHUNK) -> Iterator[Floats]:
    """Yield the logits after `ids[first]`, after `ids[first + 1]` and so on.

    The ids already in the list are prefilled `size` at a time. The caller may append a token between two yields, and
    that token is then decoded through the KV cache.
    """
    context = model.start()
    if first:
        context.feed(ids[:first])
    while True:
        yield from context.feed(ids[context.length : context.length + size], all_logits=True).logits[0]


class BatchReader(Protocol):
    def read(self, texts: Collection[Text]) -> Rows:
        """`texts` holds each text once."""


class PromptReader:
    """It keeps the last prompt's KV state, so a start that prompts share, such as a system prompt, is read once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._last: tuple[Text, Floats] | None = None

    @lazy
    def context(self) -> ModelContext:
        return self.model.start()

    def read(self, prompt: Text) -> Floats:
        """The logits after the prompt, which `context` then holds."""
        if self._last is None or self._last[0] != prompt:
            self._last, shared = None, 0
            if self.context.length:
                # Dynamic quantisation gives other logits if a prompt is cut into other passes.
                if not self.model.capabilities.quantises_dynamically:
                    shared = common_length(self.context.ids[0], prompt[:-1])
                self.context.truncate(shared)
            self._last = prompt, self.context.feed(list(prompt[shared:])).logits[0, -1]
        return self._last[1]


class ServerReader:
    """A request for each text. The server keeps the KV state."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def read(self, texts: Collection[Text]) -> Rows:
        return {text: self._row(text) for text in texts}

    def _row(self, text: Text) -> Row:
        try:
            return self._model.distribution(list(text))
        except NoCandidatesError as error:
            return error


class ContextReader:
    """For any local model. The texts that grow from one prompt are equally long, so they are the rows of a context."""

    def __init__(self, prompts: PromptReader) -> None:
        self._prompts = prompts
        #: For each text of the last call: its context, its row, and how many rows that context has.
        self._places: dict[Text, tuple[ModelContext, int, int]] = {}

    def read(self, texts: Collection[Text]) -> Rows:
        before, self._places = self._places, {}
        found: dict[Text, Row] = {}
        growing: dict[int, list[Text]] = defaultdict(list)
        for text in texts:
            if text[:-1] in before:
                growing[id(before[text[:-1]][0])].append(text)
            else:
                found[text] = self._prompts.read(text)
                self._places[text] = self._prompts.context.copy(), 0, 1
        for group in growing.values():
            context, _, held = before[group[0][:-1]]
            size = context.batch_size(len(group[0]))
            batches = [group[start : start + size] for start in range(0, len(group), size)]
            for batch, own in zip(batches, [context, *(context.copy() for _ in batches[1:])], strict=True):
                if (rows := [before[text[:-1]][1] for text in batch]) != list(range(held)):
                    own.select(rows)
                found.update(zip(batch, own.feed([text[-1:] for text in batch]).logits[:, -1], strict=True))
                self._places.update((text, (own, row, len(batch))) for row, text in enumerate(batch))
        return found


def ragged_row_bytes(model: Model, length: int) -> int | None:
    """The KV state of a row of this length. None if the model cannot run such rows in a `RaggedReader`."""
    if not (model.capabilities.takes_ragged_batch and model.can("graph")):
        return None
    graph = model.decoder.later
    if not isinstance(model.decoder.new_kv_cache(), InPlaceKVCache) or length > (graph.long_rope_after or length):
        return None
    return in_whole_blocks(length) * graph.kv_bytes_per_token


class RaggedReader:
    """For a graph that takes a length for each row: all the texts take one step together, whatever their prompts."""

    def __init__(self, prompts: PromptReader, rows: int, length: int) -> None:
        """They stay in one KV buffer, which has room for `rows` texts of up to `length` tokens."""
        self._prompts, self._model = prompts, prompts.model
        self._runner = cast(InPlaceKVCache, self._model.decoder.new_kv_cache())
        self._buffer = np.zeros(self._runner.buffer_shape(rows, length), self._runner.dtype)
        self._model.queue.reserve(self, self._buffer.nbytes)
        self._rows: dict[Text, int] = {}

    def read(self, texts: Collection[Text]) -> Rows:
        growing = self._arranged([text for text in texts if text[:-1] in self._rows])
        found: dict[Text, Row] = {}
        if growing:
            found.update(zip(growing, self._step(growing), strict=True))
        for text in texts:
            if text not in found:
                found[text] = self._prompts.read(text)
                kv_cache = cast(InPlaceKVCache, cast(Context, self._prompts.context).kv_cache)
                kv_cache.copy_into(self._buffer[:, len(found) - 1 : len(found)])
        self._rows = {text: row for row, text in enumerate(found)}
        return found

    def _step(self, texts: list[Text]) -> Array:
        """Add each text's last token to its row. Returns their logits, [rows, vocab]."""
        lengths, tokens = np.array([(len(text), text[-1]) for text in texts]).T
        with self._model.queue.hold():
            (logits,) = self._runner.step_ragged(self._buffer[:, : len(texts)], lengths, tokens, lengths - 1, (LOGITS,))
        return logits[:, -1]

    def _arranged(self, texts: list[Text]) -> list[Text]:
        """The texts in the order of their rows. Each stays where it grew if it can, and otherwise fills a gap."""
        placed: dict[int, Text] = {}
        moving = []
        for text in texts:
            row = self._rows[text[:-1]]
            if row < len(texts) and row not in placed:
                placed[row] = text
            else:
                moving.append((row, text))
        gaps = [row for row in range(len(texts)) if row not in placed]
        for gap, (row, text) in zip(gaps, moving, strict=True):
            self._buffer[:, gap, :, : len(text) - 1] = self._buffer[:, row, :, : len(text) - 1]
            placed[gap] = text
        return [placed[row] for row in range(len(texts))]
