"""Launches the reduction of pencils that fit the registers of a team of lanes."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._problem import Array, Task

LARGEST_ORDER = 32
_CAPACITIES = (4, 8, 16, 24, LARGEST_ORDER)
_THREADS = 64


def factor_scalars(capacity: int) -> int:
    """The size of a `Factor` of kernels/pencil/cholesky.cuh."""
    return 4 * blocks_for(capacity * (capacity + 3) // 2, 4)


def _capacity(n: int) -> int:
    return next(capacity for capacity in _CAPACITIES if capacity >= n)


class SmallReduction:
    lower = True
    """Which triangle of `matrices` holds the reduced problem."""

    @staticmethod
    def scalars(n: int) -> int:
        """The most workspace that one pencil takes."""
        return factor_scalars(_capacity(n)) + n * n

    def __init__(self, device: Gpu, task: Task, factors: int) -> None:
        self._device, self._task = device, task
        self._capacity = _capacity(task.n)
        self._factors = device.xp.empty((factors, factor_scalars(self._capacity)), task.dtype)
        self._shared = int(factors == 1)
        self.matrices = device.xp.empty((task.batch, task.n, task.n), task.dtype)

    def factor(self, b: Array, verdicts: Array) -> None:
        self._launch("factor", len(b), b, int(self._task.problem.lower), verdicts)

    def reduce(self, a: Array) -> None:
        arguments = (self._shared, a, int(self._task.problem.lower), self.matrices)
        self._launch("reduce", len(a), *arguments, staged=self._capacity * (self._capacity + 1))

    def place_for(self, vectors: Array) -> Array:
        """Where `restore` expects the reduced problem's vectors."""
        return vectors

    def restore(self, vectors: Array) -> None:
        self._launch("restore", len(vectors), self._shared, vectors, self._task.count)

    def _launch(self, entry: str, batch: int, *arguments: Array | int, staged: int = 0) -> None:
        task, team = self._task, 1 << (self._capacity - 1).bit_length()
        kernel = self._device.kernel(
            "small_pencil",
            entry,
            task.dtype,
            CAPACITY=self._capacity,
            TEAM=team,
            THREADS=_THREADS,
            TYPE=task.problem.pencil_type,
        )
        teams = _THREADS // team
        shared_bytes = teams * (self._factors.shape[1] + staged) * task.dtype.itemsize
        operands = (batch, task.n, self._factors, *arguments)
        kernel(blocks_for(batch, teams), _THREADS, *operands, shared_bytes=shared_bytes)
