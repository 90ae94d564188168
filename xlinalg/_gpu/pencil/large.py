"""Launches the reduction of large pencils: a blocked Cholesky factor, its inverse, and products."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._gpu.pencil.small import factor_scalars
from xlinalg._gpu.product import PRODUCT_SHAPES
from xlinalg._problem import Array, Task

_PANEL = 32
_PANEL_THREADS = 128


class LargeReduction:
    @staticmethod
    def scalars(n: int) -> int:
        """The most workspace that one pencil takes."""
        return n * (3 * n + 1)

    def __init__(self, device: Gpu, task: Task, factors: int) -> None:
        self._device, self._task, n = device, task, task.n
        # On an H100, from n = 64 to 2048, no other tile beats 64 x 64 by more than 4%.
        self._shape = next(shape for shape in PRODUCT_SHAPES[task.dtype.char] if shape.rows <= 64)
        self._factors = device.xp.empty((factors, n, n + 1), task.dtype)
        self._shared = int(factors == 1)
        self._scratch = device.xp.empty(task.batch * n * n, task.dtype)
        self.matrices = device.xp.empty((task.batch, n, n), task.dtype)
        self.lower = task.problem.pencil_type != 1
        """Which triangle of `matrices` holds the reduced problem."""

    def factor(self, b: Array, verdicts: Array) -> None:
        task, n, rest = self._task, self._task.n, self._scratch
        load, eliminate = (
            self._device.kernel(
                "pencil_panels", entry, task.dtype, PANEL=_PANEL, THREADS=_PANEL_THREADS
            )
            for entry in ("load", "eliminate")
        )
        verdicts.fill(0)
        tiles = len(b) * blocks_for(n, _PANEL) ** 2
        load(tiles, _PANEL_THREADS, b, n, int(task.problem.lower), rest, verdicts)
        blocks = len(b) * blocks_for(n, _PANEL_THREADS)
        shared_bytes = factor_scalars(_PANEL) * task.dtype.itemsize
        for first in range(0, n, _PANEL):
            arguments = (rest, n, first, self._factors, verdicts)
            eliminate(blocks, _PANEL_THREADS, *arguments, shared_bytes=shared_bytes)
            if (end := first + _PANEL) < n:
                self._multiply("update", len(b), n - end, n, first, end, rest)

    def reduce(self, a: Array) -> None:
        n, given = self._task.n, int(self._task.problem.lower)
        factor = (self._shared, int(self.lower))
        self._multiply("times_factor", len(a), n, n, *factor, a, given, self._scratch)
        self._multiply("adjoint_times", len(a), n, n, *factor, self._scratch, self.matrices)

    def place_for(self, vectors: Array) -> Array:
        """Where `restore` expects the reduced problem's vectors."""
        return self._scratch[: vectors.size].reshape(vectors.shape)

    def restore(self, vectors: Array) -> None:
        factor = (self._shared, int(self._task.problem.pencil_type == 3))
        self._multiply("restore", *vectors.shape, *factor, self._scratch, vectors.shape[2], vectors)

    def _multiply(
        self, entry: str, products: int, rows: int, columns: int, *arguments: Array | int
    ) -> None:
        shape, dtype = self._shape, self._task.dtype
        kernel = self._device.kernel(
            "pencil_products", entry, dtype, cooperative=False, PANEL=_PANEL, **shape.defines()
        )
        grid, operands = products * shape.tiles(rows, columns), (self._factors, self._task.n)
        kernel(grid, shape.threads, *operands, *arguments, shared_bytes=shape.shared_bytes(dtype))
