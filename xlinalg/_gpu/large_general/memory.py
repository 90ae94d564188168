"""The large general solver's scratch memory."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._gpu.large_general.tuning import TILE, Tuning
from xlinalg._problem import Array, DType, Shape, Task

_RECORD_BYTES = 96


class Workspace(NamedTuple):
    records: Array
    """Each matrix's progress: `Record` in record.cuh."""
    h: Array
    """The balanced matrix, then its Hessenberg form, then its Schur form."""
    scratch: Array
    """A panel's factors and its slices' shares, then the QR iteration's job for its helpers."""
    orders: Array
    """Balancing's permutation and exponents."""
    scaled_values: Array
    z: Array | None = None
    """The Schur vectors, column-major, where eigenvectors are wanted."""


def _layout(task: Task, tuning: Tuning) -> list[tuple[Shape, DType]]:
    n, dtype, padded = task.n, task.dtype, tuning.padded
    most_strips = 2 * blocks_for(n, TILE) + 1
    shares = most_strips * tuning.panels.slices * TILE**2 if tuning.panels.slices > 1 else 0
    panel = 3 * tuning.panels.columns * padded + shares
    job = tuning.chain.job_bytes(dtype) // dtype.itemsize if tuning.crew > 1 else 0
    layout: list[tuple[Shape, DType]] = [
        ((_RECORD_BYTES,), np.dtype(np.uint8)),
        ((padded, padded), dtype),
        ((max(panel, job),), dtype),
        ((2, n), np.dtype(np.int32)),
        ((n,), task.complex_dtype),
    ]
    if task.problem.left or task.problem.right:
        layout.append(((padded, padded), dtype))
    return [((task.batch, *shape), entries) for shape, entries in layout]


def size_in_bytes(task: Task, tuning: Tuning) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in _layout(task, tuning))


def allocate(device: Gpu, task: Task, tuning: Tuning) -> Workspace:
    return Workspace(*(device.xp.empty(shape, dtype) for shape, dtype in _layout(task, tuning)))
