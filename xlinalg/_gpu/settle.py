"""Deals with failed matrices on the GPU, in one launch."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._problem import Array, Stack, Task

_THREADS = 256
_PER_THREAD = 16


def settle(device: Gpu, task: Task, stack: Stack) -> bool:
    """Fill failed matrices' results with NaN, and say whether some failure must raise.

    Waits for the GPU only if the problem lets failures raise.
    """
    kernel = device.kernel(
        "settle", "settle", task.real_dtype, THREADS=_THREADS, PER_THREAD=_PER_THREAD
    )
    raising_statuses = task.problem.raising_statuses

    def reals_per_matrix(result: Array | None) -> int:
        return 0 if result is None else int(result.nbytes) // task.batch // task.real_dtype.itemsize

    def launch(flag: int | None) -> None:
        kernel(
            blocks_for(task.batch, _THREADS * _PER_THREAD),
            _THREADS,
            stack.status,
            task.batch,
            stack.values,
            reals_per_matrix(stack.values),
            stack.left,
            stack.right,
            reals_per_matrix(stack.left if stack.right is None else stack.right),
            raising_statuses,
            flag,
        )

    if raising_statuses:
        return bool(device.read_words(launch)[0])
    launch(None)
    return False
