"""Launches the kernels that invert a basis."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.method import for_orders, kernel_method, places_of
from xlinalg._backends.gpu.product import product_shape
from xlinalg._backends.gpu.schedule import Module, Schedule
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task

_SMALL_THREADS = 64
_PANEL_ROWS = 32
_TEAM_BYTES = 16 * 32


def _plan_small(schedule: Schedule[Task]) -> None:
    task = schedule.job
    (bases,), (inverses,), status = places_of(task)
    n, team = task.n, max(4, 1 << (task.n - 1).bit_length())
    matrices = _SMALL_THREADS // team
    schedule.launch(
        Module("small_inverse", task.dtype, {"TEAM": team, "THREADS": _SMALL_THREADS}),
        blocks_for(task.batch, matrices),
        _SMALL_THREADS,
        *(bases, task.batch, n, inverses, status),
        shared_bytes=matrices * n * ((n | 1) + 3) * task.dtype.itemsize,
    )


def _plan_large(schedule: Schedule[Task]) -> None:
    task, facts = schedule.job, schedule.facts
    (bases,), (inverses,), status = places_of(task)
    n, batch, itemsize = task.n, task.batch, task.dtype.itemsize

    def panel_bytes(height: int) -> int:
        return _TEAM_BYTES + height * (n + 1) * itemsize

    height = _PANEL_ROWS if 2 * panel_bytes(_PANEL_ROWS) <= facts.shared_bytes else _PANEL_ROWS // 2
    in_shared = panel_bytes(height) <= facts.shared_bytes
    threads, shape = 128 if n <= 256 else 512, product_shape(facts, task.dtype, batch, n, n)
    module = Module("large_inverse", task.dtype, {"THREADS": threads, **shape.defines()})
    work = schedule.reserve(batch * task.matrix_bytes)
    numbers = schedule.reserve(batch * 2 * n * 4)
    lines = schedule.reserve(batch * n * height * itemsize)
    for first in range(0, n, height):
        panel = (work if first else bases, work, n, first, min(height, n - first))
        schedule.launch(
            *(module, batch, threads, *panel, numbers, lines, height, int(in_shared)),
            entry="eliminate_panel",
            shared_bytes=panel_bytes(height) if in_shared else _TEAM_BYTES + height * itemsize,
        )
        schedule.launch(
            *(module, batch * shape.tiles(n, n), shape.threads, *panel, numbers, lines, height),
            entry="update",
            shared_bytes=shape.shared_bytes(task.dtype),
        )
    schedule.launch(
        *(module, batch, threads, bases, work, n, numbers, lines, height, inverses, status),
        entry="finish",
        shared_bytes=_TEAM_BYTES,
    )


METHODS = (
    kernel_method(
        "shared_elimination",
        "small_general",
        "n <= 32: Gauss and Jordan's method in shared memory",
        _plan_small,
        for_orders(1, SMALL_ORDER),
    ),
    kernel_method(
        "blocked_elimination",
        "large_general",
        "n > 32: Gauss and Jordan's method in panels",
        _plan_large,
        for_orders(SMALL_ORDER + 1, 46_000),
    ),
)
