"""Blocked Householder reduction of general matrices above order 32 to Hessenberg form."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.schedule import NULL, Module, Schedule
from xlinalg._stages.general import TEAM_BYTES, General, tile_module
from xlinalg._stages.general.tuning import TILE

# The share of a trailing matrix for which another block is worth telling.
_HELPER_BYTES = 128 * 1024


def reduce_to_hessenberg(schedule: Schedule[General]) -> None:
    job = schedule.job
    dtype, n, batch, panels = job.dtype, job.n, job.batch, job.tuning.panels
    defines = {
        "THREADS": panels.threads,
        "RESIDENT_BLOCKS": panels.resident_blocks,
        "ROW_LANES": panels.row_lanes,
        "SHARED_BYTES": TEAM_BYTES,
    }
    reflect, tile_bytes = tile_module("general_reflect", dtype, depth=4 if dtype.char == "D" else 8)
    for first in range(0, n - 2, panels.columns):
        panel = (*job.head, job.scratch, job.scratch_stride, panels.columns, first)
        shares = (n - first) ** 2 * dtype.itemsize // _HELPER_BYTES
        crew = min(panels.crew, shares) if shares >= 4 else 1
        schedule.launch(
            Module("general_panel", dtype, defines),
            (batch, crew),
            panels.threads,
            *panel,
            entry="reduce_panel",
            shared_bytes=TEAM_BYTES,
        )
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
