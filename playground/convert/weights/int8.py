"""8-bit weights in the layout of onnxruntime's MatMulNBits."""

import numpy as np
from numpy.typing import NDArray

from playground.convert.weights.source import Weights

BLOCK = 64
_ZERO = 128
_WEIGHTS_AT_ONCE = 2**22


def mixing_matrix() -> Weights:
    """A Hadamard rotation of one block. Applied to both weights and inputs, it changes no product.

    A block is rounded in steps set by its largest value, and language models have a few features far larger than
    the rest. Mixing spreads each over its block, which more than halves the error.
    """
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < BLOCK:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / np.float32(BLOCK**0.5)


def quantise(matrix: Weights, *, mixed: bool) -> tuple[NDArray[np.uint8], Weights]:
    """Round a matrix [outputs, inputs] to codes [outputs, blocks, BLOCK] and scales [outputs, blocks].

    A weight is (code - 128) * scale. With `mixed`, each block is first rotated by `mixing_matrix`.
    """
    rows, columns = matrix.shape
    codes = np.empty((rows, -(-columns // BLOCK), BLOCK), np.uint8)
    scales = np.empty(codes.shape[:2], np.float32)
    step = max(1, _WEIGHTS_AT_ONCE // codes[0].size)
    for start in range(0, rows, step):
        part = slice(start, start + step)
        flat = np.pad(matrix[part], ((0, 0), (0, -columns % BLOCK))).reshape(-1, BLOCK)
        blocks = (flat @ mixing_matrix() if mixed else flat).reshape(codes[part].shape)
        scales[part] = np.abs(blocks).max(axis=-1) / 127
        codes[part] = np.rint(blocks / np.where(scales[part] > 0, scales[part], 1)[..., None]) + _ZERO
    return codes, scales
