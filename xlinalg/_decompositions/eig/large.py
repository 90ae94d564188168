"""Orders above 32: blocked Hessenberg reduction, multishift QR and blocked back-substitution."""

from __future__ import annotations

import itertools

from xlinalg._backends.gpu.device import Gpu, blocks_for
from xlinalg._backends.gpu.method import kernel_method, places_of
from xlinalg._backends.gpu.schedule import (
    NULL,
    Address,
    Argument,
    Schedule,
)
from xlinalg._core.call import Task
from xlinalg._decompositions.eig.options import refusal_of_pencils
from xlinalg._stages import general
from xlinalg._stages.balance import Balancing, balance
from xlinalg._stages.general import General
from xlinalg._stages.general.tuning import TILE
from xlinalg._stages.hessenberg import reduce_to_hessenberg
from xlinalg._stages.qr_iteration import reduce_to_schur

_PANEL_ROWS = 192
_GROUPS_PER_PROCESSOR = 4


def plan(schedule: Schedule[Task]) -> None:
    (matrices,), (values, left, right), status = places_of(schedule.job)
    sides = [side for side in ((left, 1), (right, 0)) if side[0] != NULL]
    stages = general.start(schedule, matrices, status, with_basis=bool(sides))

    def solve(balancing: Balancing, *, only_harmed: bool) -> None:
        balance(stages, balancing, only_harmed=only_harmed)
        reduce_to_hessenberg(stages)
        reduce_to_schur(stages, values)
        _find_vectors(stages, sides)

    equalizes = schedule.job.options.balance
    solve(Balancing.PERMUTE_AND_EQUALIZE if equalizes else Balancing.PERMUTE, only_harmed=False)
    if equalizes and sides:
        # Uneven scaling can ruin the vectors. Only the GPU knows whether it did, so a second run
        # without it is always queued, and its launches return at once for the unharmed matrices.
        groups = blocks_for(stages.job.n, TILE if stages.job.dtype.kind == "c" else TILE // 2)
        for side in sides:
            _on_vectors(stages, "check_residual", (groups,), *side, matrices, values)
        solve(Balancing.PERMUTE, only_harmed=True)


def _find_vectors(schedule: Schedule[General], sides: list[tuple[Address, int]]) -> None:
    job, tiles = schedule.job, blocks_for(schedule.job.n, TILE)
    groups = tiles if job.dtype.kind == "c" else blocks_for(job.n - 1, TILE - 1)
    # A group's rows are solved in turn. Where that leaves processors idle, the long products
    # between panels go to many blocks.
    is_serial = job.batch * groups <= _GROUPS_PER_PROCESSOR * schedule.facts.processors
    height = _PANEL_ROWS if is_serial and job.n > 2 * _PANEL_ROWS else job.n
    for side, top in itertools.product(sides, reversed(range(0, job.n, height))):
        if top + height < job.n:
            grid = (groups, blocks_for(height + 1, TILE))
            _on_vectors(schedule, "sum_solved_rows", grid, *side, top, height)
        _on_vectors(schedule, "substitute", (groups,), *side, top, height, job.scaled_values)
    # The Schur form has served both sides, so its memory takes the products.
    for side in sides:
        _on_vectors(schedule, "multiply_by_basis", (tiles, tiles), *side, job.z)
        arguments = (*side, job.scaled_values, job.orders, job.status)
        _on_vectors(schedule, "normalize_vectors", (tiles,), *arguments, multiplies=False)


def _on_vectors(
    schedule: Schedule[General],
    entry: str,
    grid: tuple[int, ...],
    *arguments: Argument,
    multiplies: bool = True,
) -> None:
    job = schedule.job
    module, shared_bytes = general.tile_module("general_vectors", job.dtype, depth=8)
    schedule.launch(
        module,
        (job.batch, *grid),
        TILE,
        *(*job.head, *arguments),
        entry=entry,
        shared_bytes=shared_bytes if multiplies else 0,
    )


def prefers(device: Gpu, task: Task) -> bool:
    # As far as it was measured to win on an H100. Xgeev catches up sooner on a stack, which it
    # spreads over streams, and for values alone.
    has_vectors = task.options.left or task.options.right
    return task.n <= 4096 * (2 if has_vectors else 1) * (2 if task.batch == 1 else 1)


METHOD = kernel_method(
    "multishift_qr",
    "large_general",
    "n > 32: blocked Hessenberg reduction and multishift QR",
    plan,
    lambda device, task: refusal_of_pencils(task) or general.supports_large(device, task),
    prefers,
)
