"""Launches the kernels for those steps of a derivative that array libraries take slowly."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._problem import DType

LARGEST_PRODUCT_ORDER = 32
# For each capacity: the side of a thread's tile, and the matrices in a block.
_PRODUCT_SHAPES = {4: (2, 32), 8: (2, 8), 16: (4, 4), 32: (4, 1)}
_THREADS = 256


class Factor(NamedTuple):
    """A stack of square matrices. Strides count entries."""

    address: int
    matrix_stride: int
    row_stride: int
    column_stride: int
    conjugated: bool


def product(device: Gpu, dtype: DType, batch: int, n: int, x: Factor, y: Factor, z: int) -> None:
    """Fill the contiguous stack at the address `z` with the products of `x` and `y`."""
    capacity = max(4, 1 << (n - 1).bit_length())
    tile, matrices = _PRODUCT_SHAPES[capacity]
    kernel = device.kernel(
        "product", "product", dtype, CAPACITY=capacity, TILE=tile, MATRICES=matrices
    )
    kernel(
        blocks_for(batch, matrices),
        matrices * (capacity // tile) ** 2,
        *map(int, (*x, *y)),
        batch,
        n,
        z,
        shared_bytes=2 * matrices * capacity * (capacity + 1) * dtype.itemsize,
    )


def divided_differences(
    device: Gpu, dtype: DType, batch: int, n: int, operands: list[int], result: int
) -> None:
    """`operands` are the addresses that the kernel names, and `dtype` is that of the function."""
    kernel = device.kernel("divided_differences", "divided_differences", dtype, THREADS=_THREADS)
    entries = batch * n * n
    kernel(blocks_for(entries, _THREADS), _THREADS, *operands, entries, n, result)
