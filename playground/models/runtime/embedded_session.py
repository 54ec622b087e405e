"""An export whose token embeddings are a graph of their own, run with its decoder as if the two were one graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from playground.models.runtime.session import Array, Session, TensorSpec

_POSITIONS = "position_ids"
#: Qwen's multimodal rotary embedding numbers time, height and width apart. For text, the three are the same.
_POSITION_AXES = 3


class EmbeddedSession:
    def __init__(self, embeddings: Session, decoder: Session) -> None:
        self._embeddings, self._decoder = embeddings, decoder
        #: inputs_embeds, and for Gemma also per_layer_inputs.
        self._passed = [name for name in embeddings.outputs if name in decoder.inputs]
        self.runtime, self.provider, self.outputs = decoder.runtime, decoder.provider, decoder.outputs
        inputs = {name: port for name, port in decoder.inputs.items() if name not in self._passed}
        self._repeats_positions = _POSITIONS in inputs and len(inputs[_POSITIONS].shape) == 3
        if self._repeats_positions:
            inputs[_POSITIONS] = replace(inputs[_POSITIONS], shape=inputs[_POSITIONS].shape[1:])
        self.inputs: Mapping[str, TensorSpec] = {**embeddings.inputs, **inputs}

    def run(self, feeds: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        ports = self._decoder.inputs
        embedded = self._embeddings.run({name: feeds[name] for name in self._embeddings.inputs}, self._passed)
        given = {name: values for name, values in feeds.items() if name in ports}
        # The two graphs may be of different precisions.
        given |= {name: np.asarray(each, ports[name].dtype) for name, each in zip(self._passed, embedded, strict=True)}
        if self._repeats_positions:
            axes = ports[_POSITIONS].shape[0]
            given[_POSITIONS] = np.stack([given[_POSITIONS]] * (axes if isinstance(axes, int) else _POSITION_AXES))
        return self._decoder.run(given, names)
