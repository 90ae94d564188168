"""Multiplies the tridiagonal matrices' eigenvectors by the reduction's reflectors."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._gpu.large_hermitian.launching import (
    PACK_BYTES,
    ProductShape,
    power_of_two_above,
    product_shape,
    round_up,
)
from xlinalg._gpu.large_hermitian.reduction import Reduced
from xlinalg._problem import Array, Task

_STAGED_BYTES = 32 * 1024


class Tuning(NamedTuple):
    column_bytes: int = 4096
    """Vectors up to this size stay in registers. Longer ones take matrix products."""
    packs: int = 8
    lane_packs: int = 16
    """Sixteen-byte packs of vectors that a lane holds."""
    threads: int = 128
    width: int = 128
    """Reflectors in a block."""


TUNING = Tuning()


def _in_registers(task: Task) -> bool:
    return (task.n - 1) * task.dtype.itemsize <= TUNING.column_bytes


def _block_scalars(task: Task) -> tuple[int, int, int]:
    """For each matrix: the blocks' squares, their projectors, and one block's shadows."""
    width = TUNING.width
    blocks = blocks_for(task.n, width)
    projector_rows = blocks * (blocks - 1) // 2 * width + task.n
    return blocks * width * width, projector_rows * width, width * task.count


def scratch_bytes(task: Task) -> int:
    if _in_registers(task):
        return 0
    squares, projectors, shadows = _block_scalars(task)
    return task.batch * (max(squares, shadows) + squares + projectors) * task.dtype.itemsize


def apply(device: Gpu, task: Task, reduced: Reduced, vectors: Array) -> None:
    (_reflect_columns if _in_registers(task) else _reflect_blocks)(device, task, reduced, vectors)


def _matrices(reduced: Reduced) -> tuple[Array, int, int]:
    _, columns, ld = reduced.reflectors.shape
    return reduced.reflectors, columns * ld, ld


def _reflect_columns(device: Gpu, task: Task, reduced: Reduced, vectors: Array) -> None:
    itemsize, threads = task.dtype.itemsize, TUNING.threads
    column_packs = blocks_for((task.n - 1) * itemsize, PACK_BYTES)
    team = min(32, power_of_two_above(blocks_for(column_packs, TUNING.packs)))
    # A short stack spreads its columns thinly, to reach more processors.
    while team < 32 and task.batch * task.count * team < 128 * device.facts.processors:
        team *= 2
    packs = round_up(blocks_for(column_packs, team), 2)
    crowded = task.batch * task.count * team >= 1024 * device.facts.processors
    columns = max(1, TUNING.lane_packs // max(packs, 4)) if crowded else 1
    reflector_bytes = team * packs * PACK_BYTES
    staged = min(
        team * PACK_BYTES // itemsize, 32, _STAGED_BYTES // power_of_two_above(reflector_bytes)
    )
    kernel = device.kernel(
        "reflect_columns",
        "reflect_columns",
        task.dtype,
        THREADS=threads,
        TEAM=team,
        PACKS=packs,
        COLUMNS=columns,
        STAGED=staged,
    )
    blocks = task.batch * blocks_for(task.count, threads // team * columns)
    arguments = (*_matrices(reduced), reduced.tau, task.n, vectors, task.count)
    kernel(blocks, threads, *arguments, shared_bytes=staged * (reflector_bytes + itemsize))


def _reflect_blocks(device: Gpu, task: Task, reduced: Reduced, vectors: Array) -> None:
    xp, n, batch, count, width = device.xp, task.n, task.batch, task.count, TUNING.width
    square_scalars, projector_scalars, shadow_scalars = _block_scalars(task)
    shadows = squares = xp.empty(batch * max(square_scalars, shadow_scalars), task.dtype)
    factors = xp.empty(batch * square_scalars, task.dtype)
    projectors = xp.empty(batch * projector_scalars, task.dtype)
    matrices, blocks = (*_matrices(reduced), n), blocks_for(n, width)

    def launch(entry: str, shape: ProductShape, grid: int, threads: int, *arguments: Array) -> None:
        kernel = device.kernel(
            "reflect_blocks", entry, task.dtype, cooperative=False, WIDTH=width, **shape.defines()
        )
        kernel(grid, threads, *arguments, shared_bytes=shape.shared_bytes(task.dtype))

    def multiply(
        entry: str, products: int, rows: int, columns: int, *arguments: Array
    ) -> ProductShape:
        shape = product_shape(device.facts, task.dtype, products, rows, columns)
        launch(entry, shape, products * shape.tiles(rows, columns), shape.threads, *arguments)
        return shape

    shape = multiply("overlaps", batch * blocks, width, width, *matrices, squares)
    launch("triangles", shape, batch * blocks * width // 8, 256, squares, reduced.tau, n, factors)
    multiply("projectors", batch * blocks, n - 1, width, *matrices, factors, projectors)
    for block in range(blocks):
        rows = min(n, (block + 1) * width) - 1
        multiply("project", batch, width, count, projectors, n, block, vectors, count, shadows)
        multiply("subtract", batch, rows, count, *matrices, block, shadows, vectors, count)
