"""The large general solver's scratch memory."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._gpu.large_general.tuning import Tuning
from xlinalg._problem import Array, DType, Shape, Task

_RECORD_INTEGERS = 11


class Workspace(NamedTuple):
    records: Array
    """Each matrix's progress: `Record` in record.cuh."""
    h: Array
    """The balanced matrix, then its Hessenberg form, then its Schur form."""
    scratch: Array
    """A panel's factors, then a QR iteration's transformations."""
    orders: Array
    """Balancing's permutation and exponents."""
    scaled_values: Array
    z: Array | None = None
    """The Schur vectors, column-major, where eigenvectors are wanted."""


def _layout(task: Task, tuning: Tuning) -> list[tuple[Shape, DType]]:
    n, dtype, chain = task.n, task.dtype, tuning.chain
    panel_bytes = 4 * tuning.panel_columns * n * dtype.itemsize
    iteration_bytes = chain.deflation_order**2 * dtype.itemsize + chain.log_bytes(
        dtype, n + 3 * chain.bulges
    )
    scratch = 16 * blocks_for(max(panel_bytes, iteration_bytes), 16) // dtype.itemsize
    integers = np.dtype(np.int32)
    layout: list[tuple[Shape, DType]] = [
        ((_RECORD_INTEGERS,), integers),
        ((n, n), dtype),
        ((scratch,), dtype),
        ((2, n), integers),
        ((n,), task.complex_dtype),
    ]
    if task.problem.left or task.problem.right:
        layout.append(((n, n), dtype))
    return [((task.batch, *shape), entries) for shape, entries in layout]


def size_in_bytes(task: Task, tuning: Tuning) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in _layout(task, tuning))


def allocate(device: Gpu, task: Task, tuning: Tuning) -> Workspace:
    return Workspace(*(device.xp.empty(shape, dtype) for shape, dtype in _layout(task, tuning)))
