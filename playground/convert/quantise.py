"""8-bit weights in the layout of onnxruntime's MatMulNBits."""

import numpy as np
from numpy.typing import NDArray

from playground.convert.checkpoint import Weights

BLOCK = 32
_ZERO = 128


def quantise(matrix: Weights) -> tuple[NDArray[np.uint8], Weights]:
    """[out, in] to codes [out, blocks, BLOCK] and scales [out, blocks]: a weight is (code - 128) * scale."""
    blocks = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % BLOCK))).reshape(len(matrix), -1, BLOCK)
    scales = np.maximum(blocks.max(axis=-1), -blocks.min(axis=-1)) / np.float32(127)
    blocks /= np.where(scales > 0, scales, 1)[..., None]
    np.rint(blocks, out=blocks)
    blocks += _ZERO
    return blocks.astype(np.uint8), scales
