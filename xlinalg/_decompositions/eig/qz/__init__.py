"""Launches QZ, the kernel for general pencils of any order."""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

from xlinalg._backends.gpu.device import DeviceFacts, Gpu, blocks_for, round_up
from xlinalg._backends.gpu.method import for_orders, kernel_method, places_of
from xlinalg._backends.gpu.schedule import NULL, Module, Schedule
from xlinalg._core.call import Task

IS_DEFAULT = False
"""Whether calls come here without `route="qz"`. To be set once the soak has passed on a GPU."""

# Indices within a matrix are 32-bit.
_supports_order = for_orders(1, 46_000)


class Shape(NamedTuple):
    team: int
    """The threads that solve one pencil."""
    bulges: int = 1
    """The most in one sweep."""
    blocks: int = 1
    """How many a processor's registers must hold."""


# Up to each order. Reasoned, not measured: one thread makes a bulge's rotations while the others
# wait, so small pencils get few lanes, and large ones a chain of bulges to keep a block busy.
SHAPES = {
    4: Shape(1),
    8: Shape(4),
    16: Shape(8),
    32: Shape(32),
    64: Shape(128, bulges=4, blocks=3),
    128: Shape(256, bulges=8, blocks=2),
    math.inf: Shape(512, bulges=16),
}


class Memory(NamedTuple):
    """The bytes of one team, as `Workspace` in qz.cuh lays them out."""

    stage: int
    form: int
    bases: int
    shares_form: bool
    shares_bases: bool

    @property
    def in_shared(self) -> int:
        return self.stage + self.shares_form * self.form + self.shares_bases * self.bases

    @property
    def in_global(self) -> int:
        return self.stage + self.form + self.bases - self.in_shared


def _stage_bytes(task: Task, shape: Shape, lanes: int) -> int:
    """`Stage` in qz.cuh, after a block's scratch."""
    scalar, value = task.dtype.itemsize, task.complex_dtype.itemsize
    degree = 1 if task.dtype.kind == "c" else 2
    bulge, of_input = degree * (value + 4 * scalar), 2 * value + 4 * 4
    if shape.bulges == 1:
        return bulge + of_input
    order = degree * shape.bulges
    window = bulge + order * (2 * (order | 1) * scalar + value + task.real_dtype.itemsize)
    return 16 * (shape.team // lanes) + shape.bulges * bulge + window + of_input


def _memory(task: Task, shape: Shape, facts: DeviceFacts) -> Memory:
    """Shared memory takes all that fits, and the form before the bases."""
    n, scalar, value = task.n, task.dtype.itemsize, task.complex_dtype.itemsize
    matrix, stage = n * (n | 1) * scalar, _stage_bytes(task, shape, facts.lanes)
    form = 2 * matrix + n * (value + 2 * scalar + task.real_dtype.itemsize + 2 * 4)
    bases = (task.options.left + task.options.right) * matrix
    room = facts.shared_bytes - stage - 2 * value
    shares_bases = form + bases <= room
    # In global memory the second basis borrows a result's room.
    return Memory(
        stage, form, bases if shares_bases else min(bases, matrix), form <= room, shares_bases
    )


def plan(schedule: Schedule[Task]) -> None:
    task, facts = schedule.job, schedule.facts
    (a, b), outputs, status = places_of(task)
    n, value = task.n, task.complex_dtype.itemsize
    shape = next(shape for order, shape in SHAPES.items() if n <= order)
    memory, threads = _memory(task, shape, facts), max(shape.team, facts.lanes)
    # An odd step spreads the teams of a warp over the banks.
    shared_step = (blocks_for(memory.in_shared, value) | 1) * value
    global_step = round_up(memory.in_global, 128)
    teams = min(threads // shape.team, facts.shared_bytes // shared_step)
    defines = {
        "TEAM": shape.team,
        "THREADS": threads,
        "BLOCKS": shape.blocks,
        "BULGES": shape.bulges,
        "STAGE_BYTES": memory.stage,
        "SHARED_FORM": memory.shares_form,
        "SHARED_BASES": memory.shares_bases,
    }
    module = Module("qz", task.dtype, defines)
    workspace = schedule.reserve(task.batch * global_step) if global_step else NULL

    factor, is_shared = NULL, task.operands[1].is_shared
    if is_shared and task.batch > 1:
        factor = schedule.reserve(n * (n + 1) * task.dtype.itemsize)
        arguments = (b, n, workspace, factor)
        schedule.launch(
            module, 1, shape.team, *arguments, entry="factor_shared_b", shared_bytes=shared_step
        )
    schedule.launch(
        module,
        blocks_for(task.batch, teams),
        teams * shape.team,
        *(a, b, 0 if is_shared else n * n, factor, task.batch, n, int(task.options.homogeneous)),
        *(shared_step, workspace, global_step),
        *(*outputs, status),
        shared_bytes=teams * shared_step,
    )


def _supports(device: Gpu, task: Task) -> str | None:
    if not task.options.generalized:
        return "needs b"
    if not IS_DEFAULT and task.call.route is None:
        return 'has not been tested on a GPU, and runs only with route="qz"'
    return _supports_order(device, task)


_SUMMARY = "pencils: Hessenberg-triangular reduction and the QZ iteration"
METHOD = dataclasses.replace(
    kernel_method("qz", "qz", _SUMMARY, plan, _supports), needed_options=("generalized",)
)
