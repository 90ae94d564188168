"""What the two vendor routes share: attempts on a stack, and on what the last one left unsolved."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._gpu.vendor import Backend, backend_for
from xlinalg._problem import Array, DType, Stack, Status, Task

LARGEST_ORDER = 46340
"""The kernels index a matrix's entries with an int."""
PROBES = 8
_ATTEMPTS = 3
_THREADS = 256
_MOST_BLOCKS = 2**20


def backend_of(device: Gpu) -> Backend:
    backend = backend_for(device)
    if isinstance(backend, str):
        raise RuntimeError(f"the vendor routes need {backend}")
    return backend


class Attempt:
    """Some matrices of a stack, and the launches over them. See kernels/vendor/lines.cuh."""

    def __init__(self, device: Gpu, task: Task, number: int, chosen: Array | None) -> None:
        self.device = device
        self.task = task if chosen is None else task._replace(batch=len(chosen))
        self.number = number
        self._chosen = chosen

    def empty(self, dtype: DType | type, *shape: int) -> Array:
        """An array of this shape for each matrix."""
        return self.device.xp.empty((self.task.batch, *shape), dtype)

    def zeros(self, *shape: int) -> Array:
        return self.device.xp.zeros((self.task.batch, *shape), np.int32)

    def on_lines(self, entry: str, *arguments: Array | int | None) -> None:
        """Launch with a warp for each row or column."""
        blocks = blocks_for(self.task.batch * self.task.n, _THREADS // self.device.facts.lanes)
        self._launch(entry, min(blocks, _MOST_BLOCKS), 0, arguments)

    def on_matrices(self, entry: str, *arguments: Array | int | None) -> None:
        """Launch with a block for each matrix."""
        self._launch(entry, self.task.batch, 16 * _THREADS // self.device.facts.lanes, arguments)

    def _launch(
        self, entry: str, blocks: int, shared_bytes: int, arguments: tuple[Array, ...]
    ) -> None:
        problem, dtype, n, count = self.task
        file = "vendor_hermitian" if problem.hermitian else "vendor_general"
        kernel = self.device.kernel(file, entry, dtype, THREADS=_THREADS, PROBES=PROBES)
        kernel(blocks, _THREADS, self._chosen, count, n, *arguments, shared_bytes=shared_bytes)


def solve_in_attempts(
    device: Gpu, task: Task, stack: Stack, attempt: Callable[[Attempt, Stack], None]
) -> None:
    """A matrix that every attempt leaves as NOT_CONVERGED keeps that status."""
    attempt(Attempt(device, task, 0, None), stack)
    for number in range(1, _ATTEMPTS):
        unsolved = np.flatnonzero(device.to_host(stack.status) == Status.NOT_CONVERGED)
        if not unsolved.size:
            return
        attempt(Attempt(device, task, number, device.xp.asarray(unsolved.astype(np.int32))), stack)
