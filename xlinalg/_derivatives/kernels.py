"""Launches the kernels for those steps of `funmh` and derivatives that array libraries take slowly.

Arrays are given by address. All but the factors are contiguous.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xlinalg._backends.gpu.device import Gpu, blocks_for
from xlinalg._backends.gpu.product import product_shape
from xlinalg._backends.gpu.schedule import Module, Schedule, given, program_for
from xlinalg._core.arrays import DType


class _Tiling(NamedTuple):
    side: int
    """Of a thread's tile."""
    matrices: int
    """In a block."""


# By the power of two at or above the order. Each keeps a block at 64 or 128 threads.
_TILINGS = {
    4: _Tiling(side=2, matrices=32),
    8: _Tiling(side=2, matrices=8),
    16: _Tiling(side=4, matrices=4),
    32: _Tiling(side=4, matrices=1),
}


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


class _SmallKernel(NamedTuple):
    name: str
    buffers: int
    """Matrices in shared memory, for each of the stack."""
    vectors: int


_PRODUCT = _SmallKernel("small_product", buffers=2, vectors=0)
_VALUE = _SmallKernel("function_value", buffers=1, vectors=0)
_GRADIENT = _SmallKernel("function_gradient", buffers=3, vectors=4)
_PAIRS = _SmallKernel("pairs_gradient", buffers=3, vectors=4)


def product(device: Gpu, operands: Operands, result: int) -> None:
    _run_small(device, _PRODUCT, operands, result)


def function_value(device: Gpu, operands: Operands, mapped: int, result: int) -> None:
    """The one factor is the eigenvectors."""
    _run_small(device, _VALUE, operands, mapped, result)


def function_gradient(device: Gpu, operands: Operands, *arguments: int) -> None:
    """The factors are the eigenvectors and the cotangent. `arguments` follow the kernel's `n`."""
    _run_small(device, _GRADIENT, operands, *arguments)


def pairs_gradient(device: Gpu, operands: Operands, *arguments: int) -> None:
    """The factors are the eigenvectors, their cotangent and the matrices. The rest is as above."""
    _run_small(device, _PAIRS, operands, *arguments)


def _run_small(device: Gpu, kernel: _SmallKernel, operands: Operands, *rest: int) -> None:
    factors, dtype, batch, n = operands
    arguments = (*[field for factor in factors for field in factor], batch, n, *rest)
    program_for(device, _plan_small, (kernel, dtype, batch, n, len(arguments))).run(*arguments)


def _plan_small(schedule: Schedule[tuple[_SmallKernel, DType, int, int, int]]) -> None:
    (name, buffers, vectors), dtype, batch, n, arguments = schedule.job
    capacity = max(4, 1 << (n - 1).bit_length())
    side, matrices = _TILINGS[capacity]
    schedule.launch(
        Module(name, dtype, {"CAPACITY": capacity, "TILE": side, "MATRICES": matrices}),
        blocks_for(batch, matrices),
        matrices * (capacity // side) ** 2,
        *given(arguments),
        shared_bytes=matrices * capacity * (buffers * (capacity + 1) + vectors) * dtype.itemsize,
    )


def tiled_product(device: Gpu, operands: Operands, depth: int, columns: int, result: int) -> None:
    """For factors of any size, n x depth and depth x columns."""
    (x, y), dtype, batch, rows = operands
    program = program_for(device, _plan_tiled, (dtype, batch, rows, columns))
    program.run(*x, *y, rows, depth, columns, result)


def _plan_tiled(schedule: Schedule[tuple[DType, int, int, int]]) -> None:
    dtype, batch, rows, columns = schedule.job
    shape = product_shape(schedule.facts, dtype, batch, rows, columns)
    schedule.launch(
        Module("tiled_product", dtype, shape.defines()),
        batch * shape.tiles(rows, columns),
        shape.threads,
        *given(2 * len(Factor._fields) + 4),
        shared_bytes=shape.shared_bytes(dtype),
    )
