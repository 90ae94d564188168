"""Launches the reduction of large pencils: a blocked Cholesky factor, its inverse, and products."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.product import PRODUCT_SHAPES
from xlinalg._backends.gpu.schedule import NULL, Address, Argument, Module, Schedule
from xlinalg._stages.cholesky.pencil import Pencil
from xlinalg._stages.cholesky.small import factor_scalars
from xlinalg._stages.hermitian import Hermitian

_PANEL = 32
_PANEL_THREADS = 128


class LargeReduction:
    def __init__(self, schedule: Schedule[Hermitian], pencil: Pencil) -> None:
        self._schedule, self._pencil, job = schedule, pencil, schedule.job
        line_bytes = job.n * job.dtype.itemsize
        # On an H100, from n = 64 to 2048, no other tile beats 64 x 64 by more than 4%.
        self._shape = next(shape for shape in PRODUCT_SHAPES[job.dtype.char] if shape.rows <= 64)
        self._factors = schedule.reserve(pencil.count * (job.n + 1) * line_bytes)
        self._scratch, self._matrices = (
            schedule.reserve(job.batch * job.n * line_bytes) for _ in range(2)
        )

    def factor(self, verdicts: Address) -> None:
        schedule, job, count, rest = (
            self._schedule,
            self._schedule.job,
            self._pencil.count,
            self._scratch,
        )
        n = job.n
        module = Module("pencil_panels", job.dtype, {"PANEL": _PANEL, "THREADS": _PANEL_THREADS})

        def launch(entry: str, blocks: int, *arguments: Argument, shared_bytes: int = 0) -> None:
            schedule.launch(
                module, blocks, _PANEL_THREADS, *arguments, entry=entry, shared_bytes=shared_bytes
            )

        launch("clear", blocks_for(count, _PANEL_THREADS), verdicts, count)
        launch(
            "load",
            count * blocks_for(n, _PANEL) ** 2,
            self._pencil.b,
            n,
            int(job.lower),
            rest,
            verdicts,
        )
        blocks = count * blocks_for(n, _PANEL_THREADS)
        shared_bytes = factor_scalars(_PANEL) * job.dtype.itemsize
        for first in range(0, n, _PANEL):
            launch(
                "eliminate",
                blocks,
                rest,
                n,
                first,
                self._factors,
                verdicts,
                shared_bytes=shared_bytes,
            )
            if (end := first + _PANEL) < n:
                self._multiply("update", count, n - end, n, first, end, rest)

    def reduce(self) -> Hermitian:
        """Returns the standard problem."""
        job, lower = self._schedule.job, self._pencil.type != 1
        product = (job.batch, job.n, job.n, self._pencil.shared, int(lower))
        self._multiply("times_factor", *product, job.matrices, int(job.lower), self._scratch)
        self._multiply("adjoint_times", *product, self._scratch, self._matrices)
        vectors = self._scratch if job.has_vectors else NULL
        return job._replace(matrices=self._matrices, lower=lower, vectors=vectors)

    def restore(self) -> None:
        job = self._schedule.job
        product = (job.batch, job.n, job.count, self._pencil.shared, int(self._pencil.type == 3))
        self._multiply("restore", *product, self._scratch, job.count, job.vectors)

    def _multiply(
        self, entry: str, products: int, rows: int, columns: int, *arguments: Argument
    ) -> None:
        shape, job = self._shape, self._schedule.job
        self._schedule.launch(
            Module("pencil_products", job.dtype, {"PANEL": _PANEL, **shape.defines()}),
            products * shape.tiles(rows, columns),
            shape.threads,
            *(self._factors, job.n, *arguments),
            entry=entry,
            shared_bytes=shape.shared_bytes(job.dtype),
        )
