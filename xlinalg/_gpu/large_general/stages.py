"""The launches of the large general solver. None of them depends on what an earlier one found."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu, Kernel, blocks_for
from xlinalg._gpu.large_general import memory
from xlinalg._gpu.large_general.tuning import CATCH_UP_THREADS, Tuning
from xlinalg._problem import Array, Stack, Task

# As in product.cuh and panel.cuh.
_PRODUCT_THREADS = 128
_TILE_ROWS, _TILE_COLUMNS, _TILE_DEPTH = 64, 32, 16
_PRODUCT_STAGE_ENTRIES = _TILE_DEPTH * (_TILE_ROWS + _TILE_COLUMNS + 2)
_TRAILING_ROWS_PER_BLOCK = 32

_VECTOR_THREADS = 64
# Room for a block's reductions and a panel's dot products.
_TEAM_BYTES = 1024


class Stages:
    """One stack's way through the solver. Each method queues a stage for the wanted matrices."""

    def __init__(self, device: Gpu, task: Task, stack: Stack, tuning: Tuning) -> None:
        self.device, self.task, self.stack, self.tuning = device, task, stack, tuning
        self.work = memory.allocate(device, task, tuning)
        self._product_bytes = _PRODUCT_STAGE_ENTRIES * task.dtype.itemsize
        sides = ((stack.left, 1), (stack.right, 0))
        self._sides = [
            (self.work.records, vectors, task.n, left)
            for vectors, left in sides
            if vectors is not None
        ]

    def balance(self, *, equalize: bool, only_harmed: bool) -> None:
        task, work, threads = self.task, self.work, self.tuning.panel_threads
        kernel = self.device.kernel("general_balance", "balance_input", task.dtype, THREADS=threads)
        kernel(
            task.batch,
            threads,
            *(work.records, self.stack.a, work.h, work.z, work.orders, task.n),
            *(int(equalize), int(only_harmed), self.stack.status),
            shared_bytes=_TEAM_BYTES,
        )

    def reduce_to_hessenberg(self) -> None:
        work, tuning, n, batch = self.work, self.tuning, self.task.n, self.task.batch
        threads, columns = tuning.panel_threads, tuning.panel_columns
        reduce_panel, multiply_column, update_rows, update_columns = (
            self.device.kernel("general_hessenberg", entry, self.task.dtype, THREADS=threads)
            for entry in ("reduce_panel", "multiply_panel_column", "update_rows", "update_columns")
        )
        matrices = (work.records, work.h, work.scratch, work.scratch.shape[1], n)
        for first in range(0, n - 2, columns):
            width, below = min(columns, n - 2 - first), n - 1 - first
            panel = (*matrices, columns, first, width)
            last_step = -1
            if below > tuning.most_rows_alone:
                grid = (batch, blocks_for(below, _TRAILING_ROWS_PER_BLOCK))
                for step in range(width):
                    reduce_panel(batch, threads, *panel, step, shared_bytes=_TEAM_BYTES)
                    multiply_column(grid, _PRODUCT_THREADS, *panel, step)
                last_step = width
            reduce_panel(batch, threads, *panel, last_step, shared_bytes=_TEAM_BYTES)

            row_counts = (below, first + 1, 0 if work.z is None else n)
            grid = (batch, sum(blocks_for(rows, _TILE_ROWS) for rows in row_counts))
            update_rows(grid, _PRODUCT_THREADS, *panel, work.z, shared_bytes=self._product_bytes)
            grid = (batch, blocks_for(n - first - width, _TILE_ROWS))
            update_columns(grid, _PRODUCT_THREADS, *panel, shared_bytes=self._product_bytes)

    def reduce_to_schur(self) -> None:
        task, work, chain = self.task, self.work, self.tuning.chain
        shared_bytes, staged_times = chain.shared_bytes(task.dtype), chain.staged_times(task.dtype)
        defines = {name.upper(): value for name, value in chain._asdict().items()} | {
            "STAGED_TIMES": staged_times,
            "SHARED_BYTES": shared_bytes,
            "CATCH_UP_THREADS": CATCH_UP_THREADS,
        }
        iterate, catch_up = (
            self.device.kernel("general_schur", entry, task.dtype, cooperative=False, **defines)
            for entry in ("iterate_to_schur", "catch_up_lines")
        )
        matrices = (work.records, work.h, work.z, work.scratch, work.scratch.shape[1], task.n)
        lines = (task.batch, blocks_for(task.n * (1 if work.z is None else 2), CATCH_UP_THREADS))
        catch_up_bytes = max(
            chain.log_bytes(task.dtype, staged_times),
            chain.deflation_order**2 * task.dtype.itemsize,
        )

        def launch(*results: Array | None) -> None:
            arguments = (*matrices, work.scaled_values, *results)
            iterate(task.batch, chain.threads, *arguments, shared_bytes=shared_bytes)

        for _ in range(self.tuning.spread_iterations):
            launch(None, None)
            catch_up(lines, CATCH_UP_THREADS, *matrices, shared_bytes=catch_up_bytes)
        launch(self.stack.values, self.stack.status)

    def find_vectors(self) -> None:
        work, n, batch = self.work, self.task.n, self.task.batch
        columns = (batch, blocks_for(n, _VECTOR_THREADS))
        tiles = (batch, blocks_for(n, _TILE_ROWS), blocks_for(n, _TILE_COLUMNS))
        for side in self._sides:
            self._vector_kernel("substitute")(
                columns, _VECTOR_THREADS, *side, work.h, work.scaled_values
            )
        # The Schur form has served both sides, so its memory takes the products.
        for side in self._sides:
            self._vector_kernel("multiply_by_basis")(
                tiles, _PRODUCT_THREADS, *side, work.z, work.h, shared_bytes=self._product_bytes
            )
            self._vector_kernel("normalize_vectors")(
                columns, _VECTOR_THREADS, *side, work.h, work.scaled_values, work.orders
            )

    def check_residuals(self) -> None:
        columns = (self.task.batch, blocks_for(self.task.n, _VECTOR_THREADS))
        for side in self._sides:
            self._vector_kernel("check_residual")(
                columns,
                _VECTOR_THREADS,
                *(*side, self.stack.a, self.stack.values),
                shared_bytes=_TEAM_BYTES,
            )

    def _vector_kernel(self, entry: str) -> Kernel:
        return self.device.kernel(
            "general_vectors", entry, self.task.dtype, THREADS=_VECTOR_THREADS
        )
