"""Launches the kernels for pencils above order 32, which lie in global memory."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import Grid, blocks_for, round_up
from xlinalg._backends.gpu.method import places_of
from xlinalg._backends.gpu.schedule import NULL, Argument, Module, Schedule
from xlinalg._core.call import Task
from xlinalg._decompositions.eig.qz import tuning

_THREADS = 256
_TEAM_BYTES = _THREADS // 2
_PANEL = 32
_GROUP_LANES = 8
_VECTOR_THREADS = 64


class Stored(NamedTuple):
    """A task's pencils, as qz_stored.cuh lays them out."""

    schedule: Schedule[Task]
    head: tuple[Argument, ...]
    """What every kernel takes first."""

    def launch(
        self,
        module: Module,
        entry: str,
        grid: Grid,
        *arguments: Argument,
        threads: int | None = None,
    ) -> None:
        self.schedule.launch(
            module,
            grid,
            threads or module.defines["THREADS"],
            *(*self.head, *arguments),
            entry=entry,
            shared_bytes=module.defines.get("STAGE_BYTES", _TEAM_BYTES),
        )


def plan(schedule: Schedule[Task]) -> None:
    stored = _reserve(schedule)
    _prepare(stored)
    _reduce_and_iterate(stored)
    _finish(stored)


def _reserve(schedule: Schedule[Task]) -> Stored:
    task = schedule.job
    _, (_, left, right), status = places_of(task)
    n, scalar = task.n, task.dtype.itemsize
    line = round_up(n * scalar, 32)
    # Columns that lie a power of two apart would share the cache's sets.
    line += 32 * (line % 256 == 0)
    basis = (task.options.left or task.options.right) * task.matrix_bytes
    per_row = 2 * line + task.complex_dtype.itemsize + 2 * scalar + task.real_dtype.itemsize + 2 * 4
    step = 128 + round_up(n * per_row + basis, 128)
    workspace = schedule.reserve(task.batch * step)
    return Stored(schedule, (workspace, step, n, line // scalar, left, right, status))


def _prepare(stored: Stored) -> None:
    task = stored.schedule.job
    (a, b), n, batch = places_of(task).operands, task.n, task.batch
    is_shared, group_columns = task.operands[1].is_shared, 2 if task.dtype.char == "D" else 4
    module = Module("qz_prepare", task.dtype, {"THREADS": _THREADS, "GROUP_COLUMNS": group_columns})
    # Small blocks spread a few pencils over more processors.
    threads = 64
    per_block = threads // _GROUP_LANES * group_columns

    stored.launch(module, "load_pencils", batch, a, b, 0 if is_shared else n * n)
    if is_shared and batch > 1:
        stored.launch(module, "share_factor", 1, batch)
    for first in range(0, n - 1, _PANEL):
        end = first + _PANEL
        stored.launch(module, "factor_panel", batch, first, end)
        if end < n:
            grid = (batch, blocks_for(n - end, per_block))
            stored.launch(module, "reflect_after_panel", grid, first, end, threads=threads)
    sides = (batch, blocks_for(n, per_block), 1 + task.options.left)
    stored.launch(module, "apply_reflectors", sides, threads=threads)


def _reduce_and_iterate(stored: Stored) -> None:
    schedule = stored.schedule
    task, facts = schedule.job, schedule.facts
    shape = (facts, task.dtype, task.n, task.batch)
    crew = tuning.crew(facts, task.n, task.batch)
    defines = tuning.reduction(*shape).defines(task.dtype)
    stored.launch(Module("qz_reduce", task.dtype, defines), "qz_reduce", (task.batch, crew))
    iteration = tuning.iteration(*shape)
    module = Module("qz_schur", task.dtype, iteration.defines(task.dtype))
    jobs = schedule.reserve(task.batch * module.defines["JOB_BYTES"]) if crew > 1 else NULL
    stored.launch(module, "qz_schur", (task.batch, crew), iteration.deflation_order, jobs)


def _finish(stored: Stored) -> None:
    task = stored.schedule.job
    options, module = task.options, Module("qz_finish", task.dtype, {"THREADS": _THREADS})
    values = places_of(task).outputs[0]
    stored.launch(module, "write_values", task.batch, int(options.homogeneous), values)
    grid = (task.batch, blocks_for(task.n, _VECTOR_THREADS))
    for is_left in [1] * options.left + [0] * options.right:
        for entry in ("substitute", "multiply_by_basis", "write_vectors"):
            stored.launch(module, entry, grid, is_left, threads=_VECTOR_THREADS)
