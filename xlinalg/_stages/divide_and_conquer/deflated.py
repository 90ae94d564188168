"""The vectors of large merges, whose products leave out what has deflated."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.schedule import Address, Argument, Schedule
from xlinalg._stages.hermitian import Hermitian
from xlinalg._stages.matrix_unit import UnitShape

SHAPES = {4: UnitShape(2, 2, 64, 32, 16, 3, 2), 8: UnitShape(2, 2, 64, 32, 16, 3, 2)}
LEAST_SIZE = 400
LEAST_WORK = 2**31
_ROWS_AT_ONCE = 8


def takes(schedule: Schedule[Hermitian], level: int) -> bool:
    """The last level, and those whose products are worth two more launches."""
    job = schedule.job
    size = blocks_for(job.n, 1 << level)
    return level == 0 or (size >= LEAST_SIZE and job.batch * job.n * size**2 >= LEAST_WORK)


def merge_vectors(
    schedule: Schedule[Hermitian],
    level: int,
    records: tuple[Argument, ...],
    halves: Address,
    factors: Address,
    merged: tuple[int, Address, int],
) -> None:
    """`merged` is the length of the result's rows, its address, and the reals in an entry."""
    job, width = schedule.job, merged[0]
    shape = SHAPES[job.real_dtype.itemsize]
    module = shape.module("merge_deflated", job.real_dtype)
    pieces, size = job.batch << (level + 1), blocks_for(job.n, 2 << level)
    strips = pieces * blocks_for(size, _ROWS_AT_ONCE)
    with schedule.stage():
        # `Lists`: for each eigenvalue a `Deflated` and six integers.
        head = (*records, schedule.reserve(round_up(job.batch * job.n, 4) * (48 + 6 * 4)))
        schedule.launch(
            module, pieces // 2, 1024, *head, width, entry="list_merge", shared_bytes=128
        )
        blocks = strips * blocks_for(width, 256)
        schedule.launch(module, blocks, 256, *head, factors, width, entry="root_factors")
        shape.launch(
            schedule,
            module,
            pieces * shape.tiles(size, width),
            *(*head, halves, factors, *merged),
            along_depth=(True, False),
            entry="root_vectors",
        )
        schedule.launch(module, strips, 32, *head, halves, *merged, entry="deflated_vectors")
