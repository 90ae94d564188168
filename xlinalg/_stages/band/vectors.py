"""Multiplies the tridiagonal matrices' eigenvectors by stage two's reflectors."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.schedule import Address, Module, Schedule, defines_of
from xlinalg._stages.band.layout import BAND, GROUP, groups_of, stations_of
from xlinalg._stages.hermitian import Hermitian, wanted_interval

_GROUP_SCALARS = 2 * GROUP * (BAND + GROUP)
_GROUP_THREADS = 128
_STRIP = 16


class WindowShape(NamedTuple):
    """The constants of reflect_groups.cuh."""

    strips: int
    layers: int
    stages: int
    blocks: int
    real_products: int = 1


# From the widest to the narrowest.
WINDOW_SHAPES = {
    "f": (WindowShape(4, 4, 4, 1), WindowShape(2, 8, 4, 1)),
    "d": (WindowShape(4, 4, 4, 1), WindowShape(2, 8, 4, 1)),
    "F": (WindowShape(4, 3, 3, 1, 4), WindowShape(2, 6, 3, 1, 4)),
    "D": (WindowShape(4, 3, 3, 1, 4), WindowShape(2, 6, 2, 1, 4)),
}


def _shape(schedule: Schedule[Hermitian]) -> WindowShape:
    """The one whose last wave of blocks ends first."""
    job, processors = schedule.job, schedule.facts.processors

    def strips_in_turn(shape: WindowShape) -> int:
        blocks = job.batch * blocks_for(job.count, _STRIP * shape.strips)
        return blocks_for(blocks, processors) * (4 * shape.strips + 1)

    return min(WINDOW_SHAPES[job.dtype.char], key=strips_in_turn)


def apply(schedule: Schedule[Hermitian], reflectors: Address) -> None:
    job = schedule.job
    n, batch, itemsize = job.n, job.batch, job.dtype.itemsize
    groups = schedule.reserve(batch * groups_of(n) * _GROUP_SCALARS * itemsize)
    schedule.launch(
        Module("group_reflectors", job.dtype, {"THREADS": _GROUP_THREADS}),
        (batch * blocks_for(n - 1, _GROUP_THREADS), stations_of(n)),
        _GROUP_THREADS,
        *(reflectors, n, groups),
    )
    shape = _shape(schedule)
    tile, wide_size = GROUP * _STRIP * shape.strips, 16 if job.dtype.kind == "c" else 8
    staged = shape.stages * (shape.layers * _GROUP_SCALARS + tile) * itemsize
    defines = defines_of(shape)
    schedule.launch(
        Module("reflect_groups", job.dtype, defines),
        batch * blocks_for(job.count, _STRIP * shape.strips),
        32 * shape.strips * shape.layers,
        *(groups, n, job.vectors, job.count, *wanted_interval(job)),
        shared_bytes=staged + 2 * (shape.layers - 1) * tile * wide_size,
    )
