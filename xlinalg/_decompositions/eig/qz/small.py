"""Launches the kernel that solves a pencil of order up to 32 in shared memory."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.method import places_of
from xlinalg._backends.gpu.schedule import NULL, Module, Schedule
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Task

# The lanes that solve one pencil, up to each order. All make the same rotations, so small
# pencils get few.
TEAMS = {
    order: dict(zip("fdFD", lanes, strict=True))
    for order, lanes in {
        4: (1, 1, 1, 1),
        8: (2, 2, 4, 4),
        16: (8, 8, 16, 16),
        SMALL_ORDER: (32, 32, 32, 32),
    }.items()
}
# Bases of more bytes lie in global memory, which leaves room for more pencils on a processor.
_MOST_SHARED_BASES = 4096


def plan(schedule: Schedule[Task]) -> None:
    task, facts = schedule.job, schedule.facts
    (a, b), outputs, status = places_of(task)
    n, scalar, value = task.n, task.dtype.itemsize, task.complex_dtype.itemsize
    capacity = min(order for order in TEAMS if order >= n)
    # The stride is compiled in, so orders share one where the padding costs little.
    line = (n if 4 < n <= 8 else round_up(n, 4)) | 1

    # The sizes of `Stage` and `Workspace` in qz.cuh.
    matrix, stage = n * line * scalar, 2 * value + 4 * 4
    form = stage + 2 * matrix + n * (value + 2 * scalar + task.real_dtype.itemsize + 2 * 4)
    bases = (task.options.left + task.options.right) * matrix
    shares_bases = bases <= _MOST_SHARED_BASES and form + bases + 2 * value <= facts.shared_bytes
    # An odd step spreads the teams of a warp over the banks.
    shared_step = (blocks_for(form + shares_bases * bases, value) | 1) * value
    # In global memory the second basis borrows a result's room.
    global_step = 0 if shares_bases else round_up(min(bases, matrix), 128)
    workspace = schedule.reserve(task.batch * global_step) if global_step else NULL
    team = TEAMS[capacity][task.dtype.char]
    while facts.lanes // team * shared_step > facts.shared_bytes:
        team *= 2
    teams, lines = facts.lanes // team, blocks_for(capacity, team)
    defines = {"TEAM": team, "LINES": lines, "LINE": line, "STAGE_BYTES": stage}
    # All the registers that shared memory leaves.
    blocks = min(16, round_up(facts.blocks_with(teams * shared_step) or 1, 4))
    module = Module("qz", task.dtype, defines | {"SHARED_BASES": shares_bases, "BLOCKS": blocks})

    factor, is_shared = NULL, task.operands[1].is_shared
    if is_shared and task.batch > 1:
        factor = schedule.reserve(n * (n + 1) * scalar)
        schedule.launch(
            module, 1, team, b, n, factor, entry="factor_shared_b", shared_bytes=shared_step
        )
    schedule.launch(
        module,
        blocks_for(task.batch, teams),
        facts.lanes,
        *(a, b, 0 if is_shared else n * n, factor, task.batch, n, int(task.options.homogeneous)),
        *(shared_step, workspace, global_step),
        *(*outputs, status),
        shared_bytes=teams * shared_step,
    )
