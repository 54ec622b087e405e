"""`watch`: a stand-in for a Python decode loop's session, which checks its calls."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from playground.diagnosis.loops.calls import read_call, read_graph
from playground.diagnosis.loops.digests import CacheLayout
from playground.diagnosis.loops.report import LoopReport
from playground.diagnosis.loops.tracker import Tracker
from playground.diagnosis.prompts.tokenizer_objects import as_tokenizer
from playground.errors import PlaygroundError
from playground.models.catalogue import UnreadableModelError
from playground.models.runtime.graph import Graph

_UNSEEN = ("run_with_iobinding", "run_with_ortvaluevector", "run_async")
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
    """Stand in for an onnxruntime InferenceSession, and check every call against the calls before it.

    Use the result in the session's place, run your loop, and print its `report()`. No result is changed.

    With `tokenizer` (a folder, a file, a repo id, a loaded model or a Hugging Face tokenizer), the prompt is checked
    too. `chat=True` says that it should be in the chat template, and `prompt` is the text that it should spell.
    `forces_tokens=False` says that the loop chooses every token after the prompt's call from the logits. Without
    that, a bug that makes the same calls as a loop which forces tokens is reported as a doubt.

    `shared_with` is the watched session whose cache this one continues, if the model is a pair of graphs. `inputs`
    names inputs whose names do not say what they are, as in {"input_ids": "x"}.
    """
    if not all(hasattr(session, name) for name in ("run", "get_inputs", "get_outputs")):
        raise PlaygroundError(f"watch takes an onnxruntime InferenceSession, not {type(session).__name__}.")
    if shared_with is not None:
        if type(shared_with) is not WatchedSession:
            raise PlaygroundError("shared_with takes what watch returned for the other session.")
        if (tokenizer, prompt, chat, forces_tokens) != (None, None, None, True):
            raise PlaygroundError("Give tokenizer, prompt, chat and forces_tokens only for the first session.")
        return WatchedSession(session, shared_with._tracker, shared_with._lock, inputs or {})
    if tokenizer is None and (prompt is not None or chat is not None):
        raise PlaygroundError("Checking the prompt needs a tokenizer. Pass tokenizer=, such as the model's folder.")
    tracker = Tracker(None if tokenizer is None else as_tokenizer(tokenizer, chat), prompt, chat, forces_tokens)
    return WatchedSession(session, tracker, threading.Lock(), inputs or {})


class WatchedSession:
    """An InferenceSession with one more method, `report`."""

    def __init__(self, session: Any, tracker: Tracker, lock: threading.Lock, inputs: Mapping[str, str]) -> None:
        self._session, self._tracker, self._lock = session, tracker, lock
        self._graph: Graph | None = None
        self._output_names = [output.name for output in session.get_outputs()]
        try:
            graph = read_graph(session, inputs)
        except UnreadableModelError as error:
            if inputs:
                raise
            advice = _NAME_INPUTS if error.field == "inputs" else _OTHER_GRAPH
            tracker.results.add_doubt("graph", f"{error.reason} {advice}")
            return
        if graph.slots and not CacheLayout.can_follow(graph.slots):
            tracker.results.add_doubt("graph", f"The graph's cache does not grow with the text. {_OTHER_GRAPH}")
            return
        self._graph = graph
        if graph.slots:
            tracker.layout = CacheLayout(graph.slots)

    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        return self._watched(self._session.run, output_names, input_feed, run_options)

    def run_with_ort_values(self, output_names: Any, input_dict_ort_values: Any, run_options: Any = None) -> Any:
        return self._watched(self._session.run_with_ort_values, output_names, input_dict_ort_values, run_options)

    def report(self) -> LoopReport:
        """The verdict on all the calls so far."""
        with self._lock:
            return self._tracker.report()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Lets `isinstance(session, InferenceSession)` hold."""
        return type(self._session)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_session"), name)
        if name not in _UNSEEN:
            return found

        def unseen(*arguments: Any, **options: Any) -> Any:
            with self._lock:
                self._tracker.calls += 1
                self._tracker.results.add_doubt(
                    name,
                    f"Call {self._tracker.calls} used {name}, whose tensors cannot be seen (IO binding and the like). "
                    "Use `run` while you look for the bug, or save the logits for `logit-playground compare`.",
                )
            return found(*arguments, **options)

        return unseen

    def _watched(self, run: Callable[..., Any], names: Any, feeds: Any, options: Any) -> Any:
        try:
            outputs = run(names, feeds, options)
        except Exception as error:
            self._see(feeds, None, error)
            raise
        self._see(feeds, dict(zip(names or self._output_names, outputs, strict=False)), None)
        return outputs

    def _see(self, feeds: Any, outputs: Mapping[str, Any] | None, failure: Exception | None) -> None:
        tracker = self._tracker
        with self._lock, np.errstate(all="ignore"):
            tracker.calls += 1
            if self._graph is None:
                return
            try:
                tracker.see(read_call(tracker.calls, self._graph, tracker.layout, feeds, outputs))
            except Exception as error:  # Whatever the loop feeds, watching must not be what breaks it.
                if failure is None:
                    tracker.results.add_doubt("unread", f"Call {tracker.calls} could not be checked. {error}")
            if failure is not None:
                tracker.results.add_doubt(
                    "failed", f"Call {tracker.calls} failed: {' '.join(str(failure).split())[:300]}"
                )
                # The loop is about to die, most likely before it asks for a report.
                if (report := tracker.report()).bugs:
                    failure.add_note(f"playground.watch: {report}")
