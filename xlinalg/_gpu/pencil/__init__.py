"""Generalized Hermitian problems on the GPU, by Cholesky reduction around a standard solver.

With B = L L^H, type 1 becomes inv(L) A inv(L)^H and the others L^H A L. A vector y of that matrix
gives inv(L)^H y for types 1 and 2, and L y for type 3. Nothing here waits for the GPU.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._gpu.pencil.large import LargeReduction
from xlinalg._gpu.pencil.small import LARGEST_ORDER, SmallReduction
from xlinalg._problem import Stack, Task

_THREADS = 256


def workspace(device: Gpu, task: Task) -> int:
    """The bytes needed beside the standard solver's own."""
    return task.batch * (_reduction(task).scalars(task.n) * task.dtype.itemsize + 1)


def solve(
    device: Gpu, task: Task, stack: Stack, solve_standard: Callable[[Gpu, Task, Stack], None]
) -> None:
    assert stack.b is not None
    reduction = _reduction(task)(device, task, len(stack.b))
    verdicts = device.xp.empty(len(stack.b), np.uint8)
    reduction.factor(stack.b, verdicts)
    reduction.reduce(stack.a)

    standard = task.problem._replace(generalized=False, pencil_type=1, lower=reduction.lower)
    vectors = None if stack.right is None else reduction.place_for(stack.right)
    reduced = stack._replace(a=reduction.matrices, b=None, right=vectors)
    solve_standard(device, task._replace(problem=standard), reduced)
    if stack.right is not None:
        reduction.restore(stack.right)
    device.kernel("pencil_status", "pencil_status", task.dtype, THREADS=_THREADS)(
        blocks_for(task.batch, _THREADS),
        _THREADS,
        *(stack.a, task.batch, task.n, int(task.problem.lower)),
        *(verdicts, int(len(verdicts) == 1), stack.status),
    )


def _reduction(task: Task) -> type[SmallReduction | LargeReduction]:
    return SmallReduction if task.n <= LARGEST_ORDER else LargeReduction
