"""Launches the kernels for those steps of `funmh` and derivatives that array libraries take slowly.

Arrays are given by address. All but the factors are contiguous.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._gpu.product import product_shape
from xlinalg._problem import DType

LARGEST_ORDER = 32
# For each capacity: the side of a thread's tile, and the matrices in a block.
_SHAPES = {4: (2, 32), 8: (2, 8), 16: (4, 4), 32: (4, 1)}


class Factor(NamedTuple):
    """A stack of matrices. Strides count entries."""

    address: int
    matrix_stride: int
    row_stride: int
    column_stride: int
    conjugated: int


class Operands(NamedTuple):
    factors: Sequence[Factor]
    dtype: DType
    batch: int
    n: int


def product(device: Gpu, operands: Operands, result: int) -> None:
    _launch(device, "product", operands, 2, 0, result)


def tiled_product(device: Gpu, operands: Operands, depth: int, columns: int, result: int) -> None:
    """For factors of any size, n x depth and depth x columns."""
    factors, dtype, batch, rows = operands
    shape = product_shape(device.facts, dtype, batch, rows, columns)
    name = "tiled_product"
    device.kernel(name, name, dtype, cooperative=False, **shape.defines())(
        batch * shape.tiles(rows, columns),
        shape.threads,
        *[field for factor in factors for field in factor],
        *(rows, depth, columns, result),
        shared_bytes=shape.shared_bytes(dtype),
    )


def function_value(device: Gpu, operands: Operands, mapped: int, result: int) -> None:
    """The one factor is the eigenvectors."""
    _launch(device, "function_value", operands, 1, 0, mapped, result)


def function_gradient(device: Gpu, operands: Operands, *arguments: int) -> None:
    """The factors are the eigenvectors and the cotangent. `arguments` follow the kernel's `n`."""
    _launch(device, "function_gradient", operands, 3, 4, *arguments)


def _launch(
    device: Gpu, name: str, operands: Operands, buffers: int, vectors: int, *arguments: int
) -> None:
    factors, dtype, batch, n = operands
    capacity = max(4, 1 << (n - 1).bit_length())
    tile, matrices = _SHAPES[capacity]
    kernel = device.kernel(name, name, dtype, CAPACITY=capacity, TILE=tile, MATRICES=matrices)
    scalars = matrices * capacity * (buffers * (capacity + 1) + vectors)
    kernel(
        blocks_for(batch, matrices),
        matrices * (capacity // tile) ** 2,
        *[field for factor in factors for field in factor],
        *(batch, n, *arguments),
        shared_bytes=scalars * dtype.itemsize,
    )
