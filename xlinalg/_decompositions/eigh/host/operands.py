"""How the host's solvers see Hermitian operands."""

from __future__ import annotations

import numpy as np

from xlinalg._backends.cpu.pieces import (
    Cost,
    working_dtype,
)
from xlinalg._core.arrays import Array
from xlinalg._core.call import Task

_COSTS = [Cost(factor=1, blas_order=400, has_matrices=vectors) for vectors in (False, True)]


def cost_of(task: Task) -> Cost:
    return _COSTS[bool(task.call.options.vectors)]


def hermitian_copy(task: Task, matrices: Array) -> Array:
    """A copy for LAPACK to overwrite. It is not transposed, so LAPACK sees the conjugate matrix."""
    copy = np.array(matrices, working_dtype(task), order="C")
    _drop_imaginary_diagonal(copy)
    return copy


def lapack_triangle(task: Task) -> str:
    """The triangle of a `hermitian_copy` that LAPACK is to read."""
    return "U" if task.options.lower else "L"


def part_read(task: Task, matrices: Array) -> Array:
    triangle = np.tril(matrices) if task.options.lower else np.triu(matrices)
    _drop_imaginary_diagonal(triangle)
    return triangle


def _drop_imaginary_diagonal(matrices: Array) -> None:
    if matrices.dtype.kind == "c":
        np.einsum("kii->ki", matrices.imag)[...] = 0
