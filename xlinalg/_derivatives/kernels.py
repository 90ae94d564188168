"""Launches the kernels for those steps of `funmh` and derivatives that array libraries take slowly.

Arrays are given by address. All but the factors are contiguous.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xlinalg._backends.gpu.device import Gpu, blocks_for
from xlinalg._backends.gpu.product import product_shape
from xlinalg._backends.gpu.schedule import Module, Program, Schedule, given, program_for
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


class SmallKernel(NamedTuple):
    """For n <= 32. It takes the fields of its factors, the batch and n, and then the rest."""

    name: str
    arguments: int
    buffers: int
    """Matrices in shared memory, for each of the stack."""
    vectors: int

    def program(self, device: Gpu, dtype: DType, batch: int, n: int) -> Program:
        return program_for(device, _plan_small, (self, dtype, batch, n))

    def __call__(self, device: Gpu, operands: Operands, *rest: int) -> None:
        factors, dtype, batch, n = operands
        fields = [field for factor in factors for field in factor]
        self.program(device, dtype, batch, n).run(*fields, batch, n, *rest)


product = SmallKernel("small_product", arguments=13, buffers=2, vectors=0)
function_value = SmallKernel("function_value", arguments=9, buffers=1, vectors=0)
function_gradient = SmallKernel("function_gradient", arguments=18, buffers=3, vectors=4)
pairs_gradient = SmallKernel("pairs_gradient", arguments=21, buffers=3, vectors=4)


def _plan_small(schedule: Schedule[tuple[SmallKernel, DType, int, int]]) -> None:
    (name, arguments, buffers, vectors), dtype, batch, n = schedule.job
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
