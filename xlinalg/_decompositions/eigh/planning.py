"""Lets a planner of standard Hermitian problems serve `eigh`, with or without `b`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.method import places_of
from xlinalg._backends.gpu.schedule import (
    Planner,
    Schedule,
    View,
)
from xlinalg._core.call import Call, Stack, Task, describe
from xlinalg._decompositions.eigh.options import EighStack, EighTask, Options
from xlinalg._stages.cholesky import solve_pencils
from xlinalg._stages.cholesky.pencil import Pencil
from xlinalg._stages.hermitian import Hermitian


def for_eigh(plan_standard: Planner[Hermitian]) -> Planner[Task]:
    def plan(schedule: Schedule[Task]) -> None:
        task, at = EighTask(*schedule.job), EighStack(*places_of(schedule.job))
        options = task.options
        job = Hermitian(
            *(task.dtype, task.n, task.batch, options.lower, task.first, task.count),
            *(options.interval, at.a, at.values, at.vectors, at.status),
        )
        if options.generalized:
            count = 1 if task.operands[1].is_shared else task.batch
            solve_pencils(
                schedule.about(job), Pencil(at.b, count, options.pencil_type), plan_standard
            )
        else:
            plan_standard(schedule.about(job))

    return plan


def as_interlude(solve: Callable[[Gpu, Task, Stack], None]) -> Planner[Hermitian]:
    """For a standard solver that needs arrays, and decides on its launches as it goes."""

    def plan(schedule: Schedule[Hermitian]) -> None:
        job = schedule.job
        options = Options(job.has_vectors, job.lower, subset=(job.first, job.first + job.count - 1))
        shape = (job.batch, job.n, job.n)
        layout = describe(Call("eigh", options), (shape,), (job.dtype.name,))

        def solve_between(device: Gpu, view: View) -> None:
            values = view(job.values, *layout.outputs[0])
            vectors = view(job.vectors, *layout.outputs[1]) if job.has_vectors else None
            status = view(job.status, (job.batch,), np.dtype(np.uint8))
            solve(
                device,
                layout.task,
                Stack((view(job.matrices, shape, job.dtype),), (values, vectors), status),
            )

        schedule.interlude(solve_between)

    return plan
