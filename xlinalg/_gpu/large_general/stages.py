"""The launches of the large general solver. None of them depends on what an earlier one found."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu, Kernel, blocks_for
from xlinalg._gpu.large_general import memory
from xlinalg._gpu.large_general.tuning import TILE, Tuning
from xlinalg._gpu.product import ProductShape
from xlinalg._problem import Array, Stack, Task

# Room for a block's reductions and a panel's dot products.
_TEAM_BYTES = 2304
# The share of a trailing matrix for which another block is worth telling.
_HELPER_BYTES = 128 * 1024


class Stages:
    """One stack's way through the solver. Each method queues a stage for the wanted matrices."""

    def __init__(self, device: Gpu, task: Task, stack: Stack, tuning: Tuning) -> None:
        self.device, self.task, self.stack, self.tuning = device, task, stack, tuning
        self.work = work = memory.allocate(device, task, tuning)
        self._matrices = (work.records, work.h, task.n, tuning.padded)
        self._scratch = (work.scratch, work.scratch.shape[1])
        sides = ((stack.left, 1), (stack.right, 0))
        self._sides = [side for side in sides if side[0] is not None]

    def balance(self, *, equalize: bool, only_harmed: bool) -> None:
        task, work, threads = self.task, self.work, self.tuning.panels.threads
        kernel = self.device.kernel("general_balance", "balance_input", task.dtype, THREADS=threads)
        kernel(
            task.batch,
            threads,
            *(*self._matrices, work.z, self.stack.a, work.orders),
            *(int(equalize), int(only_harmed), self.stack.status),
            shared_bytes=_TEAM_BYTES,
        )

    def reduce_to_hessenberg(self) -> None:
        (_, dtype, n, batch), panels, z = self.task, self.tuning.panels, self.work.z
        reduce_panel = self.device.kernel(
            "general_panel",
            "reduce_panel",
            dtype,
            THREADS=panels.threads,
            RESIDENT_BLOCKS=panels.resident_blocks,
            ROW_LANES=panels.row_lanes,
        )
        reflect, tile_bytes = self._tile_kernel(
            "general_reflect", "reflect_strips", depth=4 if dtype.char == "D" else 8
        )
        for first in range(0, n - 2, panels.columns):
            panel = (*self._matrices, *self._scratch, panels.columns, first)
            shares = (n - first) ** 2 * dtype.itemsize // _HELPER_BYTES
            crew = min(panels.crew, shares) if shares >= 4 else 1
            reduce_panel((batch, crew), panels.threads, *panel, shared_bytes=_TEAM_BYTES)
            lines = (max(2, n - first - panels.columns), first, 0 if z is None else n)
            strips = sum(blocks_for(count, TILE) for count in lines)
            slices = min(panels.slices, blocks_for(n - first, 2 * TILE))
            for finishes in (1,) if slices == 1 else (0, 1):
                reflect((batch, strips, slices), TILE, *panel, z, finishes, shared_bytes=tile_bytes)

    def reduce_to_schur(self) -> None:
        (_, dtype, _, batch), work, chain = self.task, self.work, self.tuning.chain
        shared_bytes = chain.shared_bytes(dtype)
        kernel = self.device.kernel(
            "general_schur",
            "iterate_to_schur",
            dtype,
            cooperative=False,
            **{name.upper(): value for name, value in chain._asdict().items()},
            WINDOW_STRIDE=chain.window_stride(dtype),
            HAS_HELPERS=self.tuning.crew > 1,
            SHARED_BYTES=shared_bytes,
            JOB_BYTES=chain.job_bytes(dtype),
        )
        kernel(
            (batch, self.tuning.crew),
            chain.threads,
            *(*self._matrices, work.z, *self._scratch),
            *(work.scaled_values, self.stack.values, self.stack.status),
            shared_bytes=shared_bytes,
        )

    def find_vectors(self) -> None:
        work, n = self.work, self.task.n
        tiles = blocks_for(n, TILE)
        groups = tiles if self.task.dtype.kind == "c" else blocks_for(n - 1, TILE - 1)
        for side in self._sides:
            self._on_vectors("substitute", (groups,), *side, work.scaled_values)
        # The Schur form has served both sides, so its memory takes the products.
        for side in self._sides:
            self._on_vectors("multiply_by_basis", (tiles, tiles), *side, work.z)
            arguments = (*side, work.scaled_values, work.orders, self.stack.status)
            self._on_vectors("normalize_vectors", (tiles,), *arguments, multiplies=False)

    def check_residuals(self) -> None:
        groups = blocks_for(self.task.n, TILE if self.task.dtype.kind == "c" else TILE // 2)
        for side in self._sides:
            self._on_vectors("check_residual", (groups,), *side, self.stack.a, self.stack.values)

    def _on_vectors(
        self, entry: str, grid: tuple[int, ...], *arguments: Array | int, multiplies: bool = True
    ) -> None:
        kernel, shared_bytes = self._tile_kernel("general_vectors", entry, depth=8)
        kernel(
            (self.task.batch, *grid),
            TILE,
            *(*self._matrices, *arguments),
            shared_bytes=shared_bytes if multiplies else 0,
        )

    def _tile_kernel(self, file: str, entry: str, depth: int) -> tuple[Kernel, int]:
        """A kernel that multiplies by tiles, and the size of its `TileStage`."""
        dtype = self.task.dtype
        shape = ProductShape(1, 1, 4, depth, resident_blocks=16 if dtype.char == "f" else 8)
        shared_bytes = shape.shared_bytes(dtype) + TILE * (TILE + 1) * dtype.itemsize
        defines = shape.defines() | {"SHARED_BYTES": shared_bytes}
        return self.device.kernel(file, entry, dtype, cooperative=False, **defines), shared_bytes
