"""Appending temperature, softmax, top-k and argmax to a decoder's graph."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto

from playground.convert.graph import onnx_file
from playground.convert.graph.builder import GraphBuilder
from playground.convert.names import NEXT_TOKEN, TEMPERATURE, TOP_IDS, TOP_PROBS
from playground.errors import PlaygroundError
from playground.sampling.stages.cuts import COLDEST

_OLDEST_OPSET = 11
_PREFIX = "sampling/"


@dataclass(frozen=True)
class Logits:
    """Where a graph's scores for the next token are."""

    name: str
    width: int
    are_probs: bool
    mask: str | None
    """For a graph that is padded on the right: the input that tells where each sequence ends."""


def append_sampling(model: onnx.ModelProto, logits: Logits, top: int, temperature: float) -> None:
    _check(model)
    graph = GraphBuilder(None, model.graph, prefix=_PREFIX)
    scores = graph.op("Cast", _last_row(graph, logits), to=TensorProto.FLOAT)
    if logits.are_probs:
        scores = graph.op("Log", graph.op("Max", scores, graph.constant(np.finfo(np.float32).tiny, np.float32)))
    best, _ = graph.ops("TopK", [scores, graph.constant([top])], [None, TOP_IDS], axis=1)
    gaps = graph.op("Sub", scores, graph.op("Gather", best, graph.constant([0]), axis=1))
    # An input with a default, so a program may change it at each run or leave it out.
    given = graph.constant([temperature], np.float32, name=graph.input(TEMPERATURE, np.float32, [1]))
    # Dividing by COLDEST gives the best token all the probability, as temperature 0 should, and nothing overflows.
    scaled = graph.op("Div", gaps, graph.op("Max", given, graph.constant(COLDEST, np.float32)))
    graph.op("GatherElements", graph.op("Softmax", scaled, axis=1), TOP_IDS, axis=1, name=TOP_PROBS)
    graph.op("ArgMax", scores, axis=1, keepdims=0, name=NEXT_TOKEN)
    graph.output(NEXT_TOKEN, np.int64, ["batch_size"])
    graph.output(TOP_IDS, np.int64, ["batch_size", top])
    graph.output(TOP_PROBS, np.float32, ["batch_size", top])


def is_baked(model: onnx.ModelProto) -> bool:
    return any(node.name.startswith(f"{_PREFIX}ArgMax_") and node.output == [NEXT_TOKEN] for node in model.graph.node)


def _last_row(graph: GraphBuilder, logits: Logits) -> str:
    """The scores at each sequence's last position, as [batch, vocab]."""
    last, width = graph.constant(-1), logits.width
    rows = graph.op("Reshape", logits.name, graph.constant([0, -1, width]))
    if logits.mask is None:
        return graph.op("Gather", rows, last, axis=1)
    counts = graph.op("CumSum", graph.op("Cast", logits.mask, to=TensorProto.INT64), graph.constant(1))
    ends = graph.op("Add", graph.op("Gather", counts, last, axis=1), last)
    index = graph.op("Expand", graph.op("Reshape", ends, graph.constant([-1, 1, 1])), graph.constant([1, 1, width]))
    return graph.op("Reshape", graph.op("GatherElements", rows, index, axis=1), graph.constant([-1, width]))


def _check(model: onnx.ModelProto) -> None:
    opset = max((used.version for used in model.opset_import if used.domain in ("", "ai.onnx")), default=0)
    if opset < _OLDEST_OPSET:
        raise PlaygroundError(f"The graph has opset {opset}. Export it again with opset {_OLDEST_OPSET} or later.")
    names = {name for node in onnx_file.nodes(model) for name in (*node.input, *node.output)}
    if taken := sorted(names & {NEXT_TOKEN, TOP_IDS, TOP_PROBS, TEMPERATURE}):
        raise PlaygroundError(f"The graph already has {', '.join(taken)}. Bake the model that it was made from.")
