"""Householder reduction of general matrices above order 32 to Hessenberg form."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.product import ProductShape
from xlinalg._backends.gpu.schedule import NULL, Argument, Module, Schedule
from xlinalg._stages.general import TEAM_BYTES, General, bulletin_size, tile_module
from xlinalg._stages.general.tuning import TILE, WIDE_TILE

# The share of a trailing matrix for which another block is worth telling.
_HELPER_BYTES = 128 * 1024

_SLICE_THREADS = 512
# A block for fewer rows, or any crew for a smaller matrix, costs more in barriers than it saves.
_FEWEST_ROWS, _LONE_ROWS = 16, 128
# The rest is left to the L1 cache, which limits the loads in flight.
_CACHE_BYTES = 163 * 1024

_TILES = {
    char: ProductShape(1, WIDE_TILE // 32, lane_rows=4, depth=depth, resident_blocks=blocks)
    for char, depth, blocks in (("f", 16, 4), ("d", 16, 2), ("F", 8, 3), ("D", 8, 2))
}


def reduce_to_hessenberg(schedule: Schedule[General]) -> None:
    job, facts, tiling = schedule.job, schedule.facts, schedule.job.tuning.tiling
    if tiling is None:
        _reduce_by_panels(schedule)
        return
    schedule.launch(
        tiling.module("hessenberg_held", job.dtype),
        job.batch,
        tiling.threads(facts),
        *(*job.head, job.z),
        shared_bytes=tiling.shared_bytes(facts, job.dtype),
    )


def _reduce_by_panels(schedule: Schedule[General]) -> None:
    job = schedule.job
    n, panels = job.n, job.tuning.panels
    for first in range(0, n - 2, panels.columns):
        panel = (*job.head, job.scratch, job.scratch_stride, panels.columns, first)
        (_reduce_in_slices if panels.is_cooperative else _reduce_with_helpers)(
            schedule, panel, first
        )
        (_reflect_tiles if panels.has_tiles else _reflect_strips)(schedule, panel, first)


def _reflect_strips(schedule: Schedule[General], panel: tuple[Argument, ...], first: int) -> None:
    job = schedule.job
    dtype, n, batch, panels = job.dtype, job.n, job.batch, job.tuning.panels
    reflect, tile_bytes = tile_module("general_reflect", dtype, depth=4 if dtype.char == "D" else 8)
    lines = (max(2, n - first - panels.columns), first, 0 if job.z == NULL else n)
    strips = sum(blocks_for(count, TILE) for count in lines)
    slices = min(panels.slices, blocks_for(n - first, 2 * TILE))
    for finishes in (1,) if slices == 1 else (0, 1):
        schedule.launch(
            reflect,
            (batch, strips, slices),
            TILE,
            *(*panel, job.z, finishes),
            entry="reflect_strips",
            shared_bytes=tile_bytes,
        )


def _reflect_tiles(schedule: Schedule[General], panel: tuple[Argument, ...], first: int) -> None:
    job, n, shape = schedule.job, schedule.job.n, _TILES[schedule.job.dtype.char]
    basis_rows = 0 if job.z == NULL else n
    weights = sum(blocks_for(count, WIDE_TILE) for count in (n - first, first, basis_rows))
    slices = min(job.tuning.panels.slices, blocks_for(n - first, 2 * TILE))
    rows = blocks_for(n, TILE) + blocks_for(max(0, basis_rows - first), TILE)
    for entry, grid, more in (
        ("weigh_lines", (1 + weights, slices), ()),
        ("finish_weights", (weights,), (slices,)),
        ("subtract_weighted", (rows, blocks_for(n, WIDE_TILE)), ()),
    ):
        schedule.launch(
            Module("panel_products", job.dtype, shape.defines()),
            (job.batch, *grid),
            shape.threads,
            *(*panel, job.z, *more),
            entry=entry,
            shared_bytes=shape.shared_bytes(job.dtype),
        )


def _reduce_with_helpers(
    schedule: Schedule[General], panel: tuple[Argument, ...], first: int
) -> None:
    job, panels = schedule.job, schedule.job.tuning.panels
    defines = {
        "THREADS": panels.threads,
        "RESIDENT_BLOCKS": panels.resident_blocks,
        "ROW_LANES": panels.row_lanes,
        "SHARED_BYTES": TEAM_BYTES,
    }
    shares = (job.n - first) ** 2 * job.dtype.itemsize // _HELPER_BYTES
    schedule.launch(
        Module("general_panel", job.dtype, defines),
        (job.batch, min(panels.crew, shares) if shares >= 4 else 1),
        panels.threads,
        *panel,
        entry="reduce_panel",
        shared_bytes=TEAM_BYTES,
    )


def _reduce_in_slices(schedule: Schedule[General], panel: tuple[Argument, ...], first: int) -> None:
    job, panels, itemsize = schedule.job, schedule.job.tuning.panels, schedule.job.dtype.itemsize
    rows = job.tuning.padded - first
    crew = min(panels.crew, blocks_for(rows, _FEWEST_ROWS)) if rows > _LONE_ROWS else 1
    # The lanes of a row then meet in no bank.
    stride = round_up(blocks_for(rows, crew) - 8, 32) + 8
    factor_bytes = panels.columns * stride * itemsize
    fixed = TEAM_BYTES + (bulletin_size(rows, 1) * itemsize if crew == 1 else 0)
    cached = min(3, max(0, min(schedule.facts.shared_bytes, _CACHE_BYTES) - fixed) // factor_bytes)
    schedule.launch(
        Module("crew_panel", job.dtype, {"THREADS": _SLICE_THREADS, "HEADER_BYTES": TEAM_BYTES}),
        (job.batch, crew),
        _SLICE_THREADS,
        *(*panel, stride, cached),
        shared_bytes=fixed + cached * factor_bytes,
        cooperative=crew > 1,
    )
