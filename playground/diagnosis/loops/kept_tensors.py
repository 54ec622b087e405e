"""One copy of each large tensor that a loop feeds again and again, such as an encoder's output."""

from playground.errors import PlaygroundError
from playground.models.runtime.session import Array

_MAX_BYTES = 2**31
#: A tensor of floats is recognised by about this many of its values.
_SAMPLED = 512


class KeptTensors:
    def __init__(self) -> None:
        self._kept: dict[object, Array] = {}
        self._bytes = 0

    def copy_of(self, tensor: Array) -> Array:
        """Equal tensors give one object."""
        step = (tensor.size // _SAMPLED) | 1 if tensor.dtype.kind == "f" else 1
        key = tensor.shape, tensor.dtype, tensor.flat[::step].tobytes()
        if key not in self._kept:
            if self._bytes + tensor.nbytes > _MAX_BYTES:
                raise PlaygroundError(f"The sources so far fill the {_MAX_BYTES >> 30} GB that are kept. Watch fewer.")
            self._bytes += tensor.nbytes
            self._kept[key] = tensor.copy()
        return self._kept[key]
