"""`watch`: a stand-in for a Python decode loop's session, which records its calls and reports on them."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from playground.diagnosis.loops.binding import WatchedBinding
from playground.diagnosis.loops.calls import Call, CallReader, UsersSession, after_run, read_graph
from playground.diagnosis.loops.encoder_calls import EncoderCall, is_encoder
from playground.diagnosis.loops.examination import Examination
from playground.diagnosis.loops.loop_spec import LoopSpec, as_prompts
from playground.diagnosis.loops.report import LoopReport, Outcome
from playground.diagnosis.loops.sketches import CacheLayout
from playground.diagnosis.prompts.check import as_tokenizer
from playground.errors import PlaygroundError
from playground.models.catalogue import UnreadableModelError
from playground.models.runtime.graph import Graph
from playground.models.runtime.session import plain_cause

#: Later calls are only counted. A report runs each recorded call again, and needs about 80 bytes for each token of it.
_MAX_CALLS, _MAX_TOKENS = 2_048, 2**24
#: A loop that outlives its errors gets a report with only this many, since each runs all the calls again.
_MAX_ERROR_NOTES = 8
_Kept = TypeVar("_Kept", Call, EncoderCall)
_UNSEEN = ("run_with_ortvaluevector", "run_async")
_NAME_INPUTS = "If only their names are unusual, pass inputs={'input_ids': NAME, 'attention_mask': NAME}."
_OTHER_GRAPH = (
    "`watch` cannot follow such a graph. To check the loop, save its logits and those of a program that you trust, and "
    "give both files to `logit-playground compare`."
)


def watch(
    session: Any,
    tokenizer: Any = None,
    *,
    prompt: Any = None,
    chat: bool | None = None,
    forces_tokens: bool = True,
    shared_with: "WatchedSession | None" = None,
    inputs: Mapping[str, str] | None = None,
) -> "WatchedSession":
    """Stand in for an onnxruntime InferenceSession, and check a decode loop's calls against those of a right loop.

    Use the result in the session's place, run your loop, and print its `report()`. No result is changed.

    With `tokenizer` (a folder, a file, a repo id, a loaded model or a Hugging Face tokenizer), the prompt is checked
    too. `chat=True` says that it should be in the chat template, and `prompt` is the text or messages that it should
    spell, or a list of those if the loop runs several.
    `forces_tokens=False` says that the loop chooses every token after the prompt's call from the logits. That
    settles the few faults whose calls a loop that forces tokens could make too, which are otherwise doubts.

    `shared_with` is a watched session of the same model: its encoder, or the graph whose cache this one continues. For
    an encoder, `prompt` is its source: text, or audio. `inputs` names inputs whose names do not say what they are, as
    in {"input_ids": "x"}.
    """
    if not all(hasattr(session, name) for name in ("run", "get_inputs", "get_outputs")):
        raise PlaygroundError(f"watch takes an onnxruntime InferenceSession, not {type(session).__name__}.")
    if shared_with is not None:
        if type(shared_with) is not WatchedSession:
            raise PlaygroundError("shared_with takes what watch returned for the other session.")
        if (tokenizer, prompt, chat, forces_tokens) != (None, None, None, True):
            raise PlaygroundError("Give tokenizer, prompt, chat and forces_tokens only for the first session.")
        return WatchedSession(session, shared_with._recording, inputs or {})
    if tokenizer is None and (prompt is not None or chat is not None):
        raise PlaygroundError("Checking the prompt needs a tokenizer. Pass tokenizer=, such as the model's folder.")
    tokenizer = None if tokenizer is None else as_tokenizer(tokenizer, chat)
    spec = LoopSpec(tokenizer, as_prompts(prompt), chat, forces_tokens)
    if spec.tokenizer and chat:
        spec.tokenizer.encode("a", chat=True)  # Refuses a tokenizer with no template now, and not in the report.
    if spec.tokenizer and not spec.tokenizer.decoder_start and not is_encoder(UsersSession(session)):
        _ = spec.prompts  # Likewise a prompt that cannot be encoded.
    return WatchedSession(session, _Recording(spec), inputs or {})


class _Recording:
    """The calls of all the sessions that share one report."""

    def __init__(self, spec: LoopSpec) -> None:
        self.spec = spec
        self.calls: list[Call] = []
        self.encoded: list[EncoderCall] = []
        self.reader = CallReader()
        self.doubts: dict[str, str] = {}
        self.max_calls = _MAX_CALLS
        self._count = self._tokens = 0
        self._lock = threading.Lock()

    def next_number(self) -> int:
        with self._lock:
            self._count += 1
            return self._count

    def add(self, call: Call) -> None:
        self.calls.append(call)
        self._tokens += call.ids.size + len(call.ids) * call.cached
        if self._tokens > _MAX_TOKENS:
            self.max_calls = call.number

    def report(self) -> LoopReport:
        count, outcome = self._count, Outcome(doubts=dict(self.doubts))
        if count > self.max_calls:
            outcome.add_doubt("long", f"Only the first {self.max_calls:,} calls were checked. Watch a shorter run.")
        with np.errstate(all="ignore"):
            Examination(list(self.calls), list(self.encoded), self.reader.layout, self.spec, outcome).run()
        return outcome.report(count, has_tokenizer=self.spec.tokenizer is not None)


class WatchedSession:
    """An InferenceSession with one more method, `report`."""

    def __init__(self, session: Any, recording: _Recording, inputs: Mapping[str, str]) -> None:
        self._session, self._recording = session, recording
        self._graph: Graph | None = None
        self._output_names = [output.name for output in session.get_outputs()]
        users = UsersSession(session)
        self._encoder = users if is_encoder(users) else None
        if self._encoder:
            return
        try:
            graph = read_graph(users, inputs)
        except UnreadableModelError as error:
            if inputs:
                raise
            recording.doubts["graph"] = f"{error.reason} {_NAME_INPUTS if error.field == 'inputs' else _OTHER_GRAPH}"
            return
        if any(slot.time_axis is None for slot in graph.slots):
            recording.doubts["graph"] = f"The graph's cache does not grow with the text. {_OTHER_GRAPH}"
            return
        self._graph = graph
        if graph.slots:
            recording.reader.layout = CacheLayout(graph.slots)

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        return self._run(self._session.run, output_names, input_feed, run_options)

    def run_with_ort_values(self, output_names: Any, input_dict_ort_values: Any, run_options: Any = None) -> Any:
        return self._run(self._session.run_with_ort_values, output_names, input_dict_ort_values, run_options)

    def io_binding(self) -> WatchedBinding:
        return WatchedBinding(self._session.io_binding())

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
        if isinstance(iobinding, WatchedBinding):
            run = self._session.run_with_iobinding
            self._watched(lambda: run(iobinding.real, run_options), iobinding.feeds, lambda _: iobinding.outputs())
        else:
            self._miss("an IO binding that the watched session did not make", "Get it from that session's io_binding()")
            self._session.run_with_iobinding(iobinding, run_options)

    def report(self) -> LoopReport:
        """The verdict on all the calls so far. It runs them again, so it takes about as long as they did."""
        return self._recording.report()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Lets `isinstance(session, InferenceSession)` hold."""
        return type(self._session)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_session"), name)
        if name not in _UNSEEN:
            return found

        def unseen(*arguments: Any, **options: Any) -> Any:
            self._miss(name, "Use `run` while you look for the bug")
            return found(*arguments, **options)

        return unseen

    def _miss(self, way: str, advice: str) -> None:
        number = self._recording.next_number()
        self._recording.doubts.setdefault(way, f"Call {number} used {way}, whose tensors cannot be seen. {advice}.")

    def _run(self, run: Callable[..., Any], names: Any, feeds: Any, options: Any) -> Any:
        def by_name(outputs: Any) -> dict[str, Any]:
            return dict(zip(names or self._output_names, outputs, strict=False))

        return self._watched(lambda: run(names, feeds, options), lambda: feeds, by_name)

    def _watched(self, run: Callable[[], Any], feeds: Callable[[], Any], by_name: Callable[[Any], Any]) -> Any:
        recording, reader, number = self._recording, self._recording.reader, self._recording.next_number()
        if number > recording.max_calls:
            return run()
        if encoder := self._encoder:
            outputs = run()
            if done := self._read(number, lambda: reader.encoder_call(number, encoder, feeds(), by_name(outputs))):
                recording.encoded.append(done)
            return outputs
        if (graph := self._graph) is None:
            return run()
        begun = self._read(number, lambda: reader.before_run(number, graph, feeds()))
        try:
            outputs = run()
        except Exception as error:
            if begun:
                recording.add(replace(begun, error=plain_cause(error)))
                # The loop is about to die, most likely before it asks for a report.
                errors = sum(call.error is not None for call in recording.calls)
                if errors <= _MAX_ERROR_NOTES and (report := recording.report()).bugs:
                    error.add_note(f"playground.watch: {report}")
            raise
        if begun and (call := self._read(number, lambda: after_run(begun, reader.layout, by_name(outputs)))):
            recording.add(call)
        return outputs

    def _read(self, number: int, read: Callable[[], _Kept]) -> _Kept | None:
        try:
            with np.errstate(all="ignore"):
                return read()
        except Exception as error:  # Whatever the loop feeds, watching must not be what breaks it.
            reason = f"It lacks the input {error}." if isinstance(error, KeyError) else error
            self._recording.doubts.setdefault("unread", f"Call {number} could not be checked. {reason}")
            return None
