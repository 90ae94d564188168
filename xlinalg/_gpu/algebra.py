"""Launches the kernels for those steps of a derivative that array libraries take slowly.

Arrays are given by address. All but the factors are contiguous.
"""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._problem import DType

LARGEST_ORDER = 32
# For each capacity: the side of a thread's tile, and the matrices in a block.
_SHAPES = {4: (2, 32), 8: (2, 8), 16: (4, 4), 32: (4, 1)}


class Factor(NamedTuple):
    """A stack of square matrices. Strides count entries."""

    address: int
    matrix_stride: int
    row_stride: int
    column_stride: int
    conjugated: int


class Pair(NamedTuple):
    x: Factor
    y: Factor
    dtype: DType
    batch: int
    n: int


def product(device: Gpu, pair: Pair, result: int) -> None:
    _launch(device, "product", pair, 2, 0, result)


def function_gradient(device: Gpu, pair: Pair, *arguments: int) -> None:
    """The pair is the eigenvectors and the cotangent. `arguments` are the kernel's after `n`."""
    _launch(device, "function_gradient", pair, 3, 4, *arguments)


def _launch(
    device: Gpu, name: str, pair: Pair, buffers: int, vectors: int, *arguments: int
) -> None:
    x, y, dtype, batch, n = pair
    capacity = max(4, 1 << (n - 1).bit_length())
    tile, matrices = _SHAPES[capacity]
    kernel = device.kernel(name, name, dtype, CAPACITY=capacity, TILE=tile, MATRICES=matrices)
    scalars = matrices * capacity * (buffers * (capacity + 1) + vectors)
    kernel(
        blocks_for(batch, matrices),
        matrices * (capacity // tile) ** 2,
        *(*x, *y, batch, n, *arguments),
        shared_bytes=scalars * dtype.itemsize,
    )
