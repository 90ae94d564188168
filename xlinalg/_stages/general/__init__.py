"""What the stages for general matrices above order 32 share: their workspace, and tile kernels."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.method import for_orders
from xlinalg._backends.gpu.product import ProductShape
from xlinalg._backends.gpu.schedule import NULL, Address, Argument, Module, Schedule
from xlinalg._core.arrays import COMPLEX_DTYPES, SMALL_ORDER, DType
from xlinalg._core.call import Task
from xlinalg._stages.general import tuning
from xlinalg._stages.general.tuning import TILE, WIDE_TILE, Tuning

TEAM_BYTES = 2304
"""Room for a block's reductions and a panel's dot products."""
RECORD_BYTES = 96

# The kernels index a matrix's real and imaginary parts with 32-bit integers.
supports_large = for_orders(SMALL_ORDER + 1, 32_000)


class General(NamedTuple):
    """A stack of general matrices on its way to Schur form."""

    dtype: DType
    n: int
    batch: int
    tuning: Tuning
    matrices: Address
    status: Address
    records: Address
    """Each matrix's progress: `Record` in record.cuh."""
    h: Address
    """The balanced matrix, then its Hessenberg form, then its Schur form."""
    z: Address
    """The basis of that form, column-major. NULL where it is not wanted."""
    scratch: Address
    """A panel's factors and its slices' shares, then the QR iteration's job for its helpers."""
    scratch_stride: int
    orders: Address
    """Balancing's permutation and exponents."""
    scaled_values: Address

    @property
    def head(self) -> tuple[Argument, ...]:
        """What each kernel takes first."""
        return self.records, self.h, self.n, self.tuning.padded


def start(
    schedule: Schedule[Task], matrices: Address, status: Address, *, with_basis: bool
) -> Schedule[General]:
    """Reserve the workspace."""
    task = schedule.job
    n, dtype = task.n, task.dtype
    chosen = tuning.choose(schedule.facts, dtype, n, task.batch)
    padded, scratch = chosen.padded, _scratch_size(chosen, dtype)

    def for_each(size: int) -> Address:
        return schedule.reserve(task.batch * size)

    return schedule.about(
        General(
            dtype,
            n,
            task.batch,
            chosen,
            matrices,
            status,
            records=for_each(RECORD_BYTES),
            h=for_each(padded**2 * dtype.itemsize),
            z=for_each(padded**2 * dtype.itemsize) if with_basis else NULL,
            scratch=for_each(scratch * dtype.itemsize),
            scratch_stride=scratch,
            orders=for_each(2 * n * 4),
            scaled_values=for_each(n * COMPLEX_DTYPES[dtype.char].itemsize),
        )
    )


def _scratch_size(chosen: Tuning, dtype: DType) -> int:
    """The entries of one matrix's scratch, which the stages use in turn."""
    panels, padded, chain = chosen.panels, chosen.padded, chosen.chain
    if panels.has_tiles:
        weights = max(2, panels.slices) * TILE * 2 * (round_up(padded, WIDE_TILE) + WIDE_TILE)
    else:
        most_strips = 2 * blocks_for(padded, TILE) + 1
        weights = most_strips * panels.slices * TILE**2 if panels.slices > 1 else 0
    bulletin = bulletin_size(padded, panels.crew) if panels.is_cooperative else 0
    for_panels = (3 * panels.columns * padded + max(weights, bulletin)) * dtype.itemsize
    # The survey's reports fit where the panels do.
    if chosen.tiling and not chosen.is_surveyed:
        for_panels = 0
    if chain.has_frame:
        board = chain.job_bytes(dtype) + chain.log_bytes(dtype, padded + 3 * chain.bulges)
        return round_up(max(for_panels, board), 128) // dtype.itemsize
    return max(for_panels, chain.job_bytes(dtype) if chosen.crew > 1 else 0) // dtype.itemsize


def bulletin_size(rows: int, crew: int) -> int:
    """The entries of `Bulletin` in crew_panel.cuh."""
    return rows + TILE * (1 + 2 * crew)


def tile_module(file: str, dtype: DType, depth: int) -> tuple[Module, int]:
    """A module that multiplies by tiles, and the size of its `TileStage`."""
    resident_blocks = 16 if dtype.char == "f" else 8
    shape = ProductShape(
        warps_down=1, warps_across=1, lane_rows=4, depth=depth, resident_blocks=resident_blocks
    )
    shared_bytes = shape.shared_bytes(dtype) + TILE * (TILE + 1) * dtype.itemsize
    return Module(file, dtype, shape.defines() | {"SHARED_BYTES": shared_bytes}), shared_bytes


def write_form(schedule: Schedule[General], form: Address, basis: Address) -> None:
    """Copy H and Z out, as the form and the basis of the input."""
    job, tiles = schedule.job, blocks_for(schedule.job.n, TILE)
    schedule.launch(
        Module("write_form", job.dtype, {}),
        (job.batch, tiles, tiles),
        8 * TILE,
        *(*job.head, job.z, job.orders, form, basis),
        shared_bytes=TILE * (TILE + 1) * job.dtype.itemsize,
    )
